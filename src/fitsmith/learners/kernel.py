"""Kernel ridge regression that learns its distance.

After each solve, the distance is stretched along the directions in which the fitted function
changes most: the recursive feature machine of Radhakrishnan et al. (2024). The model that is kept
is then fitted on centres that are not rows, as a subset of regressors (Wahba, 1990).
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas, cho_solve, lapack, solve_triangular

from fitsmith.data.features import State
from fitsmith.graph import Value, concatenate
from fitsmith.learners.activation import to_probabilities
from fitsmith.learners.base import (
    PRODUCT_SECONDS,
    Fold,
    Learner,
    Params,
    Predictor,
    activated,
    in_chunks,
    squared_distances,
    stacked,
)
from fitsmith.learners.centres import draw_centres
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.graphs import activated_graph, squared_distances_graph
from fitsmith.learners.objectives import MEAN
from fitsmith.learners.trees import WALKING
from fitsmith.runtime import clock
from fitsmith.space import Choice, Float, Int

_LEARNING_ROWS = 1500
"""Rows from which the distance is learned. Only the last solve takes more."""
_RIDGE_ROWS = 450
"""Rows on which the ridge is chosen. Each one that is tried takes a solve."""
_RIDGES = (1.0, 0.2, 0.04, 0.008, 1.5e-3, 3e-4)
"""From strong to weak. The search stops at the first that does not help."""
_FREE_CENTRES, _ROWS_PER_CENTRE = 250, 3
"""There are this many centres, and one more for every so many rows. That costs about as much
to fit as a centre on each row does."""
_CENTRES_RIDGE = 0.6
"""Of the ridge that suits a centre on each row. Fewer centres smooth the fit by themselves."""
_UNEXPLAINED_RIDGE, _UNEXPLAINED_ROWS = 0.12, 100
"""What the centres miss of a row acts as noise (Snelson and Ghahramani, 2006), so this share of
it joins the ridge. It is estimated on so many rows."""
_LINK_ROWS = 1000
"""Enough to fit the two weights of a classifier's link."""
_CHUNK = 256
"""Rows of the kernel matrix that are computed at once, which bounds the temporaries."""
_CACHE_CELLS = 120_000
"""About what stays in the processor's cache while predicting."""
_STEP_RIDGE = 5.0
"""The residuals of a Newton step are mostly noise, so only a smooth fit to them helps."""
_NEAR_ZERO = 0.5
"""Times the share of zeros, this is added to the target before taking its logarithm."""
_JITTER = 1e-6
"""Keeps rounding error in a distance of zero from being magnified by the root."""
_DIAGONAL_JITTERS = 1e-4, 1e-2, 1.0
"""Added to a kernel matrix's diagonal in turn, until it can be factorised."""
_LEAST_FREEDOM = 0.01
"""One less a row's leverage, which rounding could take below zero."""
_SOFTENING, _LEAST_FLAG = 0.004, 1e-6
"""Keep a fitted flag above zero, so that the link can take its logarithm."""
_USABLE_SHARE = 0.7
"""Of the time left, for the last solve, whose cost grows with the cube of the rows."""
_GRADIENT_ROWS, _GRADIENT_OUTPUTS = 600, 16
"""Enough to estimate the gradients' mean outer product."""
_MOST_ROTATED_COLUMNS = 300
"""A full metric takes an eigendecomposition, and has too many entries for a wide table."""
_IMPROVED_BELOW = 0.998
"""Of the lowest error so far. A weaker ridge must be clearly better."""
_SHAPES = ["laplace", "matern", "gauss"]
_SIMILARITY_SECONDS = 1e-9
"""To turn one distance into a similarity."""


