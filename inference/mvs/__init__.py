"""Multi-view stereo: depth maps that agree with the refined cameras, and their fusion."""
