"""Conditions and forbidden combinations, applied to many points at once."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from fitsmith.space.tree import Clause, Column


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

    def __init__(self, columns: list[Column], forbidden: list[list[Clause]]) -> None:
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
                points[np.flatnonzero(~_rows_holding(conditions, points))[:, None], members] = (
                    np.nan
                )

    def allowed(self, points: np.ndarray) -> np.ndarray:
        rows = np.ones(len(points), dtype=bool)
        for ban in self.forbidden:
            rows &= ~_rows_holding(ban, points)
        return rows
