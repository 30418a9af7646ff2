"""The neural networks (VGGT, MASt3R), their checkpoints, and the selection of device and precision."""
