"""Arguments and checks that several commands share."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import fitsmith as fs

if TYPE_CHECKING:
    import pandas as pd

    from fitsmith.data.labelled import Labelled

Data = Annotated[
    Path,
    Argument(
        help="A CSV, TSV, xlsx, Parquet or JSON Lines file, - for standard input, "
        "or a folder of images."
    ),
]
Model = Annotated[Path, Argument(help="A model file written by fit.")]
Truth = Annotated[
    list[str] | None,
    Option(
        "--target",
        "-t",
        metavar="COLUMN",
        help="The true values, or one of a model's several targets.  [default: as in fit]",
    ),
]
Weight = Annotated[str | None, Option(metavar="COLUMN", help="The column of row weights.")]
Group = Annotated[
    str | None, Option(metavar="COLUMN", help="Rows of one group are never split across folds.")
]
Validation = Annotated[
    Path | None, Option(metavar="FILE", help="Score on these rows or images; never train on them.")
]
Jobs = Annotated[int, Option(metavar="COUNT", help="Cores to use; -1 is all.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only results and errors.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster, such as tcp://host:8786.")
]
READING = {
    "separator": Option(metavar="CHARACTER", help="What parts the cells, such as ';' or 'tab'."),
    "decimal": Option(metavar="MARK", help="The decimal mark: '.' or ','."),
    "date_order": Option(metavar="ORDER", help="How to read 01/02/03: dmy, mdy or ymd."),
    "encoding": Option(metavar="NAME", help="The text encoding, such as cp1250."),
    "sheet": Option(metavar="NAME", help="The sheet of a workbook."),
    "header": Option("--header/--no-header", help="Whether the first row holds column names."),
}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `read_table`, which it takes as `**reading`."""

    @wraps(command)
    def with_options(*, separator: str | None, **arguments: Any) -> None:
        command(separator="\t" if separator in ("tab", r"\t") else separator, **arguments)

    *own, _ = signature(command).parameters.values()
    added = []
    for name, how in READING.items():
        kind: Any = bool if name == "header" else str
        hint = Annotated[kind | None, how]
        added.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint))
    vars(with_options)["__signature__"] = Signature([*own, *added])
    with_options.__annotations__ = {each.name: each.annotation for each in [*own, *added]}
    return with_options


def narrowed(model: Any, target: list[str] | None) -> Any:
    """Of a model of several targets, the model of the one that `--target` names alone."""
    is_one = target and len(target) == 1 and target[0] != getattr(model, "label_column", None)
    if model.target.task.has_several_targets and target and is_one:
        return model.per_target[model.target.position(target[0])]
    return model


def load_estimator(path: Path, target: list[str] | None) -> Any:
    estimator = fs.load(path)
    estimator._adopt(narrowed(estimator.model_, target))
    return estimator


def labelled_data(
    model: Any, data: Path, target: list[str] | None, weight: str | None, reading: dict[str, Any]
) -> tuple[Any, Any, Any]:
    """The rows or images on which to score a fitted model, their truth and their weights."""
    if model.model_.family == "image":
        from fitsmith.cli.images import scored_images

        return scored_images(model, data, target, weight, reading)
    target = target_names(model, target)
    frame = fs.read_table(data, like=model, target=target[0], **reading)
    rows = labelled_rows(frame, target, weight)
    return rows.X, rows.y, rows.weights


def target_names(model: Any, given: list[str] | None) -> list[str]:
    names = given or [each.target.name for each in model.model_.per_target]
    if names[0] is None:
        raise ValueError("The model's target had no name. Name its column with --target.")
    return names


def validation_rows(
    path: Path, target: list[str], weight: str | None, **reading: Any
) -> tuple[Any, ...]:
    """The `validation` of a fit. It has weights only if the file has their column."""
    from fitsmith.data.words import find_column

    with naming_validation():
        frame = fs.read_table(path, target=target[0], **reading)
        if weight and find_column(weight, list(map(str, frame.columns))) is None:
            weight = None
        rows = labelled_rows(frame, target, weight)
    return rows.X, rows.y, rows.weights


@contextmanager
def naming_validation() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In --validation: {error}") from None


def say_saved(model: Any, files: object) -> None:
    task = model.target_.task.name
    task += f" of {model.target_.name}" * model.target_.task.has_several_targets
    print(f"Saved {files}: {task}, validation {model.metric_} {model.validation_score_:.6g}")


def refuse_options(job: str, **given: Any) -> None:
    """An option that does nothing for this job is more likely a mistake than a wish."""
    if named := [name for name, value in given.items() if value not in (None, [])]:
        raise ValueError(f"--{named[0].replace('_', '-')} does not apply to {job}.")


def labelled_rows(
    frame: "pd.DataFrame", target: list[str], weight: str | None, group: str | None = None
) -> "Labelled":
    from fitsmith.data.labelled import split_target
    from fitsmith.runtime.printing import counted

    rows = split_target(frame, target, weight, group)
    if rows.n_unlabelled:
        left_out = counted(rows.n_unlabelled, "row")
        named = "any target" if rows.y.ndim == 2 else repr(rows.y.name)
        warnings.warn(f"Left out {left_out} with no value for {named}.", stacklevel=1)
    return rows


def silence_notes(quiet: bool) -> None:
    if quiet:
        warnings.simplefilter("ignore")


def refuse_to_replace(output: Path, *inputs: Path | None) -> None:
    """An input may also be a folder that the command is about to make."""
    for source in filter(None, inputs):
        if output.is_file() and source.exists():
            clash = output.samefile(source)
        else:
            clash = not output.exists() and output.resolve() == source.resolve()
        if clash:
            raise ValueError(f"The output {output} is also an input. Choose another name.")
