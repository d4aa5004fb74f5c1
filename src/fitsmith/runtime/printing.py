"""Text on its way to the user."""

import sys
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


def printable(text: str) -> str:
    """Names and errors are the user's text, and must not steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def progress_bar(transient: bool = False) -> "Progress | None":
    """A bar on standard error, or None where none can be drawn, as in a log file.

    Its owner redraws it, because a drawing thread could hold a lock across a fork.
    """
    has_widgets = "ipykernel" in sys.modules and find_spec("ipywidgets") is not None
    if not (has_widgets or (sys.stderr and sys.stderr.isatty())):
        return None
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)
    if not (has_widgets if console.is_jupyter else console.is_interactive):
        return None
    return Progress(
        BarColumn(bar_width=24),
        TextColumn("{task.description}", markup=False),
        console=console,
        auto_refresh=False,
        transient=transient,
        redirect_stdout=False,
        redirect_stderr=False,
    )
