"""What every learner must do. A new one is covered by its line in the registry."""

import time

import lightgbm
import numpy as np
import pytest
from scipy import sparse

import fitsmith as fs
from fitsmith.learners import SEARCHED, Fold, Watch
from fitsmith.space import Space

each_learner = pytest.mark.parametrize("name", SEARCHED)


def make_fold(n_classes, weight=None, rows=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows + 200, 4)).astype(np.float32)
    y = x[:, 0] + 0.5 * x[:, 1]
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    weight = np.ones(rows) if weight is None else weight
    return Fold(x[:rows], y[:rows].copy(), weight, x[rows:], y[rows:], np.ones(200), n_classes)


def error(fold, predictions):
    if fold.n_classes:
        return float(np.mean(predictions.argmax(axis=1) != fold.y_valid))
    return float(np.mean((predictions - fold.y_valid) ** 2))


def run(name, fold, params=None, **watching):
    watch = Watch(lambda predictions: error(fold, predictions), **watching)
    shared = SEARCHED[name].fit(fold, params or SEARCHED[name].defaults(), watch)
    return shared, watch.stages


@each_learner
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_learns_and_each_stage_predicts_what_it_reported(name, n_classes):
    fold = make_fold(n_classes)
    shared, stages = run(name, fold, keep_all=True)
    assert min(error(fold, stage.predictions) for stage in stages) < 0.16
    for stage in stages[0], stages[-1]:
        predictions = SEARCHED[name].load([shared | stage.state])(fold.x_valid)[0]
        np.testing.assert_allclose(predictions, stage.predictions, atol=0.01)
        if n_classes:
            np.testing.assert_allclose(predictions.sum(axis=1), 1, atol=1e-5)


@each_learner
def test_weightless_rows_teach_nothing(name):
    stale = np.arange(600) % 2 == 0
    fold = make_fold(0, weight=np.where(stale, 1e-6, 2.0), rows=600)
    fold.y[stale] *= -1
    assert error(fold, run(name, fold)[1][-1].predictions) < 0.45  # unweighted, it is 1.25


@each_learner
def test_gives_a_model_when_there_is_no_time(name):
    fold = make_fold(2)
    shared, stages = run(name, fold, seconds=0)
    assert np.isfinite(SEARCHED[name].load([shared | stages[-1].state])(fold.x_valid)).all()


@pytest.mark.parametrize(("scoring", "exporting"), [(60, 0), (0, 0.3), (30, 0.3)])
def test_boosting_leaves_time_to_score_and_export_its_trees(scoring, exporting, monkeypatch):
    clock = [0.0]
    update, to_text = lightgbm.Booster.update, lightgbm.Booster.model_to_string

    def slow_update(booster):
        clock[0] += 1
        return update(booster)

    def slow_export(*arguments):
        text = to_text(*arguments)
        clock[0] += exporting * text.count("\nTree=")
        return text

    def ever_falling_loss(_):
        clock[0] += scoring
        return 1 / clock[0]

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(lightgbm.Booster, "update", slow_update)
    monkeypatch.setattr(lightgbm.Booster, "model_to_string", slow_export)
    learner = SEARCHED["lightgbm"]
    learner.fit(make_fold(0), learner.defaults(), Watch(ever_falling_loss, seconds=1000))
    assert 850 < clock[0] < 1030  # the reserve is an estimate, and a search leaves a margin


@each_learner
def test_fits_anywhere_in_its_space(name):
    fold = make_fold(3, rows=90)
    for params in Space(SEARCHED[name].space).sample(3, seed=0):
        assert error(fold, run(name, fold, params)[1][-1].predictions) < 0.5


@each_learner
def test_serves_a_raw_table_through_a_refit_and_a_file(name, customers, tmp_path):
    X, y = customers(500)
    holdout = [(np.arange(300), np.arange(300, 400))]
    model = fs.AutoRegressor(n_models=1, learners=name, cv=holdout, verbose=False)
    model.fit(X[:400], y[:400]).save(tmp_path / "model")
    assert model.score(X[400:], y[400:]) > 0.45
    assert max(bag.states[0]["rows"] for bag in model.model_.bags) == 400
    np.testing.assert_array_equal(fs.load(tmp_path / "model").predict(X), model.predict(X))


def test_sparse_columns_beyond_the_densest_still_count():
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 800), density=0.02, format="csr", rng=rng)
    y = X @ rng.normal(size=800)
    model = fs.AutoRegressor(n_models=2, learners=["linear"], verbose=False).fit(X[:1300], y[:1300])
    assert model.score(X[1300:], y[1300:]) > 0.8
