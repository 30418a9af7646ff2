"""Selects the subimage and channels of an image file that contain the beauty pass."""

from collections.abc import Iterator
from dataclasses import dataclass

import OpenImageIO as oiio

# In order of preference.
_BEAUTY_LAYER_NAMES = ("", "rgba", "rgb", "combined", "beauty", "image", "plate", "main", "composite")


@dataclass(frozen=True)
class ImageLayer:
    subimage: int
    color_channels: tuple[int, ...]
    """The indices of R, G and B, or of the single greyscale channel."""
    alpha_channel: int | None


def find_beauty_layer(reader: oiio.ImageInput) -> ImageLayer:
    """A multilayer EXR sorts its passes alphabetically, so the beauty pass is found by name."""
    spec = reader.spec()
    if reader.format_name() == "openexr" and (layers := list(_iterate_rgb_layers(reader))):
        return min(layers, key=lambda named_layer: _rank_layer_name(named_layer[0]))[1]
    return ImageLayer(
        subimage=0,
        color_channels=(0, 1, 2) if spec.nchannels >= 3 else (0,),
        alpha_channel=spec.alpha_channel if spec.alpha_channel >= 0 else None,
    )


def _iterate_rgb_layers(reader: oiio.ImageInput) -> Iterator[tuple[str, ImageLayer]]:
    """Each layer that has R, G and B channels, with the last component of its dotted name in lower case."""
    subimage = 0
    while reader.seek_subimage(subimage, 0):
        channel_names = list(reader.spec().channelnames)
        part_name = reader.spec().get_string_attribute("name")
        for prefix in dict.fromkeys(name[:-1] for name in channel_names):
            if all(prefix + letter in channel_names for letter in "RGB"):
                layer_name = (prefix.rstrip(".") or part_name).rpartition(".")[2].lower()
                color_channels = tuple(channel_names.index(prefix + letter) for letter in "RGB")
                alpha_channel = channel_names.index(prefix + "A") if prefix + "A" in channel_names else None
                yield layer_name, ImageLayer(subimage, color_channels, alpha_channel)
        subimage += 1


def _rank_layer_name(name: str) -> int:
    return _BEAUTY_LAYER_NAMES.index(name) if name in _BEAUTY_LAYER_NAMES else len(_BEAUTY_LAYER_NAMES)
