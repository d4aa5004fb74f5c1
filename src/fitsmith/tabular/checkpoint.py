"""Finished candidates on disk, so that a fit that was killed can carry on."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fitsmith.evaluation.fitting import Candidate
from fitsmith.evaluation.out_of_fold import Scored
from fitsmith.persistence.archive import digest
from fitsmith.persistence.atomic import check_writable
from fitsmith.persistence.codec import Makers
from fitsmith.persistence.search_schema import CANDIDATE, CHECKPOINT
from fitsmith.tabular.model import MAKERS
from fitsmith.version import __version__

_MAKERS: Makers = {**MAKERS, CHECKPOINT.content: Scored, CANDIDATE: Candidate}


class CheckpointFolder:
    """One file for each candidate, in a subfolder named for the rows, splits and settings."""

    def __init__(self, folder: str | os.PathLike[str], identity: list[Any]) -> None:
        # Features are computed afresh on a rerun, and another release's might differ.
        self._folder = Path(folder) / digest([__version__, *identity])
        self._folder.mkdir(parents=True, exist_ok=True)
        check_writable(self._folder / "probe")
        self._count = max((int(path.stem) + 1 for path in self._files()), default=0)
        self.notices: list[str] = []
        if not self._count and any(Path(folder).glob("*/?????.zip")):
            self.notices.append("The checkpoint's models were for other rows, folds or settings.")

    def load(self) -> Iterator[Scored]:
        for path in self._files():
            try:
                yield CHECKPOINT.read(path, _MAKERS)
            except ValueError:
                self.notices.append(
                    f"The checkpoint's file {path.name} is damaged, and was skipped."
                )

    def save(self, scored: Scored) -> None:
        try:
            CHECKPOINT.write(self._folder / f"{self._count:05}.zip", scored)
            self._count += 1
        except OSError as error:  # a full disk must not cost the fit as well
            notice = f"The checkpoint is incomplete: {os.strerror(error.errno or 0)}."
            if notice not in self.notices:
                self.notices.append(notice)

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("[0-9]" * 5 + ".zip"))
