"""`fitsmith fit`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any, NamedTuple

from typer import BadParameter, Option

import fitsmith as fs
from fitsmith.cli import images
from fitsmith.cli import options as shared
from fitsmith.cli import threshold as rule
from fitsmith.persistence.atomic import check_writable
from fitsmith.persistence.file_kinds import MODEL, SCRIPT
from fitsmith.task import BINARY, REGRESSION

_GRACE_SECONDS = 3  # after Ctrl-C, during which another is ignored
_METRICS = (
    "Classes: log_loss, accuracy, balanced_accuracy, roc_auc, average_precision, f1, f1_macro, "
    "precision, recall, brier, mcc, quadratic_kappa. Numbers: rmse, mae, r2, mape, rmsle, poisson, "
    "tweedie:P, pinball:Q."
)
_OF_IMAGES = ("backbone", "augment", "device", "label_separator")
_OF_ENSEMBLES = (
    "encoder",
    "learner",
    "space",
    "experience",
    "checkpoint",
    "max_latency_ms",
    "quantiles",
    "monotone",
)
_OF_FEATURES = ("mode", "export", "folds", "weight", "time_column", "shuffle")
_OF_TABLES = (
    "target",
    "task",
    "group",
    "ignore",
    "column_type",
    "label_separator",
    *shared.READING,
)
_PARAMETERS = {
    "time": "time_budget",
    "models": "n_models",
    "folds": "cv",
    "learner": "learners",
    "backbone": "backbones",
    "jobs": "n_jobs",
    "seed": "random_state",
    **{name: name for name in ("metric", "scheduler", "memory_limit", "pretrained", "augment")},
    **{name: name for name in ("space", "experience", "checkpoint", "device", "max_latency_ms")},
    "encoder": "pretrained",
}
"""The estimator's parameter for each option."""


class Mode(StrEnum):
    ensemble = "ensemble"
    pipeline = "pipeline"


class TaskName(StrEnum):
    classification = "classification"
    regression = "regression"


class _Job(NamedTuple):
    estimator: str
    arguments: tuple[Any, ...]
    """Of its `fit`."""
    settings: dict[str, Any]
    """The parameters that depend on the data."""
    has_one_label: bool = True
    """Whether a cell of the target does."""
    label_separator: str | None = None


