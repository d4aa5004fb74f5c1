"""What the learners' ONNX graphs share."""

import numpy as np

from fitsmith.data.features import State
from fitsmith.graph import Value, concatenate
from fitsmith.learners.activation import LARGEST_LOG


def activated_graph(raw: Value, state: State) -> Value:
    """`activated`, of rows x outputs."""
    if state["task"].is_regression:
        return raw[:, 0].clip(-LARGEST_LOG, LARGEST_LOG).exp() if state["log_link"] else raw[:, 0]
    return of_log_odds(raw) if state["task"].is_binary else raw.op("Softmax")


def of_log_odds(raw: Value) -> Value:
    return concatenate([raw.for_each_row([0]), raw]).op("Softmax")


def squared_distances_graph(x: Value, known: Value, added: float | np.ndarray) -> Value:
    """`squared_distances` from the rows of `x`. onnxruntime works out what is constant once."""
    sizes = (known * known).sum(1) + added
    distances = x @ (-2 * known).op("Transpose") + (x * x).sum(1, keepdims=True) + sizes
    return distances.maximum(np.min(added))
