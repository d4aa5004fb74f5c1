"""The space as optimisers see it: the unit cube, with one axis for each parameter that varies."""

import math
from collections.abc import Iterator

import numpy as np

from fitsmith.space.parameters import Choice, Distributed, Parameter
from fitsmith.space.rules import Rules, SpaceColumn, holds

_SAMPLING_ROUNDS = 20  # of rejection sampling, after which allowed points are enumerated


class Cube:
    """Maps points to *units* and back.

    A unit is a point scaled to the range from 0 to 1, on each parameter's own linear or log scale.
    Every step or option has an interval of its axis, and an inactive parameter is NaN.
    """

    def __init__(self, columns: list[SpaceColumn], rules: Rules) -> None:
        self._columns, self._rules = columns, rules
        self.axes = [i for i, column in enumerate(columns) if column.parameter.size > 1]
        self.dims = len(self.axes)
        self._parameters = varying = [columns[i].parameter for i in self.axes]
        self.sizes = np.array([p.size for p in varying], dtype=float)
        self.categorical = np.array(
            [isinstance(p, Choice) and not p.ordered for p in varying], bool
        )
        # The categories on which other parameters depend.
        parents = [parent for conditions in rules.groups for parent, _ in conditions]
        self.branching = self.categorical & np.isin(self.axes, parents)
        # Axes that are always active together.
        groups = [np.flatnonzero(np.isin(self.axes, group)) for group in rules.groups.values()]
        self.groups = [group for group in groups if len(group)]

        self._lowest = np.array([column.parameter.code_at(0) for column in columns])
        scales = np.array([_scale(p) for p in varying]).reshape(-1, 6).T
        self._low, self._high, self._step, log, self._start, self._end = scales
        self._log, self._stepped = np.flatnonzero(log), np.flatnonzero(self._step)
        self._fractional = [int(a) for a in self._stepped if self._step[a] % 1 or self._low[a] % 1]
        self._distributed = {a: p for a, p in enumerate(varying) if isinstance(p, Distributed)}
        self._ruled = bool(rules.deciding)

    def units(self, points: np.ndarray) -> np.ndarray:
        """The units of one point, or of an array with a point in each row."""
        points = np.asarray(points, dtype=float)
        units = self._scaled(points[..., self.axes])
        for axis, parameter in self._distributed.items():
            units[..., axis] = parameter.units(points[..., self.axes[axis]])
        return units

    def point(self, unit: np.ndarray) -> np.ndarray:
        """The point nearest to `unit`, which needs a number on each axis that ends up active."""
        return self._points(unit[None], exact=True)[0]

    def snap(self, units: np.ndarray) -> np.ndarray:
        """The rows that are allowed, in bounds, on steps and with NaN where inactive."""
        if not self._ruled and not len(self._stepped):
            return np.clip(units, 0, 1)
        points = self._points(units, exact=False)
        return self._scaled(points[self._rules.allowed(points)][:, self.axes])

    def sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """`n` independent random units that are allowed."""
        found = self.snap(rng.random((n, self.dims)))
        for _ in range(_SAMPLING_ROUNDS):
            if len(found) >= n:
                return found[:n]
            found = np.vstack([found, self.snap(rng.random((max(n, 64), self.dims)))])
        rare = [next(self.walk(rng, shuffle=True)) for _ in range(n - len(found))]
        return np.vstack([found, *rare])[:n]

    def walk(
        self, rng: np.random.Generator, resolution: int | None = None, shuffle: bool = False
    ) -> Iterator[np.ndarray]:
        """Yields the unit of every allowed point, lazily.

        A parameter without steps takes one random value on each visit or, given a `resolution`,
        that many evenly spaced ones. `shuffle` starts each parameter at a random value.
        """
        deciding = self._rules.deciding
        order = deciding + sorted(set(self.axes) - set(deciding))
        point = self._lowest.copy()
        point[order] = np.nan

        def visit(index: int) -> Iterator[bool]:
            """Gives `point[index]` each value that the parameters before it allow."""
            column = self._columns[index]
            if not holds(column.conditions, point):
                yield True
                return
            bans = [ban for ban in self._rules.forbidden if index in dict(ban)]
            for code in self._codes(index, rng, resolution, shuffle):
                point[index] = code
                if not any(holds(ban, point) for ban in bans):
                    yield True
            point[index] = np.nan

        stack = [iter([True])]  # not recursion, which a thousand parameters would overflow
        while stack:
            if not next(stack[-1], False):
                stack.pop()
            elif len(stack) > len(order):
                yield self.units(point)
            else:
                stack.append(visit(order[len(stack) - 1]))

    def _codes(
        self, index: int, rng: np.random.Generator, resolution: int | None, shuffle: bool
    ) -> Iterator[float]:
        parameter = self._columns[index].parameter
        if math.isfinite(parameter.size):
            size = int(parameter.size)
            first = int(rng.random() * size) if shuffle else 0
            return (parameter.code_at((first + k) % size) for k in range(size))
        positions = rng.random(1) if resolution is None else np.linspace(0, 1, resolution)
        if shuffle and resolution:
            positions = rng.permutation(positions)
        values = self._values(np.tile(positions[:, None], self.dims), exact=False)
        return iter(values[:, self.axes.index(index)])

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        values[..., self._log] = np.log(values[..., self._log])
        return (values - self._start) / (self._end - self._start)

    def _values(self, units: np.ndarray, exact: bool) -> np.ndarray:
        values = self._start + np.clip(units, 0, 1) * (self._end - self._start)
        values[:, self._log] = np.exp(values[:, self._log])
        if len(stepped := self._stepped):
            low, step = self._low[stepped], self._step[stepped]
            values[:, stepped] = low + np.rint((values[:, stepped] - low) / step) * step
        if exact:  # quantiles can be slow, and `snap` only takes values there and back
            for axis, parameter in self._distributed.items():
                values[:, axis] = parameter.values(np.clip(units[:, axis], 0, 1))
        # The ends themselves, not exp(log(end)).
        values = np.where(units <= 0, self._low, np.where(units >= 1, self._high, values))
        values = np.clip(values, self._low, self._high)
        for axis in self._fractional:
            if exact or self.axes[axis] in self._rules.deciding:
                values[:, axis] = self._on_decimal_steps(axis, values[:, axis])
        return values

    def _on_decimal_steps(self, axis: int, values: np.ndarray) -> np.ndarray:
        steps = np.rint((values - self._low[axis]) / self._step[axis])
        distinct, inverse = np.unique(steps, return_inverse=True)
        code_at = self._parameters[axis].code_at
        return np.array([k if math.isnan(k) else code_at(int(k)) for k in distinct])[inverse]

    def _points(self, units: np.ndarray, exact: bool) -> np.ndarray:
        points = np.tile(self._lowest, (len(units), 1))
        points[:, self.axes] = self._values(units, exact)
        self._rules.deactivate(points)
        return points


def _scale(parameter: Parameter) -> tuple[float, ...]:
    """The lowest and highest value, the step or 0, whether it is log, and the axis's two ends."""
    if isinstance(parameter, Choice):
        return 0, parameter.size - 1, 1, False, -0.5, parameter.size - 0.5
    low, high, step = parameter.low, parameter.nearest(parameter.high), parameter.step or 0
    start, end = low - step / 2, high + step / 2
    if parameter.log:
        start, end = math.log(max(start, low / 2)), math.log(end)
    return low, high, step, parameter.log, start, end
