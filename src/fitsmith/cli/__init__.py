"""The command line. Commands import what they need when they run, to keep `--help` quick."""

import gc
import os
import sys
import warnings
from typing import Annotated, Any

import typer

from fitsmith import __version__
from fitsmith.cli.explain import explain
from fitsmith.cli.export import export
from fitsmith.cli.fit import fit
from fitsmith.cli.learn import learn
from fitsmith.cli.predict import evaluate, predict
from fitsmith.cli.refit import refit
from fitsmith.cli.report import report
from fitsmith.cli.serve import serve
from fitsmith.cli.status import status
from fitsmith.cli.threshold import choose_threshold
from fitsmith.cli.tune import tune

_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(fit)
app.command()(refit)
app.command()(predict)
app.command()(evaluate)
app.command()(explain)
app.command("threshold")(choose_threshold)
app.command()(report)
app.command()(export)
app.command()(serve)
app.command()(learn)
app.command()(tune)
app.command()(status)


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """A table or a folder of images goes in, the best model that the time allows comes out."""
    if version or context.invoked_subcommand is None:
        print(f"fitsmith {__version__}" if version else context.get_help())
        raise typer.Exit


def start() -> None:
    """The entry point. Garbage collection is made rare, as imports create a million objects."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake ends it with one line on stderr, and no traceback."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_as_note
        try:
            code = app(arguments, prog_name="fitsmith", standalone_mode=False)
            sys.stdout.flush()
        except BrokenPipeError:  # as in `fitsmith predict ... | head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            code = 1
        except typer.TyperException as error:
            _say("Error", error.format_message())
            code = error.exit_code
        except (ValueError, OSError, ImportError, MemoryError) as error:
            _say("Error", _explain(error))
            code = 1
    sys.exit(code or 0)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "Out of memory." if isinstance(error, MemoryError) else str(error)


def _show_as_note(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("Note", str(message))


def _say(heading: str, text: str) -> None:
    from fitsmith.runtime.printing import printable

    print(printable(f"{heading}: {' '.join(text.splitlines())}"), file=sys.stderr)
