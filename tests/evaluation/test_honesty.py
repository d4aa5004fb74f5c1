"""The validation score must be what new rows will show."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, TimeSeriesSplit

import fitsmith as fs


def test_noise_scores_as_noise():
    scores = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(240, 5))).assign(
            code=rng.integers(90, size=240).astype(str)
        )
        model = fs.AutoClassifier(metric="roc_auc", n_models=4, cv=4, verbose=False)
        model.fit(X, rng.integers(2, size=240))
        scores.append(model.validation_score_)
        assert "no better than the baseline" in model.summary()
    assert np.mean(scores) < 0.515


def test_target_means_do_not_leak():
    """Encoded with their own targets, categories of two rows each would look like a fine signal."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"category": rng.permutation(np.arange(1200) // 2), "x": rng.normal(size=1200)}
    )
    y = X["x"] + rng.normal(size=1200)
    model = fs.AutoRegressor(
        n_models=1, learners=["lightgbm"], column_types={"category": "category"}, verbose=False
    )
    assert 0.95 < model.fit(X, y).validation_score_ < 1.12


@pytest.fixture(scope="module")
def subjects():
    """Each subject has a fingerprint, and a label that the fingerprint does not explain."""
    rng = np.random.default_rng(0)
    subject = rng.permutation(np.arange(600) // 6)
    X = rng.normal(size=(100, 4))[subject] + 0.01 * rng.normal(size=(600, 4))
    return X, rng.permutation(100)[subject] % 2, np.array([f"p{s}" for s in subject])


@pytest.mark.parametrize(
    "cv", [None, 3, GroupKFold(3), KFold(3), StratifiedKFold(3), TimeSeriesSplit(3)]
)
def test_groups_are_never_split(subjects, cv):
    X, y, groups = subjects
    model = fs.AutoClassifier(
        metric="accuracy", n_models=1, learners="neighbours", cv=cv, verbose=False
    )
    assert model.fit(X, y, groups=groups).validation_score_ < 0.7
    assert model.set_params(cv=3).fit(X, y).validation_score_ > 0.8


def test_listed_splits_that_leak_are_refused(subjects):
    X, y, groups = subjects
    with pytest.raises(ValueError, match="one group"):
        fs.AutoClassifier(cv=list(KFold(3).split(X)), verbose=False).fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="same row"):
        fs.AutoClassifier(cv=[(range(400), range(300, 600))], verbose=False).fit(X, y)


def test_time_ordered_splits_score_the_future_and_then_learn_it():
    time = np.arange(400.0)[:, None]
    model = fs.AutoRegressor(
        n_models=1, learners="extra_trees", cv=TimeSeriesSplit(3), verbose=False
    )
    model.fit(time, time[:, 0])
    assert model.validation_score_ > 40  # trees cannot follow a trend
    assert model.predict([[395.0]])[0] == pytest.approx(395, abs=15)


def test_weights_count_in_the_score():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1))
    wild = np.arange(600) % 2 == 0
    y = X[:, 0] + np.where(wild, 30, 0.1) * rng.normal(size=600)
    model = fs.AutoRegressor(n_models=3, verbose=False).fit(
        X, y, sample_weight=np.where(wild, 0.01, 1e6)
    )
    assert model.validation_score_ < 0.2
    assert np.std(model.predict(X) - X[:, 0]) < 0.15


@pytest.mark.parametrize("estimator", [fs.AutoClassifier, fs.AutoRegressor])
def test_a_column_that_gives_the_target_away_is_named(customers, estimator):
    X, y = customers()
    y = np.digitize(y, [2, 4]) if estimator is fs.AutoClassifier else y
    model = estimator(n_models=1, learners="linear", verbose=False)
    assert model.fit(X, y).notices_ == []
    notice = model.fit(X.assign(refund=-np.exp(y)), y).notices_[0]
    assert notice.startswith("'refund' alone gives the target away")


