"""Exports that run in Blender's process. The worker writes the other formats (see jobs.hand_off)."""
