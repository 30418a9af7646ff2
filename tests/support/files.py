"""File system helpers."""


def read_directory_contents(directory):
    """By relative path, the bytes of each file and None for each subdirectory, such as a leftover staging directory."""
    return {
        path.relative_to(directory).as_posix(): None if path.is_dir() else path.read_bytes()
        for path in directory.rglob("*")
    }
