import io
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.cli import main
from fitsmith.evaluation.metrics import metric_names
from fitsmith.learners import LEARNERS
from fitsmith.task import BINARY, REGRESSION

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
TESTS = Path(__file__).parents[1]
QUICK = ["--models", "1", "--learner", "linear", "--jobs", "1"]


def process(*arguments, **options):
    command = [sys.executable, "-m", "fitsmith", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, fails=False):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert bool(stop.value.code) == fails, err
        return out, err

    return run


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    result = process("fit", PENGUINS, "--target", "species", *QUICK, cwd=folder)
    assert result.returncode == 0, result.stderr
    assert "Task: classification" in result.stderr
    assert result.stdout.startswith("Saved penguins.fitsmith: classification, validation log_loss")
    assert [path.name for path in folder.iterdir()] == ["penguins.fitsmith"]
    return folder / "penguins.fitsmith"


def test_predict_writes_one_column_in_order_from_a_pipe(model):
    result = process("predict", model, "-", input=PENGUINS.read_text())
    predicted, truth = pd.read_csv(io.StringIO(result.stdout)), pd.read_csv(PENGUINS)
    assert (list(predicted), result.stderr) == (["species"], "")
    assert (predicted["species"] == truth["species"]).mean() > 0.95


def test_probabilities_and_kept_columns(run, model):
    rows = pd.read_csv(PENGUINS).head(2).assign(tag=["=1+1", "007"], price=["1.50", "2.00"])
    rows.to_csv("new.csv", index=False)
    keep = ["--keep", "tag", "--keep", "price", "--keep", "species"]
    out, _ = run("predict", model, "new.csv", "--probabilities", *keep)
    assert out.splitlines()[2].startswith("007,2.00,Adelie,Adelie,0.9")
    table = pd.read_csv(io.StringIO(out))
    assert list(table)[2:5] == ["species", "predicted_species", "probability_Adelie"]
    assert table.iloc[:, 4:].sum(axis=1).tolist() == pytest.approx([1, 1])
    assert run("predict", model, "new.csv", *keep, "--output", "out.xlsx") == ("", "")
    cells = openpyxl.load_workbook("out.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in cells[:2]] == [("=1+1", "s"), (1.5, "n")]


@pytest.mark.parametrize("name", ["out", "out.txt", "out.csv.gz", "out.xlsx", "out.parquet"])
def test_predictions_replace_earlier_ones(run, model, name):
    run("predict", model, PENGUINS, "-o", name, *(f"--keep={c}" for c in pd.read_csv(PENGUINS)))
    run("predict", model, PENGUINS, "-o", name)
    assert list(fs.read_table(name)) == ["species"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "auto"),
        (["--shuffle"], None),
        (["--time-column", "none"], None),
        (["--time-column", "day"], "Day"),
    ],
)
def test_the_time_column_reaches_the_estimator(run, options, expected):
    days = pd.date_range("2024-01-01", periods=120)
    pd.DataFrame({"Day": days, "y": np.arange(120) * 1.5}).to_csv("a.csv", index=False)
    run("fit", "a.csv", "-t", "y", *options, *QUICK)
    assert fs.load("a.fitsmith").time == expected


def test_evaluate(run, model):
    scores = json.loads(run("evaluate", model, PENGUINS, "--json")[0])
    truth = pd.read_csv(PENGUINS)
    assert scores["accuracy"] == (fs.load(model).predict(truth) == truth["species"]).mean()
    assert run("evaluate", model, PENGUINS)[0].split()[:2] == [
        "log_loss",
        f"{scores['log_loss']:.6g}",
    ]


def test_a_german_spreadsheet_with_weights_groups_and_missing_targets(run):
    rng = np.random.default_rng(0)
    lines = ["Verkäufe 2024", "", "Fläche;Lage;Nr;Gewicht;Makler;Preis"]
    for row, area in enumerate(rng.integers(500, 3000, 120).tolist()):
        price = f"{area * 2.5:,.2f} €".translate(str.maketrans(",.", ".,")) if row > 2 else ""
        lines.append(
            f"{area:,};{row % 3};{row};0,5;m{row % 12};{price}".replace(",", ".", area > 999)
        )
    Path("a.csv").write_text("\n".join(lines), encoding="cp1252")
    roles = ["--weight", "Gewicht", "--group", "Makler", "--ignore", "Nr"]
    _, err = run("fit", "a.csv", "-t", "preis", *roles, "--column-type", "Lage=category", *QUICK)
    assert "Left out 3 rows" in err
    assert "Task: regression" in err
    kinds = [row[:2] for row in fs.load("a.fitsmith").schema_.describe()]
    assert kinds == [("Fläche", "number"), ("Lage", "category"), ("Nr", "ignored")]
    Path("b.csv").write_text("Lage;Fläche\n1;1.200\n", encoding="cp1252")
    name, price = run("predict", "a.fitsmith", "b.csv")[0].split()
    assert (name, float(price)) == ("Preis", pytest.approx(3000, rel=0.05))