@pytest.mark.parametrize("kind", ["many categories", "rare class", "nearly", "text"])
def test_less_plain_leaks_are_noticed(kind):
    rng = np.random.default_rng(0)
    category = rng.integers(60, size=1000)
    y = (np.arange(1000) < 8) * 1 if kind == "rare class" else category % 2
    leak = {
        "many categories": [f"r{code}" for code in category],
        "rare class": y,
        "nearly": y ^ (np.arange(1000) % 80 == 0),
        "text": [f"case {i} was {'lost' if lost else 'won'} today" for i, lost in enumerate(y)],
    }[kind]
    X = pd.DataFrame({"leak": leak, "other": rng.normal(size=1000)})
    model = fs.AutoClassifier(n_models=1, learners="linear", verbose=False).fit(X, y)
    assert ("almost perfect" if kind == "text" else "'leak' alone") in model.summary()


def test_copied_rows_do_not_flatter():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(300, 5)), (2, 1)), np.tile(rng.integers(2, size=300), 2)
    model = fs.AutoClassifier(metric="roc_auc", n_models=1, learners="extra_trees", verbose=False)
    assert model.fit(X, y).validation_score_ < 0.6
    assert "300 rows are copies" in model.summary()


def test_categories_that_recur_are_not_taken_for_copies():
    category = np.arange(1500) % 150
    y = np.random.default_rng(0).integers(2, size=150)[category]
    X = pd.DataFrame({"category": [f"l{code}" for code in category]})
    assert fs.AutoClassifier(n_models=3, verbose=False).fit(X, y).score(X, y) == 1


def test_values_that_are_too_narrow_are_stretched_but_only_within_their_range(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, 5))
    y = np.clip(X.sum(axis=1) - 0.8 + rng.normal(scale=0.05, size=len(X)), 1, 2.5)
    model = fs.AutoRegressor(n_models=1, learners="extra_trees", verbose=False)
    model.fit(X[:2000], y[:2000]).save(tmp_path / "model")
    values = fs.load(tmp_path / "model").predict(X[2000:])
    assert np.polyfit(values, y[2000:], 1)[0] == pytest.approx(1, abs=0.035)
    assert (values.min(), values.max()) == pytest.approx((1, 2.5), abs=1e-6)
    model.model_.blend.stretch = None
    assert np.polyfit(model.predict(X[2000:]), y[2000:], 1)[0] > 1.07


def notices_of(X, y, estimator=fs.AutoClassifier, **fit):
    model = estimator(n_models=1, learners="linear", cv=2, n_jobs=1, verbose=False)
    return " ".join(model.fit(X, y, **fit).notices_)


@pytest.mark.parametrize("kind", ["whole numbers", "categories", "coarse", "renumbered", "texts"])
def test_an_oversampled_class_does_not_flatter(kind):
    rng = np.random.default_rng(0)
    y = (rng.random(600) < 0.2).astype(int)
    X = pd.DataFrame(rng.integers(500, size=(600, 4)))
    if kind in ("categories", "coarse"):
        X = pd.DataFrame(rng.choice(list("abc"), size=(600, 9 if kind == "categories" else 6)))
    elif kind == "texts":
        X = X.map(lambda code: f"word{code} ").sum(axis=1).to_frame("note")
    rows = rng.permutation(np.repeat(np.arange(600), 1 + 2 * y))
    X = X.iloc[rows].rename(columns=str)
    X = X.assign(number=np.arange(len(rows))) if kind == "renumbered" else X
    model = fs.AutoClassifier(
        metric="roc_auc", n_models=1, learners="lightgbm", cv=3, n_jobs=1, verbose=False
    )
    assert model.fit(X, y[rows]).validation_score_ < 0.6
    assert "are copies" in model.summary()


@pytest.mark.parametrize("kind", ["plain", "one-hot", "code and name", "rare class"])
def test_rows_that_match_by_chance_are_not_copies(kind):
    rng = np.random.default_rng(0)
    codes = rng.integers(8, size=(900, 3))
    y = rng.integers(2, size=(8, 8, 8))[tuple(codes.T)]
    X = pd.DataFrame(codes, columns=list("abc"))
    if kind == "one-hot":
        X = pd.get_dummies(X.astype(str))
    elif kind == "code and name":
        X = X.join(X.map("name {}".format).add_suffix("_name"))
    elif kind == "rare class":
        X, y = rng.normal(size=(200, 5))[rng.integers(200, size=900)], rng.random(900) < 0.02
    assert "copies" not in notices_of(X, y)


