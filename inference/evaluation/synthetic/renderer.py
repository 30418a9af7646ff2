"""A ray caster for textured rectangles. It casts through the distorted lens, so each pixel's geometry is exact."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ...common.arrays import ByteArray, FloatArray, IntArray, norm
from ...geometry.cameras import Cameras
from ...geometry.sampling import sample_image
from .scene import TEXTURE_SIZE_PX, Face

_MIP_LEVEL_COUNT = 6
_LENS_BLUR_SIGMA_PX = 0.6
_CULLING_GRID_STEP_PX = 8


@dataclass(frozen=True)
class RayHits:
    """The nearest intersection of each pixel's ray."""

    depth: FloatArray  # (height, width) along the camera's z axis
    face_index: IntArray  # (height, width)
    texel: FloatArray  # (height, width, 2)
    texels_per_px: FloatArray  # (height, width)


def cast_rays(
    faces: Sequence[Face], camera: Cameras, rays: FloatArray, row_origins: FloatArray | None = None
) -> RayHits:
    """`rays` (height, width, 3) and, for a rolling shutter, `row_origins` (height, 3) are in camera space."""
    x, y = np.ascontiguousarray(rays[..., 0]), np.ascontiguousarray(rays[..., 1])
    z_buffer, texels_per_px, u, v = np.zeros((4, *x.shape), np.float32)  # z_buffer holds inverse depth.
    face_indices = np.zeros(x.shape, np.int32)
    for face_index, face in enumerate(faces):
        corner = camera.transform_to_camera(face.corner)
        edges = face.edges @ camera.rotation
        normal = np.cross(*edges)
        plane_distance = -corner @ normal / norm(normal)
        if plane_distance <= 1e-6:  # Back-face culling.
            continue
        # Maps a ray to (s, t, 1) / depth, where s and t run from 0 to 1 along the edges.
        face_from_ray = np.linalg.inv(np.column_stack([*edges, corner])).astype(np.float32)
        roi = _find_bounding_box(face_from_ray, x, y)
        if roi is None:
            continue
        s, t, inverse_depth = (row[0] * x[roi] + row[1] * y[roi] + row[2] for row in face_from_ray)
        if row_origins is not None:
            origins = (face_from_ray @ row_origins[roi[0]].T)[..., None].astype(np.float32)
            inverse_depth /= 1 - origins[2]
            s = s + origins[0] * inverse_depth
            t = t + origins[1] * inverse_depth
        is_inside = (np.minimum(s, t) >= -1e-6) & (np.maximum(s, t) <= inverse_depth + 1e-6)
        is_hit = is_inside & (inverse_depth > z_buffer[roi])
        depth = 1 / np.maximum(inverse_depth, np.float32(1e-6))
        extent_u, extent_v = (norm(edges) * face.texels_per_meter).tolist()
        offset_u, offset_v = face.texture_offset.tolist()
        footprint_scale = float(face.texels_per_meter / camera.intrinsics.focal_px[0] / np.sqrt(plane_distance))
        np.copyto(z_buffer[roi], inverse_depth, where=is_hit)
        np.copyto(face_indices[roi], face_index, where=is_hit)
        np.copyto(u[roi], s * depth * extent_u + offset_u, where=is_hit)
        np.copyto(v[roi], t * depth * extent_v + offset_v, where=is_hit)
        np.copyto(texels_per_px[roi], depth * np.sqrt(depth) * footprint_scale, where=is_hit)
    return RayHits(1 / np.maximum(z_buffer, 1e-6), face_indices, np.stack([u, v], axis=-1), texels_per_px)


def _find_bounding_box(face_from_ray: FloatArray, x: FloatArray, y: FloatArray) -> tuple[slice, slice] | None:
    """Conservative row and column bounds of a face, from a coarse grid of rays. None if it is out of frame."""
    step = _CULLING_GRID_STEP_PX
    s, t, inverse_depth = (row[0] * x[::step, ::step] + row[1] * y[::step, ::step] + row[2] for row in face_from_ray)
    margin = np.abs(face_from_ray[:, :2]).sum() * 2 * float(x[0, step] - x[0, 0])
    rows, columns = np.nonzero((np.minimum(s, t) >= -margin) & (np.maximum(s, t) <= inverse_depth + margin))
    if not len(rows):
        return None
    return (
        slice(max(rows.min() - 1, 0) * step, (rows.max() + 2) * step),
        slice(max(columns.min() - 1, 0) * step, (columns.max() + 2) * step),
    )


class TextureShader:
    """Samples a texture with trilinear mipmap filtering, which prevents aliasing."""

    def __init__(self, texture: ByteArray) -> None:
        levels = [cv2.GaussianBlur(texture, (0, 0), 0.5 * 2**level) for level in range(_MIP_LEVEL_COUNT)]
        self._mip_atlas = np.vstack(levels)

    def shade_hits(self, faces: Sequence[Face], hits: RayHits) -> FloatArray:
        level = np.clip(np.log2(np.maximum(hits.texels_per_px, 1)), 0, _MIP_LEVEL_COUNT - 1.001)
        finer_level = np.floor(level)
        # Mirrored repeat, so that the texture has no seam.
        period = 2 * (TEXTURE_SIZE_PX - 1)
        texel = np.abs(hits.texel - period * np.round(hits.texel / period)) + 0.5
        texel[..., 1] += finer_level * TEXTURE_SIZE_PX
        finer_color = sample_image(self._mip_atlas, texel)
        texel[..., 1] += TEXTURE_SIZE_PX
        coarser_color = sample_image(self._mip_atlas, texel)
        coarser_weight = level - finer_level
        color = cv2.blendLinear(finer_color, coarser_color, 1 - coarser_weight, coarser_weight)
        tints = np.array([face.tint for face in faces], np.float32)
        return cv2.GaussianBlur(color * np.take(tints, hits.face_index, axis=0), (5, 5), _LENS_BLUR_SIGMA_PX)
