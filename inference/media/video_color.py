"""Converts decoded video frames to 8-bit sRGB: selects the YCbCr matrix, and tone-maps HLG and PQ."""

import tempfile
from functools import cache
from pathlib import Path

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import Colorspace, VideoReformatter

from ..common.arrays import ByteArray
from .color_spaces import HDR_GAIN, HDR_SPACE_BY_TRANSFER_CODE, convert_to_linear_rec709
from .filter_graph import build_filter_graph
from .linear_color import convert_linear_to_srgb

_UNSPECIFIED_MATRIX_CODE = 2  # ITU-T H.273
_MAX_SD_WIDTH_PX, _MAX_SD_HEIGHT_PX = 1279, 576
_LUT_SIZE = 65


class VideoColorConverter:
    """For the frames of one stream, on one thread."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        self._reformatter = VideoReformatter()
        self._tone_mapping_graph: Graph | None = None

    def convert_to_srgb(self, video_frame: av.VideoFrame) -> ByteArray:
        """(height, width, 3)."""
        hdr_space = HDR_SPACE_BY_TRANSFER_CODE.get(video_frame.color_trc)
        if hdr_space is None:
            return np.asarray(self._reformat(video_frame, "rgb24").to_ndarray(), np.uint8)
        rgb_frame = self._reformat(video_frame, "rgb48le")
        self._tone_mapping_graph = self._tone_mapping_graph or _build_tone_mapping_graph(rgb_frame, hdr_space)
        self._tone_mapping_graph.vpush(rgb_frame)
        return np.asarray(self._tone_mapping_graph.vpull().to_ndarray(), np.uint8)

    def extract_alpha(self, video_frame: av.VideoFrame) -> ByteArray:
        """(height, width)."""
        return np.asarray(self._reformat(video_frame, "rgba").to_ndarray()[..., 3], np.uint8)

    def _reformat(self, video_frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
        """Players assume BT.709 for untagged HD, while FFmpeg's default is BT.601 at any size."""
        is_hd = max(self._size) > _MAX_SD_WIDTH_PX or min(self._size) > _MAX_SD_HEIGHT_PX
        matrix = Colorspace.ITU709 if is_hd and video_frame.colorspace == _UNSPECIFIED_MATRIX_CODE else None
        return self._reformatter.reformat(video_frame, *self._size, pixel_format, src_colorspace=matrix)


def _build_tone_mapping_graph(template: av.VideoFrame, hdr_space: str) -> Graph:
    """A 3D lookup table is several times faster than OpenColorIO on each frame. lut3d reads it only from a file."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        lut_path = Path(directory) / "tone_mapping.cube"
        lut_path.write_text(_format_cube_lut(hdr_space), "ascii")
        return build_filter_graph(template, ("lut3d", {"file": str(lut_path)}), ("format", {"pix_fmts": "rgb24"}))


@cache
def _format_cube_lut(hdr_space: str) -> str:
    # In a .cube file, red varies fastest.
    grid = np.indices((_LUT_SIZE,) * 3, np.float32)[::-1].reshape(3, _LUT_SIZE, -1).transpose(1, 2, 0) / (_LUT_SIZE - 1)
    srgb = convert_linear_to_srgb(convert_to_linear_rec709(grid, hdr_space), HDR_GAIN).reshape(-1, 3) / 255
    return f"LUT_3D_SIZE {_LUT_SIZE}\n" + "".join(f"{r:.4f} {g:.4f} {b:.4f}\n" for r, g, b in srgb.tolist())
