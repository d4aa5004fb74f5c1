"""Progress on standard error: a bar in a terminal or notebook, occasional lines in a log."""

import math
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

from fitsmith.runtime.budget import Budget
from fitsmith.runtime.printing import counted, printable

if TYPE_CHECKING:
    import rich.progress

_REDRAW_SECONDS = 0.15  # looks live, and takes about 1% of a core
_LOG_SECONDS = 5.0  # shows that a search is alive, without flooding its log

StatusSource = Callable[[], tuple[int, str]]
"""Gives how many candidates have ended, and a few words such as the best score so far."""


class Progress:
    """A `lasting` one stays on the screen when it ends, and also writes to a log."""

    def __init__(
        self, budget: Budget, shown: bool, noun: str = "model", lasting: bool = False
    ) -> None:
        self._budget, self._noun = budget, noun
        self._bar = _bar(transient=not lasting) if shown else None
        self._is_shown = bool(self._bar or (shown and lasting and sys.stderr))
        self._due = 0.0
        self._logged = 0, ""

    def __enter__(self) -> Self:
        if self._bar:
            self._task = self._bar.add_task("starting", total=1.0)
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def show(self, status: StatusSource, at_once: bool = False) -> None:
        budget = self._budget
        if not self._is_shown or (budget.elapsed < self._due and not at_once):
            return
        self._due = budget.elapsed + (_REDRAW_SECONDS if self._bar else _LOG_SECONDS)
        done, words = status()
        count = counted(done, self._noun)
        if budget.n_models:
            count = f"{done}/{budget.n_models} {self._noun}s"
        text = printable(", ".join(filter(None, [count, f"{budget.elapsed:.0f} s", words])))
        if self._bar:
            share = max(done / (budget.n_models or math.inf), budget.elapsed / budget.seconds)
            self._bar.update(self._task, completed=min(share, 1), description=text, refresh=True)
        elif (done, words) != self._logged:
            self._logged = done, words
            print(text, file=sys.stderr, flush=True)


def _bar(transient: bool) -> "rich.progress.Progress | None":
    """None where none can be drawn, as in a log file.

    Its owner redraws it, because a drawing thread could hold a lock across a fork.
    """
    has_widgets = "ipykernel" in sys.modules and find_spec("ipywidgets") is not None
    if not (has_widgets or (sys.stderr and sys.stderr.isatty())):
        return None
    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    if not (has_widgets if console.is_jupyter else console.is_interactive):
        return None
    return rich.progress.Progress(
        rich.progress.BarColumn(bar_width=24),
        rich.progress.TextColumn("{task.description}", markup=False),
        console=console,
        auto_refresh=False,
        transient=transient,
        redirect_stdout=False,
        redirect_stderr=False,
    )
