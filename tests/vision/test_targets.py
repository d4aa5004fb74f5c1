"""Numbers and several labels, on drawn images whose answers are known."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.vision.plan import Plan

QUICK = {"pretrained": False, "n_models": 1, "n_jobs": 1, "verbose": False}


@pytest.fixture(scope="module")
def regressor(discs):
    images, truth = discs(300)
    return fs.ImageRegressor(**QUICK).fit(images, 1000 + 50 * truth.x)


@pytest.fixture(scope="module")
def several_values(discs):
    images, truth = discs(300)
    truth.loc[::5, "radius"] = np.nan
    return fs.ImageRegressor(metric="mae", **QUICK).fit(images, truth)


@pytest.fixture(scope="module")
def tagger(tagged):
    return fs.ImageClassifier(metric="f1", **QUICK).fit(*tagged(200))


def test_a_position_is_learnt_in_its_own_units(regressor, discs):
    images, truth = discs(400, seed=1)
    y = 1000 + 50 * truth.x
    assert regressor.predict(images).shape == (400,)
    assert regressor.score(images, y) > 0.9
    rmse = regressor.evaluate(images, y)["rmse"]
    assert regressor.validation_score_ == pytest.approx(rmse, rel=0.35)
    lower, upper = regressor.predict_interval(images, 0.8).T
    assert 0.65 < np.mean((lower <= y) & (y <= upper)) < 0.95
    assert np.isfinite(regressor.oof_predictions_).sum() == 60


def test_several_values_are_learnt_though_some_are_missing(several_values, discs):
    images, truth = discs(100, seed=1)
    assert several_values.predict(images).shape == (100, 4)
    assert several_values.predict_interval(images).shape == (100, 4, 2)
    for name in truth:
        assert several_values.for_target(name).score(images, truth[name]) > 0.5


def test_lists_of_labels_and_a_matrix_are_scored_alike(tagger, tagged):
    images, lists = tagged(100, seed=1)
    assert tagger.target_.names == ["blue", "green", "red"]
    matrix = pd.DataFrame([{name: name in row for name in tagger.target_.names} for row in lists])
    assert np.mean(tagger.predict(images) == matrix.to_numpy()) > 0.97
    assert tagger.predict_proba(images).shape == (100, 3)
    expected = tagger.evaluate(images, lists)
    for y in matrix[["red", "blue", "green"]], matrix.to_numpy().tolist(), list(map(set, lists)):
        assert tagger.evaluate(images, y) == expected
    assert tagger.score(images, lists) == expected["subset_accuracy"]
    with pytest.warns(UserWarning, match="never saw: 'pink'"):
        assert tagger.evaluate(images, [[*row, "pink"] for row in lists]) == expected


@pytest.mark.parametrize("name", ["regressor", "several_values", "tagger"])
def test_files_and_graphs_predict_as_the_model_does(name, request, discs, tagged, tmp_path):
    whole = request.getfixturevalue(name)
    images = (tagged if name == "tagger" else discs)(8, seed=2)[0]
    for model in [whole] if name == "regressor" else [whole, whole.for_target(1)]:
        method = "predict_proba" if name == "tagger" else "predict"
        expected = getattr(model, method)(images)
        model.save(tmp_path / "model.fitsmith")
        for copy in fs.load(tmp_path / "model.fitsmith"), pickle.loads(pickle.dumps(model)):
            assert type(copy) is type(model)
            assert copy.summary() == model.summary()
            np.testing.assert_array_equal(getattr(copy, method)(images), expected)
        model.export_onnx(tmp_path / "model.onnx")
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        pixels = images.reshape(8, 16, 16, -1)
        np.testing.assert_allclose(session.run(None, {"pixels": pixels})[-1], expected, 1e-4, 1e-4)


def test_reports_show_each_target(regressor, several_values, tagger, tagged, tmp_path):
    path = tmp_path / "report.html"
    for model, rows, phrase in [
        (regressor, (), "True against"),
        (several_values, (), "radius: true against"),
        (tagger, tagged(40, seed=1), "40 images"),
    ]:
        model.report(path, *rows)
        assert phrase in path.read_text()


@pytest.mark.parametrize(
    ("name", "harmless", "harmful"),
    [
        ("x", "lighting", ["shifts", "left-right", "all flips"]),
        ("y", "left-right flips", ["shifts", "all flips"]),
        ("brightness", "shifts", ["lighting", "no flips"]),
    ],
)
def test_augmentation_leaves_out_what_would_change_the_value(
    name, harmless, harmful, discs, monkeypatch
):
    monkeypatch.setattr(Plan, "strength", 3)  # as in a long training
    images, truth = discs(300)
    model = fs.ImageRegressor(**QUICK).fit(images, truth[name])
    used = model.leaderboard().query("weight > 0").augmentation.item()
    assert harmless in used
    assert not [kind for kind in [*harmful, "holes", "CutMix"] if kind in used]
    assert model.score(discs(100, seed=1)[0], discs(100, seed=1)[1][name]) > 0.97


def test_one_label_among_many_forbids_flips(tagged, discs):
    (images, lists), (grey, truth) = tagged(300), discs(300)
    images = np.concatenate([images, grey[..., None].repeat(3, axis=3)], axis=1)
    y = pd.DataFrame({at: [name in row for row in lists] for at, name in enumerate(["red"] * 30)})
    model = fs.ImageClassifier(**QUICK).fit(images, y.assign(left=truth.x < 0.5))
    assert "no flips" in model.summary()
    assert model.for_target("left").validation_score_ > 0.8


@pytest.mark.filterwarnings("ignore:The score leaves out")
def test_given_validation_images_give_the_score_and_are_never_trained_on(quick, shapes):
    images, labels = shapes(40, seed=1)
    labels = np.where(np.arange(40) < 2, "ring", np.roll(labels, 1))  # all of them wrong
    model = quick().fit(*shapes(), validation=(images, labels))
    assert model.validation_score_ == 0
    assert "38 given images" in model.summary()
    assert "leaves out 2 validation rows" in model.notices_[0]
    assert model.score(*shapes(seed=2)) > 0.95
    assert np.isnan(model.oof_predictions_[:2]).all()
    assert list(model.oof_predictions_[2:].argmax(1)) == list(
        model.predict_proba(images)[2:].argmax(1)
    )


def test_validation_images_that_are_trained_on_too_get_a_notice(tagged):
    images, lists = tagged(40)
    with pytest.warns(UserWarning, match="20 of the 20 validation images are among the training"):
        fs.ImageClassifier(**QUICK).fit(images, lists, validation=(images[:20], lists[:20]))


@pytest.mark.parametrize(
    ("estimator", "y", "validation", "message"),
    [
        ("ImageRegressor", None, None, "a number for each image"),
        ("ImageRegressor", ["a", "b"] * 10, None, "must be numbers"),
        ("ImageRegressor", [1.0, np.nan] * 10, None, "missing"),
        ("ImageRegressor", range(19), None, "20 images, but 19 values"),
        ("ImageRegressor", range(20), (np.zeros((3, 16, 16)), [1, 2, 3]), "In validation: Scoring"),
        ("ImageRegressor", range(20), (1, 2, 3), "without weights"),
        ("ImageClassifier", [["a"], None] * 10, None, "row 2 is None"),
        ("ImageClassifier", [["a"], []] * 10, None, "from 2 to 1,000"),
        ("ImageClassifier", np.arange(40).reshape(20, 2) % 3, None, "each must have two"),
    ],
)
def test_bad_targets_are_refused(estimator, y, validation, message, discs):
    with pytest.raises(ValueError, match=message):
        getattr(fs, estimator)(**QUICK).fit(discs(20)[0], y, validation=validation)


@pytest.mark.parametrize("kind", ["value", "values", "labels"])
def test_a_backbone_serves_values_and_labels(kind, backbone, discs, tagged):
    images, y = (tagged if kind == "labels" else discs)(150)
    if kind != "labels":
        y = y.brightness if kind == "value" else y[["brightness", "radius"]].copy()
    if kind == "values":
        y.loc[::5, "radius"] = np.nan
    make = fs.ImageClassifier if kind == "labels" else fs.ImageRegressor
    settings = {"pretrained": True, "backbones": backbone("resnet"), "image_size": 16}
    metric = "roc_auc" if kind == "labels" else "r2"
    board = make(metric=metric, **QUICK | settings).fit(images, y).leaderboard()
    assert board.set_index("change").loc["head on tiny-resnet", "score"] > 0.7
