"""Model files of every version, as the releases wrote them.

Version 1's files hold every learner and block of features, and later ones what changed.
"""

import copy
import json
import zipfile
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.estimators.loading import load_model
from fitsmith.learners import LEARNERS
from fitsmith.persistence.archive import read_archive, write_archive
from fitsmith.persistence.model_schema import KIND, VERSION
from fitsmith.persistence.state_schema import STATE

FILES = Path(__file__).with_name("files")
CURRENT = FILES / f"model_{VERSION}"


def each_file(pattern):
    paths = sorted(FILES.glob(f"{pattern}/*.fitsmith"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}-{p.stem}")


def assert_predicts_as_recorded(model, path):
    if path.stem == "pipeline":
        rows = pd.read_csv(path.with_suffix(".csv"))
        np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rows.pipeline, atol=1e-6)
    elif path.stem == "targets":
        rows = pd.read_csv(path.with_suffix(".csv"))
        np.testing.assert_allclose(model.predict_proba(rows), rows[["sum", "product"]], atol=1e-6)
    elif path.stem == "quantiles":
        rows = pd.read_csv(path.with_suffix(".csv"))
        np.testing.assert_allclose(model.predict_quantiles(rows), rows[["high", "low"]], atol=1e-5)
    elif path.stem == "blocks":
        rows = pd.read_csv(path.with_suffix(".csv"))
        np.testing.assert_allclose(model.predict(rows), rows.blocks, atol=1e-4)
    elif path.stem == "photos":
        known = np.load(path.with_suffix(".npz"))
        rows = [{"photo": image} for image in known["images"]]
        np.testing.assert_allclose(model.predict(rows), known["photos"], atol=1e-4)
    elif path.stem in ("classification", "regression"):
        rows = pd.read_csv(path.with_name("rows.csv"))
        is_regression = path.stem == "regression"
        outputs = model.predict(rows) if is_regression else model.predict_proba(rows)[:, 0]
        np.testing.assert_allclose(outputs, rows[path.stem], rtol=1e-5)
    else:
        known = np.load(path.with_name("images.npz"))
        outputs = getattr(model, "predict_proba", model.predict)(known["images"])
        np.testing.assert_allclose(outputs, known[path.stem], atol=2e-3)


def content_of(path):
    return read_archive(path, KIND, VERSION, lambda content, _: content)


@each_file("model_*")
def test_a_stored_model_predicts_as_it_did_and_after_saving_again(path, tmp_path, monkeypatch):
    if "image" in content_of(path):
        monkeypatch.setattr("fitsmith.vision.hardware.has_bfloat16", lambda device: False)
    model = fs.load(path)
    assert_predicts_as_recorded(model, path)
    model.save(tmp_path / "again")
    again = fs.load(tmp_path / "again")
    assert_predicts_as_recorded(again, path)
    assert again.summary() == model.summary()


@each_file(CURRENT.name)
def test_what_is_written_is_what_the_sample_holds(path, tmp_path):
    """If this fails after a rename, map the new attribute to the old key in the schema."""
    load_model(path).save(tmp_path / "again")
    manifests = []
    for each in path, tmp_path / "again":
        with zipfile.ZipFile(each) as archive:
            manifests.append(json.loads(archive.read("manifest.json")))
    assert manifests[0] == manifests[1]


@pytest.mark.parametrize("module", ["tabular", "pipelines", "vision"])
def test_the_schema_names_every_field_of_the_classes_that_it_stores(module):
    makers = import_module(f"fitsmith.{module}.model").MAKERS
    classes = {record: maker for record, maker in makers.items() if is_dataclass(maker)}
    assert classes
    for record, maker in classes.items():
        assert {field.name for field in fields(maker)} == record.known, maker


def test_every_learner_has_a_schema():
    assert set(STATE.records) == set(LEARNERS)


def test_a_state_that_the_schema_would_lose_part_of_is_not_saved(tmp_path):
    model = load_model(CURRENT / "regression.fitsmith")
    model.bags[0].states[0]["novelty"] = 1
    with pytest.raises(ValueError, match=r"novelty.*schema does not list"):
        model.save(tmp_path / "model")


def test_an_older_leaderboard_says_pruned(tmp_path):
    content = content_of(FILES / "model_3" / "regression.fitsmith")
    content["table"]["record"]["leaderboard"][0]["status"] = "dropped"
    write_archive(tmp_path / "model", KIND, 3, content)
    assert set(fs.load(tmp_path / "model").leaderboard()["status"]) == {"scored", "pruned"}


def test_an_older_model_says_baseline_for_guess(tmp_path):
    content = content_of(FILES / "model_2" / "pipeline.fitsmith")
    stored = content["pipeline"]
    stored |= {"chosen": "guess_0", "choices": {"guess_0": stored["choices"][stored["chosen"]]}}
    stored["record"]["notices"] = ["The model may be no better than guessing."]
    write_archive(tmp_path / "model", KIND, 2, content)
    model = fs.load(tmp_path / "model")
    row = model.leaderboard().query("origin == 'baseline'").iloc[0]
    assert (row["model"], row["pipeline"], row["learner"]) == ("baseline_0", "baseline", "baseline")
    assert "Pipeline    baseline" in model.summary()
    assert model.notices_ == ["The model may be no better than the baseline."]


def test_damaged_native_bytes_are_refused(tmp_path):
    content = content_of(FILES / "model_1" / "regression.fitsmith")
    states = [state for bag in content["table"]["bags"] for state in bag["states"]]
    next(state for state in states if state["learner"] == "catboost")["model"] = b"junk"
    write_archive(tmp_path / "model", KIND, 1, content)
    with pytest.raises(ValueError, match="is damaged"):
        fs.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table["blend"].pop("weights"), "table.blend.weights is missing"),
        (lambda table: table["bags"][0].update(shares="1"), "bags.0.shares must be list, not '1'"),
        (lambda table: table["trend"].update(slope=1), "table.trend has the unknown key 'slope'"),
        (lambda table: table["schema"]["columns"][1].update(kind="x"), "columns.1.kind must be"),
        (lambda table: table["schema"]["notices"].append(1), r"notices.\d+ must be str, not 1"),
    ],
)
def test_damage_is_named_by_its_place(change, message, tmp_path):
    content = content_of(CURRENT / "regression.fitsmith")
    change(content["table"])
    write_archive(tmp_path / "model", KIND, VERSION, content)
    with pytest.raises(ValueError, match=f"model is damaged: .*{message}"):
        fs.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["classification", "pipeline"])
def test_no_part_of_a_model_can_be_missing_unnoticed(name, tmp_path):
    ((family, model),) = content_of(CURRENT / f"{name}.fitsmith").items()
    for key in model:
        partial = copy.copy(model)
        del partial[key]
        write_archive(tmp_path / "model", KIND, VERSION, {family: partial})
        with pytest.raises(ValueError, match=f"{family}.{key} is missing"):
            fs.load(tmp_path / "model")
