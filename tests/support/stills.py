"""Decodes footage to arrays that a test can modify, and writes arrays as an image sequence."""

from PIL import Image

from setsolve.inference.media.loader import open_shot


def write_image_sequence(output_directory, images):
    output_directory.mkdir(exist_ok=True)
    for frame_number, image in enumerate(images, 1001):
        Image.fromarray(image).save(output_directory / f"plate.{frame_number}.png", compress_level=1)
    return output_directory


def read_all_images(path, step=1):
    shot = open_shot(path)
    return list(shot.read_images(range(0, len(shot), step)))
