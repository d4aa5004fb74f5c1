"""What one of Optuna's trials measured. It is read without importing Optuna."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from optuna import Study
    from optuna.trial import FrozenTrial

CONSTRAINTS_KEY = "constraints"


def signs_of(study: "Study") -> np.ndarray:
    return np.array([-1.0 if d.name == "MAXIMIZE" else 1.0 for d in study.directions])


def violations_of(trial: "FrozenTrial") -> dict[str, float]:
    """From `Trial.set_constraint` or, before Optuna 5, a sampler's `constraints_func`."""
    if hasattr(trial, "constraints"):
        return trial.constraints
    return {str(i): x for i, x in enumerate(trial.system_attrs.get(CONSTRAINTS_KEY) or ())}
