"""The interface between the engines and the shared stages: each engine yields an `Initialization`."""

from dataclasses import dataclass
from typing import Protocol

from ..common.progress import ProgressCallback
from ..reconstruction.estimate import EngineEstimate
from ..sfm.initialization.initialization import Initialization, initialize_from_tracks
from ..sfm.initialization.network_validation import validate_network_poses
from ..sfm.initialization.options import InitializationOptions
from ..sfm.mapping.options import MappingOptions
from ..sfm.mapping.stage import MappingInput, estimate_from_tracks


class Initializer(Protocol):
    def initialize(self, mapping_input: MappingInput, report_progress: ProgressCallback) -> Initialization | None:
        """None if no two keyframes can be registered."""


@dataclass(frozen=True)
class TracksInitializer:
    """The `tracks` engine."""

    mapping_options: MappingOptions

    def initialize(self, mapping_input: MappingInput, report_progress: ProgressCallback) -> Initialization | None:
        estimate = estimate_from_tracks(mapping_input, report_progress, self.mapping_options)
        return initialize_from_tracks(estimate, mapping_input) if estimate else None


@dataclass(frozen=True)
class NetworkInitializer:
    """The `turbovggt` and `online3r` engines, given their `NetworkEngine`'s prediction."""

    prediction: EngineEstimate
    options: InitializationOptions
    mapping_options: MappingOptions

    def initialize(self, mapping_input: MappingInput, report_progress: ProgressCallback) -> Initialization | None:
        return validate_network_poses(
            self.prediction, mapping_input, report_progress, self.options, self.mapping_options
        )
