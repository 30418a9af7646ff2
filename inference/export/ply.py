"""The point cloud as a PLY file for other tools."""

from pathlib import Path

from ..formats.ply import write_ply
from ..geometry.axes import Y_UP_FROM_Z_UP
from ..geometry.point_cloud import PointCloud
from ..geometry.similarity import Sim3

_Y_UP_FROM_RESULT = Sim3(Y_UP_FROM_Z_UP[:3, :3], Y_UP_FROM_Z_UP[:3, 3], scale=1.0)


def write_y_up_ply(cloud: PointCloud, path: Path) -> None:
    """PLY cannot declare an up axis, so the coordinates must be those of the Nuke camera and the glTF proxy."""
    write_ply(path, _Y_UP_FROM_RESULT.transform_cloud(cloud))