@shared.reads_tables
def fit(
    data: shared.Data,
    target: Annotated[
        list[str] | None,
        Option("--target", "-t", metavar="COLUMN", help="What to predict in a table. Repeatable."),
    ] = None,
    time: Annotated[
        float | None, Option(metavar="SECONDS", help="The time budget.  [default: 60; images: 600]")
    ] = None,
    mode: Annotated[
        Mode | None,
        Option(
            help="An ensemble, or one readable pipeline, whose file holds the rows.  "
            "[default: ensemble]"
        ),
    ] = None,
    export: Annotated[
        Path | None, Option(metavar="FILE", help="With --mode pipeline: also write it as a script.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The model file.  [default: DATA.fitsmith]")
    ] = None,
    task: Annotated[TaskName | None, Option(help="Overrides what the target suggests.")] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"What to optimise. {_METRICS}  [default: log_loss or rmse; images: accuracy]",
        ),
    ] = None,
    quantiles: Annotated[
        list[str] | None,
        Option(metavar="LEVELS", help="Also predict these quantiles of a number: 0.1,0.5,0.9."),
    ] = None,
    threshold: rule.Threshold = None,
    precision: rule.Precision = None,
    recall: rule.Recall = None,
    costs: rule.Costs = None,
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
    max_latency_ms: Annotated[
        float | None, Option(metavar="MILLISECONDS", help="The most that one prediction may take.")
    ] = None,
    monotone: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=SIGN",
            help="The prediction, or the probability of the class that sorts last, may only rise "
            "(1) or only fall (-1) with a column. Repeatable.",
        ),
    ] = None,
    validation: shared.Validation = None,
    folds: Annotated[int | None, Option(metavar="COUNT", help="Cross-validation folds.")] = None,
    weight: shared.Weight = None,
    group: shared.Group = None,
    time_column: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="Validate forward in time along this column.  [default: a date that orders rows]",
        ),
    ] = None,
    shuffle: Annotated[
        bool | None,
        Option("--shuffle", help="Shuffle the folds, even if the rows are in time order."),
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave a column out. Repeatable.")
    ] = None,
    column_type: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=TYPE",
            help="Read a column as number, boolean, category, date, text, vector or image. "
            "Repeatable.",
        ),
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(metavar="FOLDER", help="Keep finished models here for a rerun.")
    ] = None,
    pretrained: Annotated[
        bool | None, Option(help="Images and text: use pretrained models.  [default: yes]")
    ] = None,
    encoder: Annotated[
        str | None,
        Option(metavar="NAME", help="Text or image columns: a Hugging Face model or a folder."),
    ] = None,
    backbone: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Images: a Hugging Face model or a folder. Repeatable."),
    ] = None,
    augment: Annotated[
        bool | None, Option(help="Images: whether to try shifts and flips.  [default: yes]")
    ] = None,
    device: Annotated[
        str | None,
        Option(metavar="NAME", help="Images: cpu, cuda or cuda:N.  [default: CUDA if any]"),
    ] = None,
    label_separator: Annotated[
        str | None,
        Option(
            metavar="TEXT",
            help="Images: what parts several labels in one cell, such as ' '.  [default: ; | or ,]",
        ),
    ] = None,
    jobs: shared.Jobs = -1,
    scheduler: shared.Scheduler = None,
    memory_limit: Annotated[
        str | None, Option(metavar="SIZE", help="Such as 4GB.  [default: what the machine has]")
    ] = None,
    seed: Annotated[int, Option(metavar="NUMBER", help="The random seed.")] = 0,
    quiet: shared.Quiet = False,
    **reading: Any,
) -> None:
    """Find the best model for a table or a folder of images, and save it."""
    options = locals() | reading
    shared.silence_notes(quiet)
    _refuse_inapplicable_options(options)
    output = _model_path(output, data, checkpoint, validation)
    if export:
        _check_script_path(export, data, output)
    job = _table_job(options) if target else _folder_job(data, validation)
    name, arguments, settings = job.estimator, job.arguments, job.settings
    for option, parameter in _PARAMETERS.items():
        if options[option] not in (None, []):
            settings[parameter] = options[option]
    goal = rule.goal_of(threshold, precision, recall, costs)
    rule.check_before_fitting(
        goal, arguments[1] if job.has_one_label else [[0, 1]], name.endswith("Classifier")
    )
    model = getattr(fs, name)(verbose=not quiet, **settings)
    _fit_and_save(model, job, goal, output, export)


def _folder_job(folder: Path, validation: Path | None) -> _Job:
    from fitsmith.vision.folders import class_folders

    if validation and not validation.is_dir():
        raise ValueError(f"With a folder of images, --validation takes one too; got {validation}.")
    return _Job("ImageClassifier", (*class_folders(folder), None, validation), {})


def _image_table_job(options: dict[str, Any], frame: Any, column: Any) -> _Job:
    """For a table whose only feature is that column of images."""
    from fitsmith.vision.tables import image_column

    others = (*_OF_FEATURES, *_OF_ENSEMBLES)
    shared.refuse_options(
        "a table of images alone, without --mode ensemble",
        **{name: options[name] for name in others},
    )
    target, given = options["target"], options["label_separator"]
    if options["task"] == TaskName.regression:
        shared.refuse_options("regression", label_separator=given)
        given = ""
    rows, separator = images.labelled_images(frame, target, None, options["group"], given)
    are_lists = rows.y.ndim == 1 and isinstance(rows.y.iloc[0], set)
    if are_lists and options["task"] == TaskName.regression:
        raise ValueError(f"{target[0]!r} holds lists. Give each number a column and a --target.")
    if (scored := options["validation"]) and images.is_table(scored):
        reading = {name: options[name] for name in shared.READING}
        with shared.naming_validation():
            table = fs.read_table(scored, target=target[0], as_text=_lists(options), **reading)
            found, _ = images.labelled_images(table, target, None, None, separator or given)
            scored = found.X[[image_column(found.X, str(column))]], found.y
    how = f"each image has a list of labels{f', parted by {separator!r}' * bool(separator)}"
    suffix = _announce_task(
        options, *((BINARY.name, how) if are_lists else _choose_task(options, rows.y))
    )
    arguments = rows.X[[column]], rows.y, rows.groups, scored
    return _Job(f"Image{suffix}", arguments, {}, not are_lists, separator)


