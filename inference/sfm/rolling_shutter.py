"""Rolling-shutter rectification: moves each observation to its position at the middle of the frame's readout.

Finite differences along the tracks give the image velocity, so the readout time is the only unknown.
Times are in frames, and velocities in pixels per frame.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..common.arrays import FloatArray, IntArray
from ..geometry.intrinsics import create_pixel_grid
from ..geometry.sampling import get_image_size, sample_image
from ..reconstruction.observations import Observations

_MEDIAN_SAMPLE_COUNT = 5  # the number of tracks that a median acceleration or jerk needs
_WARP_GRID_SIZE = np.array([32, 32])
_MIN_TIME_STEP_FRAMES = 0.1


@dataclass(frozen=True)
class RollingShutter:
    axis: int = 1
    """The image axis along which the sensor is read out: 0 for x, 1 for y."""
    readout_frames: float = 0.0
    """The readout time. Negative if the sensor is read out against the direction of `axis`."""


@dataclass(frozen=True)
class MotionField:
    """The image motion at any pixel of any frame, taken from the nearest track."""

    _observations: Observations
    """Unrectified, for every frame."""
    _image_size: IntArray

    @cached_property
    def _previous_rows(self) -> IntArray:
        """For each observation, the row of its track in the previous frame, or -1."""
        observations = self._observations
        rows = observations.get_track_rows(np.arange(observations.track_count))
        is_consecutive = (np.diff(observations.track_id[rows]) == 0) & (np.diff(observations.image_id[rows]) == 1)
        previous_rows = np.full(len(observations), -1, np.int32)
        previous_rows[rows[1:][is_consecutive]] = rows[:-1][is_consecutive]
        return previous_rows

    @cached_property
    def _next_rows(self) -> IntArray:
        """For each observation, the row of its track in the next frame, or -1."""
        rows = np.flatnonzero(self._previous_rows >= 0)
        next_rows = np.full_like(self._previous_rows, -1)
        next_rows[self._previous_rows[rows]] = rows
        return next_rows

    def compute_skew(self, observations: Observations, shutter: RollingShutter) -> FloatArray:
        """(N, 2) The displacement of each observation by the shutter, in pixels per frame of readout time."""
        skew_px = np.zeros_like(observations.pixel)
        for image_id in np.unique(observations.image_id).tolist():
            rows = observations.get_image_rows(image_id)
            skew_px[rows] = self._compute_skew_at_pixels(image_id, observations.pixel[rows], shutter)
        return skew_px

    def rectify_observations(self, observations: Observations, shutter: RollingShutter) -> Observations:
        if not shutter.readout_frames:
            return observations
        displacement_px = shutter.readout_frames * self.compute_skew(observations, shutter)
        return replace(observations, pixel=observations.pixel - displacement_px)

    def rectify_image(self, image_id: int, image: NDArray[Any], shutter: RollingShutter) -> NDArray[Any]:
        """`image` may have any resolution."""
        size = get_image_size(image)
        grid_pixels = create_pixel_grid(_WARP_GRID_SIZE) * self._image_size / _WARP_GRID_SIZE
        skew_px = self._compute_skew_at_pixels(image_id, grid_pixels.reshape(-1, 2), shutter).reshape(grid_pixels.shape)
        displacement_px = (skew_px * shutter.readout_frames * size / self._image_size).astype(np.float32)
        smoothed_px = cv2.blur(cv2.medianBlur(displacement_px, 3), (3, 3), borderType=cv2.BORDER_REPLICATE)
        return sample_image(image, create_pixel_grid(size) + cv2.resize(smoothed_px, size.tolist()))

    def _compute_skew_at_pixels(self, image_id: int, pixels: FloatArray, shutter: RollingShutter) -> FloatArray:
        rows = self._observations.get_image_rows(image_id)
        rows = rows[(self._previous_rows[rows] >= 0) | (self._next_rows[rows] >= 0)]
        if not len(rows):
            return np.zeros_like(pixels)
        velocity, acceleration = self._estimate_velocity_and_acceleration(rows, shutter)
        _, nearest = KDTree(self._observations.pixel[rows]).query(pixels)
        phase = self._compute_readout_phase(pixels, shutter)[:, None]
        return phase * (velocity[nearest] - shutter.readout_frames * phase * acceleration[nearest] / 2)

    def _estimate_velocity_and_acceleration(
        self, rows: IntArray, shutter: RollingShutter
    ) -> tuple[FloatArray, FloatArray]:
        """`rows` belong to one frame, and each of their tracks continues in at least one direction."""
        pixels = self._observations.pixel[rows]
        backward_velocity, backward_time = self._compute_finite_difference(rows, -1, shutter)
        forward_velocity, forward_time = self._compute_finite_difference(rows, 1, shutter)
        is_interior = (backward_time > 0) & (forward_time > 0)
        acceleration = np.zeros_like(pixels)
        if is_interior.sum() >= _MEDIAN_SAMPLE_COUNT:
            velocity_change = (forward_velocity - backward_velocity)[is_interior]
            interior_acceleration = 2 * velocity_change / (backward_time + forward_time)[is_interior, None]
            acceleration[is_interior] = interior_acceleration
            # A track's first and last observation have no second difference, and take the median of their neighbours.
            _, neighbors = KDTree(pixels[is_interior]).query(pixels[~is_interior], _MEDIAN_SAMPLE_COUNT)
            acceleration[~is_interior] = np.median(interior_acceleration[neighbors], axis=1)
        velocity = np.where(
            (forward_time > 0)[:, None],
            forward_velocity - acceleration * forward_time[:, None] / 2,
            backward_velocity + acceleration * backward_time[:, None] / 2,
        )
        # The third-order term: without it, differences attenuate camera shake of a few hertz by about 10%.
        velocity -= self._estimate_jerk(rows, shutter) / 6
        return velocity, acceleration

    def _estimate_jerk(self, rows: IntArray, shutter: RollingShutter) -> FloatArray:
        """(2,) The median over the frame, since camera shake moves the whole image alike."""
        previous_rows = self._previous_rows[rows]
        next_rows = self._next_rows[rows]
        has_two_before = (previous_rows >= 0) & (self._previous_rows[previous_rows] >= 0)
        has_two_after = (next_rows >= 0) & (self._next_rows[next_rows] >= 0)
        has_stencil = has_two_before & has_two_after
        if has_stencil.sum() < _MEDIAN_SAMPLE_COUNT:
            return np.zeros(2)
        # The velocities over four consecutive frame intervals.
        first, _ = self._compute_finite_difference(previous_rows[has_stencil], -1, shutter)
        second, _ = self._compute_finite_difference(rows[has_stencil], -1, shutter)
        third, _ = self._compute_finite_difference(rows[has_stencil], 1, shutter)
        fourth, _ = self._compute_finite_difference(next_rows[has_stencil], 1, shutter)
        return np.median(first - second - third + fourth, axis=0) / 2

    def _compute_finite_difference(
        self, rows: IntArray, direction: int, shutter: RollingShutter
    ) -> tuple[FloatArray, FloatArray]:
        """The mean velocity and the time step to the next (`direction` 1) or previous (-1) frame.

        The time step is 0 where the track is not observed in that frame.
        """
        adjacent_rows = (self._next_rows if direction > 0 else self._previous_rows)[rows]
        pixels = self._observations.pixel[rows]
        adjacent_pixels = self._observations.pixel[adjacent_rows]
        phase_change = self._compute_readout_phase(adjacent_pixels, shutter) - self._compute_readout_phase(
            pixels, shutter
        )
        delay = shutter.readout_frames * phase_change
        time_step = np.maximum(1 + direction * delay, _MIN_TIME_STEP_FRAMES)
        return direction * (adjacent_pixels - pixels) / time_step[:, None], time_step * (adjacent_rows >= 0)

    def _compute_readout_phase(self, pixels: FloatArray, shutter: RollingShutter) -> FloatArray:
        """When each pixel is exposed, as a fraction of the readout time from -0.5 to 0.5."""
        return pixels[:, shutter.axis] / self._image_size[shutter.axis] - 0.5
