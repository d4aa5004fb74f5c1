"""The `sample_weight` argument."""

from typing import Any

import numpy as np


def row_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weight = np.asarray(sample_weight, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must be numbers: {error}") from None
    if weight.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one value for each of {n_rows:,} rows; got {weight.shape}."
        )
    if (bad := ~np.isfinite(weight) | (weight < 0)).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {bad.argmax() + 1} "
            f"has {weight[bad][0]}."
        )
    if not weight.any():
        raise ValueError("sample_weight is zero in every row.")
    return weight
