"""`fitsmith fit`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from typer import Option

import fitsmith as fs
from fitsmith.atomic import check_writable
from fitsmith.cli import options as shared

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".gz", ".xlsx", ".xls", ".parquet", ".jsonl", ".json")
_WINDING_UP_SECONDS = 3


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

    from fitsmith.tables.words import loosely

    roles = {loosely(name) for name in (target, weight, group) if name}
    types = {name: kind for name, kind in types.items() if loosely(name) not in roles}
    chosen, reason = _choose_task(task, metric, rows.y)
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
    with _impatience_forgiven():
        model.fit(rows.X, rows.y, sample_weight=rows.weights, groups=rows.groups)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the search is over: do not lose it now
        only_guesses = (model.leaderboard()["status"] == "scored").sum() == 1
        if only_guesses and output.is_file():
            raise ValueError(f"No learner finished, so {output} was left as it is.")
        model.save(output)
    print(f"Saved {output}: {chosen}, validation {model.metric_} {model.validation_score_:.6g}")


def _choose_task(task: Task | None, metric: str | None, y: Any) -> tuple[str, str]:
    from fitsmith.evaluation.metrics import built_in_metrics
    from fitsmith.tables import infer_task

    if task:
        return task.value, "as asked"
    for implied, n_classes in (Task.regression, 0), (Task.classification, 2):
        if str(metric).partition(":")[0] in built_in_metrics(n_classes):
            return implied.value, f"the metric is {metric}"
    return infer_task(y)


@contextmanager
def _impatience_forgiven() -> Iterator[None]:
    """Ctrl-C ends the search. A second one straight after must not discard what it found."""
    deaf_until = 0.0

    def interrupt(*_: Any) -> None:
        nonlocal deaf_until
        if monotonic() > deaf_until:
            deaf_until = monotonic() + _WINDING_UP_SECONDS
            raise KeyboardInterrupt

    usual = signal.getsignal(signal.SIGINT)
    if usual != signal.SIG_IGN:  # as it is in a script's background job
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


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
