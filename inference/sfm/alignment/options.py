"""The thresholds of the world alignment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CueModel:
    """The prior on the true orientation of one kind of measured direction. Otherwise it is an outlier."""

    vertical_probability: float
    horizontal_probability: float
    exact_sigma_deg: float
    """The deviation of what is built or mounted level."""
    approximate_sigma_deg: float
    """The deviation of terrain, vegetation and handheld cameras."""
    exact_ratio: float = 0.5
    """The weight of `exact_sigma_deg` in the mixture of the two."""


@dataclass(frozen=True)
class AlignmentOptions:
    # Scale
    camera_height_m: float = 1.6
    """Without GPS, the scale puts the mean camera centre at this height above the floor."""
    default_scene_distance_m: float = 5.0
    """Without a floor either, it puts the median point at this distance from the camera."""
    max_sample_point_count: int = 20_000
    """Clouds are randomly subsampled to this size."""
    min_surface_point_count: int = 50
    """Surfaces are analysed only in a cloud with more points than this."""
    plane_thickness_ratio: float = 0.015
    """The thickness of a plane over the median distance from the camera to the cloud."""
    min_gps_position_count: int = 4
    min_gps_extent_m: float = 15.0
    """Twice the standard deviation of the GPS positions along their principal axis."""
    max_gps_residual_ratio: float = 0.1
    """The RMS residual of the fit over the standard deviation of the GPS positions along their second axis."""
    gps_threshold_to_median_ratio: float = 4.0
    min_gps_inlier_threshold_m: float = 5.0

    # Up direction
    roll_cue: CueModel = CueModel(0, 0.995, exact_sigma_deg=1.2, approximate_sigma_deg=5.0, exact_ratio=0.6)
    """The mean of the cameras' x axes."""
    pan_cue: CueModel = CueModel(0, 0.95, exact_sigma_deg=0.2, approximate_sigma_deg=1.5, exact_ratio=0.3)
    """The principal axes of the variation of the x axes. The sigmas are those of the roll over time."""
    path_cue: CueModel = CueModel(0, 0.8, exact_sigma_deg=1.0, approximate_sigma_deg=6.0)
    """The principal axes of the camera centres."""
    plane_cue: CueModel = CueModel(0.45, 0.4, exact_sigma_deg=0.1, approximate_sigma_deg=5.0, exact_ratio=0.9)
    """The normal of a plane: vertical for a floor, horizontal for a wall. `exact_ratio` applies to a planar cloud."""
    line_cue: CueModel = CueModel(0.3, 0.6, exact_sigma_deg=0.4, approximate_sigma_deg=2.5, exact_ratio=0.7)
    """A vanishing direction."""
    gps_cue: CueModel = CueModel(0.9999, 0, exact_sigma_deg=0.1, approximate_sigma_deg=1.0)
    downward_pitch_scale_deg: float = 16.0
    """The pitch prior falls by a factor of e over this angle. A nadir view thus needs odds of 280 to 1."""
    upward_pitch_scale_deg: float = 10.0
    up_search_sigma_deg: float = 1.0
    """The estimate is the posterior's maximum under a Gaussian window of this sigma around its geometric median."""
    path_height_sigma_ratio: float = 0.005
    """The unintended variation of the camera's height, over the median distance to the cloud."""

    # Planes
    max_plane_count: int = 8
    max_plane_normal_deviation_deg: float = 25.0
    """Between the normals of a plane and of its inliers."""
    confident_plane_point_ratio: float = 0.1
    """A plane with this fraction of the points has a confidence of 1 - 1 / e."""

    # Vanishing points. Length ratios are relative to the image's long side.
    line_image_count: int = 5
    max_decoded_pixel_count: int = 100_000_000
    """A movie is decoded sequentially, so the images come from its first frames with this many pixels in total."""
    max_line_image_pixel_count: int = 400_000
    min_segment_length_ratio: float = 0.02
    max_segment_count: int = 400
    """The longest distinct segments of all images."""
    hypothesis_segment_count: int = 50
    """Each pair of this many longest segments proposes a vanishing point."""
    duplicate_distance_ratio: float = 0.002
    """A segment whose endpoints are this close to the line of a longer one is discarded."""
    min_segment_recurrence_ratio: float = 0.5
    """Without camera translation, a segment must recur in this fraction of the other images that have it in view."""
    clutter_radius_ratio: float = 0.25
    """The spatial sigma of the kernel density of orientations, which is the null hypothesis."""
    clutter_bandwidth_deg: float = 7.0
    """Its angular sigma."""
    segment_sigma_deg: float = 0.4
    """The orientation error of a long segment."""
    segment_endpoint_sigma_ratio: float = 0.0006
    """Over a segment's length, this is its additional orientation error in radians."""
    structural_segment_length_ratio: float = 0.4
    """The prior that a segment of length ratio L meets a given vanishing point is L / (2 L + this)."""
    max_vanishing_point_count: int = 5
    vanishing_point_log_prior_odds: float = -1.0
    min_vanishing_point_confidence: float = 0.05
    vanishing_point_sigma_factor: float = 2.0
    """Scales the standard deviation that independent segments would give."""

    # Focal length of a locked shot
    orthogonal_pair_probability: float = 0.6
    """The prior that two vanishing directions are orthogonal."""
    orthogonality_sigma_deg: float = 0.5
    """Covers lens distortion and an off-centre principal point."""
    systematic_log_focal_sigma: float = 0.05
    """Added in quadrature to the sigma of the posterior."""
    max_log_focal_sigma: float = 0.13
    """A less certain estimate does not replace the default focal length."""

    # Floor
    max_surface_slope_deg: float = 15.0
    """Between the normal of a horizontal surface and the up direction."""
    min_floor_point_ratio: float = 0.02
    """The floor's points over all points."""
    min_floor_point_count: int = 10
    min_floor_to_largest_plane_ratio: float = 0.25
    """The floor's points over those of the largest horizontal plane. A table may have more than the floor below it."""
    min_floor_distance_ratio: int = 5
    """The floor's distance below the cameras over the thickness of a plane."""
    max_floor_normal_deviation_deg: float = 5.0
    """A fitted normal that deviates more from the up direction comes from a strip too narrow to define a plane."""

    # Heading
    max_wall_up_cosine: float = 0.25
    """A point lies on a wall if the absolute cosine between its normal and the up direction is below this."""
    min_wall_point_ratio: float = 0.05
    """The wall points over all points."""
    manhattan_inlier_threshold_deg: float = 10.0
    """Between an inlier's normal and the nearest Manhattan axis. Also the range of the fine search."""
    min_manhattan_inlier_ratio: float = 1 / 3
    """The inliers over the wall points. Uniformly distributed normals would give 2/9."""

    # Previous solve
    max_previous_rotation_error_deg: float = 5.0
    """A previous solve with a larger mean rotation error was wrong, so its tilt and scale are not kept."""
    max_previous_path_error_pct: float = 15.0
    """The same for the RMS position error, as a percentage of the path's extent."""
