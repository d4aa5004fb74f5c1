"""Blocks made from the number columns."""

import numpy as np
from scipy.special import ndtri

from fitsmith.data.features.blocks import (
    SAMPLE_ROWS,
    Matrix,
    Rows,
    State,
    column_quantiles,
    count_distinct,
    row_chunks,
    sample,
)
from fitsmith.data.table import Table

LARGEST = 1e15
"""Infinities become this, which keeps their order and leaves room to square them in float32."""
CONTINUOUS_FROM = 8
"""Distinct values from which a column is a quantity rather than a flag or a grade."""
_LEAST_MISSING_SHARE = 0.002
"""A flag for rarer missing values would be too rare to learn from."""


def bounded(values: np.ndarray) -> np.ndarray:
    return np.minimum(np.maximum(values, -LARGEST), LARGEST).astype(np.float32, copy=False)


def zero_filled(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def squashed(values: np.ndarray) -> np.ndarray:
    values = zero_filled(values)
    return values / np.sqrt(1 + np.square(values / 3))


def unit_ratios(scaling: State, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Columns of like spread probably share a unit, so they are subtracted in that unit."""
    ratio = scaling["scale"][right] / scaling["scale"][left]
    return bounded(np.where((ratio > 0.3) & (ratio < 3), ratio, 1))


class Numbers:
    """The numbers, centred and scaled first so that float32 keeps their detail. NaN stays."""

    max_sparse_columns, max_sparse_cells = 300, 20_000_000

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        sparse = rows.table.sparse
        filled = np.zeros(0, int) if sparse is None else (sparse != 0).sum(axis=0)
        kept = min(self.max_sparse_columns, max(20, self.max_sparse_cells // len(rows)))
        state = {"sparse": np.sort(np.argsort(-filled, kind="stable")[:kept])}
        values = (
            rows.table.numbers
            if sparse is None
            else sparse[:SAMPLE_ROWS, state["sparse"]].toarray()
        )
        values = sample(values)
        low, lower, centre, upper, high = column_quantiles(values, np.linspace(0, 1, 5))
        scale = np.where(upper > lower, upper - lower, (high - low) / 2)
        return state | {
            "centre": centre,
            "scale": np.where(scale > 0, scale, 1.0),
            "distinct": count_distinct(values),
        }

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        return self.of_rows(state, rows.table)

    def of_rows(self, state: State, table: Table, order: np.ndarray | None = None) -> np.ndarray:
        """In chunks, so that a large table is never copied whole."""
        raw: Matrix = table.numbers if table.sparse is None else table.sparse[:, state["sparse"]]
        scaled = np.empty((len(table if order is None else order), raw.shape[1]), dtype=np.float32)
        if order is not None:
            # Reading in the table's order and writing in the new one suits columns stored apart.
            places = np.full(len(table), -1)
            places[order] = np.arange(len(order))
        with np.errstate(over="ignore"):
            for chunk in row_chunks(*raw.shape):
                values = raw[chunk] if table.sparse is None else raw[chunk].toarray()
                values = bounded((values - state["centre"]) / state["scale"])
                if order is None:
                    scaled[chunk] = values
                else:
                    kept = places[chunk] >= 0
                    scaled[places[chunk][kept]] = values if kept.all() else values[kept]
        return scaled


class MissingIndicator:
    """A flag for each number column that has missing values."""

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        return {
            "columns": np.flatnonzero(
                np.isnan(sample(rows["numbers"])).mean(axis=0) > _LEAST_MISSING_SHARE
            )
        }

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        return np.isnan(rows["numbers"][:, state["columns"]]).astype(np.float32)


class Clipped:
    """Numbers squashed smoothly into (-3, 3), as in RealMLP (Holzmüller et al., 2024)."""

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        return {}

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        return squashed(rows["numbers"])


class Ranks:
    """Quantities mapped to a normal distribution by rank; flags and grades only clipped."""

    levels = np.linspace(0.004, 0.996, 33)

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        columns = np.flatnonzero(rows.states["numbers"]["distinct"] >= CONTINUOUS_FROM)
        knots = column_quantiles(sample(rows["numbers"])[:, columns], self.levels).T
        tied = knots[:, :, None] == knots[:, None, :]
        scores = 0.75 * tied @ ndtri(self.levels) / tied.sum(axis=2)
        return {"columns": columns, "knots": knots, "scores": scores}

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        ranked, numbers = rows["clipped"].copy(), rows["numbers"]
        for column, knots, scores in zip(
            state["columns"], state["knots"], state["scores"], strict=True
        ):
            ranked[:, column] = np.interp(numbers[:, column], knots, scores)
        return zero_filled(ranked)


def ramps_between_quantiles(numbers: np.ndarray, columns: np.ndarray, levels: np.ndarray) -> State:
    knots = column_quantiles(numbers[:, columns], levels)
    step, column = np.nonzero(np.diff(knots, axis=0) > 0)
    low, high = knots[step, column], knots[step + 1, column]
    return {"column": columns[column], "middle": (low + high) / 2, "width": high - low}


class Steps:
    """Ramps between each quantity's quantiles: a piecewise-linear encoding for linear models."""

    max_columns = 60

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        columns = np.flatnonzero(rows.states["numbers"]["distinct"] > 2)[: self.max_columns]
        return ramps_between_quantiles(sample(rows["numbers"]), columns, np.linspace(0.01, 0.99, 7))

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        ramps = (rows["numbers"][:, state["column"]] - state["middle"]) / state["width"]
        return zero_filled(ramps.clip(-0.5, 0.5))


class Arithmetic:
    """Ratios, differences, products and sums of pairs: what axis-aligned splits learn slowly."""

    max_features = 96
    max_columns = 200

    def fit(self, rows: Rows, rng: np.random.Generator) -> State:
        numbers = rows.states["numbers"]
        columns = np.flatnonzero(numbers["distinct"] > 2)[: self.max_columns]
        left, right = np.triu_indices(len(columns), 1)
        values = squashed(sample(rows["numbers"], 2000)[:, columns]).astype(float)
        values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
        # Correlated columns tend to measure alike things, whose ratio or difference has meaning.
        likeness = np.abs(values.T @ values)[left, right] / len(values)
        merit = np.array([[1.0], [1.0], [0.3], [0.3]]) * likeness + rng.random((4, len(left)))
        chosen = np.sort(np.argsort(-merit, axis=None)[: self.max_features])
        operation, pair = np.unravel_index(chosen, merit.shape)
        return {"operation": operation, "left": columns[left[pair]], "right": columns[right[pair]]}

    def transform(self, state: State, rows: Rows) -> np.ndarray:
        numbers, scaling = rows["numbers"], rows.states["numbers"]
        zero = bounded(-scaling["centre"] / scaling["scale"])
        parts = []
        for operation in range(4):
            left, right = (
                state[side][state["operation"] == operation] for side in ("left", "right")
            )
            a, b = numbers[:, left], numbers[:, right]
            if operation == 0:
                # A ratio that is safe at zero. In float32, its last bits would differ by processor.
                parts.append(np.arctan2(a - zero[left], b - zero[right], out=a, dtype=float))
            elif operation == 1:
                parts.append(a - b * unit_ratios(scaling, left, right))
            elif operation == 2:
                parts.append((a - zero[left]) * (b - zero[right]))
            else:
                parts.append(a + b)
        return bounded(np.hstack(parts))