def _lists(options: dict[str, Any]) -> list[str]:
    """A column of several labels, such as "1,2", must not be read as numbers."""
    return options["target"] if options["label_separator"] else []


def _table_job(options: dict[str, Any]) -> _Job:
    types = _column_types(options["column_type"] or [], options["ignore"] or [])
    monotone = _directions(options["monotone"] or [])
    target, weight, group = options["target"], options["weight"], options["group"]
    reading = {name: options[name] for name in shared.READING}
    as_text = [name for name, kind in types.items() if kind not in ("number", "image")]
    as_text += _lists(options)
    frame = fs.read_table(options["data"], target=target[0], as_text=as_text, **reading)
    column = images.only_feature(frame, [*target, weight, group], types)
    if column is not None and options["mode"] is None:
        return _image_table_job(options, frame, column)
    shared.refuse_options("an ensemble for a table", **{name: options[name] for name in _OF_IMAGES})
    scored = None
    if path := options["validation"]:
        scored = shared.validation_rows(path, target, weight, as_text=as_text, **reading)
    rows, types = shared.labelled_rows(frame, target, weight, group), _of_features(options, types)
    settings: dict[str, Any] = {"column_types": types} if types else {}
    if monotone:
        settings["monotone"] = monotone
    if options["shuffle"]:
        settings["time"] = None
    elif options["time_column"] is not None:
        settings["time"] = _time_column(options["time_column"], rows.X)
    if options["quantiles"]:
        settings["quantiles"] = _levels(",".join(options["quantiles"]))
    name = "Pipeline" if options["mode"] == Mode.pipeline else "Auto"
    name += _announce_task(options, *_choose_task(options, rows.y))
    return _Job(name, (rows.X, rows.y, rows.weights, rows.groups, scored), settings)


def _announce_task(options: dict[str, Any], task: str, reason: str) -> str:
    """Gives the end of the estimator's name."""
    if not options["quiet"]:
        hint = "" if options["task"] else "; --task overrides"
        print(f"Task: {task} ({reason}{hint}).", file=sys.stderr)
    return "Classifier" if task == TaskName.classification else "Regressor"


def _levels(text: str) -> list[float]:
    try:
        return [float(level) for level in text.split(",")]
    except ValueError:
        raise ValueError(f"--quantiles takes numbers such as 0.1,0.5,0.9; got {text!r}.") from None


def _time_column(name: str, X: Any) -> Any:
    """The estimator's `time`. A column's own name wins over the words none and auto."""
    from fitsmith.data.words import loosely, require_column

    names = list(map(str, X.columns))
    if loosely(name) in ("none", "auto") and loosely(name) not in map(loosely, names):
        return None if loosely(name) == "none" else "auto"
    return X.columns[require_column(name, names, "--time-column")]


def _refuse_inapplicable_options(options: dict[str, Any]) -> None:
    if (data := options["data"]).is_dir():
        job, others = "a folder of images", [*_OF_TABLES, *_OF_FEATURES, *_OF_ENSEMBLES]
    elif not options["target"]:
        problem = f"{data} is not a folder of images, so name the column to predict."
        raise BadParameter(problem, param_hint="--target")
    elif options["mode"] == Mode.pipeline:
        if len(options["target"]) > 1:
            raise ValueError("--mode pipeline takes one --target. An ensemble takes several.")
        job, others = "--mode pipeline", ["pretrained", *_OF_IMAGES, *_OF_ENSEMBLES]
    else:
        job, others = "an ensemble for a table", ["export"]
    shared.refuse_options(job, **{name: options[name] for name in others})
    if options["task"] == TaskName.classification:
        shared.refuse_options("classification", quantiles=options["quantiles"])
    if options["pretrained"] is False:
        shared.refuse_options("--no-pretrained", encoder=options["encoder"])
    if options["validation"]:
        shared.refuse_options("--validation", folds=options["folds"])
    if options["shuffle"]:
        shared.refuse_options("--shuffle", time_column=options["time_column"])


