"""Inverse compositional affine alignment of features to their templates (Baker and Matthews 2004).

Frame-to-frame optical flow accumulates drift. Alignment to one template over many frames does not, and its
dissimilarity (1 minus the zero-mean normalised cross-correlation) reveals occlusion and appearance change.
A sample is one cell of a patch's grid; `TrackingImage.sample_spacing_px` is its size.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import cv2
import numpy as np

from ..common.arrays import BoolArray, FloatArray, dot, norm
from .options import TrackingOptions
from .tracking_image import TrackingImage

PATCH_RADIUS = 8  # in samples

# The square grid has a margin of one sample, for central differences.
_GRID_SIZE = 2 * PATCH_RADIUS + 3
_GRID_OFFSETS = (np.indices((_GRID_SIZE, _GRID_SIZE)).T.reshape(-1, 2) - PATCH_RADIUS - 1).astype(np.float32)
_GRID_STRIDES = (1, _GRID_SIZE)  # in x and y
_GRID_HOMOGENEOUS = np.vstack([_GRID_OFFSETS.T, np.ones(len(_GRID_OFFSETS), np.float32)])
# A template is a checkerboard subset of a disc, which loses little on the smoothed image. Without the centre, its S
# samples fill whole SIMD registers.
_DISC_INDICES = np.flatnonzero(
    (norm(_GRID_OFFSETS) <= PATCH_RADIUS + 0.5) & (_GRID_OFFSETS.sum(axis=1) % 2 == 0) & _GRID_OFFSETS.any(axis=1)
)
_DISC_HOMOGENEOUS = _GRID_HOMOGENEOUS[:, _DISC_INDICES].copy()  # (3, S)
_WEIGHTS = np.exp(-dot(_GRID_OFFSETS, _GRID_OFFSETS)[_DISC_INDICES] / (2 * (0.7 * PATCH_RADIUS) ** 2))
_WEIGHTS /= _WEIGHTS.sum()
_FIRST_MOMENT_WEIGHTS = (_DISC_HOMOGENEOUS * _WEIGHTS).T.copy()  # (S, 3)
_SECOND_MOMENT_WEIGHTS = (_DISC_HOMOGENEOUS[:, None] * _DISC_HOMOGENEOUS * _WEIGHTS).reshape(9, -1).T.copy()  # (S, 9)
_TRANSLATION_DAMPING = 1e-3
# Bounds one Gauss-Newton update of a row of the warp: two linear terms, and a translation in samples.
_MAX_UPDATE = np.array([0.2, 0.2, 2], np.float32)


@dataclass(frozen=True)
class Patches:
    warp: FloatArray  # (N, 2, 3) from a sample's offset to full-resolution pixels
    template: FloatArray  # (N, S) with zero mean and unit variance
    gradients: FloatArray  # (N, 2, S) of the template, in x and y
    template_moments: FloatArray  # (N, 6) of the gradients times the template
    inverse_hessian: FloatArray  # (N, 6, 6) from such moments to an update of the warp
    cornerness: FloatArray  # (N,) the dissimilarity caused by a translation of one sample, in the weakest direction

    @classmethod
    def from_image(
        cls, image: TrackingImage, pixels: FloatArray, options: TrackingOptions, corners_only: bool = False
    ) -> "Patches":
        """Extracts templates at `pixels` (N, 2). `corners_only` drops those of low cornerness."""
        warp = np.zeros((len(pixels), 2, 3), np.float32)
        warp[:, :, :2] = np.eye(2) * image.sample_spacing_px
        warp[:, :, 2] = pixels
        grid = _sample_patches(image, warp, _GRID_HOMOGENEOUS)
        template, contrast = _standardize_intensities(grid.take(_DISC_INDICES, axis=1))
        differences = [
            grid.take(_DISC_INDICES + stride, axis=1) - grid.take(_DISC_INDICES - stride, axis=1)
            for stride in _GRID_STRIDES
        ]
        gradients = np.stack(differences, axis=1)
        gradients /= 2 * contrast[:, None]

        gradient_products = (gradients[:, :, None] * gradients[:, None]).reshape(-1, len(_DISC_INDICES))
        hessian = (gradient_products @ _SECOND_MOMENT_WEIGHTS).reshape(-1, 2, 2, 3, 3).swapaxes(2, 3).reshape(-1, 6, 6)
        # Projects out brightness and contrast, to which the normalised correlation is invariant.
        template_moments = _compute_moments(gradients * template[:, None])
        for moments in (_compute_moments(gradients), template_moments):
            hessian -= moments[:, :, None] * moments[:, None]

        # The translation block of the Hessian is the structure tensor.
        xx, xy, yy = hessian[:, 2, 2], hessian[:, 2, 5], hessian[:, 5, 5]
        trace = np.maximum(xx + yy, 0) + 1e-6
        cornerness = (trace - np.hypot(xx - yy, 2 * xy)) / 4 - options.noise_cornerness / contrast[:, 0] ** 2
        shape_damping = options.alignment_shape_damping * PATCH_RADIUS**2
        damping = np.diag(np.array([shape_damping, shape_damping, _TRANSLATION_DAMPING] * 2, np.float32))
        damped_hessian = hessian + trace[:, None, None] * damping
        rows = cornerness > options.min_cornerness if corners_only else slice(None)
        return cls(
            warp=warp[rows],
            template=template[rows],
            gradients=gradients[rows],
            template_moments=template_moments[rows],
            inverse_hessian=np.linalg.inv(damped_hessian[rows]),
            cornerness=cornerness[rows],
        )

    def __len__(self) -> int:
        return len(self.warp)

    def __getitem__(self, index: Any) -> "Patches":
        return Patches(*(getattr(self, field.name)[index] for field in fields(self)))

    def __setitem__(self, index: Any, other: "Patches") -> None:
        for field in fields(self):
            getattr(self, field.name)[index] = getattr(other, field.name)

    def __add__(self, other: "Patches") -> "Patches":
        return Patches(
            *(np.concatenate([getattr(self, field.name), getattr(other, field.name)]) for field in fields(self))
        )

    @property
    def pixels(self) -> FloatArray:
        """(N, 2) the centres, at full resolution."""
        return self.warp[:, :, 2].astype(float)

    def is_corner(self, options: TrackingOptions) -> BoolArray:
        return self.cornerness > options.min_cornerness

    def move_to_pixels(self, pixels: FloatArray, rotation: FloatArray) -> "Patches":
        """A copy centred on `pixels` (N, 2), with `rotation` (2, 2) applied to the linear part of each warp."""
        warp = np.concatenate([rotation @ self.warp[:, :, :2], pixels[..., None]], axis=2)
        return replace(self, warp=warp.astype(np.float32))

    def align_in_place(self, image: TrackingImage, options: TrackingOptions) -> FloatArray:
        """Refines `warp` on `image` by Gauss-Newton. Returns the dissimilarities (N,) before the last update."""
        for _ in range(options.alignment_iteration_count):
            observed, _ = _standardize_intensities(_sample_patches(image, self.warp, _DISC_HOMOGENEOUS))
            correlation = (observed * self.template) @ _WEIGHTS
            moments = _compute_moments(self.gradients * observed[:, None])
            residual_moments = moments - self.template_moments * correlation[:, None]
            update = np.einsum("nij,nj->ni", self.inverse_hessian, residual_moments).reshape(-1, 2, 3)
            update = update.clip(-_MAX_UPDATE, _MAX_UPDATE)
            self.warp[...] -= self.warp[:, :, :1] * update[:, :1] + self.warp[:, :, 1:2] * update[:, 1:]
        return 1 - correlation

    def compute_stretch(self, image: TrackingImage) -> FloatArray:
        """(N,) the larger singular value of each warp or the reciprocal of the smaller, whichever is greater."""
        (a, b), (c, d) = self.warp[:, :, :2].transpose(1, 2, 0) / image.sample_spacing_px
        scale = np.hypot(a + d, b - c) / 2
        shear = np.hypot(a - d, b + c) / 2
        return np.maximum(scale + shear, 1 / np.maximum(scale - shear, 1e-3))


def _sample_patches(image: TrackingImage, warp: FloatArray, homogeneous_offsets: FloatArray) -> FloatArray:
    """(N, S) bilinear intensities at `homogeneous_offsets` (3, S)."""
    if not len(warp):
        return np.zeros((0, homogeneous_offsets.shape[1]), np.float32)
    # OpenCV's pixel centres are at integers.
    x, y = (warp - np.array([0, 0, 0.5], np.float32)).swapaxes(0, 1) @ homogeneous_offsets
    return cv2.remap(image.fine, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _compute_moments(gradients: FloatArray) -> FloatArray:
    """(N, 6) the weighted sums of `gradients` (N, 2, S) times (x, y, 1)."""
    return (gradients.reshape(-1, len(_DISC_INDICES)) @ _FIRST_MOMENT_WEIGHTS).reshape(-1, 6)


def _standardize_intensities(intensities: FloatArray) -> tuple[FloatArray, FloatArray]:
    """`intensities` (N, S) with zero mean and unit variance, and their standard deviations (N, 1)."""
    centered = intensities - (intensities @ _WEIGHTS)[:, None]
    contrast = np.sqrt((centered * centered) @ _WEIGHTS + np.float32(1e-3))[:, None]
    return centered / contrast, contrast
