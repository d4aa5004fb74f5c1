"""The default: Gaussian processes that take turns on the whole space and on a trust region."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from fitsmith.optimizers.basins import (
    NEAR_REPEAT,
    Basins,
    emptiest_first,
    find_basins,
    looks_like_noise,
    new_ground_first,
)
from fitsmith.optimizers.gp import GPSearch, ScaledProcess
from fitsmith.optimizers.models.gaussian_process import GaussianProcess
from fitsmith.optimizers.models.hint import Hint
from fitsmith.optimizers.models.inputs import active_dims, distances_between, nominal_axes
from fitsmith.optimizers.models.maximise import rank_candidates, shortlist
from fitsmith.optimizers.output_models import OutputModels, feasible_front, isolated_first
from fitsmith.optimizers.surrogate import MAX_ROWS
from fitsmith.optimizers.trust_region import Region, TrustRegion, rare_branch, whole_space
from fitsmith.optimizers.variation import mutate, recombine
from fitsmith.runtime.thinning import thinned
from fitsmith.runtime.threads import thread_pools_limited

_DESIGN_WIDTH = 0.7  # the share of each axis that startup trials cover
_BATCH_MODE_FROM = 16  # pending trials
_LARGEST_BATCH = 32  # so that results are used soon after they arrive
_CYCLE = 4  # turns: one on the whole space, and the rest on the trust region
# The turns once the best basin has stalled: see `_region_once_stalled`.
_ONCE_STALLED = ("space", "polish", "around", "next", "gap", "next", "around", "next")
_AROUND = 0.15  # the radius of a search around a stalled basin
_PROBE_EVERY = 3  # trials, on a landscape that looks like noise
_PROBE_STEP = 5e-4  # of an axis
_NOISY_RADIUS = 0.08  # the least, as trials that are closer differ mostly by noise
_CAUTIOUS = 0.3  # scales uncertainty on every other turn, which else draws trials off the front
_GAP_DRAWS = 64  # random candidates, of which the most isolated is tried
_MAX_ROWS_EACH = 100  # for each process, when there are several
_PENDING_EACH = 64  # likewise


class Auto(GPSearch):
    """Each process warps the losses and has a quadratic trend.

    Of every four trials, one searches the whole space, and three a trust region around the best
    point. Once that basin has stalled, most trials go to the next best basin and to new ground.

    With many pending trials, a process conditioned on them all would expect no improvement near
    the best point. So each turn then ignores them, and proposes a batch: the minima of functions
    drawn from the process (Thompson sampling; Kandasamy et al., 2018).
    """

    _batches = 0

    @cached_property
    def _batch(self) -> list[tuple[np.ndarray, bool]]:
        """Rankings of candidates for the next trials, and whether each may go near pending ones."""
        return []

    @cached_property
    def _processes(self) -> dict[tuple[int, bool], GaussianProcess]:
        """By output, and by whether they are local. Each fit starts from the last."""
        return {}

    @cached_property
    def _hint(self) -> Hint | None:
        return self._earlier and Hint(self.cube, *self._earlier)

    @property
    def _n_parallel(self) -> int:
        """How many trials are pending, or 0 if too few for batch mode."""
        return len(self._pending) if len(self._pending) >= _BATCH_MODE_FROM else 0

    @cached_property
    def _dims(self) -> float:
        return active_dims(self.cube)

    def _default_startup(self) -> int:
        options = self.cube.sizes[self.cube.categorical].max(initial=0)
        return int(np.clip(max(2 + self.cube.dims // 2, options), 4, 16))

    def _design_draws(self, n: int) -> np.ndarray:
        """The centre first, then points clear of the edges, where optima rarely lie."""
        draws = super()._design_draws(n)
        designed = self._designed
        first_batch = self._n_parallel and not self.history.told and designed % 4
        if designed >= self.n_startup and not first_batch:
            return draws
        width = _DESIGN_WIDTH if designed else 0
        return np.where(self.cube.categorical, draws, 0.5 + (draws - 0.5) * width)

    def _suggest(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        with thread_pools_limited():
            if not self.history.table.is_scalar:
                candidates = self._for_several_outputs(units, losses)
            elif self._n_parallel:
                if not self._batch:
                    self._draw_batch(units, losses)
                candidates, may_go_near = self._batch.pop()
                if may_go_near:
                    return candidates
            else:
                self._batch.clear()
                candidates = self._for_one_loss(units, losses)
            return self._far_from_pending_first(candidates, units, losses)

    def _for_one_loss(self, units: np.ndarray, losses: np.ndarray) -> np.ndarray:
        may_probe = self.trials % _PROBE_EVERY == 0 and not self.noisy
        if may_probe and looks_like_noise(self.cube, units, losses, self._dims):
            # A function that is too rugged to model may still be smooth at a tiny scale.
            return mutate(self.cube, self.rng, units[[losses.argmin()] * 4], _PROBE_STEP, 1.0)
        region, stalled = self._region(self.trials, units, losses)
        if region is None:
            return self._in_gaps(units)
        model = self._model(region)
        model.fit(units[region.rows], losses[region.rows], self.pending)
        ranked = self._ranked(model.predict, units[region.elite], region.box, self.pending)
        return new_ground_first(self.cube, ranked, units, stalled, self._dims)

    def _draw_batch(self, units: np.ndarray, losses: np.ndarray) -> None:
        region, stalled = self._region(self._batches, units, losses)
        if region is None:
            self._batch.append((self._in_gaps(units), False))
            self._batches += 1
            return
        model, elite, box = self._model(region), units[region.elite], region.box
        model.fit(units[region.rows], losses[region.rows], pending=units[:0])
        ranked = self._ranked(model.predict, elite, box, pending=units[:0])
        candidates = np.vstack([shortlist(self.cube, self.rng, ranked, elite[0], box), elite[0]])
        # Small batches use fresher results, which matters most in the first few rounds of trials.
        size = self._n_parallel // (16 if len(units) < 6 * self._n_parallel else 8)
        refining = region.local and region.elite[0] == losses.argmin()
        for drawn in model.draw(candidates, self.rng, min(size, _LARGEST_BATCH)):
            by_draw = candidates[np.argsort(drawn)]
            by_draw = new_ground_first(self.cube, by_draw, units, stalled, self._dims)
            self._batch.append((by_draw, refining))
        if self._batches % _CYCLE == 0:  # the best trials' mean smooths over a rugged function
            best = units[np.argsort(losses)[: max(2, min(self._n_parallel, len(units)) // 6)]]
            self._batch.append((np.vstack([recombine(self.cube, best), ranked]), True))
        self._batches += 1

    def _for_several_outputs(self, units: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        table, turn = self.history.table, self.trials
        known = ~np.isnan(table.losses).all(axis=1)
        losses, violations = table.losses[known], table.violations[known]
        objectives, front = losses.shape[1], feasible_front(losses, violations)
        stalled: list[int] = []
        if objectives > 1 and len(front):
            front = front[isolated_first(self.rng, losses[front])]
            region: Region | None = self._region_on_front(turn, units, ranks, front)
        else:
            region, stalled = self._region(turn, units, ranks)
            if region and len(front) and (violations[region.elite[0]] <= 0).all():
                front = region.elite[:1]
        outputs = np.hstack([losses, violations])
        if region is None or (~np.isnan(outputs[region.rows])).sum(axis=0).min() < 2:
            return self._in_gaps(units)
        each = [self._model(region, output) for output in range(outputs.shape[1])]
        models = OutputModels(each, objectives, daring=_CAUTIOUS if turn % 2 else 1)
        rows, pending = region.rows, self.pending[-_PENDING_EACH:]
        reached = np.vstack(
            [outputs[front], models.fit(units[rows], outputs[rows], pending, self.rng)]
        )
        reached = reached[feasible_front(reached[:, :objectives], reached[:, objectives:])]
        centre = losses[region.elite[0]]
        models.aim_beyond(reached[:, :objectives], centre, losses, wide=turn % _CYCLE == 0)
        elite = units[region.elite]
        ranked = rank_candidates(self.cube, self.rng, models.score, elite, region.box, smooth=True)
        return new_ground_first(self.cube, ranked, units, stalled, self._dims)

    def _region(
        self, turn: int, units: np.ndarray, losses: np.ndarray
    ) -> tuple[Region | None, list[int]]:
        """The region whose turn it is, or None for a gap, and the basins to keep out of."""
        limit = MAX_ROWS if self.history.table.is_scalar else _MAX_ROWS_EACH
        whole, best = whole_space(self.cube, losses, limit), int(losses.argmin())
        if self.noisy:
            return self._region_under_noise(turn, units, losses, whole), []
        basins = find_basins(self.cube, units, losses, self.pending, self._dims)
        if basins.stalled:
            return self._region_once_stalled(turn, units, whole, basins)
        if turn % _CYCLE == 0:
            return self._with_rare_branch(turn, units, whole), []
        trust = self._trust_region(units, best)
        box = trust.box(trust.radius)
        if self._n_parallel:  # parallel trials fill the box faster than it moves
            box = trust.box(2 * trust.radius, largest=1)
        if turn % 2 and len(units) > 2 * self._dims + 2:
            return trust.zoomed(box, int(1.5 * self._n_parallel)), []
        return replace(whole, box=box), []

    def _region_once_stalled(
        self, turn: int, units: np.ndarray, whole: Region, basins: Basins
    ) -> tuple[Region | None, list[int]]:
        """Searches the whole space, the best point, its surroundings, the next basin or a gap."""
        move = _ONCE_STALLED[turn % len(_ONCE_STALLED)]
        if move == "space":
            return self._with_rare_branch(turn, units, whole), basins.stalled
        to_pending = distances_between(
            self.cube, units[basins.stalled[:1]], self.pending, self._dims
        )
        if move == "polish" and not (to_pending < NEAR_REPEAT).any():
            trust = self._trust_region(units, basins.stalled[0])
            return trust.zoomed(trust.box(trust.radius)), []
        if move in ("polish", "around"):
            box = self._trust_region(units, basins.stalled[0]).box(_AROUND)
            return replace(whole, box=box), basins.stalled
        if move == "gap" or basins.open is None:
            return None, []
        trust = self._trust_region(units, basins.open.row)
        return trust.zoomed(trust.box(min(trust.radius, basins.open.reach))), []

    def _region_under_noise(
        self, turn: int, units: np.ndarray, losses: np.ndarray, whole: Region
    ) -> Region:
        """The lowest loss may be luck, so the search centres on the lowest predicted mean."""
        model = self._model(whole)
        model.fit(units[whole.rows], losses[whole.rows], units[:0], tune=False)
        order = whole.rows[np.argsort(model.predict(units[whole.rows])[0])]
        whole = replace(whole, elite=order[: len(whole.elite)])
        if turn % _CYCLE == 0:
            return self._with_rare_branch(turn, units, whole)
        trust = self._trust_region(units, order[0])
        box = trust.box(max(trust.radius, _NOISY_RADIUS))
        if turn % 2 and len(units) > 2 * self._dims + 2:
            return trust.zoomed(box, at_least=len(units) // 2)
        return replace(whole, box=box)

    def _region_on_front(
        self, turn: int, units: np.ndarray, ranks: np.ndarray, front: np.ndarray
    ) -> Region:
        ranks = ranks.copy()
        ranks[front] -= np.ptp(ranks)
        whole = replace(whole_space(self.cube, ranks, _MAX_ROWS_EACH), elite=front)
        if turn % _CYCLE == 0 or len(units) <= 2 * self._dims + 2:
            return self._with_rare_branch(turn, units, whole)
        trust = self._trust_region(units, front[0])
        if len(units) <= _MAX_ROWS_EACH:
            return replace(whole, box=trust.box(trust.radius))
        return trust.zoomed(trust.box(trust.radius))

    def _with_rare_branch(self, turn: int, units: np.ndarray, whole: Region) -> Region:
        if turn % (2 * _CYCLE) or not self.cube.branching.any():
            return whole
        return replace(whole, box=rare_branch(self.cube, self.rng, units))

    def _trust_region(self, units: np.ndarray, row: int) -> TrustRegion:
        length_scales = self._process_of(0, local=False).length_scales
        return TrustRegion(self.cube, units, row, length_scales, self._dims)

    def _model(self, region: Region, output: int = 0) -> ScaledProcess:
        process, hint = self._process_of(output, region.local), None if region.local else self._hint
        return ScaledProcess(process, self.cube, region.origin, region.zoom, hint)

    def _process_of(self, output: int, local: bool) -> GaussianProcess:
        if (output, local) not in self._processes:
            hints = 0 if local or not self._hint else self._hint.width
            nominal = np.append(nominal_axes(self.cube), np.zeros(hints, dtype=bool))
            process = GaussianProcess(nominal, self._dims, trend=True, warp=True)
            self._processes[output, local] = process
        return self._processes[output, local]

    def _in_gaps(self, units: np.ndarray) -> np.ndarray:
        draws = self._snap(self.rng.random((_GAP_DRAWS, self.cube.dims)))
        taken = np.vstack([thinned(units[::-1], 4 * MAX_ROWS), self.pending])
        return emptiest_first(self.cube, draws, taken, self._dims)
