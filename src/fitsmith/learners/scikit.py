"""Any of scikit-learn's own estimators, by name, for a space that the user gives.

A fitted estimator can be stored only through its private layout. So the file holds the name, the
settings and the encoded training rows, and loading fits it again with the same seed.
"""

from functools import cache
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.words import nearest_hint
from fitsmith.learners.activation import to_probabilities
from fitsmith.learners.base import Fold, Learner, Params, Predictor, stacked
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.runtime.threads import one_thread, silence_warnings
from fitsmith.space import Choice


@cache
def _catalogue(kind: str) -> dict[str, Any]:
    from sklearn.utils import all_estimators

    return dict(all_estimators(kind))


def estimator_class(name: str, classification: bool) -> Any:
    kind = "classifier" if classification else "regressor"
    catalogue = _catalogue(kind)
    if name not in catalogue:
        raise ValueError(f"{name!r} is not a scikit-learn {kind}.{nearest_hint(name, catalogue)}")
    return catalogue[name]


class ScikitEstimator(Learner):
    """Its params are `estimator`, a class's name, and `settings`, its arguments."""

    copies = 5.0

    def __init__(self) -> None:
        self.space = {"features": Choice(["clipped"], default="clipped")}

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        state = {
            "estimator": params["estimator"],
            "settings": params["settings"],
            "x": fold.x,
            "y": fold.y,
            "weight": fold.weight,
            "task": fold.task,
            "seed": fold.seed,
        }
        state["fitted"] = _fit(state)
        stopping.record(lambda: _predictor(state)(fold.x_valid))
        return state

    def load(self, states: list[State]) -> Predictor:
        return stacked([_predictor(state) for state in states])


def _predictor(state: State) -> Predictor:
    model = state["fitted"] if "fitted" in state else _fit(state)
    task = state["task"]

    def predict(x: np.ndarray) -> np.ndarray:
        x = x.astype(float)
        if task.is_regression:
            return np.ravel(model.predict(x))
        if hasattr(model, "predict_proba"):
            return model.predict_proba(x)
        if hasattr(model, "decision_function"):
            return to_probabilities(2 * model.decision_function(x).reshape(len(x), -1))
        return np.eye(task.n_classes)[model.predict(x)]

    return predict


def _fit(state: State) -> Any:
    from sklearn.utils.validation import has_fit_parameter

    model = estimator_class(state["estimator"], state["task"].is_classification)(
        **state["settings"]
    )
    settings = model.get_params()
    if settings.get("random_state", 0) is None:
        model.set_params(random_state=state["seed"])
    x, y, weight = state["x"].astype(float), state["y"], state["weight"]
    with silence_warnings(), one_thread():
        if has_fit_parameter(model, "sample_weight"):
            return model.fit(x, y, sample_weight=weight)
        # Rows are repeated in proportion to their weights, and every class keeps one.
        counts = np.diff(np.round(np.cumsum(weight)), prepend=0).astype(int)
        first_of_each = (
            np.unique(y, return_index=True)[1] if state["task"].is_classification else [0]
        )
        counts[first_of_each] = np.maximum(counts[first_of_each], 1)
        return model.fit(np.repeat(x, counts, axis=0), np.repeat(y, counts))
