"""Fitted scikit-learn steps as ONNX graphs, which later releases of it cannot change.

Every matrix is float64, as in scikit-learn. Steps are known by the names of their classes, so
nothing here imports it. Some are read through private attributes, which any release may change:
a new graph must therefore be compared with its estimator on real rows, by `agree`.
"""

from fitsmith.learners.scikit_graphs.conversion import (
    CHECKED_ROWS,
    NotConvertible,
    agree,
    differ_by_chance,
    probabilities,
    steps_of,
)
from fitsmith.learners.scikit_graphs.disclosures import disclosures_of
from fitsmith.learners.scikit_graphs.models import predicted, scores
from fitsmith.learners.scikit_graphs.transformers import transformed

__all__ = [
    "CHECKED_ROWS",
    "NotConvertible",
    "agree",
    "differ_by_chance",
    "disclosures_of",
    "predicted",
    "probabilities",
    "scores",
    "steps_of",
    "transformed",
]
