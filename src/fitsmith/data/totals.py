"""Summary rows: those at either end of a table that sum or average the others.

Such a row is known by its arithmetic. Each cell that equals its column's sum or mean is evidence,
and the less likely a real row is to hold that value, the stronger. The evidence is a log
likelihood ratio, in powers of ten, of "summary row" against "real row".
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fitsmith.data.cells import Distinct, distinct, to_cells
from fitsmith.data.inputs import Input, is_polars
from fitsmith.data.numerals import is_number, to_floats
from fitsmith.data.words import MISSING_ANYWHERE, fold, has_digits, listing, spell
from fitsmith.runtime.printing import counted

TOTALS = "totals or averages"
"""As a notice calls them."""
LAST_ROWS = 12
"""Summary rows are sought among this many, with the empty rows and notes around them."""
_SAMPLE_ROWS = 300
_EDGE_COLUMNS = 60
"""Of a wide table, this many columns are checked at each end."""
_MANY_ROWS = 20_000
"""Above this, numbers stored as text are too slow to parse unless a total is in sight."""
_PROOF = 5.0
"""Odds of 100,000 to 1, because to lose a real row must be far rarer than to keep a total."""
_MATCH_PRIOR = 0.5
"""A summary row sums about half of the columns, and averages the rest or leaves them empty."""
_STRONG_MATCH = 0.5
_ORDINARY_CELL = -1.0
"""A summary row may hold a cell such as a ratio or a year, but seldom does."""
_UNEXPLAINED_ROW = -2.0
"""Real rows seldom stand between a summary row and the rows that it covers, or below it."""
_CLEAR_LABEL, _CLEAREST_LABEL = 0.6, 2.0
"""A label or an empty cell supports the arithmetic, and can never stand in for it."""
_SLACK = 0.01
"""Of a sum, or of the standard deviation for a mean: the cells may have been rounded since."""
_COLLINEAR = 0.95
_KNOWN_LABEL = re.compile(r"((grand )?totals?|sum|summe|gesamt|totaal|totale|mean|average)\W*")
"""Settles tables that are too short for arithmetic to prove anything."""


@dataclass
class RunningTotals:
    """The sum and the count of each named column, over the earlier parts of a file."""

    n_rows: int = 0
    columns: dict[Any, np.ndarray] = field(default_factory=dict)

    def add(self, frame: pd.DataFrame) -> None:
        self.columns = {
            name: self.of(name) + _sum_and_count(column.to_numpy(float, na_value=np.nan))
            for name, column in frame.select_dtypes("number").items()
        }
        self.n_rows += len(frame)

    def of(self, name: Any) -> np.ndarray:
        return self.columns.get(name, np.full(2, np.nan if self.n_rows else 0.0))


@dataclass(frozen=True)
class Summaries:
    rows: list[int]
    """The positions of the summary rows, and of the empty rows and notes around them."""
    notice: str


def find_summaries(X: Any, y: Any = None, earlier: RunningTotals | None = None) -> Summaries | None:
    """The summary rows of any table that `fit` takes. `y` counts as one more column."""
    source, earlier = Input(X), earlier or RunningTotals()
    if source.is_sparse or source.n_rows < 3:
        return None
    named = list(zip(source.names or range(source.n_columns), source.columns(), strict=True))
    if len(named) > 2 * _EDGE_COLUMNS:
        named = named[:_EDGE_COLUMNS] + named[-_EDGE_COLUMNS:]
    if y is not None:
        y = y if isinstance(y, pd.Series | np.ndarray) else np.asarray(y, dtype=object)
        if y.shape in ((source.n_rows,), (source.n_rows, 1)):
            named.append((None, y if y.ndim == 1 else np.asarray(y)[:, 0]))

    def search(order: slice | np.ndarray) -> tuple[list[_Column], Summaries | None]:
        """At the end of the rows that `order` selects. The rows that it skips are subtotals."""
        ordered = np.arange(source.n_rows)[order]
        start = max(len(ordered) - LAST_ROWS, 0)
        sample = np.linspace(0, start, min(start, _SAMPLE_ROWS), endpoint=False, dtype=int)
        rows = np.concatenate([ordered[sample], ordered[start:]])
        columns = [_Column(c, order, rows, len(sample), earlier.of(name)) for name, c in named]
        found = _summary_rows(columns, range(max(len(sample), 2), len(rows)))
        if not found:
            return columns, None
        subtotals = np.delete(np.arange(source.n_rows), order).tolist()
        left_out = sorted([*subtotals, *rows[_with_surroundings(found, columns)].tolist()])
        labels = [next(filter(None, (c.label(row) for c in columns)), "") for row in found]
        shown = f" ({listing(list(filter(None, labels)))})" if any(labels) else ""
        count = counted(len(found) + len(subtotals), "row")
        return columns, Summaries(left_out, f"Left out {count} of {TOTALS}{shown}.")

    with np.errstate(all="ignore"):
        columns, summaries = search(slice(None))
        if summaries or earlier.n_rows:
            return summaries
        if (is_subtotal := _subtotals(columns, source.n_rows)).any():
            summaries = search(np.flatnonzero(~is_subtotal))[1]
        return summaries or search(slice(None, None, -1))[1]


def without_summaries(X: Any, y: Any, *per_row: Any) -> tuple[list[Any], list[str]]:
    """X, y and arrays such as weights without the summary rows, and a notice if there were any."""
    summaries = find_summaries(X, y)
    if summaries is None:
        return [X, y, *per_row], []
    table = Input(X).data
    kept = np.delete(np.arange(table.shape[0]), summaries.rows)

    def shortened(values: Any) -> Any:
        if values is None or len(values) != table.shape[0]:
            return values  # for its own check to refuse
        if isinstance(values, list | tuple):
            return [values[row] for row in kept]
        return _take(values, kept)

    return list(map(shortened, [table, y, *per_row])), [summaries.notice]


class _Column:
    """A sample of a column that ends in its last rows, and the totals of all the rows."""

    def __init__(
        self,
        column: Any,
        order: slice | np.ndarray,
        rows: np.ndarray,
        n_sampled: int,
        earlier: np.ndarray,
    ) -> None:
        self._cells = to_cells(_take(column, rows))
        self._column, self._order, self._n_sampled = column, order, n_sampled
        self.numbers = _to_numbers(self._cells)
        self._totals = np.full(2, np.nan)
        sizes = np.abs(np.nan_to_num(self.numbers))
        is_quick = isinstance(self._cells, np.ndarray) or len(column) <= _MANY_ROWS
        if sizes.any() and (is_quick or sizes[n_sampled:].max() > 2 * sizes[:n_sampled].max()):
            self._totals = earlier + _sum_and_count(self.all_above(n_sampled))
        self._statistics: dict[int, tuple[np.ndarray, float, float, float]] = {}

    @cached_property
    def texts(self) -> list[str]:
        """With "" for a missing value."""
        cells = distinct(self._cells)
        texts = [
            "" if fold(text) in MISSING_ANYWHERE else text for text in map(spell, cells.values)
        ]
        return cells.spread(texts, object).tolist()

    def label(self, row: int) -> str:
        return self.texts[row] if math.isnan(self.numbers[row]) else ""

    def all_above(self, end: int) -> np.ndarray:
        numbers = _to_numbers(to_cells(self._column))[self._order]
        return numbers[: len(numbers) - len(self.numbers) + end]

    def statistics(self, end: int) -> tuple[np.ndarray, float, float, float]:
        """The sampled values above row `end`, and the column's sum, mean and deviation there."""
        if end not in self._statistics:
            values = self.numbers[:end][~np.isnan(self.numbers[:end])]
            total, count = self._totals + _sum_and_count(self.numbers[self._n_sampled : end])
            deviation = values.std() if len(values) > 1 else math.nan
            self._statistics[end] = values, total, total / count, deviation
        return self._statistics[end]

    def match(self, row: int, end: int) -> tuple[str, float]:
        """What the row's number is to the rows above `end`, and how much evidence that gives."""
        value = float(self.numbers[row])
        values, total, mean, deviation = self.statistics(end)
        if math.isnan(total + deviation):
            return "neutral", 0.0
        # A common value that is only roughly the mean, such as 0 for 0.3, may be a real row's.
        unremarkable = "neutral" if abs(value - mean) <= _SLACK * max(deviation, 0.5) else "weak"
        if value == 0:
            return unremarkable, 0.0
        rounding = _rounding(value)
        # In a column that doubles, every row is the sum of those above it.
        doubles = value == 2 * values[-1] == 4 * values[-2]
        if abs(value - total) <= rounding + _SLACK * abs(total) and not doubles:
            kind, error = "sum", abs(value - total)
        elif not deviation and value == values[0]:
            return "neutral", 0.0
        elif abs(value - mean) <= rounding + _SLACK * deviation:
            kind, error = "mean", abs(value - mean)
        else:
            counts_up = len(values) > 4 and (np.diff(values, append=value) > 0).all()
            return "neutral" if counts_up and value.is_integer() else "other", 0.0
        if kind == "sum" and np.count_nonzero(values) < 2:
            return kind, 0.0  # a rare 1 that comes up again is no total
        evidence = math.log10(_MATCH_PRIOR / _probability(value, error, values))
        # The centre point of a designed experiment is the mean of the others, and a real row.
        is_centre = kind == "mean" and math.isclose(2 * value, values.min() + values.max())
        if is_centre or (kind == "mean" and evidence < _STRONG_MATCH):
            return unremarkable, 0.0
        return kind, max(evidence, 0.0)

    def rarity(self, row: int, end: int) -> float:
        """The evidence in a cell that holds no number: how unlike the cells above it is."""
        text, above = self.texts[row], self.texts[:end]
        if not text:
            alike = above.count("")
        elif text in above:
            return 0.0
        else:
            # A new value is as likely as the values that occur once (Good, 1953).
            once = (other for other, count in Counter(above).items() if count == 1 and other)
            alike = sum(has_digits(other) == has_digits(text) for other in once)
        return math.log10((end + 1) / (alike + 1))


