"""--auto-mask against the installed weights, libraries and devices."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from setsolve.inference.cli.arguments import build_parser, format_solve_options
from setsolve.inference.common.data_directory import get_data_directory
from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.networks import devices
from setsolve.inference.networks.weights.catalog import CATALOG
from setsolve.inference.segmentation import selection
from setsolve.inference.segmentation.selection import select_segmenter


@pytest.fixture
def empty_weight_files():
    for path in CATALOG["masks"].get_paths(get_data_directory()):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def test_without_weights_auto_does_nothing_and_on_is_refused():
    assert select_segmenter("auto") is None
    with pytest.raises(SetSolveError, match="setsolve download masks --accept-licence"):
        select_segmenter("on")


def test_without_libraries_auto_does_nothing_and_on_is_refused(empty_weight_files, monkeypatch):
    monkeypatch.setattr(selection, "find_spec", lambda name: name == "torch")
    assert select_segmenter("auto") is None
    with pytest.raises(SetSolveError, match=r"needs transformers.*`networks` extra"):
        select_segmenter("on")


def test_auto_always_runs_only_on_a_gpu(empty_weight_files, monkeypatch):
    assert select_segmenter("off") is None
    assert select_segmenter("on", "cpu").is_always_used
    assert not select_segmenter("auto", "cpu").is_always_used
    monkeypatch.setattr(devices, "select_backend", lambda *arguments: SimpleNamespace(device="cuda:0"))
    assert select_segmenter("auto", "cuda").is_always_used


def test_unused_segmenter_does_not_import_torch(empty_weight_files):
    script = (
        "import sys, setsolve.inference.pipeline.auto_masks;"
        "from setsolve.inference.segmentation.selection import select_segmenter;"
        "assert select_segmenter('auto', 'cpu').cache_key and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("mode", "expected"), [("auto", []), ("on", ["--auto-mask=on"])])
def test_default_mode_is_not_part_of_the_job_hash(mode, expected):
    arguments = build_parser().parse_args(["solve", "clip.mp4", "-o", "result", f"--auto-mask={mode}"])
    assert format_solve_options(arguments) == expected
