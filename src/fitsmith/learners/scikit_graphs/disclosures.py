"""What a fitted estimator holds of single training rows, and its graph with it."""

from typing import Any

from fitsmith.learners.scikit_graphs.conversion import NEIGHBOURS, name_of, within
from fitsmith.learners.scikit_graphs.trees import smallest_leaf

_KERNEL_MACHINES = {"SVC", "NuSVC", "SVR", "NuSVR", "KernelRidge", "Nystroem"}


def disclosures_of(model: Any) -> list[str]:
    """Phrases for a warning."""
    found = []
    for step in within(model):
        name = name_of(step)
        if name in NEIGHBOURS or (name in _KERNEL_MACHINES and step.kernel != "linear"):
            found.append(f"the encoded training rows that {name} keeps")
        elif smallest_leaf(step) == 1:
            found.append("the targets of single rows, in trees with min_samples_leaf=1")
    return list(dict.fromkeys(found))
