"""The full-size networks against the reference implementations' outputs, with synthetic weights.

The tests are ordered so that each checkpoint is written once, and loaded once for each precision and profile.
"""

from dataclasses import replace

import pytest
import torch

from setsolve.inference.networks.mast3r.model import load_mast3r
from setsolve.inference.networks.mast3r.options import PromptTuningOptions
from setsolve.inference.networks.mast3r.prompts import LossWeights, PromptTuner
from setsolve.inference.networks.vggt.model import load_vggt
from support.checkpoints import switch_checkpoint_profile, write_full_size_checkpoint
from support.parity import FP32_PARITY_TOLERANCE, compute_model_parity_error
from support.training_samples import create_training_sample


class ModelCache:
    """Keeps one checkpoint on disk and one model in memory."""

    def __init__(self, path, backend):
        self._path = path
        self._backend = backend
        self._network = self._is_quiet = self._dtype = self._model = None

    def get_model(self, network, quiet=False, dtype=torch.float32):
        if (network, quiet, dtype) != (self._network, self._is_quiet, self._dtype):
            self._model = None
            if network != self._network:
                write_full_size_checkpoint(self._path, quiet, network)
            elif quiet != self._is_quiet:
                switch_checkpoint_profile(self._path, quiet, network)
            load_model = load_vggt if network == "vggt" else load_mast3r
            self._model = load_model(self._path, replace(self._backend, dtype=dtype))
            self._network, self._is_quiet, self._dtype = network, quiet, dtype
        return self._model


@pytest.fixture(scope="module")
def get_model(tmp_path_factory, fp32_backend):
    path = tmp_path_factory.mktemp("full") / "model.safetensors"
    yield ModelCache(path, fp32_backend).get_model
    path.unlink()


class TestVggt:
    @pytest.mark.parametrize("case_name", ["vggt_portrait_2", "vggt_landscape_3", "vggt_single", "vggt_full_size_2"])
    def test_fp32_matches_the_reference(self, case_name, get_model):
        assert compute_model_parity_error(case_name, get_model("vggt")) < FP32_PARITY_TOLERANCE

    def test_bf16_error_is_within_the_reference_half_precision_error(self, get_model):
        assert compute_model_parity_error("vggt_portrait_2", get_model("vggt", dtype=torch.bfloat16)) < 0.04

    def test_layer_norm_epsilons_and_field_of_view_clamp_match_the_reference(self, get_model):
        assert compute_model_parity_error("vggt_quiet_2", get_model("vggt", quiet=True)) < FP32_PARITY_TOLERANCE


class TestMast3r:
    @pytest.mark.parametrize("case_name", ["mast3r_portrait", "mast3r_landscape", "mast3r_full_size"])
    def test_fp32_matches_the_reference(self, case_name, get_model):
        assert compute_model_parity_error(case_name, get_model("mast3r")) < FP32_PARITY_TOLERANCE

    def test_prompt_tuning_lowers_both_losses(self, get_model):
        model = get_model("mast3r")
        tuner = PromptTuner(model, LossWeights(), PromptTuningOptions())
        sample = create_training_sample(model)
        initial_losses = tuner.compute_losses(sample)
        assert tuner.take_optimizer_step(sample)
        final_losses = tuner.compute_losses(sample)
        assert final_losses.local < initial_losses.local and final_losses.global_ < initial_losses.global_

    def test_bf16_error_is_within_the_reference_half_precision_error(self, get_model):
        assert compute_model_parity_error("mast3r_portrait", get_model("mast3r", dtype=torch.bfloat16)) < 0.16

    def test_layer_norm_epsilons_match_the_reference(self, get_model):
        assert compute_model_parity_error("mast3r_quiet", get_model("mast3r", quiet=True)) < FP32_PARITY_TOLERANCE
