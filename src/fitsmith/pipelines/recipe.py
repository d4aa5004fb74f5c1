"""How pipelines were fitted, without the rows: what a script needs to fit one in the same way."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitsmith.pipelines.tidy import Form


@dataclass(frozen=True)
class Recipe:
    forms: list[Form]
    n_rows: int
    """The rows that the user gave any weight."""
    seed: int
    weighted: bool
    repeated: bool
    """Whether the user's weights were counts, and became copies of the rows."""

    @property
    def takes_weights(self) -> bool:
        return self.repeated or self.weighted


def are_spelt(classes: np.ndarray | None) -> bool:
    """Whether scikit-learn would refuse the labels, as it does dates and fractions."""
    if classes is None or classes.dtype.kind in "biuU":
        return False
    if classes.dtype.kind == "f":
        return bool((classes % 1).any())
    return not all(isinstance(label, str) for label in classes)


def labels_of(classes: np.ndarray | None) -> np.ndarray | None:
    """The classes as a pipeline knows them."""
    if not are_spelt(classes):
        return classes
    return np.array([str(label) for label in pd.Series(classes)], dtype=object)
