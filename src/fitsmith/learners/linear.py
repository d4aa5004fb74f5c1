"""Linear models along a path of penalties, from strong to weak."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import issparse

from fitsmith.data.features import Matrix, State
from fitsmith.data.privacy import FEWEST_AVERAGED
from fitsmith.graph import GraphMatrix, Value
from fitsmith.learners.base import Fold, Learner, Params, Predictor, activated
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.graphs import activated_graph
from fitsmith.learners.objectives import LOG_ODDS, MEAN
from fitsmith.space import Choice

_PENALTIES = np.geomspace(300, 0.003, 11)
"""From strong to weak, so that each fit starts warm and early stopping skips the slow end."""
Path = Iterator[tuple[np.ndarray, np.ndarray]]
"""The slopes and the intercept under each penalty."""
_USUAL_WIDTH = 400
"""Wider rows can fit anything, so their path of penalties starts higher in proportion."""
_MOST_CHOLESKY_COLUMNS = 500
"""The exact solver's time grows with the cube of the columns."""
_ROW_SECONDS = 8e-7
"""The rough cost of the shortest useful fit, for each row and class."""


class Linear(Learner):
    libraries, copies, bytes_per_output = ("sklearn.linear_model",), 4.0, 32

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["sparse_steps", "sparse", "ranks"], default="sparse_steps")
        }

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        x = fold.x.astype(float)
        if issparse(x):  # the slope of a flag that one row has would be that row's residual
            x.data *= (np.bincount(x.indices, x.data != 0) >= FEWEST_AVERAGED)[x.indices]
        penalties = _PENALTIES * max(x.size / x.shape[0] / _USUAL_WIDTH, 1)
        has_labels = fold.task.is_classification and fold.task.has_several_targets
        path = _ridge_or_logistic if fold.objective == MEAN and not has_labels else _by_descent
        for slopes, intercept in path(x, fold, penalties):
            state = fold.output | {
                "slopes": np.atleast_2d(slopes).T.astype(np.float32),
                "intercept": np.atleast_1d(intercept).copy(),
            }
            predict = self.load([state])
            if not stopping.record(lambda: predict(fold.x_valid)[0], 1, **state):  # noqa: B023
                break
        return {}

    def least_seconds(self, rows: int, n_classes: int) -> float:
        return _ROW_SECONDS * rows * n_classes

    def load(self, states: list[State]) -> Predictor:
        slopes = np.hstack([state["slopes"] for state in states], dtype=float)
        intercepts = np.array([state["intercept"] for state in states])

        def predict(x: Matrix) -> np.ndarray:
            raw = (x @ slopes).reshape(-1, *intercepts.shape) + intercepts
            return activated(raw, states[0]).swapaxes(0, 1)

        return predict

    def graph(self, state: State, x: GraphMatrix) -> Value:
        return activated_graph(x.astype(np.float64) @ state["slopes"] + state["intercept"], state)


def _ridge_or_logistic(x: Matrix, fold: Fold, penalties: np.ndarray) -> Path:
    from sklearn.linear_model import LogisticRegression, Ridge

    if fold.task.is_classification:
        model = LogisticRegression(max_iter=40, tol=1e-4, warm_start=True)
    else:
        model = Ridge(
            solver="sparse_cg" if issparse(x) or x.shape[1] > _MOST_CHOLESKY_COLUMNS else "cholesky"
        )
        model.set_params(max_iter=100, tol=1e-3)
    for penalty in penalties:
        model.set_params(
            **{"C": 1 / penalty} if fold.task.is_classification else {"alpha": penalty}
        )
        model.fit(x, fold.y, fold.weight)
        yield model.coef_, model.intercept_


def _by_descent(x: Matrix, fold: Fold, penalties: np.ndarray) -> Path:
    """For any objective, each fit starting from the last. The intercept is the last coefficient."""
    from scipy.optimize import minimize

    objective = LOG_ODDS if fold.task.is_classification else fold.objective
    starts = np.array([objective.start(y, fold.weight) for y in np.atleast_2d(fold.y.T)])
    shape = -1, *fold.y.shape[1:]

    def loss_and_gradient(point: np.ndarray, penalty: float) -> tuple[float, np.ndarray]:
        slopes, intercept = point.reshape(shape)[:-1], point.reshape(shape)[-1]
        losses, derivatives = objective.smooth(fold.y, x @ slopes + intercept)
        weighted = fold.weight * derivatives.T
        gradient = np.append((weighted @ x).T + penalty * slopes, weighted.sum(axis=-1))
        return np.sum(fold.weight @ losses) + penalty * np.vdot(slopes, slopes) / 2, gradient

    point = np.append(np.zeros(x.shape[1] * len(starts)), starts)
    for penalty in penalties:
        limits = {"maxiter": 50, "ftol": 1e-7}
        point = minimize(loss_and_gradient, point, (penalty,), "L-BFGS-B", True, options=limits).x
        yield point.reshape(shape)[:-1].T, point[-len(starts) :]
