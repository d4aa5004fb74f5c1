"""What every learner must do. A new one is covered by its line in the registry."""

import subprocess
import sys
import time
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from scipy import sparse

import fitsmith as fs
from fitsmith.graph import Graph, Session
from fitsmith.learners import SEARCHED, EarlyStopping, Fold
from fitsmith.learners.objectives import Quantile, Tweedie
from fitsmith.persistence.archive import read_archive, write_archive
from fitsmith.persistence.state_schema import STATE
from fitsmith.space import Space
from fitsmith.task import BINARY, REGRESSION, Task

each_learner = pytest.mark.parametrize("name", SEARCHED)


def make_fold(task, weight=None, rows=300):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows + 200, 4)).astype(np.float32)
    y = x[:, 0] + 0.5 * x[:, 1]
    if task.is_classification:
        y = np.digitize(y, np.quantile(y, np.arange(1, task.n_classes) / task.n_classes))
    weight = np.ones(rows) if weight is None else weight
    return Fold(x[:rows], y[:rows].copy(), weight, x[rows:], y[rows:], np.ones(200), task)


def error(fold, predictions):
    if fold.task.is_classification:
        return float(np.mean(predictions.argmax(axis=1) != fold.y_valid))
    return float(np.mean((predictions - fold.y_valid) ** 2))


def run(name, fold, params=None, **options):
    stopping = EarlyStopping(lambda predictions: error(fold, predictions), **options)
    shared = SEARCHED[name].fit(fold, params or SEARCHED[name].defaults(), stopping)
    return shared, stopping.checkpoints


def assert_graph_predicts(name, state, x):
    graph = Graph()
    graph.output("y", SEARCHED[name].graph(state, graph.input("x", x.dtype, x.shape)), None)
    found = Session(graph.to_bytes()).run({"x": x})["y"]
    assert found.dtype == np.float64
    np.testing.assert_allclose(found, SEARCHED[name].load([state])(x)[0], rtol=1e-5, atol=1e-5)


@each_learner
@pytest.mark.parametrize(
    "task", [REGRESSION, BINARY, Task.classification(3)], ids=lambda task: task.kind
)
def test_learns_and_each_checkpoint_predicts_what_it_reported(name, task):
    fold = make_fold(task)
    shared, checkpoints = run(name, fold, keep_all=True)
    assert min(error(fold, checkpoint.predictions) for checkpoint in checkpoints) < 0.16
    for checkpoint in checkpoints[0], checkpoints[-1]:
        predictions = SEARCHED[name].load([shared | checkpoint.state])(fold.x_valid)[0]
        np.testing.assert_allclose(predictions, checkpoint.predictions, atol=0.01)
        assert_graph_predicts(name, shared | checkpoint.state, fold.x_valid)
        if task.is_classification:
            np.testing.assert_allclose(predictions.sum(axis=1), 1, atol=1e-5)


@each_learner
@pytest.mark.parametrize("task", [REGRESSION, BINARY], ids=lambda task: task.kind)
def test_predicts_what_was_scored_on_closely_spaced_numbers(name, task, tmp_path):
    learner, fold = SEARCHED[name], make_fold(task)
    # Trees get numbers of any size. For the others, features are always between -3 and 3.
    centre = np.float32(2.9 if learner.needs_few_columns else 1.7e9)
    for x in fold.x, fold.x_valid:
        x[:, 0] = centre + np.spacing(centre) * (12 * x[:, 0]).round()
    shared, checkpoints = run(name, fold)
    state = shared | checkpoints[-1].state
    state |= {"learner": name, "classes": np.arange(task.n_classes), "columns": None}
    state |= {"rows": len(fold.y), "offered": len(fold.y), "fold": 0}
    write_archive(tmp_path / "state", "state", 1, STATE.encode(learner.stored(state)))
    stored = read_archive(tmp_path / "state", "state", 1, lambda read, _: STATE.decode(read, {}))
    for each in state, stored:
        predictions = learner.load([each])(fold.x_valid)[0]
        np.testing.assert_allclose(predictions, checkpoints[-1].predictions, atol=2e-3)
    assert_graph_predicts(name, stored, fold.x_valid)


@each_learner
@pytest.mark.parametrize("objective", [Quantile(0.85), Tweedie(1.0)], ids=repr)
def test_minimises_the_objective_that_it_is_given(name, objective):
    fold, rng = make_fold(REGRESSION, rows=500), np.random.default_rng(1)

    def draw(x):
        if objective.log_link:
            return rng.poisson(np.exp(x[:, 0] - 0.5)).astype(float)
        # The mean is zero everywhere, so only a model of the quantile can beat a constant.
        return np.where(x[:, 0] > 0, 1.4, 0.1) * rng.normal(size=len(x))

    fold = replace(fold, y=draw(fold.x), y_valid=draw(fold.x_valid), objective=objective)

    def loss(predictions):
        return objective.by_row(fold.y_valid, np.maximum(predictions, 0.01)).mean()

    stopping, learner = EarlyStopping(loss), SEARCHED[name]
    state = learner.fit(fold, learner.defaults(), stopping) | stopping.checkpoints[-1].state
    predictions = learner.load([state])(fold.x_valid)[0]
    np.testing.assert_allclose(
        predictions, stopping.checkpoints[-1].predictions, rtol=2e-3, atol=2e-3
    )
    assert loss(predictions) < 0.92 * loss(objective.best_constant(fold.y, fold.weight))
    assert_graph_predicts(name, state, fold.x_valid)


