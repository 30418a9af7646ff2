"""Runs the installed weights on a portrait that ships with scikit-image."""

import numpy as np
from skimage import data

from ..common.errors import SetSolveError
from ..geometry.sampling import sample_image
from .labels import Category
from .options import SegmentationOptions
from .segmenter import Segmenter

# In the 512x512 image: the face and the chest, then the flag and the backdrop.
_PROBE_PIXELS = np.array([[225.0, 120.0], [200.0, 320.0], [40.0, 60.0], [330.0, 60.0]])
_EXPECTED_LABELS = [Category.PERSON, Category.PERSON, Category.BACKGROUND, Category.BACKGROUND]


def run_self_test(segmenter: Segmenter) -> str:
    """Returns a summary, or raises SetSolveError."""
    segmentation = segmenter.segment_image(data.astronaut(), SegmentationOptions())
    correct_count = np.count_nonzero(sample_image(segmentation.labels, _PROBE_PIXELS, nearest=True) == _EXPECTED_LABELS)
    outcome = (
        f"{correct_count} of {len(_PROBE_PIXELS)} probe pixels of a portrait are labelled correctly "
        f"on {segmenter.backend.describe_device()}"
    )
    if correct_count < len(_PROBE_PIXELS):
        raise SetSolveError(f"The self-test failed: {outcome}. Try fp32 precision, or set the device to cpu.")
    return f"The self-test passed: {outcome}."
