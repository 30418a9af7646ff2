"""Rotation-only reconstruction. Incremental SfM would misread a nodal pan as a translation past a plane."""

import logging

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from ...common.arrays import IntArray
from ...geometry.ransac import estimate_pure_rotation
from ...optim.bundle_adjustment import bundle_adjust_in_place
from ...optim.parameters import BASIC_LENS_PARAMETERS, FreeParameters
from ...optim.priors import Priors
from ...optim.triangulation import triangulate_all_in_place
from ...reconstruction.reconstruction import Reconstruction
from ..selection.hypothesis import Hypothesis
from ..selection.motion_models import fit_tripod_camera
from ..selection.zoom_curve import is_zoom
from .options import MappingOptions

logger = logging.getLogger(__name__)


def generate_tripod_hypotheses(
    unregistered: Reconstruction, keyframe_ids: IntArray, priors: Priors, allows_zoom: bool, options: MappingOptions
) -> list[Hypothesis]:
    """With a fixed and with a zooming lens, as the constraints allow. Empty if no two keyframes share enough tracks."""
    chained = _chain_rotations(unregistered, keyframe_ids, priors, options)
    if chained is None:
        return []
    is_zoom_required = allows_zoom and priors.constraints.has_zoom
    hypotheses = []
    for has_zoom in (True,) if is_zoom_required else (False, True) if allows_zoom else (False,):
        free_parameters = FreeParameters(chained.registered_image_ids, BASIC_LENS_PARAMETERS, zoom=has_zoom)
        tripod = fit_tripod_camera(chained, free_parameters, priors, options.selection)
        # Per-image focal lengths that form no zoom curve have absorbed something else, such as forward motion.
        if not has_zoom or is_zoom_required or is_zoom(tripod, "sequence", options.selection):
            hypotheses.append(Hypothesis("tripod with zoom" if has_zoom else "tripod", tripod, free_parameters))
    return hypotheses


def _chain_rotations(
    unregistered: Reconstruction, keyframe_ids: IntArray, priors: Priors, options: MappingOptions
) -> Reconstruction | None:
    """Composes relative rotations, estimated with the prior intrinsics, over the largest connected set of keyframes."""
    tripod = unregistered.copy()
    tripod.motion = "tripod"
    observations, cameras = tripod.observations, tripod.cameras
    covisibility = observations.compute_covisibility()[keyframe_ids][:, keyframe_ids].astype(float)
    covisibility.data[covisibility.data < options.min_rotation_correspondence_count] = 0
    covisibility.eliminate_zeros()
    # The maximum spanning tree passes over keyframes without tracks, such as a black frame.
    tree = minimum_spanning_tree(-covisibility)
    components = connected_components(tree, directed=False)[1]
    root_index = int(np.argmax(components == np.bincount(components).argmax()))
    order, parents = breadth_first_order(tree, root_index, directed=False)
    logger.info("Rotations connect %d of %d keyframes", len(order), len(keyframe_ids))
    if len(order) < 2:
        return None
    for parent_id, image_id in zip(keyframe_ids[parents[order[1:]]], keyframe_ids[order[1:]], strict=True):
        parent_rows, rows = observations.find_weighted_correspondences(parent_id, image_id)
        parent_rays = cameras.intrinsics[parent_id].unproject(observations.pixel[parent_rows])
        rays = cameras.intrinsics[image_id].unproject(observations.pixel[rows])
        parent_from_image = estimate_pure_rotation(parent_rays, rays, options.rotation_threshold_rad).rotation
        cameras.rotation[image_id] = cameras.rotation[parent_id] @ parent_from_image
    keyframe_ids = np.sort(keyframe_ids[order])
    tripod.is_registered[keyframe_ids] = True
    triangulate_all_in_place(tripod, options.chained_rotation_threshold_px * tripod.pixel_scale)
    bundle_adjust_in_place(tripod, FreeParameters(keyframe_ids), priors, tripod.pixel_scale / 2, max_iterations=3)
    triangulate_all_in_place(tripod, tripod.pixel_scale)
    return tripod
