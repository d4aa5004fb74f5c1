"""Several columns in y: multi-label classification and multi-output regression."""

import asyncio
import json
import pickle
import zipfile

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.model_selection import ShuffleSplit, cross_val_score

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.persistence.archive import read_archive
from fitsmith.persistence.model_schema import KIND, VERSION
from fitsmith.serving import create_app

QUICK = {"cv": 2, "n_jobs": 1, "verbose": False}
LINEAR = {"n_models": 1, "learners": "linear", **QUICK}
SHARING = ["kernel", "neural_net", "extra_trees", "linear"]


def table(n=240, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    X["shop"] = rng.choice(list("uvwxyz"), n)
    noise = rng.normal(scale=0.2, size=(3, n))
    values = {
        "large": 1e6 * (X.a + np.abs(X.b) + noise[0]),
        "small": 1e-4 * (X.b + 2 * (X.shop == "u") + noise[1]),
        "patchy": (X.c + noise[2]).mask(rng.random(n) < 0.4),
    }
    return X, pd.DataFrame(values)


def labels_of(values):
    labels = (values > values.median()).astype(int)
    return labels.assign(patchy=labels.patchy.mask(values.patchy.isna()), never=0)


X, VALUES = table()
NEW, NEW_VALUES = table(300, seed=1)
LABELS, NEW_LABELS = labels_of(VALUES), labels_of(NEW_VALUES)


@pytest.fixture(scope="module")
def regressor():
    return fs.AutoRegressor(n_models=3, learners=[*SHARING[:2], "lightgbm"], **QUICK).fit(X, VALUES)


@pytest.fixture(scope="module")
def classifier():
    return fs.AutoClassifier(metric="f1", n_models=2, learners=SHARING[::3], **QUICK).fit(X, LABELS)


@pytest.fixture(params=["regressor", "classifier"])
def model(request):
    return request.getfixturevalue(request.param)


def outputs(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def run_onnx(model, inputs, folder):
    model.export_onnx(folder / "model.onnx")
    return onnxruntime.InferenceSession(folder / "model.onnx").run(None, inputs)


@pytest.mark.parametrize("learner", SHARING)
@pytest.mark.parametrize("estimator", [fs.AutoRegressor, fs.AutoClassifier])
def test_a_shared_fit_learns_each_target_and_is_stored_once(
    estimator, learner, onnx_inputs, tmp_path
):
    is_regressor = estimator is fs.AutoRegressor
    y, truth = (VALUES, NEW_VALUES) if is_regressor else (LABELS.iloc[:, :3], NEW_LABELS)
    fitted = estimator(n_models=1, learners=learner, **QUICK).fit(X, y)
    fitted.save(tmp_path / "model")
    loaded, predicted = fs.load(tmp_path / "model"), outputs(fitted, NEW)
    np.testing.assert_array_equal(outputs(loaded, NEW), predicted)
    for at, name in enumerate(y):
        known = truth[name].notna()
        score = metrics.r2_score if is_regressor else metrics.roc_auc_score
        assert score(truth[name][known], predicted[known, at]) > (0.6 if is_regressor else 0.87)
        alone = outputs(loaded.for_target(name), NEW).reshape(len(NEW), -1)[:, -1]
        np.testing.assert_allclose(alone, predicted[:, at], rtol=1e-5, atol=1e-6 * alone.std())
    found = run_onnx(loaded, onnx_inputs(NEW), tmp_path)[-1]
    assert (np.abs(found - predicted) < 1e-3 * predicted.std(axis=0)).all()
    content = read_archive(tmp_path / "model", KIND, VERSION, lambda read, _: read["targets"])
    largest = max((array.size for array in content["parts"]["arrays"]), default=0)
    assert largest > 200 or learner == "linear"


def test_no_target_or_row_is_in_the_file(regressor, tmp_path):
    regressor.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as file:
        content = b"".join(map(file.read, file.namelist()))
    planted = np.concatenate([VALUES.dropna().to_numpy().ravel(), X.a])
    assert not [v for v in planted if v.tobytes() in content or str(v).encode() in content]
    for copied in fs.load(tmp_path / "model"), pickle.loads(pickle.dumps(regressor)):
        assert not hasattr(copied, "oof_predictions_")
        np.testing.assert_array_equal(copied.predict(NEW), regressor.predict(NEW))


def test_the_units_of_one_target_change_nothing_else():
    settings = QUICK | {"n_models": 2, "learners": ["kernel", "linear"]}
    units = np.array([2.0**-30, 2.0**20, 1])
    first, second = (fs.AutoRegressor(**settings).fit(X, y) for y in (VALUES, VALUES * units))
    differences = (second.predict(NEW) / units - first.predict(NEW)) / VALUES.std().to_numpy()
    assert np.sqrt(np.square(differences).mean(axis=0)).max() < 0.1


def test_scores_are_those_of_scikit_learn(regressor, classifier):
    whole = NEW_VALUES.patchy.notna()
    rows, values, labels = NEW[whole], NEW_VALUES[whole], NEW_LABELS[whole].astype(int)
    weight, predicted = np.arange(len(rows)) % 3, regressor.predict(rows)
    scores = regressor.evaluate(rows, values.iloc[:, ::-1], weight)
    for name, score in ("rmse", metrics.root_mean_squared_error), ("r2", metrics.r2_score):
        assert scores[name] == pytest.approx(score(values, predicted, sample_weight=weight))
    assert regressor.score(rows, values.to_numpy(), weight) == pytest.approx(scores["r2"])

    scores, predicted = classifier.evaluate(rows, labels, weight), classifier.predict(rows)
    for average in "macro", "micro":
        settings = {"average": average, "sample_weight": weight, "zero_division": 0}
        assert scores[f"f1_{average}"] == pytest.approx(
            metrics.f1_score(labels, predicted, **settings)
        )
    assert classifier.score(rows, labels) == pytest.approx(
        metrics.accuracy_score(labels, predicted)
    )
    varied = labels.iloc[:, :3], classifier.predict_proba(rows)[:, :3]
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(*varied, sample_weight=weight))


def test_a_missing_value_leaves_out_only_its_own_cell(regressor):
    np.testing.assert_array_equal(np.isnan(regressor.oof_predictions_), VALUES.isna())
    alone = [
        regressor.for_target(name).score(NEW[column.notna()], column.dropna())
        for name, column in NEW_VALUES.items()
    ]
    assert regressor.score(NEW, NEW_VALUES) == pytest.approx(np.mean(alone))
    errors = np.sqrt(np.square(VALUES - regressor.oof_predictions_).mean())
    assert regressor.validation_score_ == pytest.approx(errors.mean(), rel=0.02)


def test_a_constant_label_is_predicted_and_mentioned(classifier):
    assert not classifier.predict(NEW)[:, 3].any()
    assert 0 < classifier.predict_proba(NEW)[:, 3].max() < 0.02
    assert "For 'never': It has the same value" in classifier.summary()


def test_each_target_has_its_own_intervals(regressor):
    lower, upper = np.moveaxis(regressor.predict_interval(NEW, 0.8), 2, 0)
    covered = ((lower <= NEW_VALUES) & (upper >= NEW_VALUES)).sum() / NEW_VALUES.count()
    assert covered.between(0.7, 0.95).all()


def test_each_label_has_its_own_threshold(classifier, onnx_inputs, tmp_path):
    assert len(set(classifier.threshold_[:3])) == 3
    model, thresholds = pickle.loads(pickle.dumps(classifier)), [0.1, 0.5, 0.9, 0.5]
    model.set_threshold(thresholds).for_target("small").set_threshold(0.3)
    thresholds[1] = 0.3
    with pytest.raises(ValueError, match="Target 'never'"):
        model.set_threshold(recall=0.5)
    model.save(tmp_path / "model")
    model, expected = fs.load(tmp_path / "model"), model.predict_proba(NEW) >= thresholds
    np.testing.assert_array_equal(model.predict(NEW), expected)
    np.testing.assert_array_equal(run_onnx(model, onnx_inputs(NEW), tmp_path)[0], expected)


def test_contributions_sum_to_each_targets_prediction(model):
    found, predicted = model.explain(NEW[:2], permutations=1), outputs(model, NEW[:2])
    for at, name in enumerate(VALUES):
        assert list(found[name]) == [*NEW, "baseline"]
        np.testing.assert_allclose(found[name].sum(axis=1), predicted[:, at], rtol=1e-5)
    with pytest.raises(ValueError, match="for_target"):
        model.plot_waterfall(NEW)


def test_importance_counts_a_small_target_as_much_as_a_large_one(regressor):
    found = regressor.importance(NEW[:60], NEW_VALUES[:60])["importance"]
    assert found.min() > 0.1 * found.max()  # only "patchy" needs c, and only "small" needs shop


def test_the_report_has_a_row_for_each_target(model, tmp_path):
    truth = NEW_LABELS if hasattr(model, "classes_") else NEW_VALUES
    for rows in (), (NEW[:40], truth[:40]):
        page = model.report(tmp_path / "report.html", *rows)
        assert [row[0] for row in page.sections["Targets"][0].rows] == list(truth)


def test_labels_come_as_any_kind_of_table():
    flags = LABELS.iloc[:, :2]
    expected = fs.AutoClassifier(**LINEAR).fit(X, flags).predict(NEW)
    for y in sparse.csr_array(flags), pl.from_pandas(flags), flags.to_numpy(bool).tolist():
        np.testing.assert_array_equal(fs.AutoClassifier(**LINEAR).fit(X, y).predict(NEW), expected)
    words = flags.assign(small=np.where(flags.small, "yes", "no"))
    predicted = fs.AutoClassifier(**LINEAR).fit(X, words).predict(NEW)
    assert predicted.tolist() == [[a, "yes" if b else "no"] for a, b in expected.tolist()]


def test_scikit_learns_scorers_take_two_labels():
    scores = cross_val_score(
        fs.AutoClassifier(**LINEAR), X, LABELS.iloc[:, :2], scoring="roc_auc", cv=2
    )
    assert scores.min() > 0.85


def test_groups_and_weights_are_respected():
    rng, groups = np.random.default_rng(0), np.arange(240) // 8
    rows = pd.DataFrame(rng.normal(size=(30, 3))[groups] + 0.01 * rng.normal(size=(240, 3)))
    y = rng.normal(size=(30, 2))[groups]
    model = fs.AutoRegressor(metric="r2", n_models=1, learners="extra_trees", **QUICK)
    assert model.fit(rows, y).validation_score_ > 0.8
    assert model.fit(rows, y, groups=groups).validation_score_ < 0.3

    is_wrong = np.arange(len(X)) % 2 == 0
    y = VALUES.mul(np.where(is_wrong, -1, 1), axis=0)
    model = fs.AutoRegressor(**LINEAR).fit(X, y, np.where(is_wrong, 1e-3, 1))
    assert model.score(NEW, NEW_VALUES) > 0.7


def test_each_target_follows_its_own_trend_in_time(onnx_inputs, tmp_path):
    rng, days = np.random.default_rng(0), np.arange(400)
    rows = pd.DataFrame(
        {"day": pd.date_range("2024-01-01", periods=400), "x": rng.normal(size=400)}
    )
    y = pd.DataFrame({"up": days / 20 + rows.x, "down": 50 - days / 10, "late": 2 * rows.x})
    y += rng.normal(scale=0.2, size=y.shape)
    given = y[:320].assign(late=y.late[:320].mask(days[:320] < 210))
    model = fs.AutoRegressor(n_models=1, learners="kernel", **QUICK | {"cv": 3}).fit(
        rows[:320], given
    )
    predicted = model.predict(rows[320:])
    assert (np.abs(predicted - y[320:]).mean() < 0.7).all()
    assert np.isnan(model.oof_predictions_[:150]).all()
    found = run_onnx(model, onnx_inputs(rows[320:]), tmp_path)[0]
    np.testing.assert_allclose(found, predicted, atol=1e-3)


def test_after_a_holdout_every_target_is_fitted_on_all_rows():
    cv = ShuffleSplit(1, test_size=0.4, random_state=0)
    model = fs.AutoRegressor(n_models=3, learners=[*SHARING[:2], "lightgbm"], **QUICK | {"cv": cv})
    for part, count in zip(model.fit(X, VALUES).model_.parts, VALUES.count(), strict=True):
        assert {state["rows"] for bag in part.bags for state in bag.states} == {count}
    assert model.score(NEW, NEW_VALUES) > 0.85


@pytest.mark.parametrize(
    ("estimator", "y", "message"),
    [
        (fs.AutoClassifier(), LABELS.assign(shop=X.shop), "'shop' has 6 classes"),
        (fs.AutoClassifier(), LABELS.assign(never="x"), "'never' has only one class"),
        (fs.AutoClassifier(), [[0, 1], [1]] * 120, "MultiLabelBinarizer"),
        (fs.AutoClassifier(metric="f1_micro"), LABELS, "applied to each"),
        (fs.AutoRegressor(), VALUES.assign(small=np.nan), "'small' has no values"),
        (fs.AutoRegressor(), VALUES.assign(small=VALUES.small[:1]), "'small' has too few values"),
        (fs.AutoRegressor(), VALUES.assign(small=X.shop), "'small'.*must be numbers"),
        (
            fs.AutoRegressor(),
            VALUES.assign(patchy=VALUES.patchy.mask(X.index == 200, np.inf)),
            "'patchy'.*row 201",
        ),
        (fs.AutoRegressor(), VALUES[:100], "inconsistent numbers"),
        (fs.AutoRegressor(metric="rmsle"), VALUES, "Target 'large'"),
        (fs.AutoRegressor(max_latency_ms=5), VALUES, "max_latency_ms needs a single target"),
        (fs.PipelineRegressor(), VALUES, "AutoClassifier or AutoRegressor"),
    ],
)
def test_what_cannot_be_fitted_is_named(estimator, y, message):
    with pytest.raises(ValueError, match=message):
        estimator.set_params(verbose=False).fit(X, y)


def test_the_command_line_takes_repeated_targets(tmp_path, capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        assert not stop.value.code
        return capsys.readouterr().out

    data, path = tmp_path / "rows.csv", tmp_path / "model"
    X.join(LABELS[["large", "patchy"]]).to_csv(data, index=False)
    quick = "--models", 1, "--learner", "linear", "--jobs", 1, "--folds", 2
    assert "2 labels" in run("fit", data, "-t", "large", "-t", "patchy", "-o", path, *quick)
    run("predict", path, data, "--probabilities", "-o", tmp_path / "out.csv")
    written, model = pd.read_csv(tmp_path / "out.csv"), fs.load(path)
    assert list(written) == ["large", "patchy", "probability_large", "probability_patchy"]
    np.testing.assert_allclose(written, np.hstack([model.predict(X), model.predict_proba(X)]))
    scores = json.loads(run("evaluate", path, data, "--json"))
    assert scores == pytest.approx(model.evaluate(X, LABELS))
    scores = json.loads(run("evaluate", path, data, "--json", "-t", "large"))
    assert scores == pytest.approx(model.for_target("large").evaluate(X, LABELS.large))


def test_a_server_answers_for_each_target(model, tmp_path):
    model.save(tmp_path / "model")
    sent, rows = [], NEW[:2]

    async def receive():
        return {"type": "http.request", "body": rows.to_csv(index=False).encode()}

    async def send(message):
        sent.append(message)

    scope = {"type": "http", "method": "POST", "path": "/predict"}
    scope |= {
        "query_string": b"coverage=0.9&explain=true",
        "headers": [(b"content-type", b"text/csv")],
    }
    asyncio.run(create_app(tmp_path / "model")(scope, receive, send))
    answer = json.loads(sent[1]["body"])
    assert answer["targets"][:3] == list(VALUES)
    np.testing.assert_allclose(answer["predictions"], model.predict(rows))
    sums = [
        [e["baseline"] + sum(e["contributions"].values()) for e in r]
        for r in answer["explanations"]
    ]
    np.testing.assert_allclose(sums, outputs(model, rows), rtol=1e-5)
    if hasattr(model, "classes_"):
        assert answer["classes"] == [[0, 1]] * 4
        assert answer["sets"] == model.predict_set(rows)
    else:
        np.testing.assert_allclose(answer["intervals"], model.predict_interval(rows))


def test_the_last_of_many_targets_is_checked_for_leaks_or_a_notice_says_not():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    y = pd.DataFrame(rng.normal(size=(200, 4))).add_prefix("t").assign(last=X.c**3)
    notices = fs.AutoRegressor(**LINEAR).fit(X, y).notices_
    (leak,) = (notice for notice in notices if "gives the target away" in notice)
    assert leak.startswith("For 'last': 'c' alone")
    X["day"] = pd.date_range("2020-01-01", periods=len(X))
    hurried = " ".join(fs.AutoRegressor(1e-9, **QUICK).fit(X, y).notices_)
    assert "no time to check whether a column" in hurried
    assert "no time to look for a trend" in hurried


def test_the_command_line_refits_one_target_and_keeps_the_others(regressor, tmp_path, capsys):
    def refit(*options):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, ["refit", path, data, "--jobs", 1, "-q", *options])))
        return stop.value.code, capsys.readouterr().err

    data, path, one = tmp_path / "rows.csv", tmp_path / "model", tmp_path / "one"
    X.join(VALUES)[:60].to_csv(data, index=False)
    regressor.save(path)
    assert "--target" in refit("-o", one)[1]
    assert "also an input" in refit("-o", path, "-t", "small")[1]
    assert not refit("-o", one, "-t", "small")[0]
    assert (fs.load(one).target_.name, fs.load(one).predict(NEW).shape) == ("small", (len(NEW),))


def test_a_probability_column_names_its_class_unless_that_means_yes(tmp_path):
    y = pd.DataFrame({"a": np.where(X.a > 1, "fraud", "ok"), "b": np.where(X.b > 0, "Yes", "No")})
    data, path, out = (str(tmp_path / name) for name in ("rows.csv", "model", "out.csv"))
    fs.AutoClassifier(**LINEAR).fit(X, y.add_prefix("is_")).save(path)
    X.to_csv(data, index=False)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["predict", path, data, "--probabilities", "-o", out])
    assert list(pd.read_csv(out))[2:] == ["probability_is_a_ok", "probability_is_b"]
