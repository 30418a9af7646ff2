import httpx2
import pytest
from huggingface_hub import hf_hub_url

from setsolve.inference.common.progress import ignore_progress
from setsolve.inference.networks.weights.catalog import CATALOG, DETR_CONFIG, SAM_CONFIG
from setsolve.inference.networks.weights.download import download_weights


@pytest.fixture(scope="session")
def mask_data_directory(tmp_path_factory):
    """A data directory with the published weights of the automatic masks."""
    for file in (DETR_CONFIG, SAM_CONFIG):
        url = hf_hub_url(file.repository, file.filename, revision=file.revision)
        try:
            httpx2.head(url, follow_redirects=True, timeout=10).raise_for_status()
        except httpx2.HTTPError as error:
            pytest.skip(f"{file.repository} cannot be downloaded ({type(error).__name__})")
    data_directory = tmp_path_factory.mktemp("mask_weights")
    download_weights(CATALOG["masks"], data_directory, ignore_progress)
    return data_directory
