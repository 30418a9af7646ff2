"""The thresholds of the SLAM system and the online3r engine. Pixel units are those of the network's input."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SlamOptions:
    # Pointmap matching
    long_side_sample_count: int = 64
    """3,000 matches constrain a pose to well below the network's bias, at 1/60 of the cost of dense matching."""
    min_sample_stride_px: int = 4
    ray_search_iteration_count: int = 10
    ray_search_initial_damping: float = 1e-8
    max_squared_ray_error: float = 1e-6
    """Between unit rays, so approximately in squared radians."""
    max_match_distance_m: float = 0.1
    max_match_distance_ratio: float = 0.04
    """Of the point's range. The larger limit applies: outdoors, 10 cm is below the network's noise."""
    long_side_per_dilation_px: int = 100
    """Gives five dilation levels at the published input size, and the same angular search range at any other."""
    descriptor_window_radius_px: int = 3
    min_match_confidence: float = 1.5

    # Residuals
    ray_sigma_rad: float = 0.003
    pixel_sigma_px: float = 1.0
    log_depth_sigma: float = 0.1
    """With MASt3R-SLAM's 10 m, a short, noisy baseline sets two keyframes' relative scale, and can drive it to 0."""
    image_margin_px: int = 10
    """A point that projects further than this outside the image has no residual."""
    huber_threshold_sigmas: float = 1.345

    # Gauss-Newton
    max_step_rad: float = 0.5
    """Also limits the step in log scale."""
    max_alignment_iterations: int = 50
    alignment_tolerance: float = 1e-3
    """On the step's norm, and on the relative change of the cost."""
    max_scale_ratio: float = 10
    """Between two predictions that are both nominally in metres."""
    max_pose_graph_iterations: int = 10
    pose_graph_tolerance: float = 1e-3
    """On the step in rotation (radians) and in log scale."""
    relinearization_threshold: float = 0.1
    """The mean squared change of an edge's whitened residuals above which its robust weights are stale."""
    optimization_margin_keyframe_count: int = 3
    """The number of free keyframes before the oldest one that a new edge connects to."""

    # Tracking
    keyframe_overlap_ratio: float = 0.333
    """A frame becomes a keyframe when its match ratio or its coverage ratio falls below this."""
    min_tracking_match_ratio: float = 0.05
    min_relocalization_match_ratio: float = 0.3

    # Loop closure
    enable_loop_closure: bool = True
    """Relocalisation runs regardless."""
    retrieval_candidate_count: int = 3
    min_retrieval_similarity: float = 0.005
    """The cosine similarity of two global descriptors."""
    excluded_recent_keyframe_count: int = 4
    """In the search by pose. They are retrieved by appearance anyway, and would mask an earlier visit."""
    max_view_distance: float = 1.0
    """The angle between two optical axes in radians, plus the baseline in median scene distances."""
    min_loop_match_ratio: float = 0.1
    max_cycle_error_deg: float = 10
    """Between the forward and the backward pose of a loop edge."""
    loop_error_tolerance: float = 0.1
    """A loop's permitted error against the odometry, in radians and in median scene distances, before drift."""
    max_drift_ratio: float = 0.1
    """Of the path length between a loop's ends. It adds to `loop_error_tolerance`."""
    max_loop_rotation_error_deg: float = 45
    """Half the angle between adjacent walls of a room."""

    # Focal length
    focal_sample_stride_px: int = 4
    focal_iteration_count: int = 10
    focal_min_axis_cosine: float = 0.05
    """Excludes points beside or behind the camera."""
    focal_min_error_px: float = 0.1
    """Bounds the weights of the reweighted least squares."""

    # Point cloud and live preview
    min_point_confidence: float = 1.5
    max_preview_point_count: int = 60_000
    preview_frustum_depth_ratio: float = 0.08
    """Of the median distance to the scene."""
