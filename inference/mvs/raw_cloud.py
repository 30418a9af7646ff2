"""A point cloud from a network's confident depth, without alignment or consistency checks."""

import numpy as np

from ..common.progress import ProgressCallback, iterate_with_progress
from ..geometry.point_cloud import DEFAULT_MAX_POINT_COUNT, PointCloud, subsample_cloud
from ..media.shot import Shot
from ..reconstruction.estimate import EngineEstimate
from .network_depth import compute_reference_odds, remove_unreliable_depth
from .normal_maps import compute_normal_map
from .options import DepthOptions
from .views import DepthView


def build_raw_cloud(
    shot: Shot, estimate: EngineEstimate, report_progress: ProgressCallback, options: DepthOptions = DepthOptions()
) -> PointCloud:
    view_count = len(estimate.image_ids)
    reference_odds = compute_reference_odds(estimate.depth_maps, options)
    view_clouds = []
    for index, image in enumerate(
        iterate_with_progress(shot.read_images(estimate.image_ids), view_count, report_progress)
    ):
        view = DepthView.from_depth_map(estimate.cameras[index], image, estimate.depth_maps[index])
        has_depth = remove_unreliable_depth(view.depth_map, view.color, np.zeros(0), reference_odds, options).depth > 0
        cloud = PointCloud(
            positions=view.unproject_pixels(has_depth),
            colors=view.color[has_depth],
            confidences=view.depth_map.confidence[has_depth].astype(np.float32),
            normals=compute_normal_map(view)[has_depth],
        )
        view_clouds.append(subsample_cloud(cloud, DEFAULT_MAX_POINT_COUNT // view_count))
    return PointCloud.concatenate(view_clouds)
