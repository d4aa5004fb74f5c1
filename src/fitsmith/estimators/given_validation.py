"""The `validation` argument of `fit`: rows that score the models, and never train them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fitsmith.data import UNSEEN, Schema, Table, Target, check_lengths
from fitsmith.data.inputs import Input
from fitsmith.data.totals import without_summaries
from fitsmith.data.words import listing
from fitsmith.estimators.validation import GivenRows
from fitsmith.estimators.weights import row_weights
from fitsmith.evaluation.duplicates import hash_columns, hash_rows
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.splits import assign_folds
from fitsmith.runtime.printing import counted

_CROSSFIT_FOLDS = 5
"""Each part of the rows is scored by a blend and a calibration that were fitted on the others."""
_FEWEST_ROWS = 2 * _CROSSFIT_FOLDS
"""With fewer, each of those parts would be a single row."""
_MOST_TIMES_LARGER = 1e12
"""Than any training target. Errors are squared in single precision, which more would overflow."""
_SHARED_BEYOND_CHANCE = 0.05
"""The share of the rows that must be in X too, beyond what X's own repeats explain."""


@dataclass(frozen=True)
class ValidationRows:
    """Those that count, as the training rows' schema and target read them."""

    table: Table
    y: np.ndarray
    weight: np.ndarray
    crossfit_folds: np.ndarray
    given: GivenRows

    def without(self, columns: set[str], schema: Schema) -> Self:
        """With fewer of the columns that `schema` read."""
        return replace(self, table=schema.ignoring(self.table, dict.fromkeys(columns, ""))[1])


def check_validation(validation: Any) -> None:
    if validation is None:
        return
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        size = f" of {len(validation):,}" if isinstance(validation, tuple | list) else ""
        raise ValueError(
            "validation must be (X_valid, y_valid) or (X_valid, y_valid, sample_weight); "
            f"got a {type(validation).__name__}{size}."
        )


def read_validation(
    validation: Any,
    schema: Schema,
    target: Target,
    metric: Metric,
    most: float,
    seed: int,
    n_jobs: int,
) -> tuple[ValidationRows, list[str]]:
    """At most `most` of the rows, and what to tell the user."""
    X, y, sample_weight = (*validation, None)[:3]
    rng = np.random.default_rng(seed)
    try:
        every = np.arange(Input(X).n_rows)
        (X, y, sample_weight, kept), notices = without_summaries(X, y, sample_weight, every)
        table, codes = schema.read(X, n_jobs=n_jobs), target.encode(y, allow_unseen=True)
        check_lengths(table, codes)
        weight = row_weights(sample_weight, len(codes))
        if sample_weight is not None and not metric.weighted:
            raise ValueError(f"The metric {metric.name!r} takes no sample_weight.")
        used = scorable_rows(y, codes, weight, target, metric, notices)
    except ValueError as error:
        raise ValueError(f"In validation: {error}") from None
    if len(used) > most:
        notices.append(
            f"The budget allowed for {int(most):,} of the {len(used):,} validation rows, drawn at "
            "random."
        )
        used = np.sort(rng.choice(used, int(most), replace=False))
    weighted = bool(np.ptp(weight[used]))
    given = replace(GivenRows.keeping(kept[used], len(every)), weighted=weighted)
    folds = assign_folds(codes[used], target.task, None, _CROSSFIT_FOLDS, rng)
    weight = weight[used] / weight[used].mean()
    return ValidationRows(table.take(used), codes[used], weight, folds, given), notices


def scorable_rows(
    y: Any,
    codes: np.ndarray,
    weight: np.ndarray,
    target: Target,
    metric: Metric,
    notices: list[str],
) -> np.ndarray:
    """Those with weight, and of a class that training has. Adds to `notices` if some are not."""
    if target.classes is not None and (is_new := codes == UNSEEN).any():
        new = np.asarray(target.with_unseen(y).classes)[len(target.classes) :].tolist()
        if is_new.all():
            raise ValueError(f"Its labels, {listing(new)}, are not among those of y.")
        weight = weight * ~is_new
        notices.append(
            f"The score leaves out {counted(int(is_new.sum()), 'validation row')} of classes "
            f"that the training rows lack: {listing(new)}. The model never predicts those."
        )
    used = np.flatnonzero(weight)
    _check_enough(codes[used], target, metric)
    return used


def _check_enough(y: np.ndarray, target: Target, metric: Metric) -> None:
    if len(y) < _FEWEST_ROWS:
        raise ValueError(
            f"Scoring takes {_FEWEST_ROWS} rows at least; got {len(y)}. Without validation, "
            "fit cross-validates."
        )
    if target.task.is_classification and not np.ptp(y):
        raise ValueError(
            f"Every row is of the class {listing(target.decode(y[:1]).tolist())}, so a constant "
            "would score best. Give rows of two classes or more."
        )
    if target.task.is_regression and not metric.loss.suits(y):
        raise ValueError(f"{metric.name} is not defined for a target as low as {y.min():g}.")


def check_scale(rows: ValidationRows, y: np.ndarray) -> None:
    largest, usual = np.abs(rows.y).max(), np.abs(y).max() or 1
    if largest / _MOST_TIMES_LARGER > usual:
        raise ValueError(
            f"In validation: The target reaches {largest:.3g}, and that of the training rows only "
            f"{usual:.3g}. Leave out any rows where it means missing."
        )


def overlap_notices(rows: ValidationRows, hashes: np.ndarray, y: np.ndarray) -> list[str]:
    """If validation rows are among the training rows, whose `hashes` and `y` these are."""
    known, counts = np.unique(hash_columns([hashes, y]), return_counts=True)
    shared = np.isin(hash_columns([hash_rows(rows.table), rows.y]), known)
    # A new row repeats an old one about as often as the old ones repeat each other (Good, 1953).
    chance = counts[counts > 1].sum() / len(y)
    error = np.sqrt(chance * (1 - chance) * (1 / len(shared) + 2 / len(y)))
    if shared.mean() <= chance + 3 * error + _SHARED_BEYOND_CHANCE:
        return []
    return [
        f"{shared.sum():,} of the {len(shared):,} validation rows are among the training rows "
        "too, so the score is too good. Remove them from one of the two."
    ]


def come_later(rows: ValidationRows, schema: Schema, table: Table, time: str) -> bool:
    """Whether most of them follow nearly all the training rows, in this column."""
    at = schema.number_sources.index(time)
    return bool(
        np.mean(rows.table.numbers[:, at] >= np.nanquantile(table.numbers[:, at], 0.9)) > 0.5
    )
