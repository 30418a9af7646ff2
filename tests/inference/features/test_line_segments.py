"""Line segment detection."""

import numpy as np

from setsolve.inference.features.line_segments import detect_line_segments

NO_MASK = np.zeros((1, 1), bool)


def build_step_image():
    image = np.full((120, 200, 3), 60, np.uint8)
    image[:, 150:] = 200
    return image


def test_endpoints_have_their_origin_at_the_image_corner():
    (segment,) = detect_line_segments(build_step_image(), NO_MASK, min_length_ratio=0.1)
    np.testing.assert_allclose(segment[:, 0], 150, atol=0.2)


def test_masked_segments_are_ignored():
    assert len(detect_line_segments(build_step_image(), np.array([[True, False]]), min_length_ratio=0.1)) == 1
    assert len(detect_line_segments(build_step_image(), np.array([[False, True]]), min_length_ratio=0.1)) == 0


def test_letterbox_and_uniform_images_have_no_segments():
    image = np.zeros((120, 200, 3), np.uint8)
    assert detect_line_segments(image, NO_MASK, min_length_ratio=0.1).shape == (0, 2, 2)
    image[20:100] = 150
    assert detect_line_segments(image, NO_MASK, min_length_ratio=0.1).shape == (0, 2, 2)
