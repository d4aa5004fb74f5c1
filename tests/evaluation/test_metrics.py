from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import fitsmith as fs

QUICK = {"n_models": 2, "learners": ["linear", "kernel"], "cv": 3, "verbose": False}


@pytest.fixture(scope="module")
def rare():
    """A noisy class that makes up about a ninth of the rows."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    return X, np.where(X[:, 0] + 1.3 * rng.normal(size=4000) > 2, "yes", "no")


@pytest.mark.parametrize("n_classes", [2, 3])
def test_classification_metrics_agree_with_scikit_learn(n_classes):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(300, 2)), rng.random(300)
    y = np.digitize(X[:, 0] + rng.normal(size=300), [0, 1][: n_classes - 1])
    model = fs.AutoClassifier(**QUICK).fit(X, y)
    labels, probabilities = model.predict(X), model.predict_proba(X)
    scores, average = (
        (probabilities[:, 1], "binary") if n_classes == 2 else (probabilities, "macro")
    )
    w = {"sample_weight": weight}
    assert model.evaluate(X, y, weight) == pytest.approx(
        {
            "log_loss": sk.log_loss(y, probabilities, **w),
            "roc_auc": sk.roc_auc_score(y, scores, multi_class="ovr", **w),
            "average_precision": sk.average_precision_score(y, scores, **w),
            "accuracy": sk.accuracy_score(y, labels, **w),
            "balanced_accuracy": sk.balanced_accuracy_score(y, labels, **w),
            "f1": sk.f1_score(y, labels, average=average, **w),
            "f1_macro": sk.f1_score(y, labels, average="macro", **w),
            "precision": sk.precision_score(y, labels, average=average, zero_division=0, **w),
            "recall": sk.recall_score(y, labels, average=average, **w),
            "brier": sk.brier_score_loss(y, scores, **w),
            "mcc": sk.matthews_corrcoef(y, labels, **w),
        }
    )


def test_regression_metrics_agree_with_scikit_learn(customers):
    X, y = customers()
    y = np.exp(y / 2)
    w = {"sample_weight": np.random.default_rng(0).random(len(y))}
    model = fs.AutoRegressor(**QUICK).fit(X, y)
    values = model.predict(X)
    assert model.evaluate(X, y, **w) == pytest.approx(
        {
            "rmse": sk.root_mean_squared_error(y, values, **w),
            "mae": sk.mean_absolute_error(y, values, **w),
            "r2": sk.r2_score(y, values, **w),
            "mape": sk.mean_absolute_percentage_error(y, values, **w),
            "rmsle": sk.root_mean_squared_log_error(y, values, **w),
            "poisson": sk.mean_poisson_deviance(y, values, **w),
        }
    )


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("f1", partial(sk.f1_score, pos_label="yes")),
        ("balanced_accuracy", sk.balanced_accuracy_score),
        ("matthews_corrcoef", sk.matthews_corrcoef),
        (sk.cohen_kappa_score, sk.cohen_kappa_score),
    ],
)
def test_the_threshold_is_tuned_for_label_metrics(rare, metric, score):
    X, y = rare
    model = fs.AutoClassifier(metric=metric, **QUICK).fit(X[:1500], y[:1500])
    untuned = model.classes_[model.predict_proba(X[1500:]).argmax(axis=1)]
    tuned = score(y[1500:], model.predict(X[1500:]))
    assert tuned > score(y[1500:], untuned) + 0.04
    assert model.validation_score_ == pytest.approx(tuned, abs=0.08)


def test_recall_is_not_bought_by_calling_every_row_positive(rare):
    X, y = rare
    model = fs.AutoClassifier(metric="recall", **QUICK).fit(X[:1000], y[:1000])
    assert 0.15 < np.mean(model.predict(X) == "yes") < 0.45


@pytest.mark.parametrize(
    ("metric", "built_in", "sign"),
    [
        ("neg_log_loss", "log_loss", -1),
        (sk.log_loss, "log_loss", 1),
        (lambda y, p: sk.roc_auc_score(y, p), "roc_auc", 1),
        (
            sk.make_scorer(lambda y, p: sk.roc_auc_score(y, p), response_method="predict_proba"),
            "roc_auc",
            1,
        ),
        (lambda y, labels: np.mean(y == labels), "accuracy", 1),
        (lambda model, X, y: sk.accuracy_score(y, model.predict(X)), "accuracy", 1),
    ],
)
def test_custom_metrics_report_in_their_own_units(rare, metric, built_in, sign):
    X, y = (each[:600] for each in rare)
    custom, known = (fs.AutoClassifier(metric=m, **QUICK).fit(X, y) for m in (metric, built_in))
    assert sign * custom.validation_score_ == pytest.approx(known.validation_score_, abs=0.025)
    assert sign * custom.leaderboard().score[0] == pytest.approx(known.leaderboard().score[0])


def test_mae_aims_at_the_median():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 1))
    y = X[:, 0] + np.where(rng.random(1000) < 0.2, 10, 0)
    model = fs.AutoRegressor(metric="mae", n_models=1, learners="lightgbm", verbose=False).fit(X, y)
    assert abs(np.median(model.predict(X) - X[:, 0])) < 0.3  # the mean is 2 higher


def test_probabilities_are_calibrated(rare):
    X, y = rare
    model = fs.AutoClassifier(n_models=1, learners="extra_trees", verbose=False)
    probabilities = model.fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1]
    high = probabilities > 0.15
    assert probabilities[high].mean() == pytest.approx(np.mean(y[2000:][high] == "yes"), abs=0.06)


@pytest.mark.parametrize(
    ("metric", "message"),
    [("roc_acu", "Did you mean 'roc_auc'"), ("rmse", "got 'rmse'"), (lambda y, p: 1, "same score")],
)
def test_a_bad_metric_is_refused(rare, metric, message):
    with pytest.raises(ValueError, match=message):
        fs.AutoClassifier(metric=metric, **QUICK).fit(*rare)


@pytest.mark.parametrize(("metric", "positive"), [("f1", "fraud"), ("f1:legit", "legit")])
def test_the_positive_class_is_the_rare_one_unless_named(rare, metric, positive):
    X, y = rare[0][:600], np.where(rare[1][:600] == "yes", "fraud", "legit")
    model = fs.AutoClassifier(metric=metric, **QUICK).fit(X, y)
    assert f"f1 of {positive!r}" in model.summary()
    y = np.append(y[1:], "new")  # a label that fitting never saw is just a wrong row
    expected = sk.f1_score(y == positive, model.predict(np.roll(X, -1, 0)) == positive)
    assert model.evaluate(np.roll(X, -1, 0), y)["f1"] == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["neg_mean_squared_log_error", "neg_mean_poisson_deviance"])
def test_counts_are_never_predicted_negative(metric):
    X = np.random.default_rng(0).normal(size=(300, 1))
    model = fs.AutoRegressor(metric=metric, **QUICK).fit(X, np.maximum(5 * X[:, 0], 0).round())
    assert model.predict(2 * X).min() >= 0
    assert model.validation_score_ > -0.3
