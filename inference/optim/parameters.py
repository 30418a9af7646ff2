"""The parameter blocks of a bundle adjustment, and their manifold updates.

| Block | One per | Tangent space |
|---|---|---|
| image | image | rotation about the camera's axes (3), centre (3), relative zoom (1), principal point drift (2) |
| lens | camera ID | the five shared `LensParameter`s, then the camera model's own |
| point | track | two rotations about an anchor, and the inverse distance from it |
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..geometry import rotations
from ..geometry.camera_models.base import CameraModel
from ..geometry.cameras import Cameras

IMAGE_BLOCK_SIZE = 9
ROTATION = slice(0, 3)
TRANSLATION = slice(3, 6)
ZOOM = 6
PRINCIPAL_POINT_DRIFT = slice(7, 9)


class LensParameter(StrEnum):
    """Any name in `CameraModel.parameter_names` is valid wherever one of these is."""

    FOCAL = "focal"
    """Relative."""
    CX = "cx"
    """In long sides of the image."""
    CY = "cy"
    ASPECT = "aspect"
    """log(fy / fx)"""
    READOUT = "readout"
    """In frames. It displaces the observations, not the camera."""
    K1 = "k1"
    K2 = "k2"
    K3 = "k3"
    P1 = "p1"
    P2 = "p2"


_SHARED_LENS_PARAMETERS = tuple(LensParameter)[:5]
LENS_FOCAL = 0
LENS_PRINCIPAL_POINT = slice(1, 3)
LENS_ASPECT = 3
LENS_READOUT = 4
LENS_DISTORTION = slice(5, None)

# With k1 alone, the polynomial of a wide lens folds before the image corners.
BASIC_LENS_PARAMETERS = (LensParameter.FOCAL, LensParameter.K1, LensParameter.K2)
PRINCIPAL_POINT_PARAMETERS = (LensParameter.CX, LensParameter.CY)


def get_lens_parameter_names(model: CameraModel) -> tuple[str, ...]:
    """In the order of the lens block."""
    return *_SHARED_LENS_PARAMETERS, *model.parameter_names


@dataclass(frozen=True)
class FreeParameters:
    """The parameters that an adjustment may change. All others are constant."""

    image_ids: IntArray
    lens: Collection[str] = ()
    zoom: bool = False
    """Whether each image has its own focal length."""
    points: bool = True
    principal_point_drift: bool = False
    """Whether each image has its own principal point, as after electronic stabilisation."""

    def includes(self, other: "FreeParameters") -> bool:
        """Compares the intrinsic parameters only."""
        return (
            set(other.lens) <= set(self.lens)
            and other.zoom <= self.zoom
            and other.principal_point_drift <= self.principal_point_drift
        )

    def __or__(self, other: "FreeParameters") -> "FreeParameters":
        """Adds the intrinsic parameters of `other`."""
        return replace(
            self,
            lens=tuple(sorted({*self.lens, *other.lens})),
            zoom=self.zoom or other.zoom,
            principal_point_drift=self.principal_point_drift or other.principal_point_drift,
        )


@dataclass(frozen=True)
class ParameterValues:
    """The state of one problem, indexed by its own image and point indices."""

    cameras: Cameras
    image_readouts: FloatArray
    points: FloatArray  # (P, 4) homogeneous


def apply_camera_step(cameras: Cameras, image_steps: FloatArray, lens_steps: FloatArray) -> Cameras:
    """Both steps have one row per image."""
    intrinsics = cameras.intrinsics
    # The step applies to the inverse focal length. Rotations and inverse distances trade off against that linearly,
    # so the solver needs a few iterations where the curved valley of the focal length took dozens.
    focal_factors = 1 / np.clip(1 - image_steps[:, ZOOM] - lens_steps[:, LENS_FOCAL], 0.2, 5)
    aspect_factors = np.exp(np.clip(lens_steps[:, LENS_ASPECT, None], -0.5, 0.5) * np.array([0, 1]))
    principal_point_steps = lens_steps[:, LENS_PRINCIPAL_POINT] + image_steps[:, PRINCIPAL_POINT_DRIFT]
    intrinsics = replace(
        intrinsics,
        focal_px=intrinsics.focal_px * focal_factors[:, None] * aspect_factors,
        principal_point_px=intrinsics.principal_point_px + principal_point_steps * intrinsics.size.max(axis=1)[:, None],
        distortion=intrinsics.distortion + lens_steps[:, LENS_DISTORTION],
    )
    rotation = cameras.rotation @ rotations.from_rotation_vector(image_steps[:, ROTATION])
    return Cameras(rotation, cameras.center + image_steps[:, TRANSLATION], intrinsics)


def compute_point_bases(points: FloatArray, anchors: FloatArray) -> FloatArray:
    """(P, 3, 4) The derivative of each point's homogeneous coordinates with respect to its three parameters."""
    bases = np.zeros((len(points), 3, 4))
    bases[:, :2, :3] = rotations.compute_tangent_basis(points[:, :3] - points[:, 3:] * anchors)
    bases[:, 2, :3], bases[:, 2, 3] = anchors, 1
    return bases


def apply_point_step(points: FloatArray, bases: FloatArray, steps: FloatArray) -> FloatArray:
    """Clamps the inverse distance at 0: points beyond infinity could absorb any error in the rotations."""
    clamped_steps = np.column_stack([steps[:, :2], np.maximum(steps[:, 2], -points[:, 3])])
    return points + np.einsum("pk,pki->pi", clamped_steps, bases)


def compute_euclidean_jacobians(points: FloatArray, bases: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The Euclidean positions (P, 3) of homogeneous points, and their Jacobians (P, 3, 3) by the point parameters."""
    w = np.maximum(points[:, 3:], 1e-12)
    positions = points[:, :3] / w
    return positions, (bases[:, :, :3] - bases[:, :, 3:] * positions[:, None]).mT / w[:, None]
