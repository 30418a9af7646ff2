"""The published checkpoints. Blender imports this module, so it uses only the standard library."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

NetworkEngineName = Literal["turbovggt", "online3r"]


@dataclass(frozen=True)
class PublishedFile:
    repository: str
    revision: str
    size_bytes: int
    sha256: str
    relative_path: str
    """In the data directory's `weights` directory."""
    filename: str = "model.safetensors"
    """In the repository."""

    @property
    def page_url(self) -> str:
        return f"https://huggingface.co/{self.repository}"

    def get_path(self, data_directory: Path) -> Path:
        return data_directory / "weights" / self.relative_path

    def get_partial_path(self, data_directory: Path) -> Path:
        return self.get_path(data_directory).with_suffix(".part")


@dataclass(frozen=True)
class PublishedWeights:
    """The files that one `setsolve download` fetches."""

    key: str
    engine: NetworkEngineName | None
    """An engine's weights are a single file. None for the weights of the automatic masks."""
    title: str
    files: tuple[PublishedFile, ...]
    license_name: str
    license_terms: str
    allows_commercial_use: bool
    is_gated: bool

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self.files)

    @property
    def page_urls(self) -> list[str]:
        return list(dict.fromkeys(file.page_url for file in self.files))

    def get_paths(self, data_directory: Path) -> list[Path]:
        return [file.get_path(data_directory) for file in self.files]

    def is_installed(self, data_directory: Path) -> bool:
        return all(path.is_file() for path in self.get_paths(data_directory))

    def is_resumable(self, data_directory: Path) -> bool:
        paths = [*self.get_paths(data_directory), *(file.get_partial_path(data_directory) for file in self.files)]
        return not self.is_installed(data_directory) and any(path.is_file() for path in paths)


MASK_WEIGHTS_KEY = "masks"
DETR_CHECKPOINT = PublishedFile(
    repository="facebook/detr-resnet-50",
    revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    size_bytes=166_587_896,
    sha256="830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
    relative_path="detr-resnet-50/model.safetensors",
)
DETR_CONFIG = replace(
    DETR_CHECKPOINT,
    size_bytes=4_592,
    sha256="e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6",
    relative_path="detr-resnet-50/config.json",
    filename="config.json",
)
SAM_CHECKPOINT = PublishedFile(
    repository="facebook/sam2.1-hiera-tiny",
    revision="de431c4043854a71d8101e17995dfe596bf101a5",
    size_bytes=155_908_064,
    sha256="48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    relative_path="sam2.1-hiera-tiny/model.safetensors",
)
SAM_CONFIG = replace(
    SAM_CHECKPOINT,
    size_bytes=5_695,
    sha256="860aff9751b139d83a4ad7df1e5535416fded533e0ead02625edbefcb9953cce",
    relative_path="sam2.1-hiera-tiny/config.json",
    filename="config.json",
)

# In order of preference: if both VGGT checkpoints are installed, the commercially licensed one is used.
CATALOG = {
    weights.key: weights
    for weights in (
        PublishedWeights(
            key="vggt-1b-commercial",
            engine="turbovggt",
            title="VGGT-1B-Commercial",
            files=(
                PublishedFile(
                    repository="facebook/VGGT-1B-Commercial",
                    revision="ebb29a532abe92960eeb6903a5530f16990ef4ab",
                    size_bytes=5_026_367_224,
                    sha256="2b766b284359bc47ce26be107254621f685b758a0282082ff109f3ff02788b53",
                    relative_path="vggt-1b-commercial.safetensors",
                ),
            ),
            license_name="VGGT License",
            license_terms="Allows paid work, under Meta's acceptable-use policy (no military use).",
            allows_commercial_use=True,
            is_gated=True,
        ),
        PublishedWeights(
            key="vggt-1b",
            engine="turbovggt",
            title="VGGT-1B",
            files=(
                PublishedFile(
                    repository="facebook/VGGT-1B",
                    revision="860abec7937da0a4c03c41d3c269c366e82abdf9",
                    size_bytes=5_026_367_224,
                    sha256="f164acf60724910d8fe1578bb499d800850c7bb0948db7555c413f9fbe60467e",
                    relative_path="vggt-1b.safetensors",
                ),
            ),
            license_name="CC BY-NC 4.0",
            license_terms="Non-commercial use only, with credit to Meta. Not for paid work.",
            allows_commercial_use=False,
            is_gated=False,
        ),
        PublishedWeights(
            key="mast3r",
            engine="online3r",
            title="MASt3R",
            files=(
                PublishedFile(
                    repository="naver/MASt3R_ViTLarge_BaseDecoder_512_catmlpdpt_metric",
                    revision="06e7259f34c3060f322df5cb0c7b9094f57e41fc",
                    size_bytes=2_754_661_648,
                    sha256="0a615eb05fa9db654050aa655945ee5696e7c6c1b7f93f1ee8c37249010f6feb",
                    relative_path="mast3r.safetensors",
                ),
            ),
            license_name="CC BY-NC-SA 4.0",
            license_terms=(
                "Non-commercial use only, with credit to NAVER and under its data sets' terms. Not for paid work."
            ),
            allows_commercial_use=False,
            is_gated=False,
        ),
        PublishedWeights(
            key=MASK_WEIGHTS_KEY,
            engine=None,
            title="DETR with SAM 2.1",
            files=(DETR_CONFIG, DETR_CHECKPOINT, SAM_CONFIG, SAM_CHECKPOINT),
            license_name="Apache License 2.0",
            license_terms="Allows paid work.",
            allows_commercial_use=True,
            is_gated=False,
        ),
    )
}


def find_installed_weights(data_directory: Path, engine: NetworkEngineName) -> PublishedWeights | None:
    for weights in CATALOG.values():
        if weights.engine == engine and weights.is_installed(data_directory):
            return weights
    return None
