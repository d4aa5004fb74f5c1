"""Monotonic constraints hold along dense sweeps, though the truth goes up and down."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.sparse import csr_array

import fitsmith as fs
from fitsmith.estimators.rows import read_rows
from fitsmith.evaluation.blend import Blend
from fitsmith.evaluation.fitting import Candidate, fit_fold
from fitsmith.evaluation.out_of_fold import assemble
from fitsmith.evaluation.problem import ALL_ROWS
from fitsmith.learners import SEARCHED
from fitsmith.runtime.budget import Budget
from fitsmith.tabular.model import Ensemble
from fitsmith.tabular.preparation import prepare

QUICK = {"n_jobs": 1, "verbose": False, "cv": 2}
MONOTONE = {"area": 1, "age": -1, "rooms": 1, "garden": 1, "sold": 1}
FAR = np.geomspace(10, 1e30, 30)
SWEEPS = {
    "area": np.concatenate([[-np.inf], -FAR[::-1], np.linspace(-4, 4, 300), FAR, [np.inf]]),
    "age": np.concatenate([-FAR[::-1], np.linspace(0, 100, 300), 100 + FAR]),
    "rooms": np.arange(-2, 12, 0.5),
    "garden": np.array([False, True]),
    "sold": pd.date_range("2019-06-01", periods=300, freq="5D"),
}
ROUNDING = 1e-13
"""Of the largest prediction. BLAS may add in another order for the last rows of a batch."""


def houses(n=400, seed=0):
    rng = np.random.default_rng(seed)
    area, age, rooms = rng.normal(size=n), rng.uniform(0, 100, n), rng.integers(1, 7, n)
    town, free, garden = rng.integers(12, size=n), rng.normal(size=n), rng.random(n) < 0.5
    sold = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(1000, size=n), unit="D")
    X = pd.DataFrame(
        {
            "area": np.where(rng.random(n) < 0.05, np.nan, area),
            "town": [f"t{code}" for code in town],
            "age": age,
            "rooms": pd.Categorical(rooms),  # read as a category and as a number
            "free": free,
            "garden": garden,
            "sold": sold,
        }
    )
    wanted = 2 * area + 2 * np.abs(free) + town % 3
    unwanted = np.sin(4 * area) + area * free + age / 25 + rooms % 2 - garden + sold.month % 3
    return X, np.exp(0.25 * (wanted + unwanted.to_numpy()))


def swept(X, name, starts=6):
    rows = X.iloc[np.repeat(np.arange(starts), len(SWEEPS[name]))]
    return rows.assign(**{name: np.tile(SWEEPS[name], starts)})


def worst_fall(predict, X):
    """Along any sweep, as a share of the largest prediction."""
    falls = []
    for name, sign in MONOTONE.items():
        curves = predict(swept(X, name)).reshape(-1, len(SWEEPS[name]))
        falls.append(np.max(-sign * np.diff(curves)) / np.abs(curves).max())
    return max(falls)


@pytest.fixture(scope="module")
def regressor():
    return fs.AutoRegressor(n_models=5, monotone=MONOTONE, **QUICK).fit(*houses())


@pytest.fixture(scope="module")
def problems():
    X, y = houses()
    found = {}
    for metric in "rmse", "mae", "poisson", "log_loss":
        task, target = ("classification", y > 3) if metric == "log_loss" else ("regression", y)
        rows = read_rows(X, target, task, Budget(), metric=metric, cv=2, monotone=MONOTONE)
        found[metric] = rows.schema, prepare(rows, Budget(n_models=1), 0)
    return found


CASES = [
    (name, recipe, metric)
    for name, learner in SEARCHED.items()
    if learner.can_be_monotone
    for recipe, metric in zip(
        learner.space["features"].options * 2, ["rmse", "log_loss", "mae", "poisson"], strict=False
    )
]


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize(("learner", "recipe", "metric"), CASES)
def test_each_learner_obeys_and_still_learns(problems, learner, recipe, metric):
    (schema, problem), X = problems[metric], houses()[0]
    params = {"features": recipe, "learning_rate": 0.2, "trees": 8}
    params = {"features": recipe, "epochs": 8, "width": 48} if learner == "neural_net" else params
    candidate = Candidate(learner, params | {"log_target": metric == "rmse"})
    bag = assemble(problem, candidate, {0: fit_fold(problem, candidate, 0)}).bag
    parts = problem.features.export([recipe]), [bag], Blend(np.ones(1)), problem.trends[ALL_ROWS]

    def predict(rows):
        return Ensemble(*parts)(schema.read(rows)).reshape(len(rows), -1)[:, -1]

    assert worst_fall(predict, X) <= ROUNDING
    assert predict(X.assign(area=1.5)).mean() > 1.2 * predict(X.assign(area=-1.5)).mean()


@pytest.mark.filterwarnings("ignore:Column")
def test_the_sweeps_catch_a_free_model():
    X, y = houses()
    assert worst_fall(fs.AutoRegressor(n_models=1, **QUICK).fit(X, y).predict, X) > 0.01


@pytest.mark.filterwarnings("ignore:Column")
def test_an_ensemble_obeys_when_saved_exported_and_refitted(regressor, tmp_path, onnx_inputs):
    X, _ = houses()
    assert worst_fall(regressor.predict, X) <= ROUNDING
    assert "never falls with 'area'" in regressor.summary()
    regressor.save(tmp_path / "m.fitsmith")
    loaded = fs.load(tmp_path / "m.fitsmith")
    assert loaded.monotone == MONOTONE
    loaded.export_onnx(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")

    def exported(rows):
        return session.run(["prediction"], onnx_inputs(rows.astype({"rooms": float})))[0]

    assert worst_fall(exported, X) <= ROUNDING
    assert worst_fall(loaded.refit(*houses(seed=1)).predict, X) <= ROUNDING


@pytest.mark.filterwarnings("ignore:Column")
def test_the_direction_is_that_of_the_second_class_whichever_is_positive():
    X, y = houses()
    labels = np.where(y < np.quantile(y, 0.25), "cheap", "usual")
    model = fs.AutoClassifier(metric="f1", n_models=3, monotone=MONOTONE, **QUICK).fit(X, labels)
    assert model.positive_class_ == model.classes_[0] == "cheap"
    assert "the probability of 'usual' never falls" in model.summary()
    assert worst_fall(lambda rows: model.predict_proba(rows)[:, 1], X) <= ROUNDING
    assert model.validation_score_ > 0.5


@pytest.mark.parametrize("slope", [1, -1])
def test_a_trend_carries_on_only_the_allowed_way(slope):
    X = np.random.default_rng(0).uniform(0, 10, (300, 2))
    model = fs.AutoRegressor(n_models=1, monotone={np.int64(0): np.int64(1)}, **QUICK)
    model.fit(X, slope * X[:, 0] + X[:, 1])
    low, edge, far = model.predict([[-10, 5], [10, 5], [20, 5]])
    assert low <= edge <= far
    assert far - edge == pytest.approx(max(10 * slope, 0), abs=1)
    assert model.model_.settings["monotone"] == {"x0": 1}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"monotone": {"town": 1}}, "'town' is read as category"),
        ({"monotone": {"town": 1}, "column_types": {"town": "text"}}, "'town' is read as text"),
        ({"monotone": {"aera": 1}}, "'aera'.*'area'"),
        ({"monotone": {9: 1}}, "position 9, but X has 7"),
        ({"monotone": {"area": 2}}, "must be 1"),
        ({"monotone": {"area": 1, 0: -1}}, "two directions"),
        ({"monotone": ["area"]}, "must be a dict"),
        ({"monotone": {"area": 1}, "quantiles": [0.5]}, "quantiles cannot be constrained"),
        ({"monotone": {"area": 1}, "learners": ["linear", "kernel"]}, "kernel learner cannot obey"),
        ({"monotone": {"area": 1}, "space": {"Ridge": {}}}, "space cannot obey"),
    ],
)
def test_what_cannot_be_constrained_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        fs.AutoRegressor(n_models=1, **QUICK, **settings).fit(*houses(60))


def test_many_classes_and_sparse_input_are_refused():
    X, model = np.arange(60.0)[:, None], fs.AutoClassifier(monotone={0: 1}, **QUICK)
    with pytest.raises(ValueError, match="there are 3 classes"):
        model.fit(X, np.arange(60) % 3)
    with pytest.raises(ValueError, match="sparse"):
        model.fit(csr_array(X), np.arange(60) % 2)
