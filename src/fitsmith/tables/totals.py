"""Summary rows: those at the end of a table that sum or average the rows above them.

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

from fitsmith.tables.cells import Distinct, distinct, to_cells
from fitsmith.tables.inputs import Input, is_polars
from fitsmith.tables.numerals import decimal_mark, to_number
from fitsmith.tables.words import GAPS, fold, spell

LAST_ROWS = 12
"""Summary rows are sought among this many, with the empty rows and notes around them."""
_SAMPLE_ROWS = 300
_EDGE_COLUMNS = 60
"""Of a wide table, this many columns are checked at each end."""
_MANY_ROWS = 20_000
"""Above this, numbers stored as text are too slow to parse unless a total is in sight."""
_PROOF = 5.0
"""A real row gives this much evidence in at most one table of 100,000."""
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
class Footer:
    rows: list[int]
    """The positions of the summary rows, and of the empty rows and notes around them."""
    notice: str


def find_footer(X: Any, y: Any = None, earlier: RunningTotals | None = None) -> Footer | None:
    """The summary rows of any table that `fit` takes. `y` counts as one more column."""
    source, earlier = Input(X), earlier or RunningTotals()
    if source.is_sparse or source.n_rows < 3:
        return None
    named = list(zip(source.names or range(source.n_columns), source.columns(), strict=True))
    if len(named) > 2 * _EDGE_COLUMNS:
        named = named[:_EDGE_COLUMNS] + named[-_EDGE_COLUMNS:]
    if y is not None:
        y = y if hasattr(y, "dtype") else np.asarray(y, dtype=object)
        if y.shape in ((source.n_rows,), (source.n_rows, 1)):
            named.append((None, y if len(y.shape) == 1 else np.asarray(y)[:, 0]))
    start = max(source.n_rows - LAST_ROWS, 0)
    sample = np.linspace(0, start, min(start, _SAMPLE_ROWS), endpoint=False, dtype=int)
    rows = np.concatenate([sample, np.arange(start, source.n_rows)])
    with np.errstate(all="ignore"):
        columns = [_Column(cells, rows, len(sample), earlier.of(name)) for name, cells in named]
        summaries = _summary_rows(columns, range(max(len(sample), 2), len(rows)))
    if not summaries:
        return None
    labels = (next(filter(None, (c.label(row) for c in columns)), "") for row in summaries)
    shown = ", ".join(repr(label[:60]) for label in labels if label)
    what = "a row that sums or averages" if len(summaries) == 1 else "rows that summarise"
    notice = f"Left out {what} the rows above{f' ({shown})' if shown else ''}."
    return Footer(rows[_with_surroundings(summaries, columns)].tolist(), notice)


class _Column:
    """A sample of a column that ends in its last rows, and the totals of all the rows."""

    def __init__(self, column: Any, rows: np.ndarray, n_sampled: int, earlier: np.ndarray) -> None:
        self._cells = to_cells(column[rows] if is_polars(column) else column.take(rows))
        self._column, self._rows, self._n_sampled = column, rows, n_sampled
        self.numbers = _to_numbers(self._cells)
        self.is_numeric = not np.isnan(self.numbers).all()
        self._totals = np.full(2, np.nan)
        sizes = np.abs(np.nan_to_num(self.numbers))
        is_quick = isinstance(self._cells, np.ndarray) or len(column) <= _MANY_ROWS
        if self.is_numeric and (is_quick or sizes[n_sampled:].max() > 2 * sizes[:n_sampled].max()):
            self._totals = earlier + _sum_and_count(self.all_above(n_sampled))
        self._statistics: dict[int, tuple[np.ndarray, float, float, float]] = {}

    @cached_property
    def texts(self) -> list[str]:
        """With "" for a missing value."""
        cells = distinct(self._cells)
        texts = ["" if fold(text) in GAPS else text for text in map(spell, cells.values)]
        return cells.spread(texts, object).tolist()

    def label(self, row: int) -> str:
        return self.texts[row] if math.isnan(self.numbers[row]) else ""

    def all_above(self, end: int) -> np.ndarray:
        return _to_numbers(to_cells(self._column))[: self._rows[end]]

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
        unit, rounding = _last_place(value), _rounding(value)
        # In a column that doubles, every row is the sum of those above it.
        doubles = abs(2 * values[-1] - total) <= 1 and len(values) > 3
        if abs(value - total) <= rounding + _SLACK * abs(total) and not doubles:
            kind, error = "sum", abs(value - total)
        elif not deviation and value == values[0]:
            return "neutral", 0.0
        elif abs(value - mean) <= rounding + _SLACK * deviation:
            kind, error = "mean", abs(value - mean)
        else:
            is_row_number = value > values[-1] and (np.diff(values) > 0).all()
            return "neutral" if is_row_number and unit >= 1 and len(values) > 4 else "other", 0.0
        evidence = math.log10(_MATCH_PRIOR / _probability(value, unit, error, values))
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
            alike = sum(_has_digits(other) == _has_digits(text) for other in once)
        return math.log10((end + 1) / (alike + 1))


def _summary_rows(columns: list[_Column], last_rows: range) -> list[int]:
    """Try each of the last rows as the end of the data, and keep the best explanation."""
    numeric = [column for column in columns if column.is_numeric]
    candidates = [r for r in last_rows if any(not math.isnan(c.numbers[r]) for c in numeric)]
    best: tuple[float, list[int]] = 0.0, []
    for position, end in enumerate(candidates):
        below = candidates[position:]
        evidence = {row: _evidence(columns, row, end) for row in below}
        if max(evidence.values()) < _PROOF:
            continue
        others = [r for r in below if evidence[r] < _PROOF and _is_statistic(columns, r, end)]
        unexplained = sum(evidence[row] < _PROOF for row in below) - len(others)
        proof = _PROOF - _UNEXPLAINED_ROW * unexplained
        proven = [row for row in below if evidence[row] >= proof]
        score = sum(evidence[row] for row in proven) + _UNEXPLAINED_ROW * unexplained + len(others)
        if proven and score > best[0]:
            best = score, sorted(proven + others)
    return best[1]


def _evidence(columns: list[_Column], row: int, end: int) -> float:
    """That this row summarises the rows above `end`."""
    matches = {c: c.match(row, end) for c in columns if not math.isnan(c.numbers[row])}
    kinds = Counter(kind for kind, _ in matches.values())
    if not kinds["sum"] + kinds["mean"]:
        return 0.0
    rest = [column for column in columns if column not in matches]
    is_known = any(_KNOWN_LABEL.fullmatch(fold(column.texts[row])) for column in rest)
    label = max((column.rarity(row, end) for column in rest), default=0.0)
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
    return arithmetic + support + _ORDINARY_CELL * ordinary


def _last_place(value: float) -> float:
    """0.01 for 12.34, and 100 for 1,200."""
    return 10.0 ** int(Decimal(f"{value:.12g}").normalize().as_tuple().exponent)


def _rounding(value: float) -> float:
    """How far rounding may have moved a value, which keeps two digits or all its whole ones."""
    return min(_last_place(value), max(1, abs(value) / 10)) / 2


def _probability(value: float, unit: float, error: float, values: np.ndarray) -> float:
    """That a real row comes this close to `value`, from the density of its nearest neighbours."""
    distances, window = np.abs(values - value), unit / 2 + error
    radius = max(np.sort(distances)[math.isqrt(len(values) - 1)], window)
    probability = np.mean(distances <= radius) * window / radius
    centre = np.median(values)
    reach = max(np.abs(values - centre).max(), unit)
    if abs(value - centre) > reach:  # beyond all values, the density falls as a Pareto tail does
        probability *= reach / abs(value - centre)
    if unit < 1 and np.array_equal(values, np.round(values)):
        probability /= len(values)
    return max(float(probability), 1e-30)


def _copies(columns: list[_Column], end: int) -> np.ndarray:
    """How many of these columns say the same as each, so that it counts only once."""
    values = np.array([column.numbers[:end] for column in columns])
    values = np.where(np.isnan(values), np.nanmean(values, axis=1, keepdims=True), values)
    return np.maximum((np.abs(np.atleast_2d(np.corrcoef(values))) > _COLLINEAR).sum(axis=1), 1)


def _is_statistic(columns: list[_Column], row: int, end: int) -> bool:
    """Whether the row is another of the usual statistics, which may stand beside sum and mean."""
    if not any(c.label(row) and c.label(row) not in c.texts[:end] for c in columns):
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


def _to_numbers(cells: np.ndarray | pd.DatetimeIndex | Distinct) -> np.ndarray:
    """NaN for any cell that is not a finite number, and for all cells if most are not."""
    if isinstance(cells, np.ndarray):
        return np.where(np.isfinite(cells), cells, np.nan).astype(float, copy=False)
    glance = cells.values[:LAST_ROWS] if isinstance(cells, Distinct) else []
    if 2 * sum(to_number(value, ".") is not None for value in glance) <= len(glance):
        return np.full(len(cells), np.nan)
    cells = distinct(cells)
    mark = decimal_mark(cells.values)[0] or "."
    return _to_numbers(cells.spread([to_number(value, mark) for value in cells.values], float))


def _sum_and_count(numbers: np.ndarray) -> np.ndarray:
    is_number = np.isfinite(numbers)
    return np.array([numbers.sum(where=is_number), np.count_nonzero(is_number)])


def _has_digits(text: str) -> bool:
    return any(map(str.isdigit, text))
