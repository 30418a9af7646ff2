"""A running job's channel to the viewport: it publishes rate-limited previews and receives the stop request."""

import time
from collections.abc import Callable
from pathlib import Path
from threading import Event

from ..formats.preview import Preview, write_preview

_MIN_INTERVAL_S = 0.5
_MAX_TIME_RATIO = 0.05  # The ratio of the job's time that may be spent on previews.


class LivePreview:
    def __init__(self, output_directory: Path | None = None, stop_event: Event | None = None) -> None:
        self._output_directory = output_directory
        self._stop_event = stop_event or Event()
        self._next_publish_time_s = 0.0

    @property
    def is_stop_requested(self) -> bool:
        """Whether the engine should read no further frames and return those that it has solved."""
        return self._stop_event.is_set()

    def publish_if_due(self, build_preview: Callable[[], Preview], force: bool = False) -> None:
        """`build_preview` is called only if a preview is written. `force` bypasses the rate limit."""
        start_time_s = time.perf_counter()
        if self._output_directory and (force or start_time_s >= self._next_publish_time_s):
            write_preview(self._output_directory, build_preview())
            duration_s = time.perf_counter() - start_time_s
            self._next_publish_time_s = start_time_s + max(_MIN_INTERVAL_S, duration_s / _MAX_TIME_RATIO)
