"""The small MASt3R and its training loss."""

from dataclasses import replace

import torch
from torch import nn
from torch.nn import functional

from setsolve.inference.networks.mast3r.config import PATCH_SIZE_PX, Mast3rConfig
from setsolve.inference.networks.mast3r.model import Mast3r

from .attention_supervision import compute_attention_logits, compute_attention_loss, compute_patch_affinities
from .batches import sample_clip_batch
from .rooms import compute_image_size

_GPU_CONFIG = Mast3rConfig(
    channels=192,
    heads=3,
    encoder_layers=4,
    decoder_channels=192,
    decoder_heads=3,
    decoder_layers=6,
    head_layers=(1, 3),
    level_channels=(32, 48, 96, 96),
    fusion_channels=32,
    descriptor_widening=1,
    image_size=192,
)
_CPU_CONFIG = replace(
    _GPU_CONFIG,
    channels=96,
    encoder_layers=2,
    decoder_channels=96,
    decoder_layers=5,
    level_channels=(16, 24, 48, 48),
    fusion_channels=16,
    image_size=128,
)
_SUPERVISED_LAYER_COUNT = 2
# The InfoNCE loss
_QUERY_COUNT = 128
_NEGATIVE_COUNT = 1024
_TEMPERATURE = 0.05
_OCCLUSION_DEPTH_RATIO = 0.03


class Mast3rTrainingModule(nn.Module):
    clip_settings = (4, 16)
    """The maximum frame offset between a pair's views."""

    def __init__(self, device):
        super().__init__()
        self.model = Mast3r(_GPU_CONFIG if device.type == "cuda" else _CPU_CONFIG)
        with torch.no_grad():
            for head in (self.model.downstream_head1, self.model.downstream_head2):
                head.dpt.head["4"].bias[:] = torch.tensor([0, 0, 1.6, 0])
        self.to(device)
        self._attention_logits = []  # Alternates between the first view's decoder and the second's.
        for decoder_blocks in (self.model.dec_blocks, self.model.dec_blocks2):
            for block in decoder_blocks[:_SUPERVISED_LAYER_COUNT]:
                block.cross_attn.register_forward_pre_hook(self._record_first_head_logits)

    def forward(self, dataset, batch_frame_count, max_frame_offset):
        """Returns the loss, and its point, ray, InfoNCE and attention terms."""
        image_size = compute_image_size(self.model.config.image_size)
        batch = sample_clip_batch(dataset, batch_frame_count // 2, 2, image_size, max_frame_offset)
        with torch.autocast(batch.images.device.type, torch.bfloat16):
            prediction = self.model(*self.model.encode_images(batch.images.transpose(0, 1).flatten(0, 1)).chunk(2))
        true_points = batch.reference_points.transpose(0, 1)
        true_range = true_points.norm(dim=-1)
        predicted_range = prediction.points.norm(dim=-1)
        # The point error is invariant to one scale per pair, which has only a weak prior towards metres.
        log_scale = (predicted_range / true_range).log().mean(dim=(0, 2, 3), keepdim=True)
        point_errors = (prediction.points / log_scale.exp()[..., None] - true_points).norm(dim=-1) / true_range
        predicted_rays = prediction.points / predicted_range[..., None]
        ray_loss = (predicted_rays - true_points / true_range[..., None]).norm(dim=-1).mean()
        matching_loss, mean_info_nce = _compute_matching_loss(prediction, batch, true_points[1])
        point_loss = (prediction.confidence * point_errors - 0.1 * prediction.confidence.log()).mean()
        attention_loss = self._pop_attention_loss(batch)
        loss = point_loss + 3 * ray_loss + 0.05 * log_scale.abs().mean() + 0.02 * matching_loss + 0.15 * attention_loss
        return loss, torch.stack([point_errors.mean(), ray_loss, mean_info_nce, attention_loss])

    def _record_first_head_logits(self, attention, inputs):
        tokens, context_tokens, rope = inputs
        queries, keys = (
            rope(projection.unflatten(2, (attention.heads, -1))[:, :, :1].float())[:, :, 0]
            for projection in (attention.projq(tokens), attention.projk(context_tokens))
        )
        self._attention_logits.append(compute_attention_logits(queries, keys))

    def _pop_attention_loss(self, batch):
        """Consumes the logits that the forward pass recorded."""
        first_view_rows, second_view_rows = compute_patch_affinities(batch, PATCH_SIZE_PX).chunk(2, dim=1)
        _, first_to_second = first_view_rows.chunk(2, dim=2)
        second_to_first, _ = second_view_rows.chunk(2, dim=2)
        first_view_loss = compute_attention_loss(torch.stack(self._attention_logits[::2]), first_to_second)
        second_view_loss = compute_attention_loss(torch.stack(self._attention_logits[1::2]), second_to_first)
        self._attention_logits.clear()
        return first_view_loss + second_view_loss


def _compute_matching_loss(prediction, batch, second_view_points):
    """InfoNCE of random pixels of the second view against the first view.

    Returns it weighted by the descriptors' confidence, then unweighted. `second_view_points` is (pairs, height,
    width, 3), in the first camera's coordinates.
    """
    pair_count, height_px, width_px, _ = second_view_points.shape
    device = second_view_points.device
    pair_indices = torch.arange(pair_count, device=device)[:, None]
    query_indices = torch.randint(width_px * height_px, (pair_count, _QUERY_COUNT), device=device)
    points = second_view_points.flatten(1, 2)[pair_indices, query_indices]
    centered_pixels = points[..., :2] / points[..., 2:].clamp(min=0.1) * batch.focal_ratio[:, None, None] * width_px
    x = (centered_pixels[..., 0] + width_px / 2).floor().long()
    y = (centered_pixels[..., 1] + height_px / 2).floor().long()
    match_indices = y.clamp(0, height_px - 1) * width_px + x.clamp(0, width_px - 1)
    match_distances = (batch.camera_points[:, 0].flatten(1, 2)[pair_indices, match_indices] - points).norm(dim=-1)
    is_visible = (match_distances < _OCCLUSION_DEPTH_RATIO * points[..., 2]).float()

    negative_indices = torch.randint(width_px * height_px, (pair_count, _NEGATIVE_COUNT), device=device)
    queries = _gather_pixels(prediction.descriptors[1], query_indices)
    positives = _gather_pixels(prediction.descriptors[0], match_indices)
    negative_similarities = queries @ _gather_pixels(prediction.descriptors[0], negative_indices).mT
    logits = torch.cat([(queries * positives).sum(dim=2, keepdim=True), negative_similarities], dim=2) / _TEMPERATURE
    info_nce = -functional.log_softmax(logits, dim=2)[..., 0]

    confidence_maps = prediction.descriptor_confidence[..., None]
    query_confidence = _gather_pixels(confidence_maps[1], query_indices)
    match_confidence = (query_confidence * _gather_pixels(confidence_maps[0], match_indices)).sqrt()[..., 0]
    weighted_losses = match_confidence * (info_nce + 0.5) - 10 * match_confidence.log()
    visible_count = is_visible.sum().clamp(min=1)
    return (weighted_losses * is_visible).sum() / visible_count / 4, (info_nce * is_visible).sum() / visible_count


def _gather_pixels(maps, pixel_indices):
    """`maps` (pairs, height, width, channels) at row-major `pixel_indices` (pairs, N), as (pairs, N, channels)."""
    return maps.flatten(1, 2).gather(1, pixel_indices[..., None].expand(-1, -1, maps.shape[3])).float()
