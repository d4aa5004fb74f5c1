"""Ridge and logistic regression along a path of penalties, from strong to weak."""

import numpy as np
from scipy.sparse import issparse

from fitsmith.activation import activate
from fitsmith.learners.base import Fold, Learner, Params, Predictor, Watch
from fitsmith.space import Choice
from fitsmith.tables.features import Matrix, State

_PENALTIES = np.geomspace(300, 0.003, 11)


class Linear(Learner):
    libraries, copies, bytes_per_output = ("sklearn.linear_model",), 4.0, 32

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["sparse_steps", "sparse", "ranks"], default="sparse_steps")
        }

    def fit(self, fold: Fold, params: Params, watch: Watch) -> State:
        from sklearn.linear_model import LogisticRegression, Ridge

        x = fold.x.astype(float)
        if fold.n_classes:
            model = LogisticRegression(max_iter=40, tol=1e-4, warm_start=True)
        else:
            model = Ridge(solver="sparse_cg" if issparse(x) or x.shape[1] > 500 else "cholesky")
            model.set_params(max_iter=100, tol=1e-3)
        # Thousands of dense columns can fit anything, unless the path starts far higher.
        for penalty in _PENALTIES * max(x.size / x.shape[0] / 400, 1):
            model.set_params(**{"C": 1 / penalty} if fold.n_classes else {"alpha": penalty})
            model.fit(x, fold.y, fold.weight)
            stage = {
                "slopes": np.atleast_2d(model.coef_).T.astype(np.float32),
                "intercept": np.atleast_1d(model.intercept_).copy(),
                "n_classes": fold.n_classes,
            }
            if not watch.record(lambda: self.load([stage])(fold.x_valid)[0], 1, **stage):  # noqa: B023
                break
        return {}

    def least_seconds(self, rows: int, n_classes: int) -> float:
        return 8e-7 * rows * n_classes

    def load(self, states: list[State]) -> Predictor:
        slopes = np.hstack([state["slopes"] for state in states], dtype=float)
        intercepts = np.array([state["intercept"] for state in states])

        def predict(x: Matrix) -> np.ndarray:
            raw = (x @ slopes).reshape(-1, *intercepts.shape) + intercepts
            return activate(raw, states[0]["n_classes"]).swapaxes(0, 1)

        return predict