@pytest.mark.parametrize(
    ("spellings", "labels"),
    [
        (["0", "1", "0", "1", ""], {"0", "1"}),
        (["007", "07", "007", "07", "NA"], {"007", "07"}),
        (["None", "Mild", "None", "Mild", "mild ", "N/A"], {"None", "Mild"}),
    ],
)
def test_labels_are_printed_as_they_were_written(run, spellings, labels):
    rows = [f"{position % 2},{label}" for position, label in enumerate(spellings)]
    Path("a.csv").write_text("\n".join(["x,y", *rows * 8]))
    assert run("fit", "a.csv", "--target", "y", "--quiet", *QUICK)[1] == ""
    assert set(run("predict", "a.fitsmith", "a.csv")[0].split()[1:]) == labels


def test_the_task_can_be_overridden(run):
    out, _ = run("fit", PENGUINS, "--target", "year", "--task", "regression", "-q", *QUICK)
    assert "regression, validation rmse" in out


def test_a_metric_or_amounts_in_text_settle_the_task(run):
    out, _ = run("fit", PENGUINS, "--target", "year", "--metric", "mae", "-q", *QUICK)
    assert "regression, validation mae" in out
    pinball = "--metric", "pinball:0.9", "-o", "q.fitsmith"
    assert "regression" in run("fit", PENGUINS, "--target", "year", *pinball, "-q", *QUICK)[0]
    pd.DataFrame({"x": range(30), "y": [f"${n}.50" for n in range(30)]}).to_parquet("a.parquet")
    assert "regression" in run("fit", "a.parquet", "--target", "y", "-q", *QUICK)[0]


@pytest.fixture
def ctrl_c():
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, usual)


def test_a_second_ctrl_c_does_not_lose_the_model(run, monkeypatch, ctrl_c):
    fit = fs.AutoClassifier.fit

    def pressed_twice(*arguments, **options):
        with pytest.raises(KeyboardInterrupt):
            ctrl_c()
        ctrl_c()
        return fit(*arguments, **options)

    monkeypatch.setattr(fs.AutoClassifier, "fit", pressed_twice)
    run("fit", PENGUINS, "--target", "species", "-q", *QUICK)
    assert fs.load("penguins.fitsmith").validation_score_ < 0.2


def test_ctrl_c_while_saving_does_not_lose_the_model(run, monkeypatch, ctrl_c):
    save = fs.AutoClassifier.save
    monkeypatch.setattr(fs.AutoClassifier, "save", lambda *given: ctrl_c() or save(*given))
    run("fit", PENGUINS, "--target", "species", "-q", *QUICK)
    assert fs.load("penguins.fitsmith").validation_score_ < 0.2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv", "--target"),
        ("fit absent.csv -t species", "absent.csv: No such file"),
        ("fit data.csv -t speceis", "Did you mean 'species'?"),
        ("fit data.csv -t species --time soon", "--time"),
        ("fit data.csv -t species --metric acuracy", "acuracy"),
        ("fit data.csv -t species --ignore iland", "Did you mean 'island'?"),
        ("fit data.csv -t species --column-type island", "COLUMN=TYPE"),
        ("fit data.csv -t species --weight island", "'Torgersen'"),
        ("fit data.csv -t species --task regression", "must be numbers"),
        ("fit data.csv -t species -o absent/m.fitsmith", "folder does not exist"),
        ("fit data.csv -t species -o link.csv", "also an input"),
        ("fit data.csv -t species -o model.csv", "holds a table, not a model"),
        ("fit absent.csv -t species -o space.yaml", "holds other data, not a model"),
        ("fit absent.csv -t species -o study", "holds a study"),
        ("fit absent.csv -t species -o past.zip", "holds experience, not a model"),
        ("fit absent.csv -t species -o new --checkpoint new", "also an input"),
        ("fit data.csv -t species --device cpu", "--device does not apply"),
        ("fit data.csv -t species --time-column yaer", "Did you mean 'year'?"),
        ("fit data.csv -t species --time-column year --shuffle", "does not apply to --shuffle"),
        ("learn a.csv b.csv -t y --matrix m -o model.fitsmith", "holds a model, not experience"),
        ("report model.fitsmith -o space.yaml", "not a page"),
        ("predict model.fitsmith absent.csv -o study", "holds a study"),
        ("predict model.fitsmith absent.csv -o notes.txt", "not a table"),
        ("predict model.fitsmith absent.csv -o data.csv", "input columns and its target"),
        ("fit model.csv -t species", "model.fitsmith already exists"),
        ("predict model.fitsmith data.csv -o ./data.csv", "also an input"),
        ("predict model.fitsmith data.csv -o model.fitsmith", "also an input"),
        ("predict model.fitsmith data.csv -o out.pdf", ".xlsx"),
        ("predict model.fitsmith data.csv --keep yaer", "Did you mean 'year'?"),
        ("predict model.fitsmith model.csv", "'bill_length_mm'"),
        ("predict data.csv model.fitsmith", "data.csv"),
        ("evaluate model.fitsmith model.csv", "no column 'species'"),
    ],
)
def test_a_mistake_is_one_line_and_changes_no_file(run, model, command, message):
    Path("data.csv").write_bytes(PENGUINS.read_bytes())
    Path("link.csv").symlink_to("data.csv")
    Path("model.csv").write_text("island,sex\nDream,male\n")
    Path("model.fitsmith").write_bytes(model.read_bytes())
    Path("space.yaml").write_text("Ridge: {}\n")
    Path("notes.txt").write_text("Buy milk\nand eggs\n")
    Path("study").write_bytes((TESTS / "persistence/files/study_1.db").read_bytes())
    Path("past.zip").write_bytes((TESTS / "persistence/files/experience_1.zip").read_bytes())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = run(*command.split(), "--quiet", fails=True)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.skipif(sys.platform != "linux", reason="the workers must inherit the patch")
