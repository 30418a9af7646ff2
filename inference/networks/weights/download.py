"""Resumable download of published files at their pinned revisions, verified by SHA-256.

hf_hub_download does not resume across processes, so each file is streamed here with HTTP range requests.
"""

import hashlib
import logging
import shutil
import time
from http import HTTPStatus
from pathlib import Path

import httpx2
from filelock import FileLock, Timeout
from huggingface_hub import constants, get_token, hf_hub_url, is_offline_mode

from ...common.errors import SetSolveError
from ...common.progress import ProgressCallback, scale_progress
from .catalog import PublishedFile, PublishedWeights
from .options import DownloadOptions

logger = logging.getLogger(__name__)

_CHUNK_BYTES = 2**20
_TRANSIENT_ERRORS = (httpx2.TimeoutException, httpx2.NetworkError, httpx2.RemoteProtocolError)
_TRANSIENT_STATUS_CODES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def download_weights(
    weights: PublishedWeights,
    data_directory: Path,
    report_progress: ProgressCallback,
    options: DownloadOptions = DownloadOptions(),
) -> list[Path]:
    """For a gated repository, the access token comes from HF_TOKEN or from Hugging Face's stored login."""
    completed_bytes = 0
    for file in weights.files:
        start = completed_bytes / weights.size_bytes
        completed_bytes += file.size_bytes
        report_file_progress = scale_progress(report_progress, start, completed_bytes / weights.size_bytes)
        _download_file(weights, file, data_directory, report_file_progress, options)
    return weights.get_paths(data_directory)


def _download_file(
    weights: PublishedWeights,
    file: PublishedFile,
    data_directory: Path,
    report_progress: ProgressCallback,
    options: DownloadOptions,
) -> None:
    path = file.get_path(data_directory)
    partial_path = file.get_partial_path(data_directory)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path.with_suffix(".lock"), blocking=False):
            if path.is_file() and _compute_sha256(path) == file.sha256:
                logger.info("Skipped the download: %s has the expected SHA-256.", path)
                return
            if _get_file_size(partial_path) < file.size_bytes:
                _check_can_download(weights, file, partial_path)
                _download_with_retries(weights, file, partial_path, report_progress, options)
            if (sha256 := _compute_sha256(partial_path)) != file.sha256:
                partial_path.unlink()
                raise SetSolveError(
                    f"The download of {weights.title} failed its checksum (SHA-256 {sha256[:12]}, expected "
                    f"{file.sha256[:12]}) and was deleted. Start it again."
                )
            partial_path.replace(path)
    except Timeout as error:
        raise SetSolveError(f"Another process is downloading {weights.title}. Wait for it to finish.") from error


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _get_file_size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _check_can_download(weights: PublishedWeights, file: PublishedFile, partial_path: Path) -> None:
    if is_offline_mode():
        raise SetSolveError(
            f"Cannot download {weights.title} in Hugging Face's offline mode. Unset HF_HUB_OFFLINE and try again."
        )
    required_bytes = file.size_bytes - _get_file_size(partial_path)
    free_bytes = shutil.disk_usage(partial_path.parent).free
    if free_bytes < required_bytes:
        raise SetSolveError(
            f"{weights.title} requires {required_bytes / 1e9:.1f} GB in {partial_path.parent}, which has "
            f"{free_bytes / 1e9:.1f} GB free. Free disk space, or choose another data directory."
        )


def _download_with_retries(
    weights: PublishedWeights,
    file: PublishedFile,
    partial_path: Path,
    report_progress: ProgressCallback,
    options: DownloadOptions,
) -> None:
    # Only the types of httpx2's errors are reported: the text for a malformed header would quote the token.
    retry_count = 0
    max_downloaded_bytes = _get_file_size(partial_path)
    while True:
        delay_s = options.retry_delay_s
        try:
            _append_remaining_bytes(weights, file, partial_path, report_progress)
            return
        except httpx2.HTTPStatusError as error:
            status_code = error.response.status_code
            cause = f"HTTP {status_code}"
            message = _format_status_error(weights, file, status_code)
            is_transient = status_code in _TRANSIENT_STATUS_CODES
            if (retry_after_s := error.response.headers.get("Retry-After", "")).isdecimal():
                delay_s = min(max(delay_s, float(retry_after_s)), options.max_retry_delay_s)
        except httpx2.RequestError as error:
            cause = type(error).__name__
            message = (
                f"The download of {weights.title} was interrupted ({cause}). "
                "Check the connection and start it again: it will resume."
            )
            is_transient = isinstance(error, _TRANSIENT_ERRORS)
        if (downloaded_bytes := _get_file_size(partial_path)) > max_downloaded_bytes:
            max_downloaded_bytes = downloaded_bytes
            retry_count = 0
        if not is_transient or retry_count >= options.max_retry_count:
            raise SetSolveError(message)
        retry_count += 1
        logger.info(
            "The download failed at byte %d (%s). Retry %d of %d in %.0f s.",
            downloaded_bytes,
            cause,
            retry_count,
            options.max_retry_count,
            delay_s,
        )
        time.sleep(delay_s)


def _append_remaining_bytes(
    weights: PublishedWeights, file: PublishedFile, partial_path: Path, report_progress: ProgressCallback
) -> None:
    offset = _get_file_size(partial_path)
    # huggingface_hub's default headers are not used, because they include telemetry.
    headers = {"Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    if weights.is_gated and (token := get_token()):
        # httpx2 drops this header on a redirect to another origin, such as the CDN.
        headers["Authorization"] = f"Bearer {token}"
    url = hf_hub_url(file.repository, file.filename, revision=file.revision)
    logger.info(
        "Downloading %s from byte %d of %d (authenticated: %s).",
        file.relative_path,
        offset,
        file.size_bytes,
        "Authorization" in headers,
    )
    timeout_s = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with httpx2.stream("GET", url, headers=headers, follow_redirects=True, timeout=timeout_s) as response:
        if offset and response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # The server's file ends at or before `offset`. The checksum decides whether it is valid.
        response.raise_for_status()
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        if offset and not is_resumed:
            logger.info("The server ignored the Range header (HTTP %d): restarting at byte 0.", response.status_code)
        with partial_path.open("ab" if is_resumed else "wb") as stream:
            for chunk in response.iter_bytes(_CHUNK_BYTES):
                stream.write(chunk)
                report_progress(stream.tell() / file.size_bytes)
            # Without a Content-Length header, httpx2 cannot tell a dropped connection from the end of the body.
            if stream.tell() < file.size_bytes and "Content-Length" not in response.headers:
                raise httpx2.RemoteProtocolError(f"The response ended at byte {stream.tell()} of {file.size_bytes}.")


def _format_status_error(weights: PublishedWeights, file: PublishedFile, status_code: int) -> str:
    if weights.is_gated and status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return (
            f"{weights.title} is gated (HTTP {status_code}): accept its licence at {file.page_url}, then "
            "provide a read token of that account (in the download dialog, or as HF_TOKEN)."
        )
    last_step = (
        "choose that file" if weights.engine else f"save it as weights/{file.relative_path} in the data directory"
    )
    return (
        f"The server returned HTTP {status_code} for {weights.title}. Try again later, or download "
        f"{file.filename} from {file.page_url} and {last_step}."
    )
