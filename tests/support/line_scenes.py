"""Cameras with a known orientation, and the segments that they see of a Manhattan world. Z is up."""

import numpy as np
from scipy.spatial.transform import Rotation

from setsolve.inference.geometry.cameras import Cameras
from setsolve.inference.geometry.intrinsics import Intrinsics

IMAGE_SIZE = np.array([640, 360])


def build_oriented_cameras(yaw_deg, pitch_deg, roll_deg=0.0, focal_px=544.0):
    """At the origin. The angles broadcast to one camera each, and a yaw of 0 looks along +Y."""
    angles_deg = np.column_stack(np.broadcast_arrays(np.atleast_1d(yaw_deg), np.subtract(pitch_deg, 90), roll_deg))
    count = len(angles_deg)
    intrinsics = Intrinsics.create_centered(np.tile(IMAGE_SIZE, (count, 1)), np.full((count, 2), focal_px))
    return Cameras(Rotation.from_euler("ZXZ", angles_deg, degrees=True).as_matrix(), np.zeros((count, 3)), intrinsics)


def project_random_segments(camera, directions, rng, noise_px=0.2):
    """(N, 2, 2) One segment along each of the world `directions` (N, 3), at a random pixel."""
    centers = camera.compute_world_rays(rng.uniform(0.1, 0.9, (len(directions), 2)) * IMAGE_SIZE)
    offsets = directions * rng.uniform(15, 50, (len(directions), 1)) / camera.intrinsics.focal_px[0]
    segments = camera.project(np.stack([centers - offsets, centers + offsets], axis=1))
    return segments + rng.normal(0, noise_px, segments.shape)


def compute_up_error_deg(up):
    return np.degrees(np.arccos(np.clip(up[2], -1, 1)))
