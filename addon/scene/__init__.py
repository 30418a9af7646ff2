"""Builds Blender objects from a result, edits them, and reads a result back from them."""
