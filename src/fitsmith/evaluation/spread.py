"""How large a model's error is likely to be for each row.

It is an additive model of the absolute out-of-fold error: a gamma regression with a log link, on
piecewise linear functions of the prediction and of the columns that bear most on the error.
"""

from dataclasses import dataclass

import numpy as np

from fitsmith.data import Table
from fitsmith.data.features.screening import relevance, standardised
from fitsmith.data.table import GraphTable
from fitsmith.evaluation.mixing import BLOCKS
from fitsmith.evaluation.pooled_quantiles import pooled_quantiles
from fitsmith.graph import Value, concatenate, where

_PREDICTION_KNOTS = np.array([0, 1, 4, 10, 20, 35, 50, 65, 80, 90, 96, 99, 100]) / 100
_NUMBER_KNOTS = np.array([0.5, 8, 28, 50, 72, 92, 99.5]) / 100
_CATEGORY_KNOTS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 16, 32, 128, 1024])
"""Codes run from the most frequent, so those get an effect each and rarer ones share theirs."""
_MOST_COLUMNS, _SCREENED_CELLS = 20, 500_000
"""These bound the time, which is then some tens of milliseconds."""
_PREDICTION_GAIN = 3
"""The error's size mostly follows the prediction, so its terms are penalised less."""
_PENALTIES = np.array([15, 60, 250, 2000])
"""Of the ridge, in rows. Cross-validation chooses among them."""
_LARGEST_RATIO = 8
"""An error counts as at most this many times the expected one, so that no outlier decides."""
_STEPS, _CROSS_FITS = 7, 5
_CHUNK_ROWS = 8192


@dataclass(frozen=True)
class Term:
    """A piecewise linear function of the prediction, or of one of a `Table`'s columns."""

    block: str
    """One of prediction, numbers, categories and texts. A text counts by its length."""
    column: int
    knots: np.ndarray

    def basis(self, predictions: np.ndarray, table: Table | None) -> np.ndarray:
        """Functions x rows. Numbers have a ramp from each knot to the next, and a missing flag."""
        values = signal(self.block, self.column, predictions, table)
        ramps = np.clip((values - self.knots[:-1, None]) / np.diff(self.knots)[:, None], 0, 1)
        if self.block == "categories":
            return -np.diff(ramps, axis=0, prepend=1, append=0)
        if self.block == "prediction":
            return _PREDICTION_GAIN * ramps
        missing = np.isnan(values)
        return np.vstack([np.where(missing, 0.5, ramps), missing])

    def basis_graph(self, predictions: Value, table: GraphTable) -> Value:
        """Rows x functions, for any block but texts."""
        values = self.signal_graph(predictions, table)
        ramps = ((values - self.knots[:-1]) / np.diff(self.knots)).clip(0, 1)
        if self.block == "categories":
            padded = concatenate([values.for_each_row([1]), ramps, values.for_each_row([0])])
            return padded[:, :-1] - padded[:, 1:]
        if self.block == "prediction":
            return _PREDICTION_GAIN * ramps
        return concatenate([ramps.fillna(0.5), values.isnan()])

    def signal_graph(self, predictions: Value, table: GraphTable) -> Value:
        """Rows x 1."""
        if self.block == "prediction":
            return predictions[:, None]
        values = getattr(table, self.block)[:, [self.column]].astype(np.float64)
        if self.block == "categories":
            return where(values < 0, _CATEGORY_KNOTS[-1], values)
        return values


@dataclass(frozen=True)
class Spread:
    terms: list[Term]
    coefficients: np.ndarray
    """The intercept comes first."""

    def __call__(self, predictions: np.ndarray, table: Table | None) -> np.ndarray:
        chunks = (slice(at, at + _CHUNK_ROWS) for at in range(0, len(predictions), _CHUNK_ROWS))
        designs = (_design(self.terms, predictions[c], table and table.take(c)) for c in chunks)
        return np.exp(np.concatenate([self.coefficients @ design for design in designs]))

    def graph(self, predictions: Value, table: GraphTable) -> Value:
        """Rows x 1."""
        bases = [term.basis_graph(predictions, table) for term in self.terms]
        design = concatenate([predictions.for_each_row([1]), *bases])
        return (design @ self.coefficients[:, None]).exp()


