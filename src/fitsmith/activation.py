"""From a model's raw scores to chances or values."""

import numpy as np


def activate(raw: np.ndarray, n_classes: int) -> np.ndarray:
    """The last axis is the outputs. Two classes may come as one output, of log odds."""
    if not n_classes:
        return raw[..., 0]
    if raw.shape[-1] == 1:
        positive = 0.5 + 0.5 * np.tanh(raw / 2)
        return np.concatenate([1 - positive, positive], axis=-1)
    powers = np.exp(raw - raw.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def count_outputs(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1
