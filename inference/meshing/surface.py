"""Surface reconstruction from oriented points by implicit moving least squares (IMLS) on a voxel grid.

Marching cubes extracts the zero level set of the signed distance field, which is then trimmed and decimated.
"""

import logging

import fast_simplification
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from ..common.arrays import FloatArray, dot, norm, normalize, sum_rows_by_group
from ..common.errors import SetSolveError
from ..common.parallel import map_in_threads
from ..common.progress import ProgressCallback
from ..geometry.point_cloud import PointCloud
from ..geometry.point_normals import estimate_missing_normals
from .mesh import Mesh
from .options import MeshingOptions

logger = logging.getLogger(__name__)


def reconstruct_surface(
    cloud: PointCloud,
    camera_centers: FloatArray,
    max_face_count: int,
    report_progress: ProgressCallback,
    options: MeshingOptions,
) -> Mesh:
    if len(cloud) < options.min_point_count:
        raise SetSolveError(
            f"The cloud has {len(cloud)} points, and a proxy needs at least {options.min_point_count}. "
            "Solve with the dense cloud."
        )
    inliers, longest_side = _crop_outliers(cloud, options)
    origin, voxels_per_unit = _fit_voxel_grid(inliers.positions, longest_side, max_face_count, options)
    # Until the return, positions are in voxels from the grid's corner.
    samples = _downsample_to_voxels(inliers, camera_centers, origin, voxels_per_unit, options)
    logger.info(
        "Meshing %d of %d points (the rest are out of bounds) as %d voxel samples",
        len(inliers),
        len(cloud),
        len(samples),
    )
    report_progress(0.15)
    isosurface = _extract_isosurface(samples, options)
    report_progress(0.7)
    mesh = None if isosurface is None else _trim_mesh(isosurface, samples.positions, options)
    if mesh is None or not len(mesh.faces):
        raise SetSolveError(
            f"The cloud's {len(cloud)} points are too scattered to define a surface. Solve with the dense cloud."
        )
    if len(mesh.faces) > max_face_count:
        logger.info("Decimating from %d to %d faces", len(mesh.faces), max_face_count)
        mesh = Mesh(*fast_simplification.simplify(mesh.vertices, mesh.faces, target_count=max_face_count))
    mesh = mesh.select_faces(mesh.compute_face_areas() > 1e-9)
    return Mesh(mesh.vertices / voxels_per_unit + origin, mesh.faces)


def _crop_outliers(cloud: PointCloud, options: MeshingOptions) -> tuple[PointCloud, float]:
    """The points within a margin of a robust bounding box, and the longest side of that box."""
    lower, upper = np.quantile(
        cloud.positions, [options.bounds_outlier_ratio, 1 - options.bounds_outlier_ratio], axis=0
    )
    longest_side = float((upper - lower).max())
    half_extent = (upper - lower) / 2 + options.bounds_margin_ratio * longest_side
    is_inside = (np.abs(cloud.positions - (lower + upper) / 2) < half_extent).all(axis=1)
    return cloud[np.flatnonzero(is_inside)], longest_side


def _fit_voxel_grid(
    positions: FloatArray, longest_side: float, max_face_count: int, options: MeshingOptions
) -> tuple[FloatArray, float]:
    """The grid's corner in world space, and its voxels per world unit."""
    lower, upper = positions.min(axis=0), positions.max(axis=0)
    padding_voxels = 2 * options.wide_kernel_size_voxels
    resolution_voxels = max(
        options.resolution_per_sqrt_face_count * np.sqrt(max_face_count), options.min_resolution_voxels
    )
    voxels_per_unit = resolution_voxels / longest_side
    while np.prod((upper - lower) * voxels_per_unit + 2 * padding_voxels) > options.max_voxel_count:
        voxels_per_unit *= 0.95
    logger.info(
        "Voxel size %.4g: %.0f voxels along the longest side (%.0f requested for %d faces; grid limit %d voxels)",
        1 / voxels_per_unit,
        voxels_per_unit * longest_side,
        resolution_voxels,
        max_face_count,
        options.max_voxel_count,
    )
    return lower - padding_voxels / voxels_per_unit, voxels_per_unit


