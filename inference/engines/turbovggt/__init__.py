"""Initial cameras and depth maps from one VGGT forward pass over all keyframes."""
