"""Lens and shutter selection, loop closure, and the registration of every frame."""
