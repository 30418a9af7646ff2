"""The JSON keys of cameras.json and report.json (docs/formats.md), each with the name of its record's field.

The keys are released and never change, so each is spelled out here and none is derived from a Python name.
The decoders ignore unknown keys, and raise JsonValueError. A new key needs a default in migrations.py.
"""

from typing import Any

from ..common.diagnostics import Diagnostic
from .json_codec import JsonCodec, JsonObject, RecordSchema
from .migrations import migrate_cameras, migrate_diagnostic, migrate_frame, migrate_report
from .records import CamerasRecord, FrameRecord, Report, TrackRecord
from .validation import validate_cameras, validate_frame, validate_report, validate_track

_FRAME_KEYS = {
    "file_path": "file_path",
    "frame_index": "frame_index",
    "frame_number": "frame_number",
    "transform_matrix": "transform_matrix",
    "w": "w",
    "h": "h",
    "fl_x": "fl_x",
    "fl_y": "fl_y",
    "cx": "cx",
    "cy": "cy",
    "k1": "k1",
    "k2": "k2",
    "k3": "k3",
    "p1": "p1",
    "p2": "p2",
    "fisheye": "fisheye",
    "status": "status",
    "error_px": "error_px",
    "orientation": "orientation",
    "witnesses": "validation_track_count",
}
_TRACK_KEYS = {
    "name": "name",
    "frame_indices": "frame_indices",
    "pixels": "pixels",
    "position": "position",
    "error_px": "error_px",
}
_CAMERAS_KEYS = {
    "format": "format_version",
    "fps": "fps",
    "kind": "kind",
    "source": "source",
    "is_movie": "is_movie",
    "is_clip": "is_clip",
    "pixel_aspect": "pixel_aspect",
    "sensor_width_mm": "sensor_width_mm",
    "readout_frames": "readout_frames",
    "readout_axis": "readout_axis",
    "source_from_here": "relative_source",
    "unsolved": "unsolved_frame_indices",
    "frames": "frames",
    "tracks": "tracks",
}
_DIAGNOSTIC_KEYS = {
    "code": "code",
    "severity": "severity",
    "frame_indices": "frame_indices",
    "track_names": "track_names",
    "file_names": "file_names",
    "values": "values",
}
_REPORT_KEYS = {
    "generator": "generator",
    "engine": "engine",
    "engine_reason": "engine_reason",
    "motion": "motion",
    "error_px": "error_px",
    "frames_solved": "solved_frame_count",
    "frames_total": "total_frame_count",
    "points": "point_count",
    "warnings": "warnings",
    "seconds": "stage_durations_s",
    "grade": "grade",
    "verdict": "grade_description",
    "scale": "scale_description",
    "masks": "mask_paths",
    "job": "job_hash",
    "options": "solve_options",
    "movie_bytes": "movie_size_bytes",
    "up_sigma_deg": "up_sigma_deg",
    "focal_interval_px": "focal_interval_px",
    "readout_ms": "readout_ms",
    "weak_links": "weak_link_frame_indices",
    "diagnostics": "diagnostics",
}

_CODEC = JsonCodec(
    {
        FrameRecord: RecordSchema(_FRAME_KEYS, migrate_frame, validate_frame),
        TrackRecord: RecordSchema(_TRACK_KEYS, validate=validate_track),
        CamerasRecord: RecordSchema(_CAMERAS_KEYS, migrate_cameras, validate_cameras),
        Diagnostic: RecordSchema(_DIAGNOSTIC_KEYS, migrate_diagnostic),
        Report: RecordSchema(_REPORT_KEYS, migrate_report, validate_report),
    }
)


def encode_frame(frame: FrameRecord) -> JsonObject:
    return _CODEC.encode(frame)


def decode_frame(data: Any) -> FrameRecord:
    return _CODEC.decode(FrameRecord, data)


def encode_track(track: TrackRecord) -> JsonObject:
    return _CODEC.encode(track)


def encode_cameras(cameras: CamerasRecord) -> JsonObject:
    return _CODEC.encode(cameras)


def decode_cameras(data: Any) -> CamerasRecord:
    return _CODEC.decode(CamerasRecord, data)


def encode_report(report: Report) -> JsonObject:
    return _CODEC.encode(report)


def decode_report(data: Any) -> Report:
    return _CODEC.decode(Report, data)
