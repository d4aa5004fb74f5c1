"""Which of very many columns bear on the target: sure independence screening (Fan and Lv, 2008)."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fitsmith.data.features.blocks import Matrix
from fitsmith.runtime.threads import silence_warnings

_FEWEST = 50
"""Columns that are kept even if none is significant."""
_SIGNIFICANT = 3.3
"""Standard errors. About one column of noise in a thousand exceeds it, for each output."""
_SPREAD_HANDICAP = 0.5
"""Standard errors taken off an effect of a column's absolute value, which is the rarer kind."""


def relevance(chunks: Iterable[tuple[Matrix, np.ndarray, np.ndarray]]) -> np.ndarray:
    """By how many standard errors each column, or its size, is correlated with some output.

    A chunk is some rows' features, outputs and weights.
    """
    products: Any = 0.0
    squares: Any = 0.0
    moments: Any = 0.0
    for x, outputs, weight in chunks:
        x = x if issparse(x) else np.clip(np.nan_to_num(x), -3, 3)
        terms = np.column_stack([outputs, np.ones(len(weight))])
        weighted = (terms * weight[:, None]).astype(np.float32)
        products = products + np.array([x.T @ weighted, abs(x).T @ weighted], dtype=float)
        squares = squares + ((x * x).T @ weighted[:, -1]).astype(float)
        moments = moments + np.array([weight @ terms, weight @ np.square(terms)])
    mass = moments[0, -1]
    x_mean, y_mean = products[..., -1:] / mass, moments[0, :-1] / mass
    x_spread = np.maximum(squares[:, None] / mass - x_mean**2, 0) + 1e-5 * x_mean**2
    y_spread = np.maximum(moments[1, :-1] / mass - y_mean**2, 0)
    covariance = products[..., :-1] / mass - x_mean * y_mean
    plain, of_size = (abs(covariance) * np.sqrt(mass / (x_spread * y_spread + 1e-30))).max(axis=2)
    return np.maximum(plain, of_size - _SPREAD_HANDICAP)


def standardised(x: np.ndarray) -> np.ndarray:
    with silence_warnings():  # of columns that are empty or constant here
        x = x / np.exp2(np.floor(np.log2(np.nanmax(abs(x), axis=0))))  # so that squares are finite
        return (x - np.nanmean(x, axis=0)) / np.nanstd(x, axis=0)


def most_relevant(scores: np.ndarray, limit: int, only_significant: bool) -> np.ndarray:
    """Positions, in order. Trees can bear columns of noise, but distances and networks cannot."""
    if only_significant:
        limit = min(limit, max(_FEWEST, int(1.5 * np.count_nonzero(scores > _SIGNIFICANT))))
    return np.sort(np.argsort(-scores, kind="stable")[:limit])
