"""The thresholds of surface reconstruction and texturing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MeshingOptions:
    """The face count and the texture size are the user's choice, and are passed separately."""

    # Input points and voxel grid
    min_point_count: int = 500
    bounds_outlier_ratio: float = 0.005  # of the points at each end of each axis, ignored by the bounding box
    bounds_margin_ratio: float = 0.1  # of the longest side of that box
    resolution_per_sqrt_face_count: float = 1.6  # voxels along the longest side, over the square root of the face count
    min_resolution_voxels: int = 96  # along the longest side
    max_voxel_count: int = 16_000_000
    min_density_ratio: float = 0.2  # of a voxel's point density to the median
    min_mean_normal_length: float = 0.5  # in a voxel; inconsistent normals cancel

    # Signed distance field
    narrow_kernel_sigma_voxels: float = 1.1
    wide_kernel_size_voxels: int = 5  # the wide kernel extends the field across holes
    wide_kernel_weight: float = 0.3
    min_support: float = 0.003  # occupancy under the wide kernel, below which the field is undefined

    # Trimming
    min_trim_distance_voxels: float = 1.2  # a face further from the points is kept only if it closes a hole
    max_hole_radius_voxels: float = 4.0
    min_component_area_ratio: float = 0.002  # of the total area

    # Texture
    max_texture_view_count: int = 60
    views_per_face_count: int = 3
    max_texture_view_pixel_count: int = 1920 * 1080
    visibility_pixel_count: int = 320 * 180  # of the buffer for occlusion tests
    occlusion_depth_ratio: float = 0.04  # a face is occluded if it is this fraction of its depth behind another
    color_sigma_gray_levels: float = 25.0  # a view further from the median colour shows a moving object or a highlight
    color_offset_gray_levels: float = 5.0  # stabilises exposure ratios in dark regions
    max_packing_resolution: int = 512  # xatlas leaves one cell between charts, and takes minutes on a fine grid
