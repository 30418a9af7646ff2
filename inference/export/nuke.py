"""A Nuke script (.nk) with the solved camera as Camera2 nodes."""

import html
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..common.arrays import FloatArray
from ..formats.frame_cameras import build_cameras
from ..formats.records import CamerasRecord, FrameRecord
from ..geometry.axes import Y_UP_FROM_Z_UP
from ..geometry.overscan import compute_overscan_factor, create_overscan_intrinsics

_NODE_SPACING = 120  # in node graph units


def write_nuke(record: CamerasRecord, path: Path) -> None:
    """One camera for a shot, or one per photo. Barrel distortion adds a camera with the overscan of the ST-maps."""
    if record.kind == "photos" and not record.is_movie:
        cameras = [_build_camera_knobs(Path(frame.file_path).stem, [frame], record) for frame in record.frames]
    else:
        name = Path(record.source).stem
        cameras = [_build_camera_knobs(name, record.frames, record)]
        overscan_factor = compute_overscan_factor(build_cameras(record.frames).intrinsics)
        if overscan_factor > 1:
            cameras.append(_build_camera_knobs(f"{name} overscan", record.frames, record, overscan_factor))
    script = "".join(_format_node(knobs, x_position=_NODE_SPACING * index) for index, knobs in enumerate(cameras))
    path.write_text(script, "utf-8", "surrogateescape", newline="\n")


def _build_camera_knobs(
    name: str, frames: Sequence[FrameRecord], record: CamerasRecord, overscan_factor: float = 1.0
) -> dict[str, str]:
    intrinsics = build_cameras(frames).intrinsics
    width, height = create_overscan_intrinsics(intrinsics[0], overscan_factor).size
    plate_width = frames[0].w
    world_from_camera = Y_UP_FROM_Z_UP @ np.array([frame.transform_matrix for frame in frames])
    roll, tilt, pan = _compute_continuous_euler_angles(world_from_camera[:, :3, :3]).T
    window_offset_px = intrinsics.size / 2 - intrinsics.principal_point_px
    window_translation = window_offset_px * [2 / width, -2 / width / record.pixel_aspect]
    aperture_mm = record.sensor_width_mm * width / plate_width
    return {
        "inputs": "0",
        "rot_order": "ZXY",
        "translate": _format_curves(frames, *world_from_camera[:, :3, 3].T),
        "rotate": _format_curves(frames, *np.degrees([tilt, pan, roll])),
        "focal": _format_curves(frames, intrinsics.focal_px[:, 0] * record.sensor_width_mm / plate_width),
        "haperture": f"{aperture_mm:.9g}",
        "vaperture": f"{aperture_mm * height / width / record.pixel_aspect:.9g}",
        "win_translate": _format_curves(frames, *window_translation.T),
        "name": "SetSolve_" + re.sub(r"\W", "_", name, flags=re.ASCII),
        "label": _escape_label(f"{name} {width}x{height}"),
    }


def _compute_continuous_euler_angles(rotations: FloatArray) -> FloatArray:
    """(N, 3) roll, tilt and pan in radians. Of a frame's equivalent triples, the nearest to the previous frame's.

    Nuke interpolates each angle for motion blur. Unwrapping is not enough: when the tilt passes -90 degrees, as in a
    drone's top-down shot, the principal values of roll and pan both jump by 180 degrees.
    """
    angles = Rotation.from_matrix(rotations).as_euler("zxy", suppress_warnings=True)
    for previous, current in pairwise(angles):
        candidates = np.array([current, np.pi + current * [1, -1, 1]])
        steps = (candidates - previous + np.pi) % (2 * np.pi) - np.pi
        current[:] = previous + steps[np.abs(steps).sum(axis=1).argmin()]
    return angles


def _format_node(knobs: dict[str, str], x_position: int) -> str:
    lines = "".join(f" {knob} {value}\n" for knob, value in knobs.items())
    return f"Camera2 {{\n{lines} xpos {x_position}\n ypos 0\n}}\n"


def _format_curves(frames: Sequence[FrameRecord], *channels: FloatArray) -> str:
    """An animated knob: a linearly interpolated curve for each channel, with a key on each frame."""
    curves = []
    for channel in channels:
        keys = " ".join(f"x{frame.frame_number} {value:.9g}" for frame, value in zip(frames, channel, strict=True))
        curves.append(f"{{curve L {keys}}}")
    return "{" + " ".join(curves) + "}"


def _escape_label(text: str) -> str:
    """Nuke evaluates a label as Tcl twice, on load and on display, and then renders it as HTML."""
    html_escaped = html.escape(" ".join(text.split()), quote=False)
    display_escaped = re.sub(r"[\\\[\]$]", r"\\\g<0>", html_escaped)
    return '"' + re.sub(r'[\\\[\]$"{}]', r"\\\g<0>", display_escaped) + '"'
