import os
import pickle
import time
import warnings

import numpy as np
import pytest
import sklearn
from scipy import stats
from sklearn.base import BaseEstimator, clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import fitsmith as fs

X, y = load_iris(return_X_y=True)
WEIGHTS = np.random.default_rng(0).random(150) ** 4
GROUPS = np.arange(150) % 7
ALPHAS = {"alpha": np.array([0.1, 10, 1000])}
PIPELINE = Pipeline([("scale", StandardScaler()), ("model", SVC())])
TREE = DecisionTreeClassifier(random_state=0)


class Probe(BaseEstimator):
    """Scores highest at a=0.3."""

    def __init__(self, a=0, b=0, c=0, d=0, e=0, f=0, g=0, act=None):
        self.a, self.b, self.c, self.d, self.e, self.f, self.g, self.act = a, b, c, d, e, f, g, act

    def fit(self, X, y=None):
        if self.act:
            self.act()
        return self

    def score(self, X, y=None):
        return -((self.a - 0.3) ** 2)


def assert_as_grid_search(estimator, grid, data=(X, y), params=None, **options):
    options = {"cv": 3} | options
    ours = fs.SearchCV(estimator, param_grid=grid, **options).fit(*data, **params or {})
    theirs = GridSearchCV(estimator, grid, **options | {"n_jobs": 1}).fit(*data, **params or {})
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for name, expected in theirs.cv_results_.items():
        got = ours.cv_results_[name]
        if name == "params":
            assert got == expected
        elif name.startswith("param_"):
            assert (got.tolist(), got.dtype) == (expected.tolist(), expected.dtype)
        elif not name.endswith("_time"):
            np.testing.assert_allclose(got, expected, err_msg=name)
    for name in "best_params_", "best_score_", "best_index_", "best_estimator_", "scorer_":
        assert hasattr(ours, name) == hasattr(theirs, name)
    for name in "best_params_", "best_score_", "best_index_", "n_splits_", "multimetric_":
        assert getattr(ours, name, None) == getattr(theirs, name, None)
    if ours.refit:
        assert np.array_equal(ours.predict(data[0]), theirs.predict(data[0]))
        assert ours.score(*data) == theirs.score(*data)
    return ours


@pytest.mark.parametrize(
    ("estimator", "grid", "options"),
    [
        (TREE, {"min_samples_leaf": range(1, 4), "max_depth": [None, 2, 1]}, {}),
        (TREE, {"class_weight": [None, {0: 1, 1: 9, 2: 1}]}, {"return_train_score": True}),
        (SVC(), [{"kernel": ["linear"], "C": (1, 10)}, {}, {"gamma": [9.0, "scale"]}], {}),
        (SVC(), {}, {"refit": False}),
        (PIPELINE, {"scale": ["passthrough", StandardScaler()], "model": [SVC(), TREE]}, {}),
        (PIPELINE, {"model__C": [0.01, 1], "scale": [StandardScaler()]}, {"n_jobs": -1}),
        (Ridge(), ALPHAS, {"n_jobs": 2, "scoring": lambda model, X, y: -model.alpha}),
        (Ridge(), ALPHAS, {"scoring": ["r2", "neg_max_error"], "refit": "neg_max_error"}),
        (Ridge(), ALPHAS, {"scoring": {"fit": "r2"}, "refit": False}),
        (Ridge(), ALPHAS, {"scoring": lambda m, X, y: {"a": 1, "b": m.alpha}, "refit": "b"}),
        (Ridge(), ALPHAS, {"refit": lambda results: 1}),
    ],
)
def test_a_grid_gives_grid_searchs_results(estimator, grid, options):
    assert_as_grid_search(estimator, grid, **options)


def test_large_grids_are_searched_whole_and_ties_fall_alike():
    grids = [{"b": range(3, 0, -1), "a": [1, 0.3], "c": [c]} for c in range(11)]
    search = assert_as_grid_search(Probe(), grids, cv=2, refit=False)
    assert search.best_params_ == {"a": 0.3, "b": 3, "c": 0}
    assert search.study_.trials["grid:__choice__"].astype(int).is_monotonic_increasing


def test_a_timeout_that_is_not_reached_leaves_the_order():
    search = fs.SearchCV(Probe(), {"b": [5, 1, 3, 2]}, cv=2, timeout=600).fit(X, y)
    assert search.cv_results_["param_b"].tolist() == [5, 1, 3, 2]


