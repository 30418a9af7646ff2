"""TurboVGGT's learned token compression, and its training."""

import numpy as np
import pytest
import torch

from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.networks.vggt.learned_routing import BRANCH_STRIDES, Compressors, LearnedRouting, SoftRouting
from setsolve.inference.networks.vggt.model import load_vggt
from setsolve.inference.networks.vggt.streaming import MemoryPlan, predict_in_chunks
from setsolve.inference.tuning.adapter_evaluation import AdapterEvaluation, RoutingMetrics
from setsolve.inference.tuning.distillation import compute_distillation_loss, train_compressors
from setsolve.inference.tuning.options import TuningOptions
from support.checkpoints import SMALL_VGGT_CONFIG
from support.synthetic_weights import synthetic_images

IMAGES = synthetic_images("learned", 6, 84, 112)


@pytest.fixture(scope="module")
def model(small_vggt_weights, fp32_backend):
    return load_vggt(small_vggt_weights, fp32_backend)


@pytest.fixture
def compressors(fp32_backend):
    """Randomly initialised, so that the gates differ between frames and the mixers are non-zero."""
    torch.manual_seed(0)
    compressors = Compressors(SMALL_VGGT_CONFIG)
    for compressor in compressors:
        torch.nn.init.normal_(compressor.gate.fc1.weight, std=3)
        torch.nn.init.normal_(compressor.gate.fc2.weight, std=0.05)
        torch.nn.init.normal_(compressor.mixer.fc2.weight, std=0.02)
    return compressors.to(fp32_backend.device)


@pytest.mark.parametrize(("row_count", "column_count"), [(28, 37), (21, 37), (37, 37), (13, 37), (7, 5), (1, 37)])
@pytest.mark.parametrize("branch_index", range(3))
def test_untrained_branch_subsamples_evenly_at_its_exact_ratio_for_any_aspect_ratio(
    model, fp32_backend, row_count, column_count, branch_index
):
    stride = BRANCH_STRIDES[branch_index]
    grid = model.aggregator.build_token_grid(14 * row_count, 14 * column_count)
    patches = torch.randn(1, row_count * column_count, 64).to(fp32_backend.device)
    pooled = Compressors(SMALL_VGGT_CONFIG)[0].to(fp32_backend.device)(patches, branch_index, grid)
    assert len(pooled.tokens) == len(pooled.positions.unique(dim=0)) == row_count * column_count // stride**2
    rows, columns = (pooled.positions - 1).T
    torch.testing.assert_close(pooled.tokens, patches[0, rows * column_count + columns])
    if row_count > 1:
        nearest_distances = torch.cdist(grid.positions[5:].float(), pooled.positions.float()).amin(dim=1)
        assert nearest_distances.max() <= 1.5 * stride


def test_pooled_token_is_the_sum_of_its_window_weighted_by_mixer_plus_bias(model, compressors, fp32_backend):
    grid = model.aggregator.build_token_grid(84, 112)
    patches = torch.randn(2, 48, 64).to(fp32_backend.device)
    compressor = compressors[0]
    pooled = compressor(patches, 0, grid)
    weights = (compressor.mixer(patches[1]) + compressor.bias)[:, :9].view(6, 8, 3, 3)
    for (row, column), token in zip((pooled.positions[12:] - 1).tolist(), pooled.tokens[12:], strict=True):
        window = [(y, x) for y in range(6) for x in range(8) if max(abs(y - row), abs(x - column)) <= 1]
        expected = sum(weights[y, x, y - row + 1, x - column + 1] * patches[1, 8 * y + x] for y, x in window)
        torch.testing.assert_close(token, expected)


