"""The starting point of the refinement: keyframe cameras, their priors and the tracks' roles."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ...common.arrays import IntArray
from ...common.diagnostics import Diagnostic, DiagnosticCode
from ...geometry.cameras import Cameras
from ...optim.priors import Priors
from ...optim.triangulation import triangulate_all_in_place
from ...reconstruction.estimate import EngineEstimate
from ...reconstruction.images import ImageTable
from ...reconstruction.observations import Observations
from ...reconstruction.reconstruction import Reconstruction
from ...reconstruction.tracks import TrackRole, TrackTable
from ..mapping.stage import MappingInput
from .options import InitializationOptions

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Initialization:
    """Keyframe cameras that reproject the tracks within a few pixels, or else are as the network predicted them."""

    estimate: EngineEstimate
    image_ids: IntArray
    """The estimate's images, and any others that were registered afterwards."""
    cameras: Cameras  # one per image of the shot
    priors: Priors
    images: ImageTable
    tracks: TrackTable
    """Dynamic tracks and mismatches have the role REJECTED."""
    diagnostics: tuple[Diagnostic, ...] = ()
    has_used_segmenter: bool = False
    """Whether people, animals and vehicles were detected for it."""

    def select_fitted(self, observations: Observations) -> Observations:
        """Applies the roles of `tracks` to `observations`."""
        return replace(observations, tracks=self.tracks).select_role(TrackRole.FITTED)

    def build_reconstruction(self, observations: Observations, options: InitializationOptions) -> Reconstruction:
        """Triangulates the fitted tracks, and resets the images that too few of them support."""
        reconstruction = self.triangulate_tracks(self.select_fitted(observations), options.inlier_threshold_px)
        reset_weakly_observed_images_in_place(reconstruction, self.priors, options)
        return reconstruction

    def triangulate_tracks(self, observations: Observations, threshold_px: float) -> Reconstruction:
        reconstruction = Reconstruction.create_unregistered(observations, self.cameras, self.images)
        reconstruction.is_registered[self.image_ids] = True
        reconstruction.motion = self.estimate.motion
        triangulate_all_in_place(reconstruction, threshold_px * reconstruction.pixel_scale)
        return reconstruction


def initialize_from_tracks(estimate: EngineEstimate, mapping_input: MappingInput) -> Initialization:
    cameras = mapping_input.lens_priors.cameras.copy()
    cameras[estimate.image_ids] = estimate.cameras
    images = mapping_input.images
    return Initialization(
        estimate,
        estimate.image_ids,
        cameras,
        mapping_input.lens_priors,
        images.with_camera_per_image() if estimate.has_camera_per_image else images,
        mapping_input.observations.tracks.with_role(estimate.dynamic_track_ids, TrackRole.REJECTED),
        diagnostics=(Diagnostic(DiagnosticCode.COMPETING_MOTION),) if estimate.has_competing_motion else (),
    )


def reset_weakly_observed_images_in_place(
    reconstruction: Reconstruction, priors: Priors, options: InitializationOptions
) -> None:
    """Restores the prior pose of each image that has one and too few inliers to verify it, and drops those inliers."""
    observations = reconstruction.observations
    has_few_inliers = reconstruction.count_inliers_per_image() < options.min_image_inlier_count
    weak_image_ids = np.flatnonzero(priors.has_pose & has_few_inliers)
    logger.debug(
        "%d images with a pose prior have under %d inliers", len(weak_image_ids), options.min_image_inlier_count
    )
    reconstruction.is_inlier[observations.get_image_rows(weak_image_ids)] = False
    reconstruction.is_inlier &= reconstruction.has_point(np.arange(observations.track_count))[observations.track_id]
    # Under relative pose priors an image follows its neighbours, wherever the tracks have moved them.
    if not priors.is_relative:
        reconstruction.cameras.rotation[weak_image_ids] = priors.cameras.rotation[weak_image_ids]
        reconstruction.cameras.center[weak_image_ids] = priors.cameras.center[weak_image_ids]
