"""`fit(validation=...)` scores on those rows, and learns nothing from them."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import fitsmith as fs

QUICK = {"n_jobs": 1, "verbose": False}
ESTIMATORS = {
    "ensemble": lambda **more: fs.AutoRegressor(
        n_models=2, learners=["linear", "lightgbm"], **QUICK, **more
    ),
    "pipeline": lambda **more: fs.PipelineRegressor(
        n_models=2, operators=["linear"], **QUICK, **more
    ),
}
each_family = pytest.mark.parametrize("family", ESTIMATORS)


@each_family
def test_the_score_is_that_of_the_given_rows(family, customers, tmp_path):
    (X, y), (X_valid, y_valid) = customers(300), customers(200, seed=1)
    y_valid = y_valid + np.random.default_rng(0).normal(scale=2, size=200)
    weight = np.arange(200) % 3
    model = ESTIMATORS[family]().fit(X, y, validation=(X_valid.iloc[:, ::-1], y_valid, weight))
    assert model.validation_score_ > 1.7  # cross-validation on X gives under 1
    rmse = model.evaluate(X_valid, y_valid, weight)["rmse"]
    assert model.validation_score_ == pytest.approx(rmse, rel=0.05)
    assert np.isnan(model.oof_predictions_).tolist() == (weight == 0).tolist()
    assert np.median(np.diff(model.predict_interval(X))) > 5
    assert not model.notices_
    model.save(tmp_path / "m.fitsmith")
    assert "on the given validation rows" in fs.load(tmp_path / "m.fitsmith").summary()


@pytest.mark.filterwarnings("ignore:Column")
@each_family
def test_nothing_is_learned_from_them(family, customers):
    (X, y), (X_valid, y_valid) = customers(300), customers(300, seed=1)
    odd = np.arange(300) % 3 == 0
    X_valid.loc[odd, ["shop", "review"]] = "qqqq", "qqqq qqqq"
    model = ESTIMATORS[family]().fit(X, y, validation=(X_valid, y_valid + 3 * odd))
    planted, other = (X.assign(shop=word, review=f"{word} {word}") for word in ("qqqq", "zzzz"))
    np.testing.assert_array_equal(model.predict(planted), model.predict(other))
    assert "qqqq" not in repr(model.schema_)


@pytest.mark.filterwarnings("ignore:Column")
def test_features_scales_trends_and_trees_depend_on_the_training_rows_alone(customers):
    (X, y), (X_valid, y_valid) = customers(300), customers(100, seed=1)
    moved = X_valid.assign(size=X_valid["size"] * 1.5, review=X_valid["review"] + " new words")
    first, second = (
        fs.AutoRegressor(n_models=1, learners="extra_trees", **QUICK)
        .fit(X, y, validation=rows)
        .model_
        for rows in ((X_valid, y_valid), (moved, 1.5 * y_valid))
    )
    np.testing.assert_equal(first.features, second.features)
    assert (first.trend, first.schema) == (second.trend, second.schema)
    assert first.bags[-1].scaling == second.bags[-1].scaling
    np.testing.assert_equal(first.bags[-1].states, second.bags[-1].states)
    assert [state["rows"] for state in first.bags[-1].states] == [300]


@pytest.mark.parametrize("estimator", [fs.AutoClassifier, fs.PipelineClassifier])
def test_a_class_that_training_lacks_is_named_and_left_out(estimator):
    X = np.random.default_rng(0).normal(size=(260, 2))
    y = np.where(X[:, 0] > 0, "a", "b")
    y[-7:] = "c"
    X = csr_array(X)
    model = estimator(n_models=1, **QUICK).fit(X[:200], y[:200], validation=(X[200:], y[200:]))
    assert model.classes_.tolist() == ["a", "b"]
    assert any("7 validation rows" in notice and "'c'" in notice for notice in model.notices_)


def test_rows_that_are_in_both_are_reported_unless_chance_explains_them():
    rng = np.random.default_rng(0)
    X, model = rng.normal(size=(300, 3)), fs.AutoRegressor(n_models=1, learners="linear", **QUICK)
    model.fit(X[:200], X[:200, 0] ** 3, validation=(X[150:], X[150:, 0] ** 3))
    assert any("50 of the 150 validation rows" in notice for notice in model.notices_)
    X = X.round()
    model.fit(X[:200], X[:200, 0] ** 3, validation=(X[200:], X[200:, 0] ** 3))
    assert not any("among the training rows" in notice for notice in model.notices_)


def test_later_rows_are_scored_with_the_trend_and_never_refitted_on():
    X = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=400)})
    y = np.arange(400) + np.random.default_rng(0).normal(size=400)
    model = fs.AutoRegressor(n_models=1, **QUICK).fit(
        X[:300], y[:300], validation=(X[300:], y[300:])
    )
    assert model.validation_score_ < 5
    assert {state["rows"] for bag in model.model_.bags for state in bag.states} == {300}
    assert not any("forward" in notice for notice in model.notices_)


X = pd.DataFrame({"a": np.arange(40.0), "b": np.arange(40.0) % 7})
Y = np.arange(40) % 2


@pytest.mark.parametrize(
    ("validation", "cv", "message"),
    [
        (X, None, r"must be \(X_valid, y_valid\)"),
        ((X, Y), 3, "validation and cv both"),
        ((X[["a"]], Y), None, "In validation: The data lacks columns.*'b'"),
        ((X, Y[:30]), None, "In validation: .*40 and 30"),
        ((X[:4], Y[:4]), None, "10 rows at least"),
        ((X, 0 * Y), None, "Every row is of the class 0"),
        ((X, Y + 5), None, "not among those of y"),
    ],
)
def test_unusable_rows_are_refused(validation, cv, message):
    with pytest.raises(ValueError, match=message):
        fs.AutoClassifier(cv=cv, **QUICK).fit(X, Y, validation=validation)


def test_a_target_far_beyond_the_training_rows_is_named():
    with pytest.raises(ValueError, match=r"In validation: The target reaches 1e\+300"):
        fs.AutoRegressor(**QUICK).fit(X, X.a, validation=(X, np.append(X.a[1:], 1e300)))
