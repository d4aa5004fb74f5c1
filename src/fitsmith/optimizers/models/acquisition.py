"""Acquisition functions: how promising a predicted mean and deviation are. Higher is better."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import erfcx, log_ndtr

Acquisition = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def log_expected_improvement(
    mean: np.ndarray, deviation: np.ndarray, best: float | np.ndarray
) -> np.ndarray:
    """Log EI, which keeps its slope where EI rounds to 0 (Ament et al., 2023)."""
    z = (best - mean) / deviation
    near = np.clip(z, -1e4, 8)
    # EI / deviation = pdf(z) * (1 + z * cdf(z) / pdf(z)), which is z itself above 8.
    ratio = math.sqrt(math.pi / 2) * erfcx(-near / math.sqrt(2))
    log_pdf = -(np.minimum(z, 8) ** 2) / 2 - math.log(2 * math.pi) / 2
    return log_pdf + np.log((1 + near * ratio) * deviation * np.maximum(z / 8, 1))


def log_probability_of_improvement(
    mean: np.ndarray, deviation: np.ndarray, best: float
) -> np.ndarray:
    return log_ndtr((best - mean) / deviation)


def confidence_bound(mean: np.ndarray, deviation: np.ndarray, best: float) -> np.ndarray:
    """UCB (Srinivas et al., 2010), turned round for minimising."""
    return best - mean + 1.96 * deviation


_BY_NAME = {
    "ei": log_expected_improvement,
    "pi": log_probability_of_improvement,
    "ucb": confidence_bound,
}


def acquisition_named(name: str) -> Acquisition:
    if name not in list(_BY_NAME):
        raise ValueError(f"acquisition must be one of {', '.join(_BY_NAME)}, got {name!r}")
    return _BY_NAME[name]
