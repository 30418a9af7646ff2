"""Typed findings about a solve. Stages emit them; `pipeline/messages.py` turns them into text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Severity(StrEnum):
    INFO = "info"
    """States where a value comes from."""
    WARNING = "warning"
    """Shown to the user; does not affect the grade."""
    DEFECT = "defect"
    """A failed criterion of the grade "good"."""


class DiagnosticCode(StrEnum):
    """The values are stored in report.json, and never change."""

    # Footage and frames
    FOOTAGE_CUT = "footage_cut"
    INTERLACED_FOOTAGE = "interlaced_footage"
    PULLDOWN_FOOTAGE = "pulldown_footage"
    UNREADABLE_IMAGES = "unreadable_images"
    IMAGES_NOT_SELECTED = "images_not_selected"
    STOPPED_EARLY = "stopped_early"
    UNSOLVED_FRAMES = "unsolved_frames"
    DOUBTFUL_FRAMES = "doubtful_frames"
    UNVERIFIED_NETWORK_FRAMES = "unverified_network_frames"

    # Initialisation
    RAW_RESULT = "raw_result"
    NETWORK_INCOMPLETE = "network_incomplete"
    NETWORK_CONTRADICTED = "network_contradicted"
    COMPETING_MOTION = "competing_motion"
    MANUAL_TRACKS_REJECTED = "manual_tracks_rejected"

    # Lens
    FOCAL_UNOBSERVABLE = "focal_unobservable"
    FOCAL_FROM_VANISHING_POINTS = "focal_from_vanishing_points"
    FOCAL_UNCERTAIN = "focal_uncertain"
    FOCAL_PRIOR_MISMATCH = "focal_prior_mismatch"
    FOCAL_PRIOR_IGNORED = "focal_prior_ignored"
    EXIF_FOCAL_IMPLAUSIBLE = "exif_focal_implausible"
    PIXEL_ASPECT_ESTIMATED = "pixel_aspect_estimated"
    STABILIZED_FOOTAGE = "stabilized_footage"

    # Grade criteria
    PARTIAL_SHOT = "partial_shot"
    UNTRACKED_FRAMES = "untracked_frames"
    HIGH_VALIDATION_ERROR = "high_validation_error"
    CORRELATED_ERROR = "correlated_error"
    ROLLING_SHUTTER_SKEW = "rolling_shutter_skew"
    WEAK_LINKS = "weak_links"
    LOW_COVERAGE = "low_coverage"
    LARGE_MOVING_REGION = "large_moving_region"
    LOW_PARALLAX = "low_parallax"
    WEAKLY_CONSTRAINED_PATH = "weakly_constrained_path"
    ZOOM_NOT_MODELED = "zoom_not_modeled"
    UP_AXIS_UNCERTAIN = "up_axis_uncertain"

    # Cloud and world
    NO_TRIANGULATED_DEPTH = "no_triangulated_depth"
    NO_DENSE_DEPTH = "no_dense_depth"
    PREVIOUS_SOLVE_MISMATCH = "previous_solve_mismatch"
    GPS_OUTLIERS = "gps_outliers"
    GPS_REJECTED = "gps_rejected"
    SCALE_FROM_GPS = "scale_from_gps"
    SCALE_FROM_CAMERA_HEIGHT = "scale_from_camera_height"
    SCALE_FROM_PREVIOUS_SOLVE = "scale_from_previous_solve"
    SCALE_ARBITRARY = "scale_arbitrary"


@dataclass(frozen=True)
class Diagnostic:
    code: DiagnosticCode
    severity: Severity = Severity.WARNING
    frame_indices: tuple[int, ...] = ()
    """In the clip, from 0."""
    track_names: tuple[str, ...] = ()
    values: Mapping[str, float] = field(default_factory=dict)
    """The measurements behind the finding, with their units in the keys."""
    file_names: tuple[str, ...] = ()
    """Relative to the footage's directory."""