def _summary_rows(columns: list[_Column], last_rows: range) -> list[int]:
    """Try each of the last rows as the end of the data, and keep the best explanation."""
    candidates = [r for r in last_rows if any(not math.isnan(c.numbers[r]) for c in columns)]
    best: tuple[float, list[int]] = 0.0, []
    for position, end in enumerate(candidates):
        below = candidates[position:]
        evidence = {row: _evidence(columns, row, end) for row in below}
        if max(evidence.values()) < _PROOF:
            continue
        # Beside a row that is proven, half the evidence is enough.
        unproven = [row for row in below if evidence[row] < _PROOF]
        others = [r for r in unproven if evidence[r] > _PROOF / 2 or _is_statistic(columns, r, end)]
        unexplained = len(unproven) - len(others)
        proof = _PROOF - _UNEXPLAINED_ROW * unexplained
        proven = [row for row in below if evidence[row] >= proof]
        score = sum(evidence[row] for row in proven) + _UNEXPLAINED_ROW * unexplained
        if proven and score >= best[0]:
            best = score, sorted(proven + others)
    return best[1]


def _subtotals(columns: list[_Column], n_rows: int) -> np.ndarray:
    """The rows that each sum a run of rows, where the last row is half of all that is above it."""
    last = len(columns[0].numbers) - 1
    halved = [
        np.nan_to_num(column.all_above(last))
        for column in columns
        if abs(2 * column.numbers[last] / column.statistics(last)[1] - 1) < _SLACK
    ]
    is_subtotal, run = np.zeros(n_rows, dtype=bool), np.zeros(len(halved))
    for row, values in enumerate(np.transpose(halved)):
        is_subtotal[row] = run.any() and (np.abs(values - run) <= _SLACK / 10 * np.abs(run)).all()
        run = 0 * run if is_subtotal[row] else run + values
    return is_subtotal


