"""Point clouds from the SLAM keyframes: the cloud of a raw solve, and the gravity-aligned viewport preview."""

import numpy as np

from ...common.arrays import BoolArray, FloatArray, norm
from ...formats.preview import Preview
from ...geometry.cameras import Cameras
from ...geometry.point_cloud import PointCloud
from ...geometry.similarity import Sim3
from ...mvs.normal_maps import compute_grid_normals
from ...sfm.alignment.gravity import align_to_gravity
from ...slam import sim3
from ...slam.keyframes import Keyframe
from ...slam.options import SlamOptions
from ..letterbox import Letterbox


def build_keyframe_cloud(
    keyframes: list[Keyframe], letterbox: Letterbox, max_point_count: int, options: SlamOptions
) -> PointCloud:
    stride = int(np.ceil(np.sqrt(len(keyframes) * letterbox.content_size.prod() / max_point_count)))
    clouds = []
    for keyframe in keyframes:
        points, colors, confidence = (
            letterbox.crop_padding(canvas)[::stride, ::stride]
            for canvas in (keyframe.points, keyframe.image, keyframe.confidence)
        )
        is_confident = _select_confident_pixels(confidence, options.min_point_confidence)
        normals = compute_grid_normals(points.astype(np.float32)) @ sim3.get_rotation(keyframe.world_from_camera).T
        cloud = PointCloud(
            positions=sim3.transform_points(keyframe.world_from_camera, points[is_confident]).astype(np.float32),
            colors=colors[is_confident],
            confidences=1 - 1 / confidence[is_confident].astype(np.float32),
            normals=normals[is_confident].astype(np.float32),
        )
        clouds.append(cloud)
    return PointCloud.concatenate(clouds)


def _select_confident_pixels(confidence: FloatArray, min_confidence: float) -> BoolArray:
    """Selects at least half of the pixels, so that a keyframe with low confidence throughout still contributes."""
    return confidence >= min(min_confidence, float(np.median(confidence)))


class PreviewBuilder:
    _scene_from_world: Sim3

    def __init__(self, letterbox: Letterbox, options: SlamOptions) -> None:
        self._letterbox = letterbox
        self._options = options
        self._keyframe_count_at_alignment = 0

    def build_preview(self, keyframes: list[Keyframe], cameras: Cameras, frame_count: int) -> Preview:
        cloud = build_keyframe_cloud(keyframes, self._letterbox, self._options.max_preview_point_count, self._options)
        # Gravity is re-estimated only when the keyframe count has doubled, which keeps the viewport stable.
        if len(keyframes) >= 2 * self._keyframe_count_at_alignment:
            self._scene_from_world = align_to_gravity(cameras, cloud, has_depth=True).world_from_solve
            self._keyframe_count_at_alignment = len(keyframes)
        camera = cameras[len(cameras) - 1]
        scene_distance = np.median(norm(cloud.positions[::50] - camera.center))
        frustum_depth = self._options.preview_frustum_depth_ratio * scene_distance
        corner_pixels = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * camera.intrinsics.size
        frustum = camera.center + np.vstack([np.zeros(3), camera.compute_world_rays(corner_pixels) * frustum_depth])
        return Preview(
            frame_count,
            camera_path=self._transform_to_scene(cameras.center),
            frustum=self._transform_to_scene(frustum),
            points=self._transform_to_scene(cloud.positions),
            colors=cloud.colors,
        )

    def _transform_to_scene(self, points: FloatArray) -> FloatArray:
        return self._scene_from_world.transform_points(points).astype(np.float32)
