"""Checkpoint downloads, from a mock hub on localhost and from a small public repository."""

import hashlib
import logging
import socket
import traceback
from dataclasses import replace

import pytest
from huggingface_hub import constants

from setsolve.inference.cli.main import main
from setsolve.inference.common.data_directory import get_data_directory
from setsolve.inference.common.errors import SetSolveError
from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.networks.checkpoint import Checkpoint
from setsolve.inference.networks.vggt.model import build_meta_vggt
from setsolve.inference.networks.weights.catalog import CATALOG, find_installed_weights
from setsolve.inference.networks.weights.download import download_weights
from setsolve.inference.networks.weights.options import DownloadOptions
from support.hub import MockHub, serve_hub

CONTENT = hashlib.shake_128(b"weights").digest(25_000_000)


def replace_content(weights, content):
    sha256 = hashlib.sha256(content).hexdigest()
    return replace(
        weights, files=tuple(replace(file, size_bytes=len(content), sha256=sha256) for file in weights.files)
    )


PUBLIC_WEIGHTS, GATED_WEIGHTS = (replace_content(CATALOG[key], CONTENT) for key in ("vggt-1b", "vggt-1b-commercial"))
(PUBLIC_FILE,) = PUBLIC_WEIGHTS.files
NO_DELAY_OPTIONS = DownloadOptions(retry_delay_s=0)


class SimulatedInterrupt(BaseException):
    pass


@pytest.fixture
def hub(monkeypatch):
    with serve_hub(MockHub(CONTENT)) as hub:
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setenv("HF_TOKEN", "hf_secret")
        yield hub


def test_interrupted_download_resumes_at_the_pinned_revision(hub, tmp_path):
    def interrupt_download(fraction):
        if fraction > 0.3:
            raise SimulatedInterrupt

    with pytest.raises(SimulatedInterrupt):
        download_weights(PUBLIC_WEIGHTS, tmp_path, interrupt_download)
    assert find_installed_weights(tmp_path, "turbovggt") is None
    partial_size_bytes = PUBLIC_FILE.get_partial_path(tmp_path).stat().st_size
    fractions = []
    assert download_weights(PUBLIC_WEIGHTS, tmp_path, fractions.append)[0].read_bytes() == CONTENT
    path, headers = hub.requests[-1]
    assert path == f"/facebook/VGGT-1B/resolve/{PUBLIC_FILE.revision}/model.safetensors"
    assert headers["Range"] == f"bytes={partial_size_bytes}-" and headers["Authorization"] is None
    assert fractions == sorted(fractions) and fractions[0] > 0.3


def test_download_of_several_files_resumes_after_the_completed_ones(hub, tmp_path):
    def interrupt_download(fraction):
        if fraction > 0.6:
            raise SimulatedInterrupt

    hub.content = CONTENT[: 3 * 2**20]
    weights = replace_content(CATALOG["masks"], hub.content)
    with pytest.raises(SimulatedInterrupt):
        download_weights(weights, tmp_path, interrupt_download)
    assert weights.is_resumable(tmp_path) and not weights.is_installed(tmp_path)
    hub.requests.clear()
    download_weights(weights, tmp_path, ignore_progress)
    assert weights.is_installed(tmp_path) and not weights.is_resumable(tmp_path)
    assert [(path, headers["Range"]) for path, headers in hub.requests] == [
        (f"/facebook/sam2.1-hiera-tiny/resolve/{weights.files[2].revision}/config.json", f"bytes={2 * 2**20}-"),
        (f"/facebook/sam2.1-hiera-tiny/resolve/{weights.files[3].revision}/model.safetensors", None),
    ]


@pytest.mark.parametrize("sends_content_length", [True, False])
def test_dropped_connections_are_resumed_while_the_download_progresses(hub, tmp_path, sends_content_length):
    hub.max_body_bytes = 3 * 2**20
    hub.sends_content_length = sends_content_length
    assert download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress, NO_DELAY_OPTIONS)[0].read_bytes() == CONTENT
    assert len(hub.requests) > 1 + NO_DELAY_OPTIONS.max_retry_count


def test_retries_without_progress_end_and_keep_the_partial_file(hub, tmp_path):
    hub.max_body_bytes = 3 * 2**20
    hub.supports_range = False
    with pytest.raises(SetSolveError, match="was interrupted"):
        download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress, NO_DELAY_OPTIONS)
    assert len(hub.requests) == 1 + NO_DELAY_OPTIONS.max_retry_count
    assert PUBLIC_FILE.get_partial_path(tmp_path).read_bytes() == CONTENT[: hub.max_body_bytes]


