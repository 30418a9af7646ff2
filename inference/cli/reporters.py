"""Progress event listeners: a terminal progress bar, or JSON lines for a parent process."""

import sys

from tqdm import tqdm

from ..common.progress import ProgressEvent

_BAR_FORMAT = "{desc:<20}{percentage:3.0f}% {bar}{postfix}"


class TerminalReporter:
    def __init__(self, show_bar: bool) -> None:
        self._show_bar = show_bar
        self._bar: tqdm | None = None

    def __call__(self, event: ProgressEvent) -> None:
        if event.error or event.summary:
            self._print_final_event(event)
        elif self._show_bar:
            self._update_bar(event)

    def _print_final_event(self, event: ProgressEvent) -> None:
        if self._bar is not None:
            self._bar.close()
        print(event.error or event.summary, file=sys.stderr if event.error else sys.stdout)

    def _update_bar(self, event: ProgressEvent) -> None:
        if self._bar is None:
            # disable=None hides the bar if stderr is not a terminal.
            self._bar = tqdm(total=1, leave=False, disable=None, bar_format=_BAR_FORMAT)
        self._bar.n = event.fraction
        self._bar.desc = event.stage
        remaining_text = "" if event.remaining_s is None else f"{tqdm.format_interval(event.remaining_s)} left"
        self._bar.set_postfix_str(remaining_text)


def print_json_event(event: ProgressEvent) -> None:
    print(event.to_json(), flush=True)
    if event.error:
        print(event.error, file=sys.stderr)
