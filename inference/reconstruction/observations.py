"""The 2D observations of tracks, indexed by image and by track."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..common.arrays import BoolArray, ByteArray, FloatArray, IntArray, compact_indices, concatenate_ranges
from .tracks import TrackRole, TrackTable


@dataclass(frozen=True)
class Observations:
    """One row per observation, sorted by image. A track has at most one observation in an image."""

    image_id: IntArray  # (N,)
    track_id: IntArray  # (N,)
    pixel: FloatArray  # (N, 2) in plate pixels
    image_count: int
    tracks: TrackTable

    @classmethod
    def from_rows(
        cls,
        image_id: IntArray,
        track_id: IntArray,
        pixel: FloatArray,
        image_count: int,
        track_colors: ByteArray | None = None,
    ) -> "Observations":
        """Creates automatic tracks: sorts the rows, drops tracks with one observation, and assigns IDs from 0."""
        rows = np.flatnonzero(np.bincount(track_id)[track_id] >= 2)
        rows = rows[np.argsort(image_id[rows], kind="stable")]
        input_ids, track_id = compact_indices(track_id[rows])
        tracks = TrackTable.create_automatic(len(input_ids), None if track_colors is None else track_colors[input_ids])
        return cls(image_id[rows].astype(int), track_id, pixel[rows].astype(float), image_count, tracks)

    @classmethod
    def concatenate(cls, parts: Sequence["Observations"]) -> "Observations":
        """Merges distinct tracks over the same images. Track IDs follow `TrackTable.concatenate`."""
        offsets = np.cumsum([0] + [part.track_count for part in parts[:-1]])
        image_id = np.concatenate([part.image_id for part in parts])
        track_id = np.concatenate([part.track_id + offset for part, offset in zip(parts, offsets, strict=True)])
        pixel = np.concatenate([part.pixel for part in parts])
        rows = np.argsort(image_id, kind="stable")
        tracks = TrackTable.concatenate([part.tracks for part in parts])
        return cls(image_id[rows], track_id[rows], pixel[rows], parts[0].image_count, tracks)

    def __len__(self) -> int:
        return len(self.image_id)

    @property
    def track_count(self) -> int:
        return len(self.tracks)

    @cached_property
    def track_lengths(self) -> IntArray:
        """The number of observations of each track."""
        return np.bincount(self.track_id, minlength=self.track_count)

    def select(self, rows: BoolArray | IntArray) -> "Observations":
        """A subset of the rows. Images and tracks keep their IDs."""
        if rows.dtype == bool and rows.all():
            return self
        return replace(self, image_id=self.image_id[rows], track_id=self.track_id[rows], pixel=self.pixel[rows])

    def select_images(self, image_ids: IntArray) -> "Observations":
        return self.select(self.get_image_rows(image_ids))

    def select_role(self, role: TrackRole) -> "Observations":
        return self.select((self.tracks.role == role)[self.track_id])

    def slice_images(self, start: int, stop: int) -> "Observations":
        """The observations of consecutive images, which get new IDs from 0."""
        rows = slice(*self._image_offsets[[start, stop]])
        return Observations(
            self.image_id[rows] - start, self.track_id[rows], self.pixel[rows], stop - start, self.tracks
        )

    def get_image_rows(self, image_ids: IntArray | int) -> IntArray:
        image_ids = np.atleast_1d(image_ids)
        return concatenate_ranges(self._image_offsets[image_ids], self._image_offsets[image_ids + 1])

    def get_track_rows(self, track_ids: IntArray) -> IntArray:
        """Grouped by track, and in image order within each."""
        positions = concatenate_ranges(self._track_offsets[track_ids], self._track_offsets[track_ids + 1])
        return self._rows_sorted_by_track[positions]

    def get_vote_counts(self, rows: BoolArray | IntArray) -> IntArray:
        """How much each observation counts in a consensus."""
        return self.tracks.vote_counts[self.track_id[rows]]

    def repeat_by_votes(self, rows: IntArray) -> IntArray:
        """For an estimator without weights, such as RANSAC."""
        return np.repeat(rows, self.get_vote_counts(rows))

    def count_votes_per_image(self, rows: BoolArray | IntArray) -> IntArray:
        return np.bincount(self.image_id[rows], self.get_vote_counts(rows), self.image_count).astype(int)

    def find_correspondences(self, image_id1: int, image_id2: int) -> tuple[IntArray, IntArray]:
        """The rows, in either image, of the tracks that both observe."""
        rows1, rows2 = self.get_image_rows(image_id1), self.get_image_rows(image_id2)
        _, indices1, indices2 = np.intersect1d(
            self.track_id[rows1], self.track_id[rows2], assume_unique=True, return_indices=True
        )
        return rows1[indices1], rows2[indices2]

    def find_weighted_correspondences(self, image_id1: int, image_id2: int) -> tuple[IntArray, IntArray]:
        """`find_correspondences`, with each repeated by its votes."""
        rows1, rows2 = self.find_correspondences(image_id1, image_id2)
        return self.repeat_by_votes(rows1), self.repeat_by_votes(rows2)

    def compute_covisibility(self) -> sparse.csr_array:
        """(image_count, image_count) The votes of the tracks that each pair of images shares."""
        shape, indices = (self.image_count, self.track_count), (self.image_id, self.track_id)
        visibility = sparse.csr_array((np.ones(len(self), np.int32), indices), shape)
        votes = sparse.csr_array((self.tracks.vote_counts[self.track_id].astype(np.int32), indices), shape)
        return (votes @ visibility.T).tocsr()

    @cached_property
    def _image_offsets(self) -> IntArray:
        return np.searchsorted(self.image_id, np.arange(self.image_count + 1))

    @cached_property
    def _rows_sorted_by_track(self) -> IntArray:
        return np.argsort(self.track_id, kind="stable")

    @cached_property
    def _track_offsets(self) -> IntArray:
        return np.concatenate([[0], np.cumsum(self.track_lengths)])
