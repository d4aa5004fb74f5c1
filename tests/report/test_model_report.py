import math
import re
from pathlib import Path

import numpy as np
import pytest
import sklearn
from sklearn import metrics
from sklearn.exceptions import NotFittedError

import fitsmith as fs

OLD = Path(__file__).parents[1] / "persistence" / "files" / "model_1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


def test_a_loaded_model_gives_the_same_page_without_a_path(species, tmp_path, figures):
    species.save(tmp_path / "model")
    page = species.report(tmp_path / "a.html")
    text = Path(fs.load(tmp_path / "model").report(tmp_path / "b.html")).read_text()
    assert text == Path(page).read_text()
    assert tmp_path.name not in text
    score, baseline = (float(tile.value) for tile in page.tiles[:2])
    assert score == pytest.approx(species.validation_score_, rel=1e-3)
    assert baseline == pytest.approx(1.05, abs=0.01)  # the entropy of the three species
    drawn = figures(page)
    assert np.sum(drawn["Confusion matrix"].counts, axis=1).tolist() == [152, 68, 124]
    assert [row[0] for row in drawn["Leaderboard"].rows] == list(species.leaderboard()["model"])
    assert "bill_length_mm" in drawn["Permutation importance"].data[1]["text"][0]
    for figure in drawn.values():
        if figure.kind == "chart":
            figure.to_plotly()  # raises on anything that Plotly does not know


def test_own_rows_are_judged_by_the_models_rule_and_their_weights(rare_event, quick, path, figures):
    model = quick(fs.AutoClassifier, *rare_event(1500, 0), metric="balanced_accuracy")
    X, y = rare_event(4000, 1)
    weight = np.random.default_rng(0).choice([0, 0.5, 3], len(y))
    said, probabilities = model.predict(X), model.predict_proba(X)
    assert (said != model.classes_[probabilities.argmax(axis=1)]).mean() > 0.05
    page = model.report(path, X, y, weight)
    drawn = figures(page)
    expected = metrics.confusion_matrix(y, said, sample_weight=weight)
    np.testing.assert_allclose(drawn["Confusion matrix"].counts, expected)
    score = metrics.balanced_accuracy_score(y, said, sample_weight=weight)
    assert [float(tile.value) for tile in page.tiles[:2]] == pytest.approx([score, 0.5], abs=1e-4)
    baselines = {name: score for name, _, score, _ in drawn["Scores"].rows}
    assert baselines["accuracy"] == pytest.approx(np.average(y == "ok", weights=weight), abs=1e-4)
    assert baselines["recall of fraud"] == 0
    _, curve, rule, _ = drawn["ROC curve"].data
    area = metrics.roc_auc_score(y == "fraud", probabilities[:, 0], sample_weight=weight)
    assert f"(AUC) is {area:.4g}" in drawn["ROC curve"].caption
    assert -np.trapezoid(curve["y"], curve["x"]) == pytest.approx(area, abs=0.002)
    assert rule["y"] == pytest.approx([expected[0, 0] / expected[0].sum()])
    calibration = drawn["Calibration"].data[1]
    np.testing.assert_allclose(calibration["y"], calibration["x"], atol=0.13)
    names = [text.split()[0] for text in drawn["Permutation importance"].data[1]["text"]]
    assert names == ["strong", "weak", "noise"]


def test_residuals_and_the_baseline_on_own_rows(rare_event, quick, path, figures):
    X, _ = rare_event(300, 0)
    y = -1000 + 3 * X["strong"]
    model = quick(fs.AutoRegressor, X, y)
    page = model.report(path, X, y + 2)
    drawn = figures(page)
    np.testing.assert_allclose(drawn["Residuals"].data[-1]["y"], 2, atol=0.3)
    assert float(page.tiles[1].value) == pytest.approx(np.std(y), rel=1e-3)
    bars = drawn["Permutation importance"].data
    assert bars[1]["text"][0].startswith("strong")
    assert bars[0]["x"][0] == pytest.approx(math.hypot(2, 2**0.5 * np.std(y)) - 2, rel=0.15)


