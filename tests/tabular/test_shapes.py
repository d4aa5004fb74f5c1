"""Tables with many classes or many categories get a start of their own."""

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.data import Schema
from fitsmith.data.features import Encoder, Features, Supervision
from fitsmith.tabular import shapes
from fitsmith.task import REGRESSION

QUICK = {"cv": 2, "n_jobs": 1, "n_models": 1, "verbose": False}


def first_candidate(model):
    return model.leaderboard().query("learner != 'constant'").iloc[0]


@pytest.mark.parametrize(("classes", "learner"), [(12, "neural_net"), (3, "lightgbm")])
def test_many_classes_start_with_a_network(classes, learner):
    X = np.random.default_rng(0).normal(size=(900, 2))
    y = (np.arctan2(*X.T) / (2 * np.pi) % 1 * classes).astype(int)
    model = fs.AutoClassifier(**QUICK).fit(X[:600], y[:600])
    assert first_candidate(model).learner == learner
    assert model.score(X[600:], y[600:]) > 0.85


@pytest.mark.parametrize(("noise", "tried"), [(0.05, 1), (2.0, 0)])
def test_little_noise_calls_for_a_network_that_fits_closely(noise, tried, monkeypatch):
    monkeypatch.setattr(shapes, "_LITTLE_NOISE_ROWS", 0)
    x, errors = np.random.default_rng(0).normal(size=(2, 120))
    model = fs.AutoRegressor(time_budget=300, cv=2, n_jobs=1, verbose=False)
    board = model.fit(x[:, None], x + noise * errors).leaderboard()
    assert board.query("origin == 'shape'").learner.tolist() == ["neural_net"] * tried


@pytest.fixture(scope="module")
def orders():
    """Each shop sells four products, and only the pair tells the target. The last row is alone."""
    rng = np.random.default_rng(0)
    shop, slot = rng.integers(200, size=6000), rng.integers(4, size=6000)
    X = pd.DataFrame({"shop": shop, "product": slot, "name": shop + 500}).astype(str).radd("n")
    X.loc[5999, "product"] = "other"
    effects = rng.permuted(np.tile([-1.0, -1, 1, 1], (200, 1)), axis=1)
    return X, effects[shop, slot] + 0.1 * rng.normal(size=6000)


def test_many_categories_start_with_their_combinations(orders):
    X, y = orders
    model = fs.AutoRegressor(**QUICK).fit(X[:5000], y[:5000])
    assert first_candidate(model).features == "combinations"
    assert model.score(X[5000:], y[5000:]) > 0.75


def test_combinations_skip_twins_and_keep_no_single_row_or_exact_count(orders):
    X, y = orders
    schema, table = Schema.infer_and_read(X)
    target = Supervision(y, REGRESSION, np.ones(len(y)), np.arange(len(y)) % 5)
    exported = Features(table, np.arange(len(y)), target, seed=0).export(["combinations"])
    stored = exported["blocks"]["combination_means"]
    assert (stored["left"].tolist(), stored["right"].tolist()) == ([0, 0], [0, 1])

    sizes = X.groupby(["shop", "product"]).shop.transform("size").to_numpy()
    means, counts = Encoder(exported)(schema.read(X))["combinations"][:, -2:].T
    assert sizes[-1] == 1 and not means[sizes == 1].any()
    np.testing.assert_array_equal(counts, np.where(sizes > 1, np.log2(sizes) // 1 + 1, 0))
    assert len(stored["keys"]) == 200 + (X.value_counts() > 1).sum()


def test_digits_as_text_are_codes_even_if_most_are_rare():
    codes = np.random.default_rng(0).zipf(1.2, 2000) % 10**6
    assert 500 < len(set(codes)) < 1000
    schema, _ = Schema.infer_and_read(pd.DataFrame({"resource": codes.astype(str)}))
    assert (schema.columns[0].kind, schema.columns[0].also) == ("category", "number")
