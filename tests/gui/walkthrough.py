"""Drives the add-on through a real Blender window, with a screenshot of each step. run.py starts it.

Each step is a generator that yields the number of seconds until a Blender timer resumes it.
"""

import os
import sys
import time
import traceback
from functools import partial
from importlib import import_module
from pathlib import Path

import bpy
import numpy as np

WORK_DIRECTORY = Path(sys.argv[-1])
ADDON_ID = "bl_ext.user_default.setsolve"
POLL_INTERVAL_S = 0.02

get_running_job = import_module(f"{ADDON_ID}.addon.jobs.job").get_running_job
last_outcomes = import_module(f"{ADDON_ID}.addon.jobs.job").last_outcomes
get_preferences = import_module(f"{ADDON_ID}.addon.properties.preferences").get_preferences
worker = import_module(f"{ADDON_ID}.addon.runtime.worker")


def save_screenshot(name):
    """Reads the X server's XWD frame buffer, since Blender's screenshot operator gives a black image under Xvfb."""
    xwd = (WORK_DIRECTORY / "Xvfb_screen0").read_bytes()
    width, height = np.frombuffer(xwd, ">u4", 2, 16).tolist()
    bgra = np.frombuffer(xwd[-4 * width * height :], np.uint8).reshape(height, width, 4)
    rgba = bgra[::-1, :, [2, 1, 0, 3]] / 255
    rgba[..., 3] = 1
    image = bpy.data.images.new(name, width, height)
    image.pixels.foreach_set(rgba.astype(np.float32).ravel())
    image.save(filepath=str(WORK_DIRECTORY / f"{name}.png"))
    bpy.data.images.remove(image)


def get_main_window():
    return bpy.context.window_manager.windows[0]


def get_main_area():
    return max(get_main_window().screen.areas, key=lambda area: area.width * area.height)


def get_region(region_type):
    return next(region for region in get_main_area().regions if region.type == region_type)


def press_key(key):
    area = get_main_area()
    for value in ("PRESS", "RELEASE"):
        get_main_window().event_simulate(key, value, x=area.x + 300, y=area.y + 300)


def invoke_operator(operator, **arguments):
    with bpy.context.temp_override(window=get_main_window(), area=get_main_area(), region=get_region("WINDOW")):
        return operator("INVOKE_DEFAULT", True, **arguments)


def open_sidebar():
    get_main_area().spaces[0].show_region_ui = True
    yield 1.5
    get_region("UI").active_panel_category = "SetSolve"
    get_region("UI").tag_redraw()
    yield 1


def wait_until(condition):
    max_stall_s = 0
    while not condition():
        start_time = time.perf_counter()
        yield POLL_INTERVAL_S
        if not condition():
            max_stall_s = max(max_stall_s, time.perf_counter() - start_time - POLL_INTERVAL_S)
    print(f"Longest interface stall while waiting, including software rendering: {max_stall_s:.3f} s", flush=True)


def wait_for_job():
    yield from wait_until(lambda: not get_running_job())
    yield 4


def run_install_steps():
    save_screenshot("01-not-installed")
    preferences = get_preferences()
    preferences.wheels_folder = str(WORK_DIRECTORY / "wheels")
    preferences.install_networks = False
    invoke_operator(bpy.ops.setsolve.install)
    yield 2
    save_screenshot("02-installing")
    yield from wait_for_job()
    assert not last_outcomes["setup"].failed, last_outcomes
    save_screenshot("03-ready")


def run_solve_steps():
    settings = bpy.context.scene.setsolve
    settings.filepath = str(WORK_DIRECTORY / "missing.mp4")
    invoke_operator(bpy.ops.setsolve.solve)
    yield from wait_for_job()
    save_screenshot("04-error")
    press_key("ESC")
    yield 1

    settings.filepath = str(WORK_DIRECTORY / "orbit" / "clip.mp4")
    assert invoke_operator(bpy.ops.setsolve.solve) == {"RUNNING_MODAL"}
    yield from wait_until(lambda: get_running_job().progress.fraction > 0.08)
    save_screenshot("05-running")
    press_key("ESC")
    yield 1
    assert get_running_job() is None and len(bpy.data.collections) == 1

    invoke_operator(bpy.ops.setsolve.solve)
    yield from wait_until(lambda: get_running_job().has_imported_partial_result)
    world_from_camera = bpy.context.scene.camera.matrix_world.copy()
    press_key("ESC")
    yield 1.5
    assert get_running_job() and get_main_area().spaces[0].region_3d.view_perspective == "CAMERA"
    save_screenshot("06-camera-first")
    yield from wait_for_job()
    assert len(bpy.data.collections) == 3 and bpy.context.scene.camera.matrix_world == world_from_camera, last_outcomes
    save_screenshot("07-solved")
    bpy.context.scene.frame_set(40)
    yield 4
    save_screenshot("08-scrubbed")
    scene = bpy.context.scene
    scene.frame_end, scene.render.fps = 100, 30
    get_region("UI").tag_redraw()
    yield 2
    save_screenshot("08-conflicts")
    with bpy.context.temp_override(window=get_main_window()):
        bpy.ops.setsolve.activate()
    assert (scene.frame_end, scene.render.fps) == (48, 24)


