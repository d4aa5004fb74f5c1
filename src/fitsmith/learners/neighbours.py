"""Nearest neighbours, weighted by closeness, with columns scaled by their relevance."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fitsmith.data.features import State
from fitsmith.graph import Value
from fitsmith.learners.base import (
    PRODUCT_SECONDS,
    Fold,
    Learner,
    Params,
    Predictor,
    in_chunks,
    squared_distances,
    stacked,
)
from fitsmith.learners.early_stopping import EarlyStopping
from fitsmith.learners.graphs import squared_distances_graph
from fitsmith.learners.objectives import Quantile
from fitsmith.space import Choice, Float

_COUNTS = (96, 48, 24, 12, 6, 3)
"""The numbers of neighbours that early stopping chooses among, the smoothest first."""
_CHUNK = 32
"""Rows whose distances to 10,000 others still fit in the processor's cache."""
_NEAREST = 1e-2
"""Added to squared distances, so that an exact match does not take all of the vote."""
_SMOOTHING = 0.01
"""Given to the class priors, since a class that no neighbour has is still possible."""
_RANKING_SECONDS = 4e-9
"""For each known row, to find the nearest among them."""


class Neighbours(Learner):
    most_rows, holds_rows = 10_000, True

    def __init__(self) -> None:
        self.space = {
            "features": Choice(["ranks", "clipped"], default="ranks"),
            "relevance": Float(0.0, 1.0, default=0.5),
            "closeness": Float(0.0, 2.0, default=1.0),
        }

    def fit(self, fold: Fold, params: Params, stopping: EarlyStopping) -> State:
        x, targets, weight = fold.x, fold.targets(slice(None)), fold.weight
        mean = np.average(targets, axis=0, weights=weight)
        covariance = x.T @ ((targets - mean) * weight[:, None]) / weight.sum()
        relevance = np.linalg.norm(covariance, axis=1) / (x.std(axis=0) + 1e-3) + 1e-3
        state = {
            "x": x,
            "scale": (relevance / relevance.max()) ** params["relevance"],
            "targets": targets,
            "weight": weight,
            "mean": mean,
            "closeness": params["closeness"],
            "task": fold.task,
            "quantile": fold.objective.level if isinstance(fold.objective, Quantile) else None,
        }
        if len(fold.x_valid):
            nearest = in_chunks(_finder(state, max(_COUNTS)), _CHUNK)(fold.x_valid)
        for count in _COUNTS:
            if not stopping.record(lambda: _vote(state, nearest[:, :count]), count=count):  # noqa: B023
                break
        return state

    def row_seconds(self, state: State) -> float:
        return PRODUCT_SECONDS * state["x"].size + _RANKING_SECONDS * len(state["x"])

    def load(self, states: list[State]) -> Predictor:
        return stacked([_predictor(state) for state in states])

    def graph(self, state: State, x: Value) -> Value:
        scale, size = np.asarray(state["scale"]), len(state["x"])
        z, known = (each.astype(scale.dtype) * scale for each in (x, x.like(state["x"])))
        distances = squared_distances_graph(z.astype(float), known.astype(float), _tie_breaks(size))
        count = min(state["count"], size)
        distances, rows = _smallest(distances, count)
        votes = distances.like(state["weight"])[rows] * (distances + _NEAREST) ** (
            -state["closeness"] / 2
        )
        votes = votes / votes.sum(1, keepdims=True)
        targets = votes.like(state["targets"])[rows]
        if level := state["quantile"]:
            values, order = _smallest(targets[:, :, 0], count)
            shares = votes.op("GatherElements", order, axis=1).op("CumSum", np.int64(1))
            below = (shares < level).astype(np.int64).sum(1, keepdims=True).minimum(count - 1)
            return values.op("GatherElements", below, axis=1)[:, 0]
        return _smoothed(state, (votes[:, :, None] * targets).sum(1))


def _smallest(matrix: Value, count: int) -> list[Value]:
    """Of each row in rising order, and their positions."""
    return matrix.graph.ops("TopK", matrix, [count], dtypes=[None, np.int64], largest=0)


def _tie_breaks(count: int) -> np.ndarray:
    """Added to distances. Ties go to the earlier row, whatever rounding a batch's size brings."""
    return np.linspace(0, 1e-6, count)


def _predictor(state: State) -> Predictor:
    state = state | {"targets": state["targets"].astype(float)}  # or each product would convert
    find = _finder(state, state["count"])
    return in_chunks(lambda x: _vote(state, find(x)), _CHUNK)


def _finder(state: State, count: int) -> Predictor:
    """Gives rows x neighbours x (position, squared distance), nearest first.

    In single precision, rounding would choose among close rows.
    """
    known = (state["x"] * state["scale"]).astype(float)
    count = min(count, len(known))
    from_known = squared_distances(known, _tie_breaks(len(known)))

    def find(x: np.ndarray) -> np.ndarray:
        distances = from_known((x * state["scale"]).astype(float))
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        distances = np.take_along_axis(distances, near, axis=1)
        order = np.argsort(distances, axis=1)[:, :, None]
        return np.take_along_axis(np.dstack([near, distances]), order, axis=1)

    return find


def _vote(state: State, nearest: np.ndarray) -> np.ndarray:
    rows, distances = nearest[:, :, 0].astype(int), nearest[:, :, 1]
    votes = state["weight"][rows] * (distances + _NEAREST) ** (-state["closeness"] / 2)
    votes /= votes.sum(axis=1, keepdims=True)
    if level := state["quantile"]:
        values = state["targets"][rows, 0]
        order = np.argsort(values, axis=1)
        below = (np.take_along_axis(votes, order, axis=1).cumsum(axis=1)[:, :-1] < level).sum(
            axis=1
        )
        each = np.arange(len(rows))
        return values[each, order[each, below]]
    starts = np.arange(len(rows) + 1) * rows.shape[1]
    ballots = csr_array((votes.ravel(), rows.ravel(), starts), (len(rows), len(state["x"])))
    return _smoothed(state, ballots @ state["targets"])


def _smoothed(state: State, means: Any) -> Any:
    if state["task"].is_regression:
        return means[:, 0]
    return (1 - _SMOOTHING) * means + _SMOOTHING * state["mean"]
