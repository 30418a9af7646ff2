"""Thresholds of the initialisation. Pixel values are multiplied by `Reconstruction.pixel_scale` where they are used."""

from dataclasses import dataclass

from ...features.options import ObservationBudget


@dataclass(frozen=True)
class InitializationOptions:
    observation_budget: ObservationBudget = ObservationBudget(total_count=8_000, min_count_per_image=64)

    # Triangulation from the initial cameras
    inlier_threshold_px: float = 3.0
    min_image_inlier_count: int = 12
    """Fewer tracks can all be wrong and still agree, so they may not move a network's camera."""

    # Standard deviations of a network's errors
    rotation_sigma_deg: float = 2.0
    translation_sigma_ratio: float = 0.03
    """Of the scene's median depth."""
    log_focal_sigma: float = 0.08

    # Zoom detection from the network's focal lengths
    zoom_filter_keyframe_count: int = 5
    min_zoom_focal_ratio: float = 1.2
    """The longest over the shortest median-filtered focal length."""

    # Blocks of consistent images in the network's prediction
    block_neighbor_count: int = 4
    """The most covisible images, with which each image is compared."""
    block_link_count: int = 12
    """The image pairs from which a block is aligned."""
    max_pair_track_count: int = 100
    min_pair_inlier_count: int = 20
    pair_threshold_deg: float = 1.5
    """Of PnP on the network's depth and focal length, whose errors dominate."""
    max_pair_rotation_deg: float = 6.0
    """Between the predicted and the measured relative pose. A larger offset would exclude the tracks across it."""
    max_removed_image_ratio: float = 0.4

    # Fitting the network's cameras to the tracks
    max_track_residual_sigmas: float = 2.5
    """In rotation sigmas. A track with a larger RMS angular residual in the network's geometry is dynamic or wrong."""
    pose_only_loss_scale_px: float = 36.0
    annealing_loss_scales_px: tuple[float, ...] = (12.0, 4.0, 1.5, 0.7)

    # Drift correction
    drift_sigma_factor: float = 30.0
    """Multiplies the priors' sigmas. At loss scales far above the track noise, the network's bias would dominate."""
    drift_loss_scale_px: float = 4.0
    drift_inlier_threshold_px: float = 12.0
    max_drift_step_count: int = 8
    converged_rotation_deg: float = 0.05
    converged_path_pct: float = 0.05

    # Confirmation of one image by the validation tracks
    validation_track_stride: int = 5
    validation_threshold_px: float = 1.5
    min_validation_inlier_count: int = 4
    min_validation_inlier_ratio: float = 0.08
    min_validation_link_track_count: int = 12
    """Images that share this many validation tracks must also be connected by inliers, if only through others."""
    max_rotation_change_sigmas: float = 4.0
    """In rotation sigmas, between the fitted and the predicted camera."""
    max_translation_change_ratio: float = 0.2
    """Of the scene's median depth plus half the path's extent."""
    max_log_depth_error: float = 0.25
    """Median."""
    drift_segment_keyframe_count: int = 25
    """A path that drifts is compared in segments of up to this length."""

    # The network against a reconstruction from the tracks alone
    conclusive_confirmed_ratio: float = 0.9
    """With this fraction of its images confirmed, the network is accepted without a comparison."""
    min_overruling_inlier_count_ratio: float = 1.5
    """The tracks' validation inliers over the network's."""
    min_refuting_observation_count: int = 100
    max_refuted_inlier_ratio: float = 0.05
    """Below this validation inlier ratio, the network is rejected even without an alternative."""

    # Labels from the automatic masks
    min_label_probability: float = 0.3
    """A track with a lower probability of moving is unlabelled."""
    min_unlabeled_registered_ratio: float = 0.9
    """Labels are ignored if the unlabelled tracks register a smaller fraction of the keyframes that all tracks do."""
    min_static_label_fit_ratio: float = 0.9
    """People and animals are static if their inlier ratio is at least this fraction of the unlabelled tracks'."""
