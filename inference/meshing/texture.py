"""Multi-view texturing: UV unwrapping (xatlas), view selection per face, exposure compensation and blending."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import trimesh
import xatlas
from scipy import ndimage

from ..common.arrays import (
    BoolArray,
    ByteArray,
    FloatArray,
    IntArray,
    concatenate_ranges,
    dot,
    norm,
    normalize,
    sample_evenly,
)
from ..common.progress import ProgressCallback, iterate_with_progress, scale_progress
from ..geometry.cameras import Cameras
from ..geometry.sampling import downscale_image, get_image_size, limit_size, sample_image
from ..media.shot import Shot
from .mesh import Mesh
from .options import MeshingOptions

logger = logging.getLogger(__name__)

_SUBPIXEL_BITS = 4  # of OpenCV's fixed-point polygon vertices


@dataclass(frozen=True)
class Texture:
    uv: FloatArray  # (F, 3, 2) for each face corner, with the origin at the bottom left of the image
    image: ByteArray


def bake_texture(
    mesh: Mesh,
    shot: Shot,
    cameras: Cameras,
    masks: Mapping[int, BoolArray],
    size_px: int,
    report_progress: ProgressCallback,
    options: MeshingOptions,
) -> Texture:
    """A square texture. `cameras` has one camera for each image of `shot`.

    `masks` are by image ID, at any resolution, and True where a pixel must not be used. Images without one colour
    only the faces that no image with one has in view.
    """
    uv = _unwrap_uvs(mesh, size_px, options)
    report_progress(0.3)
    masked_ids = sample_evenly(np.array(sorted(masks), int), options.max_texture_view_count)
    other_ids = sample_evenly(np.arange(len(shot)), options.max_texture_view_count - len(masked_ids))
    image_ids = np.union1d(masked_ids, other_ids)
    view_masks = [masks.get(image_id) for image_id in image_ids.tolist()]
    images = [downscale_image(image, options.max_texture_view_pixel_count) for image in shot.read_images(image_ids)]
    view_cameras = [
        cameras[image_id].resize(get_image_size(image)) for image_id, image in zip(image_ids, images, strict=True)
    ]
    blend_weights, gains = _compute_blend_weights(mesh, view_cameras, images, view_masks, options)
    report_progress(0.6)

    texel_indices, texel_faces, texel_points = _map_texels(mesh, uv * [size_px, -size_px] + [0, size_px], size_px)
    face_starts = np.searchsorted(texel_faces, np.arange(len(mesh.faces) + 1))
    color_sums = np.zeros((len(texel_indices), 3), np.float32)
    weight_sums = np.zeros(len(texel_indices), np.float32)
    views = zip(view_cameras, images, view_masks, blend_weights, gains, strict=True)
    on_blend_progress = scale_progress(report_progress, 0.7, 1)
    for camera, image, mask, face_weights, gain in iterate_with_progress(views, len(images), on_blend_progress):
        face_indices = np.flatnonzero(face_weights)
        rows = concatenate_ranges(face_starts[face_indices], face_starts[face_indices + 1])
        weights = face_weights[texel_faces[rows]]
        pixels = camera.project(texel_points[rows])
        if mask is not None:
            weights *= ~_sample_mask(mask, camera, pixels)
        color_sums[rows] += sample_image(image, pixels) * (gain * weights[:, None])
        weight_sums[rows] += weights
    has_color = weight_sums > 0
    logger.info(
        "Baked a %d px texture from %d views (%d with a mask), which cover %d of its %d chart texels",
        size_px,
        len(images),
        len(masked_ids),
        np.count_nonzero(has_color),
        len(has_color),
    )
    colors = np.minimum(color_sums[has_color] / weight_sums[has_color, None] + 0.5, 255)
    return Texture(uv, _build_padded_image(texel_indices[has_color], colors, size_px))


def _build_padded_image(texel_indices: IntArray, colors: FloatArray, size_px: int) -> ByteArray:
    """Texels without a colour copy the nearest one: filtering reads past chart borders, and no view sees some faces."""
    image = np.full((size_px * size_px, 3), 128, np.uint8)
    image[texel_indices] = colors
    is_empty = np.ones((size_px, size_px), bool)
    is_empty.ravel()[texel_indices] = False
    rows, columns = ndimage.distance_transform_edt(is_empty, return_distances=False, return_indices=True)
    return image.reshape(size_px, size_px, 3)[rows, columns]


def _unwrap_uvs(mesh: Mesh, size_px: int, options: MeshingOptions) -> FloatArray:
    # xatlas drops faces below a fixed area, so the mesh is scaled to a fixed size.
    vertices = (mesh.vertices - mesh.vertices.mean(axis=0)) * (1000 / np.ptp(mesh.vertices, axis=0).max())
    atlas = xatlas.Atlas()
    atlas.add_mesh(vertices.astype(np.float32), mesh.faces.astype(np.uint32))
    pack_options = xatlas.PackOptions()
    pack_options.resolution = min(size_px, options.max_packing_resolution)
    pack_options.padding = 0
    pack_options.blockAlign = False
    atlas.generate(pack_options=pack_options)
    _, uv_indices, uv = atlas[0]
    return uv[uv_indices]


def _compute_blend_weights(
    mesh: Mesh, cameras: list[Cameras], images: list[ByteArray], masks: list[BoolArray | None], options: MeshingOptions
) -> tuple[FloatArray, FloatArray]:
    """Weights (views, faces) and exposure gains (views, 3).

    Each face blends the few photo-consistent views in which its projected area is largest.
    """
    scores, colors = _score_views(mesh, cameras, images, options)
    scores *= _find_unmasked_faces(mesh, cameras, masks, scores > 0)
    observed = np.ma.array(colors + options.color_offset_gray_levels, mask=np.repeat(scores[..., None] == 0, 3, axis=2))
    gains = np.ones((len(cameras), 1, 3))
    for _ in range(2):  # Automatic exposure differs between frames.
        median_colors = np.ma.median(observed * gains, axis=0)
        gains = np.ma.median(median_colors / observed, axis=1).filled(1)[:, None]
    scores /= 1 + (norm((observed * gains - median_colors).filled(0)) / options.color_sigma_gray_levels) ** 4
    # Subtracting the best excluded score makes a view's weight rise from zero, which avoids seams.
    cutoff = (
        np.sort(scores, axis=0)[-options.views_per_face_count - 1] if len(cameras) > options.views_per_face_count else 0
    )
    weights = np.maximum(scores - 0.999 * cutoff, 0)
    return (weights / np.maximum(weights.sum(axis=0), 1e-30)).astype(np.float32), gains[:, 0].astype(np.float32)


def _find_unmasked_faces(
    mesh: Mesh, cameras: list[Cameras], masks: list[BoolArray | None], is_visible: BoolArray
) -> BoolArray:
    """(views, faces), like `is_visible`. A view without a mask may show a person in front of any face."""
    has_mask = np.array([mask is not None for mask in masks])
    is_unmasked = np.tile(~is_visible[has_mask].any(axis=0), (len(cameras), 1))
    centroids = mesh.triangles.mean(axis=1)
    for view_index, (camera, mask) in enumerate(zip(cameras, masks, strict=True)):
        if mask is not None:
            is_vertex_masked = _sample_mask(mask, camera, camera.project(mesh.vertices))
            is_centroid_masked = _sample_mask(mask, camera, camera.project(centroids))
            is_unmasked[view_index] = ~(is_centroid_masked | is_vertex_masked[mesh.faces].any(axis=1))
    return is_unmasked


def _sample_mask(mask: BoolArray, camera: Cameras, pixels: FloatArray) -> BoolArray:
    mask_pixels = pixels * get_image_size(mask) / camera.intrinsics.size
    return sample_image(mask.view(np.uint8), mask_pixels, nearest=True) > 0


def _score_views(
    mesh: Mesh, cameras: list[Cameras], images: list[ByteArray], options: MeshingOptions
) -> tuple[FloatArray, FloatArray]:
    """Scores (views, faces), which are 0 where a face is not visible, and colours (views, faces, 3)."""
    triangles = mesh.triangles
    centroids = triangles.mean(axis=1)
    normals = normalize(trimesh.triangles.cross(triangles))
    scores = np.zeros((len(cameras), len(centroids)))
    colors = np.zeros((len(cameras), len(centroids), 3), np.float32)
    for view_index, (camera, image) in enumerate(zip(cameras, images, strict=True)):
        intrinsics = camera.intrinsics
        camera_vertices = camera.transform_to_camera(mesh.vertices)
        is_in_frame = intrinsics.is_visible(camera_vertices, intrinsics.project(camera_vertices))
        is_visible = is_in_frame[mesh.faces].all(axis=1) & _find_unoccluded_faces(mesh, camera, options)
        to_camera = camera.center - centroids
        pixels = camera.project(centroids)
        incidence_cosine = np.maximum(dot(normals, normalize(to_camera)), 0.02)
        border_falloff = np.clip(4 * (1 - np.abs(2 * pixels / intrinsics.size - 1).max(axis=1)), 0.1, 1)
        px_per_unit = intrinsics.focal_px[0] / norm(to_camera)
        scores[view_index] = is_visible * border_falloff * incidence_cosine * px_per_unit**2
        colors[view_index] = sample_image(cv2.blur(image, (5, 5)), pixels)
    return scores, colors


def _find_unoccluded_faces(mesh: Mesh, camera: Cameras, options: MeshingOptions) -> BoolArray:
    """(F,): tests each centroid against the plane of the front face at its pixel, found by the painter's algorithm."""
    camera = camera.resize(limit_size(camera.intrinsics.size, options.visibility_pixel_count))
    intrinsics = camera.intrinsics
    vertices = camera.transform_to_camera(mesh.vertices)
    pixels = intrinsics.project(vertices)
    triangles = vertices[mesh.faces]
    centroids = triangles.mean(axis=1)
    is_in_frame = intrinsics.is_visible(vertices, pixels)[mesh.faces].any(axis=1)
    drawn_faces = np.flatnonzero(is_in_frame & (triangles[..., 2] > 0).all(axis=1))
    back_to_front = drawn_faces[np.argsort(-centroids[drawn_faces, 2])]
    face_buffer = _rasterize_triangles(pixels[mesh.faces], back_to_front, intrinsics.size).astype(np.float32)
    front_faces = sample_image(face_buffer, intrinsics.project(centroids), nearest=True).astype(int)

    # The ray to a centroid intersects the front face's plane at this fraction of its length.
    front_normals = trimesh.triangles.cross(triangles)[front_faces]
    denominators = dot(front_normals, centroids)
    intersection_ratios = dot(front_normals, centroids[front_faces]) / np.where(denominators == 0, 1e-30, denominators)
    min_ratio = 1 - options.occlusion_depth_ratio
    is_at_similar_depth = centroids[front_faces, 2] > min_ratio * centroids[:, 2]
    return (front_faces < 0) | (intersection_ratios > min_ratio) | is_at_similar_depth


