"""Online3R's prompt tuning on a small MASt3R. test_parity.py covers the full-size model."""

from dataclasses import replace

import pytest
import torch

from setsolve.inference.networks.mast3r.model import load_mast3r
from setsolve.inference.networks.mast3r.options import PromptTuningOptions
from setsolve.inference.networks.mast3r.prompts import LossWeights, PromptTuner
from setsolve.inference.networks.mast3r.runner import LoadedMast3r
from support.checkpoints import SMALL_MAST3R_CONFIG, write_small_checkpoint
from support.training_samples import create_training_sample


@pytest.fixture
def model(small_mast3r_weights, fp32_backend):
    return load_mast3r(small_mast3r_weights, fp32_backend)


@pytest.fixture
def sample(model):
    return create_training_sample(model)


def test_gradients_reach_the_prompts_of_every_layer_and_no_model_weight(model, sample):
    tuner = PromptTuner(model, LossWeights(), PromptTuningOptions())
    initial_state_dict = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    tuner._accumulate_gradient(sample)
    assert tuner.prompts.shape == (SMALL_MAST3R_CONFIG.encoder_layers, 32, SMALL_MAST3R_CONFIG.channels)
    assert (tuner.prompts.grad.abs().amax(dim=2) > 0).all()
    assert all(parameter.grad is None and not parameter.requires_grad for parameter in model.parameters())
    assert tuner.take_optimizer_step(sample)
    torch.testing.assert_close(model.state_dict(), initial_state_dict, rtol=0, atol=0)


def test_accumulated_gradient_equals_the_gradient_of_the_weighted_loss(model, sample):
    tuner = PromptTuner(model, LossWeights(), PromptTuningOptions())

    def predict_first_pointmap(*images):
        return model(*(model.encode_images(image[None], tuner.prompts) for image in images)).points[0, 0]

    previous_pointmap = predict_first_pointmap(sample.previous_image, sample.newest_image)
    local_loss = (previous_pointmap - sample.previous_pointmap).abs().sum()
    newest_pointmaps = [predict_first_pointmap(sample.newest_image, image) for image in sample.earlier_images]
    global_loss = (newest_pointmaps[0] - newest_pointmaps[1]).abs().sum()
    (expected,) = torch.autograd.grad(local_loss / 2 + global_loss / 2, tuner.prompts)
    tuner._accumulate_gradient(sample)
    assert (tuner.prompts.grad - expected).norm() < 1e-2 * expected.norm()


def test_disabling_prompt_tuning_removes_the_prompts(model, sample):
    image = sample.newest_image
    unprompted_tokens = LoadedMast3r(model, loss_weights=None).encode_image(image).tokens
    prompted_tokens = LoadedMast3r(model, LossWeights()).encode_image(image).tokens
    torch.testing.assert_close(unprompted_tokens, model.encode_images(image[None])[0])
    assert (prompted_tokens - unprompted_tokens).abs().max() > 1e-2


def test_prompt_update_changes_later_encodings(model, sample):
    network = LoadedMast3r(model, LossWeights())
    initial_tokens = network.encode_image(sample.newest_image).tokens
    assert network.update_prompts(replace(sample, earlier_images=None))
    assert (network.encode_image(sample.newest_image).tokens - initial_tokens).abs().max() > 1e-4
    assert not LoadedMast3r(model, loss_weights=None).update_prompts(sample)


@pytest.mark.parametrize("cause", ["non-finite pointmap", "overflowing step"])
def test_step_that_makes_the_loss_non_finite_is_rolled_back(model, sample, cause, monkeypatch):
    tuner = PromptTuner(model, LossWeights(), PromptTuningOptions())
    reference_tuner = PromptTuner(model, LossWeights(), PromptTuningOptions())
    assert tuner.take_optimizer_step(sample) and reference_tuner.take_optimizer_step(sample)
    expected_prompts = tuner.prompts.detach().clone()
    if cause == "overflowing step":
        with monkeypatch.context() as patch:
            patch.setattr(tuner, "_options", PromptTuningOptions(learning_rate=1e37))
            assert not tuner.take_optimizer_step(sample)
    else:
        assert not tuner.take_optimizer_step(replace(sample, previous_pointmap=sample.previous_pointmap * torch.nan))
    assert torch.equal(tuner.prompts, expected_prompts)
    # The optimiser state is restored too.
    assert tuner.take_optimizer_step(sample) and reference_tuner.take_optimizer_step(sample)
    torch.testing.assert_close(tuner.prompts, reference_tuner.prompts, rtol=0, atol=2e-6)


def test_aliased_head_tensors_load_under_either_name(model, fp32_backend, tmp_path):
    def rename_to_aliases(tensors):
        for name in [name for name in tensors if name.endswith("_rn.weight")]:
            prefix, _, level_number = name.removesuffix("_rn.weight").rpartition("layer")
            tensors[f"{prefix}layer_rn.{int(level_number) - 1}.weight"] = tensors.pop(name)

    path = write_small_checkpoint(tmp_path / "aliased.safetensors", rename_to_aliases, SMALL_MAST3R_CONFIG)
    torch.testing.assert_close(load_mast3r(path, fp32_backend).state_dict(), model.state_dict())
