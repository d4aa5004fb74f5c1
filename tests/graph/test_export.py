"""An exported model answers from raw columns as the model does, with onnxruntime alone."""

import datetime as dt
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.evaluation.blend import Blend
from fitsmith.evaluation.trend import Line, Trend
from fitsmith.graph import Session
from fitsmith.learners import LEARNERS

QUICK = {"n_models": 1, "learners": "linear", "cv": 2, "n_jobs": 1, "verbose": False}
RARE = "Wolfeschlegelstein"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def predict_alike(model, X, path, inputs):
    model.export_onnx(path)
    found = Session(path.read_bytes()).run(inputs)
    if hasattr(model, "classes_"):
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-5)
    else:
        np.testing.assert_allclose(found["prediction"], model.predict(X), rtol=1e-5, atol=1e-5)
    return found["prediction"]


@pytest.fixture(scope="module")
def exported(customers, tmp_path_factory):
    X, y = customers(300)
    X.loc[:2, "shop"] = RARE
    X["constant"] = 1
    options = QUICK | {"n_models": 2, "learners": ["lightgbm", "linear"]}
    model = fs.AutoClassifier(**options).fit(X, np.where(y > np.median(y), "high", "low"))
    folder = tmp_path_factory.mktemp("onnx")
    model.save(folder / "model.fitsmith")
    model.export_onnx(folder / "model.onnx")
    return model, X, folder


ALONE = """
import json, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules.update(dict.fromkeys(["fitsmith", "pandas", "sklearn", "lightgbm"]))
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
inputs = {name: np.array(values) for name, values in json.load(sys.stdin).items()}
print(json.dumps([x.tolist() for x in session.run(["prediction", "probabilities"], inputs)]))
"""


def test_it_runs_without_fitsmith(exported, onnx_inputs):
    model, X, folder = exported
    new = X.drop(columns="constant")[:150].astype({"member": float})
    new.loc[5], new.loc[6, "shop"] = None, "opened today"
    inputs = json.dumps({name: each.tolist() for name, each in onnx_inputs(new).items()})
    command = [sys.executable, "-c", ALONE, folder / "model.onnx"]
    done = subprocess.run(command, input=inputs, capture_output=True, text=True, check=True)
    labels, probabilities = json.loads(done.stdout)
    np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-5)
    assert labels == model.predict(new).tolist()
    assert not done.stderr


def test_the_file_is_valid_and_describes_its_inputs(exported):
    model = onnx.load(exported[2] / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    kinds = {"size": "number", "shop": "category", "member": "boolean", "day": "date"}
    assert json.loads(metadata["columns"]) == kinds | {"review": "text"}
    assert [each.name for each in model.graph.input] == [*kinds, "review"]
    assert json.loads(metadata["classes"]) == ["high", "low"]


def test_a_rare_category_is_not_in_the_file(exported):
    content = (exported[2] / "model.onnx").read_bytes().lower()
    assert b"s17" in content
    assert RARE.lower().encode() not in content


def test_no_rows_give_no_predictions(exported, onnx_inputs):
    _, X, folder = exported
    inputs = onnx_inputs(X.drop(columns="constant")[:0])
    found = Session((folder / "model.onnx").read_bytes()).run(inputs)
    assert (found["prediction"].shape, found["probabilities"].shape) == ((0,), (0, 2))


def test_the_command_exports_a_file_and_never_replaces_it(exported, capsys, tmp_path):
    def export(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["export", str(stored), *map(str, arguments)])
        return stop.value.code

    stored = exported[2] / "model.fitsmith"
    before = stored.read_bytes()
    assert export("--output", tmp_path / "out.onnx", "--rename", "size=a") == 0
    assert onnx.load(tmp_path / "out.onnx").graph.input[0].name == "a"
    assert export("--output", stored) == 1
    assert export("--rename", "siz=a") == 1
    assert "Did you mean 'size'" in capsys.readouterr().err
    with pytest.raises(ValueError, match="holds a model, not an ONNX graph"):
        exported[0].export_onnx(stored)
    assert stored.read_bytes() == before


@pytest.fixture
def numbers():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 2)), columns=["a", "b"])
    return X, (X["a"] + X["b"] / 2).to_numpy()


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ([False, True], np.array([False, True])),
        ([-5, 2**40, 2**62], np.array([-5, 2**40, 2**62])),
        ([dt.date(1970, 1, 2), dt.date(1970, 1, 3)], np.array([86_400.0, 172_800.0])),
        (["ja", "nein", "不"], np.array(["ja", "nein", "不"], object)),
    ],
    ids=["boolean", "integer", "date", "string"],
)
def test_labels_keep_their_type(classes, expected, numbers, onnx_inputs, tmp_path):
    X, y = numbers
    labels = pd.Series(classes)[pd.qcut(y, len(classes)).codes]
    model = fs.AutoClassifier(**QUICK).fit(X, labels)
    found = predict_alike(model, X, tmp_path / "m.onnx", onnx_inputs(X))
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found, expected[model.predict_proba(X).argmax(axis=1)])


