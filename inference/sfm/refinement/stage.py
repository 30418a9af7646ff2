"""The refinement stage, common to all engines.

In order: motion model check, lens and shutter selection, loop closure and a final bundle adjustment on the keyframes,
then registration of the frames between them.
"""

import logging
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.arrays import FloatArray
from ...common.progress import ProgressCallback, scale_progress
from ...features.stage import TrackingResult
from ...features.subsampling import subsample_tracks
from ...media.shot import Shot
from ...optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters, LensParameter
from ...optim.priors import Priors
from ...optim.robust_refinement import (
    adjust_and_filter_in_place,
    adjust_with_annealing_in_place,
    estimate_inlier_threshold_px,
    estimate_track_weights,
)
from ...optim.triangulation import triangulate_observations, triangulate_tracks_in_place
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.tracks import TrackRole
from ...reconstruction.types import FootageKind
from ..initialization.initialization import Initialization, reset_weakly_observed_images_in_place
from ..initialization.options import InitializationOptions
from ..lens_priors import UNKNOWN_FOCAL_SIGMA
from ..rolling_shutter import MotionField, RollingShutter
from ..selection.hypothesis import Hypothesis, fit_hypothesis, select_readout_axis
from ..selection.motion_models import (
    fit_locked_camera,
    fit_tripod_camera,
    generate_small_motion_hypotheses,
    has_parallax,
    is_stationary,
)
from ..selection.options import SelectionOptions
from ..selection.ranking import select_best_hypothesis
from .doming import correct_doming
from .frame_registration import register_intermediate_frames, reset_underconstrained_frames_in_place
from .lens_selection import select_lens_model_in_place
from .loop_closure import close_loops
from .options import RefinementOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RefinementResult:
    """Both reconstructions and `validation_observations` are rectified for the rolling shutter."""

    reconstruction: Reconstruction
    """Covers every frame."""
    keyframe_reconstruction: Reconstruction
    """The bundle-adjusted keyframes, against which `reconstruction` was registered."""
    validation_observations: Observations
    dynamic_observations: Observations
    """The observations of tracks that probably lie on moving objects."""
    priors: Priors
    shutter: RollingShutter
    shutter_skew_rms_px: float
    """The RMS displacement of the observations by the rolling shutter."""
    motion_field: MotionField

    def rectify_image(self, image_id: int, image: NDArray[Any]) -> NDArray[Any]:
        """Warps `image`, of any resolution, to what a global shutter would have recorded."""
        return self.motion_field.rectify_image(image_id, image, self.shutter) if self.shutter.readout_frames else image


def run_refinement(
    initialization: Initialization,
    shot: Shot,
    tracking: TrackingResult,
    report_progress: ProgressCallback,
    options: RefinementOptions,
    initialization_options: InitializationOptions,
) -> RefinementResult:
    priors = initialization.priors
    estimate = initialization.estimate
    keyframe_ids = tracking.keyframe_ids
    observations = initialization.select_fitted(tracking.observations)
    motion_field = MotionField(observations, shot.frame_sizes[0])
    shutter = RollingShutter(estimate.readout_axis, estimate.readout_frames)
    unrectified = subsample_tracks(
        observations.select_images(keyframe_ids), shot.frame_sizes, options.observation_budget
    )
    keyframes = initialization.build_reconstruction(
        motion_field.rectify_observations(unrectified, shutter), initialization_options
    )
    report_progress(0.1)

    free_parameters = FreeParameters(keyframes.registered_image_ids, BASIC_LENS_PARAMETERS, zoom=keyframes.has_zoom)
    # A network never predicts exactly zero translation, and moving objects mimic parallax.
    if priors.has_pose.any() or estimate.has_competing_motion:
        keyframes = _reselect_motion_model(keyframes, free_parameters, priors, options.selection)
    if _is_locked_off(keyframes, priors, options.selection):
        logger.info("Motion model: locked off; skipping lens, shutter and loop closure")
        keyframes = fit_locked_camera(keyframes, priors)
        shutter = RollingShutter()
        free_parameters = FreeParameters(keyframes.registered_image_ids)
    else:
        _adjust_to_manual_tracks_in_place(keyframes, free_parameters, priors, options)
        adjust_and_filter_in_place(
            keyframes, free_parameters, priors, round_count=1, function_tolerance=options.coarse_function_tolerance
        )
        priors = _relax_inconsistent_focal_prior(keyframes, priors, options)
        keyframes, free_parameters, shutter = _select_lens_and_shutter_in_place(
            keyframes, unrectified, shutter, free_parameters, motion_field, priors, tracking.footage_kind, options
        )
        report_progress(0.4)
        if tracking.footage_kind == "sequence":
            # After lens and shutter selection, whose errors limit how well the two ends of a loop can agree.
            compute_skew = partial(motion_field.compute_skew, shutter=shutter)
            keyframes = close_loops(keyframes, shot, estimate, free_parameters, priors, compute_skew, options)
        reset_weakly_observed_images_in_place(keyframes, priors, initialization_options)
        adjust_and_filter_in_place(keyframes, free_parameters, priors, round_count=1)
        reset_weakly_observed_images_in_place(keyframes, priors, initialization_options)
        shutter = replace(shutter, readout_frames=keyframes.readout_frames)
    report_progress(0.7)

    rectified = motion_field.rectify_observations(observations, shutter)
    reconstruction = register_intermediate_frames(
        _triangulate_all_tracks(keyframes, rectified.select_images(keyframe_ids), priors),
        keyframe_ids,
        rectified,
        priors,
        free_parameters,
        tracking.footage_kind,
        scale_progress(report_progress, 0.7, 1),
        options,
    )
    skew_rms_px = 0.0
    if keyframes.readout_frames:
        skew_rms_px = float(np.sqrt(2 * np.mean((rectified.pixel - observations.pixel) ** 2)))
    dynamic_observations = _select_dynamic_observations(
        tracking.observations, initialization, keyframes, reconstruction, options
    )
    reset_underconstrained_frames_in_place(reconstruction, keyframes, bool(priors.has_pose.any()), options)
    logger.info(
        "Refined %d of %d frames from %d keyframes: motion %s, readout %.3f frames along %s, RMS skew %.2f px",
        reconstruction.is_registered.sum(),
        len(shot),
        keyframes.is_registered.sum(),
        reconstruction.motion,
        shutter.readout_frames,
        "xy"[shutter.axis],
        skew_rms_px,
    )
    return RefinementResult(
        reconstruction=reconstruction,
        keyframe_reconstruction=keyframes,
        validation_observations=motion_field.rectify_observations(tracking.validation_observations, shutter),
        dynamic_observations=dynamic_observations,
        priors=priors,
        shutter=shutter,
        shutter_skew_rms_px=skew_rms_px,
        motion_field=motion_field,
    )


