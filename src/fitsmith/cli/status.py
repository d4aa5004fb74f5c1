"""`fitsmith status`: show, watch or export a stored study."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import fitsmith as fs
from fitsmith.cli import options as shared

if TYPE_CHECKING:
    from fitsmith.study import Study

_WATCH_SECONDS = 1.0
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


def status(
    file: Annotated[Path, Argument(help="A study file.")],
    name: Annotated[
        str | None, Option(help="Which of the file's studies.  [default: show them all]")
    ] = None,
    watch: Annotated[
        bool, Option("--watch", help="Show each change, until you press Ctrl-C.")
    ] = False,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="Write the trials as CSV, Parquet, xlsx or JSON Lines."),
    ] = None,
) -> None:
    """Show a study's best result and its running trials. The file is only read."""
    if output:
        shared.refuse_to_replace(output, file)
    view = _View(file, name, output)
    view.update()
    with suppress(KeyboardInterrupt):
        while watch:
            time.sleep(_WATCH_SECONDS)
            view.update(redraw=sys.stdout.isatty())


class _View:
    def __init__(self, file: Path, name: str | None, output: Path | None) -> None:
        self._file, self._name, self._output = file, name, output
        self._studies: dict[str | None, Study] = {}
        self._shown = ""

    def update(self, redraw: bool = False) -> None:
        from fitsmith.study.storage import study_names

        names: list[str | None] = [self._name]
        if not (self._name or self._output):
            names = [*study_names(self._file)] or names
        studies = list(map(self._current, names))
        texts = [f"{study.name}\n" * (len(names) > 1) + _text(study) for study in studies]
        if (text := "\n\n".join(texts)) == self._shown:
            return
        if self._output:
            from fitsmith.data.io.writing import write_table

            write_table([studies[0].trials], self._output)
        print(_CLEAR_SCREEN * redraw + "\n" * bool(self._shown and not redraw) + text, flush=True)
        self._shown = text

    def _current(self, name: str | None) -> "Study":
        if name not in self._studies or not self._studies[name]._store.refresh():
            self._studies[name] = fs.load_study(self._file, name, optimizer="random")
        return self._studies[name]


def _text(study: "Study") -> str:
    from fitsmith.study.views import activity

    return "\n".join([str(study), *activity(study._store)])
