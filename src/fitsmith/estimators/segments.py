"""The ranges and categories of single columns in which a model does worst."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fitsmith.data import Schema, Table
from fitsmith.data.columns import Boolean, Category, Column, Date, Number
from fitsmith.data.privacy import COMMON_ROWS
from fitsmith.estimators.validation import OutOfFold
from fitsmith.evaluation.aggregates.bins import effective_size, quantile_cuts
from fitsmith.evaluation.losses import LOG
from fitsmith.report.text import exact, interval

_MOST_CELLS, _MOST_COLUMNS, _FEWEST_ROWS = 1_000_000, 100, 2000
"""These keep the search to a few hundredths of a second."""
_RANGES, _SHOWN, _SHOWN_OF_A_COLUMN = 5, 10, 2
_SEGMENT_ROWS = 2 * COMMON_ROWS
"""Effective rows. With fewer, a standard error means little."""
_LEAST_RATIO = 1.1
"""A segment whose error is less than this times the overall one is of no interest."""
_DIGITS = 6
"""A fit keeps its numbers in single precision, which would put 3 just below a cut at 3."""
_MISSING = "missing"


@dataclass
class _Partition:
    column: str
    names: list[str]
    codes: np.ndarray
    """Each row's segment. One past the named ones is none."""


@dataclass
class Segments:
    """Of some rows, which may be a sample of those that were predicted."""

    partitions: list[_Partition]
    chosen: np.ndarray

    @classmethod
    def of(
        cls,
        schema: Schema,
        read: Callable[[np.ndarray], Table],
        rows: np.ndarray,
        importance: dict[str, Any] | None,
    ) -> Self:
        """`read` gives some of `rows`. Of very many columns, the most important are searched."""
        chosen = np.unique(rows, return_index=True)[1]
        most = max(_MOST_CELLS // schema.n_columns, _FEWEST_ROWS)
        if len(chosen) > most:
            chosen = np.random.default_rng(0).choice(chosen, most, replace=False)
        leading = [each["column"] for each in importance["columns"]] if importance else []
        names = set(list(dict.fromkeys(leading + schema.used_names))[:_MOST_COLUMNS])
        return cls(list(_partitions(schema, read(rows[chosen]), names)) if names else [], chosen)

    def of_fit(self, rows: OutOfFold) -> dict[str, Any]:
        return {"segments": self.worst(rows.y, rows.predictions, rows.counts)}

    def worst(
        self, y: np.ndarray, outputs: np.ndarray, weight: np.ndarray
    ) -> dict[str, Any] | None:
        """Those whose error is higher than chance explains, the most surely high first."""
        y, outputs, weight = y[self.chosen], outputs[self.chosen], weight[self.chosen]
        if not self.partitions or len(y) < 2 * _SEGMENT_ROWS:
            return None
        errors = np.abs(y - outputs) if outputs.ndim == 1 else LOG.by_row(y, outputs)
        overall = float(np.average(errors, weights=weight))
        ratios = errors / (overall or 1)
        spread = np.average(np.square(ratios - 1), weights=weight)
        # About the largest of this many standard normal draws, and a margin.
        sure = 0.5 + math.sqrt(2 * math.log(1 + sum(len(each.names) for each in self.partitions)))
        found = []
        for each in self.partitions:
            total, squares, first, second = (
                np.bincount(each.codes, terms, len(each.names) + 1)[:-1]
                for terms in (weight, weight**2, weight * ratios, weight * ratios**2)
            )
            size = effective_size(total, squares)
            with np.errstate(invalid="ignore", divide="ignore"):
                mean = first / total
                # Its own spread too, so that one outlier cannot condemn a segment.
                error = np.sqrt(np.maximum(second / total - mean**2, spread) / size)
            is_worse = (size >= _SEGMENT_ROWS) & (mean > np.maximum(1 + sure * error, _LEAST_RATIO))
            bounds = (mean - 2 * error).tolist()
            for at in sorted(np.flatnonzero(is_worse), key=bounds.__getitem__)[
                -_SHOWN_OF_A_COLUMN:
            ]:
                segment = {"column": each.column, "values": each.names[at]}
                segment |= {"weight": total[at].item(), "error": overall * mean[at].item()}
                found.append((bounds[at], segment))
        found.sort(key=lambda pair: -pair[0])
        return {
            "measure": "mean absolute error" if outputs.ndim == 1 else "log loss",
            "overall": overall,
            "weight": float(weight.sum()),
            "worst": [segment for _, segment in found[:_SHOWN]],
        }


def _partitions(schema: Schema, table: Table, wanted: set[str]) -> Iterator[_Partition]:
    categories = dict(zip(schema.category_sources, table.categories.T, strict=True))
    start = 0
    for column in schema.columns:
        numbers, start = (
            table.numbers[:, start : start + column.n_numbers],
            start + column.n_numbers,
        )
        if column.name not in wanted:
            continue
        if isinstance(column, Category) and column.also != "number":
            names = [name or _MISSING for name in column.categories[: column.n_common]]
            codes = categories[column.name]
            is_named = (codes >= 0) & (codes < len(names))
            yield _Partition(column.name, names, np.where(is_named, codes, len(names)))
        elif isinstance(column, Number | Boolean | Category):
            yield _ranges(column, numbers[:, 0])
        elif isinstance(column, Date) and "time" in column.parts:
            days = numbers[:, column.parts.index("time")]
            yield _ranges(column, np.floor(days + 0.01))  # midnight may have been rounded down


def _ranges(column: Column, values: np.ndarray) -> _Partition:
    is_known = np.isfinite(values)
    known = _without_rounding_errors(values[is_known])
    distinct, counts = np.unique(known, return_counts=True)
    if isinstance(column, Date):
        # The first of a month, unless that would leave a single range.
        days = np.ceil(quantile_cuts(known, min(_RANGES, len(known) // _SEGMENT_ROWS))).astype(
            "M8[D]"
        )
        months = np.unique(days.astype("M8[M]").astype("M8[D]"))
        days = months if len(months) == len(days) else np.unique(days)
        cuts, ends = days.astype(float), pairwise([None, *map(str, days), None])
        names = [_period(*pair) for pair in ends]
    elif len(distinct) <= 2 * _RANGES and (counts >= COMMON_ROWS).all():
        cuts, names = distinct[1:], [exact(value) for value in distinct.tolist()]
        if isinstance(column, Boolean):
            names = [str(value > 0.5) for value in distinct]
    else:
        cuts = quantile_cuts(known, min(_RANGES, len(known) // _SEGMENT_ROWS))
        names = [interval(*pair) for pair in pairwise([None, *map(exact, cuts.tolist()), None])]
    codes = np.full(len(values), len(names))
    codes[is_known] = cuts.searchsorted(known, "right")
    return _Partition(column.name, [*names, _MISSING], codes)


def _period(start: str | None, end: str | None) -> str:
    words = [f"{word} {day}" for word, day in (("from", start), ("before", end)) if day]
    return ", ".join(words) or "all"


def _without_rounding_errors(values: np.ndarray) -> np.ndarray:
    if not values.any():
        return values
    sizes = np.maximum(np.abs(values), np.abs(values).mean())
    factors = 10.0 ** np.clip(_DIGITS - 1 - np.floor(np.log10(sizes)), -300, 300)
    return np.round(values * factors) / factors + 0.0
