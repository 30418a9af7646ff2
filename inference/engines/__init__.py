"""The sources of initial cameras and depth: the tracks alone, TurboVGGT and Online3R."""
