"""`fitsmith export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from fitsmith.cli import options as shared


def export(
    model: Annotated[Path, Argument(help="A model file written by fit.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The ONNX file.  [default: the model's name, with .onnx]"),
    ] = None,
    rename: Annotated[
        list[str] | None,
        Option(metavar="COLUMN=NAME", help="Give a column's input another name. Can be repeated."),
    ] = None,
    quiet: shared.Quiet = False,
) -> None:
    """Write a model as one ONNX graph, from raw columns to predictions."""
    from fitsmith.estimators.exporting import export_onnx
    from fitsmith.estimators.loading import load_model

    shared.silence_notes(quiet)
    names = {}
    for pair in rename or []:
        column, equals, names[column] = pair.rpartition("=")
        if not equals:
            raise ValueError(f"--rename takes COLUMN=NAME; got {pair!r}.")
    loaded = load_model(model)
    output = output or model.with_suffix(".onnx")
    shared.refuse_to_replace(output, model)
    export_onnx(loaded, output, names)
    if not quiet:
        print(f"Wrote {output}", file=sys.stderr)
