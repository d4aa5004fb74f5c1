"""Rows in time are validated on later rows, and trends carry on past the training range."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

import fitsmith as fs

START = pd.Timestamp("2021-01-01")


def regressor(**options):
    options = {"n_models": 1, "learners": "lightgbm", "n_jobs": 1, "verbose": False} | options
    return fs.AutoRegressor(**options)


def rmse(y, values):
    return np.sqrt(np.mean(np.square(np.asarray(y) - values)))


@pytest.fixture(scope="module")
def bookings():
    """Each day has luck of its own, with a standard deviation of 10. Only the past's is known."""
    rng = np.random.default_rng(0)
    day, nights = np.arange(1200) // 8, rng.integers(1, 8, 1200)
    X = pd.DataFrame({"day": START + pd.to_timedelta(day, "D"), "nights": nights})
    return X, 100 + 5 * nights + rng.normal(0, 10, 150)[day] + rng.normal(size=1200)


@pytest.mark.parametrize("order", ["oldest first", "newest first", "by shop", "a little late"])
def test_sorted_rows_are_validated_on_later_days(bookings, order):
    X, y = bookings
    at = np.arange(len(y))
    keys = {
        "oldest first": at,
        "newest first": -at,
        "by shop": at % 4 * len(y) + at,
        "a little late": at + np.random.default_rng(0).normal(0, 20, len(y)),
    }
    rows = np.argsort(keys[order])
    model = regressor().fit(X.iloc[rows], y[rows])
    assert 8.5 < model.validation_score_ < 12
    assert "forward in 'day'" in model.summary()


def test_time_can_be_named_or_turned_off(bookings):
    X, y = bookings
    rows = np.random.default_rng(0).permutation(len(y))
    assert regressor(time=None).fit(X, y).validation_score_ < 7
    X, y = X.iloc[rows], y[rows]
    assert regressor().fit(X, y).validation_score_ < 7
    assert regressor(time="day").fit(X, y).validation_score_ > 8.5
    as_numbers = np.column_stack([X["nights"], (X["day"] - START).dt.days])
    assert regressor(time=1).fit(as_numbers, y).validation_score_ > 8.5
    unseen = regressor(time="day", column_types={"day": "ignored"}).fit(X, y)
    assert "forward in 'day'" in unseen.summary()
    assert np.ptp(unseen.predict(X[X["nights"] == 3])) == 0


def test_pipelines_are_validated_on_later_days(bookings):
    model = fs.PipelineRegressor(n_models=4, n_jobs=1, verbose=False).fit(*bookings)
    assert model.validation_score_ > 8.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "dya"}, "dya"),
        ({"time": "room"}, "dates or numbers"),
        ({"time": True}, "time must be"),
        ({"time": 7}, "3 columns"),
        ({"time": "day", "cv": KFold(3)}, "both say how to split"),
    ],
)
def test_a_time_that_cannot_be_used_is_refused(bookings, options, message):
    X, y = bookings
    with pytest.raises(ValueError, match=message):
        regressor(**options).fit(X.assign(room=np.where(y > 120, "sea", "yard")), y)


def test_groups_stay_apart_in_time():
    rng = np.random.default_rng(0)
    shop = rng.integers(40, size=800)
    X = pd.DataFrame({"day": START + pd.to_timedelta(np.arange(800) // 4, "D"), "shop": shop})
    y = rng.normal(size=40)[shop] + rng.normal(0, 0.1, 800)
    assert regressor(cv=2).fit(X, y).validation_score_ < 0.4
    assert regressor(cv=2).fit(X, y, groups=shop).validation_score_ > 0.7


def test_the_final_model_has_learned_the_latest_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range(START, periods=600), "x": rng.normal(size=600)})
    y = 3 * X["x"] + 10 * (np.arange(600) >= 555) + rng.normal(0, 0.3, 600)
    model = regressor(n_models=2).fit(X, y)
    assert model.predict(X[-30:]).mean() == pytest.approx(y[-30:].mean(), abs=2.5)


@pytest.mark.parametrize(
    "options", [{}, {"time": None}, {"cv": TimeSeriesSplit(3)}, {"metric": "poisson"}]
)
def test_a_trend_in_time_carries_on(options, tmp_path):
    rng, day = np.random.default_rng(0), np.arange(1300)
    X = pd.DataFrame({"day": START + pd.to_timedelta(day, "D"), "offer": rng.random(1300) < 0.5})
    y = 200 + 0.2 * day + 20 * np.sin(day * 2 * np.pi / 365.25) + 8 * X["offer"]
    y += rng.normal(0, 3, 1300)
    model = regressor(**options).fit(X[:1000], y[:1000])
    model.save(tmp_path / "model")
    predictions = fs.load(tmp_path / "model").predict(X[1000:])
    np.testing.assert_allclose(predictions, model.predict(X[1000:]))
    assert rmse(y[1000:], predictions) < 9  # a level line would miss by 35


def test_growth_is_in_proportion_where_the_data_show_it():
    rng, day = np.random.default_rng(0), np.arange(2400) // 3
    size = np.tile([1, 4, 16], 800)
    X = pd.DataFrame({"day": START + pd.to_timedelta(day, "D"), "size": size})
    mean = size * (10 + day / 20)
    model = regressor().fit(X[:1800], (mean * rng.normal(1, 0.03, 2400))[:1800])
    np.testing.assert_allclose(model.predict(X[-3:]), mean[-3:], rtol=0.08)


def test_a_trend_in_a_number_carries_on_and_nothing_else_moves():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (800, 4))
    y = 50 + 3 * X[:, 0] + 2 * np.minimum(X[:, 1], 7) + 3 * np.sin(X[:, 2]) + rng.normal(size=800)
    model = regressor().fit(X, y)

    def moved(column, value):
        rows = np.full((2, 4), 5.0)
        rows[:, column] = np.clip(value, 0.3, 9.7), value
        return np.diff(model.predict(rows))[0]

    assert moved(0, 18) == pytest.approx(25, abs=2.5)
    assert moved(0, -6) == pytest.approx(-19, abs=2.5)
    assert [moved(column, 30) for column in (1, 2, 3)] == pytest.approx([0, 0, 0], abs=1.5)
    assert moved(0, 1e9) == moved(0, np.inf) == pytest.approx(60, abs=4)
    assert moved(0, -1e9) >= -model.predict(np.array([[0.3, 5, 5, 5]]))[0]  # never negative


