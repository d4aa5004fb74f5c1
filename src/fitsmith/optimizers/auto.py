"""The default: Gaussian processes that take turns on the whole space and on a trust region."""

from functools import cached_property

import numpy as np

from fitsmith.optimizers.gp import GPSearch, Lens
from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.inputs import (
    active_dims,
    model_inputs,
    nominal_axes,
    representative_rows,
)
from fitsmith.optimizers.models.maximise import shortlist, whole
from fitsmith.optimizers.surrogate import ELITE, MAX_ROWS
from fitsmith.optimizers.variation import recombine
from fitsmith.runtime.threads import thread_pools_limited

_DESIGN_WIDTH = 0.7
_NEGLIGIBLE_GAIN = 1e-7  # as a share of the spread of the losses
_SMALLEST_RADIUS = 1e-9
_CROWD = 16  # pending trials
_LARGEST_BATCH = 32


class Auto(GPSearch):
    """Each process warps the losses and has a quadratic trend.

    Of every four trials, one searches the whole space, and three a box around the best point
    that shrinks as trials fill it (after TuRBO; Eriksson et al., 2019). Two of those three use a
    second process, fitted only to nearby trials, which sees detail that the first cannot.

    Among a crowd of pending trials, a process that believed them all would see nothing left to
    gain near the best point. So each turn then ignores them, and proposes a batch: the lowest
    points of functions drawn from the process (Thompson sampling; Kandasamy et al., 2018).
    """

    _budget: float | None = None
    _phase_start = 0  # the row at which the search last changed course
    _afresh = False  # whether it ignores the rows before that
    _batches = 0

    @cached_property
    def _batch(self) -> list[tuple[np.ndarray, bool]]:
        """Rankings of candidates for the next trials, and whether each may go near pending ones."""
        return []

    @property
    def _crowd(self) -> int:
        """How many trials are pending, if they are many."""
        return len(self._pending) if len(self._pending) >= _CROWD else 0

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
        first_wave = self._crowd and not self.history.told and self.trials % 4
        if self.trials >= self.n_startup and not first_wave:
            return draws
        width = _DESIGN_WIDTH if self.trials else 0
        return np.where(self.cube.categorical, draws, 0.5 + (draws - 0.5) * width)

    def _suggest(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        first = self._first_row_in_use(losses)
        in_use = units[first:], losses[first:]
        if not self._crowd:
            self._batch.clear()
        with thread_pools_limited():
            if first and len(units) - first < self.n_startup:
                candidates = self._design(np.vstack([units[first:], self.pending]))
            elif self._crowd:
                if not self._batch:
                    self._draw_batch(*in_use)
                candidates, may_go_near = self._batch.pop()
                if may_go_near:
                    return candidates
            else:
                lens, elite, box = self._take_turn(self.trials, *in_use, self.pending)
                candidates = self._ranked(lens.predict, elite, box, self.pending)
        return self._clear_of_pending_first(candidates, units, losses)

    def _draw_batch(self, units: np.ndarray, losses: np.ndarray) -> None:
        lens, elite, box = self._take_turn(self._batches, units, losses, pending=units[:0])
        ranked = self._ranked(lens.predict, elite, box, pending=units[:0])
        candidates = np.vstack([shortlist(self.cube, self.rng, ranked, elite[0], box), elite[0]])
        # Small batches use fresher results, which matters most in the first few waves of trials.
        size = self._crowd // (16 if len(units) < 6 * self._crowd else 8)
        for drawn in lens.draw(candidates, self.rng, min(size, _LARGEST_BATCH)):
            self._batch.append((candidates[np.argsort(drawn)], lens.process is self._local_process))
        if self._batches % 4 == 0:  # the middle of the leaders sees through a rugged function
            leaders = units[np.argsort(losses)[: max(2, min(self._crowd, len(units)) // 6)]]
            self._batch.append((np.vstack([recombine(self.cube, leaders), ranked]), True))
        self._batches += 1

    def _take_turn(
        self, turn: int, units: np.ndarray, losses: np.ndarray, pending: np.ndarray
    ) -> tuple[Lens, np.ndarray, np.ndarray]:
        """The fitted process whose turn it is, the trials to search around, and the box."""
        lens, rows = Lens(self._process, self.cube), representative_rows(losses, MAX_ROWS)
        elite, box = units[rows[:ELITE]], whole(self.cube)
        if turn % 4 and len(units) > 2 * self._dims + 2:
            best = units[losses.argmin()]
            box, nearest, extent = self._trust_region(units, best)
            if turn % 2:
                origin = model_inputs(self.cube, best) * ~nominal_axes(self.cube)
                zoom = np.where(self.cube.categorical, 1, 1 / min(1, 3 * extent))
                lens = Lens(self._local_process, self.cube, origin, zoom)
                rows, elite = nearest, best[None]
        elif turn % 8 == 0 and self.cube.branching.any():
            box = self._neglected_branch(units)
        lens.fit(units[rows], losses[rows], pending)
        return lens, elite, box

    def _trust_region(
        self, units: np.ndarray, best: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The box, the rows of the trials near it, and the distance to the furthest of those."""
        # Longer along the axes that matter less, but only by the root, as length scales are unsure.
        shape = np.sqrt(self._process.length_scales)
        shape /= np.exp(np.log(shape).mean())
        distances = self._distances(units, best, shape)
        count = max(int(4 * self._dims) + 10, int(1.5 * self._crowd))
        nearest = np.argsort(distances)[: min(count, MAX_ROWS)]
        radius = distances[nearest[min(int(2 * self._dims), len(nearest) - 1)]]
        radius *= 2 if self._crowd else 1  # a crowd fills the box long before it has to move
        return self._box_around(best, radius * shape), nearest, distances[nearest[-1]]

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
        patience = int(40 + 10 * self._dims) + 3 * self._crowd
        if len(losses) - self._phase_start > patience and not self.noisy:
            in_use = losses[self._phase_start * self._afresh :]
            gain = in_use[:-patience].min() - in_use.min()
            if gain <= _NEGLIGIBLE_GAIN * (np.quantile(in_use, 0.9) - in_use.min()):
                self._phase_start = len(losses) + len(self.pending)
                self._afresh = not self._afresh
        return self._phase_start * self._afresh
