"""The normal equations of a bundle adjustment, solved by the Schur complement on the points.

Each chunk of points subtracts one small dense product from the reduced camera system, which BLAS computes quickly.
Arrays have the observations on their last axis, since NumPy is slow on many small matrices.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse.linalg import splu

from ..common.arrays import FloatArray, IntArray, invert_cholesky_3x3, sum_by_group
from .layout import Layout, PointChunk

_NEGLIGIBLE_DAMPING = 1e-9
_MIN_DIAGONAL = 1e-6
# Above this size the reduced system is sparse, so that its memory grows linearly with the shot.
_MAX_DENSE_COLUMN_COUNT = 3000

Matrix: TypeAlias = FloatArray | sparse.csc_array


@dataclass(frozen=True)
class Step:
    images: FloatArray  # (images, IMAGE_BLOCK_SIZE)
    lenses: FloatArray  # (lenses, lens block size)
    points: FloatArray  # (points, 3)
    predicted_cost_reduction: float
    """By the linearisation, for the image and lens blocks."""


class NormalEquations:
    """One linearisation, to which each residual block adds its whitened Jacobian and residuals."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        # Each has one more entry for the dummy column.
        self._gradient = np.zeros(layout.column_count + 1)
        self._prior_information = np.zeros(layout.column_count + 1)
        self._hessian_blocks: list[tuple[IntArray, FloatArray]] = []
        self._point_priors: list[tuple[IntArray, FloatArray, FloatArray]] = []

    def set_observations(self, camera_jacobian: FloatArray, point_jacobian: FloatArray, residuals: FloatArray) -> None:
        """The one block that couples points and cameras. It is required.

        `camera_jacobian` is (active parameters, 2, N), `point_jacobian` (3, 2, N) and `residuals` (2, N).
        """
        self._camera_jacobian, self._point_jacobian, self._residuals = camera_jacobian, point_jacobian, residuals
        layout, parameter_count = self._layout, len(camera_jacobian)
        hessians = np.zeros((len(layout.active_columns), 2, parameter_count, parameter_count))
        gradients = np.zeros((*hessians.shape[:3], 1))
        jacobian, offsets = camera_jacobian.swapaxes(0, 1), layout.image_row_offsets.tolist()
        for image_index in np.flatnonzero(layout.has_free_column).tolist():
            rows = slice(offsets[image_index], offsets[image_index + 1])
            image_jacobian = jacobian[..., rows]
            np.matmul(image_jacobian, image_jacobian.mT, out=hessians[image_index])
            np.matmul(image_jacobian, residuals[:, rows, None], out=gradients[image_index])
        is_free = layout.has_free_column
        self._accumulate(layout.active_columns[is_free], hessians[is_free].sum(axis=1), gradients[is_free].sum(axis=1))

    def add_parameter_priors(self, columns: IntArray, offsets: FloatArray, information: FloatArray) -> None:
        """Independent Gaussian priors: each parameter's offset from its mean, and its inverse variance."""
        self._gradient += sum_by_group(columns, offsets * information, len(self._gradient))
        self._prior_information += sum_by_group(columns, information, len(self._gradient))

    def add_camera_residuals(self, columns: IntArray, jacobians: FloatArray, residuals: FloatArray) -> None:
        """B blocks of R residuals on C image or lens parameters: `columns` (B, C), `jacobians` (B, R, C)."""
        self._accumulate(columns, jacobians.mT @ jacobians, jacobians.mT @ residuals[..., None])

    def add_point_residuals(self, point_indices: IntArray, jacobians: FloatArray, residuals: FloatArray) -> None:
        """Blocks of R residuals, each on one of the unique `point_indices`: `jacobians` is (B, R, 3)."""
        gradients = np.einsum("brk,br->bk", jacobians, residuals)
        self._point_priors.append((point_indices, jacobians.mT @ jacobians, gradients))

    def solve(self, damping: float) -> Step:
        """The Levenberg-Marquardt step. Raises LinAlgError if the system is singular."""
        layout, whitening = self._layout, self._compute_point_whitening(damping)
        matrix, gradient = self._build_reduced_system(whitening, damping)
        camera_step = -_solve_symmetric(matrix, gradient)
        point_steps = np.zeros((layout.point_count, 3))
        if whitening is not None:
            image_steps = np.append(camera_step, 0)[layout.active_columns.T]
            row_steps = np.repeat(image_steps, np.diff(layout.image_row_offsets), axis=1)
            residuals = self._residuals + np.einsum("krn,kn->rn", self._camera_jacobian, row_steps)
            point_steps = -np.einsum("ijp,ip->pj", whitening, self._whiten_point_gradients(whitening, residuals))
        padded_step = np.append(camera_step, 0)
        return Step(
            padded_step[layout.image_columns],
            padded_step[layout.lens_columns],
            point_steps,
            float(-gradient @ camera_step),
        )

    def compute_covariances(self, columns: IntArray, point_indices: IntArray) -> tuple[FloatArray, FloatArray]:
        """Marginals: the joint covariance (C, C) of free `columns`, and that of each point's parameters (P, 3, 3)."""
        layout, whitening = self._layout, self._compute_point_whitening(_NEGLIGIBLE_DAMPING)
        matrix, _ = self._build_reduced_system(whitening, _NEGLIGIBLE_DAMPING)
        unit_vectors = np.equal.outer(np.arange(layout.column_count), columns).astype(float)
        # With the point block V, the coupling E and the reduced matrix S: inv(V) + inv(V) E.T inv(S) E inv(V).
        point_covariances = np.zeros((len(point_indices), 3, 3))
        couplings = np.zeros((layout.column_count + 1, len(point_indices), 3))
        if whitening is not None:
            for index, point_index in enumerate(point_indices.tolist()):
                rows = np.flatnonzero(layout.point_indices == point_index)
                products = np.einsum("krn,irn->nki", self._camera_jacobian[..., rows], self._point_jacobian[..., rows])
                point_covariances[index] = whitening[..., point_index].T @ whitening[..., point_index]
                row_columns = layout.active_columns[layout.image_indices[rows]]
                np.add.at(couplings[:, index], row_columns, products @ point_covariances[index])
        couplings = couplings[:-1]
        flat_couplings = couplings.reshape(layout.column_count, 3 * len(point_indices))
        solution = _solve_symmetric(matrix, np.hstack([unit_vectors, flat_couplings]))
        point_covariances += np.einsum("cpi,cpj->pij", couplings, solution[:, len(columns) :].reshape(couplings.shape))
        return solution[columns, : len(columns)], point_covariances

    def compute_posterior(self, columns: IntArray) -> tuple[FloatArray, FloatArray]:
        """The Gauss-Newton step (C,) and the marginal covariance (C, C) of free `columns`."""
        whitening = self._compute_point_whitening(_NEGLIGIBLE_DAMPING)
        matrix, gradient = self._build_reduced_system(whitening, _NEGLIGIBLE_DAMPING)
        unit_vectors = np.equal.outer(np.arange(len(gradient)), columns)
        solution = _solve_symmetric(matrix, np.column_stack([-gradient, unit_vectors]))[columns]
        return solution[:, 0], solution[:, 1:]

    def predict_cost_reductions(self, column_sets: Sequence[IntArray]) -> FloatArray:
        """By this linearisation, if only the columns of each set were free."""
        whitening = self._compute_point_whitening(_NEGLIGIBLE_DAMPING)
        matrix, gradient = self._build_reduced_system(whitening, _NEGLIGIBLE_DAMPING)
        shared, shared_reduction = reduce(np.intersect1d, column_sets), 0.0
        if len(shared) and not sparse.issparse(matrix):
            # The columns that all sets share are eliminated once, by a second Schur complement.
            others = np.setdiff1d(np.arange(len(gradient)), shared)
            factor = scipy.linalg.cholesky(matrix[shared][:, shared], lower=True, check_finite=False)
            coupling = np.column_stack([matrix[others][:, shared].T, gradient[shared]])
            coupling = scipy.linalg.solve_triangular(factor, coupling, lower=True, check_finite=False)
            update = coupling.T @ coupling
            matrix = matrix[others][:, others] - update[:-1, :-1]
            gradient = gradient[others] - update[-1, :-1]
            shared_reduction = update[-1, -1]
            column_sets = [np.flatnonzero(np.isin(others, columns)) for columns in column_sets]
        reductions = [
            gradient[columns] @ _solve_symmetric(matrix[columns][:, columns], gradient[columns])
            for columns in column_sets
        ]
        return shared_reduction + np.array(reductions)

    def _accumulate(self, columns: IntArray, hessians: FloatArray, gradients: FloatArray) -> None:
        self._hessian_blocks.append((columns, hessians))
        self._gradient += sum_by_group(columns.ravel(), gradients.ravel(), len(self._gradient))

    def _sum_by_point(self, values: FloatArray) -> FloatArray:
        return sum_by_group(self._layout.point_indices, values, self._layout.point_count)

    def _whiten_point_gradients(self, whitening: FloatArray, residuals: FloatArray) -> FloatArray:
        products = np.einsum("krn,rn->kn", self._point_jacobian, residuals)
        gradients = np.array([self._sum_by_point(row) for row in products])
        for point_indices, _, prior_gradients in self._point_priors:
            gradients[:, point_indices] += prior_gradients.T
        return np.einsum("ijp,jp->ip", whitening, gradients)

    def _compute_point_whitening(self, damping: float) -> FloatArray | None:
        """(3, 3, points) The inverse Cholesky factor of each point's damped Hessian. None for constant points."""
        if not self._layout.has_free_points:
            return None

        def compute_entry(i: int, j: int) -> FloatArray:
            entry = self._sum_by_point(np.einsum("rn,rn->n", self._point_jacobian[i], self._point_jacobian[j]))
            for point_indices, hessians, _ in self._point_priors:
                entry[point_indices] += hessians[:, i, j]
            return entry * (1 + damping) + _MIN_DIAGONAL if i == j else entry

        return invert_cholesky_3x3(*(compute_entry(i, j) for i in range(3) for j in range(i + 1)))

    def _eliminate_points(self, whitening: FloatArray | None) -> Iterator[tuple[PointChunk, FloatArray, FloatArray]]:
        """For each chunk, what it subtracts from the Hessian and from the gradient of its columns."""
        if whitening is None:
            return
        point_gradients = self._whiten_point_gradients(whitening, self._residuals)
        row_whitening = np.take(whitening, self._layout.point_indices, axis=2)
        point_jacobian = np.einsum("ijn,jrn->irn", row_whitening, self._point_jacobian)
        for chunk in self._layout.chunks:
            point_count = len(chunk.point_indices)
            products = np.einsum(
                "krn,irn->ikn",
                np.take(self._camera_jacobian, chunk.rows, axis=2),
                np.take(point_jacobian, chunk.rows, axis=2),
            )
            # Images share the columns of their lens, so those entries accumulate.
            flat_indices = chunk.flat_indices + point_count * np.arange(3)[:, None, None]
            coupling = sum_by_group(flat_indices.ravel(), products.ravel(), len(chunk.columns) * 3 * point_count)
            coupling = coupling.reshape(-1, 3 * point_count)
            yield chunk, coupling @ coupling.T, coupling @ point_gradients[:, chunk.point_indices].ravel()

    def _build_reduced_system(self, whitening: FloatArray | None, damping: float) -> tuple[Matrix, FloatArray]:
        size, gradient = self._layout.column_count, self._gradient.copy()
        padded_size = size + 1
        flat_indices = np.concatenate(
            [(columns[:, :, None] * padded_size + columns[:, None]).ravel() for columns, _ in self._hessian_blocks]
        )
        values = np.concatenate([hessians.ravel() for _, hessians in self._hessian_blocks])
        hessian_diagonal = np.zeros(padded_size)
        for columns, hessians in self._hessian_blocks:
            hessian_diagonal += sum_by_group(columns.ravel(), hessians.diagonal(0, 1, 2).ravel(), padded_size)
        diagonal = (hessian_diagonal * damping + self._prior_information * (1 + damping) + _MIN_DIAGONAL)[:size]

        if size <= _MAX_DENSE_COLUMN_COUNT:
            dense = sum_by_group(flat_indices, values, padded_size**2).reshape(padded_size, -1)
            for chunk, hessian_update, gradient_update in self._eliminate_points(whitening):
                gradient[chunk.columns] -= gradient_update
                for system_run, chunk_run in chunk.column_runs:
                    dense[chunk.columns, system_run] -= hessian_update[:, chunk_run]
            dense[np.arange(size), np.arange(size)] += diagonal
            return dense[:size, :size], gradient[:size]

        triplets = [(values, *np.divmod(flat_indices, padded_size))]
        for chunk, hessian_update, gradient_update in self._eliminate_points(whitening):
            gradient[chunk.columns] -= gradient_update
            count = len(chunk.columns)
            triplets.append((-hessian_update.ravel(), np.repeat(chunk.columns, count), np.tile(chunk.columns, count)))
        data, rows, columns = map(np.concatenate, zip(*triplets, strict=True))
        matrix = sparse.csc_array((data, (rows, columns)), (padded_size, padded_size))[:size, :size]
        return (matrix + sparse.diags_array(diagonal)).tocsc(), gradient[:size]


def _solve_symmetric(matrix: Matrix, right_hand_side: FloatArray) -> FloatArray:
    if sparse.issparse(matrix):
        try:
            return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve(right_hand_side)
        except RuntimeError as error:  # SuperLU's report of a singular matrix
            raise np.linalg.LinAlgError(str(error)) from error
    # The transpose of the symmetric matrix is in LAPACK's column-major order.
    factor = scipy.linalg.cho_factor(matrix.T, lower=True, check_finite=False)
    return scipy.linalg.cho_solve(factor, right_hand_side, check_finite=False)