def _evidence(columns: list[_Column], row: int, end: int) -> float:
    """That this row summarises the rows above `end`."""
    matches = {c: c.match(row, end) for c in columns if not math.isnan(c.numbers[row])}
    kinds = Counter(kind for kind, _ in matches.values())
    if not kinds["sum"] + kinds["mean"]:
        return 0.0
    rest = [column for column in columns if column not in matches]
    is_known = any(_KNOWN_LABEL.fullmatch(fold(column.texts[row])) for column in rest)
    label = sum(sorted(column.rarity(row, end) for column in rest)[-2:])
    ordinary = kinds["other"] + sum(c.texts[row] in set(c.texts[:end]) - {""} for c in rest)
    # A real row holds means too where missing values were imputed, beside its ordinary cells.
    if is_known or label >= _CLEAR_LABEL:
        counts_means = ordinary < kinds["sum"] + kinds["mean"]
    else:
        counts_means = not ordinary + kinds["weak"]
    counted = ("sum", "mean") if counts_means else ("sum",)
    matched = {column: evidence for column, (kind, evidence) in matches.items() if kind in counted}
    if not matched:
        return 0.0
    arithmetic = float(np.sum(list(matched.values()) / _copies(list(matched), end)))
    support = _PROOF if is_known else min(label, _CLEAREST_LABEL)
    if kinds["sum"] > kinds["mean"]:
        ordinary += min(kinds["weak"], 2)  # not each, as an export may fill empty cells with 0
    return arithmetic + support + _ORDINARY_CELL * ordinary


