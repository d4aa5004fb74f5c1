import ast
import io
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.pipeline import Pipeline

import fitsmith as fs
from fitsmith.pipelines.source import Source

NAMES = ['a"b', "it's\nnew", "back\\slash\\", '"""); raise SystemExit(3) #', "größe {x}"]
WITHOUT_FITSMITH = (
    "import runpy, sys; sys.modules['fitsmith'] = None; del sys.argv[0]; "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


def run_script(folder, *arguments):
    command = [sys.executable, "-W", "error", "-c", WITHOUT_FITSMITH, "pipeline.py", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return pd.read_csv(io.StringIO(done.stdout), keep_default_na=False)


def test_the_script_runs_alone_with_awkward_names_and_labels(customers, tmp_path, agree):
    X, value = customers(200)
    X.loc[::9, "shop"], X.columns = None, NAMES
    y = pd.Series(np.array(['"""', "NA", "ü\\n'"])[np.digitize(value, [2, 5])], name="'''\n#")
    model = fs.PipelineClassifier(n_models=3, cv=2, verbose=False).fit(X[:150], y[:150])
    script = agree(model, X[:150], y[:150], X)
    assert len(script.splitlines()) < 280
    X[:150].join(y).to_csv(tmp_path / "train.csv", index=False)
    X[150:].iloc[:, ::-1].to_csv(tmp_path / "new.csv", index=False, na_rep="NULL")
    written = run_script(tmp_path, "train.csv", "new.csv")
    assert written[y.name].tolist() == list(model.predict(X[150:]))


def test_the_command_line_exports_a_script_that_reads_the_same_file(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        f"{price:.2f} €;{code};{'ja' if code == '007' else 'nein'};{weight:.1f};{price / 3:.3f}"
        for price, code, weight in zip(
            rng.uniform(0, 90, 80), ["007", "07"] * 40, rng.integers(3, size=80), strict=True
        )
    ]
    text = "\n".join(["Preis;PLZ;grün;w;y", *rows, "1.5;07;ja;1;", "?;07;ja;1;2"]).replace(".", ",")
    (tmp_path / "train.csv").write_text(text, encoding="cp1252")
    options = "-t y --weight w --mode pipeline --models 2 --export pipeline.py -o model -q"
    command = [sys.executable, "-m", "fitsmith", "fit", "train.csv", *options.split()]
    subprocess.run(command, cwd=tmp_path, check=True)
    model = fs.load(tmp_path / "model")
    (tmp_path / "new.csv").write_text(text + "\n5 ¥;07;ja;1;\n5 EUR;07;ja;1;", encoding="cp1252")
    with pytest.warns(UserWarning, match="cp1252|¥"):
        expected = model.predict(fs.read_table(tmp_path / "new.csv", like=model))
    np.testing.assert_allclose(run_script(tmp_path, "train.csv", "new.csv", "w").y, expected)


@pytest.mark.filterwarnings("error")
def test_the_script_reads_vectors_and_names_a_lost_column(tmp_path, monkeypatch, capsysbinary):
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(160, 3))
    X = pd.DataFrame(
        {
            "id": np.arange(160) ** 3,
            "vector": vectors.tolist(),
            "rate": [f"{n}%" for n in rng.integers(1, 60, 160)],
            "amount": rng.uniform(100, 900, 160),
            "country": rng.choice(["NA", "DE"], 160),
        }
    )
    y = pd.Series(vectors[:, 1], name="y")
    model = fs.PipelineRegressor(n_models=1, cv=2, n_jobs=1, verbose=False).fit(X[:120], y[:120])
    model.export(tmp_path / "pipeline.py")
    X[:120].join(y).to_csv(tmp_path / "train.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["pipeline.py", "train.csv", "new.csv"])

    def predictions(new):
        new.to_csv("new.csv", index=False)
        runpy.run_path("pipeline.py", run_name="__main__")
        return pd.read_csv(io.BytesIO(capsysbinary.readouterr().out)).y

    np.testing.assert_allclose(predictions(X[120:]), model.predict(X[120:]), atol=1e-9)
    with pytest.warns(UserWarning) as caught:
        predictions(X[120:].assign(rate=40, amount=None, country="Namibia"))
    assert [str(warning.message).partition(".")[0] for warning in caught] == [
        "Column 'rate' seems to be on another scale",
        "Column 'amount' has no value in any row",
        "Column 'country' holds only unseen categories",
    ]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("title", "summary"), [("", "sum"), ("Sales\n\nshop,y,a,b\n", "mean")])
def test_the_script_reads_the_rows_that_fit_read(
    tmp_path, monkeypatch, capsysbinary, title, summary
):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(10, 90, (60, 3)).round(2))
    rows.loc[60] = rows.agg(summary).round(2)
    rows.index = [*"ab" * 30, "Razem"]
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text(title + rows.to_csv(header=False))
    rows[[1, 2]].to_csv("new.csv", header=False)
    X = fs.read_table("train.csv")
    y = X.pop(X.columns[1])
    model = fs.PipelineRegressor(n_models=1, cv=2, n_jobs=1, verbose=False).fit(X, y)
    model.export("pipeline.py")
    monkeypatch.setattr(sys, "argv", ["pipeline.py", "train.csv", "new.csv"])
    runpy.run_path("pipeline.py", run_name="__main__")
    written = pd.read_csv(io.BytesIO(capsysbinary.readouterr().out))[y.name]
    np.testing.assert_allclose(written, model.predict(X))


