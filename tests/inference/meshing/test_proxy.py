"""The proxy of a full solve, compared with ground truth."""

import numpy as np
import trimesh

from setsolve.inference.evaluation.synthetic.scene import ROOM_SIZE_M
from setsolve.inference.evaluation.synthetic.shots import SyntheticShot
from setsolve.inference.formats.frame_cameras import build_cameras
from setsolve.inference.formats.result_directory import read_result
from support.scoring import GroundTruth, compute_surface_distances
from support.shots import SHOTS
from support.stills import read_all_images


def convert_to_z_up(y_up_vectors):
    return y_up_vectors[:, [0, 2, 1]] * [1, -1, 1]


def test_proxy_is_a_single_textured_surface_near_the_true_one(run_cli, render_movie, solve_rendered_shot, tmp_path):
    movie_path = render_movie("orbit")
    result_directory = solve_rendered_shot("orbit")
    proxy_path = tmp_path / "set.glb"
    assert run_cli("proxy", result_directory, "-o", proxy_path, "--texture-size", 1024).returncode == 0
    mesh = trimesh.load_mesh(proxy_path, process=False)
    assert 19_000 < len(mesh.faces) <= 20_000

    mesh.visual.material = mesh.visual.material.to_simple()
    y_up_points, face_indices, colors = trimesh.sample.sample_surface(mesh, 20_000, sample_color=True, seed=0)
    points = convert_to_z_up(y_up_points)
    normals = convert_to_z_up(mesh.face_normals[face_indices])
    frames = read_result(result_directory).cameras.frames
    aligned_points = GroundTruth(movie_path.parent).transform_to_true_world(points, frames)
    distances_m = compute_surface_distances(aligned_points, SyntheticShot(SHOTS["orbit"]).static_faces)
    assert np.quantile(distances_m, 0.95) < 0.01 * ROOM_SIZE_M.max()
    # A two-sided shell would have as many downward normals as upward ones.
    is_floor = np.abs(aligned_points[:, 2]) < 0.02
    assert (normals[is_floor, 2] > 0).mean() > 0.98

    image = read_all_images(movie_path, step=24)[1]
    x, y = build_cameras(frames)[24].project(points).astype(int).T
    is_visible = is_floor & (x >= 0) & (x < 1280) & (y > 560) & (y < 720)
    assert np.corrcoef(image[y[is_visible], x[is_visible], 1], colors[is_visible, 1])[0, 1] > 0.6
    assert "already exists" in run_cli("proxy", result_directory, "-o", proxy_path).stderr
