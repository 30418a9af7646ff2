"""Depth views with exact depth, from a synthetic shot."""

import numpy as np

from setsolve.inference.mvs.views import DepthView
from setsolve.inference.reconstruction.estimate import DepthMap


def build_ground_truth_views(shot):
    """A view of each frame, with a black image and a uniform confidence."""
    color = np.zeros((*shot.spec.size[::-1], 3), np.uint8)
    views = []
    for frame_index in range(shot.spec.frame_count):
        depth = shot.cast_rays(frame_index).depth
        views.append(DepthView(shot.cameras[frame_index], color, DepthMap(depth, np.full(depth.shape, 0.4))))
    return views
