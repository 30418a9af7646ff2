"""Layers shared by VGGT and MASt3R. Submodule and parameter names are the checkpoints' tensor names."""
