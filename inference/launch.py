"""Runs the command line from this source tree, under any directory name: python -I launch.py ARGUMENTS."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

if __name__ == "__main__":
    # Adding the parent directory to sys.path would make every other Blender extension importable.
    spec = spec_from_file_location("setsolve", Path(__file__).resolve().parents[1] / "__init__.py")
    assert spec is not None
    sys.modules["setsolve"] = module_from_spec(spec)
    sys.exit(import_module("setsolve.inference.cli.main").main())