def test_download_restarts_if_the_server_ignores_the_range_header(hub, tmp_path):
    hub.supports_range = False
    partial_path = PUBLIC_FILE.get_partial_path(tmp_path)
    partial_path.parent.mkdir()
    partial_path.write_bytes(CONTENT[:1000])
    assert download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress)[0].read_bytes() == CONTENT


def test_rate_limiting_is_retried_and_a_missing_file_is_not(hub, tmp_path):
    hub.error_status_codes = [429, 404]
    with pytest.raises(SetSolveError, match="HTTP 404"):
        download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress, NO_DELAY_OPTIONS)
    assert len(hub.requests) == 2


def test_offline_mode_sends_no_request(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(SetSolveError, match="HF_HUB_OFFLINE"):
        download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress)
    assert not hub.requests


def test_token_is_neither_logged_nor_forwarded_to_another_origin(hub, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    hub.token = "hf_secret"
    with serve_hub(MockHub(CONTENT)) as cdn:
        hub.redirect_url = f"{cdn.url}/blob"
        assert download_weights(GATED_WEIGHTS, tmp_path, ignore_progress)[0].read_bytes() == CONTENT
    ((_, cdn_headers),) = cdn.requests
    assert "hf_secret" not in str(cdn_headers) and "hf_secret" not in caplog.text


def test_malformed_token_is_not_in_the_traceback(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret\vsuffix")
    with pytest.raises(SetSolveError, match="LocalProtocolError") as error_info:
        download_weights(GATED_WEIGHTS, tmp_path, ignore_progress)
    assert "hf_secret" not in "".join(traceback.format_exception(error_info.value))


def test_short_file_on_the_server_fails_the_checksum(hub, tmp_path):
    hub.content = CONTENT[:1000]
    hub.sends_content_length = False
    with pytest.raises(SetSolveError, match="failed its checksum"):
        download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress, NO_DELAY_OPTIONS)


def test_verified_weights_are_not_downloaded_again(hub, tmp_path):
    paths = download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress)
    assert download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress) == paths
    assert len(hub.requests) == 1


def test_download_with_a_checksum_mismatch_is_deleted(hub, tmp_path):
    hub.content = CONTENT[::-1]
    with pytest.raises(SetSolveError, match="failed its checksum"):
        download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress)
    assert not PUBLIC_FILE.get_path(tmp_path).exists() and not PUBLIC_FILE.get_partial_path(tmp_path).exists()


def test_gated_weights_require_a_valid_token_and_are_preferred(hub, tmp_path):
    download_weights(PUBLIC_WEIGHTS, tmp_path, ignore_progress)
    hub.token = "hf_other"
    with pytest.raises(SetSolveError, match="accept its licence") as error_info:
        download_weights(GATED_WEIGHTS, tmp_path, ignore_progress)
    assert "hf_secret" not in str(error_info.value)
    hub.token = "hf_secret"
    download_weights(GATED_WEIGHTS, tmp_path, ignore_progress)
    assert find_installed_weights(tmp_path, "turbovggt").allows_commercial_use


def test_license_is_shown_before_any_request(hub, run_cli, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    process = run_cli("download", "vggt-1b")
    assert process.returncode == 1 and "CC BY-NC 4.0" in process.stderr and "Non-commercial" in process.stderr
    assert not hub.requests


def test_self_test_runs_after_a_download(hub, small_vggt_weights, monkeypatch, capsys):
    hub.content = small_vggt_weights.read_bytes()
    weights = replace_content(PUBLIC_WEIGHTS, hub.content)
    monkeypatch.setitem(CATALOG, weights.key, weights)
    assert main(["download", weights.key, "--accept-licence"]) == 1
    assert "The self-test failed, with errors of: rotation" in capsys.readouterr().err
    assert find_installed_weights(get_data_directory(), "turbovggt") == weights


def test_public_model_downloads_and_is_rejected_as_vggt(tmp_path):
    try:
        socket.getaddrinfo("huggingface.co", 443)
    except socket.gaierror:
        pytest.skip("offline")
    dinov2 = replace(
        PUBLIC_FILE,
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        size_bytes=88_249_960,
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    )
    (path,) = download_weights(replace(PUBLIC_WEIGHTS, files=(dinov2,)), tmp_path, ignore_progress)
    with pytest.raises(SetSolveError, match="does not hold VGGT weights"):
        build_meta_vggt(Checkpoint.from_file(path))
