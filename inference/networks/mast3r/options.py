"""Tunable parameters of Online3R's prompt tuning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PromptTuningOptions:
    # Prompts
    prompt_count: int = 32
    """Tokens per encoder block."""

    # AdamW
    learning_rate: float = 1e-4
    warmup_step_count: int = 20
    """Adam's first steps move every value by the full learning rate, which raised the full-size losses up to 8-fold."""
    initial_fp16_loss_scale: float = 2.0**-4
    """Below 1 to avoid overflow: the losses are sums over pixels, and LayerNorm has a gain of 1000 at a zero token."""
