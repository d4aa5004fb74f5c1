"""Units as the inputs of a model."""

import numpy as np

from fitsmith.runtime.thinning import thinned
from fitsmith.space import Cube


def nominal_axes(cube: Cube) -> np.ndarray:
    """Categories of three or more options. Two options make an ordinary axis."""
    return cube.categorical & (cube.sizes > 2)


def model_inputs(cube: Cube, units: np.ndarray) -> np.ndarray:
    """Numbers centred on 0, where inactive ones sit; a code of its own for an inactive category."""
    inputs = (units - 0.5) * np.where(cube.sizes == 2, 2, 1)
    return np.where(np.isnan(inputs), nominal_axes(cube), inputs)


def distances_between(
    cube: Cube, a: np.ndarray, b: np.ndarray, dims: float, scales: np.ndarray | float = 1
) -> np.ndarray:
    """The root mean square over `dims` axes, for each pair. Two categories are 1 apart."""
    from scipy.spatial.distance import cdist  # TPE uses this module, and needs no SciPy

    nominal, weights = nominal_axes(cube), np.ones(cube.dims) / np.square(scales) / dims
    a, b = model_inputs(cube, a), model_inputs(cube, b)
    squared = np.zeros((len(a), len(b)))
    if not nominal.all():
        u, v = (x[:, ~nominal] * np.sqrt(weights[~nominal]) for x in (a, b))
        squared = cdist(u, v, "sqeuclidean")
    for axis in np.flatnonzero(nominal):
        squared += weights[axis] * (a[:, axis, None] != b[:, axis])
    return np.sqrt(squared)


def active_dims(cube: Cube) -> float:
    """How many axes a typical point has."""
    return max(1.0, np.isfinite(cube.sample(np.random.default_rng(0), 32)).sum() / 32)


def representative_rows(losses: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` rows, best first: the best, the latest and a spread of the rest."""
    order = np.argsort(losses)
    if len(losses) <= limit:
        return order
    latest = np.arange(len(losses) - limit // 3, len(losses))
    rows = np.union1d(thinned(order, limit - len(latest)), latest)
    return rows[np.argsort(losses[rows])]
