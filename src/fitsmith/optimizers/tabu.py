"""Tabu search (Glover, 1989), with tabu balls for real numbers (Siarry and Berthiau, 1997)."""

from collections import deque

import numpy as np

from fitsmith.optimizers.heuristic import CANDIDATES, Heuristic
from fitsmith.optimizers.variation import mutate

_NEIGHBOURS = 8  # trials for each move
_TENURE = 7  # moves for which a point stays tabu; 7 is the customary length
_PATIENCE = 4  # moves without a new best point
_WIDEST, _NARROWEST = 0.25, 0.002  # steps, as shares of each axis


class TabuSearch(Heuristic):
    """Moves to the best of a few neighbours even if it is worse, and never straight back.

    A new best point is taken at once. After `_PATIENCE` moves without one, the search returns to
    the best point with smaller steps; when those are tiny, it takes wide ones again.
    """

    def _begin(self, units: np.ndarray, losses: np.ndarray) -> None:
        self._best_loss, self._best = losses.min(), units[losses.argmin()]
        self._current, self._scale, self._stale = self._best, _WIDEST, 0
        self._tabu: deque[np.ndarray] = deque(maxlen=_TENURE)
        self._neighbours: list[tuple[float, np.ndarray]] = []

    def _learn(self, unit: np.ndarray, loss: float) -> None:
        self._neighbours.append((loss, unit))
        if loss < self._best_loss:
            self._best_loss, self._best, self._stale = loss, unit, 0
            self._move(unit)
        elif len(self._neighbours) == _NEIGHBOURS:
            self._stale += 1
            if self._stale % _PATIENCE:
                self._move(min(self._neighbours, key=lambda neighbour: neighbour[0])[1])
            else:
                self._scale = self._scale / 2 if self._scale > _NARROWEST else _WIDEST
                self._move(self._best)

    def _move(self, unit: np.ndarray) -> None:
        self._tabu.append(self._current)
        self._current, self._neighbours = unit, []

    def _vary(self) -> np.ndarray:
        parents = np.tile(self._current, (CANDIDATES, 1))
        moves = self._snap(mutate(self.cube, self.rng, parents, self._scale, 1 / self.cube.dims))
        left = np.array(self._tabu).reshape(-1, self.cube.dims)
        offsets = np.abs(np.nan_to_num(moves[:, None], nan=-1) - np.nan_to_num(left, nan=-1))
        radius = np.minimum(self._scale / 4, np.where(np.isinf(self.cube.sizes), 1, 1e-9))
        return moves[np.argsort((offsets < radius).all(axis=2).any(axis=1), kind="stable")]