@each_learner
def test_weightless_rows_teach_nothing(name):
    stale = np.arange(600) % 2 == 0
    fold = make_fold(REGRESSION, weight=np.where(stale, 1e-6, 2.0), rows=600)
    fold.y[stale] *= -1
    assert error(fold, run(name, fold)[1][-1].predictions) < 0.45  # unweighted, it is 1.25


@each_learner
def test_gives_a_model_when_there_is_no_time(name):
    fold = make_fold(BINARY)
    shared, checkpoints = run(name, fold, seconds=0)
    assert np.isfinite(SEARCHED[name].load([shared | checkpoints[-1].state])(fold.x_valid)).all()


@pytest.mark.parametrize(("scoring", "exporting"), [(60, 0), (0, 0.3), (30, 0.3)])
def test_boosting_leaves_time_to_score_and_export_its_trees(scoring, exporting, monkeypatch):
    clock = [0.0]
    update, to_text = lightgbm.Booster.update, lightgbm.Booster.model_to_string

    def slow_update(booster, **options):
        clock[0] += 1
        return update(booster, **options)

    def slow_export(*arguments):
        text = to_text(*arguments)
        clock[0] += exporting * text.count("\nTree=")
        return text

    def ever_falling_loss(_):
        clock[0] += scoring
        return 1 / clock[0]

    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(lightgbm.Booster, "update", slow_update)
    monkeypatch.setattr(lightgbm.Booster, "model_to_string", slow_export)
    learner = SEARCHED["lightgbm"]
    learner.fit(
        make_fold(REGRESSION), learner.defaults(), EarlyStopping(ever_falling_loss, seconds=1000)
    )
    assert 850 < clock[0] < 1030  # the reserve is an estimate, and a search leaves a margin


@each_learner
def test_fits_anywhere_in_its_space(name):
    fold = make_fold(Task.classification(3), rows=90)
    for params in Space(SEARCHED[name].space).sample(3, seed=0):
        shared, checkpoints = run(name, fold, params)
        assert error(fold, checkpoints[-1].predictions) < 0.5
        assert_graph_predicts(name, shared | checkpoints[-1].state, fold.x_valid)


@each_learner
def test_serves_a_raw_table_through_a_refit_and_a_file(name, customers, tmp_path):
    X, y = customers(500)
    holdout = [(np.arange(300), np.arange(300, 400))]
    model = fs.AutoRegressor(n_models=1, learners=name, cv=holdout, verbose=False)
    model.fit(X[:400], y[:400]).save(tmp_path / "model")
    assert model.score(X[400:], y[400:]) > 0.45
    assert max(bag.states[0]["rows"] for bag in model.model_.bags) == 400
    np.testing.assert_array_equal(fs.load(tmp_path / "model").predict(X), model.predict(X))
    model.export_onnx(tmp_path / "model.onnx")  # which checks the graph against the model


WITHOUT_AN_EXTRA = """
import sys
name = sys.argv[2]
sys.modules[name] = None
import numpy as np, pytest, fitsmith as fs
X = np.arange(60.0)[:, None]
print(fs.load(sys.argv[1]).predict(X).tolist())
print(fs.AutoRegressor(n_models=2, cv=2, n_jobs=1, verbose=False).fit(X, X[:, 0]).score(X, X) > 0.9)
with pytest.raises(ModuleNotFoundError, match=f"pip install .*{name}"):
    fs.AutoRegressor(learners=name).fit(X, X[:, 0])
"""


@pytest.mark.parametrize("name", ["catboost", "xgboost"])
def test_an_extra_is_needed_only_to_train_its_learner(name, tmp_path):
    X = np.arange(60.0)[:, None]
    model = fs.AutoRegressor(n_models=1, learners=name, cv=2, n_jobs=1, verbose=False)
    model.fit(X, X[:, 0] // 10 % 2).save(tmp_path / "model")
    command = [sys.executable, "-c", WITHOUT_AN_EXTRA, tmp_path / "model", name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.splitlines() == [str(model.predict(X).tolist()), "True"], done.stderr


def test_sparse_columns_beyond_the_densest_still_count():
    rng = np.random.default_rng(0)
    X = sparse.random_array((1500, 800), density=0.02, format="csr", rng=rng)
    y = X @ rng.normal(size=800)
    model = fs.AutoRegressor(n_models=2, learners=["linear"], verbose=False).fit(X[:1300], y[:1300])
    assert model.score(X[1300:], y[1300:]) > 0.8
