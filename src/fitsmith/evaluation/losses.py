"""Smooth losses, in a form that makes trying a blend cheap."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

SMALLEST_CHANCE = 1e-7
SURE = 2
"""Standard errors from which a gain counts as real."""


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


def discounted(score: float, guess: float, sureness: float) -> float:
    """Claim a lead over guessing only as far as it is sure.

    A chance pattern in the whole table is in every fold, so no cross-fitting removes it.
    """
    return score if sureness >= SURE else guess + max(sureness - SURE + 1, 0) * (score - guess)
