"""Enumerations that the solver and the stored formats share. Their values are released."""

from typing import Literal

EngineType = Literal["turbovggt", "online3r", "tracks"]
FootageKind = Literal["sequence", "photos"]
MotionType = Literal["free", "tripod", "locked"]
FrameStatus = Literal["tracked", "network", "doubtful"]
Grade = Literal["good", "fair", "poor", "unchecked"]
