"""The interface between the pipeline and an engine that runs a network."""

from typing import Protocol

from ..common.arrays import IntArray
from ..common.progress import ProgressCallback
from ..geometry.point_cloud import PointCloud
from ..media.shot import Shot
from ..reconstruction.estimate import EngineEstimate
from .live_preview import LivePreview


class NetworkEngine(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def uses_focal_prior(self) -> bool:
        """Whether the estimate depends on the shot's focal length priors."""

    def estimate_cameras(
        self, shot: Shot, image_ids: IntArray, report_progress: ProgressCallback, live_preview: LivePreview
    ) -> EngineEstimate:
        """Cameras and depth maps for the subset of `image_ids` that the engine can register."""

    def reconstruct_raw(
        self, shot: Shot, with_cloud: bool, report_progress: ProgressCallback, live_preview: LivePreview
    ) -> tuple[EngineEstimate, PointCloud]:
        """The unrefined cameras of all frames, and the network's points. The cloud is empty unless `with_cloud`."""