def test_fit_evaluate_and_the_script_leave_out_the_same_total(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).uniform(10, 90, (60, 3)), columns=[*"aby"])
    table.loc[60] = table.sum()
    X, y = table[["a", "b"]], table["y"]
    model = fs.PipelineRegressor(n_models=1, cv=2, n_jobs=1, verbose=False).fit(X, y)
    with pytest.warns(UserWarning, match="1 row of totals"):
        assert model.evaluate(X, y, np.ones(61)) == model.evaluate(X[:60], y[:60])
    model.export(tmp_path / "pipeline.py")
    with pytest.warns(UserWarning, match="totals"):
        fitted = runpy.run_path(str(tmp_path / "pipeline.py"))["fit"](X, y)
    np.testing.assert_allclose(fitted.predict(X[:60]), model.predict(X[:60]))


def test_a_level_that_rose_in_autumn_holds_in_january(agree):
    X = pd.DataFrame({"day": pd.date_range("2020-06-01", periods=300).strftime("%Y-%m-%d")})
    X.loc[5, "day"] = None
    y = pd.Series(50 + 30 * (X.index > 160) + np.random.default_rng(0).normal(size=300), name="y")
    model = fs.PipelineRegressor(n_models=3, n_jobs=1, verbose=False).fit(X[:200], y[:200])
    np.testing.assert_allclose(model.predict(X[200:]), 80, atol=4)
    assert '"year"' not in agree(model, X[:200], y[:200], X)


def test_the_script_replaces_only_a_script(tmp_path):
    model = fs.load(Path(__file__).parents[1] / "persistence/files/model_2/pipeline.fitsmith")
    for name in "rows.csv", "old.py":
        (tmp_path / name).write_text("mine")
    model.export(tmp_path / "old.py")
    with pytest.raises(ValueError, match="is not a script"):
        model.export(tmp_path / "rows.csv")
    assert (tmp_path / "rows.csv").read_text() == "mine" != (tmp_path / "old.py").read_text()


def test_the_pipeline_is_plain(customers):
    X, y = customers(100)
    pipeline = fs.PipelineRegressor(n_models=1, cv=2, verbose=False).fit(X, y).best_pipeline_
    assert type(pipeline) is Pipeline
    assert b"fitsmith" not in pickle.dumps(pipeline)
    np.testing.assert_allclose(clone(pipeline).fit(X, y).predict(X), pipeline.predict(X))


def test_features_keep_their_names(customers):
    X, y = customers(100)
    model = fs.PipelineRegressor(n_models=1, cv=2, verbose=False).fit(X[["size", "shop"]], y)
    names = set(model.best_pipeline_[:-1].get_feature_names_out())
    assert {"numbers__size", f"categories__shop_{X.shop.mode()[0]}"} <= names


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.recursive(
        st.text(st.sampled_from("\\\"'\n\r\0\ud800\u202eé a#")) | st.integers() | st.booleans(),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(), inner),
    )
)
def test_any_value_is_written_as_a_literal(value):
    source = Source().lines(value).encode()
    assert eval(source) == value
    assert not {type(node) for node in ast.walk(ast.parse(source))} & {ast.Attribute, ast.BinOp}
