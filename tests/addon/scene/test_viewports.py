"""Switching the 3D View to the solved camera."""

import bpy


def test_view_switches_to_the_camera_only_if_the_user_has_not_navigated(load_module):
    viewports = load_module("addon.scene.viewports")
    screen = bpy.data.screens["Layout"]
    view = next(area.spaces.active.region_3d for area in screen.areas if area.type == "VIEW_3D")
    previous_states = viewports.get_view_states(screen)
    view.view_distance += 1
    viewports.switch_to_camera_view(screen, previous_states)
    assert view.view_perspective == "PERSP"
    viewports.switch_to_camera_view(screen, viewports.get_view_states(screen))
    assert view.view_perspective == "CAMERA"
