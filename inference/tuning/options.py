"""The hyperparameters and limits of adapter tuning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TuningOptions:
    # Training
    step_count: int = 200
    sparsity_weight: float = 0.01
    entropy_weight: float = 0.05
    """Ramped linearly from 0 over the soft-routing steps, so that the gates do not saturate before they are trained."""
    seed: int = 0
    soft_routing_step_ratio: float = 0.6
    """The remaining steps fit the compressors to the gates' discrete decisions."""
    learning_rate: float = 2e-3
    max_gradient_norm: float = 1.0

    # Data
    max_shot_count: int = 50
    max_shot_frame_count: int = 128
    """Longer shots are subsampled evenly. Half of the sampled frames are held out."""
    max_clip_frame_count: int = 32
    max_clip_element_count: int = 6_500 * 1024
    """Tokens times channels of one step's clip, so that training the full-size network fits in 8 GB of GPU memory."""

    # Evaluation
    max_evaluation_shot_count: int = 3
    evaluation_depth_stride_px: int = 4
