"""Backbones' files, from a folder or from Hugging Face, fetched while other work goes on."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fitsmith.extras import needs_extra

DEFAULT_BACKBONES = ("facebook/dinov2-small",)
CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"


@dataclass
class Download:
    """One backbone's files. A daemon thread gets them, so that a stalled hub holds nobody up."""

    source: str | os.PathLike[str]
    files: dict[str, Path] = field(default_factory=dict)
    error: str | None = None
    answered: threading.Event = field(default_factory=threading.Event)
    """Set when the first file has come, or none will."""
    ended: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        text = os.fspath(self.source)
        self._is_local = (
            not isinstance(self.source, str)
            or Path(text).exists()
            or text.startswith((".", "~"))
            or Path(text).is_absolute()
        )
        self.name = Path(text).expanduser().resolve().name if self._is_local else text
        if not self._is_local:
            with needs_extra("vision", "A pretrained backbone"):  # threads must not race to import
                from huggingface_hub import errors, hf_hub_download
            self._download, self._not_found = hf_hub_download, errors.EntryNotFoundError
        threading.Thread(target=self._fetch, daemon=True).start()

    def without_paths(self, message: str) -> str:
        """Notices go in the model file, which should not tell where things are on this machine."""
        for name, path in self.files.items():
            message = message.replace(str(path), name)
        return message

    def _fetch(self) -> None:
        try:
            for name in CONFIG, PREPROCESSOR, WEIGHTS:
                if path := self._from_folder(name) if self._is_local else self._from_hub(name):
                    self.files[name] = path
                elif name != PREPROCESSOR:
                    where = "in that folder" if self._is_local else "on the hub or in its cache"
                    self.error = f"no {name} was found {where}"
                    break
                self.answered.set()
        except Exception as error:  # the hub's client raises its transport's errors too
            self.error = f"the hub did not supply it: {type(error).__name__}"
        finally:
            self.ended.set()
            self.answered.set()

    def _from_folder(self, name: str) -> Path | None:
        path = Path(self.source).expanduser() / name
        return path if path.is_file() else None

    def _from_hub(self, name: str) -> Path | None:
        for cache_only in True, False:
            with suppress(self._not_found):
                return Path(self._download(self.name, name, local_files_only=cache_only))
        return None
