"""The KLT tracker's loop over consecutive frames: track, update stale templates, detect new corners."""

import logging
from collections.abc import Iterable

import numpy as np

from ..common.arrays import ByteArray, FloatArray
from ..common.parallel import map_in_threads
from ..geometry.sampling import sample_image
from ..reconstruction.observations import Observations
from .corners import detect_corners
from .frame_step import track_next_frame, track_patches
from .options import TrackingOptions
from .patches import Patches
from .tracking_image import TrackingImage

logger = logging.getLogger(__name__)


def track_features(images: Iterable[ByteArray], options: TrackingOptions) -> Observations:
    """Tracks corners through consecutive RGB images."""
    prepared_images = map_in_threads(
        lambda rgb_image: (rgb_image, TrackingImage.from_image(rgb_image, options)), images
    )
    rgb_image, previous = next(prepared_images)
    patches = detect_corners(previous, existing_pixels=np.zeros((0, 2)), options=options)
    track_ids = np.arange(len(patches), dtype=np.int32)
    velocities = np.full((len(patches), 2), np.nan)
    global_motion: FloatArray = np.eye(3)
    next_track_id = count_after_detection = len(patches)
    last_detection_id = 0

    track_colors = [sample_image(rgb_image, patches.pixels)]
    track_ids_per_image = [track_ids]
    pixels_per_image = [patches.pixels.astype(np.float32)]
    for image_id, (rgb_image, current) in enumerate(prepared_images, 1):
        if current.is_blank(options):
            # The tracks continue in the next image.
            track_ids_per_image.append(track_ids[:0])
            pixels_per_image.append(pixels_per_image[0][:0])
            continue
        step, global_motion = track_next_frame(previous, current, patches, global_motion, velocities, options)
        is_tracked = step.is_tracked(options)
        track_ids = track_ids[is_tracked]
        velocities = (step.patches.pixels - patches.pixels)[is_tracked]
        patches = step.patches[is_tracked]
        _update_stale_templates(patches, step.dissimilarity[is_tracked], current, options)
        if (
            len(track_ids) <= options.redetection_track_ratio * count_after_detection
            or image_id - last_detection_id >= options.max_redetection_interval_frames
        ):
            corners = detect_corners(current, patches.pixels, options)
            patches += corners
            new_track_ids = np.arange(next_track_id, next_track_id + len(corners), dtype=np.int32)
            track_ids = np.concatenate([track_ids, new_track_ids])
            velocities = np.vstack([velocities, np.full((len(corners), 2), np.nan)])
            track_colors.append(sample_image(rgb_image, corners.pixels))
            next_track_id += len(corners)
            count_after_detection = len(track_ids)
            last_detection_id = image_id
        track_ids_per_image.append(track_ids)
        pixels_per_image.append(patches.pixels.astype(np.float32))
        previous = current

    image_count = len(track_ids_per_image)
    image_ids = np.repeat(np.arange(image_count, dtype=np.int32), [len(ids) for ids in track_ids_per_image])
    logger.info("KLT: %d corners and %d observations in %d frames", next_track_id, len(image_ids), image_count)
    return Observations.from_rows(
        image_ids,
        np.concatenate(track_ids_per_image),
        np.concatenate(pixels_per_image),
        image_count,
        np.concatenate(track_colors),
    )


def measure_survival_ratio(first_image: ByteArray, second_image: ByteArray, options: TrackingOptions) -> float:
    """The fraction of the corners of `first_image` that KLT tracks into `second_image`."""
    source = TrackingImage.from_image(first_image, options)
    target = TrackingImage.from_image(second_image, options)
    patches = detect_corners(source, existing_pixels=np.zeros((0, 2)), options=options)
    if not len(patches):
        return 0.0
    step = track_patches(source, target, patches, global_motion=np.eye(3), parallax=np.zeros(2), options=options)
    return float(step.is_tracked(options).mean())


def _update_stale_templates(
    patches: Patches, dissimilarity: FloatArray, image: TrackingImage, options: TrackingOptions
) -> None:
    is_stale = (dissimilarity > options.template_update_dissimilarity) | (
        patches.compute_stretch(image) > options.template_update_stretch_ratio
    )
    if is_stale.any():
        patches[is_stale] = Patches.from_image(image, patches.pixels[is_stale], options)
