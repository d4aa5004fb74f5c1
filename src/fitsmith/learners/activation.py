"""From a model's raw scores to probabilities or values."""

import numpy as np

LARGEST_LOG = 20.0
"""Under a log link the target has a mean of one, so a raw score beyond this is an overshoot."""


def bounded_exp(raw: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(raw, -LARGEST_LOG, LARGEST_LOG))


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def to_probabilities(raw: np.ndarray) -> np.ndarray:
    """Softmax over the last axis. Two classes may come as one output, their log odds."""
    if raw.shape[-1] == 1:
        positive = sigmoid(raw)
        return np.concatenate([1 - positive, positive], axis=-1)
    exponentials = np.exp(raw - raw.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)