def _reselect_motion_model(
    reconstruction: Reconstruction, free_parameters: FreeParameters, priors: Priors, options: SelectionOptions
) -> Reconstruction:
    """Ranks a free camera against a tripod again, after a change of the tracks or the lens that can mimic parallax."""
    required_motion = priors.constraints.motion
    if reconstruction.motion != "free":
        return reconstruction
    if required_motion not in (None, "free"):
        logger.info("Motion model: tripod, because the constraint is %s", required_motion)
        return fit_tripod_camera(reconstruction, free_parameters, priors, options)
    # A tripod has no position for a keyframe that only a network has posed.
    has_empty_keyframe = not reconstruction.count_inliers_per_image()[reconstruction.registered_image_ids].all()
    if has_empty_keyframe or has_parallax(reconstruction, options):
        return reconstruction
    tripod = Hypothesis("tripod", fit_tripod_camera(reconstruction, free_parameters, priors, options), free_parameters)
    hypotheses = [Hypothesis("current", reconstruction, free_parameters)]
    if required_motion is None:
        hypotheses.append(tripod)
    if not priors.has_pose.any():
        hypotheses += generate_small_motion_hypotheses(tripod, priors, options)
    fitted = [fit_hypothesis(hypothesis, priors, options) for hypothesis in hypotheses]
    return select_best_hypothesis(fitted, priors, options).reconstruction


def _is_locked_off(reconstruction: Reconstruction, priors: Priors, options: SelectionOptions) -> bool:
    if reconstruction.motion != "tripod":
        return False
    required_motion = priors.constraints.motion
    return required_motion == "locked" if required_motion else is_stationary(reconstruction, options)


def _adjust_to_manual_tracks_in_place(
    reconstruction: Reconstruction, free_parameters: FreeParameters, priors: Priors, options: RefinementOptions
) -> None:
    """A manual marker with a large residual may close a loop, so it constrains the cameras before outlier filtering."""
    track_ids = reconstruction.tracks.manual_track_ids
    is_inlier = reconstruction.is_inlier[reconstruction.get_registered_rows(track_ids)]
    if not is_inlier.all():
        threshold_px = options.max_manual_track_drift_px * reconstruction.pixel_scale
        logger.info(
            "%d of %d manual observations are outliers; adjusting to those within %.0f px",
            (~is_inlier).sum(),
            len(is_inlier),
            threshold_px,
        )
        triangulate_tracks_in_place(reconstruction, track_ids, threshold_px)
        adjust_with_annealing_in_place(reconstruction, free_parameters, priors)


