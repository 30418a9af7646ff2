"""Reads the header and the pixels of one image file, with OpenImageIO or a photo decoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from ..common.errors import UnreadableImageError
from .image_layers import ImageLayer, find_beauty_layer
from .oiio_paths import open_utf8_path
from .photo_decoders import DECODER_ERRORS, PhotoDecoder, find_photo_decoder

_TRANSPOSING_ORIENTATIONS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height

oiio.attribute("openexr:core", 0)  # Only OpenEXR's C++ library reads luminance-chroma files.


@dataclass(frozen=True)
class ImageHeader:
    path: Path
    spec: oiio.ImageSpec
    layer: ImageLayer
    photo_decoder: PhotoDecoder | None = None

    @property
    def orientation(self) -> int:
        orientation = self.spec.get_int_attribute("Orientation", 1)
        return orientation if 1 <= orientation <= 8 else 1

    @property
    def is_transposed(self) -> bool:
        return self.orientation in _TRANSPOSING_ORIENTATIONS

    @property
    def upright_size(self) -> tuple[int, int]:
        width, height = self.spec.full_width, self.spec.full_height
        return (height, width) if self.is_transposed else (width, height)


def read_header(path: Path) -> ImageHeader:
    if decoder := find_photo_decoder(path):
        with _translate_decoder_errors(path):
            layer = ImageLayer(subimage=0, color_channels=(0, 1, 2), alpha_channel=None)
            return ImageHeader(path, decoder.read_spec(path), layer, decoder)
    with _open_reader(path) as reader:
        layer = find_beauty_layer(reader)
        return ImageHeader(path, reader.spec(layer.subimage, 0), layer)


def read_color_channels(header: ImageHeader, data_type: oiio.BASETYPE) -> NDArray[Any]:
    """(height, width, 1 or 3), upright and cropped to the display window."""
    if header.photo_decoder is None:
        return _make_upright(header, _read_channels(header, header.layer.color_channels, data_type))
    with _translate_decoder_errors(header.path):
        pixels = np.ascontiguousarray(header.photo_decoder.read_pixels(header.path))
    return _make_upright(header, oiio.ImageBuf(pixels).get_pixels(data_type))


def read_alpha_channel(header: ImageHeader) -> NDArray[Any]:
    """(height, width) 8-bit. Opaque without an alpha channel: image optimisers remove it from opaque frames."""
    if header.layer.alpha_channel is None:
        return np.full(header.upright_size[::-1], 255, np.uint8)
    return _make_upright(header, _read_channels(header, (header.layer.alpha_channel,), oiio.UINT8))[..., 0]


def _read_channels(header: ImageHeader, channels: tuple[int, ...], data_type: oiio.BASETYPE) -> NDArray[Any]:
    with _open_reader(header.path) as reader:
        pixels = reader.read_image(header.layer.subimage, 0, min(channels), max(channels) + 1, data_type)
        # A truncated JPEG is returned padded with grey, and only the error state reports it.
        if reader.geterror() or pixels is None:
            raise _create_read_error(header.path)
    if (np.diff(channels) != 1).any():
        return np.ascontiguousarray(pixels[..., np.array(channels) - min(channels)])
    return pixels


def _make_upright(header: ImageHeader, pixels: NDArray[Any]) -> NDArray[Any]:
    spec = header.spec
    data_window = (spec.x, spec.y, *pixels.shape[1::-1])
    if data_window == (spec.full_x, spec.full_y, spec.full_width, spec.full_height) and header.orientation == 1:
        return pixels
    buffer = oiio.ImageBuf(pixels)
    buffer.set_origin(spec.x - spec.full_x, spec.y - spec.full_y)
    buffer = _check_allocated(oiio.ImageBufAlgo.cut(buffer, oiio.ROI(0, spec.full_width, 0, spec.full_height)))
    buffer.orientation = header.orientation
    return _check_allocated(oiio.ImageBufAlgo.reorient(buffer)).get_pixels(buffer.spec().format)


def _check_allocated(buffer: oiio.ImageBuf) -> oiio.ImageBuf:
    """OpenImageIO returns an empty buffer if it cannot allocate one, and crashes when that is read."""
    if buffer.has_error:
        raise MemoryError(buffer.geterror())
    return buffer


@contextmanager
def _open_reader(path: Path) -> Iterator[oiio.ImageInput]:
    config = oiio.ImageSpec()
    config.attribute("oiio:UnassociatedAlpha", 1)
    with open_utf8_path(path) as utf8_path:
        reader = oiio.ImageInput.open(utf8_path, config)
        if reader is None:
            oiio.geterror()  # OpenImageIO prints unretrieved errors at exit.
            raise _create_read_error(path)
        try:
            yield reader
        finally:
            reader.close()


@contextmanager
def _translate_decoder_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except DECODER_ERRORS as error:
        raise _create_read_error(path) from error


def _create_read_error(path: Path) -> UnreadableImageError:
    return UnreadableImageError(
        f"{path.name} cannot be read as an image: it is empty or corrupt. Replace or remove the file."
    )
