"""Tunable parameters of a checkpoint download."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DownloadOptions:
    max_retry_count: int = 5
    """Retries after transient failures. The count restarts whenever the download gets further than before."""
    retry_delay_s: float = 1.0
    """A longer Retry-After header from the server takes precedence, up to `max_retry_delay_s`."""
    max_retry_delay_s: float = 60.0
