"""`quantiles=`: checking the levels, and a fitted model's quantiles and their scores."""

from numbers import Real
from typing import Any

import numpy as np

from fitsmith.data import Table
from fitsmith.estimators.model import Model
from fitsmith.evaluation.quantiles import quantile_scores

MOST_QUANTILES = 999


def checked_levels(quantiles: Any) -> list[float] | None:
    if quantiles is None:
        return None
    given = np.atleast_1d(np.asarray(quantiles, dtype=object)).tolist()
    if not given or not all(isinstance(each, Real) and 0 < float(each) < 1 for each in given):
        raise ValueError(
            "quantiles must be a list of numbers between 0 and 1, such as [0.1, 0.5, 0.9], or "
            f"None; got {quantiles!r}."
        )
    if len(given) > MOST_QUANTILES:
        raise ValueError(f"quantiles can have {MOST_QUANTILES} levels; got {len(given):,}.")
    levels = list(map(_as_typed, given))
    if len(set(levels)) < len(levels):
        raise ValueError(f"quantiles must all differ; got {quantiles!r}.")
    return levels


def _as_typed(level: float) -> float:
    """0.3, where `np.arange` gives 0.30000000000000004 and float32 gives 0.30000001."""
    single = np.float32(level)
    return float(str(single) if float(single) == level else f"{float(level):.12g}")


def quantiles_of(model: Model, predictions: np.ndarray, table: Table | None) -> np.ndarray:
    if model.quantiles is None or table is None:
        raise ValueError(
            "This model was fitted without quantiles. Fit it with, say, quantiles=[0.1, 0.5, 0.9], "
            "or use predict_interval."
        )
    return model.quantiles(predictions, table)


def scores_on_rows(
    model: Model, predictions: np.ndarray, table: Table | None, y: np.ndarray, weight: np.ndarray
) -> dict[str, list[float]] | None:
    """`quantile_scores`, if the model has quantiles."""
    if model.quantiles is None:
        return None
    found, counted = quantiles_of(model, predictions, table), weight > 0
    return quantile_scores(model.quantiles.levels, y[counted], found[counted], weight[counted])


def named_scores(model: Model, scores: dict[str, list[float]] | None) -> dict[str, float]:
    """As `evaluate` gives them."""
    if model.quantiles is None or scores is None:
        return {}
    named = {"mean_pinball": float(np.mean(scores["pinball"]))}
    for prefix, key in ("pinball_at", "pinball"), ("share_below", "below"):
        named |= zip((f"{prefix}_{at}" for at in model.quantiles.levels), scores[key], strict=True)
    return named
