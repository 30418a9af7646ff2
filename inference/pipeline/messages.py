"""The text of diagnostics and grades, as the user reads it."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..common.diagnostics import Diagnostic
from ..common.diagnostics import DiagnosticCode as Code
from ..reconstruction.types import Grade

_MAX_LISTED_ITEM_COUNT = 6
_FALLBACK_NOTICE = "That solve was used. If this happens on every shot, test the weights with the self-test."

_GRADE_SUMMARIES: dict[Grade, str] = {
    "good": "Good: CG should stick on every frame.",
    "fair": "Fair: check it against the plate.",
    "poor": "Poor: do not use it without repair.",
}

# Each is formatted with the diagnostic's values, and with the fields of `format_diagnostic`.
_TEMPLATES: dict[Code, str] = {
    Code.FOOTAGE_CUT: (
        "The footage has a cut before frame {frames}. Only its longest part was solved, frames "
        "{first_frame_number}-{last_frame_number}. Solve each other part by its frame range."
    ),
    Code.INTERLACED_FOOTAGE: (
        "The footage is interlaced, so each camera is that of its frame's first field. "
        "Deinterlace the plate to that field before compositing."
    ),
    Code.PULLDOWN_FOOTAGE: (
        "The footage has 3:2 pulldown, so each camera is that of the film frame in its frame's first field. "
        "Remove the pulldown and solve again if you need an even camera move."
    ),
    Code.UNREADABLE_IMAGES: "These images are damaged or unusable, and were skipped: {files}.",
    Code.IMAGES_NOT_SELECTED: (
        "These were left out, since they do not seem to belong to the shot: {files}. "
        "To solve photos together, put them in one directory and set the kind of footage to photos."
    ),
    Code.STOPPED_EARLY: "The solve was stopped early, so {count} frames have no camera ({frame_ranges}).",
    Code.UNSOLVED_FRAMES: "{count} of {frame_count} frames could not be solved ({frame_ranges}).",
    Code.DOUBTFUL_FRAMES: (
        "{count} of {frame_count} frames have a doubtful camera: too few tracks fit it ({frame_ranges})."
    ),
    Code.UNVERIFIED_NETWORK_FRAMES: (
        "{count} of {frame_count} frames have the network's camera, with too few tracks to verify it ({frame_ranges})."
    ),
    Code.RAW_RESULT: "This is the network's raw result. It was not validated against the footage.",
    Code.NETWORK_INCOMPLETE: (
        "The network registered only {network_image_count} of {keyframe_count} keyframes, and a solve from the tracks "
        "alone registers {tracks_image_count}. " + _FALLBACK_NOTICE
    ),
    Code.NETWORK_CONTRADICTED: (
        "The network's cameras contradict the footage: they fit {network_inlier_ratio:.0%} of the validation tracks, "
        "and a solve from the tracks alone fits {tracks_inlier_ratio:.0%}. " + _FALLBACK_NOTICE
    ),
    Code.COMPETING_MOTION: (
        "Part of the image moves against the rest, and was excluded. Check that the camera follows the set."
    ),
    Code.MANUAL_TRACKS_REJECTED: "These manual tracks do not fit a static point, and were rejected: {tracks}.",
    Code.FOCAL_UNOBSERVABLE: (
        "The camera is locked off, so its focal length cannot be measured. The reported value is a default."
    ),
    Code.FOCAL_FROM_VANISHING_POINTS: (
        "The camera is locked off, so its focal length comes from vanishing points, with an uncertainty of "
        "{sigma_ratio:.0%}. Give the exact value if you know it."
    ),
    Code.FOCAL_UNCERTAIN: "This camera move barely constrains the focal length, which may be inaccurate.",
    Code.FOCAL_PRIOR_MISMATCH: (
        "The solved focal length differs by {deviation_ratio:+.0%} from the given or EXIF value. "
        "Check the sensor width, and whether the image was cropped."
    ),
    Code.FOCAL_PRIOR_IGNORED: "The footage contradicts the given or EXIF focal length, so it was solved without it.",
    Code.EXIF_FOCAL_IMPLAUSIBLE: (
        "The EXIF focal length of {focal_mm:g} mm (35 mm equivalent) is impossible, and was ignored: {files}."
    ),
    Code.PIXEL_ASPECT_ESTIMATED: (
        "The footage is squeezed: its pixel aspect measures {pixel_aspect:.3f}. Give the exact value if you know it."
    ),
    Code.STABILIZED_FOOTAGE: (
        "A stabiliser has shifted the image, so the lens shift is animated. Solve the original if you have it."
    ),
    Code.PARTIAL_SHOT: "The footage has a cut, and only one side of it is solved.",
    Code.UNTRACKED_FRAMES: (
        "Only {tracked_frame_count} of {frame_count} frames are verified by tracks. Add manual tracks in the others."
    ),
    Code.HIGH_VALIDATION_ERROR: (
        "The solve error on the validation tracks is {error_px:.1f} px. Solve the least compressed copy."
    ),
    Code.CORRELATED_ERROR: (
        "Neighbouring tracks share an error of {error_px:.1f} px, so CG may slide. Mask whatever moves slowly."
    ),
    Code.ROLLING_SHUTTER_SKEW: "CG will slide by about {skew_px:.1f} px unless it is rendered with a rolling shutter.",
    Code.WEAK_LINKS: "Few tracks link frames {frame_pairs}, so the scale may jump. Add manual tracks there.",
    Code.LOW_COVERAGE: (
        "The tracks cover only {coverage_ratio:.0%} of the image, and CG may slide elsewhere. Add manual tracks."
    ),
    Code.LARGE_MOVING_REGION: (
        "Much of the image does not move with the set. If the camera follows a moving object, mask that object."
    ),
    Code.LOW_PARALLAX: "The shot has little parallax, so distances are uncertain.",
    Code.WEAKLY_CONSTRAINED_PATH: (
        "The tracks constrain the lens and the camera path only weakly. Give the focal length."
    ),
    Code.ZOOM_NOT_MODELED: "The lens was given as fixed, but the tracks show a zoom. Solve again with a zoom allowed.",
    Code.UP_AXIS_UNCERTAIN: (
        "Little in the shot shows which way is up, so the world may be tilted by {sigma_deg:.0f} degrees. Level it "
        "with Set Floor, or rotate the root."
    ),
    Code.NO_TRIANGULATED_DEPTH: (
        "The camera travels too little to triangulate the tracks. The points show directions only."
    ),
    Code.NO_DENSE_DEPTH: "No dense depth could be measured, so the cloud holds only the tracks.",
    Code.PREVIOUS_SOLVE_MISMATCH: (
        "This solve differs too much from the previous one to be aligned to it, so it was aligned to gravity instead."
    ),
    Code.GPS_OUTLIERS: "The GPS position of {count} photos is missing or wrong, and was ignored ({frame_ranges}).",
    Code.GPS_REJECTED: (
        "The photos' GPS was not used for the scale: it misses the solved cameras by {residual_m:.1f} m, which is too "
        "much for positions that spread {width_m:.0f} m across their path."
    ),
    Code.SCALE_FROM_GPS: "The scale is from the photos' GPS.",
    Code.SCALE_FROM_CAMERA_HEIGHT: "The scale is a guess: the camera is put {camera_height_m} m above the floor.",
    Code.SCALE_FROM_PREVIOUS_SOLVE: "The scale is the previous solve's.",
    Code.SCALE_ARBITRARY: "The scale is a guess, and no floor was found.",
}


def format_diagnostic(diagnostic: Diagnostic, frame_number_by_index: Mapping[int, int]) -> str:
    numbers = [frame_number_by_index[index] for index in diagnostic.frame_indices]
    runs = np.split(np.array(numbers), np.flatnonzero(np.diff(numbers) != 1) + 1) if numbers else []
    return _TEMPLATES[diagnostic.code].format(
        **diagnostic.values,
        count=len(numbers),
        frames=_format_list([str(number) for number in numbers]),
        frame_ranges=_format_list([str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]),
        frame_pairs=_format_list([f"{a} and {b}" for a, b in zip(numbers[::2], numbers[1::2], strict=False)]),
        tracks=_format_list(diagnostic.track_names),
        files=_format_list(diagnostic.file_names),
    )


def format_grade(grade: Grade, defect_messages: Iterable[str]) -> str:
    return " ".join([_GRADE_SUMMARIES[grade], *defect_messages]) if grade in _GRADE_SUMMARIES else ""


def _format_list(items: Sequence[str]) -> str:
    return ", ".join(items[:_MAX_LISTED_ITEM_COUNT]) + (" and more" if len(items) > _MAX_LISTED_ITEM_COUNT else "")
