"""VGGT with TurboVGGT's compressed global attention."""
