"""What a fitted estimator holds of single training rows, and its graph with it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fitsmith.learners.scikit_graphs.conversion import name_of
from fitsmith.learners.scikit_graphs.trees import smallest_leaf

_NEIGHBOURS = {"KNeighborsClassifier", "KNeighborsRegressor"}
_KERNEL_MACHINES = {"SVC", "NuSVC", "SVR", "NuSVR", "KernelRidge", "Nystroem"}
_PARTS = (
    "steps",
    "transformer_list",
    "estimators_",
    "final_estimator_",
    "regressor_",
    "calibrated_classifiers_",
)
"""The attributes in which an estimator keeps fitted others."""


def disclosures_of(model: Any) -> list[str]:
    """Phrases for a warning."""
    found = []
    for step in _within(model):
        name = name_of(step)
        if name in _NEIGHBOURS or (name in _KERNEL_MACHINES and step.kernel != "linear"):
            found.append(f"the encoded training rows that {name} keeps")
        elif smallest_leaf(step) == 1:
            found.append("the targets of single rows, in trees with min_samples_leaf=1")
    return list(dict.fromkeys(found))


def breaks_ties(model: Any) -> bool:
    """Whether it has neighbours. Of those that are equally near, a graph may take others."""
    return any(name_of(step) in _NEIGHBOURS for step in _within(model))


def _within(model: Any) -> Iterator[Any]:
    if isinstance(model, list | tuple | np.ndarray):
        parts = list(model)
    elif name_of(model) == "_CalibratedClassifier":
        parts = [model.estimator]
    elif name_of(model) == "FixedThresholdClassifier":
        parts = [model.estimator_]
    else:
        yield model
        parts = [vars(model)[name] for name in _PARTS if name in getattr(model, "__dict__", ())]
    for part in parts:
        yield from _within(part)
