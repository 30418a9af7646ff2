"""Converts solved cameras and tracks to the records of cameras.json."""

from dataclasses import replace

import numpy as np

from ..evaluation.best_tracks import select_best_tracks
from ..evaluation.frame_errors import FrameErrors
from ..formats.records import FORMAT_VERSION, CamerasRecord, FrameRecord, TrackRecord
from ..geometry.axes import flip_camera_axes
from ..geometry.camera_models.fisheye import FisheyeCameraModel
from ..geometry.cameras import Cameras
from ..geometry.intrinsics import DEFAULT_CAMERA_MODEL
from ..geometry.model_conversion import add_tangential_terms, convert_camera_model
from ..geometry.similarity import Sim3
from ..media.shot import Shot
from ..reconstruction.types import FootageKind
from ..sfm.sparse_cloud import compute_point_positions, has_triangulated_depth
from .matchmove import CameraSolve
from .options import SolveOptions


def build_solved_record(
    shot: Shot, camera_solve: CameraSolve, world_from_solve: Sim3, options: SolveOptions
) -> CamerasRecord:
    reconstruction, shutter = camera_solve.refinement.reconstruction, camera_solve.refinement.shutter
    cameras = world_from_solve.transform_cameras(reconstruction.cameras[reconstruction.registered_image_ids])
    solved_aspect = float(cameras.intrinsics.focal_px[0, 1] / cameras.intrinsics.focal_px[0, 0])
    return replace(
        build_cameras_record(shot, camera_solve.tracking.footage_kind, cameras, camera_solve.frame_errors),
        pixel_aspect=shot.pixel_aspect if np.isclose(solved_aspect, shot.pixel_aspect) else solved_aspect,
        readout_frames=round(shutter.readout_frames, 4),
        readout_axis="y" if shutter.axis else "x",
        tracks=_build_track_records(camera_solve, world_from_solve, options),
    )


def build_cameras_record(shot: Shot, kind: FootageKind, cameras: Cameras, frame_errors: FrameErrors) -> CamerasRecord:
    """`cameras` has one row for each of `frame_errors.image_ids`."""
    matrices, intrinsics = flip_camera_axes(cameras.to_matrices()), cameras.intrinsics
    is_fisheye = isinstance(intrinsics.model, FisheyeCameraModel)
    radial = convert_camera_model(intrinsics, DEFAULT_CAMERA_MODEL) if is_fisheye else intrinsics
    brown_coefficients = add_tangential_terms(radial).distortion
    frame_records = []
    for row, image_id in enumerate(frame_errors.image_ids.tolist()):
        frame = shot.frames[image_id]
        fl_x, fl_y = intrinsics.focal_px[row].tolist()
        cx, cy = intrinsics.principal_point_px[row].tolist()
        k1, k2, k3, p1, p2 = brown_coefficients[row].tolist()
        error_px = float(frame_errors.error_px[row])
        frame_records.append(
            FrameRecord(
                file_path=str(frame.path),
                frame_index=frame.frame_index,
                frame_number=frame.frame_number,
                transform_matrix=matrices[row].tolist(),
                w=frame.size[0],
                h=frame.size[1],
                fl_x=fl_x,
                fl_y=fl_y,
                cx=cx,
                cy=cy,
                k1=k1,
                k2=k2,
                k3=k3,
                p1=p1,
                p2=p2,
                fisheye=intrinsics.distortion[row].tolist() if is_fisheye else None,
                status=frame_errors.status[row],
                error_px=None if np.isnan(error_px) else round(error_px, 4),
                orientation=frame.exif_orientation,
                validation_track_count=int(frame_errors.validation_track_counts[row]),
            )
        )
    solved_indices = {record.frame_index for record in frame_records}
    all_indices = range(shot.frames[0].frame_index, shot.frames[-1].frame_index + 1)
    return CamerasRecord(
        format_version=FORMAT_VERSION,
        fps=shot.fps,
        kind=kind,
        source=str(shot.source_path),
        is_movie=shot.is_movie,
        is_clip=shot.is_clip,
        pixel_aspect=shot.pixel_aspect,
        frames=frame_records,
        sensor_width_mm=shot.sensor_width_mm,
        unsolved_frame_indices=[index for index in all_indices if index not in solved_indices],
    )


def _build_track_records(camera_solve: CameraSolve, world_from_solve: Sim3, options: SolveOptions) -> list[TrackRecord]:
    reconstruction = camera_solve.refinement.reconstruction
    # The markers must lie on the plate, and the reconstruction's observations are rectified for the rolling shutter.
    plate_observations = camera_solve.tracking.observations
    has_depth = has_triangulated_depth(reconstruction, options.sparse_cloud)
    track_ids = select_best_tracks(reconstruction, has_depth, options.evaluation)
    track_rows = [reconstruction.get_registered_rows(np.array([track_id])) for track_id in track_ids]
    first_rows = np.array([rows[0] for rows in track_rows], int)
    positions = compute_point_positions(reconstruction, first_rows, has_depth, options.sparse_cloud)
    records = []
    for rank, (track_id, rows, position) in enumerate(zip(track_ids, track_rows, positions, strict=True), 1):
        plate_rows = plate_observations.get_track_rows(np.array([track_id]))
        records.append(
            TrackRecord(
                name=f"SetSolve {rank:03d}",
                frame_indices=reconstruction.images.frame_index[plate_observations.image_id[plate_rows]].tolist(),
                pixels=plate_observations.pixel[plate_rows].round(2).tolist(),
                position=world_from_solve.transform_points(position).tolist(),
                error_px=round(float(np.sqrt(np.mean(reconstruction.compute_reprojection_errors(rows) ** 2))), 3),
            )
        )
    return records
