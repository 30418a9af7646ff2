"""The result directory and the adapter of every release load without loss."""

import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from setsolve.inference.formats.result_directory import read_result, write_result
from setsolve.inference.networks.checkpoint import Checkpoint
from setsolve.inference.networks.vggt.adapter import read_adapter
from support.checkpoints import SMALL_VGGT_CONFIG
from support.paths import RELEASE_DIRECTORIES

RESULT_DIRECTORIES = {release.name: release / "result" for release in RELEASE_DIRECTORIES}
ADAPTER_PATHS = {release.name: path for release in RELEASE_DIRECTORIES for path in release.glob("*.safetensors")}


def assert_json_contains(actual, expected):
    """Objects in `actual` may have additional keys, at any depth."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_json_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_json_contains(actual_item, expected_item)
    else:
        assert actual == expected


def read_ply_vertices(path):
    """An independent reader: one structured row per vertex, named by the header's properties."""
    header, _, body = path.read_bytes().partition(b"end_header\n")
    properties = [line.split()[1:] for line in header.decode().splitlines() if line.startswith("property")]
    return np.frombuffer(body, [(name, {"float": "<f4", "uchar": "u1"}[ply_type]) for ply_type, name in properties])


def test_released_files_are_found():
    assert {"0.1.0", "0.3.0", "0.4.0", "0.5.0"} <= set(RESULT_DIRECTORIES)
    assert {"0.3.0", "0.4.0"} <= set(ADAPTER_PATHS)


@pytest.mark.parametrize("version", RESULT_DIRECTORIES)
def test_released_result_round_trips_every_stored_value(version, tmp_path):
    released_directory = RESULT_DIRECTORIES[version]
    write_result(tmp_path, read_result(released_directory))
    for name in ("cameras.json", "report.json"):
        expected = json.loads((released_directory / name).read_bytes())
        expected.pop("source_from_here", None)  # Relative to the directory, so recomputed on each write.
        assert_json_contains(json.loads((tmp_path / name).read_bytes()), expected)
    expected_vertices = read_ply_vertices(released_directory / "points.ply")
    actual_vertices = read_ply_vertices(tmp_path / "points.ply")
    assert len(expected_vertices) > 100
    for name in expected_vertices.dtype.names:
        np.testing.assert_array_equal(actual_vertices[name], expected_vertices[name])
    for mask_path in released_directory.glob("masks-*/*.png"):
        assert (tmp_path / mask_path.relative_to(released_directory)).read_bytes() == mask_path.read_bytes()


@pytest.mark.parametrize("version", ADAPTER_PATHS)
def test_released_adapter_loads_every_tensor_and_its_frame_range(version, small_vggt_weights):
    path = ADAPTER_PATHS[version]
    adapter = read_adapter(path, Checkpoint.from_file(small_vggt_weights), SMALL_VGGT_CONFIG)
    torch.testing.assert_close(dict(adapter.compressors.state_dict()), load_file(path), rtol=0, atol=0)
    assert [count for count in range(10) if adapter.is_preferred_for(count)] == [4, 5]
