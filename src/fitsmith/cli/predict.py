"""`fitsmith predict` and `fitsmith evaluate`."""

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import fitsmith as fs
from fitsmith.cli import options as shared

if TYPE_CHECKING:
    import pandas as pd


def predict(
    model: shared.Model,
    data: shared.Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A table file.  [default: CSV on standard output]"),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", "--proba", help="Add a column for each class.")
    ] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column to the output. Repeatable.")
    ] = None,
    separator: shared.Separator = None,
    decimal: shared.DecimalMark = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    quiet: shared.Quiet = False,
) -> None:
    """Write a prediction for each row of a table, in order."""
    from fitsmith.tables.files import check_output, is_delimited, write_csv, write_table
    from fitsmith.tables.words import require_column

    shared.silence_notes(quiet)
    if str(output) == "-":
        output = None
    if output:
        shared.refuse_to_replace(output, model, data)
        check_output(output)
    fitted = fs.load(model)
    if probabilities and fitted.target_.classes is None:
        raise ValueError(f"--probabilities needs a classifier, and {model} is a regression model.")
    frame = shared.read(
        data,
        separator,
        like=fitted,
        as_text=(keep or []) if output is None or is_delimited(output) else [],
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        sheet=sheet,
    )
    kept = [require_column(name, list(map(str, frame.columns)), "--keep") for name in keep or []]
    result = frame.iloc[:, list(dict.fromkeys(kept))]
    result = _with_predictions(result, fitted, frame, probabilities)
    if output:
        write_table(result, output)
    else:
        write_csv(result, sys.stdout.buffer)


def _with_predictions(
    kept: "pd.DataFrame", model: Any, frame: "pd.DataFrame", probabilities: bool
) -> "pd.DataFrame":
    import pandas as pd

    columns = {model.target_.name or "prediction": model.predict(frame)}
    if probabilities:
        names = (f"probability_{label}" for label in model.classes_)
        columns |= dict(zip(names, model.predict_proba(frame).T, strict=True))
    named = {}
    for name, values in columns.items():
        while name in kept:
            name = f"predicted_{name}"
        named[name] = values
    result = pd.concat([kept, pd.DataFrame(named)], axis=1)
    result.attrs = {}
    return result


def evaluate(
    model: shared.Model,
    data: shared.Data,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="The true values.  [default: as in fit]"),
    ] = None,
    weight: shared.Weight = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as a JSON object.")] = False,
    separator: shared.Separator = None,
    decimal: shared.DecimalMark = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    quiet: shared.Quiet = False,
) -> None:
    """Score a model on a table that holds the true values."""
    shared.silence_notes(quiet)
    fitted = fs.load(model)
    target = target or fitted.target_.name
    if target is None:
        raise ValueError(f"The target of {model} had no name. Name its column with --target.")
    frame = shared.read(
        data,
        separator,
        like=fitted,
        target=target,
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        sheet=sheet,
    )
    rows = shared.labelled_rows(frame, target, weight)
    scores = fitted.evaluate(rows.X, rows.y, sample_weight=rows.weights)
    if as_json:
        print(json.dumps({k: float(v) if math.isfinite(v) else None for k, v in scores.items()}))
    else:
        width = max(map(len, scores))
        for name, score in scores.items():
            print(f"{name:<{width}}  {score:.6g}")
