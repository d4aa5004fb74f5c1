"""Columns that name an entity with several rows, such as a patient or a machine.

Shuffled folds score a model on entities that it knows. Only the user can say whether it will meet
new ones, so where the two scores are far apart, both are reported.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data import Schema, Table
from fitsmith.data.cells import distinct as distinct_cells
from fitsmith.data.cells import to_cells
from fitsmith.data.columns import Category, Ignored, Number
from fitsmith.data.inputs import Input
from fitsmith.estimators.probe import MOST_CHARACTERS, Probed, probe, probe_rows
from fitsmith.evaluation.losses import standard_errors
from fitsmith.evaluation.metrics import Metric
from fitsmith.evaluation.problem import Problem
from fitsmith.evaluation.splits import assign_crossfit_folds, k_fold
from fitsmith.task import Task

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uid|key|no|nr)$|^id[\W_]|^(person|patient|subject|participant|user|customer"
    r"|client|account|device|machine|speaker|household)([\W_]?(name|code|number))?$)|[a-z](Id|ID)$"
)
_FEWEST_ENTITIES, _FEWEST_UNNAMED_ENTITIES = 10, 30
"""Fewer values make an ordinary category, unless the column's name says that it is an ID."""
_FEWEST_ROWS_EACH, _FEW_ROWS_EACH = 1.5, 40
"""Rows for each value. With fewer than the first, folds seldom share an entity."""
_SMALL_SHARE = 0.011
"""An unnamed ID has `_FEW_ROWS_EACH`, or this share of the rows. A brand or region has more."""
_SIGNIFICANT = 4
"""Standard errors. Many columns are tested, so the usual two would let some through."""
_SCREENED_ROWS, _SCREENED_COLUMNS = 50_000, 60
"""Limits that keep the check quick on a large table."""
_PROBE_FOLDS = 3
"""Few, since the quick model is cross-validated twice before the search can start."""
_WORSE_BY = 1.25
"""The ratio of the two losses that earns a notice. It is 1.12 in RMSE."""


