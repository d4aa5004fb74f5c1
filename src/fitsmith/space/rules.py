"""A parsed space: its columns and namespaces, their conditions, and forbidden combinations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

import numpy as np

from fitsmith.space.parameters import Parameter

# A column of the point, and the codes that it must have for the clause to hold.
Clause = tuple[int, tuple[float, ...]]


@dataclass
class SpaceColumn:
    """One parameter; it is active when all its conditions hold."""

    name: str
    parameter: Parameter
    conditions: list[Clause] = field(default_factory=list)


@dataclass
class Namespace:
    """A nested dict of the config. A choice of sub-dicts has its `selector` column."""

    members: dict[str, "int | Namespace"] = field(default_factory=dict)
    conditions: list[Clause] = field(default_factory=list)
    selector: int | None = None


def holds(clauses: Iterable[Clause], point: Sequence[float] | np.ndarray) -> bool:
    """Whether one point meets every clause. An inactive parameter meets none."""
    return all(point[index] in codes for index, codes in clauses)


def _rows_holding(clauses: Iterable[Clause], points: np.ndarray) -> np.ndarray:
    rows = np.ones(len(points), dtype=bool)
    for index, codes in clauses:
        rows &= (points[:, index, None] == codes).any(axis=1)
    return rows


class Rules:
    """Which parameters of a point are active, and whether the point is allowed."""

    def __init__(self, columns: list[SpaceColumn], forbidden: list[list[Clause]]) -> None:
        self.forbidden = forbidden
        parents = {i: [parent for parent, _ in c.conditions] for i, c in enumerate(columns)}
        try:
            order = list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            cycle = " -> ".join(columns[index].name for index in error.args[1])
            raise ValueError(f"Bad space: the conditions form a circle, {cycle}") from None
        # Parameters with the same conditions are active together. Parents' groups come first.
        self.groups: dict[frozenset[Clause], list[int]] = {}
        for index in order:
            self.groups.setdefault(frozenset(columns[index].conditions), []).append(index)
        named = {index for clauses in (*self.groups, *forbidden) for index, _ in clauses}
        # The parameters that some rule looks at, parents first.
        self.deciding = [index for index in order if index in named]

    def deactivate(self, points: np.ndarray) -> None:
        """Writes NaN where a parameter's conditions do not hold."""
        for conditions, members in self.groups.items():
            if conditions:
                inactive = np.flatnonzero(~_rows_holding(conditions, points))
                points[inactive[:, None], members] = np.nan

    def allowed(self, points: np.ndarray) -> np.ndarray:
        rows = np.ones(len(points), dtype=bool)
        for ban in self.forbidden:
            rows &= ~_rows_holding(ban, points)
        return rows