def test_the_baseline_never_replaces_a_model(run, model, monkeypatch):
    monkeypatch.setattr(LEARNERS["linear"], "fit", lambda *_: time.sleep(1000))
    Path("old").write_bytes(model.read_bytes())
    options = ["-t", "species", "--learner", "linear", "--time", 0.1, "-o", "old"]
    assert "No learner finished, so old" in run("fit", PENGUINS, *options, fails=True)[1]
    assert Path("old").read_bytes() == model.read_bytes()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "fitsmith", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "predict" in result.stdout
    assert "numpy" not in result.stderr


def test_predict_imports_nothing_that_only_fitting_needs():
    stored = TESTS / "persistence" / "files" / "model_3"
    arguments = "predict", stored / "classification.fitsmith", stored / "rows.csv"
    result = process(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert len(result.stdout.splitlines()) == 13
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "pandas" in imported
    assert not imported & {"sklearn", "catboost", "lightgbm", "xgboost", "scipy.stats"}


def test_an_error_cannot_steer_the_terminal(run):
    _, err = run("report", "gone\x1b[2J.db", fails=True)
    assert "gone\\x1b[2J.db" in err


def test_the_help_names_every_built_in_metric(capsys):
    with pytest.raises(SystemExit):
        main(["fit", "--help"])
    shown = set(re.findall(r"\w+", capsys.readouterr().out))
    assert shown >= {*metric_names(BINARY), *metric_names(REGRESSION)}


@pytest.mark.filterwarnings("ignore:Column")
def test_constraints_and_validation_rows_then_a_refit_in_place(run):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["x", "z"])
    rows = rows.assign(y=rows["z"] - rows["x"], w=np.arange(300) % 2 + 1)
    rows[:200].to_csv("train.csv", index=False)
    rows[200:][["y", "z", "x"]].to_csv("valid.csv", index=False, sep=";", decimal=",")
    rows.assign(y=rows["y"] + 100).to_csv("all.csv", index=False)
    fit = "fit", "train.csv", "-t", "y", "--weight", "w", "--validation", "valid.csv", *QUICK
    _, err = run(*fit, "--monotone", "x=1", "-o", "m.fitsmith")
    assert "on the given validation rows" in err
    out, err = run("refit", "m.fitsmith", "all.csv", "-o", "m.fitsmith", "--jobs", "1")
    assert out.startswith("Saved m.fitsmith: regression")
    low, high = fs.load("m.fitsmith").predict(pd.DataFrame({"x": [-1, 1], "z": 0}))
    assert 99 < low <= high < 101

    before = Path("m.fitsmith").read_bytes()
    rows.drop(columns="z").to_csv("narrow.csv", index=False)
    assert "'z'" in run("refit", "m.fitsmith", "narrow.csv", "-o", "m.fitsmith", fails=True)[1]
    assert Path("m.fitsmith").read_bytes() == before
    assert "COLUMN=1 or COLUMN=-1" in run(*fit, "--monotone", "x", fails=True)[1]
    assert "does not apply to --validation" in run(*fit, "--folds", "3", fails=True)[1]
