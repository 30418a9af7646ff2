"""The patch embedding of a vision transformer, with input normalisation."""

from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional

Rgb = tuple[float, float, float]


class PatchEmbedding(nn.Module):
    def __init__(self, channels: int, patch_size_px: int, mean: Rgb, std: Rgb) -> None:
        super().__init__()
        self._patch_size_px = patch_size_px
        self._mean_and_std = (mean, std)
        self.proj = nn.Conv2d(3, channels, kernel_size=patch_size_px, stride=patch_size_px)

    def forward(self, images: Tensor) -> Tensor:
        """8-bit RGB (frames, height, width, 3) to fp32 tokens (frames, patches, channels), in row-major order."""
        mean, std = _get_device_tensor(self._mean_and_std, images.device)
        pixels = ((images / 255 - mean) / std).to(self.proj.weight.dtype)
        # Computed as a matrix product, because GPU convolutions are slow with three input channels.
        split_shape = (-1, self._patch_size_px)
        patches = pixels.unflatten(2, split_shape).unflatten(1, split_shape).transpose(2, 3)
        weight = self.proj.weight.permute(0, 2, 3, 1).flatten(1)
        return functional.linear(patches.flatten(3).flatten(1, 2), weight, self.proj.bias).float()


@cache
def _get_device_tensor(values: tuple[Rgb, Rgb], device: torch.device) -> Tensor:
    """Cached, because each host-to-device copy synchronises with the GPU."""
    return torch.tensor(values, device=device)
