"""The preview files of a running solve."""

import numpy as np

from setsolve.inference.formats.preview import Preview, find_latest_preview, read_preview, write_preview


def test_new_preview_replaces_the_previous_one_and_has_the_documented_arrays(tmp_path):
    arrays = {
        "path": np.full((2, 3), 1.0),
        "frustum": np.full((5, 3), 2.0),
        "points": np.full((4, 3), 3.0),
        "colours": np.full((4, 3), 4, np.uint8),
    }
    for frame_count in (7, 8):
        write_preview(tmp_path, Preview(frame_count, *arrays.values()))
    path = find_latest_preview(tmp_path)
    assert list(tmp_path.iterdir()) == [path] == [tmp_path / "preview-000000001.npz"]
    with np.load(path) as stored:
        np.testing.assert_equal(dict(stored), {"frames": 8, **arrays})
    np.testing.assert_equal(list(vars(read_preview(path)).values()), [8, *arrays.values()])
