"""The base of the optimisers that rank candidates by a model of the loss."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from fitsmith.optimizers.guided import GuidedOptimizer
from fitsmith.optimizers.models.acquisition import acquisition_named
from fitsmith.optimizers.models.inputs import model_inputs, representative_rows
from fitsmith.optimizers.models.maximise import rank_candidates, unit_box
from fitsmith.runtime.threads import thread_pools_limited
from fitsmith.space import SpaceSpec

MAX_ROWS = 150  # a Gaussian process is cubic in its rows
ELITE = 5  # best trials, around which candidates are drawn

# From units to the mean and deviation of their loss, on any increasing scale.
Predict = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class SurrogateOptimizer(GuidedOptimizer):
    """Fits a model, then maximises an acquisition function of its predictions."""

    _smooth = False  # whether the model has a gradient to follow

    def __init__(
        self,
        space: SpaceSpec,
        seed: int | None = None,
        noisy: bool = False,
        *,
        n_startup: int | None = None,
        acquisition: str = "ei",
    ) -> None:
        super().__init__(space, seed, noisy, n_startup=n_startup)
        self._acquisition = acquisition_named(acquisition)

    @abstractmethod
    def _fit(self, units: np.ndarray, losses: np.ndarray) -> Predict:
        """A model of the losses that allows for the pending points."""

    def _suggest(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        with thread_pools_limited():
            candidates = self._search(units, losses)
        return self._far_from_pending_first(candidates, units, losses)

    def _far_from_pending_first(
        self, candidates: np.ndarray, units: np.ndarray, losses: np.ndarray
    ) -> np.ndarray:
        """A confident model would send every worker to its predicted optimum.

        So a candidate goes last if it lies within half the distance from a pending point to that
        point's nearest result.
        """
        if not self._pending:
            return candidates
        known = units[representative_rows(losses, MAX_ROWS)]
        new, pending, old = (model_inputs(self.cube, u) for u in (candidates, self.pending, known))
        radii = cdist(pending, old).min(axis=1) / 2
        return candidates[np.argsort((cdist(new, pending) < radii).any(axis=1), kind="stable")]

    def _search(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        rows = representative_rows(losses, MAX_ROWS)
        predict = self._fit(units[rows], losses[rows])
        return self._ranked(predict, units[rows[:ELITE]], unit_box(self.cube), self.pending)

    def _ranked(
        self, predict: Predict, elite: np.ndarray, box: np.ndarray, pending: np.ndarray
    ) -> np.ndarray:
        # The model's view of the best loss, since the lowest one seen may be noise.
        best = predict(np.vstack([elite, pending]))[0].min()

        def score(candidates: np.ndarray) -> np.ndarray:
            return self._acquisition(*predict(candidates), best)

        return rank_candidates(self.cube, self.rng, score, elite, box, self._smooth)
