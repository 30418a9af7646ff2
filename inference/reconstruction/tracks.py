"""The tracks of a reconstruction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from ..common.arrays import BoolArray, ByteArray, FloatArray, IntArray

STATIC_BODY_ID = 0
MANUAL_TRACK_VOTE_COUNT = 3
"""The user has verified a manual track, so it counts as this many automatic ones in every consensus."""
_DEFAULT_GRAY = 128


class TrackSource(IntEnum):
    AUTOMATIC = 0
    MANUAL = 1


class TrackRole(IntEnum):
    FITTED = 0
    VALIDATION = 1
    """Excluded from every fit, so that its reprojection error is an unbiased test."""
    REJECTED = 2
    """On a moving object, or a mismatch."""


@dataclass(frozen=True)
class SurveyPoint:
    position: FloatArray  # (3,) in the reconstruction's world
    sigma: float
    """In world units."""


@dataclass(frozen=True)
class TrackTable:
    """One row per track; the row index is the `track_id`. Rows are never removed or reordered, so IDs are stable."""

    source: IntArray  # TrackSource
    role: IntArray  # TrackRole
    sigma_px: FloatArray
    """The known standard deviation of the track's observations. 0 if it is estimated from the residuals."""
    body_id: IntArray
    """The rigid body that the track lies on."""
    color: ByteArray  # (N, 3) sRGB at the first observation
    names: Mapping[int, str] = field(default_factory=dict)
    """By track ID, for the tracks that have one."""
    survey_points: Mapping[int, SurveyPoint] = field(default_factory=dict)
    """By track ID, for the tracks that have one."""

    @classmethod
    def create_automatic(cls, count: int, color: ByteArray | None = None) -> "TrackTable":
        return cls(
            source=np.full(count, TrackSource.AUTOMATIC, np.int8),
            role=np.full(count, TrackRole.FITTED, np.int8),
            sigma_px=np.zeros(count, np.float32),
            body_id=np.full(count, STATIC_BODY_ID, np.int16),
            color=np.full((count, 3), _DEFAULT_GRAY, np.uint8) if color is None else color,
        )

    @classmethod
    def create_manual(cls, names: Sequence[str], sigma_px: float) -> "TrackTable":
        return replace(
            cls.create_automatic(len(names)),
            source=np.full(len(names), TrackSource.MANUAL, np.int8),
            sigma_px=np.full(len(names), sigma_px, np.float32),
            names=dict(enumerate(names)),
        )

    @classmethod
    def concatenate(cls, tables: Sequence["TrackTable"]) -> "TrackTable":
        """The first table's tracks keep their IDs; each later table's IDs are offset by the preceding lengths."""
        offsets = np.cumsum([0, *map(len, tables[:-1])]).tolist()
        offset_tables = list(zip(offsets, tables, strict=True))
        return cls(
            source=np.concatenate([table.source for table in tables]),
            role=np.concatenate([table.role for table in tables]),
            sigma_px=np.concatenate([table.sigma_px for table in tables]),
            body_id=np.concatenate([table.body_id for table in tables]),
            color=np.concatenate([table.color for table in tables]),
            names={offset + i: name for offset, table in offset_tables for i, name in table.names.items()},
            survey_points={
                offset + i: point for offset, table in offset_tables for i, point in table.survey_points.items()
            },
        )

    def __len__(self) -> int:
        return len(self.source)

    def with_role(self, selection: BoolArray | IntArray, role: TrackRole) -> "TrackTable":
        """`selection` is a mask or an array of track IDs."""
        roles = self.role.copy()
        roles[selection] = role
        return replace(self, role=roles)

    @cached_property
    def is_manual(self) -> BoolArray:
        return self.source == TrackSource.MANUAL

    @cached_property
    def manual_track_ids(self) -> IntArray:
        return np.flatnonzero(self.is_manual)

    @cached_property
    def constrains_cameras(self) -> BoolArray:
        """Whether the track takes part in a bundle adjustment: it is fitted, and on the static set."""
        return (self.role == TrackRole.FITTED) & (self.body_id == STATIC_BODY_ID)

    @cached_property
    def vote_counts(self) -> IntArray:
        return np.where(self.is_manual, MANUAL_TRACK_VOTE_COUNT, 1)
