"""The sparsity structure of a bundle adjustment: the columns of the reduced system, and the elimination order."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import BoolArray, IntArray, compact_indices

_POINTS_PER_CHUNK = 96  # Larger chunks multiply more zeros; smaller ones take longer to accumulate.
_MAX_SINGLE_CHUNK_IMAGE_COUNT = 12


@dataclass(frozen=True)
class PointChunk:
    """Points that nearly the same images observe, and that are eliminated in one dense product."""

    point_indices: IntArray
    rows: IntArray
    """Their observations."""
    columns: IntArray
    """The columns of the reduced system that `rows` touch, ascending."""
    flat_indices: IntArray
    """(active parameters, rows) Into a flattened (columns, 3, points) array, for each point's first parameter."""
    column_runs: list[tuple[slice, slice]]
    """Each run of consecutive columns, as a slice of the reduced system and of the chunk."""


class Layout:
    """Observations are sorted by image. Every constant parameter maps to one dummy column, index `column_count`."""

    def __init__(
        self,
        image_indices: IntArray,
        point_indices: IntArray,
        lens_indices: IntArray,
        is_image_parameter_free: BoolArray,
        is_lens_parameter_free: BoolArray,
        has_free_points: bool,
    ) -> None:
        """`image_indices` and `point_indices` have one entry per observation, `lens_indices` one per image."""
        self.image_indices = image_indices
        self.point_indices = point_indices
        self.lens_indices = lens_indices
        self.is_image_parameter_free = is_image_parameter_free
        self.is_lens_parameter_free = is_lens_parameter_free
        self.has_free_points = has_free_points
        self.point_count = int(point_indices.max(initial=-1)) + 1

        is_free = np.concatenate([is_image_parameter_free.ravel(), is_lens_parameter_free.ravel()])
        self.column_count = int(is_free.sum())
        columns = np.where(is_free, np.cumsum(is_free) - 1, self.column_count)
        self.image_columns = columns[: is_image_parameter_free.size].reshape(is_image_parameter_free.shape)
        self.lens_columns = columns[is_image_parameter_free.size :].reshape(is_lens_parameter_free.shape)

        # The reprojection Jacobian covers only the parameters that are free for at least one image.
        all_columns = np.hstack([self.image_columns, self.lens_columns[lens_indices]])
        self.active_parameters = np.flatnonzero((all_columns < self.column_count).any(axis=0))
        self.active_columns = all_columns[:, self.active_parameters]
        self.image_row_offsets = np.searchsorted(image_indices, np.arange(len(all_columns) + 1))
        self.has_free_column = self.active_columns.min(axis=1, initial=self.column_count) < self.column_count
        self.chunks = self._build_chunks() if has_free_points and self.has_free_column[image_indices].any() else []

    def _build_chunks(self) -> list[PointChunk]:
        rows = np.flatnonzero(self.has_free_column[self.image_indices])
        if self.has_free_column.sum() <= _MAX_SINGLE_CHUNK_IMAGE_COUNT:
            return [self._build_chunk(rows)]
        first_image, last_image = np.zeros((2, self.point_count), int)
        first_image[self.point_indices[::-1]] = self.image_indices[::-1]
        last_image[self.point_indices] = self.image_indices
        # The leaf order of a k-d tree groups the points whose first and last images are both close.
        point_order = KDTree(np.column_stack([first_image, last_image]), leafsize=8).indices
        chunk_of_point = np.empty(self.point_count, np.uint16)
        chunk_of_point[point_order] = np.arange(self.point_count) // _POINTS_PER_CHUNK
        rows = rows[np.argsort(chunk_of_point[self.point_indices[rows]], kind="stable")]
        chunk_starts = np.flatnonzero(np.diff(chunk_of_point[self.point_indices[rows]])) + 1
        return [self._build_chunk(chunk_rows) for chunk_rows in np.split(rows, chunk_starts)]

    def _build_chunk(self, rows: IntArray) -> PointChunk:
        point_indices, local_points = compact_indices(self.point_indices[rows])
        image_indices, local_images = compact_indices(self.image_indices[rows])
        columns, local_columns = compact_indices(self.active_columns[image_indices].T)
        flat_indices = np.take(local_columns * (3 * len(point_indices)), local_images, axis=1) + local_points
        run_bounds = [0, *(np.flatnonzero(np.diff(columns) > 1) + 1).tolist(), len(columns)]
        runs = [(slice(columns[a], columns[b - 1] + 1), slice(a, b)) for a, b in pairwise(run_bounds)]
        return PointChunk(point_indices, rows, columns, flat_indices, runs)
