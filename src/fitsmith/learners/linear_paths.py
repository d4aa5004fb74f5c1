"""Solvers for a linear model under each of several penalties. Each stops at its deadline."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, issparse, safely_cast_index_arrays

from fitsmith.data.features import Matrix
from fitsmith.learners.base import Fold
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.objectives import LOG_ODDS, MEAN
from fitsmith.runtime import clock

Path = Iterator[tuple[np.ndarray, np.ndarray]]
"""Under each penalty, the slopes as columns x outputs, and the intercepts."""
_MOST_EXACT_COLUMNS = 500
"""The exact solver's time grows with the cube of the columns."""
_ITERATIONS, _PASSES = 40, 3
"""For each penalty, of L-BFGS and of dual ascent. More did not lower the validation loss."""
_STEP_PRODUCTS = 10**8
"""Multiplications between two looks at the clock: some hundredths of a second."""


def primal_path(x: Matrix, fold: Fold, penalties: np.ndarray, stopping: EarlyStopping) -> Path:
    is_ridge = not fold.task.is_classification and fold.objective == MEAN and fold.monotone is None
    is_exact = is_ridge and not issparse(x) and x.shape[1] <= _MOST_EXACT_COLUMNS
    return (_exact if is_exact else _by_descent)(x, fold, penalties, stopping)


def dual_path(x: csr_array, fold: Fold, penalties: np.ndarray, stopping: EarlyStopping) -> Path:
    """For least squares or log loss, on float32 rows that are about one long."""
    from fitsmith.learners.dual_ascent import LOGISTIC, SOFTMAX, SQUARES, ascend

    targets, rng = _targets(fold).astype(np.float32), np.random.default_rng(fold.seed)
    kind = SOFTMAX if _is_softmax(fold) else LOGISTIC if fold.task.is_classification else SQUARES
    columns, starts = safely_cast_index_arrays(x)
    squares = csr_array((np.square(x.data), columns, starts), x.shape).sum(axis=1) + 1
    slopes = np.zeros((x.shape[1], fold.outputs), np.float32)
    fitted, intercept = targets.copy(), _intercepts(fold).astype(np.float32)
    parts = 1 + x.size * fold.outputs // _STEP_PRODUCTS
    for penalty, earlier in zip(penalties, np.r_[penalties[0], penalties[:-1]], strict=True):
        # Residuals shrink with the penalty, which leaves the slopes where they were.
        fitted = targets + (fitted - targets) * np.float32(penalty / earlier)
        gains = (fold.weight / penalty).astype(np.float32)
        orders = (rng.permutation(len(gains)) for _ in range(_PASSES))
        for rows in (part for order in orders for part in np.array_split(order, parts)):
            coefficients = slopes.reshape(-1), intercept
            ascend(starts, columns, x.data, rows, gains, squares, fitted, *coefficients, kind)
            if stopping.seconds_left <= 0:
                break
        yield slopes, intercept


def _is_softmax(fold: Fold) -> bool:
    return fold.task.is_classification and not fold.task.has_several_targets and fold.outputs > 1


def _targets(fold: Fold) -> np.ndarray:
    """Rows x outputs."""
    if _is_softmax(fold):
        return fold.y[:, None] == np.arange(fold.outputs)
    return fold.y.reshape(len(fold.y), -1).astype(float)


def _intercepts(fold: Fold) -> np.ndarray:
    """Those of the best model without slopes."""
    if _is_softmax(fold):
        return np.log(np.bincount(fold.y, fold.weight, fold.outputs) / len(fold.y) + 1e-12)
    objective = LOG_ODDS if fold.task.is_classification else fold.objective
    return np.array([objective.start(y, fold.weight) for y in _targets(fold).T])


def _exact(x: np.ndarray, fold: Fold, penalties: np.ndarray, stopping: EarlyStopping) -> Path:
    """Ridge regression from one pass over the rows, or over as many as there is time for."""
    width, targets = x.shape[1] + 1, _targets(fold)
    moments, step = np.zeros((width, width + fold.outputs)), 10 * _STEP_PRODUCTS // width**2
    for first in range(0, len(x), step):
        rows = slice(first, first + step)
        terms = np.column_stack([x[rows], np.ones(len(x[rows])), targets[rows]])
        moments += (terms[:, :width].T * fold.weight[rows]) @ terms
        if stopping.seconds_left <= 0:
            break
    for penalty in penalties:
        ridge = np.diag(np.append(np.full(width - 1, penalty), 0))
        point = np.linalg.solve(moments[:, :width] + ridge, moments[:, width:])
        yield point[:-1], point[-1]


def _by_descent(x: Matrix, fold: Fold, penalties: np.ndarray, stopping: EarlyStopping) -> Path:
    """L-BFGS for any objective, each fit starting from the last. The last row is the intercepts."""
    from scipy.optimize import Bounds, minimize

    targets, total, last_step = _targets(fold), fold.weight.sum(), clock.now()
    objective = LOG_ODDS if fold.task.is_classification else fold.objective
    smooth = _softmax_loss if _is_softmax(fold) else objective.smooth

    def loss_and_gradient(flat: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        point = flat.reshape(-1, fold.outputs)
        slopes = point[:-1]
        losses, derivatives = smooth(targets, x @ slopes + point[-1])
        derivatives *= fold.weight[:, None]
        gradient = np.append(x.T @ derivatives + penalty * slopes, derivatives.sum(axis=0))
        loss = np.sum(fold.weight @ losses) + penalty * np.vdot(slopes, slopes) / 2
        return loss / total, gradient / total

    def stop_in_time(_: np.ndarray) -> None:
        nonlocal last_step
        seconds, last_step = clock.now() - last_step, clock.now()
        if stopping.seconds_left <= seconds:
            raise StopIteration

    point = np.vstack([np.zeros((x.shape[1], fold.outputs)), _intercepts(fold)])
    limits, bounds = {"maxiter": _ITERATIONS, "gtol": 1e-4}, None
    if fold.monotone is not None:
        signs = np.append(fold.monotone, 0)
        bounds = Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
    for penalty in penalties:
        point = minimize(
            loss_and_gradient,
            point.ravel(),
            (penalty,),
            "L-BFGS-B",
            jac=True,
            bounds=bounds,
            callback=stop_in_time,
            options=limits,
        ).x.reshape(point.shape)
        yield point[:-1], point[-1]


def _softmax_loss(y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `Objective.smooth`, with a flag for each class in `y`."""
    raw -= raw.max(axis=1, keepdims=True)
    own, probabilities = raw[y], np.exp(raw, out=raw)
    sums = probabilities.sum(axis=1)
    probabilities /= sums[:, None]
    return np.log(sums) - own, np.subtract(probabilities, y, out=probabilities)