def _fit_and_save(
    model: Any, job: _Job, goal: dict[str, Any], output: Path, export: Path | None
) -> None:
    with _repeated_interrupt_ignored():
        model.fit(*job.arguments)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the search is over: do not lose it now
        if job.label_separator:
            model.model_.label_separator = job.label_separator
        tried = model.leaderboard().query("origin != 'baseline'")
        if tried["score"].isna().all() and output.is_file():
            raise ValueError(f"No learner finished, so {output} was left as it is.")
        try:
            rule.apply(model.model_, goal)
        except ValueError as error:
            model.save(output)
            raise ValueError(
                f"{error} {output} was saved with the threshold {model.threshold_:.4g}. "
                "Choose another with `fitsmith threshold`."
            ) from None
        model.save(output)
        if export:
            model.export(export)
    shared.say_saved(model, f"{output} and {export}" if export else output)
    if goal:
        rule.show(model.model_)


def _of_features(options: dict[str, Any], types: dict[str, str]) -> dict[str, str]:
    from fitsmith.data.words import loosely

    roles = {
        loosely(name) for name in (*options["target"], options["weight"], options["group"]) if name
    }
    return {name: kind for name, kind in types.items() if loosely(name) not in roles}


def _choose_task(options: dict[str, Any], y: Any) -> tuple[str, str]:
    from fitsmith.data import infer_task
    from fitsmith.data.targets import infer_joint_task
    from fitsmith.evaluation.metrics import metric_names

    task, metric = options["task"], options["metric"]
    if task:
        return task.value, "as asked"
    if options["quantiles"]:
        return REGRESSION.name, "quantiles were asked for"
    for implied in REGRESSION, BINARY:
        if str(metric).partition(":")[0] in metric_names(implied):
            return implied.name, f"the metric is {metric}"
    return infer_task(y) if y.ndim == 1 else infer_joint_task(y)


@contextmanager
def _repeated_interrupt_ignored() -> Iterator[None]:
    """Ctrl-C ends the search. A second one straight after must not discard what it found."""
    ignore_until = 0.0

    def interrupt(*_: Any) -> None:
        nonlocal ignore_until
        if perf_counter() > ignore_until:
            ignore_until = perf_counter() + _GRACE_SECONDS
            raise KeyboardInterrupt

    usual = signal.getsignal(signal.SIGINT)
    if usual != signal.SIG_IGN:  # as it is in a script's background job
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)


def _model_path(output: Path | None, data: Path, *inputs: Path | None) -> Path:
    if output is None:
        stem = "model" if str(data) == "-" else Path(data.name.removesuffix(".gz")).stem
        stem = data.resolve().name if data.is_dir() else stem
        output = Path(f"{stem}.fitsmith")
        if output.exists():
            raise ValueError(f"{output} already exists. To replace it, give --output {output}.")
    shared.refuse_to_replace(output, data, *inputs)
    check_writable(output, MODEL)
    return output


def _check_script_path(export: Path, data: Path, output: Path) -> None:
    if export.suffix != ".py" or export.resolve() in (data.resolve(), output.resolve()):
        raise ValueError(
            f"--export takes a .py file of its own, such as pipeline.py, not {export}."
        )
    check_writable(export, SCRIPT)


def _directions(assignments: list[str]) -> dict[str, int]:
    directions: dict[str, int] = {}
    for assignment in assignments:
        name, _, sign = assignment.rpartition("=")
        if not name or sign.strip() not in ("1", "+1", "-1", "0"):
            raise ValueError(f"--monotone takes COLUMN=1 or COLUMN=-1, not {assignment!r}.")
        if directions.setdefault(name, int(sign)) != int(sign):
            raise ValueError(f"--monotone gives the column {name!r} two directions.")
    return directions


def _column_types(assignments: list[str], ignored: list[str]) -> dict[str, str]:
    types = {}
    for assignment in assignments:
        name, _, kind = assignment.rpartition("=")
        if not name:
            raise ValueError(f"--column-type takes COLUMN=TYPE, like zip=category, not {kind!r}.")
        types[name] = kind
    return types | dict.fromkeys(ignored, "ignored")
