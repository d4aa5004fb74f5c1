import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import fitsmith as fs

QUICK = {"n_models": 3, "cv": 3, "verbose": False}
CHECKED = QUICK | {"n_models": 2, "learners": ["lightgbm", "kernel"], "n_jobs": 1, "cv": 2}


@parametrize_with_checks([fs.AutoClassifier(**CHECKED), fs.AutoRegressor(**CHECKED)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_every_kind_of_column_is_learned_from(customers):
    X, y = customers(900)
    model = fs.AutoRegressor(n_models=5, cv=3, verbose=False).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.93  # any one column is worth 0.1 or more
    np.testing.assert_array_equal(model.predict(pl.from_pandas(X)), model.predict(X))
    np.testing.assert_allclose(model.predict(X[:1]), model.predict(X)[:1], rtol=1e-6)


def test_works_in_a_pipeline_under_cross_validation():
    X = np.random.default_rng(0).normal(size=(200, 3))
    pipeline = make_pipeline(StandardScaler(), fs.AutoClassifier(**CHECKED))
    assert cross_val_score(pipeline, X, X[:, 0] > 0, cv=2, n_jobs=2).min() > 0.9


def test_one_seed_gives_one_result_on_any_number_of_cores(customers):
    X, y = customers(150)
    settings = {"n_models": 30, "learners": ["kernel", "neighbours"], "cv": 2, "verbose": False}
    one, two, other = (
        fs.AutoRegressor(n_jobs=jobs, random_state=seed, **settings).fit(X, y)
        for jobs, seed in [(1, 0), (2, 0), (2, 1)]
    )
    np.testing.assert_array_equal(one.predict(X), two.predict(X))
    assert not np.array_equal(one.predict(X), other.predict(X))
    board = one.leaderboard()
    assert set(board.origin) >= {"portfolio", "optimiser"}
    assert set(board.learner) == {"constant", "kernel", "neighbours"}
    assert len(board) == 31
    assert board.weight.sum() == pytest.approx(1)


def test_there_is_a_model_even_with_no_time(customers):
    X, y = customers()
    assert fs.AutoRegressor(time_budget=1e-6, verbose=False).fit(X, y).score(X, y) > -0.01


def test_returns_early_when_nothing_is_left_to_gain():
    side = np.arange(1000) % 2
    X = side[:, None] + np.random.default_rng(0).normal(scale=0.01, size=(1000, 2))
    model = fs.AutoClassifier(time_budget=300, verbose=False).fit(X, side)
    assert "nothing was left to gain" in model.summary()
    assert model.score(X, side) == 1


def test_prints_a_summary_or_nothing_and_leaves_no_files(customers, capfd, tmp_path, monkeypatch):
    X, y = customers(100)
    monkeypatch.chdir(tmp_path)
    boosters = {"n_models": 3, "learners": ["lightgbm", "catboost", "xgboost"], "cv": 2}
    fs.AutoRegressor(verbose=False, **boosters).fit(X, y).predict(X)
    assert capfd.readouterr() == ("", "")
    model = fs.AutoRegressor(**boosters).fit(X.rename(columns={"size": "[red]\x1b[2J"}), y)
    out, err = capfd.readouterr()
    assert out == ""
    assert r"[red]\x1b[2J" in err
    assert f"rmse {model.validation_score_:.5g}" in err
    assert list(tmp_path.iterdir()) == []


def test_searches_the_users_own_estimators(customers, tmp_path):
    X, y = customers()
    space = {
        "SVC": {"C": {"_type": "loguniform", "_value": [0.1, 100]}},
        "KNeighborsClassifier": {"n_neighbors": fs.Int(1, 30)},
        "RandomForestClassifier": {"n_estimators": 10, "max_depth": fs.Int(2, 9)},
    }
    model = fs.AutoClassifier(n_models=8, space=space, cv=3, verbose=False).fit(X, y > 3)
    assert set(model.leaderboard().learner) == {"constant", "scikit"}
    assert model.score(X, y > 3) > 0.85
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        fs.load(tmp_path / "model").predict_proba(X), model.predict_proba(X)
    )


@pytest.mark.parametrize(
    "text", ['{"SVR": {}, "Ridge": {}}', '{"m(choice)": {"SVR": {}, "Ridge": {}}}']
)
def test_a_space_of_estimators_comes_from_a_file(text, customers, tmp_path):
    (tmp_path / "space.json").write_text(text)
    model = fs.AutoRegressor(space=tmp_path / "space.json", verbose=False).fit(*customers(100))
    assert {name.split("_")[0] for name in model.leaderboard().model} == {
        "constant",
        "SVR",
        "Ridge",
    }
    assert "every candidate was tried" in model.summary()


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.arange(5.0)[:, None], [0, 0, 1, 1, 1]),
        (np.arange(2.0)[:, None], [0, 1]),
        (np.ones((30, 3)), [0, 1] * 15),
        (pd.DataFrame({"empty": [None] * 30}), [0, 1, 2] * 10),
        (np.random.default_rng(0).normal(size=(12, 300)), [0, 1] * 6),
        (np.arange(30.0)[:, None] * 1e300, [0] * 29 + [1]),
    ],
)
@pytest.mark.parametrize("estimator", [fs.AutoClassifier, fs.AutoRegressor])
def test_degenerate_tables_give_a_model(estimator, X, y):
    model = estimator(n_models=6, cv=2, verbose=False).fit(X, y)
    assert set(model.leaderboard().status) == {"scored"}
    assert np.isfinite(model.validation_score_)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1.0), (0, 1e-12), (0, 1e30)])
