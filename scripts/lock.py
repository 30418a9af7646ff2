"""Pins the dependencies of pyproject.toml in addon/runtime/requirements.txt, for all platforms and Python versions."""

from workspace import SOLVER_REQUIREMENTS_PATH, ensure_solver_venv, run_command


def main() -> None:
    compile_command = (ensure_solver_venv(for_tests=False), "-m", "uv", "pip", "compile")
    options = ("--universal", "--python-version=3.11", "--no-header", "--no-annotate", "--upgrade", "--quiet")
    run_command(*compile_command, "pyproject.toml", *options, "-o", SOLVER_REQUIREMENTS_PATH)


if __name__ == "__main__":
    main()
