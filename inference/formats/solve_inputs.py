"""Readers of a solve's optional input files: manual tracks (--tracks) and a previous solve's poses (--align-to)."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..common.arrays import FloatArray
from ..common.atomic_write import finish_pending_commit
from ..common.errors import SetSolveError
from .json_codec import JsonCodec, JsonObject, RecordSchema
from .records import TrackRecord
from .result_directory import CAMERAS_FILE_NAME
from .validation import validate_matrix, validate_track

DocumentT = TypeVar("DocumentT")

MAX_MANUAL_TRACK_COUNT = 2000
_TRACKS_EXAMPLE = '{"tracks": [{"name": ..., "frame_indices": [...], "pixels": [[x, y], ...]}]}'


@dataclass(frozen=True)
class _TracksDocument:
    tracks: list[TrackRecord]


@dataclass(frozen=True)
class _Pose:
    frame_index: int
    transform_matrix: list[list[float]]


@dataclass(frozen=True)
class _PosesDocument:
    poses: list[_Pose]


def read_manual_tracks(path: Path) -> list[TrackRecord]:
    """A track without a name gets its number."""
    tracks = _read_document(path, _TracksDocument, expected_content=_TRACKS_EXAMPLE).tracks
    if len(tracks) > MAX_MANUAL_TRACK_COUNT:
        raise SetSolveError(
            f"{path.name} has {len(tracks):,} manual tracks, over the limit of {MAX_MANUAL_TRACK_COUNT:,}. "
            "Keep only the most accurate tracks."
        )
    return [replace(track, name=track.name or str(number)) for number, track in enumerate(tracks, 1)]


def read_poses(path: Path) -> dict[int, FloatArray]:
    """world_from_camera (4, 4), with Blender's camera axes, by frame index.

    `path` is a result directory or its cameras.json.
    """
    cameras_path = path / CAMERAS_FILE_NAME if path.is_dir() else path
    finish_pending_commit(cameras_path.parent)
    poses = _read_document(cameras_path, _PosesDocument, expected_content=f"a result's {CAMERAS_FILE_NAME}").poses
    return {pose.frame_index: np.array(pose.transform_matrix, float) for pose in poses}


def _convert_name_to_text(track: JsonObject) -> JsonObject:
    return track | {"name": "" if track.get("name") is None else str(track["name"])}


def _read_document(path: Path, document_type: type[DocumentT], expected_content: str) -> DocumentT:
    try:
        return _CODEC.decode(document_type, json.loads(path.read_bytes()))
    except ValueError as error:
        raise SetSolveError(
            f"{path.name} cannot be read ({error}). It should be JSON like {expected_content}"
        ) from error


_CODEC = JsonCodec(
    {
        _TracksDocument: RecordSchema({"tracks": "tracks"}),
        TrackRecord: RecordSchema(
            {"name": "name", "frame_indices": "frame_indices", "pixels": "pixels"},
            _convert_name_to_text,
            validate_track,
        ),
        _PosesDocument: RecordSchema({"frames": "poses"}),
        _Pose: RecordSchema(
            {"frame_index": "frame_index", "transform_matrix": "transform_matrix"},
            validate=lambda pose: validate_matrix(pose.transform_matrix),
        ),
    }
)