def test_units_do_not_matter(offset, scale):
    x = np.random.default_rng(0).normal(size=300)
    X, y = (offset + scale * x)[:, None], offset + scale * np.abs(x)
    assert fs.AutoRegressor(**QUICK).fit(X, y).score(X, y) > 0.97


def test_a_constant_target_is_predicted():
    X = np.arange(20.0)[:, None]
    assert fs.AutoRegressor(**QUICK).fit(X, [7.5] * 20).predict(X) == pytest.approx(7.5)


def test_repeated_rows_keep_their_frequencies():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(20_000, 2))
    y = rng.random(20_000) < 0.1 + 0.3 * X[:, 0] + 0.4 * X[:, 1]
    probabilities = fs.AutoClassifier(**QUICK).fit(X, y).predict_proba([[0, 0], [1, 0], [1, 1]])
    assert probabilities[:, 1] == pytest.approx([0.1, 0.4, 0.8], abs=0.03)


@pytest.mark.parametrize(
    ("settings", "fitting", "message"),
    [
        ({"time_budget": -1}, {}, "time_budget"),
        ({"n_models": 0}, {}, "n_models"),
        ({"learners": ["lightgmb"]}, {}, "Did you mean 'lightgbm'"),
        ({"cv": 1}, {}, "cv must be"),
        ({"space": {"SVX": {}}}, {}, "'SVX' is not a scikit-learn regressor"),
        ({"space": {"SVR": {"D": 1}}}, {}, "no parameter 'D'"),
        ({"space": {"SVR": {"C": -1}}}, {}, "Every candidate failed.*'C'"),
        ({}, {"sample_weight": [-1] * 20}, "negative"),
        ({}, {"groups": [1] * 20}, "single group"),
        ({}, {"groups": [1, 2]}, "one value for each"),
    ],
)
def test_bad_settings_are_named(settings, fitting, message):
    X = np.arange(20.0)[:, None]
    with pytest.raises(ValueError, match=message):
        fs.AutoRegressor(verbose=False, **settings).fit(X, X[:, 0], **fitting)


def test_rows_that_recur_in_a_batch_get_their_own_predictions(customers):
    X, y = customers(150)
    model = fs.AutoRegressor(**QUICK).fit(X, y)
    varied = pd.concat([X[:1].assign(**{name: X[name][at]}) for name in X for at in (5, 9)])
    alone = np.concatenate([model.predict(varied[at : at + 1]) for at in range(len(varied))])
    drawn = np.random.default_rng(0).integers(len(varied), size=900)
    assert len(set(alone.round(6))) > 3
    np.testing.assert_allclose(model.predict(varied.iloc[drawn]), alone[drawn], rtol=1e-6)


def test_an_ensemble_keeps_about_twenty_models_and_every_fold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(scale=2, size=300)
    model = fs.AutoRegressor(n_models=10, cv=8, verbose=False).fit(X, y)
    folds = [state["fold"] for bag in model.model_.bags for state in bag.states]
    assert (model.leaderboard().weight > 0).sum() >= 5
    assert set(folds) >= set(range(8))
    assert len(folds) <= 26


def test_many_workers_leave_candidates_to_build_on_results():
    X = np.random.default_rng(0).normal(size=(260, 2))
    y = X[:, 0] + np.random.default_rng(1).normal(size=260)
    model = fs.AutoRegressor(time_budget=300, learners="lightgbm", cv=2, n_jobs=40, verbose=False)
    assert "slower" in set(model.fit(X, y).leaderboard()["origin"])


def test_a_rare_class_limits_the_candidates_that_are_tried():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = X[:, 0] + np.random.default_rng(1).normal(size=1000)
    settings = {"time_budget": 300, "learners": "lightgbm", "cv": 2, "verbose": False}
    for threshold, tried in (0.2, 25), (2.4, 20):
        model = fs.AutoClassifier(**settings).fit(X, y > threshold)
        assert len(model.leaderboard()) == 1 + tried
