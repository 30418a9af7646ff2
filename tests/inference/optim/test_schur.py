"""The Schur complement against a dense solve of the whole system."""

import numpy as np
import pytest
from scipy import sparse

from setsolve.inference.optim import schur
from setsolve.inference.optim.layout import Layout
from setsolve.inference.optim.parameters import IMAGE_BLOCK_SIZE

IMAGE_COUNT, LENS_COUNT, POINT_COUNT = 15, 2, 250
LENS_BLOCK_SIZE = 8


@pytest.fixture(params=[0, 1000], ids=["sparse", "dense"])
def max_dense_column_count(request, monkeypatch):
    monkeypatch.setattr(schur, "_MAX_DENSE_COLUMN_COUNT", request.param)


@pytest.fixture(params=range(3))
def random_system(request, max_dense_column_count):
    """The layout, the normal equations, and the Hessian and gradient of the whole system."""
    rng = np.random.default_rng(request.param)
    is_observed = (rng.random((IMAGE_COUNT, POINT_COUNT)) < 0.3) | (np.arange(IMAGE_COUNT) % 7 == 0)[:, None]
    image_indices, point_indices = np.nonzero(is_observed)
    lens_indices, row_count = np.arange(IMAGE_COUNT) % LENS_COUNT, len(image_indices)
    image_mask = rng.random((IMAGE_COUNT, IMAGE_BLOCK_SIZE)) < 0.8
    lens_mask = rng.random((LENS_COUNT, LENS_BLOCK_SIZE)) < 0.5
    camera_jacobian = rng.normal(size=(row_count, 2, IMAGE_BLOCK_SIZE + LENS_BLOCK_SIZE))
    point_jacobian, residuals = rng.normal(size=(row_count, 2, 3)), rng.normal(size=(row_count, 2))
    layout = Layout(image_indices, point_indices, lens_indices, image_mask, lens_mask, has_free_points=True)
    offsets, information = rng.normal(size=layout.column_count), rng.random(layout.column_count)
    prior_jacobian, prior_residuals = rng.normal(size=(1, 3, 3)), rng.normal(size=(1, 3))
    equations = schur.NormalEquations(layout)
    equations.set_observations(camera_jacobian.T[layout.active_parameters], point_jacobian.T, residuals.T)
    equations.add_parameter_priors(np.arange(layout.column_count), offsets, information)
    equations.add_point_residuals(np.array([POINT_COUNT - 1]), prior_jacobian, prior_residuals)

    point_offset = image_mask.size + lens_mask.size
    jacobian = np.zeros((row_count, 2, point_offset + 3 * POINT_COUNT))
    for row, (image_index, point_index) in enumerate(zip(image_indices, point_indices, strict=True)):
        columns = np.r_[
            IMAGE_BLOCK_SIZE * image_index + np.arange(IMAGE_BLOCK_SIZE),
            image_mask.size + LENS_BLOCK_SIZE * lens_indices[image_index] + np.arange(LENS_BLOCK_SIZE),
            point_offset + 3 * point_index + np.arange(3),
        ]
        jacobian[row][:, columns] = np.hstack([camera_jacobian[row], point_jacobian[row]])
    is_free = np.r_[image_mask.ravel(), lens_mask.ravel(), [True] * 3 * POINT_COUNT]
    jacobian = jacobian.reshape(2 * row_count, -1)[:, is_free]
    jacobian = np.vstack([jacobian, np.pad(prior_jacobian[0], ((0, 0), (jacobian.shape[1] - 3, 0)))])
    hessian = jacobian.T @ jacobian + np.diag(np.pad(information, (0, 3 * POINT_COUNT)))
    gradient = jacobian.T @ np.r_[residuals.ravel(), prior_residuals[0]]
    return layout, equations, hessian, gradient + np.pad(offsets * information, (0, 3 * POINT_COUNT))


def test_step_matches_the_whole_system(random_system):
    layout, equations, hessian, gradient = random_system
    step = equations.solve(damping=0.01)
    actual = np.r_[
        step.images[layout.is_image_parameter_free], step.lenses[layout.is_lens_parameter_free], step.points.ravel()
    ]
    np.testing.assert_allclose(
        actual, np.linalg.solve(hessian + 0.01 * np.diag(np.diag(hessian)), -gradient), atol=1e-3
    )


def test_predicted_cost_reductions_match_the_whole_system(random_system):
    layout, equations, hessian, gradient = random_system

    def compute_reduction(columns):
        free = np.r_[columns, layout.column_count : len(gradient)]
        return gradient[free] @ np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])

    column_sets = [np.arange(30), np.arange(50), np.r_[:30, 70:80]]
    expected = [compute_reduction(columns) - compute_reduction(np.arange(0)) for columns in column_sets]
    np.testing.assert_allclose(equations.predict_cost_reductions(column_sets), expected, rtol=1e-4)


def test_covariances_are_blocks_of_the_inverse_hessian(random_system):
    layout, equations, hessian, _ = random_system
    columns, point_indices = np.array([0, 7, layout.column_count - 1]), np.array([3, POINT_COUNT - 1])
    joint, point_covariances = equations.compute_covariances(columns, point_indices)
    inverse = np.linalg.inv(hessian)
    np.testing.assert_allclose(joint, inverse[np.ix_(columns, columns)], atol=1e-7)
    for point_index, covariance in zip(point_indices, point_covariances, strict=True):
        point_columns = layout.column_count + 3 * point_index + np.arange(3)
        np.testing.assert_allclose(covariance, inverse[np.ix_(point_columns, point_columns)], atol=1e-6)


@pytest.mark.parametrize("matrix", [np.ones((2, 2)), sparse.csc_array(np.ones((2, 2)))], ids=["dense", "sparse"])
def test_a_singular_system_raises_linalgerror(matrix):
    with pytest.raises(np.linalg.LinAlgError):
        schur._solve_symmetric(matrix, np.ones(2))
