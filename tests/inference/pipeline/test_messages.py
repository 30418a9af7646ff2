"""The text of diagnostics."""

from collections import defaultdict
from string import Formatter

import pytest

from setsolve.inference.common.diagnostics import Diagnostic, DiagnosticCode
from setsolve.inference.pipeline import messages
from setsolve.inference.pipeline.messages import format_diagnostic
from support.paths import ROOT

FRAME_NUMBERS = {index: 1001 + index for index in range(100)}


@pytest.mark.parametrize("code", DiagnosticCode)
def test_every_code_has_a_message_and_is_documented(code):
    assert Formatter().vformat(messages._TEMPLATES[code], (), defaultdict(int)).endswith(".")
    assert f"`{code}`" in (ROOT / "docs" / "formats.md").read_text("utf-8")


def test_frames_are_listed_as_ranges_of_frame_numbers():
    diagnostic = Diagnostic(DiagnosticCode.UNSOLVED_FRAMES, frame_indices=(0, 1, 2, 7), values={"frame_count": 100})
    assert format_diagnostic(diagnostic, FRAME_NUMBERS) == "4 of 100 frames could not be solved (1001-1003, 1008)."


def test_a_long_list_is_truncated():
    diagnostic = Diagnostic(DiagnosticCode.WEAK_LINKS, frame_indices=tuple(range(14)))
    assert "1009 and 1010, 1011 and 1012 and more, so" in format_diagnostic(diagnostic, FRAME_NUMBERS)


def test_braces_in_a_track_name_stay_text():
    diagnostic = Diagnostic(DiagnosticCode.MANUAL_TRACKS_REJECTED, track_names=("{count}", "door"))
    assert format_diagnostic(diagnostic, FRAME_NUMBERS).endswith(": {count}, door.")
