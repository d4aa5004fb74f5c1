"""What a fit keeps of its out-of-fold rows: all of them in memory, and none in a file."""

import copy
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import RepeatedKFold, ShuffleSplit

import fitsmith as fs
from fitsmith.evaluation.aggregates import aggregate
from fitsmith.persistence.archive import read_archive
from fitsmith.persistence.model_schema import KIND, VERSION

FILES = Path(__file__).parents[1] / "persistence" / "files"


def numbers_in(content):
    if isinstance(content, dict | list):
        parts = content.values() if isinstance(content, dict) else content
        return np.concatenate([[], *map(numbers_in, parts)])
    return np.ravel(content) if isinstance(content, np.ndarray | float) else []


def stored(path):
    ((_, model),) = read_archive(path, KIND, VERSION, lambda content, _: content).items()
    return model


def prices(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    return X, 5e4 + 9e3 * X["a"] + rng.normal(0, 900, n)


@pytest.mark.parametrize("seed", range(12))
def test_no_aggregate_is_one_rows_target_or_prediction(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([1, 4, 5, 11, 40, 300]))
    y = rng.choice([-1, 1]) * rng.lognormal(rng.uniform(-9, 20), rng.uniform(0.1, 3), n)
    predicted = y * rng.lognormal(0, 0.5, n)
    weight = rng.choice([1, 1e12], n, p=[0.98, 0.02]) if seed % 2 else np.ones(n)
    found = aggregate(y, predicted, weight, None, None, rows=n, weighted=True)
    kept = numbers_in(found)
    assert not np.isclose(kept[:, None], np.append(y, predicted), rtol=1e-7, atol=0).any()
    if values := found["values"]:
        bands = np.bincount(values["bands"]["cuts"].searchsorted(y, "right"))
        assert bands.min() >= 5
        for part in "bands", "curve", "grid", "residuals":
            assert values[part]["weight"].sum() == pytest.approx(weight.sum())
    else:
        assert n < 5 or np.ptp(weight)


def test_a_file_and_its_report_hold_no_target_or_prediction(quick, tmp_path):
    X, y = prices(120)
    model = quick(fs.AutoRegressor, X, y)
    model.save(tmp_path / "model")
    secrets = np.concatenate([y, model.oof_predictions_, model.predict(X)])
    kept = numbers_in(stored(tmp_path / "model")["aggregates"])
    assert not np.isclose(kept[:, None], secrets, rtol=1e-7, atol=0).any()
    for rows in (), (X, y):
        page = model.report(tmp_path / "report.html", *rows).to_html()
        shown = re.findall(r"\d{5}\.\d+", page[: page.index("<footer>")])
        assert shown
        assert not np.isclose(np.array(shown, float)[:, None], secrets, rtol=1e-7, atol=0).any()


def test_only_the_fitted_estimator_has_out_of_fold_predictions(species, penguins, tmp_path):
    y = penguins[1]
    probabilities = species.oof_predictions_
    assert metrics.log_loss(y, probabilities) == pytest.approx(species.validation_score_, abs=0.01)
    np.testing.assert_array_equal(copy.deepcopy(species).oof_predictions_, probabilities)
    species.save(tmp_path / "model")
    for other in fs.load(tmp_path / "model"), pickle.loads(pickle.dumps(species)):
        with pytest.raises(AttributeError, match="only on the estimator that was fitted"):
            other.oof_predictions_  # noqa: B018


@pytest.mark.parametrize("kind", [fs.AutoRegressor, fs.PipelineRegressor])
def test_predictions_line_up_with_copies_totals_and_rows_without_weight(kind):
    X, y = prices(60)
    X, y = pd.concat([X, X[:5]], ignore_index=True), np.append(y, y[:5])
    X["a"], X["name"] = X["a"] + 10, np.resize(["x", "y"], len(X))
    X.loc[len(X)], y = [X["a"].sum(), X["b"].sum(), "Total"], np.append(y, y.sum())
    weight = np.resize([1, 2, 1, 0], len(y))
    only = {"learners" if kind is fs.AutoRegressor else "operators": ["linear"]}
    model = kind(n_models=1, cv=2, n_jobs=1, verbose=False, **only).fit(X, y, weight)
    found, is_left_out = model.oof_predictions_, (weight == 0) | (X["name"] == "Total")
    np.testing.assert_array_equal(np.isnan(found), is_left_out)
    np.testing.assert_allclose(found[~is_left_out], y[~is_left_out], atol=4000)


def test_rows_validated_twice_or_never(quick):
    X, y = prices(80)
    twice = quick(fs.AutoRegressor, X, y, cv=RepeatedKFold(n_splits=2, n_repeats=2, random_state=0))
    np.testing.assert_allclose(twice.oof_predictions_, y, atol=4000)
    ((_, valid),) = splits = list(ShuffleSplit(1, test_size=20, random_state=0).split(X))
    once = quick(fs.AutoRegressor, X, y, cv=splits)
    assert set(np.flatnonzero(~np.isnan(once.oof_predictions_))) == set(valid)


def test_merged_rows_are_all_counted_and_not_called_weighted(quick, tmp_path, figures):
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(3000, 2))
    y = (X[:, 0] + (rng.random(3000) < 0.2)) % 3
    model = quick(fs.AutoClassifier, X, y)
    page = model.report(tmp_path / "report.html")
    expected = metrics.confusion_matrix(y, model.oof_predictions_.argmax(axis=1))
    np.testing.assert_array_equal(figures(page)["Confusion matrix"].counts, expected)
    assert "3,000 rows" in page.subtitle and "weighted rows" not in page.to_html()


def test_an_older_files_sample_becomes_aggregates(tmp_path):
    old = FILES / "model_3" / "regression.fitsmith"
    sample = stored(old)["validation"]
    fs.load(old).save(tmp_path / "model")
    found = stored(tmp_path / "model")["aggregates"]
    assert not np.isin(sample["predictions"], numbers_in(found)).any()
    error = metrics.mean_absolute_error(
        sample["y"], sample["predictions"], sample_weight=sample["weight"]
    )
    assert found["scores"]["mae"] == pytest.approx(error, rel=1e-5)
