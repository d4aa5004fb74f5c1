"""Smooth losses, in a form that makes trying a blend cheap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

SMALLEST_CHANCE = 1e-7


@dataclass(frozen=True)
class Loss:
    reduce: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """One number for each row that is linear in the predictions, so blends of it are exact."""
    penalty: Callable[[np.ndarray], np.ndarray]

    def by_row(self, y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return self.penalty(self.reduce(y, predictions))

    def mean(self, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray) -> float:
        return float(self.by_row(y, predictions) @ weight / weight.sum())


def _chance_of_truth(y: np.ndarray, chances: np.ndarray) -> np.ndarray:
    return np.maximum(chances[np.arange(len(y)), y], SMALLEST_CHANCE)


def _surprise(chances: np.ndarray) -> np.ndarray:
    return -np.log(chances)


LOG = Loss(_chance_of_truth, _surprise)
SQUARED = Loss(np.subtract, np.square)
ABSOLUTE = Loss(np.subtract, np.abs)


def standard_errors(gains: np.ndarray) -> float:
    """How far the rows' mean gain is above zero."""
    return float(gains.sum() / (gains.std() * len(gains) ** 0.5 + 1e-30))
