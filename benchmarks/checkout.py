"""Importing this module makes the checkout importable as `setsolve`, and the tests' helpers as `support`.

Neither is installed, so the benchmarks also run on a machine that has only the third-party libraries.
"""

import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]

sys.path.insert(0, str(ROOT / "tests"))
sys.modules["setsolve"] = ModuleType("setsolve")
sys.modules["setsolve"].__path__ = [str(ROOT)]
