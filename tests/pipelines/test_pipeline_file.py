import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.pipelines import expressions
from fitsmith.pipelines.catalogue import INPUT, Catalogue, operator_names
from fitsmith.pipelines.operators import Facts

SAVED = Path(__file__).with_name("format_2")


def rewritten(folder, old, new):
    with (
        zipfile.ZipFile(SAVED / "classifier.fitsmith") as source,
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
def test_a_saved_model_opens_and_predicts_as_it_did():
    model, rows = fs.load(SAVED / "classifier.fitsmith"), pd.read_csv(SAVED / "expected.csv")
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], rows.chance, atol=1e-6)
    np.testing.assert_allclose(
        model.best_pipeline_.predict_proba(rows)[:, 1], rows.chance, atol=1e-6
    )


def test_a_fit_that_comes_out_otherwise_is_reported(tmp_path):
    model = fs.load(rewritten(tmp_path, '"StandardScaler"', '"MinMaxScaler"'))
    with pytest.warns(UserWarning, match="differ by up to"):
        model.predict(pd.read_csv(SAVED / "expected.csv"))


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
@pytest.mark.parametrize("n_classes", [0, 3])
def test_every_operator_can_be_stored_and_learns(n_classes):
    X = np.random.default_rng(0).normal(size=(90, 3))
    y = np.digitize(X[:, 0], [-0.5, 0.5]) if n_classes else X[:, 0]
    facts = Facts(90, 90, 3, n_classes, 20, False, False, bool(n_classes), False, 0)
    catalogue = Catalogue(facts, operator_names(), 8)
    node = catalogue.grammar.node
    for name in catalogue.operators:
        tree = node(name, INPUT, n_estimators=30, max_iter=30, alpha=0.01)
        if catalogue.grammar.productions[name].kind == "features":
            tree = node("linear", tree, alpha=0.1, C=10)
        stored = json.dumps(expressions.to_json(catalogue.pipeline(tree, [])))
        pipeline = expressions.build(expressions.from_json(json.loads(stored)))
        assert pipeline.fit(X, y).score(X, y) > 0.6, name
