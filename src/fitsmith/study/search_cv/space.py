"""scikit-learn's grids and distributions as a space, and its configs as estimator parameters."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from numbers import Real
from typing import Any

import numpy as np

from fitsmith.optimizers import Optimizer
from fitsmith.space import Choice, Float, Int, Space
from fitsmith.space.hdl import CHOICE_SUFFIX, SELECTOR, join
from fitsmith.space.parameters import MAX_OPTIONS, Distributed

_GRIDS = "grid"  # the choice between the dicts of a list
_LONGEST_LIST = 1000  # a longer range becomes an integer parameter
_DRAWS = 256  # samples that stand for a distribution with no quantiles, as a choice


class InOrder(Optimizer):
    """Every point in turn. When all are to be tried, no model of the scores is worth its time."""

    def _candidates(self) -> Iterator[Iterable[np.ndarray]]:
        return self._walks(None)


class ParameterSpace:
    def __init__(self, spec: Any, seed: int | None) -> None:
        self._seed = seed
        self.is_grid = isinstance(spec, Mapping | list | tuple)
        """Whether it only lists values, as the grids of `GridSearchCV` do."""
        if isinstance(spec, Mapping) and not spec:
            spec = [spec]  # the estimator as it is
        self._listed = isinstance(spec, list | tuple)
        if self._listed:
            if not spec or not all(isinstance(grid, Mapping) for grid in spec):
                raise ValueError(f"a list of grids must hold one dict or more, got {spec!r}")
            grids = {str(i): self._grid(grid, join(_GRIDS, i)) for i, grid in enumerate(spec)}
            spec = {_GRIDS + CHOICE_SUFFIX: grids}
        elif isinstance(spec, Mapping):
            spec = self._grid(spec, "")
        elif not isinstance(spec, Space | str | os.PathLike):
            raise ValueError(f"space must be a dict, a list of dicts or a path, got {spec!r}")
        self.space = Space(spec)
        self._leaves = set(self.space.names)

    def fits_in(self, n_trials: int | None) -> bool:
        """Whether so many trials, None for any number, can try every config."""
        if not np.isfinite(self.space.cube.sizes).all():
            return False
        configs = self.space.cube.walk(np.random.default_rng(0))
        return n_trials is None or next(islice(configs, n_trials, None), None) is None

    def parameters(self, config: dict[str, Any]) -> dict[str, Any]:
        """What `set_params` takes: namespaces join with `__`; a choice's value is its branch."""
        parameters = self._parameters(config, "", "")
        if self._listed:
            parameters.pop("")
        return parameters

    def _parameters(self, config: dict[str, Any], path: str, prefix: str) -> dict[str, Any]:
        found = {}
        for name, value in config.items():
            key = join(path, name)
            if key in self._leaves:
                found[prefix + name] = value
            elif join(key, SELECTOR) in self._leaves:
                branch = next(b for b in value if join(key, b) not in self._leaves)
                found["" if self._listed and not path else prefix + name] = branch
                beside = {k: v for k, v in value.items() if k != branch}
                found |= self._parameters(beside, key, prefix)
                found |= self._parameters(value[branch], join(key, branch), prefix)
            else:
                found |= self._parameters(value, key, f"{prefix}{name}__")
        return found

    def _grid(self, grid: Mapping[str, Any], path: str) -> dict[str, Any]:
        """Sorted by name, so that points sort as GridSearchCV's candidates do."""
        return {
            name: grid[name]
            if str(name).startswith("__")
            else self._parameter(grid[name], join(path, name))
            for name in sorted(grid, key=str)
        }

    def _parameter(self, values: Any, key: str) -> Any:
        try:
            # An integer parameter runs upwards, so a falling range stays a list while it can.
            if isinstance(values, range) and len(values) > (
                _LONGEST_LIST if values.step > 0 else MAX_OPTIONS
            ):
                low, high = sorted((values[0], values[-1]))
                return Int(low, high, step=abs(values.step))
            if isinstance(values, Sequence | np.ndarray) and not isinstance(values, str | bytes):
                return _choice(list(values))
            self.is_grid &= not (isinstance(values, Mapping | Float) or hasattr(values, "rvs"))
            return self._with_distributions(values)
        except ValueError as error:
            raise ValueError(f"Bad space at {key!r}: {error}") from None

    def _with_distributions(self, value: Any) -> Any:
        """Below the top level a list is a constant, as in HDL, but a distribution never is."""
        if isinstance(value, Mapping):
            return {name: self._with_distributions(v) for name, v in value.items()}
        return self._distribution(value) if hasattr(value, "rvs") else value

    def _distribution(self, distribution: Any) -> Float | Choice:
        family = getattr(getattr(distribution, "dist", None), "name", None)
        if family == "randint":
            return Int(*distribution.support())
        if family in ("uniform", "loguniform", "reciprocal"):
            # Not the ends themselves: SciPy never draws them, and C=0, say, is not allowed.
            low, high = distribution.ppf([Distributed.TAIL, 1 - Distributed.TAIL])
            # Shifted by `loc`, a log-uniform distribution no longer is one.
            if family == "uniform" or np.isclose(distribution.median() ** 2, low * high, atol=0):
                return Float(low, high, log=family != "uniform")
        if hasattr(distribution, "ppf") and hasattr(distribution, "pdf"):
            return Distributed(distribution)
        rng = np.random.RandomState(self._seed)
        draws = [distribution.rvs(random_state=rng) for _ in range(_DRAWS)]
        return _choice(sorted(set(draws)) if all(isinstance(d, Real) for d in draws) else draws)


def _choice(options: list[Any]) -> Choice:
    """Numbers listed in order are neighbours, which the optimiser can use."""
    numbers = all(isinstance(option, Real) for option in options)
    ordered = numbers and len({a < b for a, b in pairwise(options)}) == 1
    return Choice(options, ordered=ordered)
