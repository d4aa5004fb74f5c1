"""The ask/tell optimiser over the pipelines of a factorisation."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fitsmith.meta.factorisation import Factorisation
from fitsmith.meta.posterior import is_informative
from fitsmith.optimizers import Optimizer
from fitsmith.space import Choice, SpaceSpec

_START_RESULTS = 3  # two errors set only a mean and a scale


class FactorisationSearch(Optimizer):
    """An optimiser that chooses among the pipelines of a `Factorisation`.

    It starts with what did best on similar data sets, then goes by expected improvement.

    Parameters
    ----------
    space : dict or Space
        One `Choice`, with an option for each of the model's pipelines, in order.
    seed : int or None, default=None
        The random seed.
    model : Factorisation
        The fitted factorisation.
    meta_features : array-like of shape (n_features,) or None, default=None
        The new data set's meta-features.
    per_second : bool, default=True
        Whether to rank pipelines by gain per expected second, if the model knows run times.
    exclude : array-like of int, default=()
        The pipelines not to propose.

    Attributes
    ----------
    excluded : ndarray of bool
        A mask of those pipelines, which may be changed between calls of `ask`.
    """

    def __init__(
        self,
        space: SpaceSpec,
        seed: int | None = None,
        *,
        model: Factorisation,
        meta_features: ArrayLike | None = None,
        per_second: bool = True,
        exclude: ArrayLike = (),
    ) -> None:
        super().__init__(space, seed)
        parameters = [column.parameter for column in self.space.columns]
        if [isinstance(p, Choice) and p.size for p in parameters] != [model.n_pipelines]:
            got = {column.name: column.parameter.size for column in self.space.columns}
            raise ValueError(
                f"space must be one Choice of the model's {model.n_pipelines} pipelines, "
                f"got parameters of these sizes: {got}"
            )
        self.model = model
        self.excluded = model.mask("exclude", exclude)
        self._per_second = per_second and model.log_seconds is not None
        self._weights = model.neighbour_weights(meta_features)
        self._tried = np.zeros(model.n_pipelines, dtype=bool)
        self._seconds = np.full(model.n_pipelines, np.nan)

    def ask(self) -> np.ndarray | None:
        """Propose a pipeline.

        Returns
        -------
        ndarray of shape (1,) or None
            Its row, or None if all are tried, pending or excluded.
        """
        return super().ask() if self._open().any() else None

    def reserve(self, point: np.ndarray) -> None:
        """Mark as pending a pipeline that was chosen elsewhere.

        Parameters
        ----------
        point : ndarray of shape (1,)
            The pipeline's row.
        """
        self._pipeline(point)
        super().reserve(point)

    def tell(
        self, point: np.ndarray, loss: ArrayLike, budget: float | None = None, **details: Any
    ) -> None:
        """Record a pipeline's error.

        Parameters
        ----------
        point : ndarray of shape (1,)
            The pipeline's row.
        loss : float
            Its error, or NaN if it failed.
        budget : float or None, default=None
            With a fidelity, the budget that it was measured on.
        **details
            The other arguments of `Optimizer.tell`.
        """
        pipeline = self._pipeline(point)
        super().tell(point, loss, budget, **details)
        self._tried[pipeline] = True

    def tell_seconds(self, point: np.ndarray, seconds: float) -> None:
        """Record a pipeline's run time, which sharpens the times expected of the others.

        Parameters
        ----------
        point : ndarray of shape (1,)
            The pipeline's row.
        seconds : float
            How long it took.
        """
        if not 0 <= seconds < math.inf:
            raise ValueError(f"seconds must be finite and at least 0, got {seconds!r}")
        self._seconds[self._pipeline(point)] = seconds

    def expected_seconds(self) -> np.ndarray:
        """Predict run times, from those on similar data sets and those told so far.

        Returns
        -------
        ndarray of shape (n_pipelines,)
            The seconds.
        """
        return self.model.expected_seconds(self._seconds, self._weights)

    def _propose(self) -> np.ndarray:
        errors, pending = self._errors(), self._pipelines(self.pending)
        candidates = np.flatnonzero(self._open())
        chosen = np.append(np.flatnonzero(self._tried), pending)
        gains = _relative(self._start_gains(chosen)[candidates])
        results = np.isfinite(errors).sum()
        if results >= _START_RESULTS and is_informative(errors):
            # So few results can mislead the posterior, so the start fades rather than stops.
            gains *= (_START_RESULTS / results) ** 2
            posterior = self.model.posterior(errors, self._weights, pending)
            gains += _relative(posterior.expected_improvement()[candidates])
        if self._per_second:
            gains /= self.expected_seconds()[candidates]
        # Once nothing promises a gain, the pipelines that are best on average go first.
        best = candidates[np.lexsort((self.model.average[candidates], -gains))[0]]
        return self.cube.units(np.array([[best]]))

    def _start_gains(self, chosen: np.ndarray) -> np.ndarray:
        """How far each pipeline would lower the neighbours' regret, beside those `chosen`."""
        regrets = self.model.regrets
        return np.maximum(regrets[chosen].min(axis=0, initial=1) - regrets, 0) @ self._weights

    def _errors(self) -> np.ndarray:
        """Each pipeline's mean loss: NaN if it has no result, inf if it has only failed."""
        units, losses = self.history.results()
        pipelines, succeeded = self._pipelines(units), ~np.isnan(losses)
        errors = np.full(self.model.n_pipelines, np.nan)
        errors[pipelines] = np.inf
        counts = np.bincount(pipelines[succeeded], minlength=len(errors))
        totals = np.bincount(pipelines[succeeded], losses[succeeded], len(errors))
        return np.divide(totals, counts, out=errors, where=counts > 0)

    def _open(self) -> np.ndarray:
        closed = np.logical_or(self._tried, self.excluded)
        closed[self._pipelines(self.pending)] = True
        return ~closed

    def _pipelines(self, units: np.ndarray) -> np.ndarray:
        """Each option owns an equal stretch of the cube's one axis."""
        return (units[:, 0] * self.model.n_pipelines).astype(int)

    def _pipeline(self, point: np.ndarray) -> int:
        last = self.model.n_pipelines - 1
        if np.shape(point) != (1,) or not 0 <= point[0] <= last or point[0] % 1:
            raise ValueError(f"A point must hold one pipeline from 0 to {last}, got {point!r}")
        return int(point[0])


def _relative(gains: np.ndarray) -> np.ndarray:
    return gains / (gains.max() or 1.0)
