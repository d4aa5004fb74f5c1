"""From a model's raw scores to chances or values."""

import numpy as np

_LARGEST_LOG = 20.0
"""A log link's target has a mean of one, so anything beyond this is an overshoot."""


def bounded_exp(raw: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(raw, -_LARGEST_LOG, _LARGEST_LOG))


def activate(raw: np.ndarray, n_classes: int, log_link: bool = False) -> np.ndarray:
    """The last axis is the outputs. Two classes may come as one output, of log odds."""
    if not n_classes:
        return bounded_exp(raw[..., 0]) if log_link else raw[..., 0]
    if raw.shape[-1] == 1:
        positive = 0.5 + 0.5 * np.tanh(raw / 2)
        return np.concatenate([1 - positive, positive], axis=-1)
    powers = np.exp(raw - raw.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def count_outputs(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1
