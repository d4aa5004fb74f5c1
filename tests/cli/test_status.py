import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.cli import main

SPACE = {"n": fs.Int(1, 9)}


@pytest.fixture
def status(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        with pytest.raises(SystemExit) as exit:
            main(["status", *arguments.split()])
        return exit.value.code, *capsys.readouterr()

    return run


def test_it_shows_every_study_and_exports_one(status):
    study = fs.Study(SPACE, storage="s.db", name="first")
    study.add({"n": 4}, {"loss": 0.5, "tags": ["a"]})
    study.ask()
    study.enqueue({"n": 9})
    fs.Study(SPACE, storage="s.db", name="second")
    code, out, _ = status("s.db")
    assert code == 0 and out.startswith("first\nStudy of 1 trial, 1 unfinished.\nBest loss 0.5")
    assert all(text in out for text in ["Trial 1 has run since", "has 1 config", "\nsecond\n"])
    assert "'first', 'second'" in status("s.db --output trials.csv")[2]
    assert status("s.db --name first --output trials.csv")[0] == 0
    assert pd.read_csv("trials.csv")[["n", "loss"]].to_numpy().tolist() == [[4, 0.5]]


def test_it_watches_a_study_until_ctrl_c(status, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    study = fs.Study(SPACE, storage="s.db")
    events = iter(
        [
            lambda: study.add({"n": 1}, 7),
            lambda: None,
            lambda: fs.Study({"n": fs.Int(1, 20)}, storage="s.db").add({"n": 20}, 3),
            interrupt,
        ]
    )
    monkeypatch.setattr("time.sleep", lambda seconds: next(events)())
    code, out, _ = status("s.db --watch")
    assert (code, out.count("Study of")) == (0, 3) and out.index("loss 7") < out.index("loss 3")


def test_a_wrong_path_is_an_error_and_creates_nothing(status, tmp_path):
    code, _, err = status("typo.db")
    assert code == 1 and "no such file" in err and not list(tmp_path.iterdir())
    fs.Study(SPACE, storage="s.db")
    assert "also an input" in status("s.db --output s.db")[2]