@pytest.mark.parametrize(
    "space", [{"param_distributions": {"a": range(99)}}, {"space": {"a": fs.Int(0, 99)}}]
)
def test_distributions_are_sampled(space):
    search = fs.SearchCV(Probe(), optimizer="random", cv=2, **space).fit(X, y)
    assert len(search.cv_results_["params"]) == 50


def test_groups_weights_frames_kernels_and_no_target():
    params = {"groups": GROUPS, "sample_weight": WEIGHTS}
    assert_as_grid_search(Ridge(), ALPHAS, params=params, cv=GroupKFold(3))
    assert_as_grid_search(SVC(kernel="precomputed"), {"C": [0.001, 1]}, data=(X @ X.T, y))
    assert_as_grid_search(KMeans(random_state=0), {"n_clusters": [2, 3]}, data=(X,))
    frame, target = load_iris(return_X_y=True, as_frame=True)
    search = assert_as_grid_search(TREE, {"max_depth": [1, 2]}, data=(frame, target))
    assert list(search.feature_names_in_) == list(frame)


def test_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error).set_score_request(sample_weight=False)
        ridge = Ridge().set_fit_request(sample_weight="w")
        params = {"w": WEIGHTS, "groups": GROUPS}
        assert_as_grid_search(ridge, ALPHAS, params=params, cv=GroupKFold(3), scoring=scorer)


@pytest.mark.filterwarnings("ignore:One or more of the")
@pytest.mark.parametrize("error_score", [np.nan, -7])
def test_failed_fits_get_the_error_score(error_score):
    with pytest.warns(FitFailedWarning) as caught:
        assert_as_grid_search(Ridge(), {"alpha": [*range(-12, 0), 1]}, error_score=error_score)
    assert "12 of 13 candidates" in str(caught.pop(FitFailedWarning).message)


@pytest.mark.parametrize(
    ("grid", "options", "message"),
    [
        ({"alpha": [-1, 1]}, {"error_score": "raise"}, "'alpha' parameter of Ridge"),
        ({"alpha": [-1, -2]}, {}, "(?s)All 2 candidates failed.*'alpha' parameter of Ridge"),
        ({"alhpa": [1]}, {}, "Invalid parameter 'alhpa'"),
        ({"alpha": []}, {}, "Bad space at 'alpha'"),
        (ALPHAS, {"scoring": ["r2"]}, r"refit must be one of \['r2'\]"),
        (ALPHAS, {"scoring": "r3"}, "Got 'r3'"),
        ({"alpha": stats.uniform()}, {"n_trials": None}, "no end"),
        (None, {}, "give one of space"),
    ],
)
def test_mistakes_are_named(grid, options, message):
    with pytest.raises(ValueError, match=message):
        fs.SearchCV(Ridge(), grid, **options).fit(X, y)


def test_distributions_keep_their_support_scale_and_type():
    class Custom:
        def rvs(self, random_state):
            return ["p", "q"][random_state.randint(2)]

    space = {
        "a": stats.uniform(2, 3),
        "b": stats.loguniform(1e-8, 1),
        "c": stats.randint(1, 3),
        "d": stats.norm(100, 1),
        "e": stats.poisson(5),
        "f": range(10**9, 0, -10),
        "g": Custom(),
    }
    search = fs.SearchCV(Probe(), param_distributions=space, optimizer="random", n_iter=40, cv=2)
    results = search.fit(X).cv_results_
    a, b, c, d, e, f, g = (results[f"param_{name}"].tolist() for name in space)
    assert len(a) == 40 and 2 <= min(a) < 2.5 < 4.5 < max(a) <= 5
    assert 1e-6 < np.median(b) < 1e-2
    assert set(c) == {1, 2} and set(g) == {"p", "q"}
    assert np.mean(d) == pytest.approx(100, abs=0.6) and np.std(d) == pytest.approx(1, abs=0.4)
    assert {type(n) for n in c + e + f} == {int} and not any(n % 10 for n in f)


def test_the_ends_of_a_continuous_distribution_are_never_tried():
    options = {"n_iter": 12, "cv": 2, "error_score": "raise", "scoring": lambda m, X, y: -m.C}
    search = fs.SearchCV(SVC(), {"C": stats.uniform(0, 4)}, **options).fit(X, y)
    assert 0 < search.best_params_["C"] < 0.01


