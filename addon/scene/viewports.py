"""3D View settings for displaying a solve."""

import bpy

ViewStates = dict[int, tuple[float, ...]]
"""The location, rotation and distance of each 3D View, by the address of its RegionView3D."""


def configure_viewports(scene: bpy.types.Scene) -> None:
    """Shows colour attributes in Solid shading, and hides the lines from each tracker to the root."""
    areas = [area for screen in bpy.data.screens for area in screen.areas]
    spaces = [space for area in areas for space in area.spaces if space.type == "VIEW_3D"]
    for space in spaces:
        space.overlay.show_relationship_lines = False
    for shading in (*(space.shading for space in spaces), scene.display.shading):
        if shading.type == "SOLID" and shading.color_type == "MATERIAL":
            shading.color_type = "VERTEX"


def get_view_states(screen: bpy.types.Screen) -> ViewStates:
    views = (area.spaces.active.region_3d for area in screen.areas if area.type == "VIEW_3D")
    return {view.as_pointer(): (*view.view_location, *view.view_rotation, view.view_distance) for view in views}


def switch_to_camera_view(screen: bpy.types.Screen, previous_states: ViewStates) -> None:
    """Applies to the largest 3D View, unless the user has navigated in it since `previous_states`."""
    if areas := [area for area in screen.areas if area.type == "VIEW_3D"]:
        view = max(areas, key=lambda area: area.width * area.height).spaces.active.region_3d
        if get_view_states(screen)[view.as_pointer()] == previous_states.get(view.as_pointer()):
            view.view_perspective = "CAMERA"
