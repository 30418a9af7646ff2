"""Prior knowledge about the cameras and the tracking noise. `residuals/` turns it into cost terms."""

from dataclasses import dataclass, field

import numpy as np

from ..common.arrays import BoolArray, FloatArray
from ..geometry.cameras import Cameras
from ..reconstruction.constraints import CameraConstraints

_MAX_MEASURED_LOG_FOCAL_SIGMA = 0.1


@dataclass(frozen=True)
class NoisePrior:
    """Bounds on what is estimated from the residuals. Pixel values are scaled by `Reconstruction.pixel_scale`."""

    min_noise_px: float = 0.05
    """Not scaled."""
    max_noise_px: float = 1.0
    noise_to_median_error_ratio: float = 1.5
    threshold_to_noise_ratio: float = 4.0
    min_inlier_threshold_px: float = 0.6
    max_inlier_threshold_px: float = 3.0
    track_variance_prior_dof: int = 4
    """The degrees of freedom that the shot's noise level counts for in the estimate of one track's variance."""
    two_view_track_weight: float = 0.1
    """Two views cannot expose a track that slides along an edge or jumps within a repeating pattern."""


@dataclass(frozen=True)
class SmoothnessPrior:
    """Zero-mean Gaussian priors on the camera's acceleration."""

    angular_sigma_rad_per_s2: float
    linear_sigma_per_s2: float
    """In world units."""


@dataclass(frozen=True)
class Priors:
    cameras: Cameras
    """The means, by image ID. The focal lengths always apply; the poses only where `has_pose`."""
    log_focal_sigmas: FloatArray
    """By image ID."""
    has_pose: BoolArray
    rotation_sigma_rad: float = 1.0
    translation_sigma: float = 1.0
    """In world units."""
    is_relative: bool = False
    """Whether the pose sigmas apply to the motion between consecutive poses, as for a path that drifts."""
    constraints: CameraConstraints = field(default_factory=CameraConstraints)
    smoothness: SmoothnessPrior | None = None
    noise: NoisePrior = field(default_factory=NoisePrior)

    @property
    def is_focal_measured(self) -> BoolArray:
        """By image ID: whether the prior is from metadata, the user or a network, and not a default."""
        return self.log_focal_sigmas <= _MAX_MEASURED_LOG_FOCAL_SIGMA

    @classmethod
    def from_intrinsics(cls, cameras: Cameras, log_focal_sigma: float | FloatArray) -> "Priors":
        """Without pose priors."""
        return cls(cameras, np.full(len(cameras), log_focal_sigma), np.zeros(len(cameras), bool))