def _rasterize_triangles(triangles_px: FloatArray, draw_order: IntArray, size: IntArray) -> IntArray:
    """(height, width): the index of the last triangle in `draw_order` that covers each pixel, or -1."""
    face_buffer = np.full(size[::-1], -1, np.int32)
    clipped_px = np.clip(triangles_px[draw_order], -4 * size, 5 * size)
    fixed_point = np.round((clipped_px - 0.5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)
    for face_index, triangle in zip(draw_order.tolist(), fixed_point, strict=True):
        cv2.fillConvexPoly(face_buffer, triangle, face_index, shift=_SUBPIXEL_BITS)
    return face_buffer


def _map_texels(mesh: Mesh, triangles_px: FloatArray, size_px: int) -> tuple[IntArray, IntArray, FloatArray]:
    """The flat indices of the texels that the charts cover, sorted by face; their faces; and their world points."""
    face_buffer = _rasterize_triangles(triangles_px, np.arange(len(triangles_px)), np.array([size_px, size_px])).ravel()
    texel_indices = np.flatnonzero(face_buffer >= 0)
    texel_indices = texel_indices[np.argsort(face_buffer[texel_indices], kind="stable")]
    texel_faces = face_buffer[texel_indices]
    triangles = mesh.triangles
    edges_px = triangles_px[:, 1:] - triangles_px[:, :1]
    world_edges = triangles[:, 1:] - triangles[:, :1]
    world_from_texture = (np.linalg.pinv(edges_px, rcond=1e-3) @ world_edges).astype(np.float32)
    texel_centers = np.column_stack([texel_indices % size_px, texel_indices // size_px]) + 0.5
    offsets_px = (texel_centers - triangles_px[texel_faces, 0]).astype(np.float32)
    world_offsets = np.einsum("ni,nij->nj", offsets_px, world_from_texture[texel_faces])
    return texel_indices, texel_faces, triangles[:, 0].astype(np.float32)[texel_faces] + world_offsets
