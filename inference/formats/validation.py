"""The constraints on a result's values that their types do not express."""

from collections.abc import Sized
from itertools import pairwise

from .json_codec import JsonValueError
from .records import CamerasRecord, FrameRecord, Report, TrackRecord


def validate_frame(frame: FrameRecord) -> None:
    validate_matrix(frame.transform_matrix)
    _check_positive(w=frame.w, h=frame.h, fl_x=frame.fl_x, fl_y=frame.fl_y)
    _check_length("fisheye", frame.fisheye, 3)


def validate_matrix(transform_matrix: list[list[float]]) -> None:
    if [len(row) for row in transform_matrix] != [4] * 4:
        raise JsonValueError("should have 4 rows of 4 numbers", ".transform_matrix")


def validate_track(track: TrackRecord) -> None:
    _check_length("pixels", track.pixels, len(track.frame_indices))
    for index, pixel in enumerate(track.pixels):
        _check_length(f"pixels[{index}]", pixel, 2)
    _check_length("position", track.position, 3)


def validate_cameras(cameras: CamerasRecord) -> None:
    _check_positive(fps=cameras.fps, pixel_aspect=cameras.pixel_aspect, sensor_width_mm=cameras.sensor_width_mm)
    if not cameras.frames:
        raise JsonValueError("is empty", ".frames")
    for index, (previous, frame) in enumerate(pairwise(cameras.frames), 1):
        if cameras.is_movie and frame.frame_index <= previous.frame_index:
            problem = f"is {frame.frame_index}, and should be above the previous frame's {previous.frame_index}"
            raise JsonValueError(problem, f".frames[{index}].frame_index")


def validate_report(report: Report) -> None:
    _check_length("focal_interval_px", report.focal_interval_px, 2)


def _check_positive(**value_by_key: float) -> None:
    for key, value in value_by_key.items():
        if value <= 0:
            raise JsonValueError(f"is {value}, and should be positive", f".{key}")


def _check_length(key: str, values: Sized | None, expected_length: int) -> None:
    if values is not None and len(values) != expected_length:
        raise JsonValueError(f"has {len(values)} entries, and should have {expected_length}", f".{key}")
