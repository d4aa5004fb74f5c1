"""A user's rule for labels: a threshold, or one chosen for costs, a precision or a recall."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fitsmith.evaluation.blend import TIE
from fitsmith.report.curves import ThresholdCurve

_FEWEST_PREDICTED = 5
"""A precision on fewer rows is luck."""
_SURELY_CHEAPER = 3.0
"""Standard errors by which the best of many thresholds must beat the one that theory gives."""


@dataclass
class Decision:
    goal: str
    """What was asked for: "threshold", "precision", "recall" or "costs"."""
    wanted: Any
    """A number, or the cost of each label (across) for each true class (down)."""
    threshold: float | None
    """On the positive class's probability. Many classes have none."""
    class_weights: np.ndarray
    """For `choose_labels`."""
    confusion: np.ndarray | None = None
    """Of the out-of-fold rows under this rule, if they were still in memory."""

    @property
    def costs(self) -> np.ndarray | None:
        return self.wanted if self.goal == "costs" else None


def decide(goal: str, wanted: Any, classes: dict[str, Any], positive: int | None) -> Decision:
    """`classes` are the out-of-fold rows' aggregates. Many classes have no `positive`."""
    if positive is None:
        return Decision(goal, wanted, None, -wanted)
    curve = ThresholdCurve.of(classes)
    if goal == "costs":
        threshold = _for_costs(curve, wanted[::-1, ::-1] if positive == 0 else wanted)
    elif goal == "precision":
        threshold = _for_precision(curve, wanted)
    else:
        threshold = _for_recall(curve, wanted) if goal == "recall" else wanted
    weights = np.array([threshold - TIE, 1 - threshold + TIE])
    return Decision(goal, wanted, threshold, weights if positive else weights[::-1].copy())


def threshold_of(class_weights: np.ndarray, positive: int) -> float:
    return float(class_weights[1 - positive] / class_weights.sum())


def _for_precision(curve: ThresholdCurve, wanted: float) -> float:
    """The lowest threshold that reaches it, which has the best recall."""
    precision = np.where(curve.predicted >= _FEWEST_PREDICTED, curve.precision, 0)
    if not (reached := precision >= wanted - TIE).any():
        raise ValueError(
            f"No threshold gives a precision of {wanted:g} on the validation rows. "
            f"The most is {np.floor(1000 * precision.max()) / 1000:g}."
        )
    # Of thresholds that label these rows alike, the middle one is the safest for new rows.
    return _middle(curve, int(reached.argmax()))


def _for_recall(curve: ThresholdCurve, wanted: float) -> float:
    """The highest threshold that reaches it, which predicts the fewest false positives."""
    if not curve.positives:
        raise ValueError("No validation row is of the positive class, so recall is unknown.")
    return _middle(curve, np.flatnonzero(curve.recall >= wanted - TIE)[-1])


def _for_costs(curve: ThresholdCurve, costs: np.ndarray) -> float:
    """Elkan's (2001) threshold, unless the rows show that the probabilities are miscalibrated."""
    false_alarm, miss = costs[0, 1] - costs[0, 0], costs[1, 0] - costs[1, 1]
    threshold = float(false_alarm / (false_alarm + miss))
    at = curve.nearest(threshold)
    alarms = curve.false_positives - curve.false_positives[at]
    found = curve.true_positives - curve.true_positives[at]
    saved = miss * found - false_alarm * alarms
    best = int(saved.argmax())
    # Rows at exactly that threshold cost the same either way, with this variance each.
    error = np.sqrt(abs(alarms[best] + found[best]) * false_alarm * miss)
    return _middle(curve, best) if saved[best] > _SURELY_CHEAPER * error > 0 else threshold


def _middle(curve: ThresholdCurve, at: int) -> float:
    alike = np.flatnonzero(curve.predicted == curve.predicted[at])
    return float(curve.thresholds[alike[len(alike) // 2]])
