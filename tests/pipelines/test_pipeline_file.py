import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.evaluation.losses import LEAST_SQUARES
from fitsmith.pipelines import expressions
from fitsmith.pipelines.building import build
from fitsmith.pipelines.catalogue import INPUT, Catalogue, operator_names
from fitsmith.pipelines.facts import Facts
from fitsmith.task import REGRESSION, Task

SAVED = Path(__file__).parents[1] / "persistence" / "files" / "model_2"
LINEAR = {"n_models": 1, "cv": 2, "n_jobs": 1, "verbose": False}


def rewritten(folder, old, new):
    with (
        zipfile.ZipFile(SAVED / "pipeline.fitsmith") as source,
        zipfile.ZipFile(folder / "model", "w") as copy,
    ):
        assert old.encode() in source.read("manifest.json")
        for name in source.namelist():
            content = source.read(name)
            is_manifest = name == "manifest.json"
            copy.writestr(
                name, content.replace(old.encode(), new.encode()) if is_manifest else content
            )
    return folder / "model"


@pytest.mark.filterwarnings("error")
def test_a_saved_model_gives_the_pipeline_that_it_had():
    model, rows = fs.load(SAVED / "pipeline.fitsmith"), pd.read_csv(SAVED / "pipeline.csv")
    np.testing.assert_allclose(
        model.best_pipeline_.predict_proba(rows)[:, 1], rows.pipeline, atol=1e-6
    )


def test_the_file_holds_no_column_that_the_pipeline_leaves_out(tmp_path, agree):
    rows, months = np.arange(120), ["Januar", "Februar", "Mai", "Juni", "Juli", "Oktober"]
    X = pd.DataFrame(
        {
            "id": [f"SECRET-{row:04}" for row in rows],
            "born": [f"{1 + row % 25}. {months[row % 6]} 1971" for row in rows],
            "note": [" ".join(f"SECRET{word}{row}" for word in "abcdef") for row in rows],
            "salary": 7654321.5 + rows % 7,
            "x": np.sin(rows),
            "shop": list("abc") * 40,
        }
    )
    types = {"salary": "ignored", "note": "text"}
    y, weight = 2 * X.x, np.where(rows < 20, 0, 1.5)
    model = fs.PipelineRegressor(column_types=types, **LINEAR).fit(X, y, weight)
    assert "Left out 'born'" in model.summary()
    agree(model, X, y, X, weight)
    model.save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        assert not [name for name in archive.namelist() if b"SECRET" in archive.read(name)]
    loaded = fs.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X[["x", "shop"]]), model.predict(X))


def test_changing_the_table_after_the_fit_does_not_change_the_file(tmp_path):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(1000, 2)), rng.uniform(1, 2, 1000)
    y, new = X[:, 0] + X[:, 1] ** 2, X[:5].copy()
    model = fs.PipelineRegressor(**LINEAR).fit(X, y, weight)
    for values in X, y, weight:
        rng.shuffle(values)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(fs.load(tmp_path / "model").predict(new), model.predict(new))


def test_a_fit_that_comes_out_otherwise_is_reported(tmp_path):
    model = fs.load(rewritten(tmp_path, '"StandardScaler"', '"MinMaxScaler"'))
    with pytest.warns(UserWarning, match="differ by up to"):
        model.predict(pd.read_csv(SAVED / "pipeline.csv"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"StandardScaler"', '"os.system"'),
        ('"np.clip"', '"np.load"'),
        ('"fillna"', '"to_pickle"'),
        ('"add_indicator"', '"memory"'),
        ('"day_of_week"', '"__class__"'),
        ('{"function": ["pd.to_numeric"]}', '"eval"'),
        ('"as_words"', '"import os; x"'),
    ],
)
def test_a_name_that_is_not_listed_is_refused_on_loading(old, new, tmp_path):
    with pytest.raises(ValueError, match="not among the names"):
        fs.load(rewritten(tmp_path, old, new))


@pytest.mark.filterwarnings("error::FutureWarning", "ignore::UserWarning")
@pytest.mark.parametrize("task", [REGRESSION, Task.classification(3)], ids=lambda task: task.kind)
def test_every_operator_can_be_stored_and_learns(task):
    X = np.random.default_rng(0).normal(size=(90, 3))
    y = np.digitize(X[:, 0], [-0.5, 0.5]) if task.is_classification else X[:, 0]
    facts = Facts(90, 90, 3, task, 20, False, (LEAST_SQUARES,), task.is_classification, False, 0)
    catalogue = Catalogue(facts, operator_names(), 8)
    node = catalogue.grammar.node
    for name in catalogue.operators:
        tree = node(name, INPUT, n_estimators=30, max_iter=30, alpha=0.01)
        if catalogue.grammar.productions[name].kind == "features":
            tree = node("linear", tree, alpha=0.1, C=10)
        stored = json.dumps(expressions.to_json(catalogue.pipeline(tree, [])))
        pipeline = build(expressions.from_json(json.loads(stored)))
        assert pipeline.fit(X, y).score(X, y) > 0.6, name
