"""Routed and chunked attention against a reference forward pass with an attention mask."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from setsolve.inference.networks.vggt.anchors import create_training_free_routing
from setsolve.inference.networks.vggt.model import load_vggt
from setsolve.inference.networks.vggt.options import RoutingOptions
from setsolve.inference.networks.vggt.routing import AnchorRouting, DenseRouting
from setsolve.inference.networks.vggt.streaming import MemoryPlan, predict_in_chunks
from support.checkpoints import SMALL_VGGT_CONFIG
from support.synthetic_weights import synthetic_images

FRAME_COUNT = 7
ROW_COUNT, COLUMN_COUNT = 5, 8
TOKENS_PER_FRAME = 5 + ROW_COUNT * COLUMN_COUNT
IMAGES = synthetic_images("compression", FRAME_COUNT, 14 * ROW_COUNT, 14 * COLUMN_COUNT)
DENSE_ROUTING = DenseRouting(range(FRAME_COUNT))
ANCHOR_ROUTING = AnchorRouting([0, 3, 5], SMALL_VGGT_CONFIG.layers, RoutingOptions())


@pytest.fixture(scope="module")
def model(small_vggt_weights, fp32_backend):
    return load_vggt(small_vggt_weights, fp32_backend)


def run_masked_reference(model, get_mask):
    """One pass over all frames with the full attention matrix. `get_mask(layer_index)` is (queries, keys)."""
    aggregator = model.aggregator
    device = aggregator.camera_token.device
    image_shape = IMAGES.shape[1:3]
    grid = aggregator.build_token_grid(*image_shape)
    tokens = aggregator.embed_images(torch.from_numpy(IMAGES).to(device), starts_with_reference=True, grid=grid)
    head_inputs = []
    for layer_index, block in enumerate(aggregator.global_blocks):
        frame_tokens = aggregator.frame_blocks[layer_index](tokens, grid.rope)
        qkv = block.attn.qkv(block.norm1(frame_tokens))
        queries, keys, values = qkv.unflatten(-1, (3, SMALL_VGGT_CONFIG.heads, -1)).unbind(2)
        queries = grid.rope(block.attn.q_norm(queries)).flatten(0, 1)
        keys = grid.rope(block.attn.k_norm(keys)).flatten(0, 1)
        scores = torch.einsum("qhc,khc->hqk", queries, keys) / queries.shape[-1] ** 0.5
        weights = scores.masked_fill(~get_mask(layer_index).to(device), -torch.inf).softmax(dim=-1)
        attended = torch.einsum("hqk,khc->qhc", weights, values.flatten(0, 1)).reshape(frame_tokens.shape)
        tokens = frame_tokens + block.ls1.gamma * block.attn.proj(attended)
        tokens = tokens + block.ls2.gamma * block.mlp(block.norm2(tokens))
        if layer_index in SMALL_VGGT_CONFIG.head_layers:
            head_inputs.append(torch.cat([frame_tokens, tokens], dim=2))
    levels = [model.depth_head.project_level(index, tokens, *image_shape) for index, tokens in enumerate(head_inputs)]
    depth, _ = model.depth_head(levels, *image_shape)
    return model.camera_head(head_inputs[-1][None, :, 0].cpu())[0].numpy(), depth.cpu().numpy()


def assert_prediction_close(prediction, expected_pose_encoding, expected_depth):
    np.testing.assert_allclose(prediction.pose_encoding, expected_pose_encoding, atol=1e-5)
    np.testing.assert_allclose(prediction.depth, expected_depth, rtol=1e-4)


def test_dense_routing_equals_unmasked_attention(model):
    full_mask = torch.ones(FRAME_COUNT * TOKENS_PER_FRAME, FRAME_COUNT * TOKENS_PER_FRAME, dtype=torch.bool)
    prediction = predict_in_chunks(model, IMAGES, DENSE_ROUTING, MemoryPlan(3))
    assert_prediction_close(prediction, *run_masked_reference(model, lambda layer_index: full_mask))


def test_anchor_routing_equals_masked_attention(model):
    frame_indices, token_indices = np.divmod(np.arange(FRAME_COUNT * TOKENS_PER_FRAME), TOKENS_PER_FRAME)
    rows, columns = np.divmod(token_indices - 5, COLUMN_COUNT)
    is_anchor = np.isin(frame_indices, [0, 3, 5])
    is_subsampled = (token_indices < 5) | ((rows % 3 == 0) & (columns % 3 == 0))

    def get_mask(layer_index):
        if layer_index < 1:
            return torch.from_numpy(frame_indices[:, None] == frame_indices)
        return torch.from_numpy(is_anchor & is_subsampled if layer_index < 4 else is_anchor)

    prediction = predict_in_chunks(model, IMAGES, ANCHOR_ROUTING, MemoryPlan(2))
    assert_prediction_close(prediction, *run_masked_reference(model, get_mask))
    dense_prediction = predict_in_chunks(model, IMAGES, DENSE_ROUTING, MemoryPlan(2))
    assert np.abs(prediction.depth / dense_prediction.depth - 1).max() > 1e-2


@pytest.mark.parametrize(
    "plan",
    [
        MemoryPlan(1),
        MemoryPlan(3, offload_levels=True, offload_tokens=True),
        MemoryPlan(2, offload_levels=True, offload_tokens=True, offload_keys=True),
    ],
    ids=str,
)
def test_chunked_inference_with_a_kv_cache_equals_one_joint_pass(model, plan):
    class JointAnchorRouting:
        """Produces the anchors' keys, but declares every frame a source, so that all are in the joint pass."""

        source_frames = range(FRAME_COUNT)
        is_global_layer = ANCHOR_ROUTING.is_global_layer

        def compress_tokens(self, layer_index, frame_indices, tokens, grid):
            anchor_frames = ANCHOR_ROUTING.source_frames
            return ANCHOR_ROUTING.compress_tokens(layer_index, anchor_frames, tokens[anchor_frames], grid)

    expected = predict_in_chunks(model, IMAGES, JointAnchorRouting(), MemoryPlan(FRAME_COUNT))
    prediction = predict_in_chunks(model, IMAGES, ANCHOR_ROUTING, plan)
    assert_prediction_close(prediction, expected.pose_encoding, expected.depth)


