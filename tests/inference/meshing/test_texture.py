"""Texturing with masks."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.formats.result_directory import read_result
from setsolve.inference.meshing.mesh import Mesh
from setsolve.inference.meshing.options import MeshingOptions
from setsolve.inference.meshing.texture import bake_texture
from support.fake_segmenter import build_blank_shot
from support.paths import ROOT

VIEW_COUNT = 3


@pytest.mark.parametrize(("masked_ids", "is_person_baked"), [((), True), ((0, 1, 2), False), ((1,), False)])
def test_person_who_stands_still_is_baked_only_without_masks(masked_ids, is_person_baked):
    frame = read_result(ROOT / "tests" / "released" / "0.4.0" / "result").cameras.frames[0]
    frame = replace(
        frame, transform_matrix=np.eye(4).tolist(), w=100, h=100, fl_x=80, fl_y=80, cx=50, cy=50, k1=0, k2=0
    )
    corners = np.array([[-1.0, -1, -2], [1, -1, -2], [1, 1, -2], [-1, 1, -2]])
    wall = trimesh.Trimesh(corners, [[0, 1, 2], [0, 2, 3]]).subdivide().subdivide()
    image = np.full((100, 100, 3), 100, np.uint8)
    image[30:70, 44:56] = 255
    mask = np.zeros((50, 50), bool)
    mask[14:36, 21:29] = True
    shot = replace(build_blank_shot(VIEW_COUNT, (100, 100)), decode_images=lambda frames: iter([image] * len(frames)))
    texture = bake_texture(
        Mesh(np.array(wall.vertices), np.array(wall.faces)),
        shot,
        build_cameras([frame] * VIEW_COUNT),
        dict.fromkeys(masked_ids, mask),
        64,
        ignore_progress,
        MeshingOptions(),
    )
    assert np.median(texture.image) == 100 and (texture.image.max() > 100) == is_person_baked
