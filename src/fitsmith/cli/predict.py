"""`fitsmith predict` and `fitsmith evaluate`."""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from fitsmith.cli import images
from fitsmith.cli import options as shared
from fitsmith.cli import threshold as rule
from fitsmith.persistence.file_kinds import TABLE, UNKNOWN, check_kind, holds_anything, kind_of

if TYPE_CHECKING:
    import pandas as pd

_HEADER_BYTES = 2**16


@shared.reads_tables
def predict(
    model: shared.Model,
    data: shared.Data,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A table file.  [default: CSV on standard output]"),
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", "--proba", help="Add a column for each class or label.")
    ] = False,
    coverage: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            help="Add an interval, or a classifier's plausible labels, with this coverage: 0.9.",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy a column to the output. Repeatable.")
    ] = None,
    threshold: rule.Threshold = None,
    precision: rule.Precision = None,
    recall: rule.Recall = None,
    costs: rule.Costs = None,
    quiet: shared.Quiet = False,
    **reading: Any,
) -> None:
    """Write a prediction for each row of a table, in order, or for each image."""
    from fitsmith.data.io import check_output, is_delimited, write_csv, write_table
    from fitsmith.estimators.loading import load_model
    from fitsmith.estimators.model import TabularModel
    from fitsmith.estimators.uncertainty import checked_coverage

    shared.silence_notes(quiet)
    if coverage is not None:
        checked_coverage(coverage)
    if str(output) == "-":
        output = None
    if output:
        shared.refuse_to_replace(output, model, data)
        check_output(output)
    fitted = load_model(model)
    rule.apply(fitted, rule.goal_of(threshold, precision, recall, costs))
    if probabilities and fitted.target.task.is_regression:
        raise ValueError(f"--probabilities needs a classifier, and {model} is a regression model.")
    schema = fitted.schema if isinstance(fitted, TabularModel) else None
    if schema or images.is_table(data):
        as_text = (keep or []) if output is None or is_delimited(output) else []
        inputs = _rows(data, keep or [], like=schema, as_text=as_text, **reading)
    else:
        shared.refuse_options("images that are not in a table", keep=keep, **reading)
        inputs = iter([images.listed_files(data)])
    if output and holds_anything(output):
        _refuse_to_lose_data(output, fitted, keep or [])
    results = (_with_predictions(kept, fitted, X, probabilities, coverage) for kept, X in inputs)
    if output:
        write_table(results, output)
    else:
        write_csv(results, sys.stdout.buffer)


def _refuse_to_lose_data(output: Path, model: Any, keep: list[str]) -> None:
    """Predictions replace a table, but not one of labelled rows such as the training table."""
    from fitsmith.data.words import loosely
    from fitsmith.estimators.model import TabularModel

    columns = set(map(loosely, column_names(output)))
    target = model.per_target[0].target
    has_target = loosely(target.name or "prediction") in columns
    # Without a table's suffix, only its header shows that a file holds earlier predictions.
    if not (has_target and kind_of(output) == UNKNOWN):
        check_kind(output, TABLE)
    inputs = model.schema.used_names if isinstance(model, TabularModel) else [model.image_column]
    if has_target or loosely(getattr(model, "label_column", None) or "") in columns - {""}:
        features = set(map(loosely, filter(None, inputs)))
        is_labelled = loosely(f"predicted_{target.name}") not in columns
        if is_labelled and features <= columns and features - set(map(loosely, keep)):
            raise ValueError(
                f"{output} holds the model's input columns and its target, not predictions, so it "
                "is not replaced. Choose another name."
            )


def column_names(path: Path) -> list[str]:
    from fitsmith.data.io import read_parts
    from fitsmith.runtime.threads import silence_warnings

    with suppress(ValueError), silence_warnings():  # it may be no table at all
        return list(map(str, next(read_parts(path, part_bytes=_HEADER_BYTES)).columns))
    return []


def _rows(data: Path, keep: list[str], **options: Any) -> Iterator[tuple["pd.DataFrame", Any]]:
    """A part of the file at a time: its kept columns, and all of it."""
    from fitsmith.data.io import read_parts
    from fitsmith.data.words import require_column

    for frame in read_parts(data, **options):
        kept = [require_column(name, list(map(str, frame.columns)), "--keep") for name in keep]
        yield frame.iloc[:, list(dict.fromkeys(kept))], frame


def _with_predictions(
    kept: "pd.DataFrame", model: Any, X: Any, probabilities: bool, coverage: float | None
) -> "pd.DataFrame":
    import pandas as pd

    from fitsmith.estimators.uncertainty import with_uncertainty

    outputs, added = with_uncertainty(model, X, coverage)
    names = [part.target.name or "prediction" for part in model.per_target]
    predictions = model.per_target, model.split(outputs)
    columns = [(n, p.labels_or_values(own)) for n, p, own in zip(names, *predictions, strict=True)]
    for name, own in zip(names, added, strict=True):
        columns += [(f"{name}_{suffix}", values) for suffix, values in own.items()]
    if probabilities:
        labels = model.target.classes
        if model.target.task.has_several_targets:
            labels = list(map(_with_class, names, labels))
        columns += zip((f"probability_{label}" for label in labels), outputs.T, strict=True)
    named: dict[str, Any] = {}
    for name, values in columns:
        while name in kept or name in named:
            name = f"predicted_{name}"
        named[name] = values
    result = pd.concat([kept, pd.DataFrame(named)], axis=1)
    result.attrs = {}
    return result


@shared.reads_tables
def evaluate(
    model: shared.Model,
    data: shared.Data,
    target: shared.Truth = None,
    weight: shared.Weight = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as a JSON object.")] = False,
    threshold: rule.Threshold = None,
    precision: rule.Precision = None,
    recall: rule.Recall = None,
    costs: rule.Costs = None,
    quiet: shared.Quiet = False,
    **reading: Any,
) -> None:
    """Score a model on a table that holds the true values, or on a folder of images."""
    shared.silence_notes(quiet)
    fitted = shared.load_estimator(model, target)
    rule.apply(fitted.model_, rule.goal_of(threshold, precision, recall, costs))
    scores = fitted.evaluate(*shared.labelled_data(fitted, data, target, weight, reading))
    if as_json:
        print(json.dumps({k: float(v) if math.isfinite(v) else None for k, v in scores.items()}))
    else:
        width = max(map(len, scores))
        for name, score in scores.items():
            print(f"{name:<{width}}  {score:.6g}")


def _with_class(name: str, classes: Any) -> str:
    """A label's name, and the class that its probability is of, unless that is yes, true or 1."""
    from fitsmith.data.words import BOOLEANS, fold, spell

    second = spell(classes.tolist()[-1])
    return name if BOOLEANS.get(fold(second)) else f"{name}_{second}"
