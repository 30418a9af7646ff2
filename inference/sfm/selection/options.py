"""The thresholds of model selection. Pixel values are multiplied by `Reconstruction.pixel_scale`."""

from dataclasses import dataclass

from ...features.options import ObservationBudget


@dataclass(frozen=True)
class SelectionOptions:
    # Score. It is the logarithm of the soft inlier count, so a charge of 0.1 outweighs a fit that is 10% better.
    observation_budget: ObservationBudget = ObservationBudget(total_count=8_000, min_count_per_image=64)
    """The tracks that are scored. The mapping stage fits the same ones."""
    kernel_to_median_error_ratio: float = 2.0
    min_kernel_scale_px: float = 0.25
    """Differences far below this are invisible in a composite, and do not justify more parameters."""
    translation_charge: float = 0.13
    """A free camera always fits slightly better, since its depths absorb tracker drift and some moving objects."""
    zoom_charge: float = 0.06
    typical_depth_relief_ratio: float = 0.25
    """The standard deviation of an image's inverse depths over their mean. Flatter scenes are charged."""
    flat_scene_charge: float = 0.1
    """Per unit of log(typical relief / relief)."""
    focal_charge: float = 0.03
    """Per squared unit of log(focal length / prior)."""

    # Fitting
    max_fit_round_count: int = 4
    converged_score_ratio: float = 1.01
    min_predicted_readout_gain_ratio: float = 0.01
    min_readout_score_ratio: float = 1.02
    min_readout_frames: float = 0.03
    max_readout_frames: float = 1.15

    # Zoom curve
    min_zoom_log_range: float = 0.025
    """The range of log(focal length) that makes a zoom."""
    min_oscillating_zoom_log_range: float = 0.15
    """The same for a curve that oscillates. No stabiliser oscillates by this much."""
    max_zoom_variation_ratio: float = 3.0
    """A curve oscillates if its total variation is at least this multiple of its range."""
    zoom_curve_sample_count: int = 24
    """The curve is subsampled to this many values first."""
    min_zoom_smoothing_image_count: int = 8

    # Tripod
    tripod_thresholds_px: tuple[float, ...] = (100.0, 25.0, 6.0, 2.0)
    """Inlier thresholds. The focal length may be far off, so that even correct tracks start with large errors."""
    tripod_threshold_to_loss_ratio: float = 5.0

    # Small motion
    small_motion_threshold_px: float = 6.0
    """Tracks within this error of the tripod fit are the initial inliers."""
    small_motion_loss_scales_px: tuple[float, ...] = (5.0, 2.0, 1.0)

    # Shortcuts
    min_parallax_deg: float = 2.0
    """Median triangulation angle."""
    max_stationary_displacement_px: float = 0.2
