"""Runs the network and the matcher on an image pair, and converts the matches to pose-graph edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..common.arrays import ByteArray, FloatArray, IntArray
from ..geometry.similarity import estimate_sim3_from_points
from ..networks.cuda_graph import CudaGraphFunction
from ..networks.mast3r.prediction import ImageEncoding, PairNetwork
from ..networks.retry import NonFiniteOutputError
from .keyframes import Keyframe
from .matching import get_sample_indices, match_pointmaps
from .options import SlamOptions
from .pose_graph import Edge
from .residual_models import ResidualModel


@dataclass(frozen=True)
class Pointmap:
    points: Tensor  # (height, width, 3)
    confidence: Tensor  # (height, width)


@dataclass(frozen=True)
class MatchedPair:
    """Matches of the target image's sample pixels in the source image. Both pointmaps are in the source's camera."""

    source_pointmap: Pointmap
    target_pointmap: Pointmap
    source_pixel_indices: Tensor  # (samples,)
    weights: Tensor  # (samples,) 0 for a rejected match
    match_ratio: float
    """The ratio of target samples with an accepted match."""
    coverage_ratio: float
    """The ratio of the source image that contains a match."""

    def to_edge(self, source_index: int, target_index: int, target_from_source: FloatArray) -> Edge:
        pixel_indices = self.source_pixel_indices.int().cpu().numpy()
        return Edge(source_index, target_index, pixel_indices, self.weights.cpu().numpy(), target_from_source)


class PairMatcher:
    def __init__(
        self, network: PairNetwork, residual_model: ResidualModel, image_shape: tuple[int, int], options: SlamOptions
    ) -> None:
        self._network = network
        self._residual_model = residual_model
        self._match_pointmaps = CudaGraphFunction(partial(match_pointmaps, options=options))
        self.sample_indices = get_sample_indices(*image_shape, network.device, options)
        self.host_sample_indices: IntArray = self.sample_indices.cpu().numpy()

    def upload_image(self, image: ByteArray) -> Tensor:
        return torch.from_numpy(image).to(self._network.device)

    def encode_image(self, image: ByteArray) -> ImageEncoding:
        return self._network.encode_image(self.upload_image(image))

    def match_pair(
        self, source: ImageEncoding, target: ImageEncoding, initial_indices: Tensor | None = None
    ) -> MatchedPair:
        """`initial_indices` are the source pixels at which the search starts. The default is the identity mapping."""
        prediction = self._network.predict_pair(source, target)
        if initial_indices is None:
            initial_indices = self.sample_indices
        matches = self._match_pointmaps(
            prediction.points, prediction.descriptors, prediction.descriptor_confidence, initial_indices
        )
        match_ratio, coverage_ratio = matches.ratios.tolist()
        if np.isnan(match_ratio):
            raise NonFiniteOutputError
        source_points = self._residual_model.constrain_pointmap(prediction.points[0])
        return MatchedPair(
            source_pointmap=Pointmap(source_points, prediction.confidence[0]),
            target_pointmap=Pointmap(prediction.points[1], prediction.confidence[1]),
            source_pixel_indices=matches.pixel_indices,
            weights=matches.weights,
            match_ratio=match_ratio,
            coverage_ratio=coverage_ratio,
        )

    def initialize_edge(
        self, pair: MatchedPair, source_index: int, target_index: int, keyframes: Sequence[Keyframe]
    ) -> Edge:
        """Estimates the relative pose in closed form, so that it is independent of the keyframes' drifted poses."""
        edge = pair.to_edge(source_index, target_index, np.eye(4))
        is_accepted = edge.weights > 0
        source_points = keyframes[source_index].get_points(edge.source_pixel_indices[is_accepted])
        target_points = keyframes[target_index].get_points(self.host_sample_indices[is_accepted])
        transform = estimate_sim3_from_points(source_points.astype(float), target_points.astype(float))
        edge.target_from_source[:3, :3] = (transform.scale or 1.0) * transform.rotation
        edge.target_from_source[:3, 3] = transform.translation
        return edge
