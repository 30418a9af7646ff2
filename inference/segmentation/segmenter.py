"""Segments frames through the stage cache. torch and the networks are loaded at the first cache miss."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from ..common.arrays import BoolArray, ByteArray, FloatArray, IntArray
from ..common.stage_cache import StageCache, get_file_fingerprints
from ..geometry.sampling import get_image_size, limit_size
from ..media.shot import Shot
from ..networks.weights.catalog import CATALOG, MASK_WEIGHTS_KEY
from .labels import Category, Segmentation
from .options import ComputeBudget, SegmentationOptions

if TYPE_CHECKING:
    from ..networks.devices import Backend, Precision
    from .models import Detector, MattePredictor

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segmenter:
    data_directory: Path
    is_always_used: bool
    """If False, a solve uses it only when its hypotheses about the static set conflict."""
    device: str = "cpu"
    """cpu, cuda:N, xpu:N or mps"""
    precision: "Precision" = "auto"
    cache: StageCache = field(default_factory=StageCache)
    _segmentations: dict[str, Segmentation] = field(default_factory=dict, init=False, repr=False, compare=False)
    """By cache key, so that a solve without a stage cache does not segment a frame twice either."""
    _matte_predictors: dict[int, "MattePredictor"] = field(default_factory=dict, init=False, repr=False, compare=False)
    """By input size."""

    @property
    def cache_key(self) -> object:
        """For the stages that depend on whether the segmenter runs, and on its output."""
        return self.is_always_used, self._network_cache_key

    def get_budget(self, options: SegmentationOptions) -> ComputeBudget:
        return options.cpu_budget if self.device == "cpu" else options.gpu_budget

    def segment_frames(
        self, shot: Shot, image_ids: IntArray | Sequence[int], options: SegmentationOptions
    ) -> Iterator[Segmentation]:
        """For ascending `image_ids`. Nothing is decoded after the last frame that the cache lacks."""

        def decode_images() -> Iterator[tuple[int, ByteArray]]:
            yield from zip(image_ids, shot.read_images(image_ids), strict=True)

        def segment_frame(image_id: int) -> Segmentation:
            image = next(image for decoded_id, image in decoded_images if decoded_id == image_id)
            return self.segment_image(image, options, shot.pixel_aspect)

        decoded_images = decode_images()
        for image_id in image_ids:
            frame_key = shot.slice_frames(image_id, image_id + 1).cache_key
            key = repr(("segmentation", frame_key, shot.pixel_aspect, self._network_cache_key, options))
            if key not in self._segmentations:
                self._segmentations[key] = self.cache.get_or_compute(key, partial(segment_frame, image_id))
            yield self._segmentations[key]

    def segment_image(self, image: ByteArray, options: SegmentationOptions, pixel_aspect: float = 1.0) -> Segmentation:
        """`image` is upright 8-bit sRGB (height, width, 3)."""
        budget = self.get_budget(options)
        display_size = get_image_size(image) * [pixel_aspect, 1.0]
        input_size = np.round(display_size * np.sqrt(budget.detector_pixel_count / display_size.prod())).astype(int)
        detections = self._detector.detect_objects(image, input_size, options.min_detection_probability)
        size = limit_size(get_image_size(image), options.label_pixel_count)
        has_mattes = detections.total_area_ratio > budget.min_matting_area_ratio
        if has_mattes:
            regions = self._get_matte_predictor(budget.matting_size_px).predict_mattes(image, detections.boxes, size)
        else:
            regions = [_rasterize_box(box, size) for box in detections.boxes]
        labels = np.zeros(size[::-1], np.uint8)
        for index in np.argsort(detections.categories):
            labels[regions[index]] = detections.categories[index]
        diameter_px = 2 * round(options.dilation_ratio * size.max()) + 1
        labels = cv2.dilate(labels, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter_px, diameter_px)))
        logger.debug(
            "Detected %d people, %d animals and %d vehicles; their boxes cover %.3f of the image (mattes above %.3f)",
            detections.count_category(Category.PERSON),
            detections.count_category(Category.ANIMAL),
            detections.count_category(Category.VEHICLE),
            detections.total_area_ratio,
            budget.min_matting_area_ratio,
        )
        return Segmentation(detections, labels, has_mattes)

    @cached_property
    def backend(self) -> "Backend":
        from ..networks.devices import select_backend

        backend = select_backend(self.device, self.precision)
        backend.configure_device()
        return backend

    @cached_property
    def _network_cache_key(self) -> object:
        paths = CATALOG[MASK_WEIGHTS_KEY].get_paths(self.data_directory)
        return self.device, self.precision, get_file_fingerprints(paths)

    @cached_property
    def _detector(self) -> "Detector":
        from .models import Detector

        return Detector(self.data_directory, self.backend)

    def _get_matte_predictor(self, input_size_px: int) -> "MattePredictor":
        from .models import MattePredictor

        if input_size_px not in self._matte_predictors:
            self._matte_predictors[input_size_px] = MattePredictor(self.data_directory, self.backend, input_size_px)
        return self._matte_predictors[input_size_px]


def _rasterize_box(box: FloatArray, size: IntArray) -> BoolArray:
    left, top = np.floor(box[:2] * size).astype(int)
    right, bottom = np.ceil(box[2:] * size).astype(int)
    region = np.zeros(size[::-1], bool)
    region[top:bottom, left:right] = True
    return region
