"""The default: Gaussian processes that take turns on the whole space and on a trust region."""

from functools import cached_property

import numpy as np

from fitsmith.optimizers.gp import GPSearch
from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import active_dims, model_inputs, nominal_axes
from fitsmith.optimizers.models.maximise import whole
from fitsmith.optimizers.surrogate import MAX_ROWS

_DESIGN_WIDTH = 0.7
_NEGLIGIBLE_GAIN = 1e-7  # as a share of the spread of the losses
_SMALLEST_RADIUS = 1e-9


class Auto(GPSearch):
    """Each process warps the losses and has a quadratic trend.

    Of every four trials, one searches the whole space, and three a box around the best point
    that shrinks as trials fill it (after TuRBO; Eriksson et al., 2019). Two of those three use a
    second process, fitted only to nearby trials, which sees detail that the first cannot.
    """

    _budget: float | None = None
    _phase_start = 0  # the row at which the search last changed course
    _afresh = False  # whether it ignores the rows before that

    @cached_property
    def _dims(self) -> float:
        return active_dims(self.cube)

    @cached_property
    def _local_process(self) -> GaussianProcess:
        return self._new_process()

    def _new_process(self) -> GaussianProcess:
        return GaussianProcess(nominal_axes(self.cube), self._dims, trend=True, warp=True)

    def _default_startup(self) -> int:
        options = self.cube.sizes[self.cube.categorical].max(initial=0)
        return int(np.clip(max(2 + self.cube.dims // 2, options), 4, 16))

    def _design_draws(self, n: int) -> np.ndarray:
        """The centre first, then points clear of the edges, where optima rarely lie."""
        draws = super()._design_draws(n)
        if self.trials >= self.n_startup:
            return draws
        width = _DESIGN_WIDTH if self.trials else 0
        return np.where(self.cube.categorical, draws, 0.5 + (draws - 0.5) * width)

    def _search(
        self, units: np.ndarray, losses: np.ndarray, box: np.ndarray | None = None
    ) -> np.ndarray:
        first = self._first_row_in_use(losses)
        units, losses = units[first:], losses[first:]
        if first and len(units) < self.n_startup:
            return self._design(np.vstack([units, self.pending]))
        turn = self.trials % 4
        if turn == 0 or len(units) <= 2 * self._dims + 2:
            exploring = self.trials % 8 == 0 and self.cube.branching.any()
            return super()._search(
                units, losses, self._neglected_branch(units) if exploring else None
            )

        best = units[losses.argmin()]
        # Longer along the axes that matter less, but only by the root, as length scales are unsure.
        shape = np.sqrt(self._process.length_scales)
        shape /= np.exp(np.log(shape).mean())
        distances = self._distances(units, best, shape)
        nearest = np.argsort(distances)[: min(int(4 * self._dims) + 10, MAX_ROWS)]
        radius = distances[nearest[min(int(2 * self._dims), len(nearest) - 1)]]
        box = self._box_around(best, radius * shape)
        if turn == 2:
            return super()._search(units, losses, box)
        origin = model_inputs(self.cube, best) * ~nominal_axes(self.cube)
        zoom = np.where(self.cube.categorical, 1, 1 / min(1, 3 * distances[nearest[-1]]))
        predict = self._fit_process(
            self._local_process, units[nearest], losses[nearest], origin, zoom
        )
        return self._ranked(predict, best[None], box)

    def _distances(self, units: np.ndarray, centre: np.ndarray, shape: np.ndarray) -> np.ndarray:
        gaps = model_inputs(self.cube, units) - model_inputs(self.cube, centre)
        gaps = np.where(nominal_axes(self.cube), gaps != 0, gaps)
        return np.sqrt(gaps**2 @ shape**-2 / self._dims) + _SMALLEST_RADIUS

    def _box_around(self, centre: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """It holds the neighbouring steps, and all of any category or inactive parameter."""
        reach = np.maximum(reach, 1.01 / self.cube.sizes)
        box = np.clip([centre - reach, centre + reach], 0, 1)
        return np.where(self.cube.categorical | np.isnan(centre), whole(self.cube), box)

    def _neglected_branch(self, units: np.ndarray) -> np.ndarray:
        """A box held to a rarely tried branch: one bad first trial should not rule it out."""
        axis = self.rng.choice(np.flatnonzero(self.cube.branching))
        size = int(self.cube.sizes[axis])
        options = units[:, axis][np.isfinite(units[:, axis])] * size
        neglect = (np.bincount(options.astype(int), minlength=size) + 1.0) ** -2
        box = whole(self.cube)
        box[:, axis] = (self.rng.choice(size, p=neglect / neglect.sum()) + 0.5) / size
        return box

    def _first_row_in_use(self, losses: np.ndarray) -> int:
        """A search that stalls starts afresh; when that stalls too, it recalls all that it knew."""
        if self._budget != self.history.budget:
            self._budget, self._phase_start, self._afresh = self.history.budget, 0, False
        patience = int(40 + 10 * self._dims)
        if len(losses) - self._phase_start > patience and not self.noisy:
            in_use = losses[self._phase_start * self._afresh :]
            gain = in_use[:-patience].min() - in_use.min()
            if gain <= _NEGLIGIBLE_GAIN * (np.quantile(in_use, 0.9) - in_use.min()):
                self._phase_start = len(losses) + len(self.pending)
                self._afresh = not self._afresh
        return self._phase_start * self._afresh
