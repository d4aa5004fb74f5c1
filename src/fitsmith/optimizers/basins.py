"""Finds the basins among the trials, whether refining each still pays, and new ground."""

from typing import NamedTuple

import numpy as np

from fitsmith.optimizers.models.inputs import distances_between
from fitsmith.optimizers.surrogate import MAX_ROWS
from fitsmith.space import Cube

# Distances are root mean squares over the active axes, in shares of an axis.
BASIN_RADIUS = 0.07  # trials within this distance of a better one belong to its basin
NEAR_REPEAT = 0.007  # trials this close are the same config to most users
_NEGLIGIBLE = 1e-3  # a gain, as a share of the lead over good trials outside the best basin
_CATCHING_UP = 0.2  # of its gap to the best trial, which a basin must keep closing
_ROUNDS = 2  # of parallel trials, which add to the patience as they learn nothing from each other
_UNRELATED = 0.3  # a rank correlation that chance rarely exceeds, and a real trend nearly always
_ENOUGH_TRIALS = 25  # for that to hold
_LATEST, _BEST = 250, 50  # the trials that are looked at, which bounds the cost


class Basin(NamedTuple):
    row: int
    """Its best trial."""
    reach: float
    """Half the distance to the nearest better trial."""


class Basins(NamedTuple):
    stalled: list[int]
    """The best row of each stalled basin that is better than `open`."""
    open: Basin | None
    """The best basin that has not stalled."""


def find_basins(
    cube: Cube, units: np.ndarray, losses: np.ndarray, pending: np.ndarray, dims: float
) -> Basins:
    """A trial with no better one nearby heads a basin (Rinnooy Kan and Timmer, 1987).

    It has stalled if the latest trials in it gained little. Near repeats get less patience, since
    what they gain is often noise.
    """
    order = np.argsort(losses, kind="stable")
    rows = order[(order >= len(order) - _LATEST) | (np.arange(len(order)) < _BEST)]
    distances = distances_between(cube, units[rows], units[rows], dims)
    to_better = np.where(np.tri(len(rows), k=-1, dtype=bool), distances, np.inf).min(axis=1)
    best, outside = losses[rows[0]], losses[rows[distances[0] > BASIN_RADIUS]]
    lead = outside[len(outside) // 10] - best if len(outside) else np.ptp(losses)
    patience = {BASIN_RADIUS: int(3 * dims) + 4, NEAR_REPEAT: int(dims) + 2}

    def has_stalled(head: int) -> bool:
        waiting = distances_between(cube, units[rows[[head]]], pending, dims) <= NEAR_REPEAT
        if waiting.sum() > patience[NEAR_REPEAT] + len(pending) / 6:
            return True
        loss = losses[rows[head]]
        enough = _NEGLIGIBLE * lead + _CATCHING_UP * (loss - best)
        for radius, latest in patience.items():
            latest = latest // (2 if head else 1) + _ROUNDS * len(pending)
            earlier = np.sort(rows[distances[head] <= radius])[:-latest]
            if len(earlier) and losses[earlier].min() - loss <= enough:
                return True
        return False

    stalled: list[int] = []
    for head in np.flatnonzero(to_better > BASIN_RADIUS).tolist():
        if not has_stalled(head):
            return Basins(stalled, Basin(int(rows[head]), to_better[head] / 2))
        stalled.append(int(rows[head]))
    return Basins(stalled, None)


def looks_like_noise(cube: Cube, units: np.ndarray, losses: np.ndarray, dims: float) -> bool:
    """Whether losses follow neither their nearest neighbours' nor the distance to the best."""
    best, units, losses = units[[losses.argmin()]], units[-_LATEST:], losses[-_LATEST:]
    to_best = distances_between(cube, best, units, dims)[0]
    apart = to_best > NEAR_REPEAT
    if apart.sum() < _ENOUGH_TRIALS or len(np.unique(losses)) < len(losses) / 2:  # or a plateau
        return False
    distances = distances_between(cube, units[apart], units[apart], dims)
    nearest = np.where(distances > NEAR_REPEAT, distances, np.inf).argmin(axis=1)
    columns = np.array([losses[apart], losses[apart][nearest], to_best[apart]])
    ranks = columns.argsort(axis=1).argsort(axis=1)
    return bool(np.asarray(np.corrcoef(ranks))[0, 1:].max() < _UNRELATED)


def new_ground_first(
    cube: Cube, ranked: np.ndarray, units: np.ndarray, stalled: list[int], dims: float
) -> np.ndarray:
    """Once a basin has stalled, candidates deep in it go last, as do near repeats of any trial."""
    if not stalled:
        return ranked
    to_trials = distances_between(cube, ranked, units[-MAX_ROWS:], dims).min(axis=1)
    to_stalled = distances_between(cube, ranked, units[stalled], dims).min(axis=1)
    old = (to_trials < NEAR_REPEAT) | (to_stalled < BASIN_RADIUS / 2)
    return ranked[np.argsort(old, kind="stable")]


def emptiest_first(cube: Cube, draws: np.ndarray, taken: np.ndarray, dims: float) -> np.ndarray:
    """`draws`, the furthest from any trial first."""
    room = distances_between(cube, draws, taken, dims).min(axis=1)
    # Edges count too, or the corners would always look emptiest.
    numbers = np.where(cube.categorical, np.nan, draws)
    to_edge = np.fmin.reduce(np.minimum(numbers, 1 - numbers), axis=1, initial=1)
    return draws[np.argsort(-np.minimum(room, 4 * to_edge))]
