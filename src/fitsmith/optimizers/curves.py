"""Predicts from a pruned trial's partial learning curve where it would have ended."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_REFERENCES = 24  # the latest complete curves, which bounds the cost of a trial


class Curve(NamedTuple):
    steps: np.ndarray
    losses: np.ndarray
    """A row for each step, and a column for each objective."""


def read_curve(reports: Mapping[float, ArrayLike] | None) -> Curve | None:
    if not reports:
        return None
    steps = sorted(reports)
    losses = np.array([reports[step] for step in steps], dtype=float).reshape(len(steps), -1)
    return Curve(np.array(steps, dtype=float), np.clip(losses, -1e150, 1e150))


def final_losses(
    losses: np.ndarray, complete: dict[int, Curve], pruned: dict[int, Curve | None]
) -> np.ndarray:
    """`losses`, with the gaps in the rows of `pruned` filled where something predicts them."""
    rows, filled = np.array(list(pruned)), losses.copy()
    was_completed = np.ones(len(losses), dtype=bool)
    was_completed[rows] = False
    for column, finals in enumerate(losses.T):
        steps, values = np.array([_last_report(curve, column) for curve in pruned.values()]).T
        known = finals[was_completed & ~np.isnan(finals)]
        references = {
            row: curve
            for row, curve in list(complete.items())[-_REFERENCES:]
            if not np.isnan(_last_report(curve, column)[1])
        }
        if references:
            then = np.array([_at(curve, column, steps) for curve in references.values()])
            values = _carried_forward(values, then, finals[list(references)])
        if len(known):
            # A pruned trial is no better than the best, and is the worst if it reported nothing.
            values = np.maximum(values, np.quantile(known, 0.1, method="higher"))
            if losses.shape[1] == 1:
                values[np.isnan(values)] = known.max()
        filled[rows, column] = np.where(np.isnan(finals[rows]), values, finals[rows])
    return filled


def _last_report(curve: Curve | None, column: int) -> tuple[float, float]:
    if curve is None or column >= curve.losses.shape[1]:
        return np.nan, np.nan
    return curve.steps[-1], curve.losses[-1, column]


def _at(curve: Curve, column: int, steps: np.ndarray) -> np.ndarray:
    known = ~np.isnan(curve.losses[:, column])
    return np.interp(steps, curve.steps[known], curve.losses[known, column])


def _carried_forward(values: np.ndarray, then: np.ndarray, finals: np.ndarray) -> np.ndarray:
    """Each value keeps its standing among the references, which were at `then` at its step.

    So the curves need not be in the unit of the final loss.
    """
    finals = np.clip(finals, -1e150, 1e150)
    spread_then, spread = then.std(axis=0), finals.std()
    slope = np.divide(spread, spread_then, out=np.ones(len(values)), where=spread * spread_then > 0)
    return np.median(finals) + slope * (values - np.median(then, axis=0))
