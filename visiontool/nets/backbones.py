"""The pretrained backbones: where they come from and what they offer. No torch here."""

from dataclasses import dataclass
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.files import cache_dir, is_writable
from visiontool.core.models import WEIGHTS

# The maps that are not here have one size, whatever the image's.
STRIDES = {"c2": 4, "c3": 8, "c4": 16, "c5": 32, "encoder": 32, "wide4": 16, "wide5": 32}
# Projected maps have unit variance and stop at this value, so that a byte can hold each number.
FEATURE_LIMIT = 8.0


@dataclass(frozen=True, eq=False)
class Backbone:
    name: str
    repository: str  # on Hugging Face
    revision: str
    projected: dict[str, int]  # the channels of each feature map, after its projection

    @property
    def maps(self) -> dict[str, int]:
        """The channels of all that heads can read. See `Trunk`."""
        return (
            self.projected | {"pooled": POOLED_CHANNELS} | (FROZEN_MAPS if self.projected else {})
        )

    @property
    def calibration(self) -> Path:
        """Its activation ranges and projections. Heads depend on these, so they never change."""
        return WEIGHTS / "trunks" / f"{self.name}.safetensors"

    def downloaded(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        for folder in None, cache_dir() / "hub":
            found = try_to_load_from_cache(self.repository, _FILE, folder, self.revision)
            if isinstance(found, str):
                return Path(found)
        return None

    def download(self) -> Path:
        """The pretrained weights, fetched on first use."""
        from huggingface_hub import constants, hf_hub_download

        if path := self.downloaded():
            return path
        notice(f"Downloading {self.repository}, once.")
        folder = None if is_writable(Path(constants.HF_HUB_CACHE)) else cache_dir() / "hub"
        try:
            found = hf_hub_download(
                self.repository, _FILE, revision=self.revision, cache_dir=folder
            )
        except Exception as error:  # the hub's client raises its own, its transport's and the OS's
            cause = getattr(error, "strerror", None) or "huggingface.co cannot be reached"
            raise UserError(
                f"Cannot download {self.repository}: {cause}. "
                "`visiontool models pull` fetches it for offline use."
            ) from error
        return Path(found)


_FILE = "model.safetensors"
POOLED_CHANNELS = 2048
# These have their meaning only while the trunk stays as it was published.
FROZEN_MAPS = {"objects": 4 + 80, "wide4": 1024, "wide5": 2048}

DETR = Backbone(
    "detr-resnet50",
    "facebook/detr-resnet-50",
    "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    {"c2": 24, "c3": 128, "c4": 256, "c5": 512, "encoder": 256},
)
IMAGENET = Backbone(
    "imagenet-resnet50", "timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef", {}
)
BACKBONES = {backbone.name: backbone for backbone in (DETR, IMAGENET)}
