"""Exceptions for failures that the user can act on."""


class SetSolveError(Exception):
    """The message names the cause and the remedy, and is shown without a traceback."""


class UnsolvableError(SetSolveError):
    """The footage was decoded, but does not determine a reliable camera."""


class UnreadableImageError(SetSolveError):
    """One image file is corrupt or too small to use. A solve continues without it."""


class UnusableDeviceError(SetSolveError):
    """torch lists the GPU, but cannot execute kernels on it."""