def daily(level, n=900):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range(START, periods=n), "x": rng.normal(size=n)})
    return X, level(np.arange(n)) + X["x"] + rng.normal(size=n)


@pytest.mark.parametrize(
    "level",
    [
        lambda day: 30 * (day > 340),
        lambda day: 30 * (day > 655),
        lambda day: 60 / (1 + np.exp((330 - day) / 70)),
        lambda day: np.minimum(day, 540) / 10,
    ],
    ids=["step", "late step", "S-curve", "levelled off"],
)
def test_a_level_that_has_settled_stays_where_it_is(level):
    X, y = daily(level)
    assert rmse(y[700:], regressor().fit(X[:700], y[:700]).predict(X[700:])) < 3


@pytest.mark.parametrize("outlier", ["1900-01-01", "2202-02-20"])
def test_an_outlying_date_does_not_bend_a_trend(outlier):
    X, y = daily(lambda day: day / 10)
    X.loc[40, "day"] = pd.Timestamp(outlier)
    assert rmse(y[700:], regressor().fit(X[:700], y[:700]).predict(X[700:])) < 2


def test_which_sorted_columns_count_as_time():
    X, y = daily(np.zeros_like, 200)

    def is_forward(**column):
        model = regressor(learners="linear", cv=2).fit(X[["x"]].assign(**column), y)
        return "runs forward" in model.summary()

    assert is_forward(timestamp=X["day"].astype("datetime64[s]").astype(int))
    assert not is_forward(date_of_birth=X["day"])
    assert not is_forward(cooking_time=np.arange(200) / 2)


def test_the_latest_rows_need_weight_and_two_classes_to_validate():
    X, y = daily(np.zeros_like, 300)
    early = np.arange(300) < 160
    assert regressor().fit(X, y, sample_weight=early).validation_score_ < 1.3
    model = fs.AutoClassifier(metric="roc_auc", n_models=1, learners="linear", verbose=False)
    assert model.fit(X, early & (X["x"] > 0.5)).validation_score_ > 0.8
    assert "were shuffled" in model.summary()


def test_a_pipeline_s_baseline_knows_only_earlier_rows():
    X, y = daily(lambda day: 30 * (day > 110), 200)
    model = fs.PipelineRegressor(n_models=2, n_jobs=1, verbose=False).fit(X, y)
    assert model.predict(X[-20:]).mean() == pytest.approx(30, abs=6)


@pytest.mark.parametrize("metric", ["mae", "rmsle"])
def test_a_rise_that_validation_missed_is_not_added_twice(metric):
    X, y = daily(lambda day: 50 + 30 * (day > 450) + 30 * (day > 600))
    model = regressor(metric=metric, n_models=2).fit(X[:700], y[:700])
    assert np.mean(model.predict(X[700:]) - y[700:]) == pytest.approx(0, abs=6)


def test_years_of_uneven_growth_carry_on_cautiously():
    yearly = np.cumsum([0, 0, 1, 0, 5, 4, 0, 6, 1, 0, 4, 3])
    X, y = daily(lambda day: np.interp(day, np.arange(12) * 365, yearly), 4000)
    later = X[-1:].assign(day=X["day"].iloc[-1] + pd.Timedelta(days=730))
    model = regressor(learners="linear", cv=2).fit(X[::8], y[::8])
    assert 1 < model.predict(later)[0] - model.predict(X[-1:])[0] < 7


def test_a_column_that_leaves_its_fellows_behind_moves_the_prediction_less():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (600, 1)) + rng.normal(0, 1, (600, 2))
    model = regressor().fit(X, X.sum(axis=1) + rng.normal(0, 0.3, 600))
    assert 2 < np.diff(model.predict(np.array([[12, 5], [900, 5]])))[0] < 12
