"""The models that compare a row with training rows, and so must keep those."""

from itertools import combinations
from typing import Any

import numpy as np

from fitsmith.graph import Value
from fitsmith.learners.scikit_graphs.conversion import chosen, normalised

_TOUCHING = 1e-200
"""In place of a distance of zero, whose neighbour takes all the weight."""


def kernel(step: Any, x: Value, known: np.ndarray, gamma: float | None) -> Value:
    """Rows x known rows."""
    gamma = 1 / known.shape[1] if gamma is None else gamma
    kernels = {
        "linear": lambda: x @ known.T,
        "poly": lambda: (x @ (gamma * known.T) + step.coef0) ** step.degree,
        "sigmoid": lambda: (x @ (gamma * known.T) + step.coef0).op("Tanh"),
        "rbf": lambda: (_squared_distances(x, known) * -gamma).op("Exp"),
        "laplacian": lambda: (_manhattan_distances(x, known) * -gamma).op("Exp"),
    }
    return chosen(kernels, step, "kernel")()


def kernel_ridge(model: Any, x: Value) -> Value:
    if model.kernel == "linear":
        return x @ (model.X_fit_.T @ model.dual_coef_.reshape(-1, 1))
    return kernel(model, x, model.X_fit_, model.gamma) @ model.dual_coef_.reshape(-1, 1)


def support_vector_scores(model: Any, x: Value) -> Value:
    """With more than two classes, each pair has a machine, and their votes are counted."""
    if len(model.intercept_) == 1:
        return _margins(model, x, model.dual_coef_.T)
    owner = np.repeat(np.arange(len(model.classes_)), model.n_support_)
    pairs, dual = list(combinations(range(len(model.classes_)), 2)), model.dual_coef_
    weights = [dual[j - 1] * (owner == i) + dual[i] * (owner == j) for i, j in pairs]
    margins = _margins(model, x, np.column_stack(weights))
    first, second = np.eye(len(model.classes_))[np.transpose(pairs)]
    votes = (margins >= 0).astype(float) @ (first - second) + second.sum(axis=0)
    confidence = margins @ (first - second)
    return votes + confidence / (3 * (abs(confidence) + 1))


def _margins(model: Any, x: Value, weights: np.ndarray) -> Value:
    if model.kernel == "linear":
        return x @ (model.support_vectors_.T @ weights) + model.intercept_
    return kernel(model, x, model.support_vectors_, model._gamma) @ weights + model.intercept_


def neighbours(model: Any, x: Value) -> Value:
    known, y = model._fit_X, model._y
    targets = np.eye(len(model.classes_))[y] if hasattr(model, "classes_") else y.reshape(-1, 1)
    metrics = {"euclidean": _squared_distances, "manhattan": _manhattan_distances}
    distances = chosen(metrics, model, "effective_metric_")(x, known)
    apart, nearest = x.graph.ops(
        "TopK", distances, [model.n_neighbors], largest=0, dtypes=[float, np.int64]
    )
    theirs = x.like(targets)[nearest]
    if model.weights != "distance":
        return theirs.mean(1)
    if model.effective_metric_ == "euclidean":  # again, as small ones were lost in rounding
        offsets = x.like(known)[nearest] - x[:, None]
        apart = (offsets * offsets).sum(2).op("Sqrt")
    return (theirs * normalised(1 / apart.maximum(_TOUCHING))[:, :, None]).sum(1)


def _squared_distances(x: Value, known: np.ndarray) -> Value:
    return x @ (-2 * known.T) + (x * x).sum(1, keepdims=True) + np.square(known).sum(axis=1)


def _manhattan_distances(x: Value, known: np.ndarray) -> Value:
    """A column at a time, which spares an array of rows x known rows x columns."""
    total = abs(x[:, :1] - known[:, 0])
    for at in range(1, known.shape[1]):
        total = total + abs(x[:, at : at + 1] - known[:, at])
    return total
