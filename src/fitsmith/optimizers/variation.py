"""New candidates from old ones: a space-filling start, mutation and crossover."""

import numpy as np

from fitsmith.space import Cube


def spread_out(cube: Cube, candidates: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Orders candidates by how unlike `taken` they are on each axis, as in a Latin hypercube."""
    distances = np.abs(candidates[:, None] - taken)
    crowding = np.where(cube.categorical, distances < 1e-9, np.exp(-distances * (len(taken) + 1)))
    by_axis = np.nansum(crowding, axis=1)
    return candidates[np.argsort(by_axis.sum(axis=1) / np.isfinite(candidates).sum(axis=1).clip(1))]


def mutate(
    cube: Cube,
    rng: np.random.Generator,
    parents: np.ndarray,
    scale: float | np.ndarray,
    rate: float | np.ndarray,
) -> np.ndarray:
    """Moves each active axis with probability `rate`, and at least one in each row.

    A number takes a Gaussian step of `scale`. A category, or a number whose steps are too coarse
    for that, changes with a probability that falls with `scale`.
    """
    draws = np.where(np.isnan(parents), np.inf, rng.random(parents.shape))
    forced = draws == draws.min(axis=1, keepdims=True)
    moves = scale * rng.standard_normal(parents.shape)
    jumps = forced | (rng.random(parents.shape) < scale)
    coarse = np.sign(moves) * np.maximum(np.abs(moves), 1 / cube.sizes)
    moves = np.where(jumps, coarse, moves)
    options = np.where(cube.categorical, cube.sizes, 2).astype(int)
    others = (parents + rng.integers(1, options, parents.shape) / options) % 1
    children = np.where(cube.categorical, np.where(jumps, others, parents), parents + moves)
    return _filled(rng, np.where(forced | (draws < rate), children, parents))


def cross(
    cube: Cube, rng: np.random.Generator, mothers: np.ndarray, fathers: np.ndarray
) -> np.ndarray:
    """Blends numbers (BLX-0.3), and takes each category from either parent."""
    blend = mothers + rng.uniform(-0.3, 1.3, mothers.shape) * (fathers - mothers)
    from_father = np.isnan(mothers) | (np.isfinite(fathers) & (rng.random(mothers.shape) < 0.5))
    return np.where(
        cube.categorical | np.isnan(blend), np.where(from_father, fathers, mothers), blend
    )


def recombine(cube: Cube, ranked: np.ndarray) -> np.ndarray:
    """The mean of these units, weighted by rank as in CMA-ES, with the categories of the first."""
    weights = np.log(len(ranked) + 0.5) - np.log(np.arange(len(ranked)) + 1)
    mean = weights @ np.where(np.isnan(ranked), ranked[0], ranked) / weights.sum()
    return np.where(cube.categorical, ranked[0], mean)


def snap_to_space(cube: Cube, rng: np.random.Generator, units: np.ndarray) -> np.ndarray:
    """The rows that the space allows, snapped to it."""
    return cube.snap(_filled(rng, units))


def _filled(rng: np.random.Generator, units: np.ndarray) -> np.ndarray:
    """Random values where a parameter was inactive, in case it now becomes active."""
    return np.where(np.isnan(units), rng.random(units.shape), units)
