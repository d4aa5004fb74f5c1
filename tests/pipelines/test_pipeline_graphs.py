"""A pipeline's stored form: what it holds, where it runs, and its ONNX file."""

import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy import sparse

import fitsmith as fs
from fitsmith.graph import Session

QUICK = {"cv": 2, "n_jobs": 1, "verbose": False}
OLD = Path(__file__).parents[1] / "persistence" / "files" / "model_2"
N = 240
WORDS = ["Good", "bad", "LATE", "größe", "ΟΔΟΣ", "İzmir", "don't", "x_1", "42", "a", "日本語"]


def staff():
    """Every row has its own target, and some have names, words and cells that few others have."""
    rng = np.random.default_rng(0)
    rows = np.arange(N)
    X = pd.DataFrame(
        {
            "age": np.where(rows % 17 == 0, np.nan, rng.uniform(20, 60, N)),
            "born": pd.Timestamp("1899-12-01") + pd.to_timedelta(rng.integers(4e9, size=N), "s"),
            "manager": [f"planted{r // 2}" if r < 9 else f"boss {r % 30}" for r in rows],
            "note": [" ".join(rng.choice(WORDS, 8)) + f" planted{r // 2}" for r in rows],
            "title": [f"{rng.choice(WORDS)}-{row}  {rng.choice(WORDS)}" for row in rows],
            "year": [
                f"({r}777)" if r % 90 == 0 else f"c. {r}" if r % 19 == 0 else str(r) for r in rows
            ],
            "grade": pd.Categorical(["planted", *"ab" * (N // 2)][:N], ["a", "planted", "b"], True),
        }
    )
    y = X.age.fillna(0) + 9 * X.note.str.count("bad") + rows % 30 + X.born.dt.day_of_year / 20
    return X, (y + rng.normal(size=N)).rename("pay")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    types = {"note": "text", "title": "text", "manager": "category"}
    model = fs.PipelineRegressor(n_models=1, operators="boosting", column_types=types, **QUICK)
    path = tmp_path_factory.mktemp("pipeline") / "model"
    model.fit(*staff()).save(path)
    return model, path


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def tensors_of(graph):
    model = onnx.load_model_from_string(graph).graph
    within = [a.t for node in model.node for a in node.attribute if a.HasField("t")]
    return [onnx.numpy_helper.to_array(each) for each in [*model.initializer, *within]]


def test_the_file_holds_no_rare_text_and_no_row_s_target(saved):
    members, (X, y) = members_of(saved[1]), staff()
    assert not [name for name, data in members.items() if b"planted" in data or b"777)" in data]
    graphs = [data for name, data in members.items() if name.endswith(".bin")]
    stored = np.concatenate([each.ravel() for graph in graphs for each in tensors_of(graph)])
    assert not np.isin(np.float32([*y, *X.age.dropna()]), stored.astype(np.float32)).any()


@pytest.mark.usefixtures("in_process")
def test_no_leaf_and_no_category_s_mean_is_one_row_s():
    rng = np.random.default_rng(0)
    X, y = (
        pd.DataFrame({"shop": ["alone", *[f"s{r % 40}" for r in range(N)]]}),
        rng.normal(size=N + 1),
    )
    y[0], X["size"] = 1000, rng.normal(size=N + 1)
    y += 300 * X["size"]
    model = fs.PipelineRegressor(n_models=1, operators="extra_trees", **QUICK).fit(X, y)
    means = model.best_pipeline_["columns"].named_transformers_["target_means"]["encode"]
    assert np.abs(means[1].encodings_[0] - y[0]).min() > 100
    assert min(tree.tree_.n_node_samples.min() for tree in model.best_pipeline_[-1]) > 1


def test_a_loaded_model_predicts_alike_and_says_how_to_get_the_plain_pipeline(saved, tmp_path):
    (model, path), (X, y) = saved, staff()
    loaded = fs.load(path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_allclose(model.best_pipeline_.predict(X), model.predict(X), rtol=1e-6)
    with pytest.raises(AttributeError, match=r"model\.export"):
        loaded.best_pipeline_  # noqa: B018
    with pytest.warns(UserWarning, match="rare spellings"):
        loaded.export(tmp_path / "pipeline.py")
    assert runpy.run_path(str(tmp_path / "pipeline.py"))["fit"](X, y).score(X, y) > 0.8


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
def test_it_answers_without_scikit_learn_and_in_a_forked_child(saved, tmp_path):
    staff()[0].to_parquet(tmp_path / "rows")
    program = """
import os, signal, sys
sys.modules["sklearn"] = None
import pandas as pd
from fitsmith.estimators.loading import load_model
model, rows = load_model(sys.argv[1]), pd.concat([pd.read_parquet(sys.argv[2])] * 3)
before = model.outputs(rows)
if (child := os.fork()) == 0:
    signal.alarm(120)
    os._exit(int((model.outputs(rows) != before).any()))
sys.exit(os.waitpid(child, 0)[1] != 0)"""
    subprocess.run([sys.executable, "-c", program, saved[1], tmp_path / "rows"], check=True)


def test_the_onnx_file_takes_raw_columns(saved, tmp_path, onnx_inputs):
    model, X = fs.load(saved[1]), staff()[0].assign(year=np.arange(N, dtype=float))
    X.loc[:3, ["born", "manager", "note", "title"]] = None
    X.loc[4:6, ["manager", "note", "title"]] = "Never  seen"
    model.export_onnx(tmp_path / "model.onnx")
    graph = (tmp_path / "model.onnx").read_bytes()
    assert b"planted" not in graph
    got = Session(graph).run(onnx_inputs(X))["prediction"]
    np.testing.assert_allclose(got, model.predict(X), rtol=1e-6)


@pytest.mark.parametrize("width", [5, 3000])
@pytest.mark.usefixtures("in_process")
def test_the_onnx_file_takes_what_was_a_sparse_matrix(width, tmp_path):
    X = sparse.random(80, width, min(0.5, 30 / width), "csr", random_state=0)
    y = np.ravel(X.sum(axis=1) > np.median(np.ravel(X.sum(axis=1))))
    model = fs.PipelineClassifier(n_models=1, **QUICK).fit(X, y)
    model.export_onnx(tmp_path / "model.onnx")
    got = Session((tmp_path / "model.onnx").read_bytes()).run({"X": X.toarray()})
    np.testing.assert_allclose(got["probabilities"], model.best_pipeline_.predict_proba(X))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("in_process")
def test_the_user_s_threshold_reaches_the_plain_pipeline_and_the_script(weighted, agree):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(N, 2)), [rng.uniform(1, 2, N)] * weighted
    y = np.where(X[:, 0] + rng.normal(size=N) > 0.5, "yes", "no")
    model = fs.PipelineClassifier(n_models=1, **QUICK).fit(X, y, *weights)
    usual = model.predict(X)
    model.set_threshold(0.1)
    assert (model.predict(X) != usual).any()
    agree(model, X, y, X, *weights)


@pytest.mark.usefixtures("in_process")
def test_a_model_that_keeps_its_rows_is_tried_only_by_name_and_then_saving_warns(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = np.sin(2 * X[:, 0])
    model = fs.PipelineRegressor(n_models=1, operators="svm", **QUICK).fit(X, y)
    with pytest.warns(UserWarning, match="training rows that SVR keeps"):
        model.save(tmp_path / "model")
    np.testing.assert_array_equal(fs.load(tmp_path / "model").predict(X), model.predict(X))
    tried = fs.PipelineRegressor(n_models=8, **QUICK).fit(X, y).leaderboard()
    assert "kernel_features > linear" in set(tried.pipeline)
    assert not set(tried.learner) & {"svm", "kernel_ridge", "neighbours"}


def test_saving_an_older_file_leaves_out_its_table(tmp_path):
    model, rows = fs.load(OLD / "pipeline.fitsmith"), pd.read_csv(OLD / "pipeline.csv")
    review = model.model_.training.table.texts[0, 0].encode()
    assert review in members_of(OLD / "pipeline.fitsmith")["manifest.json"]
    with pytest.warns(UserWarning, match="KNeighborsClassifier"):
        model.save(tmp_path / "model")
    assert not [data for data in members_of(tmp_path / "model").values() if review in data]
    again = fs.load(tmp_path / "model")
    np.testing.assert_allclose(again.pick(1).predict_proba(rows), model.pick(1).predict_proba(rows))


def test_with_a_time_budget_the_front_is_fitted_before_fit_returns(monkeypatch, tmp_path):
    monkeypatch.setattr(
        "fitsmith.pipelines.search.PipelineSearch._has_converged", lambda s: len(s.front()) > 1
    )
    X = np.random.default_rng(0).normal(size=(N, 2))
    model = fs.PipelineRegressor(600, operators=["linear", "polynomial"], **QUICK)
    model.fit(X, X[:, 0] * (1 + X[:, 1]))
    monkeypatch.setattr("fitsmith.pipelines.training.Training.fit", None)
    model.save(tmp_path / "model")
    graphs = [data for name, data in members_of(tmp_path / "model").items() if ".bin" in name]
    assert len(graphs) == 4  # the two share their preprocessor and their last part
    assert 0.2 < fs.load(tmp_path / "model").pick(1).score(X, X[:, 0] * (1 + X[:, 1])) < 0.9
