"""A model is trained for the metric that was asked. A new metric needs a line in REFERENCES."""

import runpy
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import fitsmith as fs
from fitsmith.evaluation.custom_metrics import resolve_metric
from fitsmith.evaluation.metrics import metric_names
from fitsmith.task import REGRESSION, Task

QUICK = {"n_models": 2, "cv": 2, "n_jobs": 1, "verbose": False}
THREE_CLASSES = Task.classification(3)
REFERENCES = {
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "r2": sk.r2_score,
    "mape": sk.mean_absolute_percentage_error,
    "rmsle": sk.root_mean_squared_log_error,
    "poisson": sk.mean_poisson_deviance,
    "pinball": partial(sk.mean_pinball_loss, alpha=0.5),
    "pinball:0.9": partial(sk.mean_pinball_loss, alpha=0.9),
    "tweedie": partial(sk.mean_tweedie_deviance, power=1.5),
    "tweedie:2": sk.mean_gamma_deviance,
    "log_loss": sk.log_loss,
    "roc_auc": partial(sk.roc_auc_score, multi_class="ovr"),
    "average_precision": sk.average_precision_score,
    "brier": sk.brier_score_loss,
    "accuracy": sk.accuracy_score,
    "balanced_accuracy": sk.balanced_accuracy_score,
    "f1": partial(sk.f1_score, average="macro"),
    "f1_macro": partial(sk.f1_score, average="macro"),
    "precision": partial(sk.precision_score, average="macro"),
    "recall": partial(sk.recall_score, average="macro"),
    "mcc": sk.matthews_corrcoef,
    "quadratic_kappa": partial(sk.cohen_kappa_score, weights="quadratic"),
}


def regressor(metric, family="table", **options):
    if family == "pipeline":
        return fs.PipelineRegressor(metric=metric, operators=["linear"], **QUICK | options)
    return fs.AutoRegressor(metric=metric, learners="linear", **QUICK | options)


def classifier(metric, family="table"):
    if family == "pipeline":
        return fs.PipelineClassifier(metric=metric, operators=["linear"], **QUICK)
    return fs.AutoClassifier(metric=metric, learners="linear", **QUICK)


