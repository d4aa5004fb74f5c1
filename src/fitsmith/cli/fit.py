"""`fitsmith fit`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import fitsmith as fs
from fitsmith.atomic import check_writable
from fitsmith.cli import options as shared

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls", ".parquet", ".jsonl", ".json")


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


def fit(
    data: shared.Data,
    target: Annotated[str, Option("--target", "-t", metavar="COLUMN", help="What to predict.")],
    time: Annotated[float, Option(metavar="SECONDS", help="The time budget.")] = 60,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model file.  [default: DATA.fitsmith]")
    ] = None,
    task: Annotated[Task | None, Option(help="Overrides what the target suggests.")] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="What to optimise.  [default: log_loss or rmse]")
    ] = None,
    models: Annotated[
        int | None, Option(metavar="COUNT", help="Fit this many models, in place of --time.")
    ] = None,
    learner: Annotated[
        list[str] | None, Option(metavar="NAME", help="Use only this learner. Repeatable.")
    ] = None,
    space: Annotated[
        Path | None, Option(metavar="FILE", help="Search these scikit-learn estimators (HDL).")
    ] = None,
    experience: Annotated[
        Path | None, Option(metavar="FILE", help="Start from what `fitsmith learn` saved.")
    ] = None,
    folds: Annotated[int | None, Option(metavar="COUNT", help="Cross-validation folds.")] = None,
    weight: shared.Weight = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Rows of one group are never split across folds.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
    ] = None,
    column_type: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=TYPE",
            help="Read a column as number, boolean, category, date or text. Repeatable.",
        ),
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep finished models here for a rerun.")
    ] = None,
    jobs: Annotated[int, Option(metavar="COUNT", help="Cores to use; -1 is all.")] = -1,
    seed: Annotated[int, Option(metavar="NUMBER", help="The random seed.")] = 0,
    separator: shared.Separator = None,
    decimal: shared.DecimalMark = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    quiet: shared.Quiet = False,
) -> None:
    """Find the best model for a table, and save it."""
    shared.silence_notes(quiet)
    output = _model_path(output, data)
    types = _column_types(column_type or [], ignore or [])
    frame = shared.read(
        data,
        separator,
        target=target,
        as_text=[name for name, kind in types.items() if kind != "number"],
        decimal=decimal,
        date_order=date_order,
        encoding=encoding,
        sheet=sheet,
    )
    rows = shared.labelled_rows(frame, target, weight, group)

    from fitsmith.tables import infer_task
    from fitsmith.tables.words import loosely

    roles = {loosely(name) for name in (target, weight, group) if name}
    types = {name: kind for name, kind in types.items() if loosely(name) not in roles}
    chosen, reason = (task.value, "as asked") if task else infer_task(rows.y)
    if not quiet:
        hint = "" if task else "; --task overrides"
        print(f"Task: {chosen} ({reason}{hint}).", file=sys.stderr)
    estimator = fs.AutoClassifier if chosen == Task.classification else fs.AutoRegressor
    model = estimator(
        time_budget=time,
        n_models=models,
        metric=metric,
        learners=learner or None,
        space=space,
        experience=experience,
        cv=folds,
        column_types=types or None,
        checkpoint=checkpoint,
        n_jobs=jobs,
        random_state=seed,
        verbose=not quiet,
    )
    model.fit(rows.X, rows.y, sample_weight=rows.weights, groups=rows.groups)
    model.save(output)
    print(f"Saved {output}: {chosen}, validation {model.metric_} {model.validation_score_:.6g}")


def _model_path(output: Path | None, data: Path) -> Path:
    if output is None:
        stem = "model" if str(data) == "-" else Path(data.name.removesuffix(".gz")).stem
        output = Path(f"{stem}.fitsmith")
        if output.exists():
            raise ValueError(f"{output} already exists. To replace it, give --output {output}.")
    shared.refuse_to_replace(output, data)
    if output.exists() and output.suffix.lower() in _TABLE_SUFFIXES:
        raise ValueError(f"The model would replace a table, {output}. Give --output another name.")
    check_writable(output)
    return output


def _column_types(assignments: list[str], ignored: list[str]) -> dict[str, str]:
    types = {}
    for assignment in assignments:
        name, _, kind = assignment.rpartition("=")
        if not name:
            raise ValueError(f"--column-type takes COLUMN=TYPE, like zip=category, not {kind!r}.")
        types[name] = kind
    return types | dict.fromkeys(ignored, "ignored")
