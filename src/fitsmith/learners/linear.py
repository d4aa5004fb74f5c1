"""Linear models along a path of penalties, from strong to weak."""

import numpy as np
from scipy.sparse import csr_array, issparse

from fitsmith.data.features import TERM_RECIPES, Matrix, State
from fitsmith.data.privacy import FEWEST_AVERAGED
from fitsmith.graph import GraphMatrix, Value
from fitsmith.learners.base import Fold, Learner, Params, Predictor, activated
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.graphs import activated_graph
from fitsmith.learners.linear_paths import Path, dual_path, primal_path
from fitsmith.learners.objectives import MEAN
from fitsmith.space import Choice

_PENALTIES = np.geomspace(300, 0.003, 11)
"""From strong to weak, so that each fit starts warm and early stopping skips the slow end."""
_USUAL_WIDTH = 400
"""Wider rows can fit anything, so their path of penalties starts higher in proportion."""
_TERM_PENALTIES, _USUAL_SQUARE = np.geomspace(30, 0.001, 10), 4
"""For rows of TF-IDF, which are short. It starts higher if their squared length is above this."""
_MANY_CLASSES, _USUAL_FOR_CLASSES = 10, 0.02
"""With that many classes the best penalty is near this. Otherwise it is near one."""
_CELL_SECONDS, _COEFFICIENT_SECONDS = 6e-10, 2e-8
"""What one penalty takes for each output: by the matrix's filled cells, and by its columns."""
_DENSE_SQUARE = 0.02
"""A column's mean square. Those of words and of embeddings are below it."""
_ROUNDING = 0.1
"""Of the words' typical slope. Rounded to this they predict as well, and compress to a third."""
_MANY_COEFFICIENTS = 100_000
"""With more, L-BFGS spends longer on its own history than on the rows."""
_ROW_SECONDS = 8e-7
"""The rough cost of the shortest useful fit, for each row and class."""


class Linear(Learner):
    libraries = ("scipy.optimize", "fitsmith.learners.dual_ascent")
    copies, bytes_per_output = 4.0, 32
    can_be_monotone = True

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["sparse_steps", "sparse", "ranks"], default="sparse_steps")
        }

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        recipe, coefficients = params["features"], fold.x.shape[1] * fold.outputs
        is_wide = recipe == "sparse" and coefficients > _MANY_COEFFICIENTS
        of_terms = issparse(fold.x) and (recipe in TERM_RECIPES or is_wide)
        path = _path_of_terms(fold, params, stopping) if of_terms else _usual_path(fold, stopping)
        for slopes, intercept in path:
            state = fold.output | {
                "slopes": slopes.astype(np.float32),
                "intercept": intercept.astype(float),
            }
            predict, patience = self.load([state]), 2 if of_terms else 1
            if not stopping.record(lambda: predict(fold.x_valid)[0], patience, **state):  # noqa: B023
                break
        return {}

    def row_seconds(self, state: State) -> float:
        return super().row_seconds(state) * max(state["slopes"].size / _MANY_COEFFICIENTS / 2, 1)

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


def _shared_columns(x: Matrix, dtype: type) -> Matrix:
    """A copy without the columns that one row alone has, whose slopes would be its residual."""
    if not issparse(x):
        return x.astype(dtype)
    is_shared = np.bincount(x.indices, x.data != 0) >= FEWEST_AVERAGED
    return csr_array((x.data.astype(dtype) * is_shared[x.indices], x.indices, x.indptr), x.shape)


def _usual_path(fold: Fold, stopping: EarlyStopping) -> Path:
    x = _shared_columns(fold.x, float)
    return primal_path(x, fold, _PENALTIES * max(x.size / x.shape[0] / _USUAL_WIDTH, 1), stopping)


def _affordable_penalties(fold: Fold, params: Params, seconds: float) -> np.ndarray:
    """If time is short, those nearest to what is usually best. A refit is given the same ones."""
    each = fold.outputs * (_CELL_SECONDS * fold.x.size + _COEFFICIENT_SECONDS * fold.x.shape[1])
    if seconds < each * len(_TERM_PENALTIES) and fold.x_valid.shape[0]:
        params["penalties"] = max(int(seconds / each), 1)
    usual = _USUAL_FOR_CLASSES if fold.task.n_classes >= _MANY_CLASSES else 1
    nearest = np.argsort(abs(np.log(_TERM_PENALTIES / usual)))
    return _TERM_PENALTIES[np.sort(nearest[: params.get("penalties")])]


def _path_of_terms(fold: Fold, params: Params, stopping: EarlyStopping) -> Path:
    """For many sparse columns, beside which there may be some dense ones."""
    x = _shared_columns(fold.x, np.float32)
    squares = np.bincount(x.indices, np.square(x.data), x.shape[1]) / x.shape[0]
    # Dense columns are scaled to weigh as one text, or the solver would crawl. They have rows
    # enough to outweigh the stronger penalty that this puts on them.
    is_dense = squares > _DENSE_SQUARE
    scales = np.where(is_dense, _power_of_two(max(squares[is_dense].sum(), 1) ** -0.5), 1)
    x.data *= scales.astype(np.float32)[x.indices]
    penalties = _affordable_penalties(fold, params, stopping.seconds_left)
    penalties *= max(squares @ np.square(scales) / _USUAL_SQUARE, 1)
    solve = dual_path if fold.objective == MEAN and fold.monotone is None else primal_path
    for slopes, intercept in solve(x, fold, penalties, stopping):
        step = _power_of_two(_ROUNDING * np.sqrt(np.vdot(slopes, slopes) / slopes.size) + 1e-20)
        rounded = np.rint(slopes / step) * step
        rounded[is_dense] = slopes[is_dense] * scales[is_dense, None]
        yield rounded, intercept


def _power_of_two(value: float) -> float:
    return float(2 ** np.rint(np.log2(value)))
