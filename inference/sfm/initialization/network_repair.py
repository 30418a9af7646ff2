"""Corrects a network's gross errors with the tracks, before its poses become priors.

A network can return blocks of images that are each consistent, but misplaced against each other, and single images
that are wrong altogether. Both would make every track through them look dynamic. So each image is located by PnP on
the predicted depth of its neighbours, and the images that lie where the network placed them form a block.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ...common.arrays import BoolArray, FloatArray, IntArray, norm, sample_evenly
from ...geometry import rotations
from ...geometry.ransac import estimate_absolute_pose
from ...geometry.similarity import Sim3
from ...reconstruction.estimate import DepthMap, EngineEstimate, sample_network_depths
from ...reconstruction.observations import Observations
from .options import InitializationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _PairMeasurement:
    correction: Sim3
    """Maps the target image's predicted camera and depth to where the tracks place them in the source's world."""
    pivot: FloatArray
    """(3,) The centroid of the target's points, at which corrections are compared and averaged."""
    depth: float
    """The median of the target's points."""
    is_depth_consistent: bool
    """Whether the two depth maps agree up to `correction`."""


def repair_network_estimate(
    estimate: EngineEstimate, observations: Observations, options: InitializationOptions
) -> EngineEstimate:
    """Removes the images that contradict all their neighbours, and aligns the blocks of the others to the largest.

    Returns `estimate` if most of its images are contradicted, which is for the validation to reject.
    """
    pairs = _ImagePairs(estimate, observations, options)
    block_labels, is_outlier = pairs.find_blocks()
    block_count = len(np.unique(block_labels[~is_outlier]))
    logger.info(
        "The network's %d images form %d blocks; images %s contradict all their neighbours",
        len(block_labels),
        block_count,
        estimate.image_ids[is_outlier].tolist(),
    )
    if is_outlier.mean() > options.max_removed_image_ratio:
        return estimate
    is_joined = block_labels == np.bincount(block_labels[~is_outlier]).argmax()
    is_pending = ~is_joined & ~is_outlier
    while is_pending.any():
        link_counts = pairs.covisibility @ is_joined.astype(float)
        if not link_counts[is_pending].any():
            break
        is_in_block = block_labels == block_labels[np.where(is_pending, link_counts, -1).argmax()]
        pairs.align_block(np.flatnonzero(is_joined), np.flatnonzero(is_in_block))
        is_joined |= is_in_block
        is_pending &= ~is_in_block
    kept = np.flatnonzero(~is_outlier)
    depth_maps = [pairs.depth_maps[index] for index in kept]
    return replace(estimate, image_ids=estimate.image_ids[kept], cameras=pairs.cameras[kept], depth_maps=depth_maps)


