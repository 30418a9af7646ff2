"""Keyframe SLAM on a network's pointmaps, after MASt3R-SLAM.

Points stay on the device; the 7x7 pose algebra runs in float64 on the host.
"""
