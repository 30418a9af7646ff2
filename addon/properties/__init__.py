"""Blender properties and preferences. Their identifiers are stored in .blend files and must not change."""
