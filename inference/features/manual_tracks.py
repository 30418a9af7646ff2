"""Converts manually placed tracks to observations."""

from collections.abc import Sequence

import numpy as np

from ..formats.records import TrackRecord
from ..geometry.intrinsics import compute_pixel_scale
from ..media.shot import Shot
from ..reconstruction.observations import Observations
from ..reconstruction.tracks import TrackTable
from .options import TrackingOptions


def create_manual_observations(records: Sequence[TrackRecord], shot: Shot, options: TrackingOptions) -> Observations:
    """A track's ID is its index in `records`. Markers outside the frame range are dropped."""
    image_id_by_frame_index = {frame.frame_index: image_id for image_id, frame in enumerate(shot.frames)}
    rows = np.array(
        [
            (image_id_by_frame_index[frame_index], track_id, *pixel)
            for track_id, record in enumerate(records)
            for frame_index, pixel in dict(zip(record.frame_indices, record.pixels, strict=True)).items()
            if frame_index in image_id_by_frame_index
        ]
    ).reshape(-1, 4)
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    sigma_px = options.manual_track_sigma_px * compute_pixel_scale(shot.frame_sizes)
    return Observations(
        image_id=rows[:, 0].astype(int),
        track_id=rows[:, 1].astype(int),
        pixel=rows[:, 2:],
        image_count=len(shot),
        tracks=TrackTable.create_manual([record.name for record in records], sigma_px),
    )
