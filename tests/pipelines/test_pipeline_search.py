import os
import re
import signal

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import estimator_checks_generator

import fitsmith as fs

CHECKED = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}
CHEAP = ["linear", "tree", "neighbours", "polynomial", "splines", "pca", "union", "stack", "vote"]


def curved(n=240, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=["a", "b", "c", "noise"])
    return X, X.a * X.b + np.sign(X.c) + rng.normal(scale=0.2, size=n)


@pytest.fixture(scope="module")
def evolved():
    model = fs.PipelineRegressor(n_models=72, operators=CHEAP, cv=3, verbose=False)
    with pytest.MonkeyPatch.context() as patch:  # so that a slow machine measures every column
        patch.setattr("fitsmith.runtime.budget.Budget.spare_seconds", 600)
        return model.fit(*curved())


def contract_checks():
    """All for the classifier. The regressor shares its code, and gets those about the target."""
    about_the_target = "regress|supervised_y|sample_weight_equivalence_on_dense|fit2d_1sample"
    for kind, wanted in (fs.PipelineClassifier, ""), (fs.PipelineRegressor, about_the_target):
        for estimator, check in estimator_checks_generator(kind(**CHECKED)):
            if re.search(wanted, name := check.func.__name__):
                yield pytest.param(estimator, check, id=f"{kind.__name__}-{name}")


@pytest.mark.parametrize(("estimator", "check"), list(contract_checks()))
@pytest.mark.usefixtures("in_process")
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def test_evolution_improves_on_its_seeds(evolved, agree):
    board = evolved.leaderboard()
    assert len(board) == 73
    assert set(board.origin) >= {"baseline", "seed", "mutation", "crossover", "vote"}
    assert set(board.status) == {"scored", "pruned"}
    rivals = board.reason.str.extract(r"times that of (\w+)")[0]
    assert rivals.isin(board.model[board.status == "scored"]).eq(board.status == "pruned").all()
    assert board.score.min() < board.score[board.origin == "seed"].min()
    assert evolved.score(*curved(seed=1)) > 0.75  # a straight line reaches 0.3
    agree(evolved, *curved(), curved(seed=1)[0])


def test_one_seed_gives_one_result_on_any_number_of_cores(evolved):
    X, y = curved()
    again = fs.PipelineRegressor(**evolved.get_params() | {"n_jobs": 1}).fit(X, y)
    columns = ["model", "pipeline", "score", "status"]
    pd.testing.assert_frame_equal(again.leaderboard()[columns], evolved.leaderboard()[columns])
    np.testing.assert_array_equal(again.predict(X), evolved.predict(X))


def test_the_front_is_what_nothing_dominates(evolved):
    board = evolved.leaderboard().dropna(subset="score")
    best = board.groupby("size").score.min()
    expected = best[best < best.cummin().shift(fill_value=np.inf)]
    front = evolved.pareto_front()
    assert len(front) > 1
    assert dict(zip(front["size"], front.score, strict=True)) == expected.to_dict()
    assert front.chosen.sum() == 1


def test_a_loaded_model_can_pick_any_of_the_front_and_scores_are_the_pipelines_own(tmp_path, agree):
    (X, y), folds = curved(), KFold(3)
    operators = [name for name in CHEAP if name != "neighbours"]
    model = fs.PipelineRegressor(n_models=30, operators=operators, cv=folds, verbose=False)
    model.fit(X, y).save(tmp_path / "model")
    loaded = fs.load(tmp_path / "model")
    for row in model.pareto_front().itertuples():
        model.pick(row.model)
        errors = cross_val_predict(model.best_pipeline_, X, y, cv=folds) - y
        assert np.sqrt(np.mean(errors**2)) == pytest.approx(row.score)
        assert model.validation_score_ >= row.score
        agree(model, X, y, X)
        np.testing.assert_array_equal(loaded.pick(row.model).predict(X), model.predict(X))
    assert model.pick(1).pareto_front().chosen.idxmax() == 0
    with pytest.raises(ValueError, match="pick takes a size"):
        model.pick("forest")


def test_importance_is_of_the_original_columns(evolved):
    rises = {c["column"]: c["rise"] for c in evolved.model_.record["importance"]["columns"]}
    assert min(rises["a"], rises["b"], rises["c"]) > 5 * abs(rises.get("noise", 0))


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy"])
def test_noise_scores_about_chance(metric):
    X, y = np.random.default_rng(0).normal(size=(120, 6)), np.arange(120) % 2
    settings = {"n_models": 48, "operators": ["neighbours", "tree", "vote"], "cv": 3}
    model = fs.PipelineClassifier(metric=metric, verbose=False, **settings).fit(X, y)
    assert model.leaderboard().score.max() > 0.53
    assert model.validation_score_ < 0.52
    assert "no better than the baseline" in model.summary()


@pytest.mark.usefixtures("in_process")
def test_a_tuned_threshold_is_part_of_the_pipeline(agree):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = np.where(X[:, 0] + 1.5 * rng.normal(size=1500) > 2.5, "yes", "no")
    model = fs.PipelineClassifier(metric="f1", **CHECKED).fit(X, y)
    by_half = np.where(model.predict_proba(X)[:, 1] > 0.5, "yes", "no")
    tuned, plain = (f1_score(y, each, pos_label="yes") for each in (model.predict(X), by_half))
    assert tuned > plain + 0.1
    agree(model, X, y, X)


