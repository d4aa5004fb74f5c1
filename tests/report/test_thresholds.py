"""Setting and choosing the threshold, from Python and the command line."""

import copy
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.evaluation.aggregates import aggregate
from fitsmith.evaluation.decision import decide

pytestmark = pytest.mark.filterwarnings("ignore:The threshold is on")
FILES = Path(__file__).parents[1] / "persistence" / "files"


@pytest.fixture(scope="module", params=["first", "second", "pipeline"])
def fitted(request, quick, rare_event):
    """With the positive class first or second among the classes, and as a pipeline."""
    X, y = rare_event(1200, 0)
    y = pd.Series(y if request.param == "first" else (y == "fraud").astype(int), name="y")
    if request.param != "pipeline":
        return quick(fs.AutoClassifier, X, y), X, y
    settings = {"operators": ["linear"], "n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}
    return fs.PipelineClassifier(metric="f1", **settings).fit(X, y), X, y


@pytest.fixture
def case(fitted):
    yield fitted
    fitted[0].set_threshold()


def of_positive(model, probabilities):
    return probabilities[:, list(model.classes_).index(model.positive_class_)]


def test_a_threshold_changes_labels_scores_the_file_and_the_report(case, tmp_path, figures):
    model, X, y = case
    before, labels = model.threshold_, model.predict(X)
    probability = of_positive(model, model.predict_proba(X))
    assert model.positive_class_ in ("fraud", 1)
    np.testing.assert_array_equal(labels == model.positive_class_, probability > before)
    model.save(tmp_path / "before")
    model.set_threshold(0.13).save(tmp_path / "after")
    is_positive = y == model.positive_class_
    expected = metrics.confusion_matrix(
        is_positive, of_positive(model, model.oof_predictions_) >= 0.13
    )
    for each in (
        model,
        fs.load(tmp_path / "after"),
        fs.load(tmp_path / "before").set_threshold(0.13),
    ):
        assert each.threshold_ == 0.13
        np.testing.assert_array_equal(each.predict(X) == model.positive_class_, probability >= 0.13)
        assert each.evaluate(X, y)["recall"] == pytest.approx(
            np.mean(probability[is_positive] >= 0.13)
        )
        counts = np.array(figures(each.report(tmp_path / "a.html"))["Confusion matrix"].counts)
        np.testing.assert_array_equal(
            counts if model.positive_class_ == 1 else counts[::-1, ::-1], expected
        )
        assert "Threshold   0.13 on the probability of" in each.summary()
    assert model.set_threshold().threshold_ == before
    np.testing.assert_array_equal(model.predict(X), labels)


def test_a_threshold_says_which_class_it_is_about(case, recwarn):
    model, X, _ = case
    for label, probability in zip(model.classes_, model.predict_proba(X).T, strict=True):
        labels = model.set_threshold(0.2, label=label).predict(X)
        np.testing.assert_array_equal(labels == label, probability >= 0.2)
    assert not recwarn
    model.set_threshold(0.2)
    assert len(recwarn) == (model.positive_class_ == model.classes_[0])
    with pytest.raises(ValueError, match="label must be one of"):
        model.set_threshold(0.2, label="other")
    with pytest.raises(ValueError, match="about positive_class_"):
        model.set_threshold(recall=0.9, label=model.classes_[0])


def test_a_probability_on_the_threshold_is_positive(case):
    model = case[0]
    for threshold in 0, 0.1, 0.3, 0.7, 1:
        row = [1 - threshold, threshold][:: 1 if model.positive_class_ == 1 else -1]
        assert model.set_threshold(threshold).labels_of(np.array([row])) == model.positive_class_


@pytest.mark.parametrize(("goal", "other"), [("precision", "recall"), ("recall", "precision")])
def test_a_wanted_score_is_reached_at_little_cost_to_the_other(case, goal, other, tmp_path):
    model, _, y = case
    truth, probability = y == model.positive_class_, of_positive(model, model.oof_predictions_)
    model.save(tmp_path / "model")
    threshold = model.set_threshold(**{goal: 0.7}).threshold_
    assert fs.load(tmp_path / "model").set_threshold(**{goal: 0.7}).threshold_ == threshold
    curve = dict(
        zip(
            ("precision", "recall"),
            metrics.precision_recall_curve(truth, probability),
            strict=False,
        )
    )
    reached = {
        name: getattr(metrics, f"{name}_score")(truth, probability >= threshold) for name in curve
    }
    assert reached[goal] >= 0.7
    assert reached[other] > curve[other][curve[goal] >= 0.71].max() - 0.02


def test_costs_in_each_form_give_elkans_threshold(case):
    model = case[0]
    positive, (negative,) = model.positive_class_, set(model.classes_) - {model.positive_class_}
    frame = pd.DataFrame([[-1, 3], [1, 0]], [positive, negative], [positive, negative])
    matrix = frame.loc[model.classes_, model.classes_].to_numpy()
    for costs in {"false_positive": 1, "false_negative": 4}, frame, matrix:
        assert model.set_threshold(costs=costs).threshold_ == pytest.approx(0.2)


def test_costs_follow_the_rows_where_probabilities_are_miscalibrated():
    rng = np.random.default_rng(0)
    true = rng.random(20_000)
    y, stated = (rng.random(len(true)) < true).astype(int), true**3
    outputs = np.column_stack([1 - stated, stated])
    found = aggregate(y, outputs, np.ones(len(y)), None, 1, rows=len(y), weighted=False)
    threshold = decide("costs", 1 - np.eye(2), found["classes"], 1).threshold
    assert threshold == pytest.approx(0.5**3, abs=0.03)


def test_costs_with_many_classes(species, penguins, tmp_path, figures):
    model, (X, y) = copy.deepcopy(species), penguins
    costs = 1 - np.eye(3)
    costs[1] *= 500
    cheapest = model.classes_[(model.predict_proba(X) @ costs).argmin(axis=1)]
    assert (cheapest != model.predict(X)).any()
    model.set_threshold(costs=costs).save(tmp_path / "model")
    loaded = fs.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X), cheapest)
    labels = model.classes_[(model.oof_predictions_ @ costs).argmin(axis=1)]
    matrix = figures(loaded.report(tmp_path / "a.html"))["Confusion matrix"]
    np.testing.assert_array_equal(matrix.counts, metrics.confusion_matrix(y, labels))
    matrix = figures(loaded.set_threshold(costs=costs.T).report(tmp_path / "a.html"))
    assert "set after loading" in matrix["Confusion matrix"].caption
    assert not hasattr(model, "threshold_")
    with pytest.raises(ValueError, match="needs two classes, and there are 3"):
        model.set_threshold(0.3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": 30}, "from 0 to 1; got 30"),
        ({"threshold": float("nan")}, "from 0 to 1; got nan"),
        ({"recall": "high"}, "recall must be a number"),
        ({"precision": 0.5, "recall": 0.5}, "got precision and recall"),
        ({"costs": [1, 5]}, r"2 by 2; got the shape \(2,\)"),
        ({"costs": {"fp": 1}}, "the keys 'false_positive'"),
        ({"costs": np.eye(2)}, "Write gains as negative costs"),
        ({"costs": pd.DataFrame({"no": [0, pd.NA], "yes": [1, 0]}, ["no", "yes"])}, "none missing"),
        ({"costs": np.zeros((2, 2))}, "some error cost more"),
        ({"costs": pd.DataFrame(1 - np.eye(2))}, "rows of costs must be named after the classes"),
    ],
)
def test_a_bad_request_names_its_cause_and_changes_nothing(arguments, message):
    model = fs.load(FILES / "model_4" / "classification.fitsmith").set_threshold(0.4)
    with pytest.raises(ValueError, match=message):
        model.set_threshold(**arguments)
    assert model.threshold_ == 0.4


