"""Array type aliases, and the vectorised grouping operations that replace loops over tracks and images."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
ByteArray = NDArray[np.uint8]
ScalarT = TypeVar("ScalarT", bound=np.generic)


def sum_by_group(group_indices: IntArray, values: FloatArray, group_count: int) -> FloatArray:
    """Scatter-adds `values` (N,) into (group_count,)."""
    return np.bincount(group_indices, values, group_count).astype(float, copy=False)


def sum_rows_by_group(group_indices: IntArray, values: FloatArray, group_count: int) -> FloatArray:
    """Scatter-adds the rows of `values` (N, ...) into (group_count, ...)."""
    columns = values.reshape(len(values), int(np.prod(values.shape[1:]))).T
    sums = [sum_by_group(group_indices, column, group_count) for column in columns]
    return np.stack(sums, axis=-1).reshape(group_count, *values.shape[1:])


def compact_indices(indices: IntArray) -> tuple[IntArray, IntArray]:
    """Equals np.unique(indices, return_inverse=True), by counting instead of sorting."""
    if not indices.size:
        return indices.ravel(), indices
    min_index = indices.min()
    offsets = indices - min_index
    lookup_table = np.bincount(offsets.ravel())
    unique_offsets = np.flatnonzero(lookup_table)
    lookup_table[unique_offsets] = np.arange(len(unique_offsets))
    return unique_offsets + min_index, lookup_table[offsets]


def gather_rows(table: NDArray[Any], rows: Any) -> NDArray[Any]:
    """A copy of table[rows] in column-major order, in which per-component arithmetic is fastest."""
    if np.ndim(rows) != 1:
        return table.take(rows, axis=0)
    # take() on the transpose first copies the whole table, which pays only if the output is at least as large.
    return table.T.take(rows, axis=-1).T if len(table) <= len(rows) else np.asfortranarray(table.take(rows, axis=0))


def concatenate_ranges(starts: IntArray, stops: IntArray) -> IntArray:
    """The concatenation of range(start, stop) over all pairs."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def split_into_batches(items: IntArray, batch_size: int = 20_000) -> list[IntArray]:
    """The default `batch_size` keeps the temporaries of per-observation arithmetic in the CPU cache."""
    return np.array_split(items, len(items) // batch_size + 1) if len(items) >= batch_size else [items]


def sample_evenly(items: NDArray[ScalarT], max_count: int) -> NDArray[ScalarT]:
    """At most `max_count` evenly spaced items, including the first and the last."""
    return items[np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)]


def dot(a: FloatArray, b: FloatArray) -> FloatArray:
    """Along the last axis."""
    return np.einsum("...i,...i->...", a, b)


def norm(vectors: FloatArray) -> FloatArray:
    """Along the last axis."""
    return np.sqrt(dot(vectors, vectors))


def normalize(vectors: FloatArray) -> FloatArray:
    """Along the last axis. A zero vector stays zero."""
    return vectors / np.maximum(norm(vectors), 1e-30)[..., None]


def invert_cholesky_3x3(
    m00: FloatArray, m10: FloatArray, m11: FloatArray, m20: FloatArray, m21: FloatArray, m22: FloatArray
) -> FloatArray:
    """The inverse Cholesky factors W (3, 3, N) of N positive definite matrices M, so that inv(M) = W.T @ W."""
    w = np.zeros((3, 3, len(m00)))
    w[0, 0] = 1 / np.sqrt(m00)
    l10, l20 = m10 * w[0, 0], m20 * w[0, 0]
    # The lower bounds keep the pivots positive under rounding.
    w[1, 1] = 1 / np.sqrt(np.maximum(m11 - l10 * l10, 1e-14 * m11))
    l21 = (m21 - l20 * l10) * w[1, 1]
    w[2, 2] = 1 / np.sqrt(np.maximum(m22 - l20 * l20 - l21 * l21, 1e-14 * m22))
    w[1, 0] = -l10 * w[0, 0] * w[1, 1]
    w[2, 1] = -l21 * w[1, 1] * w[2, 2]
    w[2, 0] = -(l20 * w[0, 0] + l21 * w[1, 0]) * w[2, 2]
    return w
