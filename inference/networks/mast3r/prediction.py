"""MASt3R's outputs, in its input resolution and conventions, and the interface that the SLAM system calls."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor


class ImageEncoding(NamedTuple):
    tokens: Tensor  # (rows, columns, channels)
    global_descriptor: Tensor  # (channels,) for image retrieval


class PairPrediction(NamedTuple):
    """The first axis is the view. Both pointmaps are in the first view's camera frame, in approximate metres."""

    points: Tensor  # (2, height, width, 3)
    confidence: Tensor  # (2, height, width), at least 1
    descriptors: Tensor  # (2, height, width, 24), unit length
    descriptor_confidence: Tensor  # (2, height, width), at least 0


@dataclass(frozen=True)
class TrainingSample:
    """The input of one prompt-tuning step, for a new keyframe. Images are 8-bit RGB, (height, width, 3)."""

    newest_image: Tensor
    previous_image: Tensor
    previous_pointmap: Tensor
    """The previous keyframe's fused pointmap."""
    earlier_images: tuple[Tensor, Tensor] | None
    """Two distinct keyframes before the newest. None until two exist."""


class PairNetwork(Protocol):
    @property
    def device(self) -> torch.device: ...

    def encode_image(self, image: Tensor) -> ImageEncoding:
        """`image` is 8-bit RGB on `device`, (height, width, 3). Height and width are multiples of 16."""

    def predict_pair(self, first: ImageEncoding, second: ImageEncoding) -> PairPrediction: ...

    def update_prompts(self, sample: TrainingSample) -> bool:
        """Returns whether the prompts changed, which invalidates earlier encodings."""
