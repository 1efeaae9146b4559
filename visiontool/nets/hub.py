"""Pretrained weights on Hugging Face, fetched once. No torch here."""

from dataclasses import dataclass
from pathlib import Path

from visiontool.core.console import notice
from visiontool.core.errors import UserError
from visiontool.core.files import cache_dir, is_writable

_FILE = "model.safetensors"
_PULL = "`visiontool models pull` fetches it for offline use."


@dataclass(frozen=True, eq=False)
class Published:
    repository: str
    revision: str

    def downloaded(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        for folder in None, cache_dir() / "hub":
            found = try_to_load_from_cache(self.repository, _FILE, folder, self.revision)
            if isinstance(found, str):
                return Path(found)
        return None

    def download(self, advice: str = _PULL) -> Path:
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
            if (response := getattr(error, "response", None)) is not None:
                cause = f"huggingface.co answers with status {response.status_code}"
            raise UserError(f"Cannot download {self.repository}: {cause}. {advice}") from error
        return Path(found)
