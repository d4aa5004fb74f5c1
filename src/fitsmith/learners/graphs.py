"""What the learners' ONNX graphs share."""

import numpy as np

from fitsmith.data.features import State
from fitsmith.graph import Value, concatenate
from fitsmith.learners.activation import LARGEST_LOG


def activated_graph(raw: Value, state: State) -> Value:
    """`activated`, of rows x outputs."""
    task = state["task"]
    if task.is_regression:
        raw = raw if task.has_several_targets else raw[:, 0]
        return raw.clip(-LARGEST_LOG, LARGEST_LOG).exp() if state["log_link"] else raw
    if task.has_several_targets:
        return 1 / (1 + (-raw).exp())
    return of_log_odds(raw) if task.is_binary else raw.op("Softmax")


def of_log_odds(raw: Value) -> Value:
    return concatenate([raw.for_each_row([0]), raw]).op("Softmax")


def squared_distances_graph(x: Value, known: Value, added: float | np.ndarray) -> Value:
    """`squared_distances` from the rows of `x`. onnxruntime works out what is constant once."""
    sizes = (known * known).sum(1) + added
    distances = x @ (-2 * known).op("Transpose") + (x * x).sum(1, keepdims=True) + sizes
    return distances.maximum(np.min(added))
