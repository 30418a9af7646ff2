"""Estimates the world frame of a solve: +Z against gravity, the floor at z = 0, the walls along X and Y, in metres."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...common.arrays import FloatArray, norm, normalize
from ...common.diagnostics import Diagnostic, DiagnosticCode, Severity
from ...geometry.cameras import Cameras
from ...geometry.point_cloud import PointCloud
from ...geometry.point_normals import estimate_missing_normals
from ...geometry.similarity import Sim3
from .floor import find_floor_points
from .manhattan import estimate_manhattan_heading
from .options import AlignmentOptions
from .planes import find_planes
from .up_cues import build_line_cues, build_path_cues, build_plane_cues, build_roll_cues
from .up_posterior import DirectionCue, estimate_up
from .vanishing_points import VanishingPoint

logger = logging.getLogger(__name__)

Z_UP_FROM_OPENCV = Sim3(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), np.zeros(3), 1.0)
"""An axis permutation, after which a camera with the identity rotation is level and looks along +Y."""


@dataclass(frozen=True)
class WorldAlignment:
    world_from_solve: Sim3
    scale_source: Diagnostic
    has_floor: bool = True
    diagnostics: Sequence[Diagnostic] = ()
    up_sigma_deg: float | None = None
    """None if the up direction was not estimated."""


def align_to_gravity(
    cameras: Cameras,
    cloud: PointCloud,
    has_depth: bool,
    gps_from_solve: Sim3 | None = None,
    sparse_cloud: PointCloud | None = None,
    vanishing_points: Sequence[VanishingPoint] = (),
    log_focal_sigma: float = 0.0,
    options: AlignmentOptions = AlignmentOptions(),
) -> WorldAlignment:
    """Puts the first camera above the origin, looking as nearly along +Y as the walls allow.

    `gps_from_solve` maps to east, north and up coordinates in metres.
    `sparse_cloud` is searched for walls if `cloud`, which may be noisier, shows none.
    """
    cloud = _sample_cloud(cloud, options)
    mean_center = cameras.center.mean(axis=0)
    scene_distance = float(np.median(norm(cloud.positions - cameras.center[len(cameras) // 2]))) if len(cloud) else 1.0
    plane_thickness = options.plane_thickness_ratio * scene_distance
    has_surfaces = has_depth and len(cloud) > options.min_surface_point_count

    optical_axis = cameras.rotation[len(cameras) // 2, :, 2]
    cues = list(build_roll_cues(cameras.rotation, options))
    cues += build_line_cues(vanishing_points, optical_axis, log_focal_sigma, options)
    if has_depth:
        cues += build_path_cues(cameras.center, scene_distance, options)
    if has_surfaces:
        cloud = estimate_missing_normals(cloud, cameras.center)
        cues += build_plane_cues(find_planes(cloud, plane_thickness, options), options)
    if gps_from_solve:
        cues.append(DirectionCue("GPS", gps_from_solve.rotation[2], np.zeros((3, 3)), options.gps_cue, is_signed=True))
    up_estimate = estimate_up(cues, cameras.rotation, options)
    up = up_estimate.direction
    # tan(pitch) is inversely proportional to the focal length.
    pitch_sigma_rad = log_focal_sigma * abs(up @ optical_axis) * norm(np.cross(up, optical_axis))
    up_sigma_deg = float(np.hypot(up_estimate.sigma_deg, np.degrees(pitch_sigma_rad)))

    floor_center = None
    if has_surfaces:
        points, normals = cloud.positions.astype(float), cloud.normals.astype(float)
        floor_points = find_floor_points(points, normals, up, mean_center, plane_thickness, options)
        floor_center = None if floor_points is None else floor_points.mean(axis=0)

    if gps_from_solve:
        scale = gps_from_solve.scale
        scale_source = Diagnostic(DiagnosticCode.SCALE_FROM_GPS, Severity.INFO)
    elif floor_center is not None:
        scale = options.camera_height_m / float((mean_center - floor_center) @ up)
        values = {"camera_height_m": options.camera_height_m}
        scale_source = Diagnostic(DiagnosticCode.SCALE_FROM_CAMERA_HEIGHT, Severity.INFO, values=values)
    else:
        has_distances = has_depth or np.ptp(cameras.center, axis=0).any()
        scale = options.default_scene_distance_m / scene_distance if has_distances else 1.0
        scale_source = Diagnostic(DiagnosticCode.SCALE_ARBITRARY, Severity.INFO)

    logger.info("Scale: %.4g m per solver unit (%s)", scale, scale_source.code)

    wall_clouds = []
    if has_depth:
        wall_clouds = [cloud, _sample_cloud(sparse_cloud, options)] if sparse_cloud else [cloud]
    right = _estimate_right_axis(cameras, up, wall_clouds, plane_thickness, options)
    rotation = np.array([right, np.cross(up, right), up])
    floor_height = up @ mean_center - options.camera_height_m / scale if floor_center is None else up @ floor_center
    translation = -scale * np.append(rotation[:2] @ cameras.center[0], floor_height)
    return WorldAlignment(
        Sim3(rotation, translation, scale), scale_source, has_floor=floor_center is not None, up_sigma_deg=up_sigma_deg
    )


def _sample_cloud(cloud: PointCloud, options: AlignmentOptions) -> PointCloud:
    sample_count = min(len(cloud), options.max_sample_point_count)
    return cloud[np.random.default_rng(0).choice(len(cloud), sample_count, replace=False)]


def _estimate_right_axis(
    cameras: Cameras, up: FloatArray, clouds: Sequence[PointCloud], plane_thickness: float, options: AlignmentOptions
) -> FloatArray:
    """The world's +X: the first camera's x axis, rotated onto the walls of the first of `clouds` that has any."""
    # Unlike the optical axis, the x axis also defines a heading for a camera that looks straight down.
    camera_right = cameras.rotation[0, :, 0] + 1e-3 * cameras.rotation[0, :, 1]
    right = normalize(camera_right - up * (camera_right @ up))
    for cloud in filter(len, clouds):
        wall_axis = estimate_manhattan_heading(
            right, up, estimate_missing_normals(cloud, cameras.center), plane_thickness, options
        )
        if wall_axis is not None:
            return wall_axis
    logger.info("Heading from the first camera, since no orthogonal walls were found")
    return right
