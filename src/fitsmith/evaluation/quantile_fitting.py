"""Training a `QuantileModel` on the ensemble's out-of-fold predictions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from fitsmith.data import Table
from fitsmith.data.features import State
from fitsmith.data.privacy import COMMON_ROWS
from fitsmith.evaluation.intervals import fit_intervals
from fitsmith.evaluation.quantile_boosting import Binned, QuantileBooster, joined
from fitsmith.evaluation.quantiles import QuantileModel, pinball_losses, quantile_scores
from fitsmith.learners.objectives import Quantile
from fitsmith.learners.symmetric import symmetric_sums

_FOLDS, _FEWEST_ROWS = 3, 100
_MOST_OUTPUTS = 9
"""Of the trees, which bounds their time and size."""
_ROUNDS_PER_ROOT_ROW, _MOST_ROUNDS, _ROUNDS_PER_CHECK = 0.8, 140, 10
"""Further rounds gained nothing on the test rows of the tuning tables."""
_TOLERATED_RISE = 1.012
"""Boosting stops once the validation loss is this far above its best. That loss understates the
trees' gain, since each row's target is in the out-of-fold predictions that they are trained on."""
_REACHES, _LEAST_GAIN = (0.3, 1.0, 3.0, 10.0), 0.999
"""In spreads. Quantiles move to common values only if that saves a thousandth of the loss."""
_MOST_COMMON_VALUES = 256
_MOST_SCORED_CELLS = 300_000
"""Rows x levels, which bounds the time for many levels."""


@dataclass(frozen=True)
class ValidatedRows:
    """In random order."""

    y: np.ndarray
    predictions: np.ndarray
    weight: np.ndarray
    """It adds up to the rows that these stand for, as equal rows may have been merged."""
    table: Table
    folds: np.ndarray
    """Rows whose errors are related share one."""


def fit_quantiles(
    levels: list[float],
    rows: ValidatedRows,
    time: list[int] | None,
    has_time_left: Callable[[], bool],
) -> QuantileModel:
    """`time` is as for `fit_intervals`."""
    y, predictions, weight = rows.y, rows.predictions, rows.weight
    table = replace(rows.table, texts=rows.table.texts[:, :0])  # ONNX cannot measure a text
    intervals = fit_intervals(y, predictions, weight, table, rows.folds, time)
    rising, terms = np.sort(levels), intervals.spread.terms
    trained = np.linspace(0, len(levels) - 1, min(len(levels), _MOST_OUTPUTS)).round().astype(int)
    odds = logit(rising)
    model = QuantileModel(
        levels,
        intervals.spread,
        intervals.centres,
        intervals.at_levels(rising),
        intervals.lowest,
        intervals.highest,
        inputs=[t for t in terms if not (t.block == "numbers" and t.column in (time or ()))],
        trees=None,
        mixing=np.array([np.interp(odds, odds[trained], own) for own in np.eye(len(trained))]),
        common_values=_common_values(y),
        reach=0.0,
        validation={},
    )
    spread = model.spread(predictions, table)
    trees, moves = _boost(model, rows, spread, trained, has_time_left)
    some = slice(_MOST_SCORED_CELLS // len(levels))
    y, predictions, weight, spread = y[some], predictions[some], weight[some], spread[some]
    offsets = model.starts(predictions) + moves[some] @ model.mixing

    def loss(reach: float) -> float:
        found = replace(model, reach=reach).finished(predictions, spread, offsets)
        return pinball_losses(levels, y, found, weight).mean() * (1 if reach else _LEAST_GAIN)

    reach = min([0.0, *(_REACHES if len(model.common_values) else ())], key=loss)
    values = model.common_values if reach else np.zeros(0)
    model = replace(model, trees=trees, reach=reach, common_values=values)
    found = model.finished(predictions, spread, offsets)
    return replace(model, validation=quantile_scores(levels, y, found, weight))


def _boost(
    model: QuantileModel,
    rows: ValidatedRows,
    spread: np.ndarray,
    trained: np.ndarray,
    has_time_left: Callable[[], bool],
) -> tuple[State | None, np.ndarray]:
    """The mean of each fold's trees, and each row's moves by those that did not train on it."""
    y, predictions, weight = rows.y, rows.predictions, rows.weight
    levels, moves = np.sort(model.levels)[trained], np.zeros((len(y), len(trained)))
    folds = np.unique(rows.folds, return_inverse=True)[1] % _FOLDS
    if weight.sum() < _FEWEST_ROWS or not folds.any() or (y == predictions).all():
        return None, moves
    x = model.features(predictions, spread, rows.table)
    starts = replace(model, offsets=model.offsets[:, trained]).starts(predictions)
    residuals = ((y - predictions) / spread)[:, None] - starts
    # The starting quantiles are calibrated already, and may be wide on purpose, for later rows.
    pairs = zip(levels, residuals.T, strict=True)
    residuals -= [Quantile(level).best_constant(own, weight) for level, own in pairs]
    binned, held = Binned(x, weight), [folds == fold for fold in range(folds.max() + 1)]
    weight = weight * (spread / np.average(spread, weights=weight))
    boosters = [
        QuantileBooster(binned, ~own, residuals, weight, levels, seed)
        for seed, own in enumerate(held)
    ]

    def loss(moves: np.ndarray) -> float:
        return pinball_losses(levels.tolist(), np.zeros(len(y)), moves - residuals, weight).mean()

    kept: list[State] = []
    best, rounds = loss(moves), min(_ROUNDS_PER_ROOT_ROW * math.sqrt(weight.sum()), _MOST_ROUNDS)
    for _ in range(math.ceil(rounds / _ROUNDS_PER_CHECK)):
        if not has_time_left():
            break
        grown = [joined([each.add_tree() for _ in range(_ROUNDS_PER_CHECK)]) for each in boosters]
        further = moves.copy()
        for own, trees in zip(held, grown, strict=True):
            further[own] += symmetric_sums([trees], len(levels))(x[own])[0]
        if (reached := loss(further)) > _TOLERATED_RISE * best:
            break
        kept, moves, best = kept + grown, further, min(best, reached)
    if not kept:
        return None, moves
    trees = joined(kept)
    return trees | {"values": trees["values"] / len(boosters)}, moves


def _common_values(y: np.ndarray) -> np.ndarray:
    """A quantile of a count, a rating or a target with many zeros is often exactly one of these."""
    values, counts = np.unique(y, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_COMMON_VALUES]
    return np.sort(values[commonest[counts[commonest] >= COMMON_ROWS]]).astype(float)
