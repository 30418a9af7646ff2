"""The mapping between Blender's properties and SolveRequest."""

from pathlib import Path

import bpy


def test_every_shot_option_maps_to_a_field_with_the_same_default(load_module):
    solve_request = load_module("addon.jobs.solve_request")
    identifiers = load_module("addon.properties.property_groups").ShotOptions.__annotations__
    assert set(solve_request.FIELD_BY_PROPERTY) == set(identifiers) - {"filepath"}
    settings = bpy.context.scene.setsolve
    request = solve_request.SolveRequest.from_properties(Path("clip.mp4"), lambda name: getattr(settings, name))
    assert request == solve_request.SolveRequest(Path("clip.mp4"))
