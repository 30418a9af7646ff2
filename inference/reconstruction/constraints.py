"""The user's overrides of what would otherwise be estimated."""

from dataclasses import dataclass

from .types import MotionType


@dataclass(frozen=True)
class CameraConstraints:
    """A field that is None is estimated from the footage."""

    motion: MotionType | None = None
    has_zoom: bool | None = None
    """For photos: whether each image has its own focal length."""
    has_rolling_shutter: bool | None = None
    is_focal_locked: bool = False
    is_aspect_locked: bool = False

    @property
    def allows_zoom(self) -> bool:
        return self.has_zoom is not False and not self.is_focal_locked