class _ImagePairs:
    """Compares and aligns the images of an estimate, which are addressed by their index in it."""

    def __init__(self, estimate: EngineEstimate, observations: Observations, options: InitializationOptions) -> None:
        self.cameras = estimate.cameras.copy()
        self.depth_maps = list(estimate.depth_maps)
        self._image_ids = estimate.image_ids
        self._options = options
        depths = sample_network_depths(estimate, observations)
        self._observations, self._depths = observations.select(depths > 0), depths[depths > 0]
        covisibility = self._observations.compute_covisibility()[self._image_ids][:, self._image_ids]
        self.covisibility = sparse.csr_array(covisibility - sparse.diags_array(covisibility.diagonal(), dtype=int))

    def find_blocks(self) -> tuple[IntArray, BoolArray]:
        """Each image's block label, and whether it was compared with other images and agrees with none."""
        image_count = len(self.cameras)
        graph = sparse.lil_array((image_count, image_count), dtype=bool)
        is_compared = np.zeros(image_count, bool)
        for target in range(image_count):
            track_counts = self.covisibility[[target]].toarray()[0]
            for source in np.argsort(-track_counts, kind="stable")[: self._options.block_neighbor_count].tolist():
                if track_counts[source] and (measurement := self._measure_pair(source, target)):
                    is_compared[target] = True
                    if self._is_consistent(measurement):
                        graph[source, target] = True
        _, labels = connected_components(graph, directed=False)
        return labels, is_compared & (np.bincount(labels)[labels] == 1)

    def align_block(self, source_indices: IntArray, target_indices: IntArray) -> None:
        """Applies the mean correction of the most covisible pairs to the targets, unless a pair is consistent."""
        links = self.covisibility[source_indices][:, target_indices].tocoo()
        strongest = np.argsort(-links.data, kind="stable")[: self._options.block_link_count]
        index_pairs = zip(source_indices[links.row[strongest]], target_indices[links.col[strongest]], strict=True)
        measurements = [
            measurement
            for source, target in index_pairs
            if (measurement := self._measure_pair(source, target)) and measurement.is_depth_consistent
        ]
        if not measurements or any(map(self._is_consistent, measurements)):
            return
        correction = _average_corrections(measurements, self._options)
        logger.info(
            "Aligned a block of %d images from %d on with %d image pairs: rotation %.1f deg, scale %.2f",
            len(target_indices),
            self._image_ids[target_indices[0]],
            len(measurements),
            rotations.compute_angle_deg(correction.rotation, np.eye(3)),
            correction.scale,
        )
        self.cameras[target_indices] = correction.transform_cameras(self.cameras[target_indices])
        self._depths[self._observations.get_image_rows(self._image_ids[target_indices])] *= correction.scale
        for index in target_indices:
            depth_map = self.depth_maps[index]
            self.depth_maps[index] = DepthMap(depth_map.depth * correction.scale, depth_map.confidence)

    def _measure_pair(self, source: int, target: int) -> _PairMeasurement | None:
        """None if too few of the shared tracks fit one pose."""
        options, pixels = self._options, self._observations.pixel
        source_rows, target_rows = (
            sample_evenly(rows, options.max_pair_track_count)
            for rows in self._observations.find_correspondences(self._image_ids[source], self._image_ids[target])
        )
        source_camera, target_camera = self.cameras[source], self.cameras[target]
        source_rays = source_camera.intrinsics.unproject(pixels[source_rows])
        points = source_camera.transform_to_world(source_rays * self._depths[source_rows, None])
        rays = target_camera.intrinsics.unproject(pixels[target_rows])
        pose = estimate_absolute_pose(points, rays, np.radians(options.pair_threshold_deg))
        if pose is None or pose.inlier_mask.sum() < options.min_pair_inlier_count:
            return None
        depths = self._depths[target_rows[pose.inlier_mask]]
        transferred_depths = (points[pose.inlier_mask] - pose.center) @ pose.rotation[:, 2]
        log_ratios = np.log(np.maximum(transferred_depths, 1e-9) / depths)
        log_scale = float(np.median(log_ratios))
        rotation, scale = pose.rotation @ target_camera.rotation.T, float(np.exp(log_scale))
        return _PairMeasurement(
            Sim3(rotation, pose.center - scale * rotation @ target_camera.center, scale),
            pivot=target_camera.transform_to_world(rays[pose.inlier_mask] * depths[:, None]).mean(axis=0),
            depth=float(np.median(depths)),
            is_depth_consistent=bool(np.median(np.abs(log_ratios - log_scale)) < options.max_log_depth_error),
        )

    def _is_consistent(self, measurement: _PairMeasurement) -> bool:
        options, correction = self._options, measurement.correction
        offset = norm(correction.transform_points(measurement.pivot) - measurement.pivot)
        return bool(
            measurement.is_depth_consistent
            and rotations.compute_angle_deg(correction.rotation, np.eye(3)) < options.max_pair_rotation_deg
            and offset < options.max_translation_change_ratio * measurement.depth
            and abs(np.log(correction.scale)) < options.max_log_depth_error
        )


def _average_corrections(measurements: list[_PairMeasurement], options: InitializationOptions) -> Sim3:
    """Over those whose rotation is near the medoid's."""
    candidates = np.array([measurement.correction.rotation for measurement in measurements])
    angles_deg = np.array([rotations.compute_angle_deg(candidates, rotation) for rotation in candidates])
    is_inlier = angles_deg[angles_deg.sum(axis=1).argmin()] < options.max_pair_rotation_deg
    inliers = [measurements[index] for index in np.flatnonzero(is_inlier)]
    rotation = rotations.project_to_rotation(candidates[is_inlier].sum(axis=0))
    scale = float(np.median([inlier.correction.scale for inlier in inliers]))
    translations = [
        inlier.correction.transform_points(inlier.pivot) - scale * rotation @ inlier.pivot for inlier in inliers
    ]
    return Sim3(rotation, np.mean(translations, axis=0), scale)
