"""Tunable parameters of the automatic masks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ComputeBudget:
    """How much the networks process on one type of device."""

    max_frame_count: int
    """The keyframes that are segmented for the tracks' priors."""
    detector_pixel_count: int
    matting_size_px: int
    """The side of SAM's square input, a multiple of 32. It was trained at 1024."""
    min_matting_area_ratio: float
    """Boxes that together cover less of the image are used as they are, which saves SAM's image encoder."""


@dataclass(frozen=True)
class SegmentationOptions:
    cpu_budget: ComputeBudget = ComputeBudget(
        max_frame_count=4, detector_pixel_count=640 * 360, matting_size_px=512, min_matting_area_ratio=0.05
    )
    gpu_budget: ComputeBudget = ComputeBudget(
        max_frame_count=24, detector_pixel_count=1280 * 720, matting_size_px=1024, min_matting_area_ratio=0.0
    )

    # Detection
    min_detection_probability: float = 0.7
    label_pixel_count: int = 960 * 540
    """The maximum resolution of a label image."""
    dilation_ratio: float = 0.006
    """Of the image's long side. A tracking patch that overlaps a silhouette moves with it."""

    # The probability that a track with this label moves
    person_probability: float = 0.9
    animal_probability: float = 0.9
    vehicle_probability: float = 0.5
    box_fill_ratio: float = 0.7
    """Scales the probability inside a box without a matte, which also contains background."""

    # Tracks that no segmented frame observes
    neighbor_count: int = 4
    max_neighbor_distance_ratio: float = 0.04
    """Of the image's long side."""
