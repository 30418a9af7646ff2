"""Detects interlacing and 3:2 pulldown, and reduces each frame to its first field.

The detection uses the pixels: a transcode drops the interlace flag, and cameras set it on progressive frames (PsF).
"""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Literal

import av
import numpy as np

from ..common.arrays import FloatArray
from .filter_graph import build_filter_graph

logger = logging.getLogger(__name__)

FieldOrder = Literal["tff", "bff"]
TimedFrame = tuple[int, av.VideoFrame]
"""A frame with its timestamp, in ticks of the stream's time base."""

_MAX_PIXEL_COUNT = 1920 * 1088  # No larger interlaced format exists.
_COLUMN_STEP = 4
_SEGMENT_FRAME_COUNT = 50
_MOVING_PAIR_COUNT = 10  # two cycles of a pulldown
# Ratios of combing. Two frames whose fields comb this much more than those within a frame show motion.
_MIN_MOTION_RATIO = 1.1
_MIN_ASYMMETRY_RATIO = 1.05
# Pulldown makes 3 of 5 pairs asymmetric, and repeats a field in 2 of 5.
_MIN_ASYMMETRIC_PAIR_RATIO = 0.4
_MIN_ASYMMETRIC_PAIR_COUNT = 3
_MIN_REPEATED_PAIR_RATIO = 0.25
_MIN_REPEAT_DIFFERENCE_RATIO = 1.4


@dataclass(frozen=True)
class Interlacing:
    field_order: FieldOrder
    has_pulldown: bool


def detect_interlacing(
    decode_frames: Callable[[range], Iterable[av.VideoFrame]], frame_indices: range
) -> Interlacing | None:
    """None for progressive frames, and for frames that move too little for their fields to differ."""
    # The second segment is decoded only if the shot starts at rest.
    middle = len(frame_indices) // 2
    is_short = len(frame_indices) <= 2 * _SEGMENT_FRAME_COUNT
    segments = [frame_indices] if is_short else [frame_indices[start:][:_SEGMENT_FRAME_COUNT] for start in (0, middle)]
    pairs = chain.from_iterable(pairwise(map(_split_fields, decode_frames(segment))) for segment in segments)
    measurements = list(islice(filter(None, (_measure_pair(*pair) for pair in pairs)), _MOVING_PAIR_COUNT))
    order_counts = Counter(measurement.field_order for measurement in measurements)
    repeat_count = sum(measurement.has_repeated_field for measurement in measurements)
    logger.info("Field order of the moving frame pairs: %s; %d repeat a field", dict(order_counts), repeat_count)
    field_order: FieldOrder = "tff" if order_counts["tff"] >= order_counts["bff"] else "bff"
    majority = abs(order_counts["tff"] - order_counts["bff"])
    if majority < max(_MIN_ASYMMETRIC_PAIR_RATIO * len(measurements), _MIN_ASYMMETRIC_PAIR_COUNT):
        return None
    return Interlacing(field_order, has_pulldown=repeat_count >= _MIN_REPEATED_PAIR_RATIO * len(measurements))


def may_be_interlaced(video_frame: av.VideoFrame) -> bool:
    return video_frame.width * video_frame.height <= _MAX_PIXEL_COUNT


def deinterlace_frames(timed_frames: Iterable[TimedFrame], interlacing: Interlacing) -> Iterator[TimedFrame]:
    """One progressive frame for each of `timed_frames`, at the time of its first field."""
    options = {"mode": "send_frame", "parity": interlacing.field_order}
    graph = None
    pending_timestamps: deque[int] = deque()
    for timestamp, video_frame in timed_frames:
        graph = graph or build_filter_graph(video_frame, ("bwdif", options))
        pending_timestamps.append(timestamp)
        graph.vpush(video_frame)
        with suppress(av.BlockingIOError):  # The filter needs the next frame.
            progressive_frame = graph.vpull()
            yield pending_timestamps.popleft(), progressive_frame
    if graph:
        graph.vpush(None)
        yield from ((timestamp, graph.vpull()) for timestamp in pending_timestamps)


@dataclass(frozen=True)
class _Fields:
    top: FloatArray
    bottom: FloatArray


@dataclass(frozen=True)
class _PairMeasurement:
    field_order: FieldOrder | None
    """None if the pair is progressive."""
    has_repeated_field: bool


def _split_fields(video_frame: av.VideoFrame) -> _Fields:
    luma = video_frame.to_ndarray(format="gray")[: video_frame.height // 2 * 2, ::_COLUMN_STEP].astype(np.float32)
    return _Fields(top=luma[0::2], bottom=luma[1::2])


def _measure_pair(previous: _Fields, current: _Fields) -> _PairMeasurement | None:
    """None without motion.

    If the top field is first, it is 1 field time from the previous bottom field, while the bottom field is 3 from the
    previous top field. In progressive frames both are 2 apart, and comb equally.
    """
    if previous.top.shape != current.top.shape:
        return None
    tff_combing = _measure_combing(current.top, previous.bottom)
    bff_combing = _measure_combing(previous.top, current.bottom)
    frame_combing = min(_measure_combing(fields.top, fields.bottom) for fields in (previous, current))
    if max(tff_combing, bff_combing) <= _MIN_MOTION_RATIO * frame_combing:
        return None
    field_order: FieldOrder | None = None
    if max(tff_combing, bff_combing) > _MIN_ASYMMETRY_RATIO * min(tff_combing, bff_combing):
        field_order = "tff" if tff_combing < bff_combing else "bff"
    differences = np.abs(current.top - previous.top).mean(), np.abs(current.bottom - previous.bottom).mean()
    return _PairMeasurement(field_order, bool(max(differences) > _MIN_REPEAT_DIFFERENCE_RATIO * min(differences)))


def _measure_combing(top: FloatArray, bottom: FloatArray) -> float:
    """The mean absolute second derivative along y of the frame that the two fields weave."""
    return float(
        np.abs(top[:-1] + top[1:] - 2 * bottom[:-1]).mean() + np.abs(bottom[:-1] + bottom[1:] - 2 * top[1:]).mean()
    )
