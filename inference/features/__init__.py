"""Feature tracking (KLT with affine patch alignment), SIFT matching, cut detection and keyframe selection."""