def test_training_free_routing_is_dense_up_to_25_frames_and_then_uses_25_anchors(model):
    images = synthetic_images("anchors", 300, 28, 42)
    assert create_training_free_routing(model, images[:25]) == DenseRouting(range(25))
    routing = replace(create_training_free_routing(model, images), layer_count=24)
    assert (len(set(routing.source_frames)), routing.source_frames[0]) == (25, 0)
    assert [routing.is_global_layer(layer_index) for layer_index in (1, 2)] == [False, True]
    grid = model.aggregator.build_token_grid(84, 84)
    token_counts = [
        len(routing.compress_tokens(layer_index, [0], grid.positions[None], grid).tokens) for layer_index in (2, 8, 9)
    ]
    assert token_counts == [9, 9, 41]


def test_a_pause_gets_one_anchor_and_every_other_view_gets_its_own(model):
    view_indices = np.r_[0:5, [5] * 70, 6:25]
    images = synthetic_images("views", 25, 56, 84)[view_indices]
    noisy_images = images ^ np.random.default_rng(0).integers(2, size=images.shape, dtype=np.uint8)
    anchor_frames = create_training_free_routing(model, noisy_images).source_frames
    assert view_indices[anchor_frames].tolist() == list(range(25))


def test_anchors_of_identical_frames_are_distinct(model):
    routing = create_training_free_routing(model, np.zeros((30, 28, 42, 3), np.uint8))
    assert len(set(routing.source_frames)) == 25
