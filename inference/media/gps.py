"""GPS positions from EXIF, and their conversion to a local east-north-up (ENU) frame."""

from collections.abc import Sequence

import numpy as np
import OpenImageIO as oiio

from ..common.arrays import FloatArray
from .shot import GpsPosition

_METERS_PER_DEGREE = 111_195  # of a great circle, on a spherical Earth


def read_gps_position(spec: oiio.ImageSpec) -> GpsPosition | None:
    """None unless latitude, longitude and altitude are present and in range. A receiver with no fix writes zeros."""
    latitude, longitude, altitude = (spec.getattribute(f"GPS:{name}") for name in ("Latitude", "Longitude", "Altitude"))
    if not (isinstance(latitude, tuple) and isinstance(longitude, tuple) and isinstance(altitude, float)):
        return None
    altitude_sign = -1 if spec.get_int_attribute("GPS:AltitudeRef") else 1
    position = (
        _convert_dms_to_degrees(latitude, hemisphere=spec.get_string_attribute("GPS:LatitudeRef")),
        _convert_dms_to_degrees(longitude, hemisphere=spec.get_string_attribute("GPS:LongitudeRef")),
        altitude_sign * altitude,
    )
    is_in_range = abs(position[0]) <= 90 and abs(position[1]) <= 180 and np.isfinite(position[2])
    return position if is_in_range and any(position[:2]) else None


def convert_gps_to_enu(positions: Sequence[GpsPosition | None]) -> FloatArray:
    """(N, 3) metres from the position of median latitude, by equirectangular projection. NaN for None."""
    geodetic = np.array([position or (np.nan,) * 3 for position in positions])
    known_positions = sorted(filter(None, positions))
    origin = known_positions[len(known_positions) // 2] if known_positions else (0, 0, 0)
    north_deg, longitude_offset_deg, up_m = (geodetic - origin).T
    east_deg = ((longitude_offset_deg + 180) % 360 - 180) * np.cos(np.radians(origin[0]))
    return np.column_stack([east_deg * _METERS_PER_DEGREE, north_deg * _METERS_PER_DEGREE, up_m])


def _convert_dms_to_degrees(degrees_minutes_seconds: tuple[float, ...], hemisphere: str) -> float:
    sign = -1 if hemisphere in ("S", "W") else 1
    return sign * sum(value / 60**exponent for exponent, value in enumerate(degrees_minutes_seconds))
