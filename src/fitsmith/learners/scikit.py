"""Any of scikit-learn's own estimators, by name, for a space that the user gives.

A fitted estimator becomes an ONNX graph. One that has none keeps its encoded training rows, and
loading fits it again with the same seed.
"""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from fitsmith.data.features import State
from fitsmith.data.words import nearest_hint
from fitsmith.graph import Graph, Session, Value
from fitsmith.learners.activation import to_probabilities
from fitsmith.learners.base import Fold, Learner, Params, Predictor, in_chunks, stacked
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.scikit_graphs import (
    CHECKED_ROWS,
    NotConvertible,
    agree,
    differ_by_chance,
    disclosures_of,
    predicted,
    probabilities,
    scores,
)
from fitsmith.runtime.threads import one_thread, silence_warnings
from fitsmith.space import Choice
from fitsmith.task import Task

_CHUNK_ROWS = 256
"""Predicted at once. Each may be compared with every training row."""
_FOR_REFITTING = ("x", "y", "weight", "fitted")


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
        state = _converted(state | {"fitted": _fit(state)}, is_new=True)
        stopping.record(lambda: _predictor(state)(fold.x_valid))
        return state

    def load(self, states: list[State]) -> Predictor:
        return stacked([_predictor(state) for state in states])

    def stored(self, state: State) -> State:
        """A state from file format 3 or older has rows, though its estimator may have a graph."""
        if "disclosures" not in state:
            if "converted" not in state:
                state["converted"] = _converted(state | {"fitted": _fit(state)})
            return state["converted"]
        return state

    def graph(self, state: State, x: Any) -> Value:
        if "graph" not in (state := self.stored(state)):
            raise ValueError(f"{state['estimator']} has no ONNX form. Leave it out of `space`.")
        return x.graph.inline(state["graph"], {"features": x.astype(float)})["output"]


def _converted(state: State, is_new: bool = False) -> State:
    """With a graph in place of the rows, if one predicts as the fitted estimator does.

    A new fit is validated by its graph, which is therefore free to break ties in its own way.
    """
    model, some = state["fitted"], state["x"][:: 1 + len(state["x"]) // CHECKED_ROWS]
    light = {key: value for key, value in state.items() if key not in _FOR_REFITTING}
    with suppress(NotConvertible, AttributeError):  # a later scikit-learn may have other attributes
        light |= {"graph": _graph(model, state["task"]), "disclosures": disclosures_of(model)}
        got, wanted = _predictor(light)(some), _predictor(state)(some)
        if agree(got, wanted) or (is_new and differ_by_chance(model, got, wanted)):
            return light
    rows = f"the encoded training rows and targets, as {state['estimator']} has no ONNX form"
    return state | {"disclosures": [rows]}


def _graph(model: Any, task: Task) -> bytes:
    graph = Graph()
    x = graph.input("features", float, ["rows", "features"])
    if task.is_regression:
        graph.output("output", predicted(model, x)[:, 0], ["rows"])
    elif hasattr(model, "predict_proba"):
        graph.output("output", predicted(model, x), ["rows", task.n_classes])
    else:
        own = probabilities(2 * scores(model, x), task.n_classes)
        graph.output("output", own, ["rows", task.n_classes])
    return graph.to_bytes()


def _predictor(state: State) -> Predictor:
    if "graph" in state:
        session = Session(state["graph"])
        return in_chunks(
            lambda x: session.run({"features": x.astype(float)})["output"], _CHUNK_ROWS
        )
    model = state["fitted"] if "fitted" in state else _fit(state)
    task = state["task"]

    @one_thread()  # OpenMP's threads would hang a forked child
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
