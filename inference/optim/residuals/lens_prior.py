"""Gaussian priors on the intrinsics."""

import numpy as np

from ...common.arrays import FloatArray
from ...geometry.intrinsics import Intrinsics
from ..parameter_blocks import ParameterBlocks
from ..parameters import PRINCIPAL_POINT_DRIFT, ParameterValues
from ..priors import Priors
from .base import Evaluation, ResidualBlock, evaluate_parameter_priors

# Standard deviations over real cameras, in the units of `LensParameter`.
_PRINCIPAL_POINT_SIGMA = 0.02
_LOG_ASPECT_SIGMA = 0.3
_READOUT_SIGMA_FRAMES = 0.5
_PRINCIPAL_POINT_DRIFT_SIGMA = 0.03


class LensPriorBlock(ResidualBlock):
    """On each lens block: the prior focal length and aspect, a centred principal point, no distortion, no readout."""

    def __init__(self, blocks: ParameterBlocks, priors: Priors) -> None:
        self._layout = blocks.layout
        self._image_indices = blocks.first_image_of_lens
        image_ids = blocks.image_ids[self._image_indices]
        self._prior_focal_px = priors.cameras.intrinsics.focal_px[image_ids]
        shared_sigmas = [
            _PRINCIPAL_POINT_SIGMA,
            _PRINCIPAL_POINT_SIGMA,
            _LOG_ASPECT_SIGMA,
            _READOUT_SIGMA_FRAMES,
            *blocks.initial_values.cameras.intrinsics.model.parameter_sigmas.values(),
        ]
        sigmas = np.column_stack([priors.log_focal_sigmas[image_ids], np.tile(shared_sigmas, (len(image_ids), 1))])
        self._information = sigmas**-2

    def evaluate(self, values: ParameterValues) -> Evaluation:
        intrinsics = values.cameras.intrinsics[self._image_indices]
        log_fx_ratio, log_fy_ratio = np.log(intrinsics.focal_px / self._prior_focal_px).T
        offsets = np.column_stack(
            [
                log_fx_ratio,
                _compute_principal_point_offsets(intrinsics),
                log_fy_ratio - log_fx_ratio,
                values.image_readouts[self._image_indices],
                intrinsics.distortion,
            ]
        )
        return evaluate_parameter_priors(self._layout, self._layout.lens_columns, offsets, self._information)


class PrincipalPointDriftPriorBlock(ResidualBlock):
    """On each image's own principal point: a stabiliser shifts it about the image centre."""

    def __init__(self, blocks: ParameterBlocks) -> None:
        self._layout = blocks.layout

    def evaluate(self, values: ParameterValues) -> Evaluation:
        columns = self._layout.image_columns[:, PRINCIPAL_POINT_DRIFT]
        offsets = _compute_principal_point_offsets(values.cameras.intrinsics)
        return evaluate_parameter_priors(self._layout, columns, offsets, _PRINCIPAL_POINT_DRIFT_SIGMA**-2)


def _compute_principal_point_offsets(intrinsics: Intrinsics) -> FloatArray:
    """From the image centre, in long sides."""
    return (intrinsics.principal_point_px - intrinsics.size / 2) / intrinsics.size.max(axis=1)[:, None]
