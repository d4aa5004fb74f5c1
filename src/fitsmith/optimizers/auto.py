"""The default: Gaussian processes that take turns on the whole space and on a trust region."""

from functools import cached_property

import numpy as np

from fitsmith.optimizers.gp import GPSearch, ScaledProcess
from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import (
    active_dims,
    model_inputs,
    nominal_axes,
    representative_rows,
)
from fitsmith.optimizers.models.maximise import shortlist, unit_box
from fitsmith.optimizers.surrogate import ELITE, MAX_ROWS
from fitsmith.optimizers.variation import recombine
from fitsmith.runtime.threads import thread_pools_limited

_DESIGN_WIDTH = 0.7  # the share of each axis that startup trials cover
_NEGLIGIBLE_GAIN = 1e-7  # as a share of the spread of the losses
_SMALLEST_RADIUS = 1e-9  # keeps the trust region from collapsing to a point
_BATCH_MODE_FROM = 16  # pending trials
_CYCLE = 4  # turns: one on the whole space, and the rest on the trust region
_LARGEST_BATCH = 32  # so that results are used soon after they arrive


class Auto(GPSearch):
    """Each process warps the losses and has a quadratic trend.

    Of every four trials, one searches the whole space, and three a box around the best point
    that shrinks as trials fill it (after TuRBO; Eriksson et al., 2019). Two of those three use a
    second process, fitted only to nearby trials, which sees detail that the first cannot.

    With many pending trials, a process conditioned on them all would expect no improvement near
    the best point. So each turn then ignores them, and proposes a batch: the minima of functions
    drawn from the process (Thompson sampling; Kandasamy et al., 2018).
    """

    _budget: float | None = None
    _phase_start = 0  # the row at which the search last restarted or took all results back
    _restarted = False  # whether it ignores the rows before that
    _batches = 0

    @cached_property
    def _batch(self) -> list[tuple[np.ndarray, bool]]:
        """Rankings of candidates for the next trials, and whether each may go near pending ones."""
        return []

    @property
    def _n_parallel(self) -> int:
        """How many trials are pending, or 0 if too few for batch mode."""
        return len(self._pending) if len(self._pending) >= _BATCH_MODE_FROM else 0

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
        first_batch = self._n_parallel and not self.history.told and self.trials % 4
        if self.trials >= self.n_startup and not first_batch:
            return draws
        width = _DESIGN_WIDTH if self.trials else 0
        return np.where(self.cube.categorical, draws, 0.5 + (draws - 0.5) * width)

    def _suggest(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        first = self._first_row_in_use(losses)
        in_use = units[first:], losses[first:]
        if not self._n_parallel:
            self._batch.clear()
        with thread_pools_limited():
            if first and len(units) - first < self.n_startup:
                candidates = self._design(np.vstack([units[first:], self.pending]))
            elif self._n_parallel:
                if not self._batch:
                    self._draw_batch(*in_use)
                candidates, may_go_near = self._batch.pop()
                if may_go_near:
                    return candidates
            else:
                model, elite, box = self._fit_for_turn(self.trials, *in_use, self.pending)
                candidates = self._ranked(model.predict, elite, box, self.pending)
        return self._far_from_pending_first(candidates, units, losses)

    def _draw_batch(self, units: np.ndarray, losses: np.ndarray) -> None:
        model, elite, box = self._fit_for_turn(self._batches, units, losses, pending=units[:0])
        ranked = self._ranked(model.predict, elite, box, pending=units[:0])
        candidates = np.vstack([shortlist(self.cube, self.rng, ranked, elite[0], box), elite[0]])
        # Small batches use fresher results, which matters most in the first few rounds of trials.
        size = self._n_parallel // (16 if len(units) < 6 * self._n_parallel else 8)
        for drawn in model.draw(candidates, self.rng, min(size, _LARGEST_BATCH)):
            self._batch.append(
                (candidates[np.argsort(drawn)], model.process is self._local_process)
            )
        if self._batches % _CYCLE == 0:  # the best trials' mean smooths over a rugged function
            best = units[np.argsort(losses)[: max(2, min(self._n_parallel, len(units)) // 6)]]
            self._batch.append((np.vstack([recombine(self.cube, best), ranked]), True))
        self._batches += 1

    def _fit_for_turn(
        self, turn: int, units: np.ndarray, losses: np.ndarray, pending: np.ndarray
    ) -> tuple[ScaledProcess, np.ndarray, np.ndarray]:
        """The fitted process whose turn it is, the trials to search around, and the box."""
        model, rows = ScaledProcess(self._process, self.cube), representative_rows(losses, MAX_ROWS)
        elite, box = units[rows[:ELITE]], unit_box(self.cube)
        if turn % _CYCLE and len(units) > 2 * self._dims + 2:
            best = units[losses.argmin()]
            box, nearest, extent = self._trust_region(units, best)
            if turn % 2:
                origin = model_inputs(self.cube, best) * ~nominal_axes(self.cube)
                zoom = np.where(self.cube.categorical, 1, 1 / min(1, 3 * extent))
                model = ScaledProcess(self._local_process, self.cube, origin, zoom)
                rows, elite = nearest, best[None]
        elif turn % (2 * _CYCLE) == 0 and self.cube.branching.any():
            box = self._rare_branch(units)
        model.fit(units[rows], losses[rows], pending)
        return model, elite, box

    def _trust_region(
        self, units: np.ndarray, best: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The box, the rows of the trials near it, and the distance to the furthest of those."""
        # Longer along the axes that matter less, but only by the root, as length scales are noisy.
        shape = np.sqrt(self._process.length_scales)
        shape /= np.exp(np.log(shape).mean())
        distances = self._distances(units, best, shape)
        count = max(int(4 * self._dims) + 10, int(1.5 * self._n_parallel))
        nearest = np.argsort(distances)[: min(count, MAX_ROWS)]
        radius = distances[nearest[min(int(2 * self._dims), len(nearest) - 1)]]
        radius *= 2 if self._n_parallel else 1  # parallel trials fill the box faster than it moves
        return self._box_around(best, radius * shape), nearest, distances[nearest[-1]]

    def _distances(self, units: np.ndarray, centre: np.ndarray, shape: np.ndarray) -> np.ndarray:
        offsets = model_inputs(self.cube, units) - model_inputs(self.cube, centre)
        offsets = np.where(nominal_axes(self.cube), offsets != 0, offsets)
        return np.sqrt(offsets**2 @ shape**-2 / self._dims) + _SMALLEST_RADIUS

    def _box_around(self, centre: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """It holds the neighbouring steps, and all of any category or inactive parameter."""
        reach = np.maximum(reach, 1.01 / self.cube.sizes)
        box = np.clip([centre - reach, centre + reach], 0, 1)
        return np.where(self.cube.categorical | np.isnan(centre), unit_box(self.cube), box)

    def _rare_branch(self, units: np.ndarray) -> np.ndarray:
        """A box fixed to a rarely tried branch: one bad first trial should not rule it out."""
        axis = self.rng.choice(np.flatnonzero(self.cube.branching))
        size = int(self.cube.sizes[axis])
        options = units[:, axis][np.isfinite(units[:, axis])] * size
        weights = (np.bincount(options.astype(int), minlength=size) + 1.0) ** -2
        box = unit_box(self.cube)
        box[:, axis] = (self.rng.choice(size, p=weights / weights.sum()) + 0.5) / size
        return box

    def _first_row_in_use(self, losses: np.ndarray) -> int:
        """A stalled search restarts without its results. If it stalls again, it uses them all."""
        if self._budget != self.history.budget:
            self._budget, self._phase_start, self._restarted = self.history.budget, 0, False
        patience = int(40 + 10 * self._dims) + 3 * self._n_parallel
        if len(losses) - self._phase_start > patience and not self.noisy:
            in_use = losses[self._phase_start * self._restarted :]
            gain = in_use[:-patience].min() - in_use.min()
            if gain <= _NEGLIGIBLE_GAIN * (np.quantile(in_use, 0.9) - in_use.min()):
                self._phase_start = len(losses) + len(self.pending)
                self._restarted = not self._restarted
        return self._phase_start * self._restarted
