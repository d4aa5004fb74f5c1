"""Kernel ridge regression that learns its distance.

After each solve, the distance is stretched along the directions in which the fitted function
changes most: the recursive feature machine of Radhakrishnan et al. (2024).
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fitsmith.data.features import State
from fitsmith.learners.activation import to_probabilities
from fitsmith.learners.base import (
    Fold,
    Learner,
    Params,
    Predictor,
    activated,
    in_chunks,
    squared_distances,
    stacked,
)
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.objectives import MEAN
from fitsmith.runtime import clock
from fitsmith.space import Choice, Float, Int

_LEARNING_ROWS = 1500
"""Rows from which the distance is learned. Only the last solve takes more."""
_RIDGE_ROWS = 450
"""Rows on which the ridge is chosen. Each one that is tried takes a solve."""
_RIDGES = (1.0, 0.2, 0.04, 0.008, 1.5e-3, 3e-4)
"""From strong to weak. The search stops at the first that does not help."""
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
_USABLE_SHARE = 0.7
"""Of the time left, for the last solve, whose cost grows with the cube of the rows."""
_GRADIENT_ROWS, _GRADIENT_OUTPUTS = 600, 16
"""Enough to estimate the gradients' mean outer product."""
_MOST_ROTATED_COLUMNS = 300
"""A full metric takes an eigendecomposition, and has too many entries for a wide table."""
_IMPROVED_BELOW = 0.998
"""Of the lowest error so far. A weaker ridge must be clearly better."""


class KernelRidge(Learner):
    most_rows = 8000

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["clipped", "ranks"], default="clipped"),
            "shape": Choice(["laplace", "matern", "gauss"], default="laplace"),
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
        shared = {"shape": params["shape"], "mean": mean} | fold.output
        metric = np.ones(fold.x.shape[1], dtype=np.float32)
        rows = most = min(len(targets), _LEARNING_ROWS)
        # The last checkpoint is the solve on all the rows that time allows.
        checkpoints = params["rounds"] + 1 + (params["rounds"] == 0 and rows < len(targets))
        spent = 0.0
        for index in range(checkpoints):
            if index == checkpoints - 1 and checkpoints > 1:
                affordable = rows * (_USABLE_SHARE * max(stopping.seconds_left, 0) / spent) ** (
                    1 / 3
                )
                most = rows = int(min(len(targets), max(affordable, rows)))
            z = _project(fold.x[:rows], metric)
            spread = np.sqrt(2 * z[:_LEARNING_ROWS].var(axis=0).sum()) * params["bandwidth"] + 1e-6
            metric, z = metric / spread, z / spread
            noise = np.minimum(1 / fold.weight[:rows], 1e6).astype(np.float32)
            ridge = _choose_ridge(z, targets[:rows], noise, params["shape"])
            started = clock.now()
            dual, prequential = _solve(z, targets[:rows], ridge * noise, params["shape"])
            stepped = (
                {}
                if fold.objective == MEAN
                else _newton_step(fold, z, dual, prequential + mean, noise, shared)
            )
            spent = clock.now() - started + 1e-4
            link = (
                _fit_link(prequential + mean, fold, rows)
                if fold.task.is_classification
                else np.ones(1)
            )
            checkpoint = {"metric": metric, "dual": dual, "link": link} | stepped
            predict = _predictor(shared | checkpoint | {"x": fold.x}, np.float32)
            if not stopping.record(lambda: predict(fold.x_valid), checkpoints, **checkpoint):  # noqa: B023
                break
            if index < params["rounds"]:
                metric = _stretch(z, dual, metric, params)
        return shared | {"x": fold.x[:most]}

    def load(self, states: list[State]) -> Predictor:
        return stacked([_predictor(state, np.float64) for state in states])


def _predictor(state: State, dtype: type) -> Predictor:
    metric, dual = state["metric"].astype(dtype), state["dual"].astype(dtype)
    distances = squared_distances(_project(state["x"][: len(dual)], metric), _JITTER)
    fit = in_chunks(
        lambda z: _similarity(distances(z), state["shape"]) @ dual,
        max(_CACHE_CELLS // len(dual), min(len(metric) // 2, _CHUNK), 1),
    )

    def predict(x: np.ndarray) -> np.ndarray:
        fitted = fit(_project(x, metric)) + state["mean"]
        if state["task"].is_classification:
            fitted = _link_terms(fitted) @ state["link"]
        return activated(fitted, state)

    return predict


def _project(x: np.ndarray, metric: np.ndarray) -> np.ndarray:
    return x * metric if metric.ndim == 1 else x @ metric


def _kernel(a: np.ndarray, b: np.ndarray, shape: str) -> np.ndarray:
    return _similarity(squared_distances(b, _JITTER)(a), shape)


def _similarity(values: np.ndarray, shape: str) -> np.ndarray:
    """From squared distances, which it overwrites."""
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
    for jitter in 1e-4, 1e-2, 1.0:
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


def _newton_step(
    fold: Fold,
    z: np.ndarray,
    dual: np.ndarray,
    prequential: np.ndarray,
    noise: np.ndarray,
    shared: State,
) -> State:
    """One Newton step, from the least-squares fit towards the fold's own objective."""
    rows, shape = len(z), shared["shape"]
    shift, residuals = fold.objective.newton_step(
        fold.y[:rows], prequential[:, 0], fold.weight[:rows]
    )
    targets = residuals[:, None].astype(np.float32)
    step = _solve(z, targets, _STEP_RIDGE * noise, shape)[0]
    return {"dual": dual + step, "mean": shared["mean"] + np.float32(shift)}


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
    softened = (fitted + np.sqrt(np.square(fitted) + 0.004)) / 2
    return np.stack([fitted, np.log(softened + 1e-6)], axis=2)


def _fit_link(fitted: np.ndarray, fold: Fold, rows: int) -> np.ndarray:
    """The weights of the link's terms, by damped Newton steps on the log loss."""
    later = slice(rows // 4, rows)
    terms, y, weight = _link_terms(fitted[later].astype(float)), fold.y[later], fold.weight[later]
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
