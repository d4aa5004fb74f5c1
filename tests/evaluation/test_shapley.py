"""Shapley values against their definition, and the background that they start from."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

from fitsmith.data import UNSEEN, Schema
from fitsmith.evaluation.background import draft_backgrounds
from fitsmith.evaluation.mixing import Mixer
from fitsmith.evaluation.pooled_quantiles import pooled_quantiles
from fitsmith.evaluation.shapley import Shapley


def by_definition(function, row, background):
    width, values = len(row), np.zeros(len(row))
    worth = {
        subset: function(np.where(subset, row, background)).mean()
        for subset in itertools.product([False, True], repeat=width)
    }
    for subset, column in itertools.product(worth, range(width)):
        if not subset[column]:
            gain = worth[(*subset[:column], True, *subset[column + 1 :])] - worth[subset]
            values[column] += gain / (width * math.comb(width - 1, sum(subset)))
    return values


def explained(function, rows, background, *options):
    schema, table = Schema.infer_and_read(np.vstack([rows, background]))
    own, rest = table.take(slice(len(rows))), table.take(slice(len(rows), None))
    shapley = Shapley(lambda t: function(t.numbers)[:, None], Mixer.of(schema), rest, *options)
    return shapley(own, function(rows), np.zeros(len(rows), int))


def pairwise(x):
    return np.sin(x[:, 0]) + x[:, 1] * x[:, 2] + np.maximum(x[:, 3], x[:, 0]) + x[:, 4] ** 2


def tangled(x):
    return np.tanh(x[:, :-1] @ np.linspace(1, 0.1, x.shape[1] - 1)) + (x[:, :-1][:, :3] > 0).all(
        axis=1
    )


@pytest.mark.parametrize(
    ("function", "width", "permutations", "error"),
    [
        (tangled, 3, None, 1e-12),
        (tangled, 6, None, 1e-12),
        (tangled, 9, 32, 1e-12),
        (pairwise, 9, 1, 1e-12),
        (tangled, 9, None, 0.06),
    ],
)
def test_values_agree_with_the_definition(function, width, permutations, error):
    cells = np.random.default_rng(0).normal(size=(36, width)).round(1)  # so that some are equal
    rows, background = cells[:4], cells[4:]
    values, baselines = explained(function, rows, background, permutations)
    exact = np.array([by_definition(function, row, background) for row in rows])
    assert np.linalg.norm(values - exact) <= error * np.linalg.norm(exact)
    np.testing.assert_allclose(baselines, function(background).mean())
    np.testing.assert_allclose(values.sum(axis=1) + baselines, function(rows), atol=1e-12)
    np.testing.assert_allclose(values[:, -1], 0, atol=1e-12)


def test_the_logistic_surrogate_halves_the_error_for_probabilities():
    def probability(x):
        return 1 / (1 + np.exp(-x.sum(axis=1)))

    cells = np.random.default_rng(0).normal(size=(36, 9))
    rows, background = cells[:4], cells[4:]
    exact = np.array([by_definition(probability, row, background) for row in rows])
    plain, corrected = (explained(probability, rows, background, 1, on)[0] for on in (False, True))
    assert np.linalg.norm(corrected - exact) < 0.5 * np.linalg.norm(plain - exact)
    np.testing.assert_allclose(corrected.sum(axis=1), exact.sum(axis=1), atol=1e-12)


def background_of(X, weight=None):
    schema, table = Schema.infer_and_read(X)
    weight = np.ones(len(table)) if weight is None else weight
    drafts = draft_backgrounds(schema, table, np.arange(len(table)), weight, 0)
    return schema, drafts.table.take(slice(drafts.size))


def test_the_background_keeps_means_correlations_flags_and_missing_values():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3000))
    columns = [a, a + 0.3 * b, rng.lognormal(size=3000), a > 0.6, np.where(b > 0.7, np.nan, b)]
    X = np.column_stack(columns)
    numbers = background_of(X)[1].numbers
    np.testing.assert_allclose(np.nanmean(numbers, axis=0), np.nanmean(X, axis=0), atol=0.04)
    np.testing.assert_allclose(np.corrcoef(numbers[:, :3].T), np.corrcoef(X[:, :3].T), atol=0.2)
    assert set(numbers[:, 3]) == {0, 1}
    assert np.isnan(numbers[:, 4]).mean() == pytest.approx(0.24, abs=0.04)


def test_the_background_follows_the_weights():
    x = np.linspace(0, 1, 1000)
    assert background_of(x[:, None], x)[1].numbers.mean() == pytest.approx(2 / 3, abs=0.01)


@pytest.mark.parametrize("n", [4, 7, 40, 400])
def test_the_background_holds_no_rows_value_and_no_rare_category(n):
    rng = np.random.default_rng(n)
    X = pd.DataFrame({"salary": np.append(rng.normal(5e4, 1e4, n - 1), 9e9)})
    X["team"] = pd.Categorical([f"t{at}" if at % 2 else "main" for at in range(n)])
    schema, background = background_of(X, np.append(1e3, np.ones(n - 1)))
    assert not np.isclose(background.numbers, X.salary.to_numpy(), rtol=1e-9).any()
    assert n < 9 or background.numbers.max() < 1e5
    allowed = {UNSEEN, schema.columns[1].code("main")} if n >= 9 else {UNSEEN}
    assert set(background.categories.ravel()) <= allowed


def test_pooled_quantiles_are_near_the_plain_ones_in_each_column():
    values, levels = (
        np.random.default_rng(0).normal(size=(2000, 3)) * [1, 2, 3],
        np.r_[0.1, 0.5, 0.9],
    )
    pooled = pooled_quantiles(values, np.ones(2000), levels)
    np.testing.assert_allclose(pooled, np.quantile(values, levels, axis=0), atol=0.02)
