"""Samples and augments training clips on the device, so that a whole training step can be one CUDA graph."""

from dataclasses import dataclass

import torch
from torch.nn import functional

from .rooms import TRAINING_FRAME_COUNT


@dataclass(frozen=True)
class ClipBatch:
    """A clip's first frame is its reference."""

    images: torch.Tensor  # (clips, frames, height, width, 3)
    camera_points: torch.Tensor  # (clips, frames, height, width, 3) each pixel's point in its camera's coordinates
    reference_from_camera: torch.Tensor  # (clips, frames, 4, 4)
    focal_ratio: torch.Tensor  # (clips,) the focal length over the image's long side

    @property
    def depth(self):
        return self.camera_points[..., 2]

    @property
    def reference_points(self):
        """`camera_points` in the reference camera's coordinates."""
        poses = self.reference_from_camera[:, :, None, None, :3]
        return (poses[..., :3] * self.camera_points[..., None, :]).sum(dim=-1) + poses[..., 3]

    def sample_patch_centers(self, patch_size_px):
        """(clips, frames, patches, 3): `reference_points` at the centre of each patch."""
        centers = slice(patch_size_px // 2, None, patch_size_px)
        return self.reference_points[:, :, centers, centers].flatten(2, 3)


def sample_clip_batch(dataset, clip_count, frame_count, size, max_frame_offset):
    """`size` is (width, height). `max_frame_offset` bounds the distance of each frame from the clip's reference."""
    device = dataset.images.device
    width_px, height_px = size

    def sample_uniform(*shape):
        return torch.rand(shape, device=device)

    room_indices = (sample_uniform(clip_count, 1) * len(dataset.images)).long()
    reference_time = sample_uniform(clip_count, 1) * TRAINING_FRAME_COUNT
    min_time = (reference_time - max_frame_offset).clamp(min=0)
    max_time = (reference_time + max_frame_offset).clamp(max=TRAINING_FRAME_COUNT)
    other_times = min_time + (max_time - min_time) * sample_uniform(clip_count, frame_count - 1)
    frame_indices = torch.cat([reference_time, other_times], dim=1).long().clamp(max=TRAINING_FRAME_COUNT - 1)
    images = dataset.images[room_indices, frame_indices].float()
    depth = dataset.depth[room_indices, frame_indices].float()
    if images.shape[3] != width_px:
        channels_first = images.flatten(0, 1).permute(0, 3, 1, 2)
        resized = functional.interpolate(channels_first, (height_px, width_px), mode="bilinear")
        images = resized.permute(0, 2, 3, 1).unflatten(0, (clip_count, frame_count))
        depth = functional.interpolate(depth, (height_px, width_px), mode="nearest-exact")

    # Augmentation against overfitting: a horizontal flip, a permutation of the channels, and a gain for each.
    is_flipped = sample_uniform(clip_count, 1, 1, 1) < 0.5
    images = images.flip(3).where(is_flipped[..., None], images)
    depth = depth.flip(3).where(is_flipped, depth)
    images = images.gather(4, sample_uniform(clip_count, 1, 1, 1, 3).argsort(dim=4).expand_as(images))
    images = (images * (0.75 + 0.45 * sample_uniform(clip_count, 1, 1, 1, 3))).clamp(max=255)
    axis_signs = 1 - 2 * (is_flipped & (torch.arange(4, device=device) == 0)).float()
    world_from_camera = dataset.world_from_camera[room_indices, frame_indices]
    reference_from_camera = _compute_relative_poses(world_from_camera) * axis_signs * axis_signs.mT

    focal_ratio = dataset.focal_ratio[room_indices[:, 0]]
    x, y = ((torch.arange(side_px, device=device) + (1 - side_px) / 2) / width_px for side_px in size)
    depth_over_focal = depth / focal_ratio[:, None, None, None]
    camera_points = torch.stack([x * depth_over_focal, y[:, None] * depth_over_focal, depth], dim=-1)
    return ClipBatch(images, camera_points, reference_from_camera, focal_ratio)


def _compute_relative_poses(world_from_camera):
    """(clips, frames, 4, 4) to reference_from_camera of the same shape."""
    rotations = world_from_camera[..., :3, :3]
    centers = world_from_camera[..., :3, 3:]
    reference_from_world = rotations[:, :1].mT
    top_rows = torch.cat([reference_from_world @ rotations, reference_from_world @ (centers - centers[:, :1])], dim=3)
    return torch.cat([top_rows, world_from_camera[..., 3:, :]], dim=2)
