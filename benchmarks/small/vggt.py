"""The small VGGT and its training loss."""

from dataclasses import replace

import torch
from torch import nn
from torch.nn import functional

from setsolve.inference.networks.layers.rope import Rope
from setsolve.inference.networks.vggt.config import PATCH_SIZE_PX, SPECIAL_TOKEN_COUNT, VggtConfig
from setsolve.inference.networks.vggt.model import Vggt

from .attention_supervision import compute_attention_logits, compute_attention_loss, compute_patch_affinities
from .batches import sample_clip_batch
from .rooms import compute_image_size

_GPU_CONFIG = VggtConfig(
    channels=192,
    heads=3,
    encoder_layers=2,
    layers=8,
    head_layers=(1, 3, 5, 7),
    camera_layers=1,
    level_channels=(32, 48, 96, 96),
    fusion_channels=32,
    image_size=168,
)
_CPU_CONFIG = replace(
    _GPU_CONFIG, channels=96, encoder_layers=1, level_channels=(16, 24, 48, 48), fusion_channels=16, image_size=112
)
_SUPERVISED_LAYER_INDICES = (2, 3, 4)


class VggtTrainingModule(nn.Module):
    clip_settings = (2, 4, 2, 8, 2, 4, 2, 16)
    """Frames per clip. Short clips train fastest; long ones make the attention generalise to whole shots."""

    def __init__(self, device):
        super().__init__()
        config = _GPU_CONFIG if device.type == "cuda" else _CPU_CONFIG
        self.model = Vggt(config)
        self._image_size = compute_image_size(config.image_size)
        # Replaces the point head: its dense supervision trains the correspondence between views.
        self.point_probe = nn.Linear(2 * config.channels, 3)
        aggregator = self.model.aggregator
        pose_output_layer = self.model.camera_head.pose_branch.fc2
        with torch.no_grad():
            for tokens in (aggregator.camera_token, aggregator.register_token):
                tokens.normal_()
            coarse_embedding = 0.5 * torch.randn(1, config.channels, 4, 4)
            grid_shape = (config.image_size // PATCH_SIZE_PX,) * 2
            position_embedding = functional.interpolate(coarse_embedding, grid_shape, mode="bicubic")
            aggregator.patch_embed.pos_embed.requires_grad_(False)[:, 1:] = position_embedding.flatten(2).mT
            pose_output_layer.weight *= 0.02
            pose_output_layer.bias[:] = torch.tensor([0, 0, 0, 0, 0, 0, 1, 0.86, 1.1]) / 4
        self.to(device)
        self._grid = aggregator.build_token_grid(*self._image_size[::-1])

    def forward(self, dataset, batch_frame_count, clip_frame_count):
        """Returns the loss, and its pose, point, log-depth and attention terms."""
        clip_count = max(batch_frame_count // clip_frame_count, 1)
        max_frame_offset = 6 + 2 * clip_frame_count
        batch = sample_clip_batch(dataset, clip_count, clip_frame_count, self._image_size, max_frame_offset)
        image_shape = self._image_size[::-1]
        depth_head = self.model.depth_head
        with torch.autocast(batch.images.device.type, torch.bfloat16):
            head_inputs, attention_logits = self._run_aggregator(batch.images)
            final_tokens = head_inputs[-1].unflatten(0, batch.images.shape[:2])
            levels = [depth_head.project_level(index, tokens, *image_shape) for index, tokens in enumerate(head_inputs)]
            depth, confidence = depth_head(levels, *image_shape)
            pose_encoding = self.model.camera_head(final_tokens[:, :, 0]).float()
            patch_tokens = functional.layer_norm(final_tokens[:, :, SPECIAL_TOKEN_COUNT:], final_tokens.shape[-1:])
            patch_points = self.point_probe(patch_tokens).float()
        # Lengths are in units of the clip's mean depth.
        mean_depth = batch.depth.mean(dim=(1, 2, 3))[:, None, None]
        log_depth_errors = (depth.log() - (batch.depth / mean_depth[..., None]).log().flatten(0, 1)).abs()
        true_patch_points = batch.sample_patch_centers(PATCH_SIZE_PX) / mean_depth[..., None]
        pose_loss = (pose_encoding - _encode_true_poses(batch, mean_depth)).abs().mean()
        point_loss = (patch_points - true_patch_points).norm(dim=-1).mean()
        attention_loss = compute_attention_loss(attention_logits, compute_patch_affinities(batch, PATCH_SIZE_PX))
        depth_loss = (confidence * log_depth_errors - 0.1 * confidence.log()).mean()
        loss = 0.3 * attention_loss + 10 * pose_loss + 2 * point_loss + depth_loss
        return loss, torch.stack([pose_loss, point_loss, log_depth_errors.mean(), attention_loss])

    def _run_aggregator(self, images):
        """Dense attention within each clip. Returns the heads' inputs, and the supervised layers' attention logits."""
        aggregator = self.model.aggregator
        grid = self._grid
        clip_count, frame_count = images.shape[:2]
        special_tokens = torch.cat([aggregator.camera_token, aggregator.register_token], dim=2)
        special_tokens = torch.cat(
            [special_tokens[:, :1], special_tokens[:, 1:].expand(-1, frame_count - 1, -1, -1)], dim=1
        )
        patch_tokens = aggregator.patch_embed(images.flatten(0, 1), grid.position_embedding)
        tokens = torch.cat([special_tokens.repeat(clip_count, 1, 1, 1).flatten(0, 1), patch_tokens], dim=1)
        clip_rope = Rope(grid.rope.cos.repeat(frame_count, 1, 1), grid.rope.sin.repeat(frame_count, 1, 1))
        head_inputs = []
        attention_logits = []
        for layer_index, global_block in enumerate(aggregator.global_blocks):
            frame_tokens = aggregator.frame_blocks[layer_index](tokens, grid.rope)
            clip_tokens = frame_tokens.view(clip_count, -1, self.model.config.channels)
            tokens = global_block(clip_tokens, clip_rope).view_as(frame_tokens)
            if layer_index in _SUPERVISED_LAYER_INDICES:
                attention_logits.append(self._compute_first_head_logits(global_block, frame_tokens, clip_count))
            if layer_index in self.model.config.head_layers:
                head_inputs.append(torch.cat([frame_tokens, tokens], dim=2))
        return head_inputs, torch.stack(attention_logits)

    def _compute_first_head_logits(self, block, tokens, clip_count):
        """(clips, patches, patches) over all frames of each clip."""
        attn = block.attn
        projections = attn.project_qkv(block.normalize_attention_input(tokens), start=0, stop=2)
        queries, keys = (heads[:, :, :1].float() for heads in projections)
        queries, keys = (
            self._grid.rope(norm(head))[:, SPECIAL_TOKEN_COUNT:].reshape(clip_count, -1, head.shape[3])
            for norm, head in ((attn.q_norm, queries), (attn.k_norm, keys))
        )
        return compute_attention_logits(queries, keys)


def _encode_true_poses(batch, length_unit):
    """(clips, frames, 9), as VggtPrediction.pose_encoding. The translations are divided by `length_unit`."""
    rotation = batch.reference_from_camera[..., :3, :3].mT
    translation = -(rotation @ batch.reference_from_camera[..., :3, 3:])[..., 0] / length_unit
    quaternion_w = (1 + rotation.diagonal(dim1=2, dim2=3).sum(dim=2, keepdim=True)).sqrt() / 2
    skew = rotation - rotation.mT
    quaternion_xyz = torch.stack([skew[..., 2, 1], skew[..., 0, 2], skew[..., 1, 0]], dim=2) / (4 * quaternion_w)
    fov_rad = torch.stack([2 * torch.atan(side / 2 / batch.focal_ratio) for side in (3 / 4, 1)], dim=1)
    frame_count = rotation.shape[1]
    return torch.cat([translation, quaternion_xyz, quaternion_w, fov_rad[:, None].expand(-1, frame_count, -1)], dim=2)
