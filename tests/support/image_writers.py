"""Writers of image formats that no installed library writes in one call."""

import struct

import numpy as np
import tifffile

_XYZ_TO_LINEAR_SRGB = [3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.2040, 1.0570]
_REC709_LUMINANCE_WEIGHTS = [0.2126, 0.7152, 0.0722]


def convert_srgb_to_linear(image):
    srgb = image / 255
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4).astype(np.float32)


def write_luminance_chroma_exr(path, image):
    """Uncompressed scanlines of Y, and of RY and BY at half resolution."""
    linear = convert_srgb_to_linear(image) + 1e-6
    luminance = linear @ _REC709_LUMINANCE_WEIGHTS
    red_chroma, blue_chroma = (linear[..., channel] / luminance - 1 for channel in (0, 2))
    channels = {"BY": (blue_chroma, 2), "RY": (red_chroma, 2), "Y": (luminance, 1)}
    height, width = luminance.shape
    channel_list = b"".join(
        name.encode() + struct.pack("<xiB3xii", 1, 0, step, step) for name, (_, step) in channels.items()
    )
    window = struct.pack("<4i", 0, 0, width - 1, height - 1)
    attributes = [
        ("channels", "chlist", channel_list + b"\0"),
        ("compression", "compression", b"\0"),
        ("dataWindow", "box2i", window),
        ("displayWindow", "box2i", window),
        ("lineOrder", "lineOrder", b"\0"),
        ("pixelAspectRatio", "float", struct.pack("<f", 1)),
        ("screenWindowCenter", "v2f", bytes(8)),
        ("screenWindowWidth", "float", struct.pack("<f", 1)),
    ]
    header = struct.pack("<ii", 20000630, 2)
    for name, type_name, value in attributes:
        header += f"{name}\0{type_name}\0".encode() + struct.pack("<i", len(value)) + value
    scanlines = []
    for y in range(height):
        data = b"".join(plane[y, ::step].astype("<f2").tobytes() for plane, step in channels.values() if y % step == 0)
        scanlines.append(struct.pack("<ii", y, len(data)) + data)
    offsets = len(header) + 1 + 8 * height + np.cumsum([0, *map(len, scanlines[:-1])])
    path.write_bytes(header + b"\0" + offsets.astype("<u8").tobytes() + b"".join(scanlines))


def write_dng(path, image, orientation=1, equivalent_focal_mm=35):
    """An RGGB mosaic from a sensor with sRGB primaries, after a thumbnail as in a camera's file."""
    linear = convert_srgb_to_linear(image)
    rows, columns = np.indices(linear.shape[:2])
    mosaic = np.round(65535 * linear[rows, columns, rows % 2 + columns % 2]).astype(np.uint16)
    main_tags = [
        (271, "s", 0, "Test"),  # Make
        (272, "s", 0, "Camera"),  # Model
        (274, "H", 1, orientation),
        (41989, "H", 1, equivalent_focal_mm),
        (50706, "B", 4, (1, 4, 0, 0)),  # DNGVersion
        (50721, "2i", 9, [term for value in _XYZ_TO_LINEAR_SRGB for term in (round(value * 10_000), 10_000)]),
        (50728, "2I", 3, (1, 1) * 3),  # AsShotNeutral
        (50778, "H", 1, 21),  # CalibrationIlluminant1: D65
    ]
    mosaic_tags = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]  # CFARepeatPatternDim, CFAPattern
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(image[::4, ::4], photometric="rgb", subfiletype=1, subifds=1, extratags=main_tags, metadata=None)
        tiff.write(mosaic, photometric="cfa", extratags=mosaic_tags, metadata=None)
