"""A search space, and the translation between its configs and its points."""

import math
import os
from collections.abc import Mapping
from itertools import compress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from fitsmith.space.cube import Cube
from fitsmith.space.hdl import SELECTOR, Parser, join, read_file
from fitsmith.space.parameters import label
from fitsmith.space.rules import Clause, Namespace, Rules, SpaceColumn, holds


class Space:
    """A search space.

    A *point* has one float for each of `names`: the value of a number, the index of an option, or
    NaN where the parameter is inactive. A constant is a choice of one option.

    Parameters
    ----------
    spec : dict, Space or path-like
        `Float`, `Int`, `Choice` and HDL entries by name, or a JSON or YAML file of HDL.

    Attributes
    ----------
    names : list of str
        The parameters' flat keys, such as "model:SVC:C".
    """

    columns: list[SpaceColumn]
    names: list[str]
    rules: Rules
    cube: Cube
    _root: Namespace

    def __init__(self, spec: "SpaceSpec") -> None:
        if isinstance(spec, Space):
            vars(self).update(vars(spec))
            return
        if isinstance(spec, str | os.PathLike):
            spec = read_file(Path(spec))
        if not isinstance(spec, Mapping) or not spec or "_type" in spec:
            raise ValueError(f"A space must be a dict of named parameters, got {spec!r}")
        parsed = Parser(spec)
        self._assemble(parsed.columns, parsed.root, parsed.forbidden)

    def _assemble(
        self, columns: list[SpaceColumn], root: Namespace, forbidden: list[list[Clause]]
    ) -> None:
        self.columns, self._root = columns, root
        self.names = [column.name for column in columns]
        self.rules = Rules(columns, forbidden)
        self.cube = Cube(columns, self.rules)
        if next(self.cube.walk(np.random.default_rng(0)), None) is None:
            raise ValueError("Bad space: the __forbidden rules leave nothing to try")

    def sample(self, n: int, seed: int | None = None) -> list[dict[str, Any]]:
        """Draw independent random configs.

        Parameters
        ----------
        n : int
            How many to draw.
        seed : int or None, default=None
            The random seed.

        Returns
        -------
        list of dict
            Nested configs.
        """
        units = self.cube.sample(np.random.default_rng(seed), n)
        return [self.decode(self.cube.point(unit)) for unit in units]

    def decode(self, point: np.ndarray) -> dict[str, Any]:
        """Turn a point into a nested config.

        Parameters
        ----------
        point : ndarray of shape (n_parameters,)
            A point of this space.

        Returns
        -------
        dict
            The active values, as an objective gets them.
        """
        return self._nest(self._root, np.asarray(point).tolist())

    def flatten(self, point: np.ndarray) -> dict[str, Any]:
        """Turn a point into a flat config.

        Parameters
        ----------
        point : ndarray of shape (n_parameters,)
            A point of this space.

        Returns
        -------
        dict
            The active values, by flat key.
        """
        pairs = zip(self.columns, np.asarray(point).tolist(), strict=True)
        return {c.name: c.parameter.decode(code) for c, code in pairs if not math.isnan(code)}

    def encode(self, config: Mapping[str, Any], *, fill: bool = True) -> np.ndarray:
        """Turn a config into a point.

        Parameters
        ----------
        config : dict
            Nested or flat values.
        fill : bool, default=True
            Whether parameters that are left out take their defaults. If not, they are an error.

        Returns
        -------
        ndarray of shape (n_parameters,)
            The point.
        """
        given = self._unnest(config, self._root, "")
        if unknown := [name for name in given if name not in self.names]:
            raise ValueError(f"{unknown[0]!r} is not in the space, which has {self.names}")
        point = np.empty(len(self.columns))
        for index, column in enumerate(self.columns):
            try:
                value = given.get(column.name, column.parameter.default)
                point[index] = column.parameter.encode(value)
            except ValueError as error:
                raise ValueError(f"{column.name!r} {error}") from None
        self.rules.deactivate(point[None])
        for column, code in zip(self.columns, point, strict=True):
            if math.isnan(code) and column.name in given:
                needs = self._describe_clauses(column.conditions)
                raise ValueError(f"{column.name!r} was given, but is active only with {needs}")
            varies = column.parameter.size > 1 and not math.isnan(code)
            if varies and not fill and column.name not in given:
                raise ValueError(f"{column.name!r} is missing from the config {config!r}")
        for ban in self.rules.forbidden:
            if holds(ban, point):
                raise ValueError(f"The space forbids {self._describe_clauses(ban)}")
        return point

    def default_point(self) -> np.ndarray | None:
        """The point of the defaults, if the space declares any and allows them together."""
        try:
            point = self.encode({})
        except ValueError:  # the defaults are a forbidden combination
            return None
        active = compress(self.columns, ~np.isnan(point))
        return point if any(column.parameter.has_default for column in active) else None

    def describe(self) -> dict[str, Any]:
        """All that gives points their meaning, by flat key, as JSON that is stable across runs."""
        described = {}
        for index, column in enumerate(self.columns):
            entry = described[column.name] = column.parameter.describe()
            if column.conditions:
                entry["conditions"] = self._describe_clauses(column.conditions)
            if bans := [ban for ban in self.rules.forbidden if index in dict(ban)]:
                entry["forbidden"] = [self._describe_clauses(ban) for ban in bans]
        return described

    def __repr__(self) -> str:
        return f"Space({ {column.name: column.parameter for column in self.columns} })"

    def _describe_clauses(self, clauses: list[Clause]) -> dict[str, list[Any]]:
        described = {}
        for index, codes in clauses:
            column = self.columns[index]
            described[column.name] = [label(column.parameter.decode(c)) for c in codes]
        return described

    def _nest(self, namespace: Namespace, codes: list[float]) -> dict[str, Any]:
        config = {}
        for name, member in namespace.members.items():
            if isinstance(member, Namespace):
                if holds(member.conditions, codes):
                    config[name] = self._nest(member, codes)
            elif not math.isnan(codes[member]):
                config[name] = self.columns[member].parameter.decode(codes[member])
        return config

    def _unnest(self, config: Any, namespace: Namespace, path: str) -> dict[str, Any]:
        if not isinstance(config, Mapping):
            raise ValueError(f"{repr(path) if path else 'A config'} must be a dict, got {config!r}")
        flat: dict[str, Any] = {}
        for name, value in config.items():
            member = namespace.members.get(name)
            if not isinstance(member, Namespace):
                flat[join(path, name)] = value
                continue
            if namespace.selector is not None:
                chosen = flat.setdefault(join(path, SELECTOR), name)
                if chosen != name:
                    raise ValueError(f"{path!r} takes one branch, got {chosen!r} and {name!r}")
            flat |= self._unnest(value, member, join(path, name))
        return flat


SpaceSpec: TypeAlias = Space | Mapping[str, Any] | str | os.PathLike[str]
