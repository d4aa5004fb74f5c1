"""What all optimisers share: pending points, no repeats, and the end of a finite space."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from fitsmith.optimizers.curves import read_curve
from fitsmith.optimizers.history import History
from fitsmith.optimizers.variation import snap_to_space
from fitsmith.optimizers.warm_start import starting_rows
from fitsmith.space import Space, SpaceSpec

_ATTEMPTS = 3  # calls of `_propose` before random draws take over
_RANDOM_DRAWS = 64  # before the remaining points are enumerated
_PENDING_MODELLED = 256  # bounds the cost of a proposal on a large cluster


class Optimizer:
    """Proposes points of a space and learns from their losses, always minimising.

    On its own it is random search. A subclass replaces `_propose`, and works
    in the unit cube of `space.cube`.
    """

    def __init__(self, space: SpaceSpec, seed: int | None = None, noisy: bool = False) -> None:
        self.space = Space(space)
        self.cube = self.space.cube
        self.noisy = noisy
        self.rng = np.random.default_rng(seed)
        self.history = History(self.cube.dims)
        self._pending: dict[bytes, np.ndarray] = {}
        self._seen: set[bytes] = set()
        self._entropy = int(self.rng.integers(2**63))
        self._replayed = False
        self._rest: Iterator[np.ndarray] = iter(())
        self._starts: deque[np.ndarray] = deque()
        self._n_starts = 0
        self._earlier: tuple[np.ndarray, np.ndarray] | None = None

    def warm_start(self, points: np.ndarray, losses: ArrayLike) -> None:
        """Takes hints from an earlier study.

        A few of its best points are asked for first. Its objective may have differed, so its
        losses never count as results.

        Parameters
        ----------
        points : ndarray of shape (n_trials, n_parameters)
            Its complete trials.
        losses : array-like of shape (n_trials,) or (n_trials, n_objectives)
            Their losses.
        """
        points = np.asarray(points, dtype=float)
        losses = np.asarray(losses, dtype=float).reshape(len(points), -1).clip(-1e300, 1e300)
        self._earlier = self.cube.units(points), losses
        self._starts = deque(points[starting_rows(self.cube, *self._earlier)])
        self._n_starts = len(self._starts)

    def ask(self) -> np.ndarray | None:
        """The next point to try, which is then pending; None when the space is exhausted."""
        if self._replayed:
            # A resumed study must not draw again the numbers that it drew the first time.
            stream = [self._entropy, self.history.told, self.trials]
            self.rng = np.random.default_rng(stream)
            self._replayed = False
        while self._starts:
            if key_of(start := self.cube.units(point := self._starts.popleft())) not in self._seen:
                self._mark_pending(start)
                return point
        for units in self._candidates():
            if (unit := self._first_untried(units)) is not None:
                point = self.cube.point(unit)
                self._mark_pending(self.cube.units(point))
                return point
        return None

    def reserve(self, point: np.ndarray) -> None:
        """Marks as pending a point that came from elsewhere."""
        unit = self._unit(point)
        self._replayed |= key_of(unit) not in self._seen
        self._mark_pending(unit)

    def withdraw(self, point: np.ndarray) -> None:
        """Stops waiting for a pending point's result.

        Parameters
        ----------
        point : ndarray of shape (n_parameters,)
            The point, which is not proposed again.
        """
        self._pending.pop(key_of(self._unit(point)), None)

    def tell(
        self,
        point: np.ndarray,
        loss: ArrayLike,
        budget: float | None = None,
        *,
        violations: ArrayLike = (),
        curve: Mapping[float, ArrayLike] | None = None,
        pruned: bool = False,
    ) -> None:
        """Records a result. The point need not have been asked for.

        `loss` is a number, or one for each objective; NaN is a failure. `violations` has a number
        for each constraint: how far it is broken or, if negative, how much room is left. `curve`
        has the losses that the trial reported at each step. A `pruned` trial has not failed, and
        gives NaN for whatever it did not measure to the end.
        """
        unit = self._unit(point)
        losses, violations = (np.array(x, dtype=float, ndmin=1) for x in (loss, violations))
        budget = math.inf if budget is None else budget
        self.history.add(unit, losses, violations, budget, read_curve(curve), pruned)
        key = key_of(unit)
        self._replayed |= key not in self._seen
        self._seen.add(key)
        self._pending.pop(key, None)

    @property
    def pending(self) -> np.ndarray:
        """The units of the latest points that await a result."""
        units = list(self._pending.values())[-_PENDING_MODELLED:]
        return np.array(units).reshape(len(units), self.cube.dims)

    @property
    def trials(self) -> int:
        """How many trials are finished or pending."""
        return self.history.told + len(self._pending) if self.noisy else len(self._seen)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_rest": iter(())}  # a generator cannot be pickled

    def _propose(self) -> np.ndarray:
        """Candidate units, best first. The first that is allowed and untried is taken."""
        return self.rng.random((4, self.cube.dims))

    def _candidates(self) -> Iterator[Iterable[np.ndarray]]:
        if self.cube.dims:
            for _ in range(_ATTEMPTS):
                yield self._snap(self._propose())
        yield self.cube.snap(self.rng.random((_RANDOM_DRAWS, self.cube.dims)))
        yield from self._walks(None)  # few points are left, if any
        if self.noisy:  # every point is pending, and none is ever used up
            self._pending.clear()
            yield self.cube.sample(self.rng, 1)

    def _walks(self, resolution: int | None) -> Iterator[Iterable[np.ndarray]]:
        """Every point: first the rest of the last enumeration, and then a new one."""
        yield self._rest
        self._rest = self.cube.walk(self.rng, resolution)
        yield self._rest

    def _snap(self, units: np.ndarray) -> np.ndarray:
        return snap_to_space(self.cube, self.rng, units)

    def _is_untried(self, unit: np.ndarray) -> bool:
        return key_of(unit) not in (self._pending if self.noisy else self._seen)

    def _first_untried(self, units: Iterable[np.ndarray]) -> np.ndarray | None:
        for unit in units:
            # Check again after the trip to real values, which may round two units to one point.
            if self._is_untried(unit) and self._is_untried(self.cube.units(self.cube.point(unit))):
                return unit
        return None

    def _mark_pending(self, unit: np.ndarray) -> None:
        key = key_of(unit)
        self._pending[key] = unit
        self._seen.add(key)

    def _unit(self, point: np.ndarray) -> np.ndarray:
        if np.shape(point) != (len(self.space.names),):
            size = len(self.space.names)
            raise ValueError(f"A point must have {size} values, got the shape {np.shape(point)}")
        return self.cube.units(point)


def key_of(unit: np.ndarray) -> bytes:
    """Equal for units that differ by rounding at most."""
    return np.rint(np.where(np.isnan(unit), -1, unit) * 2.0**44).astype(np.int64).tobytes()


def checked_count(name: str, value: int, minimum: int) -> int:
    if not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}")
    return int(value)
