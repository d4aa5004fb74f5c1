"""A pretrained model's files, from a folder or from Hugging Face, fetched beside other work."""

import os
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from fitsmith.runtime.budget import Budget
from fitsmith.runtime.extras import needs_extra

_ANSWER_SECONDS = 10
"""A hub that has sent nothing by then is taken to be out of reach."""
_UNTIMED_SECONDS = 900
"""How long a fit without a time budget waits for a download."""


class MissingFile(Exception):
    """Says which file cannot be had."""


def is_folder(source: str | os.PathLike[str]) -> bool:
    """Whether it is meant as a folder, and not as a name on the hub."""
    if not isinstance(source, str):
        return True
    return Path(source).exists() or source.startswith((".", "~")) or Path(source).is_absolute()


class ModelDownload(ABC):
    """One model's files. A daemon thread gets them, so that a stalled hub holds nobody up."""

    extra: ClassVar[str]
    """The extra that installs the hub's client for this kind of model."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self.files: dict[str, Path] = {}
        self.error: str | None = None
        self.answered, self.ended = threading.Event(), threading.Event()
        """The first is set when the hub has sent a file, or none is awaited."""
        self._folder = Path(source).expanduser() if is_folder(source) else None
        self.name = self._folder.resolve().name if self._folder else os.fspath(source)
        if not self._folder:
            with needs_extra(self.extra, "A pretrained model"):  # threads must not race to import
                from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
            self._download, self._cached = hf_hub_download, try_to_load_from_cache
            self._errors = errors
        threading.Thread(target=self._fetch, daemon=True).start()

    @abstractmethod
    def collect(self) -> None:
        """Call `require` and `find` for the files, starting with one in the top folder."""

    def wait(self, budget: Budget, share: float) -> None:
        """Until it ends, or this share of the budget has passed."""
        deadline = _UNTIMED_SECONDS if budget.n_models else share * budget.seconds
        if self._folder:
            self.ended.wait()
        elif self.answered.wait(max(0, min(deadline, _ANSWER_SECONDS) - budget.elapsed)):
            self.ended.wait(max(0, deadline - budget.elapsed))

    def without_paths(self, message: str) -> str:
        """Notices go in the model file, which should not tell where things are on this machine."""
        for name, path in self.files.items():
            message = message.replace(str(path), name)
        return message

    def require(self, name: str) -> Path:
        if path := self.find(name):
            return path
        raise MissingFile(
            f"no {name} was found in that folder" if self._folder else f"it has no {name}"
        )

    def find(self, name: str) -> Path | None:
        """None only if there is known to be none. Not knowing is no reason to guess."""
        path = self._folder / name if self._folder else self._from_hub(name)
        if path is None or not path.is_file():
            return None
        self._found[name] = path
        return path

    def _fetch(self) -> None:
        try:
            # The revision in the cache if it is whole there, and otherwise the hub's latest.
            with suppress(MissingFile):
                self.files = self._one_revision(cache_only=True)
            self.files = self.files or self._one_revision(cache_only=False)
        except MissingFile as error:
            self.error = str(error)
        except Exception as error:  # the hub's client raises its transport's errors too
            cause = "it cannot be read" if self._folder else "the hub did not supply it"
            self.error = f"{cause}: {type(error).__name__}"
        finally:
            self.ended.set()
            self.answered.set()

    def _one_revision(self, cache_only: bool) -> dict[str, Path]:
        self._found: dict[str, Path] = {}
        self._cache_only = cache_only
        self.collect()
        return self._found

    def _from_hub(self, name: str) -> Path | None:
        # The cache keeps each revision's files in a folder that is named after its commit.
        revision = next((path.parent.name for path in self._found.values()), None)
        try:
            path = self._download(
                self.name, name, revision=revision, local_files_only=self._cache_only
            )
        except self._errors.LocalEntryNotFoundError:
            if self._cached(self.name, name, revision=revision) is None:
                raise MissingFile(
                    f"its {name} is not cached, and the hub is out of reach"
                ) from None
            return None
        except self._errors.EntryNotFoundError:
            return None
        if not self._cache_only:
            self.answered.set()
        return Path(path)
