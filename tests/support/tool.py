"""Test helpers as commands, for Blender's Python, which lacks the solver's libraries: python -m support.tool NAME."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import cv2

from setsolve.inference.formats.schema import decode_frame
from setsolve.inference.media.loader import open_shot

from .counter import read_counter
from .movies import MOVIE_VARIANTS, write_movie_variant
from .readers import read_usd_camera
from .rendering import get_or_render_movie, get_or_solve_result
from .scoring import GroundTruth
from .stills import read_all_images


def print_movie_path(shot_name, cache_directory):
    print(get_or_render_movie(shot_name, Path(cache_directory)))


def print_result_directory(shot_name, cache_directory):
    print(get_or_solve_result(shot_name, Path(cache_directory)))


def print_usd_camera(usd_path, *time_codes):
    print(json.dumps(read_usd_camera(usd_path, map(int, time_codes))))


def write_movie_variants(output_directory):
    """Prints, by path, the frame counters that the solver's decoder reads in each variant."""
    paths = [write_movie_variant(variant, Path(output_directory)) for variant in MOVIE_VARIANTS]
    print(json.dumps({str(path): [read_counter(image / 255) for image in read_all_images(path)] for path in paths}))


def extract_image_sequence(movie_path, output_directory, first_number, frame_step):
    Path(output_directory).mkdir(parents=True)
    shot = open_shot(Path(movie_path))
    for number, image in enumerate(shot.read_images(range(0, len(shot), int(frame_step))), int(first_number)):
        (Path(output_directory) / f"plate.{number:04d}.png").write_bytes(cv2.imencode(".png", image[..., ::-1])[1])


def write_weights(model_size, path, network="vggt"):
    # Deferred, because it imports torch.
    from .checkpoints import SMALL_MAST3R_CONFIG, SMALL_VGGT_CONFIG, write_full_size_checkpoint, write_small_checkpoint

    if model_size == "full":
        write_full_size_checkpoint(Path(path), network=network)
    else:
        write_small_checkpoint(Path(path), config=SMALL_VGGT_CONFIG if network == "vggt" else SMALL_MAST3R_CONFIG)


def print_camera_errors(frames_path, truth_directory):
    """`frames_path` is a JSON list of frames as in cameras.json."""
    frames = [decode_frame(frame) for frame in json.loads(Path(frames_path).read_text())]
    truth = GroundTruth(Path(truth_directory))
    print(json.dumps(asdict(truth.compute_camera_errors(frames)) | {"slide_px": truth.compute_slide_px(frames)}))


COMMANDS = {
    "render": print_movie_path,
    "solve": print_result_directory,
    "movies": write_movie_variants,
    "usd": print_usd_camera,
    "stills": extract_image_sequence,
    "weights": write_weights,
    "score": print_camera_errors,
}

if __name__ == "__main__":
    COMMANDS[sys.argv[1]](*sys.argv[2:])