def amounts(rows, seed):
    """Log-normal, so that each metric has its own best prediction: a multiple of the median."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 1))
    median = np.exp(3 + X[:, 0])
    return X, median * np.exp(0.8 * rng.normal(size=rows)), median


def grades(rows, seed, cuts=(-1.5, 0, 1.5)):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    return X, np.digitize(X[:, 0] + 1.2 * rng.normal(size=rows), cuts)


def lopsided(y, predicted):
    return np.mean(np.where(predicted < y, 6 * (y - predicted), predicted - y))


def smape(y, predicted):
    return np.mean(np.abs(y - predicted) / (np.abs(y) + np.abs(predicted)))


def within_a_fifth(y, predicted):
    return np.mean(np.abs(predicted / y - 1) < 0.2)


@pytest.mark.parametrize(
    "name", dict.fromkeys([*metric_names(REGRESSION), *metric_names(THREE_CLASSES), *REFERENCES])
)
def test_each_metric_agrees_with_scikit_learn_and_knows_its_best_constant(name):
    rng = np.random.default_rng(0)
    task = REGRESSION if name.partition(":")[0] in metric_names(REGRESSION) else THREE_CLASSES
    y = rng.choice(3, 200, p=[0.6, 0.3, 0.1]) if task.is_classification else rng.lognormal(size=200)
    metric, weight = (
        resolve_metric(name, np.arange(3) if task.is_classification else None, y),
        rng.random(200),
    )
    predictions = {
        "values": rng.lognormal(size=200),
        "probabilities": rng.dirichlet(np.ones(3), 200),
        "labels": rng.integers(3, size=200),
    }[metric.takes]
    expected = REFERENCES[name](y, predictions, sample_weight=weight)
    assert metric.score(y, predictions, weight) == pytest.approx(expected)
    best, *others = (
        metric.as_error(metric.score_of_constant(y, constant, weight))
        for constant in [metric.best_constant(y, weight, task), *predictions[:12]]
    )
    assert best <= min(others) + 1e-9


@pytest.mark.parametrize("family", ["table", "pipeline"])
@pytest.mark.parametrize(
    "metric",
    ["mape", "rmsle", "pinball:0.9", "tweedie:2", lopsided, smape, within_a_fifth],
    ids=lambda metric: getattr(metric, "__name__", metric),
)
def test_a_regressor_comes_near_the_best_possible_score(metric, family, tmp_path):
    (X, y, _), (new, truth, median) = amounts(800, 0), amounts(4000, 1)
    score, sign = REFERENCES.get(metric, metric), -1 if metric is within_a_fifth else 1
    model = regressor(metric, family, n_models=3).fit(X, y)
    best = min(sign * score(truth, factor * median) for factor in np.geomspace(0.3, 4, 30))
    predictions = model.predict(new)
    assert sign * score(truth, predictions) < best + 0.08 * abs(best)
    assert sign * model.validation_score_ < sign * model.model_.record["baseline"]
    assert model.evaluate(new, truth)[model.metric_] == pytest.approx(score(truth, predictions))
    model.save(tmp_path / "model")
    np.testing.assert_allclose(fs.load(tmp_path / "model").predict(new), predictions)
    if family == "pipeline":
        model.export(tmp_path / "script.py")
        exported = runpy.run_path(str(tmp_path / "script.py"))["fit"](X, y)
        np.testing.assert_allclose(exported.predict(new), predictions)


@pytest.mark.parametrize(
    ("given", "loss", "greater_is_better"),
    [
        ("neg_mean_absolute_percentage_error", "mape", True),
        ("explained_variance", "rmse", True),
        (sk.get_scorer("neg_mean_absolute_error"), "mae", True),
        (
            sk.make_scorer(sk.mean_pinball_loss, alpha=0.2, greater_is_better=False),
            "pinball:0.2",
            True,
        ),
        (partial(sk.mean_tweedie_deviance, power=1.3), "tweedie:1.3", False),
        (sk.make_scorer(partial(sk.d2_pinball_score, alpha=0.7)), "pinball:0.7", True),
        (sk.mean_squared_log_error, "rmsle", False),
        (lopsided, "pinball:0.857", False),
        (lambda y, p: -np.sqrt(np.mean((y - p) ** 2)), "rmse", True),
        (lambda y, p: np.mean(np.abs(y - p) / y), "mape", False),
    ],
)
def test_scorers_and_functions_find_their_loss_whatever_the_order_of_rows(
    given, loss, greater_is_better
):
    y = np.concatenate([np.ones(300), np.sort(amounts(700, 0)[1])])
    metric = resolve_metric(given, None, y)
    assert (metric.loss.name, metric.greater_is_better) == (loss, greater_is_better)


@pytest.mark.parametrize(
    ("metric", "lowest", "message"),
    [
        ("poisson", -1, "never negative.*-1 in row 1"),
        ("neg_mean_squared_log_error", -2, "above -1"),
        ("mape", 0, "never zero"),
        ("tweedie:2", 0, "above zero"),
        ("tweedie:0.5", 1, "from 1 up"),
        ("pinball:90", 1, "between 0 and 1"),
        ("pinball:high", 1, "takes a number"),
        ("matthews_corrcoef", 1, "for classification"),
        (sk.make_scorer(sk.mean_squared_error), 1, "greater_is_better=False"),
    ],
)
def test_a_metric_that_cannot_work_is_refused(metric, lowest, message):
    X = np.arange(30.0)[:, None]
    with pytest.raises(ValueError, match=message):
        regressor(metric).fit(X, X[:, 0] + lowest)


@pytest.mark.parametrize("family", ["table", "pipeline"])
@pytest.mark.parametrize("metric", ["mape", within_a_fifth])
def test_on_noise_no_result_is_worse_than_the_best_constant(metric, family):
    y, X = amounts(200, 0)[1], np.random.default_rng(1).normal(size=(200, 20))
    model, sign = regressor(metric, family).fit(X, y), -1 if callable(metric) else 1
    best = min(sign * REFERENCES.get(metric, metric)(y, np.full(200, each)) for each in y)
    baseline = sign * model.model_.record["baseline"]
    assert baseline == pytest.approx(best, abs=0.025)
    assert sign * model.validation_score_ <= baseline


@pytest.mark.parametrize("family", ["table", "pipeline"])
@pytest.mark.parametrize(("metric", "positives"), [("roc_auc", 1), ("average_precision", 3)])
def test_the_baseline_of_a_ranking_is_chance_however_few_the_positives(metric, positives, family):
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) < positives
    model = classifier(metric, family).fit(X, y)
    chance = 0.5 if metric == "roc_auc" else y.mean()
    assert model.model_.record["baseline"] == pytest.approx(chance)
    assert any(f"only {positives} validation row" in notice for notice in model.notices_)


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("neg_log_loss", lambda y, labels, p: -sk.log_loss(y, p)),
        ("neg_brier_score", lambda y, labels, p: -np.mean((p[:, 0] - (y == "fraud")) ** 2)),
        ("jaccard:ok", lambda y, labels, p: sk.jaccard_score(y, labels, pos_label="ok")),
        (
            sk.make_scorer(sk.fbeta_score, beta=2, pos_label="ok"),
            lambda y, labels, p: sk.fbeta_score(y, labels, beta=2, pos_label="ok"),
        ),
        (
            sk.average_precision_score,
            lambda y, labels, p: sk.average_precision_score(y == "fraud", p[:, 0]),
        ),
    ],
)
def test_evaluate_agrees_with_scikit_learn_whatever_the_metric(metric, score, tmp_path):
    X, y = grades(500, 0, [1])
    y = np.where(y, "fraud", "ok")
    classifier(metric).fit(X[:300], y[:300]).save(tmp_path / "model")
    model = fs.load(tmp_path / "model")
    X, y = X[y.argsort()][80:], np.sort(y)[80:]
    scores, labels = model.evaluate(X, y), model.predict(X)
    assert scores[model.metric_] == pytest.approx(score(y, labels, model.predict_proba(X)))
    positive = "ok" if "ok" in repr(metric) else "fraud"
    assert scores["recall"] == pytest.approx(sk.recall_score(y, labels, pos_label=positive))
    assert not any("too few" in notice for notice in model.notices_)


def test_each_unseen_class_counts_as_in_scikit_learn():
    X, y = grades(300, 0)
    model = classifier("f1_weighted").fit(X, y)
    y[:20], y[20:30] = -1, 9
    scores, labels = model.evaluate(X, y), model.predict(X)
    for average in "weighted", "macro":
        assert scores[f"f1_{average}"] == pytest.approx(sk.f1_score(y, labels, average=average))
    assert scores["mcc"] == pytest.approx(sk.matthews_corrcoef(y, labels))


def test_kappa_gets_cut_points_in_the_order_of_its_words(tmp_path):
    words, kappa = np.array(["Low", "medium", "HIGH", "very_high"]), REFERENCES["quadratic_kappa"]
    (X, y), (new, truth) = (grades(*given, cuts=(-2, 1, 2)) for given in [(800, 0), (3000, 1)])
    classifier("quadratic_kappa").fit(X, words[y]).save(tmp_path / "model")
    model = fs.load(tmp_path / "model")
    score = kappa(words[truth], model.predict(new), labels=words)
    likeliest = model.classes_[model.predict_proba(new).argmax(axis=1)]
    assert score > kappa(words[truth], likeliest, labels=words) + 0.05
    assert model.evaluate(new, words[truth])["quadratic_kappa"] == pytest.approx(score)


@pytest.mark.parametrize(
    ("metric", "ordered"),
    [
        ("quadratic_kappa", ["poor", "fair", "good", "excellent"]),
        ("quadratic_kappa", ["<5", "5-9", "10-19", "20+"]),
        ("quadratic_kappa:tin,silver,gold", ["tin", "silver", "gold"]),
    ],
)
def test_classes_are_put_in_order(metric, ordered):
    classes = np.sort(ordered)
    ranks = resolve_metric(metric, classes, np.arange(len(classes))).class_ranks
    assert classes[np.argsort(ranks)].tolist() == ordered


def test_classes_with_no_plain_order_need_one():
    X, y = grades(90, 0, [-1, 1])
    metals = pd.Series(pd.Categorical.from_codes(y, ["tin", "silver", "gold"]))
    with pytest.raises(ValueError, match="List them from lowest to highest"):
        classifier("quadratic_kappa").fit(X, metals)


def test_a_metric_of_probabilities_moves_them_to_where_it_scores_best():
    def cost(y, probability):
        return np.mean(np.where(y, 6 * (probability <= 0.5), probability > 0.5))

    (X, y), (new, truth) = grades(900, 0, [1.5]), grades(3000, 1, [1.5])
    tuned, plain = (classifier(metric).fit(X, y) for metric in (cost, "log_loss"))
    score = cost(truth, tuned.predict_proba(new)[:, 1])
    assert score < 0.8 * cost(truth, plain.predict_proba(new)[:, 1])
    assert tuned.validation_score_ == pytest.approx(score, abs=0.1)
    assert not tuned.notices_


def test_a_table_of_costs_gets_the_labels_that_cost_least():
    costs = np.array([[0, 1, 1], [8, 0, 1], [1, 1, 0]])  # the costly class is the commonest

    def cost(y, labels):
        return costs[y, labels].mean()

    (X, y), (new, truth) = grades(900, 0, [-0.8, 0.8]), grades(3000, 1, [-0.8, 0.8])
    model = classifier(cost).fit(X, y)
    best = cost(truth, (model.predict_proba(new) @ costs).argmin(axis=1))
    assert cost(truth, model.predict(new)) < 1.02 * best