def test_the_optimiser_maximises_the_score():
    search = fs.SearchCV(Probe(), {"a": fs.Float(-5, 5)}, n_trials=25, cv=2).fit(X)
    assert search.best_estimator_.a == pytest.approx(0.3, abs=0.1)
    assert search.best_score_ == search.study_.best_loss


def test_hdl_choices_and_namespaces_become_parameters():
    kernels = {"linear": {}, "poly": {"degree": {"_type": "int_uniform", "_value": [2, 3]}}}
    search = fs.SearchCV(PIPELINE, {"model": {"kernel(choice)": kernels, "C": 2}}, cv=2).fit(X, y)
    assert search.cv_results_["params"] == [
        {"model__C": 2, "model__kernel": "linear"},
        {"model__C": 2, "model__kernel": "poly", "model__degree": 2},
        {"model__C": 2, "model__kernel": "poly", "model__degree": 3},
    ]


def test_a_distribution_inside_a_branch_is_searched():
    space = {"kernel(choice)": {"rbf": {"gamma": stats.norm(5, 0.1)}}}
    search = fs.SearchCV(SVC(), space, n_trials=3, cv=2, error_score="raise").fit(X, y)
    gammas = set(search.cv_results_["param_gamma"])
    assert len(gammas) == 3 and 4.5 < min(gammas) < max(gammas) < 5.5
    assert set(search.study_.trials["kernel:rbf:gamma"]) == gammas


def test_the_study_holds_a_distributions_values_and_the_optimiser_finds_the_best():
    space = {"a": stats.lognorm(3), "b": [1, 2]}
    search = fs.SearchCV(Probe(), space, n_trials=25, cv=2).fit(X, y)
    assert search.study_.best_config == search.best_params_
    assert search.best_params_["a"] == pytest.approx(0.3, abs=0.05)


def test_every_candidate_meets_the_same_shuffled_folds():
    search = fs.SearchCV(Ridge(), {"max_iter": [5, 6, 7]}, cv=KFold(3, shuffle=True)).fit(X, y)
    assert len(set(search.cv_results_["split0_test_score"])) == 1


def test_a_hang_or_crash_costs_one_candidate(monkeypatch):
    monkeypatch.setenv("FITSMITH_START_METHOD", "fork")
    grid = {"act": [lambda: time.sleep(600), lambda: os._exit(1), None]}
    with pytest.warns(FitFailedWarning, match="2 of 3.*timed out"):
        search = fs.SearchCV(Probe(), grid, cv=2, n_jobs=2, trial_timeout=2).fit(X)
    assert search.best_params_ == {"act": None}


def test_spawned_workers_give_the_same_results(monkeypatch):
    search = fs.SearchCV(SVC(), {"C": [0.01, 0.1, 1]}, cv=2)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    monkeypatch.setenv("FITSMITH_START_METHOD", "spawn")
    spawned = search.set_params(n_jobs=2).fit(X, y).cv_results_["mean_test_score"]
    np.testing.assert_array_equal(spawned, expected)


def test_the_callers_filters_apply_to_warnings():
    search = fs.SearchCV(LogisticRegression(), {"max_iter": [1]}, cv=2, refit=False)
    with pytest.warns(ConvergenceWarning):
        search.fit(X, y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore", ConvergenceWarning)
        search.fit(X, y)
    assert caught == []


def test_it_nests_and_pickles():
    grid = {"C": stats.expon()}
    search = fs.SearchCV(SVC(), grid, n_trials=3, cv=2)
    assert cross_val_score(search, X, y, cv=2).min() > 0.8  # stratified, as it is a classifier
    copy = pickle.loads(pickle.dumps(clone(search).fit(X, y)))
    assert copy.score(X, y) > 0.8 and len(copy.study_.trials) == 3


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks_fail_only_where_grid_search_does():
    def failed(kind):
        search = kind(Ridge(), {"alpha": [0.1, 1.0]}, cv=2, error_score="raise")
        results = check_estimator(search, on_fail=None)
        return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}

    theirs = failed(GridSearchCV)
    assert {name: e for name, e in failed(fs.SearchCV).items() if name not in theirs} == {}
