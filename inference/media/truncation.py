"""Detects a truncated movie file, by comparing its size with the size that its container declares.

FFmpeg treats a premature end of file as the end of the movie, so it does not report this itself.
"""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from av.container import InputContainer

from ..common.errors import SetSolveError

_RIFF_UNKNOWN_SIZE = 0xFFFF_FFFF
_KLV_KEY_PREFIX = bytes.fromhex("060e2b34")
_KLV_KEY_BYTES = 16
_MXF_FOOTER_FIELD_OFFSET = 24  # of FooterPartition, in the value of a partition pack (SMPTE 377)


def check_not_truncated(path: Path, container: InputContainer) -> None:
    declared_bytes = max((entry.pos + entry.size for entry in container.streams.video[0].index_entries), default=0)
    if read_declared_size := _SIZE_READERS.get(container.format.name):
        with path.open("rb") as file:
            declared_bytes = max(declared_bytes, read_declared_size(file))
    file_bytes = path.stat().st_size
    if declared_bytes > file_bytes:
        raise SetSolveError(
            f"{path.name} is truncated: it has {file_bytes:,} bytes, and should have at least {declared_bytes:,}. "
            "Copy or export it again."
        )


def _read_avi_size(file: BinaryIO) -> int:
    """A file over 1 GB is a series of RIFF chunks."""
    end = 0
    while file.read(4) == b"RIFF" and (size := int.from_bytes(file.read(4), "little")) != _RIFF_UNKNOWN_SIZE:
        end = file.seek(size, 1)
    return end


def _read_matroska_size(file: BinaryIO) -> int:
    """The end of the Segment, which follows the EBML header. 0 for a live recording, whose size is unknown."""
    for _ in ("EBML", "Segment"):
        file.seek(4, 1)
        first_byte = file.read(1)
        byte_count = 9 - int.from_bytes(first_byte).bit_length()
        value_mask = (1 << 7 * byte_count) - 1
        size = int.from_bytes(first_byte + file.read(byte_count - 1)) & value_mask
        if size == value_mask:
            return 0
        file.seek(size, 1)
    return file.tell()


def _read_mxf_size(file: BinaryIO) -> int:
    """The end of the last key-length-value triplet, or of the footer's key if the header locates it."""
    end = footer_end = 0
    while file.read(_KLV_KEY_BYTES).startswith(_KLV_KEY_PREFIX):
        size = int.from_bytes(file.read(1))
        if size & 0x80:
            size = int.from_bytes(file.read(size & 0x7F))
        is_header_partition = end == 0
        end = file.tell() + size
        if is_header_partition:
            file.seek(_MXF_FOOTER_FIELD_OFFSET, 1)
            footer_end = int.from_bytes(file.read(8)) + _KLV_KEY_BYTES
        file.seek(end)
    return max(end, footer_end)


_SIZE_READERS: dict[str, Callable[[BinaryIO], int]] = {
    "avi": _read_avi_size,
    "matroska,webm": _read_matroska_size,
    "mxf": _read_mxf_size,
}
