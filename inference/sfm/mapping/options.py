"""Thresholds of the mapping stage. Pixel values are multiplied by `Reconstruction.pixel_scale` where they are used."""

from dataclasses import dataclass

from ...features.options import TrackingOptions
from ..selection.options import SelectionOptions


@dataclass(frozen=True)
class MappingOptions:
    selection: SelectionOptions = SelectionOptions()
    tracking: TrackingOptions = TrackingOptions()
    """For motion clustering."""

    # Stationary camera
    stationary_threshold_px: float = 0.6
    min_stationary_inlier_ratio: float = 1 / 3
    """Burnt-in text is also stationary and spans the image, but has fewer of the tracks."""
    conclusive_stationary_inlier_ratio: float = 0.8
    """Below this, the stationary tracks must also surround the moving ones."""
    min_stationary_inlier_ratio_per_image: float = 0.1

    # Tripod
    homography_threshold_factor: float = 3.0
    """Multiplies the two-view threshold, since a homography cannot model the unknown distortion."""
    min_homography_inlier_ratio: float = 0.5
    """The tripod model is fitted only if every sampled pair exceeds this."""
    rotation_threshold_rad: float = 0.01
    """RANSAC threshold for a pure rotation. Wide, since the focal length is not yet estimated."""
    min_rotation_correspondence_count: int = 12
    chained_rotation_threshold_px: float = 20.0
    """Inlier threshold before the chained rotations are adjusted."""
    min_small_motion_inlier_ratio: float = 0.3
    """Small-motion hypotheses start only from a tripod fit with more inliers than this."""
    conclusive_tripod_inlier_ratio: float = 0.9
    conclusive_tripod_error_px: float = 0.15
    """No translating camera gives the tripod model a median error this low. Not multiplied by the pixel scale."""

    # Initial pair
    pair_reference_image_count: int = 12
    pair_covisibility_ratios: tuple[float, ...] = (1.0, 0.6, 0.35)
    """Each reference image gets one pair for each of these fractions of its highest covisibility."""
    min_pair_correspondence_count: int = 25
    two_view_threshold_px: float = 1.5
    pair_parallax_cap_deg: float = 5.0
    """More parallax than this makes an initial pair no more reliable, while more tracks still do."""
    sampled_pair_count: int = 10

    # Focal length search
    focal_factors: tuple[float, ...] = (0.4, 0.55, 0.75, 1.0, 1.4, 2.0, 3.0)
    """Ascending multiples of the prior focal length."""
    focal_search_track_count: int = 150
    focal_deviation_penalty: float = 0.05
    """The fraction of its score that a factor loses per unit of |log(factor)|."""
    min_focal_peak_ratio: float = 0.93
    """A local maximum of the score is a candidate above this fraction of the global maximum."""
    fisheye_focal_ratio: float = 0.47
    """The focal length of an action camera over the long side. Few rectilinear lenses are wider."""

    # Incremental registration
    registration_threshold_px: float = 3.0
    registration_loss_scale_px: float = 0.7
    min_registration_inlier_count: int = 12
    min_registration_point_count: int = 5
    """Existing 3D points that a pose must reproject. They propagate the scale."""
    min_registration_score_ratio: float = 0.2
    """Of the number of tracks that the image shares with registered images."""
    conclusive_registration_score_ratio: float = 0.8
    """Above this, no further pose hypothesis is evaluated."""
    retry_covisibility_ratio: float = 1.2
    """An image that failed to register is retried once its covisibility has grown by this factor."""
    baseline_sample_count: int = 16
    local_adjustment_image_count: int = 5
    global_adjustment_growth_ratio: float = 1.4
    min_intrinsics_image_count: int = 4
    """The intrinsics stay constant until this many images are registered."""
    new_camera_focal_step_ratio: float = 1.2
    new_camera_focal_step_count: int = 6
    """Steps in each direction from the prior focal length."""

    # Restarts
    max_attempt_count: int = 4
    max_quick_attempt_count: int = 2
    well_fitted_inlier_ratio: float = 0.7
    well_fitted_image_quantile: float = 0.05
    """The fraction of keyframes that may be below the well-fitted inlier ratio."""
    max_log_focal_change: float = 0.25
    """|log(solved / initial focal length)| above which the initial value was a poor one."""
    repeated_score_tolerance: float = 0.05
    """Two attempts count as the same solution if their score ratio is this close to 1."""

    # Zoom
    min_zoom_cost_reduction_ratio: float = 0.06
    """Without a zoom, per-image focal lengths are predicted to remove up to 4% of the cost."""
    min_telephoto_focal_ratio: float = 2.5
    """Focal length over the long side of the image."""

    # Static set
    min_overlay_ratio: float = 0.03
    """Of the observations."""
    min_overlay_image_travel_px: float = 15.0
    """A stationary track is on an overlay only if the rest of the image moves this far meanwhile."""
    overlay_radius_ratio: float = 0.015
    """Over the image's long side: how far an overlay's effect reaches beyond its tracks."""
    min_competing_motion_ratio: float = 0.12
    """Of the observations. A smaller group does not compete with the static set."""
    min_border_region_ratio: float = 0.035
    """The same for a static border around an object that fills nearly the whole image."""
    min_border_inlier_ratio: float = 0.8
    min_competing_inlier_ratio: float = 0.5
    min_competing_registered_ratio: float = 0.9
    """Of the images that the first reconstruction registered."""
    min_bias_cost_reduction_ratio: float = 0.08
    """Motion clusters bias the poses if removing them raises the predicted cost reduction by this much."""
    min_unclustered_score_ratio: float = 1.15
    """If one camera explains all tracks, another without the clusters must fit the rest this much better."""
    static_error_quantile: float = 0.9
    min_static_cluster_ratio: float = 0.6
    """A cluster is static if this fraction of its errors is below the static error quantile of the other tracks."""
    region_image_count: int = 12
    region_neighbor_count: int = 8
    min_region_track_length: int = 3
    min_region_outlier_ratio: float = 0.7
    """An observation lies in an outlier region if more than this fraction of its neighbours are outliers."""
    min_surrounding_spread_ratio: float = 1.15
    """The ratio of RMS image spreads above which one group of tracks surrounds another."""
