"""The catalog of published checkpoints, and their download."""
