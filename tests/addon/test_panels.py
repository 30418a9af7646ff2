"""Runs each draw function against a fake layout, since bpy as a module has no window to draw in."""

import time
from types import SimpleNamespace

import bpy
import pytest


class FakeLayout:
    """Records labels, and fails on a property or an operator that does not exist."""

    def __init__(self):
        self.labels = []

    def add_sublayout(self, **options):
        return self

    row = column = box = split = separator = add_sublayout

    def panel(self, panel_id, **options):
        return self, self

    def label(self, text, **options):
        self.labels.append(text)

    progress = label

    def prop(self, owner, data_path, **options):
        owner.path_resolve(data_path)

    def operator(self, operator_id, **options):
        category, name = operator_id.split(".")
        assert category != "setsolve" or name in dir(bpy.ops.setsolve)
        return SimpleNamespace()

    def operator_menu_enum(self, operator_id, identifier, **options):
        self.operator(operator_id)


class DrawProxy:
    """Stands in for `self` in a draw function: `target` with a fake layout."""

    def __init__(self, target, layout):
        self._target = target
        self.layout = layout

    def __getattr__(self, name):
        return getattr(self._target, name)

    def draw_solve(self, context, root):
        self._target.draw_solve(self, context, root)


@pytest.fixture
def draw_all_panels(preferences):
    """Returns a function that draws the sidebar and the preferences, and returns their text."""

    def draw_all_panels():
        layout = FakeLayout()
        context = SimpleNamespace(
            scene=bpy.context.scene,
            view_layer=bpy.context.view_layer,
            space_data=None,
            region=SimpleNamespace(width=5000),
            preferences=SimpleNamespace(system=SimpleNamespace(ui_scale=1)),
        )
        for name in dir(bpy.types):
            if name.startswith("SETSOLVE_PT_"):
                panel = getattr(bpy.types, name)
                panel.draw(DrawProxy(panel, layout), context)
        type(preferences).draw(DrawProxy(preferences, layout), context)
        return "\n".join(layout.labels)

    return draw_all_panels


def test_panels_prompt_for_the_install(draw_all_panels, monkeypatch):
    monkeypatch.delenv("SETSOLVE_PYTHON")
    text = draw_all_panels()
    assert "installs its libraries" in text and "Not installed" in text


def test_panels_show_the_result_and_the_last_error(draw_all_panels, import_solve):
    root = import_solve("small")
    with pytest.raises(RuntimeError, match="No footage is selected"):
        bpy.ops.setsolve.solve()
    text = draw_all_panels()
    assert root.setsolve.summary in text and "No footage is selected" in text


def test_panels_offer_the_automatic_masks(draw_all_panels, import_solve):
    import_solve("small").setsolve.mask_count = 1
    camera_data = bpy.context.scene.camera.data
    camera_data.background_images.new().image = bpy.data.images.new("mask", 1, 1)
    camera_data.background_images[-1].image["setsolve_mask"] = True
    assert "DETR with SAM 2.1: commercial use allowed" in draw_all_panels()


def test_panels_show_the_running_jobs_progress(draw_all_panels, load_module, preferences, render_movie):
    request = load_module("addon.jobs.solve_request").SolveRequest(render_movie("orbit"), engine="TRACKS")
    plan = load_module("addon.jobs.solve").plan_solve(preferences, bpy.context.scene, request)
    job = load_module("addon.jobs.job").Job(plan)
    while job.progress.remaining_s is None:
        assert not job.poll()
        time.sleep(0.02)
    text = draw_all_panels()
    bpy.ops.setsolve.cancel()
    assert job.progress.stage in text and " left" in text