def test_reference_frame_and_special_tokens_are_never_compressed(model, compressors, fp32_backend):
    grid = model.aggregator.build_token_grid(84, 112)
    tokens = torch.randn(3, 53, 64).to(fp32_backend.device)
    routing = LearnedRouting(range(3), compressors)
    compressed = routing.compress_tokens(0, [0, 1, 2], tokens, grid)
    branch_indices = routing.select_branches(0, [1, 2], tokens[1:, 5:])
    assert torch.equal(compressed.tokens[:63], torch.cat([tokens[0], tokens[1, :5], tokens[2, :5]]))
    assert len(compressed.tokens) == 63 + sum(48 // BRANCH_STRIDES[index] ** 2 for index in branch_indices)


@pytest.mark.parametrize("plan", [MemoryPlan(1), MemoryPlan(4, offload_levels=True, offload_tokens=True)], ids=str)
def test_chunked_inference_with_offloading_equals_a_single_chunk(model, compressors, plan):
    used_branches = set()

    class BranchRecordingRouting(LearnedRouting):
        def select_branches(self, *args):
            branch_indices = super().select_branches(*args)
            used_branches.update(branch_indices)
            return branch_indices

    routing = BranchRecordingRouting(range(6), compressors)
    expected = predict_in_chunks(model, IMAGES, routing, MemoryPlan(6))
    actual = predict_in_chunks(model, IMAGES, routing, plan)
    assert used_branches == {0, 1, 2}
    np.testing.assert_allclose(actual.pose_encoding, expected.pose_encoding, atol=1e-5)
    np.testing.assert_allclose(actual.depth, expected.depth, rtol=1e-4)


def test_soft_routing_with_saturated_gates_equals_hard_routing(model, compressors, fp32_backend):
    for layer_index, compressor in enumerate(compressors):
        compressor.gate.fc2.bias.data[layer_index % 3] = 60
    images = torch.from_numpy(IMAGES).to(fp32_backend.device)
    soft_routing = SoftRouting(range(6), compressors)
    soft_loss = compute_distillation_loss(model, images, soft_routing)
    hard_loss = compute_distillation_loss(model, images, LearnedRouting(range(6), compressors))
    assert soft_loss.item() == pytest.approx(hard_loss.item(), rel=1e-4)
    assert soft_routing.compute_sparsity_loss().item() == pytest.approx(5 * 4 * (1 / 4 + 1 / 9 + 1 / 16), rel=1e-4)
    assert soft_routing.compute_entropy_loss() < 1e-6


def test_distillation_gradients_reach_every_compressor_parameter_and_no_model_weight(model, compressors, fp32_backend):
    images = torch.from_numpy(IMAGES).to(fp32_backend.device)
    compute_distillation_loss(model, images, SoftRouting(range(6), compressors)).backward()
    assert all(parameter.grad.abs().max() > 0 for parameter in compressors.parameters())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_training_lowers_the_loss_and_a_higher_sparsity_weight_keeps_fewer_keys(model, fp32_backend):
    images = torch.from_numpy(IMAGES).to(fp32_backend.device)
    low_sparsity_compressors, high_sparsity_compressors = (
        train_compressors(model, [IMAGES], TuningOptions(step_count=20, sparsity_weight=weight), ignore_progress)
        for weight in (0.001, 1.0)
    )
    untrained_compressors = Compressors(SMALL_VGGT_CONFIG).to(fp32_backend.device)
    untrained_loss = compute_distillation_loss(model, images, LearnedRouting(range(6), untrained_compressors))
    trained_loss = compute_distillation_loss(model, images, LearnedRouting(range(6), low_sparsity_compressors))
    assert trained_loss < 0.9 * untrained_loss

    def compute_kept_ratio(compressors):
        routing = SoftRouting(range(6), compressors)
        compute_distillation_loss(model, images, routing)
        return routing.compute_sparsity_loss()

    assert compute_kept_ratio(high_sparsity_compressors) < 0.8 * compute_kept_ratio(low_sparsity_compressors)


@pytest.mark.parametrize(
    ("adapter_metrics", "expected_frame_counts"),
    [
        (RoutingMetrics(1, 1, 1, 0.1, 5.5), range(60, 121)),
        (RoutingMetrics(1, 1, 1, 0.1, 1.0), range(60, 151)),
        (RoutingMetrics(1, 1, 1, 0.1, 6.1), range(0)),
        (RoutingMetrics(1, 3, 1, 0.1, 5.0), range(0)),
    ],
    ids=["limited by run time", "limited by key count", "slower", "worse in one metric"],
)
def test_adapter_is_recommended_only_where_it_is_more_accurate_and_no_slower(adapter_metrics, expected_frame_counts):
    dense_metrics = RoutingMetrics(0, 0, 0, 1, 9.75)
    training_free_metrics = RoutingMetrics(2, 2, 2, 0.25, 6.0)
    evaluation = AdapterEvaluation(60, dense_metrics, training_free_metrics, adapter_metrics)
    assert evaluation.compute_recommended_frame_counts() == expected_frame_counts
