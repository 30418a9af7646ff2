import numpy as np
import pytest

from setsolve.inference.common.diagnostics import DiagnosticCode
from setsolve.inference.evaluation.focal_uncertainty import FocalUncertainty
from setsolve.inference.evaluation.grade import GradeReport, add_up_axis_criterion
from setsolve.inference.evaluation.options import EvaluationOptions
from setsolve.inference.evaluation.synthetic.shots import ShotSpec, SyntheticShot
from setsolve.inference.evaluation.synthetic.writer import write_synthetic_shot
from support.solving import solve_footage


@pytest.mark.parametrize(
    ("grade", "up_sigma_deg", "expected_grade"),
    [("good", 2, "good"), ("good", None, "good"), ("good", 20, "fair"), ("poor", 20, "poor")],
)
def test_uncertain_up_axis_prevents_the_grade_good(grade, up_sigma_deg, expected_grade):
    report = GradeReport(grade, [], np.zeros(0, int), FocalUncertainty(0.0))
    report = add_up_axis_criterion(report, up_sigma_deg, EvaluationOptions())
    assert report.grade == expected_grade
    assert [entry.code for entry in report.diagnostics] == [DiagnosticCode.UP_AXIS_UNCERTAIN] * (up_sigma_deg == 20)


def test_weakly_constrained_focal_length_has_a_wide_interval_and_is_not_good(tmp_path):
    spec = ShotSpec("truck", 10, (320, 180), focal_ratio=1.6, path_scale=0.15, crf=28, seed=49)
    report = solve_footage(write_synthetic_shot(SyntheticShot(spec), tmp_path), cameras_only=True).report
    low_px, high_px = report.focal_interval_px
    assert low_px < 512 < high_px and high_px > 1.2 * low_px
    assert report.grade == "fair" and "Give the focal length" in report.grade_description
