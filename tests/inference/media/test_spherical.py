"""360-degree footage is refused by name, and flat footage of the same shape is not."""

import struct

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.media.loader import open_shot
from support.movies import write_images_as_movie
from support.stills import read_all_images, write_image_sequence

# Google's Spherical Video metadata, version 1: a box of this UUID in the track.
SPHERICAL_UUID = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
SPHERICAL_XML = (
    b"<GSpherical:Spherical>true</GSpherical:Spherical><GSpherical:Stitched>true</GSpherical:Stitched>"
    b"<GSpherical:StitchingSoftware>test</GSpherical:StitchingSoftware>"
    b"<GSpherical:ProjectionType>equirectangular</GSpherical:ProjectionType>"
)


@pytest.fixture(scope="module")
def flat_image(render_movie):
    return read_all_images(render_movie("small"))[0][:240]


def create_equirectangular_image():
    volume = gaussian_filter(np.random.default_rng(0).normal(size=(48, 48, 48)), 1)
    latitude, longitude = (np.indices((128, 256)) + 0.5) * np.pi / 128
    directions = [np.sin(latitude) * np.cos(longitude), np.sin(latitude) * np.sin(longitude), np.cos(latitude)]
    return np.uint8(np.clip(128 + 300 * map_coordinates(volume, 24 + 22 * np.array(directions), order=1), 0, 255))


def add_spherical_metadata(path):
    """The track is the last box but one, and precedes no sample, so only the sizes of its ancestors change."""
    content = bytearray(path.read_bytes())
    box = struct.pack(">I4s", 24 + len(SPHERICAL_XML), b"uuid") + SPHERICAL_UUID + SPHERICAL_XML
    for box_type in (b"moov", b"trak"):
        offset = content.rindex(box_type) - 4
        (size,) = struct.unpack_from(">I", content, offset)
        struct.pack_into(">I", content, offset, size + len(box))
    content[offset + size : offset + size] = box
    path.write_bytes(content)


@pytest.mark.parametrize("form", ["untagged movie", "images", "tagged movie", "camera original"])
def test_spherical_footage_is_refused_by_name(form, flat_image, tmp_path):
    path = tmp_path / "a.mp4"
    if form == "untagged movie":
        write_images_as_movie(path, [create_equirectangular_image()] * 2, source_format="gray")
    elif form == "images":
        path = write_image_sequence(tmp_path, [create_equirectangular_image()] * 2)
    elif form == "tagged movie":
        add_spherical_metadata(write_images_as_movie(path, [flat_image] * 2))
    else:
        path = write_images_as_movie(path, [flat_image] * 2).rename(tmp_path / "a.insv")
    with pytest.raises(SetSolveError, match="is 360-degree footage"):
        open_shot(path)


@pytest.mark.parametrize("masked_region", [np.s_[:0], np.s_[:, np.r_[:40, -40:0]], np.s_[np.r_[:20, -20:0]], np.s_[:]])
def test_flat_footage_of_aspect_two_is_accepted_with_any_black_bars(masked_region, flat_image, tmp_path):
    image = flat_image.copy()
    image[masked_region] = 0
    assert len(open_shot(write_image_sequence(tmp_path, [image] * 2))) == 2
