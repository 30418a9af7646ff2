"""DETR (Carion et al. 2020) and SAM 2.1 (Ravi et al. 2024) through transformers, from local files only.

transformers' image processors need torchvision, so the pre- and post-processing is done here.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig, Sam2Config, Sam2Model
from transformers.utils.logging import disable_progress_bar

from ..common.arrays import BoolArray, ByteArray, FloatArray, IntArray
from ..common.errors import SetSolveError
from ..geometry.sampling import resize_image
from ..networks.devices import Backend, is_out_of_memory
from ..networks.weights.catalog import DETR_CHECKPOINT, DETR_CONFIG, SAM_CHECKPOINT, SAM_CONFIG
from .labels import Category, Detections

logger = logging.getLogger(__name__)

_COCO_CLASS_NAMES = {
    Category.VEHICLE: ("bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat"),
    Category.ANIMAL: ("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"),
    Category.PERSON: ("person",),
}
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STD = np.array([0.229, 0.224, 0.225], np.float32)
_SAM_FEATURE_STRIDES = (4, 8, 16)
_SAM_PROMPT_BATCH_SIZE = 8  # Each prompt holds a copy of the image's feature maps.
_TIMM_BACKBONE_PATTERN = re.compile(
    r"(?P<prefix>.*\.conv_encoder\.model)\.(?:layer(?P<stage>\d)\.(?P<block>\d+)\.)?"
    r"(?P<module>conv|bn|downsample\.)(?P<index>\d)\.(?P<parameter>\w+)"
)
_UNUSED_TENSOR_SUFFIX = ".num_batches_tracked"  # DETR's batch normalisation is frozen.
_REMEDY = "Run `setsolve download masks` again, or set the automatic masks to off."


class Detector:
    def __init__(self, data_directory: Path, backend: Backend) -> None:
        def build_config(values: dict[str, Any]) -> Any:
            # The published configuration names timm's ResNet-50. That of transformers has the same layers.
            values.pop("backbone")
            return DetrConfig(**values, backbone_config=ResNetConfig(out_features=["stage4"]))

        self._backend = backend
        self._model = _load_model(
            DetrForObjectDetection,
            build_config,
            DETR_CONFIG.get_path(data_directory),
            DETR_CHECKPOINT.get_path(data_directory),
            backend,
        )

    def detect_objects(self, image: ByteArray, input_size: IntArray, min_probability: float) -> Detections:
        with _run_inference(self._backend):
            output = self._model(pixel_values=_preprocess_image(image, input_size, self._backend))
            class_probabilities = _to_finite_array(output.logits[0].float().softmax(dim=1))
            centers, sizes = np.split(_to_finite_array(output.pred_boxes[0]), 2, axis=1)
        # Classes are summed by category: an object that is a car or a truck is certainly a vehicle.
        probabilities = np.zeros((len(centers), len(Category)))
        for category, class_names in _COCO_CLASS_NAMES.items():
            class_ids = [self._model.config.label2id[name] for name in class_names]
            probabilities[:, category] = class_probabilities[:, class_ids].sum(axis=1)
        is_detected = probabilities.max(axis=1) >= min_probability
        boxes = np.hstack([centers - sizes / 2, centers + sizes / 2]).clip(0, 1)
        probabilities = probabilities[is_detected]
        return Detections(boxes[is_detected], probabilities.argmax(axis=1), probabilities.max(axis=1))


class MattePredictor:
    def __init__(self, data_directory: Path, backend: Backend, input_size_px: int) -> None:
        def build_config(values: dict[str, Any]) -> Any:
            # The published configuration is the video model's, of which the image model is a part.
            vision, prompt_encoder = values["vision_config"], values["prompt_encoder_config"]
            vision["backbone_feature_sizes"] = [[input_size_px // stride] * 2 for stride in _SAM_FEATURE_STRIDES]
            prompt_encoder["image_size"] = input_size_px
            return Sam2Config(
                vision_config=vision,
                prompt_encoder_config=prompt_encoder,
                mask_decoder_config=values["mask_decoder_config"],
            )

        self._backend = backend
        self._input_size_px = input_size_px
        self._model = _load_model(
            Sam2Model,
            build_config,
            SAM_CONFIG.get_path(data_directory),
            SAM_CHECKPOINT.get_path(data_directory),
            backend,
        )

    def predict_mattes(self, image: ByteArray, boxes: FloatArray, size: IntArray) -> list[BoolArray]:
        """One (height, width) matte at `size` for each of `boxes`, which are as in `Detections`."""
        prompts = torch.from_numpy(boxes * self._input_size_px).float().to(self._backend.device)
        mattes = []
        with _run_inference(self._backend):
            pixel_values = _preprocess_image(image, np.full(2, self._input_size_px), self._backend)
            embeddings = self._model.get_image_embeddings(pixel_values)
            for batch in prompts.split(_SAM_PROMPT_BATCH_SIZE):
                output = self._model(image_embeddings=embeddings, input_boxes=batch[None], multimask_output=False)
                mattes += [
                    cv2.resize(logits, size.tolist()) > 0 for logits in _to_finite_array(output.pred_masks[0, :, 0])
                ]
        return mattes


def _load_model(
    model_class: Any,
    build_config: Callable[[dict[str, Any]], Any],
    config_path: Path,
    checkpoint_path: Path,
    backend: Backend,
) -> Any:
    """transformers receives the configuration and the tensors, never a name or a path that it could look up online."""
    disable_progress_bar()
    try:
        config = build_config(json.loads(config_path.read_bytes()))
        tensors = load_file(checkpoint_path)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        raise SetSolveError(f"The weights in {checkpoint_path.parent} cannot be read ({error}). {_REMEDY}") from error
    state_dict = {
        _convert_tensor_name(name): tensor
        for name, tensor in tensors.items()
        if not name.endswith(_UNUSED_TENSOR_SUFFIX)
    }
    model, info = model_class.from_pretrained(None, config=config, state_dict=state_dict, output_loading_info=True)
    if missing_names := info["missing_keys"]:
        raise SetSolveError(
            f"{checkpoint_path} lacks {len(missing_names)} tensors of {model_class.__name__}. {_REMEDY}"
        )
    logger.info("Loaded %s from %s", model_class.__name__, checkpoint_path)
    with _translate_out_of_memory(backend):
        return model.to(backend.device).eval()


def _convert_tensor_name(name: str) -> str:
    """From timm's ResNet to that of transformers. Other names are unchanged."""
    if not (match := _TIMM_BACKBONE_PATTERN.fullmatch(name)):
        return name
    is_shortcut = match["module"] == "downsample."
    is_convolution = match["index"] == "0" if is_shortcut else match["module"] == "conv"
    parent = "embedder.embedder"
    if match["stage"]:
        branch = "shortcut" if is_shortcut else f"layer.{int(match['index']) - 1}"
        parent = f"encoder.stages.{int(match['stage']) - 1}.layers.{match['block']}.{branch}"
    return f"{match['prefix']}.{parent}.{'convolution' if is_convolution else 'normalization'}.{match['parameter']}"


def _preprocess_image(image: ByteArray, size: IntArray, backend: Backend) -> Tensor:
    """(1, 3, height, width)"""
    normalized = (resize_image(image, size) / np.float32(255) - _IMAGENET_MEAN) / _IMAGENET_STD
    return torch.from_numpy(normalized[None]).permute(0, 3, 1, 2).to(backend.device)


@contextmanager
def _run_inference(backend: Backend) -> Iterator[None]:
    """fp16 is replaced by fp32: the networks are small, and that needs no recovery from overflow."""
    autocast = torch.autocast(backend.device.type, torch.bfloat16) if backend.dtype == torch.bfloat16 else nullcontext()
    with _translate_out_of_memory(backend), torch.inference_mode(), autocast:
        yield


@contextmanager
def _translate_out_of_memory(backend: Backend) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise SetSolveError(
            f"The automatic masks ran out of memory on {backend.describe_device()}. Close other programs that use "
            "the device, or set the automatic masks to off."
        ) from error


def _to_finite_array(tensor: Tensor) -> FloatArray:
    array = tensor.float().cpu().numpy()
    if not np.isfinite(array).all():
        raise SetSolveError(f"The output of the automatic masks' networks contains NaN or infinity. {_REMEDY}")
    return array