def _downsample_to_voxels(
    cloud: PointCloud, camera_centers: FloatArray, origin: FloatArray, voxels_per_unit: float, options: MeshingOptions
) -> PointCloud:
    """One oriented sample per occupied voxel, in grid coordinates.

    Its confidence is the voxel's point density, compensated for camera distance. Outliers lie in nearly empty voxels.
    """
    grid_positions = (cloud.positions - origin) * voxels_per_unit
    grid_centers = (camera_centers - origin) * voxels_per_unit
    voxel_keys = np.round(grid_positions).astype(np.int64) @ [1, 1 << 20, 1 << 40]
    _, voxel_indices, point_counts = np.unique(voxel_keys, return_inverse=True, return_counts=True)
    positions = sum_rows_by_group(voxel_indices, grid_positions, len(point_counts)) / point_counts[:, None]
    mean_normals = sum_rows_by_group(voxel_indices, cloud.normals, len(point_counts)) / point_counts[:, None]
    camera_distances, _ = KDTree(grid_centers).query(positions)
    densities = np.bincount(voxel_indices, cloud.confidences) * camera_distances**2
    median_density = np.quantile(densities, 0.5, weights=point_counts, method="inverted_cdf")
    density_ratios = np.minimum(densities / median_density, 1)
    samples = PointCloud(positions, np.zeros(positions.shape, np.uint8), density_ratios, normalize(mean_normals))
    if not mean_normals.any():
        return estimate_missing_normals(samples, grid_centers)
    is_inlier = (norm(mean_normals) > options.min_mean_normal_length) & (density_ratios > options.min_density_ratio)
    return samples[np.flatnonzero(is_inlier)]


def _extract_isosurface(samples: PointCloud, options: MeshingOptions) -> Mesh | None:
    """The zero level set of the kernel-weighted sum of n . (x - p) over the samples p with normals n, if it exists.

    The sum is linear in n and in n . p, so it takes four convolutions.
    """
    voxels = tuple(np.round(samples.positions).astype(int).T)
    shape = [int(coordinates.max()) + 2 * options.wide_kernel_size_voxels for coordinates in voxels]

    def splat_values(values: FloatArray) -> FloatArray:
        grid = np.zeros(shape, np.float32)
        grid[voxels] = values * samples.confidences
        return grid

    def apply_wide_kernel(grid: FloatArray) -> FloatArray:
        size = options.wide_kernel_size_voxels
        return ndimage.uniform_filter(ndimage.uniform_filter(grid, size), size + 2)

    def convolve_values(values: FloatArray) -> FloatArray:
        grid = splat_values(values)
        wide = apply_wide_kernel(grid)
        narrow = ndimage.gaussian_filter(grid, options.narrow_kernel_sigma_voxels, truncate=2.5)
        return narrow + options.wide_kernel_weight * wide

    plane_offsets = dot(samples.normals, samples.positions)
    *normal_fields, offset_field = map_in_threads(convolve_values, [*samples.normals.T, plane_offsets])
    axes = np.indices(shape, np.float32, sparse=True)
    signed_distance = sum(field * axis for field, axis in zip(normal_fields, axes, strict=True)) - offset_field
    support = apply_wide_kernel(splat_values(1 / samples.confidences))
    signed_distance /= np.maximum(support, options.min_support)
    try:
        vertices, faces, _, _ = marching_cubes(
            signed_distance, 0.0, mask=support > options.min_support, allow_degenerate=True
        )
    except (RuntimeError, ValueError):  # The field has no zero crossing.
        return None
    return Mesh(vertices, faces)


def _trim_mesh(mesh: Mesh, sample_positions: FloatArray, options: MeshingOptions) -> Mesh:
    """Removes extrapolated faces, except those that close a small hole, and then small connected components."""
    tree = KDTree(sample_positions)
    # Far from the cameras, and in a sparse cloud, the samples are more than a voxel apart.
    sample_spacings = tree.query(sample_positions, 5, workers=-1)[0][:, -1]
    trim_distances = np.clip(sample_spacings, options.min_trim_distance_voxels, options.max_hole_radius_voxels / 2)
    centroids = mesh.triangles.mean(axis=1)
    distances, nearest = tree.query(centroids, distance_upper_bound=options.max_hole_radius_voxels, workers=-1)
    # Beyond the upper bound, the distance is infinite and the index is one past the last sample.
    is_extrapolated = distances > np.append(trim_distances, 0)[nearest]
    patch_labels = mesh.label_components(is_extrapolated)
    open_patch_labels = patch_labels[is_extrapolated & (np.isinf(distances) | mesh.find_boundary_faces())]
    trimmed = mesh.select_faces(~is_extrapolated | ~np.isin(patch_labels, open_patch_labels))

    component_labels = trimmed.label_components(np.ones(len(trimmed.faces), bool))
    areas = trimmed.compute_face_areas()
    component_areas = np.bincount(component_labels, areas)
    is_in_large_component = component_areas[component_labels] > options.min_component_area_ratio * areas.sum()
    logger.info(
        "Of %d isosurface faces, removed %d that are extrapolated and %d in components under %g of the area",
        len(mesh.faces),
        len(mesh.faces) - len(trimmed.faces),
        np.count_nonzero(~is_in_large_component),
        options.min_component_area_ratio,
    )
    return trimmed.select_faces(is_in_large_component)