def test_labels_follow_the_threshold(numbers, onnx_inputs, tmp_path):
    X, y = numbers
    model = fs.AutoClassifier(**QUICK).fit(X, y + np.sin(np.arange(120)) > 0)
    usual = model.predict(X)
    model.model_.blend = replace(model.model_.blend, adjustment=(0.8, 0.3, -np.inf))
    vars(model.model_).pop("ensemble")
    model.set_threshold(0.9)
    found = predict_alike(model, X, tmp_path / "m.onnx", onnx_inputs(X))
    assert found.tolist() == model.predict(X).tolist() != usual.tolist()


@pytest.mark.parametrize(
    ("blend", "trend"),
    [
        ({"stretch": (1.0, 1.3, 0.5, 4.0)}, Trend([Line(0, -1, 1, 0.5, 2, most=3)], floor=0)),
        ({"adjustment": (0.9, -0.5, 0.1)}, Trend([Line(1, -1, 1, 0, 2, True)], [1], level=3)),
    ],
)
def test_trends_and_adjustments(blend, trend, numbers, onnx_inputs, tmp_path):
    X, y = numbers
    model = fs.AutoRegressor(**QUICK, metric="rmsle").fit(X, np.exp(y))
    model.model_ = replace(
        model.model_, blend=Blend(model.model_.blend.weights, **blend), trend=trend
    )
    new = 3 * X
    new.loc[0], new.loc[1] = np.nan, -np.inf
    predict_alike(model, new, tmp_path / "m.onnx", onnx_inputs(new))


def test_a_class_that_a_fold_lacks(numbers, onnx_inputs, tmp_path):
    X, y = numbers
    labels = np.r_[["b"], np.where(y[1:] > 0, "a", "c")]
    folds = [(np.arange(60), np.arange(60, 120)), (np.arange(60, 120), np.arange(60))]
    model = fs.AutoClassifier(**QUICK | {"cv": folds}).fit(X, labels)
    assert any(len(state["classes"]) == 2 for bag in model.model_.bags for state in bag.states)
    predict_alike(model, X, tmp_path / "m.onnx", onnx_inputs(X))


def test_arrays_and_sparse_matrices(numbers, tmp_path):
    X, y = numbers[0].to_numpy(), numbers[1]
    model = fs.AutoRegressor(**QUICK).fit(X, y)
    predict_alike(model, X, tmp_path / "m.onnx", {"x0": X[:, 0], "x1": X[:, 1]})
    model = fs.AutoRegressor(**QUICK).fit(sparse.csr_array(X), y)
    predict_alike(model, sparse.csr_array(X), tmp_path / "m.onnx", {"X": X})


def test_any_column_name_works_or_can_be_renamed(numbers, onnx_inputs, tmp_path):
    X, y = numbers
    X.columns = ["probabilities", "größe (m²) / 'x':0"]
    predict_alike(fs.AutoRegressor(**QUICK).fit(X, y), X, tmp_path / "m.onnx", onnx_inputs(X))
    X.columns = ["prediction", "fitsmith::1"]
    model = fs.AutoRegressor(**QUICK).fit(X, y)
    for rename, message in [
        ({}, "Column 'prediction' cannot be .* rename="),
        ({"prediction": "a"}, "Column 'fitsmith::1' cannot be"),
        (dict.fromkeys(X, "a"), "More than one input would be named 'a'"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.export_onnx(tmp_path / "m.onnx", rename)
    model.export_onnx(tmp_path / "m.onnx", dict(zip(X, "ab", strict=True)))
    found = Session((tmp_path / "m.onnx").read_bytes()).run(
        onnx_inputs(X.set_axis([*"ab"], axis=1))
    )
    np.testing.assert_allclose(found["prediction"], model.predict(X), atol=1e-5)


def test_a_graph_that_differs_from_its_model_is_not_written(numbers, monkeypatch, tmp_path):
    model = fs.AutoRegressor(**QUICK).fit(*numbers)
    right = LEARNERS["linear"].graph
    monkeypatch.setattr(type(LEARNERS["linear"]), "graph", lambda _, *given: right(*given) * 1.001)
    with pytest.raises(ValueError, match="differs from the model"):
        model.export_onnx(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_an_older_model_exports_unless_it_holds_its_rows(tmp_path):
    files = Path(__file__).parents[1] / "persistence" / "files"
    model = fs.load(files / "model_3" / "classification.fitsmith")
    model.export_onnx(tmp_path / "m.onnx")
    content = (tmp_path / "m.onnx").read_bytes()
    assert b"MurmurHash3" in content  # it cannot tell which categories are rare
    with pytest.raises(ValueError, match="training rows of these learners: kernel, neighbours"):
        fs.load(files / "model_1" / "regression.fitsmith").export_onnx(tmp_path / "m.onnx")


def test_a_large_forest_takes_less_room(numbers, onnx_inputs, monkeypatch, tmp_path):
    X, y = numbers
    X.loc[::9, "a"] = np.nan
    model = fs.AutoClassifier(**QUICK | {"learners": "extra_trees"}).fit(X, y.round().clip(-1, 1))
    model.export_onnx(tmp_path / "usual.onnx")
    monkeypatch.setattr("fitsmith.learners.forest._LEAVES_IN_AN_OPERATOR", 0)
    predict_alike(model, X, tmp_path / "walked.onnx", onnx_inputs(X))
    assert 2 * (tmp_path / "walked.onnx").stat().st_size < (tmp_path / "usual.onnx").stat().st_size
