"""Coarse-to-fine feature fusion of a DPT head (Ranftl et al. 2021, Vision Transformers for Dense Prediction)."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


def create_conv3x3(in_channels: int, out_channels: int, bias: bool = True, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=bias)


def resize_bilinear(features: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(features, size, mode="bilinear", align_corners=True)


def create_resize_layers(level_channels: Sequence[int]) -> list[nn.Module]:
    """Four layers that resample the pyramid levels to 4, 2, 1 and 1/2 times the patch grid's resolution."""
    return [
        nn.ConvTranspose2d(level_channels[0], level_channels[0], kernel_size=4, stride=4),
        nn.ConvTranspose2d(level_channels[1], level_channels[1], kernel_size=2, stride=2),
        nn.Identity(),
        create_conv3x3(level_channels[3], level_channels[3], stride=2),
    ]


class ResidualConvUnit(nn.Module):
    def __init__(self, channels: int, skip_after_relu: bool) -> None:
        super().__init__()
        self._skip_after_relu = skip_after_relu
        self.conv1 = create_conv3x3(channels, channels)
        self.conv2 = create_conv3x3(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        activated = features.relu()
        return self.conv2(self.conv1(activated).relu_()) + (activated if self._skip_after_relu else features)


class FusionBlock(nn.Module):
    def __init__(self, channels: int, is_coarsest: bool, skip_after_relu: bool) -> None:
        super().__init__()
        if not is_coarsest:
            self.resConfUnit1 = ResidualConvUnit(channels, skip_after_relu)
        self.resConfUnit2 = ResidualConvUnit(channels, skip_after_relu)
        self.out_conv = nn.Conv2d(channels, channels, 1)

    def forward(self, coarser_features: Tensor | None, level: Tensor, output_size: tuple[int, ...]) -> Tensor:
        merged = level
        if coarser_features is not None:
            merged = coarser_features[..., : level.shape[2], : level.shape[3]] + self.resConfUnit1(level)
        # The 1x1 convolution commutes with the resize, and has a quarter of the pixels before it.
        return resize_bilinear(self.out_conv(self.resConfUnit2(merged)), output_size)


class FeatureFusion(nn.Module):
    def __init__(self, level_channels: Sequence[int], fusion_channels: int, skip_after_relu: bool) -> None:
        super().__init__()
        for level_number, in_channels in enumerate(level_channels, start=1):
            is_coarsest = level_number == len(level_channels)
            self.add_module(f"layer{level_number}_rn", create_conv3x3(in_channels, fusion_channels, bias=False))
            self.add_module(f"refinenet{level_number}", FusionBlock(fusion_channels, is_coarsest, skip_after_relu))

    def forward(self, levels: Sequence[Tensor], output_sizes: Sequence[tuple[int, ...]]) -> Tensor:
        """`levels` are ordered from fine to coarse. Each is fused, then resized to its entry in `output_sizes`."""
        fused = None
        for level_number in range(len(levels), 0, -1):
            level = self.get_submodule(f"layer{level_number}_rn")(levels[level_number - 1])
            fused = self.get_submodule(f"refinenet{level_number}")(fused, level, output_sizes[level_number - 1])
        assert fused is not None
        return fused
