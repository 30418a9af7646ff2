"""A solve started from the interface imports its cameras before the dense cloud."""

import time

import bpy
import numpy as np
import pytest

from support.blender import get_cloud_object


@pytest.fixture
def job(load_module, preferences, render_movie):
    """A running solve whose cameras have just been imported."""
    request = load_module("addon.jobs.solve_request").SolveRequest(render_movie("small"), end_frame=8, engine="TRACKS")
    plan = load_module("addon.jobs.solve").plan_solve(preferences, bpy.context.scene, request, cameras_first=True)
    job = load_module("addon.jobs.job").Job(plan)
    while not job.is_partial_result_ready:
        assert not job.poll()
        time.sleep(0.01)
    job.import_partial_result()
    return job


def test_dense_cloud_is_added_without_moving_the_camera_or_reverting_edits(job, read_result):
    scene = bpy.context.scene
    root = scene.camera.parent
    sparse_point_count = len(get_cloud_object(scene).data.vertices)
    root_from_camera = scene.camera.matrix_basis.copy()
    root.location.x = 3
    scene.frame_end = 5
    scene.camera.data.lens = 77
    get_cloud_object(scene).data.vertices[0].co.z += 1
    job.wait()
    warning, range_warning = job.finish().warnings
    result = read_result(root.setsolve.folder)
    np.testing.assert_allclose(result.cameras.frames[0].transform_matrix, root_from_camera, atol=1e-5)
    assert (root.location.x, scene.frame_end, scene.camera.data.lens) == (3, 5, 77)
    assert len(get_cloud_object(scene).data.vertices) == len(result.cloud) > 50 * sparse_point_count
    assert "Before the Cloud" in warning and "frame range is 1-5" in range_warning
    assert len(bpy.data.collections["Before the Cloud"].objects[0].data.vertices) == sparse_point_count
    assert root.setsolve.summary == result.report.format_summary()


@pytest.mark.newest_only
def test_skip_cloud_keeps_the_camera_and_a_complete_result(job, read_result):
    bpy.ops.setsolve.cancel()
    solve_info = bpy.context.scene.camera.parent.setsolve
    assert read_result(solve_info.folder).report.format_summary() == solve_info.summary
    assert not job.plan.scratch_directory.exists()


@pytest.mark.newest_only
def test_deleted_solve_is_not_recreated(job):
    root = bpy.context.scene.camera.parent
    bpy.data.batch_remove([root, *root.children])
    job.wait()
    assert "was removed" in job.finish().message
    assert sorted(bpy.data.objects.keys()) == ["Camera", "Cube", "Light"]
