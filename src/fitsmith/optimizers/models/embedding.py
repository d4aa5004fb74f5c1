"""Learns from the losses which options of a category behave alike."""

import numpy as np

from fitsmith.optimizers.models.inputs import model_inputs, nominal_axes
from fitsmith.optimizers.models.parzen import CategoryKernel, flat_kernel
from fitsmith.space import Cube

_DIMENSIONS = 2  # principal components that are kept
_RIDGE = 0.3  # shrinks the effects of options that have few trials
_FLAT_SHARE = 0.2  # of the plain kernel, so that a wrong embedding rules no option out


def learn_embeddings(cube: Cube, units: np.ndarray, losses: np.ndarray) -> dict[int, np.ndarray]:
    """For each category of three or more options, a short vector for each option.

    A ridge regression on the ranks of the losses gives each option an effect and a slope along
    every number, with the other parameters allowed for. The vectors are their principal components.
    """
    nominal = nominal_axes(cube)
    numbers = model_inputs(cube, units)[:, ~nominal]
    profile = np.column_stack([np.ones(len(units)), 0.5 * numbers])
    members = {
        int(axis): np.floor(units[:, [axis]] * cube.sizes[axis]) == np.arange(cube.sizes[axis])
        for axis in np.flatnonzero(nominal)
    }
    matches = sum(units[:, [axis]] == units[:, axis] for axis in members)
    # The features that options share: a constant, and each number and its square on -1 to 1.
    common = np.column_stack([np.full(len(units), 3), 2 * numbers, 4 * numbers**2])
    gram = matches * (profile @ profile.T) + common @ common.T
    ranks = np.searchsorted(np.sort(losses), losses) / len(losses)
    dual = np.linalg.solve(gram + _RIDGE * np.eye(len(units)), ranks - ranks.mean())
    embeddings = {}
    for axis, member in members.items():
        effects = member.T @ (dual[:, None] * profile)
        left, strengths, _ = np.linalg.svd(effects - effects.mean(axis=0), full_matrices=False)
        vectors = (left * strengths)[:, :_DIMENSIONS]
        embeddings[axis] = vectors / (np.sqrt(vectors.var(axis=0).sum()) + 1e-12)
    return embeddings


def embedded_kernel(vectors: np.ndarray) -> CategoryKernel:
    """Moves mostly to options with nearby vectors."""
    flat = flat_kernel(len(vectors))

    def kernel(options: np.ndarray, bandwidth: float) -> np.ndarray:
        offsets = ((vectors[options, None] - vectors) ** 2).sum(axis=2)
        near = np.exp(-offsets / (2 * (0.8 * bandwidth) ** 2))
        near = (1 - _FLAT_SHARE) * near / near.sum(axis=1, keepdims=True)
        return near + _FLAT_SHARE * flat(options, bandwidth)

    return kernel
