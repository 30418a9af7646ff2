"""The tunable parameters of the tracking stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ObservationBudget:
    """Approximate observation counts. `total_count` bounds the time of an adjustment on all but the longest shots."""

    total_count: int
    min_count_per_image: int


@dataclass(frozen=True)
class TrackingOptions:
    """Dissimilarity is 1 minus the normalised cross-correlation with a template. A sample is one cell of a patch."""

    # Footage kind, and the choice of images to match
    sequence_probe_pair_count: int = 7
    """The number of consecutive pairs on which numbered stills are tested."""
    sequence_min_survival_ratio: float = 0.3
    """Numbered stills are a sequence if KLT tracks more than this ratio of the corners in the median pair."""
    weak_link_keyframe_count: int = 3
    """The keyframes on each side of a weak link that are matched with SIFT."""
    max_global_matching_image_count: int = 80

    # Image preprocessing
    max_coarse_long_side_px: int = 900
    """Optical flow and corner detection need an accuracy of only a pixel or two, so they run on a downscaled image."""
    patch_reference_long_side_px: int = 1600
    """In larger images, which are less sharp per pixel, the samples of a patch are more than one pixel apart."""
    normalized_contrast: int = 36
    """The coarse image's mean absolute deviation after normalisation, in grey levels."""
    contrast_window_px: int = 25
    contrast_floor: float = 4.0
    """In grey levels. Prevents noise in textureless regions from being amplified to the contrast of texture."""

    # Corner detection
    corner_cell_count: int = 900
    min_corner_cell_size_px: int = 6
    """In coarse pixels."""
    min_corner_eigenvalue: float = 2.5e-4
    """The structure tensor's smaller eigenvalue as OpenCV scales it, on the coarse image."""

    # Template alignment
    alignment_iteration_count: int = 3
    alignment_shape_damping: float = 0.01
    """Damps the warp's four linear terms, which a weak corner does not constrain. Relative to the translation terms."""
    noise_cornerness: float = 0.15
    """The cornerness that sensor noise of two grey levels adds to a patch, times the patch's variance. It is
    subtracted, because fixed-pattern noise can be tracked like texture and would indicate a static camera."""
    min_cornerness: float = 0.003
    """Below this a patch is an edge or a gradient, along which it would drift (the aperture problem)."""

    # Global motion
    motion_min_match_count: int = 8
    motion_max_match_count: int = 200
    """More matches are subsampled before RANSAC."""
    motion_inlier_threshold_ratio: float = 0.01
    """Of the image's long side."""
    motion_max_ransac_iterations: int = 500
    motion_area_ratio_range: tuple[float, float] = (0.5, 2.0)
    """An estimate whose determinant is outside this range is replaced by the identity."""
    orb_max_distance_ratio: float = 0.85
    """Lowe's ratio test."""
    orb_max_parallax_ratio: float = 0.05
    """A match's distance from the global motion, relative to the image's long side."""

    # Frame-to-frame tracking
    dissimilarity_median_ratio: float = 6.0
    """Blur raises the dissimilarity of a whole frame and occlusion that of one feature, so the threshold is this
    multiple of the frame's median."""
    dissimilarity_threshold_range: tuple[float, float] = (0.05, 0.3)
    max_position_uncertainty_samples: float = 3.5
    """The translation that would cause the observed dissimilarity."""
    max_alignment_correction_px: float = 2.0
    """In coarse pixels, between the results of optical flow and of alignment."""
    neighbor_retry_survival_ratio: float = 0.75
    """Below this ratio of tracked features, lost ones are retried from the motion of their tracked neighbours."""
    orb_retry_survival_ratio: float = 0.375
    """Below this ratio of tracked features, lost ones are retried from ORB matches."""
    prediction_probe_count: int = 64
    """Constant-velocity prediction is verified by optical flow on this many features."""
    prediction_min_inlier_ratio: float = 0.8
    """Applies both to the features that have a velocity and to the probes that agree with the prediction."""
    prediction_max_residual_samples: float = 0.6
    flow_prewarp_threshold: float = 0.01
    """The source image is warped first if the global motion's linear part differs from the identity by more than
    this."""
    flow_window_px: int = 16
    flow_max_pyramid_level: int = 3
    flow_max_iterations: int = 12
    flow_convergence_px: float = 0.05

    # Template update and redetection
    template_update_dissimilarity: float = 0.15
    """A template is replaced only above this dissimilarity. Earlier updates would let it drift with a slow occluder."""
    template_update_stretch_ratio: float = 1.35
    """A template is also replaced when its warp stretches or compresses it by more than this."""
    redetection_track_ratio: float = 0.93
    """Corners are detected again when the track count falls to this ratio of that after the last detection."""
    max_redetection_interval_frames: int = 10

    # SIFT matching
    sift_photo_pixel_count: int = 1600 * 1200
    sift_sequence_area_ratio: float = 0.5
    """Frames of a sequence are downscaled further: where KLT fails they are blurred or textureless, without fine
    detail."""
    sift_sequence_pixel_count_range: tuple[int, int] = (480 * 320, 960 * 540)
    sift_max_feature_count: int = 6000
    sift_contrast_threshold: float = 0.015
    """Well below OpenCV's default, which detects almost nothing in a low-texture interior."""
    match_epipolar_threshold_px: float = 2.0
    """At the resolution of detection."""
    match_min_inlier_count: int = 18
    match_min_inlier_ratio: float = 0.25
    sequential_neighbor_count: int = 3
    """Each image is matched to this many following images."""
    retrieval_neighbor_count: int = 8
    """Each image is also matched to this many others with the most similar VLAD vectors."""

    # Descriptor search
    vocabulary_word_count: int = 32
    """At most 256: word IDs are stored as bytes."""
    probed_word_count: int = 5
    """A descriptor is compared with those assigned to this many of its nearest words."""
    max_vocabulary_sample_count: int = 20_000
    min_indexed_pair_count: int = 4_000_000
    """Two images with fewer descriptor pairs than this are matched exhaustively."""
    sift_max_distance_ratio: float = 0.82
    """Lowe's ratio test."""

    # Cut detection
    max_blank_sigma_levels: float = 2.0
    """An image with a smaller standard deviation, in 8-bit levels, is not tracked."""
    cut_min_adjacent_track_count: int = 100
    """In both frame pairs adjacent to a cut. Motion blur and flashes, unlike a cut, degrade those pairs too."""
    cut_max_track_ratio: float = 0.5
    """The tracks across a cut, relative to those of the weaker adjacent pair."""
    cut_stationary_threshold_px: float = 0.1
    """A track that moves no more than this is stationary."""
    cut_max_burn_in_track_count: int = 120
    """More stationary tracks than this are the scene of a locked-off shot, not burnt-in text."""
    cut_epipolar_threshold_px: float = 1.0
    """Scaled up for images larger than 1280 pixels."""
    same_scene_min_inlier_count: int = 25
    same_scene_min_inlier_ratio: float = 0.5
    min_lens_switch_log_scale: float = 0.15
    """The change of log(image scale) between two frames, beyond that of the adjacent pairs."""

    # Keyframe selection
    keyframe_min_shared_track_ratio: float = 0.7
    """A keyframe is inserted when only this ratio of the previous keyframe's tracks remains."""
    keyframe_max_displacement_ratio: float = 0.1
    """A keyframe is also inserted when the faster tracks have moved by this ratio of the image's long side."""
    keyframe_displacement_quantile: float = 0.8
    """The quantile of the displacements that represents the faster tracks."""
    min_keyframe_count: int = 24
    max_keyframe_interval_frames: int = 30
    min_link_track_count: int = 40
    """Consecutive frames that have fewer tracks in common form a weak link."""

    # Masking
    max_mask_pixel_count: int = 640 * 360
    """Masks are downscaled to this before dilation."""

    # Validation split
    validation_track_stride: int = 8
    """One track in this many is held out."""
    validation_min_image_track_count: int = 100
    """No track is held out of an image that has fewer."""

    # Motion clustering
    cluster_neighbor_count: int = 6
    cluster_keyframe_span: int = 4
    """Displacements are measured over this many keyframes."""
    cluster_strain_ratios: tuple[float, ...] = (1.5, 2.3, 3.5, 5.0)
    """Relative to the image's median strain. A low threshold splits a rotating object; a high one merges a slow object
    into the static scene."""
    cluster_distance_offset_px: float = 5.0
    """Added to the distance between two tracks, which bounds the strain of very close ones."""
    min_cluster_track_ratio: float = 0.015
    """Of the tracks in the images that observe the cluster."""
    max_cluster_extent_ratio: float = 0.6
    """The standard deviation of a cluster's pixels, relative to that of all tracks."""

    # Manual tracks
    manual_track_sigma_px: float = 1.0
    """The standard deviation of a marker that is placed by eye. Multiplied by the pixel scale."""