class KernelRidge(Learner):
    libraries, most_rows = ("fitsmith.learners.similarity",), 8000

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["clipped", "ranks"], default="clipped"),
            "shape": Choice(_SHAPES, default="laplace"),
            "bandwidth": Float(0.5, 5.0, log=True, default=2.0),
            "rounds": Int(0, 4, default=2),
            "rotate": Choice([False, True], default=False),
            "stretch": Float(0.25, 0.5, default=0.4),
        }

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        targets = fold.targets(slice(None))[:, -fold.outputs :]
        if fold.objective.log_link:
            targets = np.log(targets + np.float32(_NEAR_ZERO * np.mean(fold.y == 0)))
        mean = np.average(targets, axis=0, weights=fold.weight).astype(np.float32)
        targets = targets - mean
        shared = {"shape": params["shape"]} | fold.output
        metric = np.ones(fold.x.shape[1], dtype=np.float32)
        learning = min(len(targets), _LEARNING_ROWS)
        noise = np.minimum(1 / fold.weight[:learning], 1e6).astype(np.float32)
        for index in range(params["rounds"] + 1):
            z = _project(fold.x[:learning], metric)
            spread = np.sqrt(2 * z.var(axis=0).sum()) * params["bandwidth"] + 1e-6
            metric, z = metric / spread, z / spread
            ridge = _choose_ridge(z, targets[:learning], noise, params["shape"])
            started = clock.now()
            dual, fitted = _solve(z, targets[:learning], ridge * noise, params["shape"])
            ratio = _USABLE_SHARE * max(stopping.seconds_left, 0) / (clock.now() - started + 1e-4)
            if index in (params["rounds"], stopping.last_checkpoint) and learning < len(targets):
                # The last checkpoint takes all the rows that time allows.
                later = fold.x[learning : int(min(len(targets), learning * ratio ** (1 / 3)))]
                fitted = np.vstack(
                    [fitted, _sums(z, dual, params["shape"])(_project(later, metric))]
                )
            residuals = targets[: len(fitted)] - fitted
            fit = _CentredFit(fold, metric, params["shape"], np.linalg.norm(residuals, axis=1))
            checkpoint = fit.state(targets[: len(fitted)], mean, ridge)
            predict = partial(_predictor(shared | checkpoint, np.float32), fold.x_valid)
            if not stopping.record(predict, params["rounds"] + 1, **checkpoint):
                break
            if index < params["rounds"]:
                metric = _stretch(z, dual, metric, params)
        return shared

    def row_seconds(self, state: State) -> float:
        return len(state["dual"]) * (PRODUCT_SECONDS * state["x"].shape[1] + _SIMILARITY_SECONDS)

    def load(self, states: list[State]) -> Predictor:
        return stacked([_predictor(state, np.float64) for state in states])

    def graph(self, state: State, x: Value) -> Value:
        x = x.astype(np.float64)
        centres = x.like(state["x"][: len(state["dual"])])
        z, centres = (_project(each, state["metric"]) for each in (x, centres))
        squares = squared_distances_graph(z, centres, _JITTER)
        if state["shape"] == "gauss":
            similarities = (_JITTER - squares).exp()
        elif state["shape"] == "laplace":
            similarities = (-squares.op("Sqrt")).exp()
        else:
            doubled = 2 * squares.op("Sqrt")
            similarities = (1 + doubled) * (-doubled).exp()
        fitted = similarities @ state["dual"] + state["mean"]
        if state["task"].is_regression:
            return activated_graph(fitted, state)
        if state["task"].has_several_targets:
            ratio = _softened(fitted) / _softened(1 - fitted)
            slope, power = state["link"]
            return activated_graph((2 * fitted - 1) * slope + ratio.log() * power, state)
        if state["task"].is_binary:
            fitted = concatenate([1 - fitted, fitted])
        logs = _softened(fitted).log()
        return (fitted * state["link"][0] + logs * state["link"][1]).op("Softmax")


