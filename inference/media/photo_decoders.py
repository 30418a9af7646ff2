"""Photo formats that OpenImageIO's wheels cannot read (HEIF, AVIF, DNG), or read as HDR (Ultra HDR JPEG)."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
import OpenImageIO as oiio
import pillow_heif
from numpy.typing import NDArray
from PIL import Image

from .oiio_paths import open_utf8_path

DECODER_ERRORS = (ValueError, EOFError, RuntimeError, SyntaxError, OSError)
"""What the decoders raise for a corrupt file."""

_EXIF_HEADER = b"Exif\0\0"
_EXIF_ORIENTATION_BY_LIBRAW_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)

Image.MAX_IMAGE_PIXELS = None  # check_image_size applies the limit.


@dataclass(frozen=True)
class PhotoDecoder:
    read_spec: Callable[[Path], oiio.ImageSpec]
    read_pixels: Callable[[Path], NDArray[Any]]
    """(height, width, channels) without alpha, before the spec's orientation is applied."""


def find_photo_decoder(path: Path) -> PhotoDecoder | None:
    """None if OpenImageIO reads the file."""
    match path.suffix.lower():
        case ".heic" | ".heif" | ".hif":
            return PhotoDecoder(_read_heif_spec, _read_heif_pixels)
        case ".avif":
            return PhotoDecoder(_read_avif_spec, _read_pillow_pixels)
        case ".dng":
            return PhotoDecoder(_read_dng_spec, _read_dng_pixels)
        case ".jpg" | ".jpeg" if _is_multi_picture_jpeg(path):
            return PhotoDecoder(_read_pillow_spec, _read_pillow_pixels)
    return None


def _is_multi_picture_jpeg(path: Path) -> bool:
    """An Ultra HDR file is one. Its first picture is the finished SDR photo, and its second a gain map."""
    try:
        with Image.open(path) as image:
            return "mp" in image.info
    except DECODER_ERRORS:
        return False


def _read_heif_spec(path: Path) -> oiio.ImageSpec:
    heif_file = pillow_heif.open_heif(path)
    spec = _parse_exif(heif_file.info.get("exif"))
    _set_size(spec, *heif_file.size)
    spec.attribute("Orientation", 1)  # The decoder applies it.
    _set_transfer_code(spec, heif_file.info.get("nclx_profile", {}).get("transfer_characteristics", 0))
    return spec


def _read_heif_pixels(path: Path) -> NDArray[Any]:
    return np.atleast_3d(np.asarray(pillow_heif.open_heif(path)))[..., :3]


def _read_pillow_spec(path: Path) -> oiio.ImageSpec:
    with Image.open(path) as image:
        spec = _parse_exif(image.info.get("exif"))
        _set_size(spec, *image.size)
    return spec


def _read_avif_spec(path: Path) -> oiio.ImageSpec:
    spec = _read_pillow_spec(path)
    with av.open(str(path)) as container:  # Pillow does not report the transfer function.
        _set_transfer_code(spec, container.streams.video[0].codec_context.color_trc)
    return spec


def _read_pillow_pixels(path: Path) -> NDArray[Any]:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB"))


@contextmanager
def _open_raw(path: Path) -> Iterator[Any]:
    import rawpy  # Deferred, because it loads its own OpenMP runtime.

    try:
        with path.open("rb") as file, rawpy.imread(file) as raw:
            yield raw
    except rawpy.LibRawError as error:
        raise ValueError(str(error)) from error


def _read_dng_spec(path: Path) -> oiio.ImageSpec:
    with _open_raw(path) as raw:
        sizes = raw.sizes
    # OpenImageIO reads the EXIF, with the thumbnail that precedes the mosaic.
    with open_utf8_path(path) as utf8_path:
        spec = _read_oiio_spec(utf8_path)
    _set_size(spec, sizes.width, sizes.height)
    spec.set_format(oiio.FLOAT)
    spec.attribute("Orientation", _EXIF_ORIENTATION_BY_LIBRAW_FLIP[sizes.flip])
    spec.attribute("PixelAspectRatio", 1.0)
    return spec


def _read_dng_pixels(path: Path) -> NDArray[Any]:
    """Linear Rec.709. LibRaw's automatic brightness and white level would differ from frame to frame."""
    with _open_raw(path) as raw:
        pixels = raw.postprocess(
            use_camera_wb=True, no_auto_bright=True, adjust_maximum_thr=0, gamma=(1, 1), output_bps=16, user_flip=0
        )
    return pixels.astype(np.float32) / np.iinfo(np.uint16).max


def _parse_exif(exif: bytes | None) -> oiio.ImageSpec:
    """Embeds `exif` in a one-pixel JPEG, the simplest way to call OpenImageIO's EXIF parser."""
    if not exif:
        return oiio.ImageSpec(oiio.UINT8)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        jpeg_path = Path(directory) / "exif.jpg"
        Image.new("L", (1, 1)).save(jpeg_path, exif=_EXIF_HEADER + exif.removeprefix(_EXIF_HEADER))
        return _read_oiio_spec(str(jpeg_path))


def _read_oiio_spec(path: str) -> oiio.ImageSpec:
    """Empty if OpenImageIO cannot read the file."""
    buffer = oiio.ImageBuf(path)
    spec = oiio.ImageSpec(buffer.spec())
    buffer.geterror()  # OpenImageIO prints unretrieved errors.
    return spec


def _set_size(spec: oiio.ImageSpec, width: int, height: int) -> None:
    spec.roi = spec.roi_full = oiio.ROI(0, width, 0, height)


def _set_transfer_code(spec: oiio.ImageSpec, transfer_code: int) -> None:
    """As OpenImageIO's own readers do: the second of the four code points of ITU-T H.273."""
    spec.attribute("CICP", "int[4]", (0, transfer_code, 0, 0))