def _relax_inconsistent_focal_prior(
    reconstruction: Reconstruction, priors: Priors, options: RefinementOptions
) -> Priors:
    """Widens each camera's prior that the tracks contradict: EXIF survives cropping; a sensor width may be wrong."""
    log_ratios = np.log(reconstruction.cameras.intrinsics.focal_px / priors.cameras.intrinsics.focal_px)[:, 0]
    residual_sigmas = np.abs(log_ratios) / priors.log_focal_sigmas
    camera_ids, image_ids = reconstruction.camera_ids, reconstruction.registered_image_ids
    relaxed_camera_ids = [
        camera_id
        for camera_id in np.unique(camera_ids[image_ids]).tolist()
        if np.median(residual_sigmas[image_ids[camera_ids[image_ids] == camera_id]])
        > options.max_focal_prior_residual_sigmas
    ]
    logger.info(
        "Focal length priors: median residual %.1f sigmas (max %.1f); relaxed for cameras %s",
        np.median(residual_sigmas[image_ids]),
        options.max_focal_prior_residual_sigmas,
        relaxed_camera_ids,
    )
    min_sigmas = UNKNOWN_FOCAL_SIGMA * np.isin(camera_ids, relaxed_camera_ids)
    return replace(priors, log_focal_sigmas=np.maximum(priors.log_focal_sigmas, min_sigmas))


def _select_lens_and_shutter_in_place(
    reconstruction: Reconstruction,
    unrectified: Observations,
    initial_shutter: RollingShutter,
    free_parameters: FreeParameters,
    motion_field: MotionField,
    priors: Priors,
    footage_kind: FootageKind,
    options: RefinementOptions,
) -> tuple[Reconstruction, FreeParameters, RollingShutter]:
    """Modifies `reconstruction`, and may return a different one. `initial_shutter` has rectified it already."""
    shutter = initial_shutter
    if footage_kind == "sequence" and priors.constraints.has_rolling_shutter is not False:

        @cache
        def get_displacements(axis: int) -> FloatArray:
            return motion_field.compute_skew(unrectified, replace(initial_shutter, axis=axis))

        width, height = reconstruction.cameras.intrinsics.size[0]
        if not shutter.readout_frames and width < height:
            shutter = RollingShutter(select_readout_axis(reconstruction, free_parameters, get_displacements, priors)[0])
        reconstruction.shutter_displacement_px = get_displacements(shutter.axis)
        reconstruction.image_readouts = np.full_like(reconstruction.image_readouts, shutter.readout_frames)
    reconstruction, free_parameters = select_lens_model_in_place(reconstruction, priors, footage_kind, options)
    # Until they are modelled, a rolling shutter, a stabiliser and a squeeze all mimic parallax.
    if (
        (reconstruction.readout_frames and not initial_shutter.readout_frames)
        or free_parameters.principal_point_drift
        or LensParameter.ASPECT in free_parameters.lens
    ):
        reconstruction = _reselect_motion_model(reconstruction, free_parameters, priors, options.selection)
    if footage_kind == "photos":
        reconstruction, free_parameters = correct_doming(reconstruction, free_parameters, priors, options)
    shutter = replace(shutter, readout_frames=reconstruction.readout_frames)
    if shutter.readout_frames:
        # The image velocities depend weakly on the readout time, so they are recomputed with its estimate.
        skew_px = motion_field.compute_skew(unrectified, shutter)
        reconstruction.shutter_displacement_px = skew_px
        reconstruction.observations = replace(unrectified, pixel=unrectified.pixel - shutter.readout_frames * skew_px)
    return reconstruction, free_parameters, shutter


def _triangulate_all_tracks(keyframes: Reconstruction, observations: Observations, priors: Priors) -> Reconstruction:
    """Triangulates `observations`, of which `keyframes` holds a subsample. Images without inliers gain none."""
    triangulated = triangulate_observations(
        keyframes, observations, estimate_inlier_threshold_px(keyframes, priors.noise)
    )
    unconstrained_image_ids = np.flatnonzero(keyframes.count_inliers_per_image() == 0)
    triangulated.is_inlier[triangulated.observations.get_image_rows(unconstrained_image_ids)] = False
    triangulated.track_weights = estimate_track_weights(triangulated, priors.noise)
    return triangulated


def _select_dynamic_observations(
    observations: Observations,
    initialization: Initialization,
    keyframes: Reconstruction,
    reconstruction: Reconstruction,
    options: RefinementOptions,
) -> Observations:
    """The tracks that the initialization rejected, and with network depth also those that failed to triangulate.

    Stereo matching fails on most moving objects without a mask. A network predicts depth for them.
    """
    keyframe_rows = observations.get_image_rows(keyframes.registered_image_ids)
    keyframe_counts = np.bincount(observations.track_id[keyframe_rows], minlength=observations.track_count)
    is_dynamic = initialization.tracks.role == TrackRole.REJECTED
    if initialization.estimate.depth_maps:
        has_point = reconstruction.has_point(np.arange(observations.track_count))
        is_dynamic |= (keyframe_counts >= options.min_dynamic_track_keyframe_count) & ~has_point
    logger.info("%d of %d tracks are dynamic", is_dynamic.sum(), len(is_dynamic))
    return observations.select(is_dynamic[observations.track_id])
