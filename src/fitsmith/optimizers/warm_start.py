"""What an earlier study says about where to begin."""

import numpy as np

from fitsmith.optimizers.pareto import ranking
from fitsmith.space import Cube

_STARTS = 3  # earlier configs that are tried first
_CONSIDERED = 500  # ranking several objectives is quadratic in the trials
_APART = 0.15  # of an axis: a converged study's best trials are all one config, in effect


def starting_rows(cube: Cube, units: np.ndarray, losses: np.ndarray) -> list[int]:
    """The best row, and the next best of the better half that are unlike those before them."""
    if losses.shape[1] == 1:
        order = np.argsort(losses[:, 0], kind="stable")
    else:
        order = ranking(losses[-_CONSIDERED:]) + max(0, len(losses) - _CONSIDERED)
    order = order[: len(order) // 2 + 1]
    chosen: list[int] = []
    known = np.nan_to_num(units, nan=-1)
    apart = np.where(cube.categorical, 0, _APART)
    while len(order) and len(chosen) < _STARTS * losses.shape[1]:
        chosen.append(int(order[0]))
        order = order[(np.abs(known[order] - known[order[0]]) > apart).any(axis=1)]
    return chosen
