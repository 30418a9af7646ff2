"""Decodes a movie's frames with PyAV. They are selected by timestamp, to match those that Blender shows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import Flags, InputContainer

from ..common.errors import SetSolveError
from .interlacing import Interlacing, TimedFrame, deinterlace_frames

EXPORT_REMEDY = "Export it again, as H.264, ProRes or an image sequence."
# Demuxers without an index can seek past the target, so the seek is aimed this much earlier.
_SEEK_MARGIN_S = 5
# Cameras write metadata that is not UTF-8. PyAV 18, the last for Blender 4.5's Python, rejects it by default.
_OPEN_ARGUMENTS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}


@dataclass(frozen=True)
class Timeline:
    """Timestamps are in ticks of the stream's time base."""

    start_timestamp: int
    last_timestamp: int
    ticks_per_frame: Fraction
    frame_count: int

    def get_timestamp(self, frame_index: int) -> int:
        """Blender shows the last video frame whose timestamp is not after this, or else the first."""
        return self.start_timestamp + int(frame_index * self.ticks_per_frame + Fraction(1, 2))


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    try:
        with av.open(str(path), **_OPEN_ARGUMENTS) as container:
            if not container.streams.video:
                raise SetSolveError(f"{path.name} has no video stream. Choose a movie, a sequence or photos.")
            # PyAV asks FFmpeg to guess missing presentation timestamps, which shuffles H.264's B-frames in an AVI.
            container.flags &= ~Flags.gen_pts.value
            yield container
    except MemoryError:
        raise
    except av.FFmpegError as error:
        raise SetSolveError(f"{path.name} cannot be decoded as a movie ({error.strerror}). {EXPORT_REMEDY}") from error


def get_timestamp(item: "av.VideoFrame | av.Packet[Any]") -> int | None:
    """Without a presentation timestamp, Blender uses the decoding timestamp, which B-frames delay."""
    return item.dts if item.pts is None else item.pts


def read_timeline(path: Path, frame_rate: Fraction, first_frame_timestamp: int) -> Timeline:
    with open_container(path) as container:
        stream = container.streams.video[0]
        # An edit list leaves packets in the file that are flagged as discarded and never displayed.
        packet_times = (
            (timestamp, packet.duration or 0)
            for packet in container.demux(stream)
            if packet.size and not packet.is_discard and (timestamp := get_timestamp(packet)) is not None
        )
        last_timestamp, last_duration = max(packet_times, default=(first_frame_timestamp, 0))
        start_timestamp = first_frame_timestamp if stream.start_time is None else stream.start_time
        declared_duration = stream.duration
        ticks_per_frame = 1 / (frame_rate * Fraction(stream.time_base or 1))
    duration = last_timestamp - start_timestamp + (last_duration or ticks_per_frame)
    # Blender shows no frame beyond the stream's declared duration.
    frame_count = round(min(duration, declared_duration or duration) / ticks_per_frame)
    return Timeline(start_timestamp, last_timestamp, ticks_per_frame, frame_count)


def decode_video_frames(
    path: Path, timeline: Timeline, frame_indices: Sequence[int], interlacing: Interlacing | None = None
) -> Iterator[av.VideoFrame]:
    """`frame_indices` is ascending."""
    if not frame_indices:
        return
    with open_container(path) as container:
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        seek_timestamp = timeline.get_timestamp(frame_indices[0]) - int(
            _SEEK_MARGIN_S / Fraction(stream.time_base or 1)
        )
        if seek_timestamp > timeline.start_timestamp:
            container.seek(seek_timestamp, stream=stream)
        timed_frames = _attach_timestamps(container.decode(stream))
        if interlacing:
            timed_frames = deinterlace_frames(timed_frames, interlacing)
        current = following = next(timed_frames, None)
        for frame_index in frame_indices:
            timestamp = timeline.get_timestamp(frame_index)
            while following and following[0] <= timestamp:
                current, following = following, next(timed_frames, None)
            min_timestamp = min(timestamp, timeline.last_timestamp) - timeline.ticks_per_frame
            if current is None or (following is None and current[0] <= min_timestamp):
                raise SetSolveError(
                    f"{path.name} is corrupt: frame {frame_index + 1} cannot be decoded. {EXPORT_REMEDY}"
                )
            yield current[1]


def _attach_timestamps(video_frames: Iterable[av.VideoFrame]) -> Iterator[TimedFrame]:
    return ((timestamp, frame) for frame in video_frames if (timestamp := get_timestamp(frame)) is not None)
