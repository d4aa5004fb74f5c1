import shutil
from pathlib import Path

import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.cli import main

TESTS = Path(__file__).parents[1]


@pytest.fixture
def report(capsys, tmp_path, monkeypatch, species, branching):
    monkeypatch.chdir(tmp_path)
    species.save("model")
    shutil.copy(branching[1], "study.db")
    shutil.copy(TESTS.parent / "examples" / "penguins.csv", "rows.csv")

    def report(*arguments, fails=False):
        with pytest.raises(SystemExit) as stop:
            main(["report", *map(str, arguments)])
        err = capsys.readouterr().err
        assert bool(stop.value.code) == fails, err
        return err

    return report


def folder():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def test_a_study_file_gives_the_live_studys_page_and_stays_as_it_was(report, branching):
    before = folder()
    assert report("study.db") == "Wrote report.html\n"
    after = folder()
    assert after.pop("report.html") == Path(branching[0].report("live.html")).read_bytes()
    assert after == before


def test_options_that_a_file_knows_only_by_position(report):
    space = {"f": fs.Choice([lambda: 0, lambda: 1]), "one": fs.Choice([1, True, "1", 1.0])}
    study = fs.fmin(lambda c: c["f"](), space, storage="odd.db", maximize=True, verbose=False)
    report("odd.db")
    assert Path("report.html").read_bytes() == Path(study.report("live.html")).read_bytes()


def test_the_first_study_format(report):
    report(shutil.copy(TESTS / "persistence/files/study_1.db", "old.db"), "-o", "old.html")
    assert "Convergence by trial" in Path("old.html").read_text()


def test_a_model_with_and_without_data(report):
    report("model", "--output", "a.html")
    assert "out-of-fold predictions for 344 rows" in Path("a.html").read_text()
    pd.read_csv("rows.csv").assign(count=2).to_csv("rows.csv", sep=";", index=False)
    assert (
        report("model", "--data", "rows.csv", "--weight", "count", "--separator", ";", "-q") == ""
    )
    assert "log_loss on your 344 weighted rows" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ("model -o model", "also an input"),
        ("study.db -o ./study.db", "also an input"),
        ("model --data rows.csv -o rows.csv", "also an input"),
        ("model -o study.db", "holds a study"),
        ("model -o rows.csv", "holds a table"),
        ("model -o nowhere/r.html", "folder does not exist"),
        ("rows.csv", "neither a model file nor a study file"),
        ("missing.db", "No such file"),
        ("study.db --data rows.csv", "--data does not apply to a study"),
        ("model --target species", "without --data"),
    ],
)
def test_a_mistake_changes_no_file(report, arguments, why):
    before = folder()
    assert why in report(*arguments.split(), fails=True)
    assert folder() == before
