"""Target means and counts for combinations of categories, where some column has very many."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from fitsmith.data.features.blocks import Rows, State
from fitsmith.data.features.target_means import CategoryMeans
from fitsmith.data.privacy import FEWEST_AVERAGED
from fitsmith.data.table import Table

SIDES = ("left", "right", "third")
"""The columns of each combination. One of fewer than three repeats its last."""
_MANY_CATEGORIES = 200
"""From this many, trees cannot find a column's combinations by splitting."""
_MOST_COLUMNS, _MOST_PAIRS, _MOST_TRIPLES = 10, 28, 12
"""More did not lower the error, and each costs trees two columns or more."""
_MOST_FEATURES, _MOST_CELLS = 100, 4_000_000
"""Many classes or many rows leave room for fewer combinations."""
_JUDGED_ROWS = 12_000
"""A smaller sample would show few of the combinations that rows share."""
_LEAST_NOVELTY = 0.05
"""The share of rows of which a combination must say more than its parts do."""


def has_high_cardinality(table: Table) -> bool:
    return max(table.cardinalities, default=0) >= _MANY_CATEGORIES


class CombinationMeans(CategoryMeans):
    """By one, two or three categories, each with a rough count of the rows behind its mean."""

    sides = SIDES

    def __init__(self) -> None:
        super().__init__(_MANY_CATEGORIES)

    def choose(self, rows: Rows, outputs: int, rng: np.random.Generator) -> State:
        chosen: list[tuple[int, ...]] = []
        if has_high_cardinality(rows.table):
            groups = _Groups(rows.table.categories[:_JUDGED_ROWS])
            sizes = np.array(rows.table.cardinalities)
            largest = np.argsort(-sizes, kind="stable")[: 2 * _MOST_COLUMNS].tolist()
            columns = groups.without_twins(largest)[:_MOST_COLUMNS]
            chosen += [(column,) for column in columns if sizes[column] >= self.min_categories]
            room = min(_MOST_FEATURES // (outputs + 1), _MOST_CELLS // len(rows)) - len(chosen)
            pairs = groups.most_novel(list(combinations(sorted(columns), 2)))[:_MOST_PAIRS]
            pairs = pairs[: max(room - room // 4, 0)]
            known = set(pairs)
            triples = [
                triple
                for triple in combinations(sorted(columns), 3)
                if known.issuperset(combinations(triple, 2))
            ]
            spare = max(min(room - len(pairs), _MOST_TRIPLES), 0)
            chosen += pairs + groups.most_novel(triples)[:spare]
        padded = np.array([(*each, each[-1], each[-1])[:3] for each in chosen], dtype=np.intp)
        return dict(zip(SIDES, padded.reshape(-1, 3).T.copy(), strict=True))

    def _shrink(self, sums: np.ndarray) -> np.ndarray:
        """An exact count would turn a mean back into a sum, so only its doublings are kept."""
        counts = np.append(sums[:-1, -1], 0)
        doublings = np.frexp(counts)[1] * (counts >= FEWEST_AVERAGED)
        return np.column_stack([super()._shrink(sums), doublings.astype(np.float32)])


class _Groups:
    """The rows that agree in some columns."""

    def __init__(self, codes: np.ndarray) -> None:
        self._codes = codes.astype(np.int64) + 1
        self._known: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}

    def without_twins(self, columns: list[int]) -> list[int]:
        """A code and its name part the rows alike, and only the first of them is kept."""
        firsts: dict[bytes, int] = {}
        for column in columns:
            firsts.setdefault(self._of((column,))[0].tobytes(), column)
        return list(firsts.values())

    def most_novel(self, candidates: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        novelty = {each: self._novelty(each) for each in candidates}
        novel = (each for each in candidates if novelty[each] >= _LEAST_NOVELTY)
        return sorted(novel, key=lambda each: -novelty[each])

    def _novelty(self, columns: tuple[int, ...]) -> float:
        """The share of rows whose group has a mean, and is smaller than with any column less."""
        sizes = self._of(columns)[1]
        wider = np.min([self._of(part)[1] for part in combinations(columns, len(columns) - 1)], 0)
        return float(np.mean((sizes > FEWEST_AVERAGED) & (sizes < wider)))

    def _of(self, columns: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group, and its size."""
        if columns not in self._known:
            earlier = self._of(columns[:-1])[0] if len(columns) > 1 else 0
            group = pd.factorize(self._codes[:, columns[-1]] * len(self._codes) + earlier)[0]
            self._known[columns] = group, np.bincount(group)[group]
        return self._known[columns]
