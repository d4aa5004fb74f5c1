"""Backbones' files, from a folder or from Hugging Face, fetched while other work goes on."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fitsmith.runtime.extras import needs_extra

DEFAULT_BACKBONES = ("facebook/dinov2-small",)
CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
_FILES = CONFIG, PREPROCESSOR, WEIGHTS


class _Missing(Exception):
    """Says which file cannot be had."""


@dataclass
class Download:
    """One backbone's files. A daemon thread gets them, so that a stalled hub holds nobody up."""

    source: str | os.PathLike[str]
    files: dict[str, Path] = field(default_factory=dict)
    error: str | None = None
    answered: threading.Event = field(default_factory=threading.Event)
    """Set when the hub has sent a first file, or none is awaited."""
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
                from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
            self._download, self._cached = hf_hub_download, try_to_load_from_cache
            self._errors = errors
        threading.Thread(target=self._fetch, daemon=True).start()

    def without_paths(self, message: str) -> str:
        """Notices go in the model file, which should not tell where things are on this machine."""
        for name, path in self.files.items():
            message = message.replace(str(path), name)
        return message

    def _fetch(self) -> None:
        try:
            self.files = self._from_folder() if self._is_local else self._from_hub()
        except _Missing as error:
            self.error = str(error)
        except Exception as error:  # the hub's client raises its transport's errors too
            self.error = f"the hub did not supply it: {type(error).__name__}"
        finally:
            self.ended.set()
            self.answered.set()

    def _from_folder(self) -> dict[str, Path]:
        paths = {name: Path(self.source).expanduser() / name for name in _FILES}
        for name in CONFIG, WEIGHTS:
            if not paths[name].is_file():
                raise _Missing(f"no {name} was found in that folder")
        return {name: path for name, path in paths.items() if path.is_file()}

    def _from_hub(self) -> dict[str, Path]:
        """The revision in the cache if it is whole there, and otherwise the hub's latest."""
        with suppress(_Missing):
            return self._one_revision(cache_only=True)
        return self._one_revision(cache_only=False)

    def _one_revision(self, cache_only: bool) -> dict[str, Path]:
        files: dict[str, Path] = {}
        for name in _FILES:
            # The cache keeps each revision's files in a folder that is named after its commit.
            revision = files[CONFIG].parent.name if files else None
            if path := self._file(name, revision, cache_only):
                files[name] = path
            elif name != PREPROCESSOR:
                raise _Missing(f"it has no {name}")
            if not cache_only:
                self.answered.set()
        return files

    def _file(self, name: str, revision: str | None, cache_only: bool) -> Path | None:
        """None only if the hub has said that there is none. Not knowing is no reason to guess."""
        try:
            path = self._download(self.name, name, revision=revision, local_files_only=cache_only)
        except self._errors.LocalEntryNotFoundError:
            if self._cached(self.name, name, revision=revision) is None:
                raise _Missing(f"its {name} is not cached, and the hub is out of reach") from None
            return None
        except self._errors.EntryNotFoundError:
            return None
        return Path(path)
