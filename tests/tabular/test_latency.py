"""Prediction time as a criterion. Learners take their time on a fake clock."""

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.data import Schema
from fitsmith.learners import LEARNERS

MILLISECONDS = {"linear": 1, "lightgbm": 4, "neural_net": 20}
QUICK = {"n_models": 3, "cv": 3, "n_jobs": 1, "verbose": False}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    return X, X.a + X.b * X.c + (X.b > 1) + rng.normal(scale=0.1, size=300)


@pytest.fixture
def latency(fake_clock, monkeypatch):
    """Gives the milliseconds that a model takes for one row."""

    def slowed(load, milliseconds):
        def timed(states):
            predict = load(states)
            return lambda x: (fake_clock.advance(len(states) * milliseconds / 1e3), predict(x))[1]

        return timed

    for name, milliseconds in MILLISECONDS.items():
        monkeypatch.setattr(
            type(LEARNERS[name]), "load", staticmethod(slowed(LEARNERS[name].load, milliseconds))
        )

    def measure(model, X):
        started = fake_clock.seconds
        model.predict(X[:1])
        return 1e3 * (fake_clock.seconds - started)

    return measure


def members(model):
    return set(model.leaderboard().query("weight > 0 and learner != 'constant'").learner)


def fit(table, **settings):
    return fs.AutoRegressor(learners=list(MILLISECONDS), **QUICK, **settings).fit(*table)


def test_a_tighter_limit_gives_up_models_and_then_members(table, latency):
    free, loose, thinned, tight = (fit(table, max_latency_ms=ms) for ms in (None, 1000, 40, 10))
    X = table[0]
    np.testing.assert_array_equal(loose.predict(X), free.predict(X))
    assert latency(tight, X) <= 10 < latency(thinned, X) <= 40 < latency(free, X)
    assert "neural_net" in members(thinned) - members(tight)
    assert "lightgbm" in members(tight)
    assert tight.validation_score_ > thinned.validation_score_ == free.validation_score_
    assert tight.notices_ == thinned.notices_ == []


def test_if_no_model_meets_the_limit_the_quickest_comes_with_a_notice(table, latency):
    model = fit(table, max_latency_ms=0.5)
    assert (members(model), latency(model, table[0])) == ({"linear"}, pytest.approx(1))
    assert "No model met max_latency_ms=0.5" in model.notices_[0]


def test_a_limit_that_reading_a_row_exceeds_is_refused(
    table, fake_clock, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(Schema, "read", lambda *_: fake_clock.advance(0.002))
    table[0].assign(y=table[1]).to_csv(data := tmp_path / "rows.csv")
    with pytest.raises(SystemExit):
        main(["fit", str(data), "-t", "y", "--max-latency-ms", "1", "-o", str(tmp_path / "model")])
    assert "No model can meet max_latency_ms=1: " in capsys.readouterr().err


@pytest.mark.parametrize("limit", [0, -1, np.nan, "3"])
def test_the_limit_must_be_a_positive_number(table, limit):
    with pytest.raises(ValueError, match="max_latency_ms must be"):
        fit(table, max_latency_ms=limit)


@pytest.mark.parametrize(("is_linear", "expected"), [(True, False), (False, True)])
def test_a_slow_member_stays_only_for_a_real_gain(table, monkeypatch, is_linear, expected):
    X, y = table
    y = X.a + 0.15 * X.b * X.c + np.random.default_rng(1).normal(size=len(X)) if is_linear else y
    model = fs.AutoRegressor(learners=["linear", "kernel"], **QUICK | {"n_models": 2})
    assert "kernel" in members(model.fit(X, y))
    monkeypatch.setattr(type(LEARNERS["kernel"]), "row_seconds", lambda *_: 1e3)
    assert ("kernel" in members(model.fit(X, y))) == expected