@dataclass(frozen=True)
class EntityCheck:
    schema: Schema
    table: Table
    y: np.ndarray
    task: Task
    weight: np.ndarray
    metric: Metric
    seconds: float
    """The whole fit's budget."""

    def notices(self, X: Any, distinct: np.ndarray, time: str | None, seed: int) -> list[str]:
        """`distinct` are the rows in a random order, without copies."""
        rng, rows = np.random.default_rng(seed), distinct[:_SCREENED_ROWS]
        columns = {name: values for name, values in self._columns(X).items() if name != time}
        shares = {name: self._own_share(name, v[rows], rows) for name, v in columns.items()}
        ranked = sorted(filter(shares.get, shares), key=lambda name: -shares[name])
        for name in ranked[: 1 + any(_ID_NAME.search(name) for name in ranked[1:2])]:
            if scores := self._measure(
                columns[name], name in self.schema.used_names, distinct, rng
            ):
                return [
                    f"Rows that share a value of {name!r} are alike, and the validation score is "
                    f"for values that the model has seen. A quick model scores {self.metric.name} "
                    f"{scores[0]:.3g} on those and {scores[1]:.3g} on new ones. If you will "
                    f"predict for new ones, pass this column as groups= (or --group)."
                ]
        return []

    def _columns(self, X: Any) -> dict[str, np.ndarray]:
        """Categories and whole numbers, those with an ID's name first."""
        numbers = dict(zip(self.schema.number_sources, self.table.numbers.T, strict=True))
        categories = dict(zip(self.schema.category_sources, self.table.categories.T, strict=True))
        found, given = {}, cache(lambda: Input(X).columns())
        for column in sorted(self.schema.columns, key=lambda c: not _ID_NAME.search(c.name)):
            if isinstance(column, Category):
                found[column.name] = numbers.get(column.name, categories[column.name])
            elif isinstance(column, Number):
                head = numbers[column.name][:200]
                if np.array_equal(head, head.round(), equal_nan=True):
                    found[column.name] = numbers[column.name]
            elif isinstance(column, Ignored) and column.reason == "as asked":
                # Other columns may tell its entities apart all the same.
                raw = given()[self.schema.columns.index(column)]
                with suppress(ValueError):  # it may have been ignored for being unreadable
                    cells = to_cells(raw)
                    found[column.name] = (
                        cells if isinstance(cells, np.ndarray) else distinct_cells(cells).codes
                    )
            if len(found) == _SCREENED_COLUMNS:
                break
        return found

    def _own_share(self, name: str, values: np.ndarray, rows: np.ndarray) -> float:
        """The share of the target's variance that is each value's own, or zero if unsure.

        A quantity's effect is much like that of the next value up, and an ID's is not.
        """
        codes = pd.factorize(values, sort=True)[0]
        y, codes = self.y[rows][codes >= 0], codes[codes >= 0]
        sizes, is_named = np.bincount(codes), bool(_ID_NAME.search(name))
        fewest = _FEWEST_ENTITIES if is_named else _FEWEST_UNNAMED_ENTITIES
        if (sizes > 1).sum() < fewest or len(y) < _FEWEST_ROWS_EACH * len(sizes):
            return 0.0
        if not is_named and sizes[codes].mean() > max(_FEW_ROWS_EACH, _SMALL_SHARE * len(y)):
            return 0.0
        target = (
            y == np.bincount(y).argmax()
            if self.task.is_classification
            else pd.Series(y).rank().to_numpy()
        )
        means = np.bincount(codes, target) / sizes
        within = np.square(target - means[codes]).sum() / (len(y) - len(sizes))
        excess = np.square(np.diff(means)) - within * (1 / sizes[1:] + 1 / sizes[:-1])
        precision = np.minimum(np.minimum(sizes[1:], sizes[:-1]), np.median(sizes[codes]))
        share = float(np.average(excess, weights=precision) / (2 * target.var() + 1e-300))
        if is_named:  # what little the ID explains may still be most of what others leave
            return 1 + max(share, 0)
        return share if standard_errors(precision * excess) > _SIGNIFICANT else 0.0

    def _measure(
        self, values: np.ndarray, is_used: bool, distinct: np.ndarray, rng: np.random.Generator
    ) -> tuple[float, float] | None:
        """The scores on known entities and on new ones, if the second is far worse."""
        count = probe_rows(self.table)
        entity = pd.factorize(values[distinct], use_na_sentinel=False)[0]
        turn = pd.Series(entity).groupby(entity).cumcount().to_numpy()
        # Whole entities, though not so much of a large one that few are left.
        usable = np.flatnonzero(turn < count / _FEWEST_UNNAMED_ENTITIES)
        order = rng.permutation(entity.max() + 1)[entity[usable]]
        some = usable[np.argsort(order, kind="stable")[:count]]
        rows, entity = distinct[some], pd.factorize(entity[some])[0]
        table, y, weight = self.table.take(rows), self.y[rows], self.weight[rows]
        if entity.max() < _PROBE_FOLDS or np.ptp(y) == 0:
            return None
        if is_used:  # as a category too: a search can learn a numeric ID, and a small booster not
            codes = np.column_stack([table.categories, entity]).astype(np.int32)
            sizes = *table.cardinalities, int(entity.max()) + 1
            table = replace(table, categories=codes, cardinalities=sizes)

        def scored(groups: np.ndarray | None) -> Probed:
            splits = k_fold(y, self.task, groups, _PROBE_FOLDS, rng)
            crossfit_folds = assign_crossfit_folds(splits, y, self.task, groups, rng)
            given = table, y, self.task, weight, splits, crossfit_folds
            return probe(Problem(*given, self.metric, 0, MOST_CHARACTERS), self.seconds)

        known, new = scored(None), scored(entity)
        is_worse = new.loss > _WORSE_BY * known.loss and math.isfinite(new.score)
        return (known.score, new.score) if is_worse else None
