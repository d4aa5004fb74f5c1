"""Prediction intervals and sets of labels: calibrating them in a fit, and applying them."""

import json
from collections.abc import Callable
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fitsmith.data import Table
from fitsmith.data.words import spell
from fitsmith.estimators.model import Model, TabularModel
from fitsmith.estimators.quantiles import quantiles_of
from fitsmith.evaluation.intervals import Intervals, fit_intervals
from fitsmith.evaluation.label_sets import LabelSets, fit_label_sets

if TYPE_CHECKING:
    from fitsmith.estimators.rows import TrainingRows
    from fitsmith.estimators.validation import OutOfFold

_MOST_ROWS = 12_000
"""For intervals. With this many, the standard error of a coverage of 0.9 is under 0.003."""
_FEWEST_ROWS, _MOST_CELLS = 2000, 1_000_000
"""A wide table gets fewer rows, so that reading them stays quick."""


def calibrate_uncertainty(
    found: "OutOfFold",
    read: Callable[[np.ndarray], Table] | None = None,
    folds: np.ndarray | None = None,
    time: list[int] | None = None,
) -> Intervals | LabelSets:
    """`read` gives some of the training rows, and `folds` has each one's cross-fitting fold.

    `time` is from `time_parts`.
    """
    if found.predictions.ndim == 2:
        return fit_label_sets(found.y, found.predictions, found.weight)
    some = np.flatnonzero(found.weight)
    width = read(found.rows[:1]).numbers.shape[1] if read else 0
    most = int(np.clip(_MOST_CELLS // (width + 1), _FEWEST_ROWS, _MOST_ROWS))
    if len(some) > most:
        some = np.random.default_rng(0).choice(some, most, replace=False)
    rows = found.rows[some]
    table = read(rows) if read and most * width <= 10 * _MOST_CELLS else None
    given = found.y[some], found.predictions[some], found.weight[some]
    return fit_intervals(*given, table, rows if folds is None else folds[rows], time)


def time_parts(rows: "TrainingRows") -> list[int] | None:
    """If validation goes forward in time, where the time column is among a table's numbers."""
    if rows.timeline is None:
        return None
    return [at for at, name in enumerate(rows.schema.number_sources) if name == rows.timeline.name]


def with_uncertainty(
    model: Model, X: Any, coverage: float | None
) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """The outputs, and each target's columns for a file."""
    if isinstance(model, TabularModel):
        table = model.schema.read(X, n_jobs=model.settings.get("n_jobs"))
        outputs = model.predict(table, model.settings.get("n_jobs"))
    else:
        table, outputs = None, model.outputs(X)
    own = zip(model.per_target, model.split(outputs), strict=True)
    return outputs, [_as_columns(*each, table, coverage) for each in own]


def _as_columns(
    model: Model, outputs: np.ndarray, table: Table | None, coverage: float | None
) -> dict[str, Any]:
    """Any quantiles, and for a coverage the intervals' ends or each set as a JSON list."""
    columns = {}
    if model.quantiles:
        names = (f"q{level}" for level in model.quantiles.levels)
        columns = dict(zip(names, quantiles_of(model, outputs, table).T, strict=True))
    if coverage is None:
        return columns
    if model.target.task.is_regression:
        lower, upper = intervals_of(model, outputs, table, coverage).T
        return columns | {"lower": lower, "upper": upper}
    to_json = json.JSONEncoder(ensure_ascii=False, default=spell).encode
    return {"set": list(map(to_json, label_sets_of(model, outputs, coverage)))}


def intervals_of(
    model: Model, predictions: np.ndarray, table: Table | None, coverage: float
) -> np.ndarray:
    if model.target.task.has_several_targets:
        own = zip(model.per_target, model.split(predictions), strict=True)
        return np.stack([intervals_of(*each, table, coverage) for each in own], axis=1)
    if not isinstance(model.uncertainty, Intervals):
        raise ValueError("Prediction intervals need a regression model.")
    return model.uncertainty(predictions, table, checked_coverage(coverage))


def label_sets_of(model: Model, probabilities: np.ndarray, coverage: float) -> list[list[Any]]:
    """Each row's plausible labels, the most probable first."""
    if model.target.task.has_several_targets:
        own = zip(model.per_target, model.split(probabilities), strict=True)
        return list(map(list, zip(*(label_sets_of(*each, coverage) for each in own), strict=True)))
    if not isinstance(model.uncertainty, LabelSets):
        raise ValueError("Sets of labels need a classifier.")
    sizes = model.uncertainty(probabilities, checked_coverage(coverage)).sum(axis=1)
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, : sizes.max()]
    labels = pd.Index(model.target.classes).tolist()
    ranked = zip(order.tolist(), sizes.tolist(), strict=True)
    return [[labels[code] for code in codes[:size]] for codes, size in ranked]


def checked_coverage(coverage: Any) -> float:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise ValueError(f"coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
    return float(coverage)
