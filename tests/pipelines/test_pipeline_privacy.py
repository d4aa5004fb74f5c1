"""Steps that summarise a column must not keep one row's value of it."""

import warnings

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.learners.scikit_graphs.conversion import within
from fitsmith.pipelines.catalogue import INPUT

pytestmark = pytest.mark.usefixtures("in_process")
QUICK = {"cv": 2, "n_jobs": 1, "verbose": False}
KEPT = {
    "min_max_scaler": lambda step: [step.data_min_, step.data_max_],
    "robust_scaler": lambda step: [step.center_],
    "quantiles": lambda step: step.quantiles_,
    "splines": lambda step: [spline.t for spline in step.bsplines_],
}


@pytest.mark.parametrize("operator", KEPT)
def test_no_extreme_or_quantile_is_a_rows_value(operator, monkeypatch, agree):
    def only(catalogue):
        return [catalogue.grammar.node("linear", catalogue.grammar.node(operator, INPUT))]

    monkeypatch.setattr("fitsmith.pipelines.breeding.seeds", only)
    X = np.random.default_rng(0).lognormal(size=(101, 2))
    model = fs.PipelineRegressor(n_models=1, **QUICK).fit(X, np.log(X).sum(axis=1))
    kept = np.ravel(KEPT[operator](model.best_pipeline_[operator]))
    standardised = (X - X.mean(axis=0)) / X.std(axis=0)
    assert np.abs(kept[:, None] - standardised.ravel()).min() > 1e-6
    assert np.abs(kept[:, None] - standardised.max(axis=0)).min() > 1e-3
    agree(model, X, np.log(X).sum(axis=1), X)


@pytest.mark.parametrize("others", [0, 1])
@pytest.mark.parametrize("outlier", [918_273.645, -3.1e300])
def test_a_scaler_does_not_give_a_lone_outlier_away(others, outlier):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "bonus": others * rng.normal(size=60)})
    y = X.x.copy()
    X.loc[7, "bonus"] = outlier
    with warnings.catch_warnings(action="error"):
        model = fs.PipelineRegressor(n_models=1, **QUICK).fit(X, y)
    found = [step for step in within(model.best_pipeline_) if hasattr(step, "statistics_")]
    changed = fs.PipelineRegressor(n_models=1, **QUICK).fit(X.replace(outlier, 1.01 * outlier), y)
    np.testing.assert_array_equal(changed.predict(X), model.predict(X))
    assert all(abs(step.statistics_[1] * 60 / outlier - 1) > 0.01 for step in found)
    assert np.abs(model.predict(X) - y).median() < 0.3


def test_the_bounds_for_infinities_are_not_the_extremes():
    x = np.append(np.random.default_rng(0).normal(size=60), np.inf)
    y, wider = x.clip(max=4), np.where(x == x.min(), x - 1e-3, x)
    one, other = (fs.PipelineRegressor(n_models=1, **QUICK).fit(v[:, None], y) for v in (x, wider))
    assert one.model_.choice.expression == other.model_.choice.expression