def run_live_preview_steps():
    """Runs Online3R with a fake network."""
    get_preferences().python = os.environ["STAND_IN_PYTHON"]
    original_launcher_path = worker._LAUNCHER_PATH
    worker._LAUNCHER_PATH = Path(__file__).parents[1] / "support" / "fake_network_worker.py"
    settings = bpy.context.scene.setsolve
    settings.filepath = str(WORK_DIRECTORY / "loop" / "clip.mp4")
    settings.engine = "ONLINE3R"
    view = get_main_area().spaces[0].region_3d
    view.view_perspective = "PERSP"
    view.view_distance = 24
    view.view_rotation = (0.92, 0.39, 0, 0)
    invoke_operator(bpy.ops.setsolve.solve)
    for name, frame_count in (("live-1-early", 80), ("live-2-later", 300)):
        while get_running_job().keepable_frame_count < frame_count:
            yield 0.1
        save_screenshot(name)
    press_key("ESC")
    yield 1
    assert get_running_job()
    save_screenshot("live-3-stopping")
    press_key("K")
    yield from wait_for_job()
    assert 300 <= bpy.context.scene.frame_end < 500
    save_screenshot("live-4-kept")
    for _ in range(2):
        invoke_operator(bpy.ops.ed.undo)
        yield 2
    worker._LAUNCHER_PATH = original_launcher_path
    bpy.context.scene.setsolve.engine = "AUTO"
    get_preferences().python = ""


def run_resolve_and_export_steps():
    scene = bpy.context.scene
    camera = scene.camera
    mask = camera.parent.setsolve.mask = bpy.data.masks.new("Actor")
    spline = mask.layers.new().splines.new()
    spline.points.add(2)
    spline.use_cyclic = True
    for point, corner in zip(spline.points, [(0.1, 0.3), (0.3, 0.3), (0.2, 0.6)], strict=True):
        point.co = point.handle_left = point.handle_right = corner
    invoke_operator(bpy.ops.setsolve.resolve)
    yield from wait_for_job()
    assert not last_outcomes["solve"].failed and scene.camera == camera

    first_empty, second_empty, *_ = (child for child in camera.parent.children if child.type == "EMPTY")
    first_empty.select_set(True)
    second_empty.select_set(True)
    invoke_operator(bpy.ops.setsolve.set_scale, length=2)
    yield 3
    assert abs((first_empty.matrix_world.translation - second_empty.matrix_world.translation).length - 2) < 1e-4
    save_screenshot("09-scaled")

    invoke_operator(bpy.ops.setsolve.make_proxy)
    yield from wait_for_job()
    assert camera.parent.setsolve.proxy
    next(child for child in camera.parent.children if child.name.endswith("Cloud")).hide_viewport = True
    yield 2
    save_screenshot("10-proxy")

    invoke_operator(bpy.ops.setsolve.export, format="NUKE")
    yield 4
    save_screenshot("11-export")
    file_browser = bpy.context.window_manager.windows[-1]
    with bpy.context.temp_override(window=file_browser, area=file_browser.screen.areas[0]):
        bpy.context.space_data.params.directory = bytes(WORK_DIRECTORY)
        bpy.ops.file.execute()
    yield 2
    yield from wait_for_job()
    assert not last_outcomes["hand-off"].failed and next(WORK_DIRECTORY.glob("*.nk"))
    save_screenshot("12-exported")

    # One undo step each for the proxy, the scale, the Re-solve, the cloud and the camera.
    for _ in range(5):
        assert len(bpy.data.collections) > 1
        invoke_operator(bpy.ops.ed.undo)
        yield 2
    assert len(bpy.data.collections) == 1


def run_walkthrough():
    yield 2
    press_key("ESC")
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    bpy.ops.ed.undo_push(message="Empty scene")
    yield from open_sidebar()
    yield from run_install_steps()
    yield from run_solve_steps()
    yield from run_resolve_and_export_steps()
    if "STAND_IN_PYTHON" in os.environ:
        yield from run_live_preview_steps()

    bpy.context.scene.setsolve.filepath = str(WORK_DIRECTORY / "photos")
    invoke_operator(bpy.ops.setsolve.solve, kind="PHOTOS")
    yield from wait_for_job()
    save_screenshot("13-photos")

    get_main_area().type = "CLIP_EDITOR"
    get_main_area().spaces[0].clip = bpy.data.movieclips.load(str(WORK_DIRECTORY / "orbit" / "clip.mp4"))
    bpy.context.scene.setsolve.source = "CLIP"
    yield from open_sidebar()
    save_screenshot("14-clip-editor")

    get_main_area().type = "PREFERENCES"
    bpy.context.preferences.active_section = "ADDONS"
    bpy.context.window_manager.addon_search = "SetSolve"
    for repository in bpy.context.preferences.extensions.repos:
        if repository.use_remote_url:
            repository.enabled = False  # Otherwise Blender syncs it as soon as online access is enabled.
    bpy.context.preferences.system.use_online_access = True
    yield 2
    invoke_operator(bpy.ops.preferences.addon_expand, module=ADDON_ID)
    get_main_area().tag_redraw()
    yield 2
    save_screenshot("15-preferences")
    invoke_operator(bpy.ops.setsolve.download, weights="vggt-1b-commercial")
    yield 2
    save_screenshot("16-licence")


def run_next_step(steps):
    try:
        return next(steps)
    except StopIteration:
        print("The walkthrough passed.", flush=True)
        os._exit(0)
    except Exception:
        traceback.print_exc()
        os._exit(1)


bpy.app.timers.register(partial(run_next_step, run_walkthrough()), persistent=True)
