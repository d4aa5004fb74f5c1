"""Nearest neighbours, weighted by closeness, in columns scaled by how much they tell."""

import numpy as np

from fitsmith.learners.base import (
    Fold,
    Learner,
    Params,
    Predictor,
    Watch,
    in_chunks,
    squared_distances,
)
from fitsmith.space import Choice, Float
from fitsmith.tables.features import State

_COUNTS = (96, 48, 24, 12, 6, 3)
_MAX_ROWS = 10_000
_CHUNK = 256


class Neighbours(Learner):
    def __init__(self) -> None:
        self.space = {
            "features": Choice(["ranks", "clipped"], default="ranks"),
            "relevance": Float(0.0, 1.0, default=0.5),
            "closeness": Float(0.0, 2.0, default=1.0),
        }

    def fit(self, fold: Fold, params: Params, watch: Watch) -> State:
        x, targets, weight = (a[:_MAX_ROWS] for a in (fold.x, fold.targets(), fold.weight))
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
            "n_classes": fold.n_classes,
        }
        if len(fold.x_valid):
            nearest = in_chunks(_finder(state, np.float32), _CHUNK)(fold.x_valid)
        for count in _COUNTS:
            if not watch.record(lambda: _vote(state, nearest[:, :count]), count=count):  # noqa: B023
                break
        return state

    def load(self, state: State) -> Predictor:
        find = _finder(state, np.float64)
        return in_chunks(lambda x: _vote(state, find(x)[:, : state["count"]]), _CHUNK)


def _finder(state: State, dtype: type) -> Predictor:
    """Gives rows x neighbours x (position, squared distance), nearest first."""
    known = (state["x"] * state["scale"]).astype(dtype)
    count = min(max(_COUNTS), len(known))
    # Ties go to the earlier row, whatever rounding a batch's size brings.
    tie_break: np.ndarray = np.linspace(0, 1e-6, len(known), dtype=dtype)

    def find(x: np.ndarray) -> np.ndarray:
        distances = squared_distances((x * state["scale"]).astype(dtype), known) + tie_break
        near = np.argpartition(distances, count - 1, axis=1)[:, :count]
        distances = np.take_along_axis(distances, near, axis=1)
        order = np.argsort(distances, axis=1)[:, :, None]
        return np.take_along_axis(np.dstack([near, distances]), order, axis=1)

    return find


def _vote(state: State, nearest: np.ndarray) -> np.ndarray:
    rows, distances = nearest[:, :, 0].astype(int), nearest[:, :, 1]
    votes = state["weight"][rows] * (distances + 1e-2) ** (-state["closeness"] / 2)
    means = np.einsum("rn,rnc->rc", votes, state["targets"][rows]) / votes.sum(axis=1)[:, None]
    return 0.99 * means + 0.01 * state["mean"] if state["n_classes"] else means[:, 0]