class _CentredFit:
    """Ridge regression of a fold's first rows on their similarities to some centres."""

    def __init__(self, fold: Fold, metric: np.ndarray, shape: str, errors: np.ndarray) -> None:
        """Centres gather where the `errors` of those rows are large, as support vectors do."""
        self._fold, self._metric = fold, metric
        x, self._weight = fold.x[: len(errors)], fold.weight[: len(errors)]
        z, count = _project(x, metric), _FREE_CENTRES + len(x) // _ROWS_PER_CENTRE
        self._centres = draw_centres(x, z, errors * self._weight, count)
        projected = _project(self._centres, metric)
        similarities = in_chunks(lambda some: _kernel(some, projected, shape), _CHUNK)
        self._features, self._penalty = similarities(z), similarities(projected)
        np.fill_diagonal(self._penalty, 1)
        # In double precision, as the normal equations square the kernel's condition number.
        self._gram = np.zeros(self._penalty.shape, order="F")
        for rows, features in self._chunks():
            features *= np.sqrt(self._weight[rows, None])
            blas.dsyrk(1.0, features.T, 1.0, self._gram, lower=True, overwrite_c=True)

    def state(self, targets: np.ndarray, mean: np.ndarray, ridge: float) -> State:
        fold = self._fold
        link = np.ones((1, fold.outputs) if fold.task.has_several_targets else 1)
        dual, factor = self._solve(
            targets, _CENTRES_RIDGE * ridge + _UNEXPLAINED_RIDGE * self._unexplained()
        )
        if fold.task.is_classification:
            link = _fit_links(self._left_out(targets[:_LINK_ROWS], dual, factor) + mean, fold)
        elif fold.objective != MEAN:  # one Newton step towards the fold's own objective
            fitted = self._left_out(targets, dual, factor)[:, 0] + mean
            shift, residuals = fold.objective.newton_step(
                fold.y[: len(fitted)], fitted, self._weight
            )
            dual += self._solve(residuals[:, None], _STEP_RIDGE)[0]
            mean = mean + np.float32(shift)
        dual = dual.astype(np.float32)
        return {
            "x": self._centres,
            "metric": self._metric,
            "dual": dual,
            "mean": mean,
            "link": link,
        }

    def _unexplained(self) -> float:
        """The share of a row's prior variance that no sum of the centres' kernels can give."""
        penalty = self._penalty.T.copy(order="F")
        np.fill_diagonal(penalty, 1 + _DIAGONAL_JITTERS[0])
        factor, failed = lapack.spotrf(penalty, lower=True, overwrite_a=True, clean=False)
        if failed:  # the kernel is so smooth that next to nothing is missed
            return 0.0
        some = self._features[:_UNEXPLAINED_ROWS]
        whitened = solve_triangular(factor, some.T, lower=True, check_finite=False)
        return max(1 - float(np.square(whitened).sum()) / len(some), 0)

    def _chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        for first in range(0, len(self._features), _CHUNK):
            rows = slice(first, first + _CHUNK)
            yield rows, self._features[rows].astype(float)

    def _solve(self, targets: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
        """The centres' weights, and the Cholesky factor of their equations."""
        for jitter in _DIAGONAL_JITTERS:
            system = np.multiply(self._penalty.T, ridge, dtype=float)
            system += self._gram
            system[np.diag_indices(len(system))] += ridge * jitter
            factor, failed = lapack.dpotrf(system, lower=True, overwrite_a=True, clean=False)
            if not failed:
                break
        weighted = targets * self._weight[:, None]
        sums = sum(features.T @ weighted[rows] for rows, features in self._chunks())
        return cho_solve((factor, True), sums, check_finite=False), factor

    def _left_out(self, targets: np.ndarray, dual: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """For the first rows, the leave-one-out predictions of their `targets`."""
        features = self._features[: len(targets)]
        whitened = solve_triangular(
            factor.astype(np.float32), features.T, lower=True, check_finite=False
        )
        leverage = self._weight[: len(targets)] * np.einsum("cr,cr->r", whitened, whitened)
        residuals = targets - features @ dual.astype(np.float32)
        return targets - residuals / np.maximum(1 - leverage, _LEAST_FREEDOM)[:, None]


def _sums(centres: np.ndarray, dual: np.ndarray, shape: str) -> Predictor:
    """Of projected rows: their similarities to the projected centres, weighted and summed."""
    distances = squared_distances(centres, _JITTER)
    return in_chunks(
        lambda z: _similarity(distances(z), shape) @ dual,
        max(_CACHE_CELLS // len(dual), min(centres.shape[1] // 2, _CHUNK), 1),
    )


def _predictor(state: State, dtype: type) -> Predictor:
    metric, dual = state["metric"].astype(dtype), state["dual"].astype(dtype)
    fit = _sums(_project(state["x"][: len(dual)], metric), dual, state["shape"])

    def predict(x: np.ndarray) -> np.ndarray:
        fitted = fit(_project(x, metric)) + state["mean"]
        if state["task"].is_classification and state["task"].has_several_targets:
            slope, power = state["link"]
            fitted = (2 * fitted - 1) * slope + np.log(
                _softened(fitted) / _softened(1 - fitted)
            ) * power
        elif state["task"].is_classification:
            fitted = _link_terms(fitted) @ state["link"]
        return activated(fitted, state)

    return predict


def _project(x: Any, metric: np.ndarray) -> Any:
    return x * metric if metric.ndim == 1 else x @ metric


def _kernel(a: np.ndarray, b: np.ndarray, shape: str) -> np.ndarray:
    return _similarity(squared_distances(b, _JITTER)(a), shape)


def _similarity(values: np.ndarray, shape: str) -> np.ndarray:
    """From squared distances, which it overwrites."""
    if values.dtype == np.float64 and WALKING in sys.modules:  # not worth loading Numba for
        from fitsmith.learners.similarity import overwrite

        overwrite(flat := values.ravel(), _SHAPES.index(shape), _JITTER)
        return flat.reshape(values.shape)
    if shape == "gauss":
        return np.exp(np.subtract(_JITTER, values, out=values), out=values)
    np.sqrt(values, out=values)
    values *= -2 if shape == "matern" else -1
    if shape == "laplace":
        return np.exp(values, out=values)
    exponentials = np.exp(values)
    exponentials *= np.subtract(1, values, out=values)
    return exponentials


def _solve(
    z: np.ndarray, targets: np.ndarray, ridge: np.ndarray, shape: str
) -> tuple[np.ndarray, np.ndarray]:
    """The dual weights, and each row's prediction from the rows before it.

    The second is free from the Cholesky factor, and like cross-validation it is out of sample.
    """
    gram = np.empty((len(z), len(z)), dtype=np.float32)
    for jitter in _DIAGONAL_JITTERS:
        for first in range(0, len(z), _CHUNK):
            gram[first : first + _CHUNK, first:] = _kernel(
                z[first : first + _CHUNK], z[first:], shape
            )
        np.fill_diagonal(gram, 1 + ridge + jitter)
        factor, failed = lapack.spotrf(gram.T, lower=True, overwrite_a=True, clean=False)
        if not failed:
            break
    innovations = solve_triangular(factor, targets, lower=True, check_finite=False)
    dual = solve_triangular(factor, innovations, lower=True, trans="T", check_finite=False)
    return dual, targets - innovations * factor.diagonal()[:, None]


def _choose_ridge(z: np.ndarray, targets: np.ndarray, noise: np.ndarray, shape: str) -> float:
    z, targets, noise = z[:_RIDGE_ROWS], targets[:_RIDGE_ROWS], noise[:_RIDGE_ROWS]
    later = slice(len(z) // 4, None)
    best, lowest = _RIDGES[0], np.inf
    for ridge in _RIDGES:
        residuals = (targets - _solve(z, targets, ridge * noise, shape)[1])[later]
        error = np.square(residuals).sum(axis=1) @ (1 / noise[later])
        if error > _IMPROVED_BELOW * lowest:
            break
        best, lowest = ridge, error
    return best


def _stretch(z: np.ndarray, dual: np.ndarray, metric: np.ndarray, params: Params) -> np.ndarray:
    """A power of the mean outer product of the fitted function's gradients."""
    at = z[:_GRADIENT_ROWS]
    slope = _kernel(at, z, "gauss" if params["shape"] == "gauss" else "laplace")
    if params["shape"] == "matern":
        np.square(slope, out=slope)
    elif params["shape"] == "laplace":
        distances = -np.log(np.maximum(slope, 1e-30))
        slope = np.where(distances > 5e-3, slope / (distances + 1e-9), np.float32(0))
    rotate = params["rotate"] and len(metric) <= _MOST_ROTATED_COLUMNS
    outer = np.zeros((len(metric),) * (2 if rotate else 1), dtype=np.float32)
    for weights in dual.T[:_GRADIENT_OUTPUTS]:
        gradients = _project(
            slope @ (z * weights[:, None]) - (slope @ weights)[:, None] * at, metric.T
        )
        outer += gradients.T @ gradients if rotate else np.square(gradients).sum(axis=0)
    if not rotate:
        return (outer / (outer.max() + 1e-30) + 1e-6) ** params["stretch"]
    sizes, directions = np.linalg.eigh(outer)
    return directions * (np.maximum(sizes, 0) / (sizes.max() + 1e-30) + 1e-6) ** params["stretch"]


def _link_terms(fitted: np.ndarray) -> np.ndarray:
    """Rows x classes x terms. Fitted flags near zero or one need a curve, not only a slope."""
    if fitted.shape[1] == 1:
        fitted = np.hstack([1 - fitted, fitted])
    return np.stack([fitted, np.log(_softened(fitted))], axis=2)


def _softened(fitted: Any) -> Any:
    squares = fitted * fitted + _SOFTENING
    root = squares.op("Sqrt") if isinstance(squares, Value) else np.sqrt(squares)
    return (fitted + root) / 2 + _LEAST_FLAG


def _fit_links(fitted: np.ndarray, fold: Fold) -> np.ndarray:
    """Each of several labels has a link of its own, which is a column."""
    y, weight = fold.y[: len(fitted)].astype(np.intp), fold.weight[: len(fitted)]
    if not fold.task.has_several_targets:
        return _fit_link(fitted, y, weight)
    return np.column_stack([_fit_link(fitted[:, [at]], own, weight) for at, own in enumerate(y.T)])


def _fit_link(fitted: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weights of the link's terms, by damped Newton steps on the log loss."""
    terms = _link_terms(fitted)
    prior, precision = np.array([1.0, 1.0]), 0.3
    link = prior.copy()
    for _ in range(8):
        probabilities = to_probabilities(terms @ link)
        centred = terms - np.einsum("rc,rct->rt", probabilities, terms)[:, None]
        gradient = weight @ centred[np.arange(len(y)), y] - precision * (link - prior)
        flat = centred.reshape(-1, 2)
        curvature = flat.T @ (flat * (probabilities * weight[:, None]).reshape(-1, 1))
        link += np.clip(np.linalg.solve(curvature + precision * np.eye(2), gradient), -2, 2)
    return link