def _last_place(value: float) -> float:
    """0.01 for 12.34, and 100 for 1,200."""
    return 10.0 ** int(Decimal(f"{value:.12g}").normalize().as_tuple().exponent)


def _rounding(value: float) -> float:
    """How far rounding may have moved a value, which keeps two digits or all its whole ones."""
    return min(_last_place(value), max(1, abs(value) / 10)) / 2


def _probability(value: float, error: float, values: np.ndarray) -> float:
    """That a real row comes this close to `value`, from the density of its nearest neighbours."""
    unit, are_whole = _last_place(value), np.array_equal(values, values.astype(np.int64))
    if are_whole and unit >= 1 and not error:
        unit = float(np.gcd.reduce(values.astype(np.int64)))
    distances, window = np.abs(values - value), unit / 2 + error
    n_near = math.isqrt(len(values) - 1) + 1
    radius = max(np.sort(distances)[n_near - 1], window)
    share = np.mean(distances <= radius)
    centre = np.median(values)
    reach = max(np.abs(values - centre).max(), unit)
    if abs(value - centre) > reach:  # beyond all values, the density falls as a Pareto tail does
        share = n_near / len(values) * reach / abs(value - centre)
    if are_whole and unit < 1:
        share /= len(values)
    return max(float(share * window / radius), 1e-30)


def _copies(columns: list[_Column], end: int) -> np.ndarray:
    """How many of these columns say the same as each, so that it counts only once."""
    values = np.array([column.numbers[:end] for column in columns])
    values = np.where(np.isnan(values), np.nanmean(values, axis=1, keepdims=True), values)
    return np.maximum((np.abs(np.atleast_2d(np.corrcoef(values))) > _COLLINEAR).sum(axis=1), 1)


def _is_statistic(columns: list[_Column], row: int, end: int) -> bool:
    """Whether the row is another of the usual statistics, which may stand beside sum and mean."""
    labels = [column.rarity(row, end) for column in columns if column.label(row)]
    if min(labels, default=0) < _CLEAR_LABEL:
        return False
    agreements = []
    for column in columns:
        if not math.isnan(value := column.numbers[row]):
            usual = pd.Series(column.all_above(end)).agg(["min", "max", "median", "std", "count"])
            agreements.append(np.abs(usual - value) <= _rounding(value) + _SLACK * usual["std"])
    return bool(np.all(agreements, axis=0).any())


def _with_surroundings(summaries: list[int], columns: Sequence[_Column]) -> list[int]:
    """With the empty rows above the first of them, and the empty rows and notes below it."""
    filled = np.sum([np.array(column.texts, dtype=object) != "" for column in columns], axis=0)
    has_number = np.any([~np.isnan(column.numbers) for column in columns], axis=0)
    first = summaries[0]
    while first > max(len(filled) - LAST_ROWS, 0) and not filled[first - 1]:
        first -= 1
    below = range(first, len(filled))
    return [row for row in below if row in summaries or (filled[row] < 2 and not has_number[row])]


def _take(values: Any, rows: np.ndarray) -> Any:
    return (
        values[rows] if is_polars(values) or isinstance(values, np.ndarray) else values.take(rows)
    )


def _to_numbers(cells: np.ndarray | pd.DatetimeIndex | Distinct) -> np.ndarray:
    """NaN for any cell that is not a finite number, and for all cells if most are not."""
    if isinstance(cells, np.ndarray):
        return np.where(np.isfinite(cells), cells, np.nan).astype(float, copy=False)
    glance = cells.values[:LAST_ROWS] if isinstance(cells, Distinct) else []
    if 2 * sum(map(is_number, glance)) <= len(glance):
        return np.full(len(cells), np.nan)
    return _to_numbers(to_floats(cells))


def _sum_and_count(numbers: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(numbers)
    return np.array([numbers.sum(where=is_finite), np.count_nonzero(is_finite)])
