"""The thresholds of every stage of a solve."""

from dataclasses import dataclass

from ..evaluation.options import EvaluationOptions
from ..features.options import TrackingOptions
from ..mvs.options import DepthOptions, FusionOptions
from ..segmentation.options import SegmentationOptions
from ..sfm.alignment.options import AlignmentOptions
from ..sfm.initialization.options import InitializationOptions
from ..sfm.mapping.options import MappingOptions
from ..sfm.options import SparseCloudOptions
from ..sfm.refinement.options import RefinementOptions


@dataclass(frozen=True)
class SolveOptions:
    tracking: TrackingOptions = TrackingOptions()
    segmentation: SegmentationOptions = SegmentationOptions()
    mapping: MappingOptions = MappingOptions()
    initialization: InitializationOptions = InitializationOptions()
    refinement: RefinementOptions = RefinementOptions()
    evaluation: EvaluationOptions = EvaluationOptions()
    sparse_cloud: SparseCloudOptions = SparseCloudOptions()
    depth: DepthOptions = DepthOptions()
    fusion: FusionOptions = FusionOptions()
    alignment: AlignmentOptions = AlignmentOptions()
    min_reliable_frame_ratio: float = 1 / 3
    """A solve with fewer reliable frames is refused, not delivered with a warning."""
