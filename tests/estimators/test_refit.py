"""`refit` trains the chosen model on other rows, and describes only those."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import make_scorer, median_absolute_error

import fitsmith as fs

QUICK = {"n_jobs": 1, "verbose": False, "cv": 2}
FILES = Path(__file__).parents[1] / "persistence" / "files"
FAMILIES = {
    "ensemble": ("Auto", {"n_models": 2, "learners": ["linear", "lightgbm"]}),
    "pipeline": ("Pipeline", {"n_models": 3, "operators": ["linear", "vote"]}),
}
each_family = pytest.mark.parametrize("family", FAMILIES)


def make(family, task, **more):
    start, settings = FAMILIES[family]
    return getattr(fs, start + task)(**settings, **QUICK, **more)


def shops(n, names="abc", seed=0, driver="x"):
    rng = np.random.default_rng(seed)
    code = rng.integers(len(names), size=n)
    X = pd.DataFrame(
        {"x": rng.normal(size=n), "shop": np.array(list(names))[code], "z": rng.normal(size=n)}
    )
    return X, (5 * X[driver] + code + rng.normal(scale=0.3, size=n)).rename("sales")


def members(model):
    board = model.leaderboard().query("weight > 0")
    return dict(zip(board["model"], board["weight"].round(6), strict=True))


def saved_and_loaded(model, folder):
    model.save(folder / "m.fitsmith")
    return fs.load(folder / "m.fitsmith")


@pytest.mark.filterwarnings("ignore:Column")
@each_family
def test_the_same_members_learn_the_new_rows_and_describe_them(family, tmp_path):
    model = saved_and_loaded(make(family, "Regressor").fit(*shops(200)), tmp_path)
    before, (X, y) = members(model), shops(900, "abcdef", seed=1, driver="z")
    X.loc[0, "shop"] = "only once"
    given = X.iloc[:, ::-1].assign(extra=1)
    assert model.refit(given, 10 * y, np.arange(900) % 4 + 0.5, np.arange(900) // 3) is model
    assert members(model) == before
    assert model.feature_names_in_.tolist() == ["x", "shop", "z"]
    assert model.oof_predictions_.shape == (900,)
    loaded, (X, y) = saved_and_loaded(model, tmp_path), shops(500, "abcdef", seed=2, driver="z")
    assert "only once" not in repr(loaded.schema_)
    rmse = loaded.evaluate(X, 10 * y)["rmse"]
    assert rmse < 8  # the new shops alone would cost 20
    assert loaded.validation_score_ == pytest.approx(rmse, rel=0.4)
    low, high = loaded.predict_interval(X).T
    assert 0.84 < np.mean((low <= 10 * y) & (10 * y <= high)) < 0.98
    assert loaded.feature_importances_.argmax() == 2
    assert loaded.model_.aggregates["rows"] == 900
    assert "no search" in loaded.summary()
    loaded.report(tmp_path / "report.html")
    assert "no search" in (tmp_path / "report.html").read_text()
    assert loaded.explain(X[:2]).sum(axis=1).to_numpy() == pytest.approx(loaded.predict(X[:2]))


@each_family
def test_the_positive_class_and_the_users_rule_are_kept(family, tmp_path):
    (X, y), (X_new, y_new) = shops(200), shops(300, seed=1)
    model = make(family, "Classifier").fit(X, np.where(y > 5, "big", "small"))
    model.set_threshold(0.2, label="big")
    model = saved_and_loaded(model, tmp_path).refit(X_new, np.where(y_new > -2, "big", "small"))
    assert (model.positive_class_, model.threshold_) == ("big", 0.2)
    labels = np.where(
        y_new + 5 * X_new["z"].sample(frac=1, random_state=0).to_numpy() > 0, "big", "small"
    )
    model.set_threshold(recall=0.95).refit(X_new, labels)
    assert np.mean(model.predict(X_new)[labels == "big"] == "big") > 0.9
    with pytest.raises(ValueError, match=r"set_threshold\(\) to clear"):
        model.refit(X, X["shop"])
    model.set_threshold().refit(X, X["shop"])
    assert model.score(X, X["shop"]) > 0.95
    assert any("classes are now 'a', 'b', 'c'" in notice for notice in model.notices_)


@each_family
def test_a_failed_refit_leaves_the_model_whole(family, monkeypatch):
    X, y = shops(100)
    model = make(family, "Regressor").fit(X, y)
    before = model.predict(X).tolist(), model.summary()
    with pytest.raises(ValueError, match=r"lacks columns.*'z'"):
        model.refit(X[["x", "shop"]], y)

    def fail(*_, **__):
        raise FloatingPointError("no luck")

    monkeypatch.setattr("sklearn.linear_model.Ridge.fit", fail)
    monkeypatch.setattr("fitsmith.learners.linear.Linear.fit", fail)
    with pytest.raises(ValueError, match=r"model is unchanged.*no luck"):
        model.refit(X, -y)
    assert (model.predict(X).tolist(), model.summary()) == before


def test_another_metric_is_refused_and_not_ignored():
    model = fs.load(FILES / "model_4" / "quantiles.fitsmith").set_params(metric="mae")
    with pytest.raises(ValueError, match=r"keeps the metric.*rmse; got 'mae'"):
        model.refit(pd.DataFrame({"a": range(20), "b": "x"}), range(20))


def test_a_pipeline_refuses_a_target_whose_square_overflows():
    X, y = shops(30)
    with pytest.raises(ValueError, match=r"target reaches .*e\+301"):
        make("pipeline", "Regressor").fit(X, y / y.abs().max() * 2e301)


def test_a_file_keeps_a_scorer_but_not_the_users_own_code(tmp_path):
    X, y = shops(100)
    scorer = make_scorer(median_absolute_error, greater_is_better=False)
    model = fs.AutoRegressor(metric=scorer, n_models=1, learners="linear", **QUICK).fit(
        X.to_numpy(), y
    )
    assert saved_and_loaded(model, tmp_path).refit(X.to_numpy(), y).metric_ == model.metric_

    def own_error(truth, predictions):
        return np.abs(truth - predictions).mean()

    loaded = saved_and_loaded(model.set_params(metric=own_error).fit(X, y), tmp_path)
    with pytest.raises(ValueError, match=r"set_params\(metric"):
        loaded.refit(X, y)
    assert loaded.set_params(metric=own_error).refit(X, y).metric_ == "own_error"


@pytest.mark.filterwarnings("ignore:Column", "ignore:.*KNeighbors")
@pytest.mark.parametrize(
    "name", ["model_1/regression", "model_2/pipeline", "model_3/classification"]
)
def test_older_files_can_be_refitted_and_are_then_private(name, tmp_path):
    model, path = fs.load(FILES / f"{name}.fitsmith"), FILES / name
    rows = pd.read_csv(
        path.with_suffix(".csv") if path.stem == "pipeline" else path.with_name("rows.csv")
    )
    rows = rows.sample(120, replace=True, random_state=0)
    y = model.predict(rows) if path.stem == "regression" else np.resize(model.classes_, 120)
    model.set_params(n_jobs=1, cv=2, verbose=False).refit(rows, y)
    assert model.model_.aggregates["rows"] == 120
    assert not any("earlier release" in each for each in model.model_.disclosures())
    np.testing.assert_array_equal(
        saved_and_loaded(model, tmp_path).predict(rows), model.predict(rows)
    )


def test_quantiles_are_fitted_again():
    X, y = shops(200)
    model = make("ensemble", "Regressor", quantiles=[0.1, 0.9]).fit(X, y).refit(X, y + 100)
    low, high = model.predict_quantiles(X).T
    assert 0.65 < np.mean((low <= y + 100) & (y + 100 <= high)) < 0.95
