"""Cameras as a USD stage, through the USD library that Blender bundles.

Blender's own exporter wraps the Euler angles, and converts axes and units with a scaled parent.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

import bpy
import numpy as np

from ...inference.formats.records import CamerasRecord, FrameRecord
from ...inference.geometry.axes import Y_UP_FROM_Z_UP
from ..scene.camera import CLIP_RANGE_M, compute_continuous_eulers, compute_lens_values, compute_sensor_height_mm

# UsdGeomCamera measures the lens in tenths of a stage unit, but Maya always reads millimetres.
# Both agree only in a stage in centimetres.
_METERS_PER_UNIT = 0.01


def write_usd(path: Path, frames_by_name: Mapping[str, Sequence[FrameRecord]], record: CamerasRecord) -> None:
    """The stage is Y up, and its time codes are the footage's frame numbers."""
    bpy.utils.expose_bundled_modules()
    from pxr import Gf, Tf, Usd, UsdGeom  # Deferred, since only this export needs it.

    stage = Usd.Stage.CreateInMemory()
    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.y)
    UsdGeom.SetStageMetersPerUnit(stage, _METERS_PER_UNIT)
    stage.SetTimeCodesPerSecond(record.fps)
    stage.SetFramesPerSecond(record.fps)
    stage.SetDefaultPrim(UsdGeom.Xform.Define(stage, "/root").GetPrim())
    for name, frames in frames_by_name.items():
        # The prefix keeps a leading digit, which an identifier cannot have.
        prim_path = f"/root/{Tf.MakeValidIdentifier(f'_{name}' if name[0].isdigit() else name)}"
        if stage.GetPrimAtPath(prim_path):
            prim_path += f"_{frames[0].frame_number}"
        camera = UsdGeom.Camera.Define(stage, prim_path)
        camera.CreateHorizontalApertureAttr(record.sensor_width_mm)
        camera.CreateVerticalApertureAttr(compute_sensor_height_mm(frames[0], record))
        camera.CreateClippingRangeAttr(Gf.Vec2f(*(distance_m / _METERS_PER_UNIT for distance_m in CLIP_RANGE_M)))

        world_from_camera = Y_UP_FROM_Z_UP @ np.array([frame.transform_matrix for frame in frames])
        # Roll, tilt, then pan: this order has its gimbal lock where the camera looks straight down.
        angles_deg = np.degrees(compute_continuous_eulers(world_from_camera, "ZXY"))
        focal_mm, shift_x, shift_y = compute_lens_values(frames, record).T
        channels = [
            (camera.AddTranslateOp(), [Gf.Vec3d(*row) for row in world_from_camera[:, :3, 3] / _METERS_PER_UNIT]),
            (camera.AddRotateZXYOp(UsdGeom.XformOp.PrecisionDouble), [Gf.Vec3d(*row) for row in angles_deg]),
            (camera.CreateFocalLengthAttr(), focal_mm.tolist()),
            (camera.CreateHorizontalApertureOffsetAttr(), (shift_x * record.sensor_width_mm).tolist()),
            (camera.CreateVerticalApertureOffsetAttr(), (shift_y * record.sensor_width_mm).tolist()),
        ]
        for attribute, values in channels:
            attribute.Set(values[0])
            if any(value != values[0] for value in values):
                for frame, value in zip(frames, values, strict=True):
                    attribute.Set(value, frame.frame_number)
        if len(frames) > 1:
            stage.SetStartTimeCode(frames[0].frame_number)
            stage.SetEndTimeCode(frames[-1].frame_number)
    stage.GetRootLayer().Export(str(path))
