"""The thresholds of the refinement stage. Pixel values are multiplied by the reconstruction's `pixel_scale`."""

from dataclasses import dataclass

from ...features.options import ObservationBudget, TrackingOptions
from ..selection.options import SelectionOptions


@dataclass(frozen=True)
class RefinementOptions:
    selection: SelectionOptions = SelectionOptions()
    tracking: TrackingOptions = TrackingOptions()
    """For the guided tracking of loop closure."""
    observation_budget: ObservationBudget = ObservationBudget(total_count=36_000, min_count_per_image=128)

    # Keyframe adjustment
    coarse_function_tolerance: float = 0.01
    """The first adjustment stops when an iteration reduces the cost by less than this fraction."""
    max_focal_prior_residual_sigmas: float = 3.0
    """The focal length prior is relaxed if the median residual exceeds this many of its standard deviations."""
    min_dynamic_track_keyframe_count: int = 2
    """A track without a point counts as dynamic only if this many registered keyframes observe it."""
    max_manual_track_drift_px: float = 60.0
    """The inlier threshold of manual tracks against the initial cameras, which may have drifted."""

    # Lens model selection. Any added parameter lowers the cost a little; a gain ratio is the fraction it must remove.
    min_k3_gain_ratio: float = 0.01
    min_principal_point_gain_ratio: float = 0.01
    min_tangential_gain_ratio: float = 0.05
    min_zoom_gain_ratio: float = 0.1
    min_principal_point_drift_gain_ratio: float = 0.25
    min_aspect_gain_ratio: float = 0.05
    min_readout_gain_ratio: float = 0.02
    min_predicted_gain_ratio: float = 0.5
    """A candidate is tried if the linearised problem predicts this fraction of its minimum gain."""
    min_lens_score_ratio: float = 0.95
    """The score with a candidate over that without. Below 1: a closer fit tightens the threshold and loses inliers."""
    min_wide_angle_distortion_ratio: float = 0.15
    """Barrel distortion at the image corner, -k1 r^2, above which a fisheye competes with the polynomial."""
    min_log_aspect_change: float = 0.05
    """The mildest pixel aspect in use is NTSC's 0.91. A smaller deviation indicates a different model error."""
    min_principal_point_drift_ratio: float = 0.002
    """The standard deviation of a stabiliser's shifts over the image's long side."""
    typical_principal_point_offset_ratio: float = 0.03
    """From the image centre, over the long side."""
    typical_corner_distortion_ratio: float = 0.05
    """The displacement of the image corner by one radial term, over its radius."""
    lens_deviation_charge: float = 0.01
    """A value of n typical deviations must remove a further n^2 times this fraction of the cost."""
    min_distortion_significance_sigmas: float = 4.0
    """Tracking errors are correlated, so a coefficient's true standard deviation is several times the formal one."""

    # Doming correction
    min_survey_image_count: int = 10
    max_survey_thickness_ratio: float = 0.03
    """The smallest singular value of the camera centres over the largest."""
    min_survey_width_ratio: float = 0.15
    """The middle singular value of the camera centres over the largest."""
    max_survey_tilt_deg: float = 15.0
    """Between each optical axis and the normal of the flight plane."""
    max_doming_cost_ratio: float = 1.15
    """The cost after the correction over the cost before."""
    max_doming_height_ratio: float = 0.5
    """The cameras' distance from the flight plane after the correction over that before."""

    # Loop closure
    max_loop_image_count: int = 64
    max_loop_pixel_count: int = 150_000_000
    """The total over the images that are in memory at once."""
    max_loop_target_count_per_source: int = 2
    engine_loop_offsets: tuple[int, ...] = (-6, -3, 0, 3, 6)
    """Keyframe offsets around both ends of an engine's loop pair."""
    max_target_count_per_engine_loop: int = 3
    """One target image would fix the relative pose of a loop's ends, but not their relative scale."""
    min_loop_match_count: int = 20
    min_loop_match_ratio: float = 0.25
    """The matches over the features predicted to be visible."""
    max_loop_viewing_angle_deg: float = 20.0
    """Between the two viewing rays of a point."""
    min_loop_axis_cosine: float = 0.7
    """Between the two optical axes. Below it, the images overlap too little to be worth testing."""
    max_loop_scale_ratio: float = 1.4
    """Between the two distances of a point."""
    max_loop_covisibility_ratio: float = 0.1
    """Images that share a larger fraction of the source's inlier tracks are already connected."""
    loop_inlier_threshold_px: float = 2.0

    # Registration of intermediate frames
    initial_registration_loss_scale_px: float = 8.0
    """Hand-held poses lie far from the interpolated ones, so the first iterations use a wide loss."""
    min_registration_inlier_count: int = 8
    """An intermediate frame with fewer inliers loses its fitted pose."""
