"""Explanations, intervals and sets of labels, through the estimators, files and commands."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from starlette.testclient import TestClient

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.serving import create_app

FILES = Path(__file__).parents[1] / "persistence" / "files"
QUICK = {"n_models": 1, "cv": 3, "n_jobs": 1, "verbose": False}
USED = ["size", "shop", "member", "day", "review", "baseline", "noise"]


@pytest.fixture(scope="module")
def data(customers):
    X, y = customers(1600)
    noise = np.random.default_rng(1).normal(size=(3, len(y)))
    X = X.assign(baseline=noise[0], noise=noise[1], constant=1).set_axis(np.arange(len(y)) * 3)
    y = pd.Series(y + noise[0] + 2 * X.member * noise[2], name="spend")
    return X[:600], y[:600], X[600:], y[600:]


@pytest.fixture(scope="module", params=["ensemble", "pipeline"])
def regressor(request, data):
    if request.param == "ensemble":
        return fs.AutoRegressor(learners="linear", **QUICK).fit(*data[:2])
    return fs.PipelineRegressor(operators=["linear"], **QUICK).fit(*data[:2])


def grades(y):
    return np.array(["low", "mid", "top"])[np.digitize(y, [2, 5])]


@pytest.fixture(scope="module")
def classifier(data):
    return fs.AutoClassifier(learners="linear", **QUICK).fit(data[0], grades(data[1]))


@pytest.fixture(scope="module")
def saved(regressor, classifier, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    regressor.save(folder / "values")
    classifier.save(folder / "classes")
    rows = data[2][:12].assign(spend=data[3], id=[f"0{at}" for at in range(12)])
    rows.to_csv(folder / "new.csv", index=False)
    return folder


def test_contributions_are_in_the_users_columns_and_sum_to_the_prediction(regressor, data):
    X = data[2][:20].iloc[:, ::-1].assign(extra="a")
    found = regressor.explain(X)
    assert list(found) == [*X, "baseline_"]
    assert found.index.equals(X.index)
    np.testing.assert_allclose(found.sum(axis=1), regressor.predict(X), atol=1e-9)
    assert not found[["constant", "extra"]].any(axis=None)
    np.testing.assert_allclose(found["baseline"], X["baseline"], atol=0.45)
    np.testing.assert_allclose(found["member"], np.where(X.member, 1, -1), atol=0.3)
    assert found["baseline_"].iloc[0] == pytest.approx(data[1].mean(), abs=0.5)


def test_a_row_is_explained_alike_alone_and_after_saving(regressor, data, saved):
    X, loaded = data[2][:8], fs.load(saved / "values")
    found = regressor.explain(X)
    pd.testing.assert_frame_equal(loaded.explain(X), found, atol=1e-5)
    np.testing.assert_allclose(regressor.explain(X.iloc[5].to_dict()), found[5:6], atol=1e-5)
    np.testing.assert_allclose(loaded.predict_interval(X), regressor.predict_interval(X), atol=1e-5)


def test_one_row_as_the_background_gives_the_difference_from_it(regressor, data):
    before = data[2][:1]
    after = before.assign(day=before.day + pd.Timedelta(days=3))
    found, change = regressor.explain(after, background=before), regressor.predict(after)[0]
    assert found["day"].item() == pytest.approx(change - regressor.predict(before)[0], abs=1e-5)
    assert not found.drop(columns=["day", "baseline_"]).any(axis=None)


def test_a_classifier_explains_the_predicted_class_or_the_one_named(classifier, data):
    X = data[2][:10]
    probabilities = classifier.predict_proba(X)
    np.testing.assert_allclose(classifier.explain(X).sum(axis=1), probabilities.max(axis=1))
    each = [classifier.explain(X, label=label) for label in classifier.classes_]
    np.testing.assert_allclose(each[0].sum(axis=1), probabilities[:, 0])
    np.testing.assert_allclose(sum(each)[USED], 0, atol=0.03)


def test_a_sparse_matrix_is_explained_against_zeros():
    X = sparse.random_array((200, 40), density=0.2, rng=0, format="csr")
    y = X @ np.arange(40) > 70
    model = fs.AutoClassifier(learners="linear", **QUICK).fit(X, y)
    rows = sparse.vstack([X[:3], 0 * X[:1]], format="csr")
    found = model.explain(rows)
    np.testing.assert_allclose(found.sum(axis=1), model.predict_proba(rows)[:, 1], atol=1e-6)
    assert not found.to_numpy()[:, :-1][rows.toarray() == 0].any()
    assert not hasattr(model, "feature_importances_")


def test_importance_from_the_fit_and_from_new_rows(regressor, data):
    shares = pd.Series(regressor.feature_importances_, regressor.feature_names_in_)
    assert (shares.idxmax(), shares.sum(), shares["constant"]) == ("size", pytest.approx(1), 0)
    for found in regressor.importance(), regressor.importance(*data[2:]):
        assert sorted(found.index) == sorted(data[0])
        assert (found.index[0], found.attrs["loss"]) == ("size", "rmse")
    assert found.importance["size"] > 10 * found.std_error["size"] > 0
    assert abs(found.importance["noise"]) < 0.03
    assert found.settled[["size", "noise"]].tolist() == [True, False]


def test_partial_dependence_finds_the_true_effects(regressor, data):
    for X in None, data[2]:
        curve = regressor.partial_dependence("baseline", X)["spend"]
        assert np.polyfit(curve.index, curve, 1)[0] == pytest.approx(1, abs=0.2)
    assert np.diff(regressor.partial_dependence(2)["spend"]) == pytest.approx(2, abs=0.4)
    shops = regressor.partial_dependence("shop")["spend"]
    is_odd = shops.index.str[1:].astype(int) % 2 == 1
    assert shops[is_odd].mean() - shops[~is_odd].mean() == pytest.approx(2, abs=0.6)
    assert regressor.partial_dependence("day").index.year.isin([2024, 2025]).all()


def test_plots_show_the_same_numbers_and_keep_text_as_text(classifier, data):
    X = data[2][:3].assign(shop="<b>new")
    bars, _, ends, names = classifier.plot_waterfall(X, 2, label="top").data
    assert ends["x"][1] == pytest.approx(classifier.predict_proba(X)[2, 2])
    assert sum(bars["x"]) == pytest.approx(ends["x"][1] - ends["x"][0])
    assert any(text.startswith("shop = &lt;b&gt;new") for text in names["text"])
    curves = classifier.plot_partial_dependence("size").data
    assert [curve["name"] for curve in curves] == ["low", "mid", "top"]
    assert curves[2]["y"] == classifier.partial_dependence("size")["top"].tolist()


def test_intervals_cover_new_rows_and_are_wider_for_the_noisy_ones(regressor, data):
    X, y = data[2:]
    lower, upper = regressor.predict_interval(X).T
    assert np.mean((lower <= y) & (y <= upper)) == pytest.approx(0.9, abs=0.04)
    assert (upper - lower)[X.member].mean() > 1.7 * (upper - lower)[~X.member].mean()


def test_intervals_are_for_new_groups_if_groups_are_given():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(400), 6)
    X = pd.DataFrame({"patient": pd.Categorical(patient), "dose": rng.normal(size=2400)})
    y = X.dose + rng.normal(size=400)[patient] + rng.normal(0, 0.1, 2400)
    model = fs.AutoRegressor(learners="linear", **QUICK).fit(
        X[:1200], y[:1200], groups=patient[:1200]
    )
    lower, upper = model.predict_interval(X[1200:]).T
    assert np.mean((lower <= y[1200:]) & (y[1200:] <= upper)) > 0.84


def test_sets_hold_the_true_label_and_begin_with_the_most_probable(classifier, data):
    X, truth = data[2], grades(data[3])
    sets = classifier.predict_set(X, 0.95)
    assert np.mean([a in b for a, b in zip(truth, sets, strict=True)]) == pytest.approx(
        0.95, abs=0.03
    )
    assert [labels[0] for labels in sets] == classifier.predict(X).tolist()
    assert {1, 2} <= set(map(len, sets))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: m.predict_set(X, 90), "between 0 and 1"),
        (lambda m, X: m.explain(X, label="none"), "one of 'low', 'mid', 'top'"),
        (lambda m, X: m.explain(X, permutations=0), "whole number above 0"),
        (lambda m, X: m.plot_waterfall(X, 3), "among the 3 rows"),
        (lambda m, _: m.partial_dependence("sise"), "Did you mean 'size'"),
        (lambda m, _: m.partial_dependence("review"), "'review' is read as text"),
        (lambda m, X: m.importance(X), "both X and y"),
    ],
)
def test_mistakes_are_named(classifier, data, call, message):
    with pytest.raises(ValueError, match=message):
        call(classifier, data[2][:3])


@pytest.mark.parametrize("method", ["explain", "predict_interval", "partial_dependence"])
def test_an_unfitted_model_says_so(method):
    with pytest.raises(NotFittedError):
        getattr(fs.AutoRegressor(), method)([[0]])


def test_an_older_file_has_intervals_and_takes_a_background():
    model, X = (
        fs.load(FILES / "model_3/regression.fitsmith"),
        pd.read_csv(FILES / "model_3/rows.csv"),
    )
    lower, upper = model.predict_interval(X).T
    assert ((lower < X.regression) & (X.regression < upper)).all()
    with pytest.raises(ValueError, match="background="):
        model.explain(X[:1])
    with pytest.warns(UserWarning, match="compared with each other"):
        found = model.explain(X)
    np.testing.assert_allclose(model.explain(X[:1], background=X), found[:1], atol=1e-5)


def test_an_image_model_has_sets():
    model, images = (
        fs.load(FILES / "model_4/convnet.fitsmith"),
        np.load(FILES / "model_4/images.npz"),
    )
    assert [sorted(each) for each in model.predict_set(images["images"], 0.999)] == [[0, 1]] * 6


@pytest.fixture
def run(saved, capsys, monkeypatch):
    monkeypatch.chdir(saved)

    def run(line, fails=False):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert bool(stop.value.code) == fails, err
        return pd.read_csv(io.StringIO(out), dtype={"id": str}) if out else err

    return run


def test_the_commands_give_what_python_gives(run, regressor, classifier, data):
    X = data[2][:12]
    found = run("explain values new.csv --keep id --keep size")
    assert (found.id[1], list(found)[:3]) == ("01", ["id", "size", "contribution_of_size"])
    np.testing.assert_allclose(found.iloc[:, 2:].sum(axis=1), regressor.predict(X), atol=1e-5)
    found = run("explain classes new.csv --row 2 --label mid").drop(columns="id")
    assert found.sum(axis=1).item() == pytest.approx(classifier.predict_proba(X)[1, 1], abs=1e-5)
    assert run("explain values")["column"].tolist() == regressor.importance().index.tolist()
    assert run("explain values new.csv --importance")["column"][0] == "size"
    assert list(run("explain classes --dependence member"))[:2] == ["member", "probability_low"]
    found = run("predict values new.csv --coverage 0.8")[["spend_lower", "spend_upper"]]
    np.testing.assert_allclose(found, regressor.predict_interval(X, 0.8), atol=1e-5)
    found = run("predict classes new.csv --coverage 0.95")["prediction_set"]
    assert list(map(json.loads, found)) == classifier.predict_set(X, 0.95)


def test_the_command_writes_files_but_never_over_data(run, saved):
    run("explain values new.csv --row 1 -o why.html")
    assert "Contributions to one prediction" in (saved / "why.html").read_text()
    for _ in range(2):
        run("explain values new.csv -o why.csv")
    (saved / "train.csv").write_bytes(rows := (saved / "new.csv").read_bytes())
    assert "not replaced" in run("explain values new.csv -o train.csv", fails=True)
    assert (saved / "train.csv").read_bytes() == rows
    assert "--row" in run("explain values new.csv -o why.html", fails=True)
    assert "between 0 and 1" in run("predict values new.csv --coverage 0", fails=True)


def test_the_server_gives_what_python_gives(saved, regressor, classifier, data):
    X = data[2][:12]
    request = {"content": (saved / "new.csv").read_bytes(), "headers": {"content-type": "text/csv"}}
    values, classes = (TestClient(create_app(saved / name)) for name in ("values", "classes"))
    answer = values.post("/predict?coverage=0.8&explain=true", **request).json()
    np.testing.assert_allclose(answer["intervals"], regressor.predict_interval(X, 0.8), atol=1e-5)
    sums = [
        each["baseline"] + sum(each["contributions"].values()) for each in answer["explanations"]
    ]
    np.testing.assert_allclose(sums, answer["predictions"], atol=1e-5)
    answer = classes.post("/predict?coverage=0.95&explain=true", **request).json()
    assert answer["sets"] == classifier.predict_set(X, 0.95)
    assert [each["label"] for each in answer["explanations"]] == answer["predictions"]
    assert values.post("/predict?coverage=nan", **request).status_code == 422
