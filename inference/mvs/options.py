"""The thresholds of depth estimation and of fusion."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DepthOptions:
    """Pixel units refer to the resolution at which each step runs. Grey levels are 8-bit."""

    # View selection
    min_view_count: int = 8
    max_view_count: int = 150
    view_baseline_ratio: float = 0.2  # translation over scene depth that starts a new reference view
    view_rotation_ratio: float = 0.3  # rotation over field of view that starts a new reference view
    source_sample_track_count: int = 150  # tracks on which covisibility and triangulation angles are measured
    source_angles_deg: tuple[float, ...] = (1.0, 2.0, 6.0, 6.0)  # target triangulation angle of each source view
    same_side_score_ratio: float = 0.3  # score factor for a source view on the same side as the previous one

    # Input
    max_view_pixel_count: int = 960 * 540
    min_anchor_track_count: int = 10  # for an image to take part in stereo
    foreground_depth_quantile: float = 0.2  # scene depth for view spacing; the foreground has the most parallax

    # Reliability of network depth. Odds are a network's confidence less 1; ratios refer to the shot's reference odds.
    network_reference_quantile: float = 0.9  # of the odds of all depth maps
    min_network_odds: float = 1.0
    min_network_odds_ratio: float = 0.25  # applies where it is the lower limit, in a shot of low confidence throughout
    min_sky_colored_odds_ratio: float = 0.4  # for a uniform blue or white region at the top to be a surface
    max_sky_colored_depth_ratio: float = 1.5  # for the same, over the depth of the far tracks
    far_track_depth_quantile: float = 0.98

    # Alignment of network depth to the tracks
    alignment_node_count: int = 9  # along each side of the correction grid
    alignment_curvature_weight: float = 0.7  # of a second difference of the nodes, relative to one track
    alignment_slope_weight: float = 0.05  # of a first difference
    alignment_offset_weight: float = 1e-3  # of a node's value
    alignment_log_depth_sigma: float = 0.02  # scale of the Cauchy loss
    alignment_iteration_count: int = 5

    # Plane sweep and semi-global matching
    sweep_max_pixel_count: int = 256 * 144
    sweep_near_quantile: float = 0.98  # of the tracks' inverse depths
    sweep_near_margin_ratio: float = 1.4  # inverse depth of the nearest plane over that quantile
    sweep_min_plane_index: int = 8  # of a usable match, from infinity; a fifth of a plane is then 2.5% of the depth
    sweep_plane_count: int = 64
    sweep_window_px: int = 5
    sweep_noise_variance: float = 0.5  # grey levels squared; downscaling has averaged out most of the noise
    sweep_out_of_view_cost: float = 0.7  # costs are 1 - ZNCC
    sweep_max_match_cost: float = 0.6
    sweep_min_cost_margin: float = 0.1  # of a match, below the mean cost of all planes
    sweep_prior_cost: float = 0.06  # maximum cost of deviating from the depth interpolated between tracks
    sweep_prior_plane_count: int = 6  # deviation at which that maximum is reached
    sgm_step_penalty: float = 0.12  # P1, for a change of one plane
    sgm_jump_penalty: float = 2.5  # P2, for a larger change
    sgm_edge_gray_levels: float = 12.0  # P2 is halved across an edge of this contrast

    # Refinement by optical flow, and upsampling
    filled_depth_confidence: float = 0.25  # of depth from the sweep or a fitted plane; optical flow gives more
    max_epipolar_error_px: float = 0.7
    min_zncc: float = 0.6
    zncc_window_px: int = 7
    zncc_noise_variance: float = 2.0  # grey levels squared; keeps textureless regions from correlating by chance
    max_edge_contrast_ratio: int = 10  # contrast within 9x9 px over that within 3x3 px
    match_sigma_px: float = 0.25
    max_deviation_sigmas: float = 2.5  # of a source's measurement from the most precise one
    max_depth_sigma_ratio: float = 0.03  # standard deviation over depth
    min_refined_coverage_ratio: float = 0.3  # of a coarse pixel, for refined depth to replace the sweep's
    max_interpolation_depth_ratio: float = 0.03  # relative depth difference up to which upsampling interpolates
    discontinuity_depth_ratio: float = 0.15  # relative depth range within 3x3 coarse pixels that marks a discontinuity

    # Planar fill and sky detection
    fill_max_gradients: tuple[float, ...] = (10.0, 5.0)  # grey levels over 3 px; pass 2 splits regions at faint edges
    fill_boundary_px: int = 3  # width of the band around a region that supports its plane
    fill_min_pixel_count: int = 40  # without depth in a region
    fill_min_inlier_count: int = 20
    fill_min_inlier_ratio: float = 0.4
    fill_min_hull_coverage_ratio: float = 0.6  # of a region, inside the convex hull of the inliers
    fill_inlier_depth_ratio: float = 0.025  # inlier threshold on the relative depth error
    fill_hypothesis_count: int = 100
    fill_max_sample_count: int = 400  # pixels on which a hypothesis is scored
    sky_min_blue_excess: int = 20  # grey levels of blue over red
    sky_min_white_level: int = 235  # of the darkest channel, for an overexposed sky
    sky_max_matched_ratio: float = 0.5  # of a region's pixels, matched at a finite depth

    # Masking of moving objects
    mask_cell_count: int = 96  # of the voting grid, along the long side
    mask_neighbor_count: int = 5  # nearest tracks that vote on a cell
    mask_max_distance_ratio: float = 0.1  # of the long side; a dynamic track further from a cell has no vote
    mask_dilation_ratio: float = 0.01  # of the long side: half a matching window, which a moving object corrupts


@dataclass(frozen=True)
class FusionOptions:
    """A field that ends in `depth_ratio` or `error_ratio` is a depth difference over the depth."""

    # Neighbour selection
    neighbor_count: int = 6
    neighbor_candidate_count: int = 36  # nearest cameras, which are then ranked by overlap
    overlap_sample_count: int = 300  # points on which overlap is measured

    # Consistency between views
    max_depth_error_ratio: float = 0.025  # beyond it, views see different surfaces, such as a moving object and the set
    duplicate_depth_ratio: float = 0.1  # a point less far behind another view's surface duplicates it
    min_single_view_confidence: float = 0.3  # for a stereo point that no other view confirms

    # Depth discontinuities
    flying_pixel_depth_ratio: float = 0.1  # relative depth range within 3x3 px that marks points between two surfaces
    fattening_depth_ratio: float = 0.15  # relative depth step on whose near side a band is removed
    fattening_window_px: int = 7
