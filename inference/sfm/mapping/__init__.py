"""Keyframe cameras from the tracks alone: incremental SfM, rotation-only models and the static set."""
