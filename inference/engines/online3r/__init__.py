"""Initial cameras and depth maps from SLAM on MASt3R's pointmaps, with optional online prompt tuning."""