def test_weights_count_in_every_model(agree):
    x = np.random.default_rng(0).normal(size=(240, 1))
    weight = np.resize([3, 1e-4, 1e-4, 0], 240)
    y = np.where(weight > 1, 1, -1) * x[:, 0]
    settings = {"n_models": 18, "operators": CHEAP, "cv": 2, "verbose": False}
    model = fs.PipelineRegressor(**settings).fit(x, y, sample_weight=weight)
    assert model.score(x, x[:, 0]) > 0.95
    assert "failed" not in set(model.leaderboard().status)
    agree(model, x, y, x, weight)


@pytest.mark.usefixtures("in_process")
def test_whole_weights_are_copies_for_the_script_too(agree):
    X, counts = curved(60)[0][["a"]], np.arange(60) % 4
    y = 2 * X.a
    model = fs.PipelineRegressor(operators="neighbours", **CHECKED).fit(X, y, sample_weight=counts)
    assert model.best_pipeline_[-1].n_samples_fit_ == 90
    agree(model, X, y, X, counts)


def test_a_sample_drawn_for_want_of_memory_is_drawn_by_the_script_too(agree, monkeypatch):
    monkeypatch.setattr("fitsmith.pipelines.plan._CELL_BYTES", 1e12)
    X, y = curved(3000)
    model = fs.PipelineClassifier(**CHECKED).fit(X, y > 0)
    assert "1,500 of the 3,000 rows" in model.summary()
    agree(model, X, y > 0, X)


def test_ctrl_c_keeps_what_has_finished():
    parent, calls = os.getpid(), []

    def error(truth, predicted):
        calls.append(os.getpid())
        if os.getpid() != parent and len(calls) == 600:
            os.kill(parent, signal.SIGINT)
        return np.mean(np.abs(truth - predicted))

    X, y = curved()
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        model = fs.PipelineRegressor(600, error, operators=CHEAP, n_jobs=1, verbose=False).fit(X, y)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert "it was interrupted" in model.summary()
    assert model.score(X, y) > 0.2


def test_a_fallback_steps_in_if_the_final_fit_fails(monkeypatch):
    from sklearn.tree import DecisionTreeRegressor

    fit = DecisionTreeRegressor.fit

    def fit_unless_on_all_rows(self, X, y):
        if len(X) == 240:
            raise MemoryError("too many rows")
        return fit(self, X, y)

    monkeypatch.setattr(DecisionTreeRegressor, "fit", fit_unless_on_all_rows)
    X = curved()[0]
    model = fs.PipelineRegressor(n_models=3, operators=["linear", "tree"], verbose=False)
    model.fit(X, np.sign(X.c))
    assert "tree_3, was not fitted: MemoryError" in model.summary()
    assert 0.5 < model.score(X, np.sign(X.c)) < 0.8
    assert model.validation_score_ > 0.5


def test_there_is_a_model_even_with_no_time(agree):
    X, y = curved()
    model = fs.PipelineRegressor(time_budget=1e-6, verbose=False).fit(X, y)
    assert model.predict(X) == pytest.approx(y.mean())
    agree(model, X, y, X)


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.arange(2.0)[:, None], [0, 1]),
        (np.ones((30, 3)), [0, 1] * 15),
        (pd.DataFrame({"empty": [None] * 30}), [0, 1, 2] * 10),
        (np.arange(30.0)[:, None] * 1e300, [0] * 29 + [1]),
    ],
)
@pytest.mark.parametrize("estimator", [fs.PipelineClassifier, fs.PipelineRegressor])
@pytest.mark.usefixtures("in_process")
def test_degenerate_tables_give_a_model(estimator, X, y):
    model = estimator(**CHECKED).fit(X, y)
    assert np.isfinite(model.validation_score_)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1.0), (0, 1e-12), (0, 1e40)])
@pytest.mark.usefixtures("in_process")
def test_units_do_not_matter(offset, scale):
    x = np.random.default_rng(0).normal(size=300)
    X, y = (offset + scale * x)[:, None], offset + scale * np.abs(x)
    assert fs.PipelineRegressor(operators="tree", **CHECKED).fit(X, y).score(X, y) > 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_size": 0}, "max_size must be"),
        ({"operators": ["bosting"]}, "Did you mean 'boosting'"),
        ({"operators": ["pca", "discriminant"]}, "must name a model"),
        ({"operators": 3}, "list of names"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        fs.PipelineRegressor(verbose=False, **settings).fit(*curved())


@pytest.mark.usefixtures("in_process")
def test_calibration_holds_for_numeric_labels_that_do_not_start_at_zero(agree):
    y = 1 + np.arange(120) % 3
    X = 4 * np.eye(4)[y] + np.random.default_rng(0).normal(size=(120, 4))
    model = fs.PipelineClassifier(operators="ridge", **CHECKED).fit(X, y)
    assert model.predict_proba(X).max(axis=1).mean() > 0.9
    agree(model, X, y, X)
