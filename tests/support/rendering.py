"""A cache of synthetic shots and their solves, shared by all test processes of a run."""

from filelock import FileLock

from setsolve.inference.common.atomic_write import create_atomically
from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from setsolve.inference.formats.result_directory import is_result_directory, write_result

from .shots import SHOTS
from .solving import solve_footage


def get_or_render_movie(shot_name, cache_directory):
    shot_directory = cache_directory / shot_name
    with FileLock(cache_directory / f"{shot_name}.lock"):
        if not shot_directory.exists():
            with create_atomically(shot_directory) as staging_directory:
                write_synthetic_shot(SyntheticShot(SHOTS[shot_name]), staging_directory)
    return shot_directory / "clip.mp4"


def get_or_solve_result(shot_name, cache_directory):
    """The result directory of a solve with the default options. Tests must not modify it."""
    movie_path = get_or_render_movie(shot_name, cache_directory)
    result_directory = cache_directory / f"{shot_name}.result"
    with FileLock(cache_directory / f"{shot_name}.result.lock"):
        if not is_result_directory(result_directory):
            write_result(result_directory, solve_footage(movie_path))
    return result_directory
