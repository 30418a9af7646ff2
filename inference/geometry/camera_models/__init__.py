"""Camera models: one file each, behind the `CameraModel` interface."""