def test_500_classes_keep_every_row_and_name_the_commonest_mistake(quick, path, figures):
    y = np.repeat(np.arange(500), 4)
    X = np.column_stack([y // 25, y % 25]) + np.random.default_rng(0).normal(0, 0.01, (2000, 2))
    model = quick(fs.AutoClassifier, X, y, learners=["neighbours"])
    X, y = np.vstack([X[::4], X[[4 * 77] * 30]]), np.append(y[::4], [300] * 30)
    drawn = figures(model.report(path, X, y))
    matrix, called = drawn["Confusion matrix"], str(model.predict(X[-1:])[0])
    assert (len(matrix.labels), matrix.labels[-1], np.sum(matrix.counts)) == (31, "470 others", 530)
    assert matrix.counts[matrix.labels.index("300")][matrix.labels.index(called)] == 30
    assert drawn["Most confused pairs"].rows[0][:4] == ("300", called, 30, 30)
    assert len(drawn["Classes"].rows) == 500


def test_a_class_that_fitting_never_saw_and_a_single_row(species, penguins, path, figures):
    X, y = penguins
    matrix = figures(species.report(path, X[:3], ["Adelie", "Emperor", "Emperor"]))
    assert matrix["Confusion matrix"].labels[-1] == "(unseen)"
    assert matrix["Confusion matrix"].counts[-1] == [2, 0, 0, 0]
    assert "ROC curve" not in figures(species.report(path, X[:1], y[:1]))


def test_a_custom_metric_that_the_file_lacks_gives_way_to_the_default(
    rare_event, quick, tmp_path, path
):
    def closeness(truth, predicted):
        return -np.abs(truth - predicted).max()

    X, _ = rare_event(100, 0)
    model = quick(fs.AutoRegressor, X, X["weak"], metric=closeness)
    model.save(tmp_path / "model")
    first = model.report(path, X, X["weak"]).tiles[0]
    assert (first.label, first.note) == ("closeness on your 100 rows", "higher is better")
    first = fs.load(tmp_path / "model").report(path, X, X["weak"]).tiles[0]
    assert (first.label, first.note) == ("rmse on your 100 rows", "lower is better")


@pytest.mark.parametrize(
    ("task", "title"), [("classification", "ROC curve"), ("regression", "Residuals")]
)
def test_the_first_file_format_has_a_report(task, title, path, figures):
    page = fs.load(OLD / f"{task}.fitsmith").report(path)
    assert {title, "Error over time", "Ensemble weights", "Leaderboard"} <= figures(page).keys()
    assert "no importances" in page.footnotes[0]


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        ("no file /home/ann smith/secret/a.csv", "no file …/a.csv"),
        (r"no file C:\Users\secret\a.csv", "no file …/a.csv"),
        ("cannot read 'Ann Smith'", "cannot read [withheld]"),
        ("see file:///secret/a.csv or ~/o'secret/b.csv", "see …/a.csv or …/b.csv"),
        (
            "1 / 2 km/h on 01/02/03 at https://example.org/a/b",
            "1 / 2 km/h on 01/02/03 at https://example.org/a/b",
        ),
    ],
)
def test_messages_lose_their_folders(error, shown, path):
    model = fs.load(OLD / "regression.fitsmith")
    model.model_.record["notices"] = [error]
    model.model_.record["leaderboard"][1] |= {"error": error, "params": {"data": error}}
    assert model.report(path).notices == [shown]
    assert not re.search("secret[/\\\\]", path.read_text() + model._repr_html_())


def test_mistakes_write_nothing(species, penguins, path):
    X, y = penguins
    with pytest.raises(NotFittedError):
        fs.AutoClassifier().report(path)
    with pytest.raises(ValueError, match="both X and y"):
        species.report(path, X)
    with pytest.raises(ValueError, match="inconsistent"):
        species.report(path, X, y[:5])
    with pytest.raises(TypeError, match="got a DataFrame"):
        species.report(X, y, y)
    assert not list(path.parent.iterdir())


def test_the_notebook_display(species):
    assert "Not fitted" in fs.AutoRegressor(metric="<b>")._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;" in fs.AutoRegressor(metric="<b>")._repr_html_()
    shown = species._repr_mimebundle_(include=None, exclude=None)
    assert f"{species.validation_score_:.5g}" in shown["text/html"]
    assert "<script" not in shown["text/html"]
    with sklearn.config_context(display="text"):
        assert species._repr_mimebundle_() == {"text/plain": repr(species)}


def test_a_quantile_models_page_gives_its_coverage(rare_event, quick, path, figures):
    X, _ = rare_event(300, 0)
    y = X.pop("noise") + X["strong"]
    model = quick(fs.AutoRegressor, X, y, metric="pinball:0.9")
    caption = figures(model.report(path, X, y))["True against predicted"].caption
    assert "0.9 quantile" in caption and f"{np.mean(y <= model.predict(X)):.1%} do" in caption


def test_the_glossary_explains_just_the_terms_that_the_leaderboard_shows(path, figures):
    model = fs.load(OLD / "regression.fitsmith")
    for row in model.model_.record["leaderboard"]:
        row |= {"status": "pruned", "features": "sparse_steps", "params": {"waves": 4}}
    terms = dict(figures(model.report(path))["Terms in the leaderboard"].rows)
    assert {"status: pruned", "features: sparse_steps", "waves"} <= set(terms)
    assert not {"status: too slow", "features: sparse", "detail"} & set(terms)
