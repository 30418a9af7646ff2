"""Progress reporting: stage timing, and events for a terminal's bar or for Blender to poll as JSON lines."""

import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

logger = logging.getLogger(__name__)

ItemT = TypeVar("ItemT")
ProgressCallback = Callable[[float], None]
"""Takes the completed fraction of the current stage, from 0 to 1."""

_EVENT_INTERVAL_S = 0.1
_MIN_FRACTION_FOR_TIME_ESTIMATE = 0.03


@dataclass(frozen=True)
class ProgressEvent:
    stage: str = ""
    fraction: float = 0.0
    """Of the whole job."""
    remaining_s: float | None = None
    error: str = ""
    """Set on the last event of a job that failed."""
    summary: str = ""
    """Set on the last event of a job that succeeded."""

    def to_json(self) -> str:
        return json.dumps(
            {
                "stage": self.stage,
                "fraction": self.fraction,
                "seconds_left": self.remaining_s,
                "error": self.error,
                "summary": self.summary,
            }
        )

    @classmethod
    def from_json(cls, line: str) -> "ProgressEvent":
        data = json.loads(line)
        return cls(data["stage"], data["fraction"], data["seconds_left"], data["error"], data["summary"])


@dataclass(frozen=True)
class Stage:
    key: str
    """Its key under `seconds` in report.json."""
    label: str


class ProgressTracker:
    """Times the stages of one job, and combines their progress into one fraction and a remaining time."""

    def __init__(self, listener: Callable[[ProgressEvent], None] = lambda event: None) -> None:
        self.stage_durations_s: dict[str, float] = {}
        self._listener = listener
        self._stage_weights: dict[Stage, float] = {}
        self._start_time_s = time.perf_counter()
        self._last_event_time_s = 0.0
        self._job_fraction = 0.0

    def plan_stages(self, relative_costs: Mapping[Stage, float]) -> None:
        """Declares the stages in execution order."""
        self._stage_weights = {stage: cost / sum(relative_costs.values()) for stage, cost in relative_costs.items()}

    @contextmanager
    def run_stage(self, stage: Stage) -> Iterator[ProgressCallback]:
        stages = list(self._stage_weights)
        completed_weight = sum(self._stage_weights[previous] for previous in stages[: stages.index(stage)])
        weight = self._stage_weights[stage]
        stage_start_s = time.perf_counter()
        self._last_event_time_s = 0.0

        def estimate_remaining_s(stage_fraction: float, now_s: float) -> float:
            stage_duration_s = (now_s - stage_start_s) / stage_fraction
            job_duration_s = stage_duration_s / weight
            if completed_weight:
                # One stage's rate predicts little about the others: a network can be fifty times slower on a CPU.
                job_duration_s = min(job_duration_s, (stage_start_s - self._start_time_s) / completed_weight)
            return stage_duration_s * (1 - stage_fraction) + job_duration_s * max(1 - completed_weight - weight, 0)

        def report_progress(stage_fraction: float) -> None:
            now_s, stage_fraction = time.perf_counter(), min(stage_fraction, 1.0)
            self._job_fraction = min(max(self._job_fraction, completed_weight + weight * stage_fraction), 1.0)
            if now_s - self._last_event_time_s < _EVENT_INTERVAL_S:
                return
            can_estimate = stage_fraction >= _MIN_FRACTION_FOR_TIME_ESTIMATE
            remaining_s = estimate_remaining_s(stage_fraction, now_s) if can_estimate else None
            self._last_event_time_s = now_s
            self._listener(ProgressEvent(stage.label, self._job_fraction, remaining_s))

        logger.info("Stage %r started", stage.key)
        report_progress(0.0)
        yield report_progress
        report_progress(1.0)
        self.stage_durations_s[stage.key] = time.perf_counter() - stage_start_s
        logger.info("Stage %r finished in %.2f s", stage.key, self.stage_durations_s[stage.key])


def ignore_progress(fraction: float) -> None:
    """The ProgressCallback of callers that show no progress."""


def scale_progress(report_progress: ProgressCallback, start: float, stop: float) -> ProgressCallback:
    """The callback of a step that spans the fractions `start` to `stop` of its stage."""
    return lambda fraction: report_progress(start + (stop - start) * fraction)


def iterate_with_progress(
    items: Iterable[ItemT], item_count: int, report_progress: ProgressCallback
) -> Iterator[ItemT]:
    for completed_count, item in enumerate(items, 1):
        yield item
        report_progress(completed_count / item_count)