@pytest.mark.parametrize("ids", ["numbers", "words"])
def test_repeated_entities_are_scored_both_ways(ids):
    rng = np.random.default_rng(0)
    who = rng.permutation(np.arange(1050) // 7)
    X = pd.DataFrame({"who": who if ids == "numbers" else [f"p{each}" for each in who]})
    X["x"] = rng.normal(size=1050)
    y = 0.3 * X["x"] + rng.normal(size=150)[who] + rng.normal(0, 0.2, 1050)
    notice = notices_of(X, y, fs.AutoRegressor)
    known, new = map(float, re.search(r"rmse (\S+) on those and (\S+) on new", notice).groups())
    assert known < 0.6
    assert new == pytest.approx(1, abs=0.15)
    assert "'who'" in notice
    assert "groups=" in notice
    assert "groups=" not in notices_of(X, y, fs.AutoRegressor, groups=who)
    smooth = 0.3 * X["x"] + who / 40 + rng.normal(0, 0.2, 1050)
    assert "groups=" not in notices_of(X.assign(who=who), smooth, fs.AutoRegressor)


@pytest.mark.parametrize("positives", [0.5, 0.06])
@pytest.mark.parametrize("kind", ["score", "reason", "remark", "refund", "flipped", "strong"])
def test_leaks_that_are_not_exact_are_named(kind, positives):
    rng = np.random.default_rng(0)
    y = rng.random(1500) < positives
    is_filled = y & (rng.random(1500) < 0.85)
    column = {
        "score": 3.3 * y + rng.normal(size=1500),  # an AUC of 0.99
        "reason": np.where(is_filled, rng.choice(["price", "moved", "service"], 1500), None),
        "remark": [f"left on day {at} of it" * int(own) for at, own in enumerate(is_filled)],
        "refund": is_filled * rng.uniform(5, 50, 1500),
        "flipped": y ^ (rng.random(1500) < 0.02),
        "strong": 2.3 * y + rng.normal(size=1500),  # 0.95, as honest columns can reach
    }[kind]
    X = pd.DataFrame({"suspect": column, "other": rng.normal(size=1500)})
    assert ("'suspect' alone" in notices_of(X, y)) == (kind != "strong")


@pytest.mark.parametrize("estimator", [fs.AutoClassifier, fs.AutoRegressor])
def test_the_target_with_a_few_wrong_cells_is_named(estimator):
    rng = np.random.default_rng(0)
    y = rng.integers(9, size=800) if estimator is fs.AutoClassifier else rng.normal(size=800)
    X = pd.DataFrame({"copy": np.where(rng.random(800) < 0.02, rng.permutation(y), y)})
    assert "'copy' alone" in notices_of(X.assign(other=rng.normal(size=800)), y, estimator)


@pytest.mark.parametrize("kind", ["groups", "splitter", "few columns"])
def test_copies_do_not_flatter_other_splits(kind):
    rng = np.random.default_rng(0)
    X = rng.integers(10, size=(600, 3 if kind == "few columns" else 8))
    y = rng.random(600) < 0.2
    rows = rng.permutation(np.append(np.arange(600), rng.choice(np.flatnonzero(y), 400)))
    cv = StratifiedKFold(3) if kind == "splitter" else 3
    model = fs.AutoClassifier(
        metric="roc_auc", n_models=1, learners="lightgbm", cv=cv, n_jobs=1, verbose=False
    )
    model.fit(X[rows], y[rows], groups=np.arange(1000) // 4 if kind == "groups" else None)
    assert model.validation_score_ < 0.62


def test_entities_are_noticed_though_their_id_is_ignored(subjects):
    X, y, groups = subjects
    model = fs.AutoClassifier(
        n_models=1, learners="linear", column_types={"subject": "ignored"}, verbose=False
    )
    assert "groups=" in model.fit(pd.DataFrame(X).assign(subject=groups), y).summary()