def fit_spread(
    errors: np.ndarray,
    predictions: np.ndarray,
    table: Table | None,
    weight: np.ndarray,
    folds: np.ndarray,
) -> tuple[Spread, np.ndarray]:
    """The model, and each row's spread by a copy that was fitted without the row's fold."""
    weight = weight / weight.mean()
    cap = _LARGEST_RATIO**2 * np.quantile(errors, 0.99) or np.inf  # so that the fit starts near
    unit = float(np.average(np.minimum(errors, cap), weights=weight)) or np.finfo(float).tiny
    sizes = errors / unit
    terms = _choose_terms(sizes, predictions, table, weight)
    design = _design(terms, predictions, table).astype(np.float32)
    folds = np.unique(folds, return_inverse=True)[1] % _CROSS_FITS
    if folds.max() == 0:
        return Spread([], np.log([unit])), np.full(len(errors), unit)
    coefficients = _cross_fit(design, sizes.astype(np.float32), weight.astype(np.float32), folds)
    logs = (coefficients @ design)[:, folds, np.arange(len(folds))].astype(float)
    best = int(np.argmin(_deviance(sizes, logs) @ weight))
    mean = coefficients[best].mean(axis=0, dtype=float)
    mean[0] += np.log(unit)
    return Spread(terms, mean), unit * np.exp(logs[best])


def _cross_fit(
    design: np.ndarray, sizes: np.ndarray, weight: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """Penalties x folds x coefficients. Fisher scoring needs only one Hessian with this link."""
    own = folds == np.arange(folds.max() + 1)[:, None]
    parts = [design[:, rows] * np.sqrt(weight[rows]) for rows in own]
    grams = np.array([part @ part.T for part in parts], dtype=float)
    ridge = _PENALTIES[:, None, None] * (np.arange(len(design)) > 0)
    inverses = np.linalg.inv(grams.sum(axis=0) - grams + ridge[..., None] * np.eye(len(design)))
    found, counted = np.zeros(inverses.shape[:3], np.float32), weight * ~own
    for _ in range(_STEPS):
        logs = (found.reshape(-1, len(design)) @ design).reshape(*found.shape[:2], -1)
        pull = counted * (np.minimum(sizes * np.exp(-logs), _LARGEST_RATIO) - 1)
        gradient = (pull.reshape(-1, len(sizes)) @ design.T).reshape(found.shape) - ridge * found
        found += (inverses @ gradient[..., None])[..., 0]
    return found


def _deviance(sizes: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The loss whose gradient `_cross_fit` follows."""
    ratios = sizes * np.exp(-logs)
    excess = _LARGEST_RATIO * np.log(np.maximum(ratios / _LARGEST_RATIO, 1))
    return logs + np.minimum(ratios, _LARGEST_RATIO) + excess


def _choose_terms(
    sizes: np.ndarray, predictions: np.ndarray, table: Table | None, weight: np.ndarray
) -> list[Term]:
    terms = []
    for block, column in [("prediction", 0), *_telling_columns(sizes, table, weight)]:
        values = signal(block, column, predictions, table)
        if block == "categories":
            knots = _CATEGORY_KNOTS[: _CATEGORY_KNOTS.searchsorted(values.max()) + 1]
        else:
            levels = _PREDICTION_KNOTS if block == "prediction" else _NUMBER_KNOTS
            known = np.average(np.isfinite(values), weights=weight)
            knots = pooled_quantiles(values, weight, known * levels)
        if len(knots := np.unique(knots[np.isfinite(knots)]).astype(float)):
            terms.append(Term(block, column, knots))
    return terms


def _telling_columns(
    sizes: np.ndarray, table: Table | None, weight: np.ndarray
) -> list[tuple[str, int]]:
    if table is None:
        return []
    columns = [(block, at) for block in BLOCKS for at in range(getattr(table, block).shape[1])]
    if len(columns) <= _MOST_COLUMNS:
        return columns
    rows = slice(None, None, 1 + len(table) * len(columns) // _SCREENED_CELLS)
    some = table.take(rows)
    x = np.hstack([some.numbers, some.categories, _lengths(some.texts)])
    scores = relevance([(standardised(x), np.sqrt(sizes[rows, None]), weight[rows])])
    return [columns[at] for at in np.sort(np.argsort(-scores, kind="stable")[:_MOST_COLUMNS])]


def signal(block: str, column: int, predictions: np.ndarray, table: Table | None) -> np.ndarray:
    if block == "prediction":
        return predictions
    values = getattr(table, block)[:, column]
    if block == "categories":  # an unseen category is the rarest of all
        return np.where(values < 0, _CATEGORY_KNOTS[-1], values)
    return _lengths(values) if block == "texts" else values


def _lengths(texts: np.ndarray) -> np.ndarray:
    return np.array([len(text) for text in texts.ravel()], dtype=float).reshape(texts.shape)


def _design(terms: list[Term], predictions: np.ndarray, table: Table | None) -> np.ndarray:
    return np.vstack([np.ones(len(predictions)), *(t.basis(predictions, table) for t in terms)])
