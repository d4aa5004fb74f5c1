"""Scores candidates by a Gaussian process for each objective and each constraint."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import log_ndtr

from fitsmith.optimizers.gp import ScaledProcess
from fitsmith.optimizers.models.acquisition import log_expected_improvement
from fitsmith.optimizers.models.hypervolume import HypervolumeGain
from fitsmith.optimizers.pareto import non_dominated

_MARGIN = 0.1  # between the front and the reference point, as a share of the losses' range
_MAX_FRONT = 80  # points, which bounds the cost; a larger front is improved a part at a time
_TOURNAMENT = 4  # points of the front; with more, a gap that cannot be filled takes every trial
_TUNED = 3  # at most, processes whose hyperparameters are fitted for one trial
_ALL_TUNED_BELOW = 50  # trials


def feasible_front(losses: np.ndarray, violations: np.ndarray) -> np.ndarray:
    """The rows that are known to be feasible, and that no other such row dominates."""
    rows = np.flatnonzero((violations <= 0).all(axis=1) & ~np.isnan(losses).any(axis=1))
    return rows[non_dominated(losses[rows])]


def isolated_first(rng: np.random.Generator, front: np.ndarray) -> np.ndarray:
    """A random order, led by the least crowded of a few points, so that gaps get filled."""
    order = rng.permutation(len(front))
    scaled = front / np.where(np.ptp(front, axis=0), np.ptp(front, axis=0), 1)
    few = order[:_TOURNAMENT]
    room = np.sort(cdist(scaled[few], scaled), axis=1)[:, :3].sum(axis=1)
    return np.append(few[np.argsort(-room)], order[_TOURNAMENT:])


class OutputModels:
    """The score is the expected gain times the probability that all constraints hold.

    The gain is in hypervolume or, with one objective, in the loss (Gardner et al., 2014).
    `outputs` has a column for each objective, and then one for each constraint.
    """

    def __init__(self, models: Sequence[ScaledProcess], objectives: int, daring: float) -> None:
        """`daring` scales the uncertainty that the hypervolume gain allows for."""
        self._models, self._objectives, self._daring = models, objectives, daring
        self._gain: HypervolumeGain | float | None = None

    def fit(
        self, units: np.ndarray, outputs: np.ndarray, pending: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Returns the outputs that it expects of pending trials, and of pruned ones with gaps."""
        gaps = np.isnan(outputs).any(axis=1)
        tuned = rng.permutation(len(self._models)) < min(self._objectives, _TUNED)
        unknown = np.vstack([units[gaps], pending])
        expected = np.vstack([outputs[gaps], np.full((len(pending), outputs.shape[1]), np.nan)])
        for index, (model, values) in enumerate(zip(self._models, outputs.T, strict=True)):
            known, missing = ~np.isnan(values), np.isnan(expected[:, index])
            tune = len(units) < _ALL_TUNED_BELOW or tuned[index]
            model.fit(units[known], values[known], unknown[missing], tune)
            if missing.any():
                mean = model.predict(unknown[missing])[0]
                expected[missing, index] = model.process.unwarped(mean)
        return expected

    def aim_beyond(
        self, front: np.ndarray, centre: np.ndarray, losses: np.ndarray, wide: bool
    ) -> None:
        """Sets the `front` to improve on. Of a large one, only the part near `centre` counts.

        The reference point lies beyond all `losses` if `wide`, which favours the front's ends.
        """
        if not len(front):
            return
        warps = [model.process.warped for model in self._models[: self._objectives]]
        if self._objectives == 1:
            self._gain = warps[0](front.min(axis=0))[0]
            return
        lowest, highest = front.min(axis=0), front.max(axis=0)
        worst = np.fmax(np.nanmax(losses, axis=0), highest)
        typical = np.nanmedian(losses, axis=0)
        highest = worst if wide else np.where(highest > lowest, highest, np.fmax(typical, highest))
        span = np.where(highest > lowest, highest - lowest, np.abs(highest) + 1e-9)
        reference = highest + _MARGIN * span
        whole = len(front) <= _MAX_FRONT
        if not whole:
            front = front[np.argsort((((front - centre) / span) ** 2).sum(axis=1))[:_MAX_FRONT]]
            reference = np.minimum(reference, front.max(axis=0) + 1e-3 * span)
        self._gain = HypervolumeGain(front, reference, warps, whole)

    def score(self, units: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(units))
        for model in self._models[self._objectives :]:
            mean, deviation = model.predict(units)
            scores += log_ndtr((model.process.warped(np.zeros(1)) - mean) / deviation)
        if self._gain is None:  # nothing is feasible yet
            return scores
        predictions = [model.predict(units) for model in self._models[: self._objectives]]
        if isinstance(self._gain, HypervolumeGain):
            return scores + self._gain.log_expected([(m, d * self._daring) for m, d in predictions])
        return scores + log_expected_improvement(*predictions[0], self._gain)
