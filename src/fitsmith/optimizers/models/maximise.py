"""Maximises an acquisition function over the unit cube."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from fitsmith.optimizers.variation import mutate, snap_to_space
from fitsmith.space import Cube

Score = Callable[[np.ndarray], np.ndarray]

_DRAWS = 100  # candidates in one call of the score, which is vectorised
_REFINED = 2  # candidates that get a local search
_CLIMB_STEPS = 15  # of L-BFGS, which bounds the cost of a proposal
_GRADIENT_STEP = 1e-5  # for finite differences, as a share of the box
_SCATTERED = 150  # extra candidates for Thompson sampling


def rank_candidates(
    cube: Cube,
    rng: np.random.Generator,
    score: Score,
    elite: np.ndarray,
    box: np.ndarray,
    smooth: bool,
) -> np.ndarray:
    """Candidates, best first, from around the `elite` and from all over `box` (lows, highs).

    The best few are refined, along the gradient if the score is `smooth`, and by mutation.
    """
    low, high = box

    def around(centres: np.ndarray, n: int) -> np.ndarray:
        parents = centres[(len(centres) * rng.random(n) ** 2).astype(int)]
        scales = 10 ** rng.uniform(-2, -0.3, (n, 1)) * (high - low)
        return np.clip(mutate(cube, rng, parents, scales, rng.random((n, 1))), low, high)

    anywhere = rng.uniform(low, high, (_DRAWS, cube.dims))
    units = snap_to_space(cube, rng, np.vstack([anywhere, around(elite, 2 * _DRAWS)]))
    if not len(units):
        return units
    scores = score(units)
    for refinement in range(1 if smooth and np.isinf(cube.sizes).all() else 2):
        best = units[np.argsort(-scores)[:_REFINED]]
        climbing = smooth and not refinement
        more = _climb(cube, score, best, low, high) if climbing else around(best, _DRAWS)
        if len(more := snap_to_space(cube, rng, more)):
            units, scores = np.vstack([units, more]), np.append(scores, score(more))
    return units[np.argsort(-scores)]


def shortlist(
    cube: Cube, rng: np.random.Generator, ranked: np.ndarray, best: np.ndarray, box: np.ndarray
) -> np.ndarray:
    """The top of `ranked`, and points at many distances from its first and the `best` trial."""
    centres = np.vstack([ranked[:1], ranked[:1], best])
    scales = 10 ** rng.uniform(-2, -0.5, (_SCATTERED, 1)) * (box[1] - box[0])
    scattered = mutate(cube, rng, rng.choice(centres, _SCATTERED), scales, 1.0)
    return np.vstack([ranked[:_DRAWS], snap_to_space(cube, rng, np.clip(scattered, *box))])


def unit_box(cube: Cube) -> np.ndarray:
    """The lows and highs of the whole cube."""
    return np.outer([0, 1], np.ones(cube.dims))


def _climb(
    cube: Cube, score: Score, starts: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """L-BFGS on the numbers of all starts at once, with one call of `score` for each step."""
    rows, axes = np.nonzero(np.isfinite(starts) & ~cube.categorical & (cube.sizes > 2))
    if not len(rows):
        return starts
    width, reached = (high - low)[axes], starts.copy()

    def cost(position: np.ndarray) -> tuple[float, np.ndarray]:
        reached[rows, axes] = position * width
        nudged = reached[rows]
        nudged[np.arange(len(rows)), axes] += _GRADIENT_STEP * width
        costs = -score(np.vstack([reached, nudged]))
        return costs[: len(starts)].sum(), (costs[len(starts) :] - costs[rows]) / _GRADIENT_STEP

    start, bounds = starts[rows, axes] / width, np.transpose([low[axes], high[axes]] / width)
    options = {"maxfun": _CLIMB_STEPS, "maxls": 6, "ftol": 1e-4}
    result = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    reached[rows, axes] = width * result.x
    return reached
