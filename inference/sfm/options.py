"""The thresholds of the sparse cloud."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SparseCloudOptions:
    min_triangulated_ratio: float = 0.05
    """The fraction of inliers that must be well triangulated for the cloud to have depth."""
    max_relative_distance: float = 4.0
    """With too little parallax, a point is at most this many harmonic mean distances from the camera."""
    sphere_radius: float = 10.0
    """Points without depth, such as a tripod solve's, are placed on a sphere of this radius in solver units."""
    occlusion_sample_image_count: int = 60
    """The number of images in which occlusion is tested."""
    border_margin_ratio: float = 0.08
    """Tracks start only at some distance from the image border, so this margin of the image size is not tested."""
    max_occluded_ratio: float = 0.2
    """The fraction of the images with the point in view that may lack its track. A locked-off shot allows none."""
    min_kept_track_ratio: float = 0.2
    """The fraction of tracks, the least occluded, that is kept in any case."""
