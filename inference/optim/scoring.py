"""A robust score for comparing two reconstructions of the same observations."""

import numpy as np

from ..reconstruction.reconstruction import Reconstruction

MIN_ZOOM_SCORE_RATIO = 1.06
"""A per-image focal length also absorbs other model errors, so it must raise the score by this factor."""
_SCALE_TO_MEDIAN_ERROR_RATIO = 3.0
# The errors of a locked camera are nearly 0, and would set a scale at which every other model scores nothing.
_MIN_SCALE_PX = 0.2


def compute_score_ratio(first: Reconstruction, second: Reconstruction) -> float:
    """Above 1 if `first` has more inliers, or fits the same ones more closely. A score is a sum of Cauchy weights."""
    reconstructions = first, second
    errors_px = [each.compute_reprojection_errors(np.flatnonzero(each.is_inlier)) for each in reconstructions]
    median_error_px = min(float(np.median(errors)) if len(errors) else np.inf for errors in errors_px)
    scale_px = max(_SCALE_TO_MEDIAN_ERROR_RATIO * median_error_px, _MIN_SCALE_PX)
    first_score, second_score = (
        float((each.observations.get_vote_counts(each.is_inlier) / (1 + (errors / scale_px) ** 2)).sum()) + 1e-9
        for each, errors in zip(reconstructions, errors_px, strict=True)
    )
    return first_score / second_score
