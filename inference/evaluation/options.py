"""The thresholds of the evaluation stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EvaluationOptions:
    # Frame status
    min_frame_inlier_count: int = 15
    max_frame_error_px: float = 1.5
    """Multiplied by the reconstruction's `pixel_scale`."""
    min_frame_inlier_ratio: float = 0.3
    """The inliers over the frame's observations of tracks that the keyframe adjustment could use."""
    min_frame_inlier_spread_ratio: float = 0.06
    """The standard deviation of the inliers' pixels over the image's long side."""
    min_validation_track_count: int = 5
    """With fewer validation tracks, a frame's error is measured on the fitted tracks."""
    min_validation_inlier_ratio: float = 0.4
    """Of the other tracks' inlier ratio. Below it, the error includes the validation outliers."""

    # Quality metrics
    metric_sample_image_count: int = 40
    """Coverage and correlated error are measured on this many images."""
    coverage_grid_size: int = 5
    """Cells along each image axis."""
    correlation_neighbor_count: int = 4
    """Each residual is correlated with the mean of this many nearest neighbours."""
    min_link_track_count: int = 15
    """An edge of the keyframes' spanning tree with fewer shared tracks is a weak link."""
    min_triangulated_ratio: float = 0.5
    """A solve with a smaller fraction of well-triangulated inliers has low parallax."""
    correlated_noise_factor: float = 10.0
    """Tracking errors are correlated along a track and across an image, so they act as this much more white noise."""
    min_telephoto_focal_ratio: float = 2.5
    """Over the long side. A longer and weakly constrained focal length may be a false minimum."""

    # Grade. Pixel limits are multiplied by the reconstruction's `pixel_scale`. benchmarks/grades.py and clips.py
    # calibrate them.
    max_good_error_px: float = 0.9
    max_good_error_ratio: float = 0.00125
    """The same over the image's long side, which is the stricter limit for a small image."""
    max_fair_error_factor: float = 2.0
    """The validation error over its limit for the grade "good"."""
    max_good_correlated_error_px: float = 0.5
    max_good_correlated_error_ratio: float = 0.7
    """Over the validation error. Compression alone reaches this. It lowers the limit above, by at most half."""
    min_good_coverage_ratio: float = 0.5
    min_good_inlier_ratio: float = 0.7
    max_good_log_focal_error: float = 0.17
    """The larger side of the focal length's 95% interval."""
    max_good_zoom_cost_reduction_ratio: float = 0.1
    """What a zoom would remove of the cost, if the user has ruled it out."""
    max_good_up_sigma_deg: float = 10.0
    """The pitch prior alone gives about 25."""
    max_fair_defect_count: int = 2
    max_fair_untracked_ratio: float = 0.25
    min_reported_skew_px: float = 0.6
    max_focal_deviation_ratio: float = 0.1
    """A larger relative difference between the solved focal length and its prior causes a warning."""
    min_manual_track_inlier_ratio: float = 0.5
    """A manual track with a smaller fraction of inlier markers is reported as rejected."""

    # Tracks for the artist
    best_track_grid_size: int = 4
    """Cells along each image axis. Each sampled image gets one track in each cell."""
    best_track_image_stride: int = 6
    """One image in this many is sampled, within the two limits below."""
    min_best_track_image_count: int = 4
    max_best_track_image_count: int = 120
    min_best_track_triangulation_angle_deg: float = 2.0