def test_an_image_model_takes_a_threshold():
    model = fs.load(FILES / "model_4" / "convnet.fitsmith")
    images = np.load(FILES / "model_4" / "images.npz")["images"]
    threshold = float(np.median(model.predict_proba(images)[:, 1]))
    assert model.set_threshold(threshold).predict(images).sum() == len(images) / 2


def test_the_command_line(rare_event, tmp_path, monkeypatch, capsys):
    def run(command, code=0):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == code, err
        return err if code else out

    def predicted(options):
        rows = pd.read_csv(io.StringIO(run(f"predict model rows.csv --proba {options}")))
        return rows["y"] == "fraud", rows["probability_fraud"]

    monkeypatch.chdir(tmp_path)
    X, y = rare_event(600, 0)
    X.assign(y=y).to_csv("rows.csv", index=False)
    fit = "fit rows.csv -t y --models 1 --learner linear --folds 2 --jobs 1 -q -o model"
    assert "from 0 to 1" in run(f"{fit} --threshold 2", 1) and not Path("model").exists()
    assert "model was saved with" in run(f"{fit} --ignore strong --ignore weak --precision 1", 1)
    assert "chosen for a recall of 0.9" in run(f"{fit} --recall 0.9")
    Path("costs.csv").write_text(",OK,Fraud\nfraud,3,0\nok,0,1\n")
    Path("noted.csv").write_text("note,fraud,truth,ok\nchargeback,0,fraud,4\ncall,1,ok,0\n")
    for options, threshold in {
        "--costs noted.csv": 0.2,
        "": fs.load("model").threshold_,
        "--threshold 0.6": 0.6,
        "--costs false_positive=1,false_negative=4": 0.2,
        "--costs costs.csv": 0.25,
    }.items():
        is_positive, probability = predicted(options)
        np.testing.assert_array_equal(is_positive, probability >= threshold)
    assert json.loads(run("evaluate model rows.csv --json --threshold 0"))["recall"] == 1
    assert "0.3 on the probability of 'fraud'" in run("threshold model --threshold 0.3 -o other")
    assert fs.load("other").threshold_ == 0.3 != fs.load("model").threshold_
    assert "a file that exists" in run("predict model rows.csv --costs absent.csv", 1)


def test_a_threshold_that_no_row_reaches_has_no_precision_to_state(case):
    summary = case[0].set_threshold(1 - 1e-9).summary()
    assert "recall 0, since no row is predicted as" in " ".join(summary.split())
