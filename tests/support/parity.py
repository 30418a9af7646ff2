"""Runs a golden case through the production checkpoint loader, and compares it with the reference outputs."""

import json

import numpy as np
import torch

from setsolve.inference.networks.mast3r.model import load_mast3r
from setsolve.inference.networks.mast3r.runner import LoadedMast3r
from setsolve.inference.networks.vggt.model import load_vggt
from setsolve.inference.networks.vggt.routing import DenseRouting
from setsolve.inference.networks.vggt.streaming import MemoryPlan, predict_in_chunks

from .paths import GOLDEN_DIRECTORY
from .synthetic_weights import parity_error, synthetic_images

GOLDEN_CASES = json.loads((GOLDEN_DIRECTORY / "cases.json").read_text())["cases"]
FP32_PARITY_TOLERANCE = 2e-4


def compute_max_parity_error(case_name, weights_path, backend):
    load_model = load_vggt if case_name.startswith("vggt") else load_mast3r
    return compute_model_parity_error(case_name, load_model(weights_path, backend))


def compute_model_parity_error(case_name, model):
    case = GOLDEN_CASES[case_name]
    expected_outputs = np.load(GOLDEN_DIRECTORY / f"{case_name}.npz")
    images = synthetic_images(case_name, case["frames"], case["height"], case["width"])
    run_network = _run_vggt if case_name.startswith("vggt") else _run_mast3r
    outputs = run_network(images, model)
    assert {key: list(value.shape) for key, value in outputs.items()} == {key: case["shapes"][key] for key in outputs}
    return float(np.max([parity_error(value, expected_outputs[key]) for key, value in outputs.items()]))


def _run_vggt(images, model):
    prediction = predict_in_chunks(model, images, DenseRouting(range(len(images))), MemoryPlan(chunk_frame_count=2))
    return {"pose_enc": prediction.pose_encoding, "depth": prediction.depth, "depth_conf": prediction.confidence}


def _run_mast3r(images, model):
    network = LoadedMast3r(model, loss_weights=None)
    prediction = network.predict_pair(*map(network.encode_image, torch.from_numpy(images).to(network.device)))
    return {
        f"view{view_index + 1}.{key}": output[view_index].float().cpu().numpy()
        for key, output in zip(("pts3d", "conf", "desc", "desc_conf"), prediction, strict=True)
        for view_index in (0, 1)
    }
