import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitsmith as fs

SPACE = {"n": fs.Int(1, 12)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my study?#%.db"


def script(path, body, **options):
    """A process whose objective logs each call to `calls`, then runs `body`."""
    source = f"""
import os, sys, time, fitsmith as fs
def objective(config):
    with open("calls", "a") as log:
        print(config["n"], file=log)
    calls = open("calls").read().split()
    {body}
    return config["n"]
fs.fmin(objective, {{"n": fs.Int(1, 99)}}, "tpe", storage=sys.argv[1], verbose=False, **{options})
"""
    return subprocess.Popen([sys.executable, "-c", source, path], cwd=path.parent)


def outcome(path):
    calls = [int(n) for n in (path.parent / "calls").read_text().split()]
    return calls, fs.Study({"n": fs.Int(1, 99)}, storage=path)


def test_after_kill_9_the_same_call_reruns_only_the_unfinished_trial(path):
    die = "if len(calls) == 4: os.kill(os.getpid(), 9)"
    assert script(path, die, n_trials=8).wait(60) == -signal.SIGKILL
    assert script(path, die, n_trials=8).wait(60) == 0
    calls, study = outcome(path)
    assert calls[3] == calls[4]
    assert study.trials["loss"].tolist() == calls[:3] + calls[4:] and len(set(calls)) == 8
    assert {file.name for file in path.parent.iterdir()} == {path.name, "calls"}


def test_a_trial_that_keeps_killing_the_study_is_given_up(path):
    options = {"n_trials": 3, "initial_configs": [{"n": 7}]}
    codes = [script(path, "if config['n'] == 7: os._exit(9)", **options).wait(60) for _ in range(6)]
    assert codes == [9] * 5 + [0]
    assert [trial.state for trial in outcome(path)[1].history] == ["failed", "complete", "complete"]


def test_processes_share_a_file_without_repeats(path):
    meet = 'while len(open("calls").read().split()) < 3: time.sleep(0.01)'
    processes = [script(path, meet, n_trials=24) for _ in range(3)]
    try:
        assert [process.wait(90) for process in processes] == [0, 0, 0]
    finally:
        for process in processes:
            process.kill()
    calls, study = outcome(path)
    assert sorted(calls) == sorted(study.trials["loss"]) and len(set(calls)) == len(calls) == 24
    assert len({trial.owner for trial in study.history}) == 3


def test_a_live_process_keeps_its_trial_and_a_dead_ones_is_taken(path):
    def asked_by_another_process():
        study = f"fs.Study({{'n': fs.Int(1, 12)}}, 'random', storage={str(path)!r})"
        code = f"import fitsmith as fs; print({study}.ask().number)"
        return int(subprocess.check_output([sys.executable, "-c", code]))

    def study():  # a new one for each request, as in a web service
        return fs.Study(SPACE, "random", storage=path)

    idle, told, out = study(), study().ask(), study().ask()
    idle.tell(told.number, 0.5)
    for file in path.parent.iterdir():  # as a backup would
        file.read_bytes()
    assert (out.number, asked_by_another_process(), study().ask().number) == (1, 2, 2)
    for number in 1, 2:
        study().tell(number, 1.0)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_a_mended_objective_gets_the_configs_that_all_failed(path):
    with pytest.raises(fs.TrialsFailed):
        fs.fmin(lambda c: 1 / 0, SPACE, "random", 4, storage=path)
    assert fs.fmin(lambda c: 1, SPACE, "random", 4, storage=path).trials["loss"].tolist() == [1] * 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": {"n": fs.Int(2, 12)}}, "no longer fits, as 'n' must be from 2 to 12"),
        ({"space": {"n": fs.Float(1, 12)}}, "type of 'n' was"),
        ({"space": {"m": fs.Int(1, 12)}}, "'n' is gone; the parameter 'm' is new"),
        ({"space": {"n": 2}}, "type of 'n' was"),
        ({"space": {"n": fs.Int(2, 2)}}, "'n' = 1, which no longer fits"),
        ({"objectives": {"a": "minimize"}}, r"objectives was \[\]"),
        ({"constraints": {"ms": (0, 1)}}, r"constraints was \[\]"),
        ({"maximize": True}, "maximize was false"),
        ({"fidelity": fs.Hyperband(1, 9)}, "fidelity was null"),
    ],
)
def test_a_changed_study_is_refused_by_name(path, change, message):
    fs.Study(SPACE, storage=path).add({"n": 1}, 1)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        fs.Study(**{"space": SPACE, "storage": path} | change)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("sql", "message"),
    [("PRAGMA application_id = 0", "another program's"), ("PRAGMA user_version = 3", "upgrade")],
)
def test_another_database_is_refused_untouched(path, sql, message):
    fs.Study(SPACE, storage=path)
    with closing(sqlite3.connect(path)) as database:
        database.execute(sql)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        fs.Study(SPACE, storage=path)
    assert path.read_bytes() == before


def test_a_bad_path_is_refused(path):
    with pytest.raises(OSError, match="folder does not exist"):
        fs.Study(SPACE, storage=path / "study.db")
    for address in "sqlite:///study.db", ":memory:":
        with pytest.raises(ValueError, match="by its path"):
            fs.Study(SPACE, storage=address)
    with pytest.raises(OSError, match="no such file"):
        fs.Study(SPACE, warm_start=path)
    for text in "a,b\n1,2\n" * 99, "a: 1", "7":
        path.write_text(text)
        with pytest.raises(ValueError, match="not a study file"):
            fs.Study(SPACE, storage=path)
        assert path.read_text() == text


def test_a_windows_share_is_opened(path, monkeypatch):
    """`//tmp/x` names the same file here, and its URI has the form that a share's has there."""
    monkeypatch.setattr(type(path), "as_uri", lambda self: f"file:/{quote(str(self))}")
    fs.Study(SPACE, storage=path).add({"n": 1}, 0.25)
    assert fs.Study(SPACE, storage=path).best_loss == 0.25


def test_a_failed_write_leaves_the_trial_to_be_told_again(path):
    study = fs.Study(SPACE, storage=path)
    trial = study.ask()
    moved = path.rename(path.with_name("moved"))
    with pytest.raises(OSError, match="cannot use"):
        study.tell(trial, 1)
    moved.rename(path)
    study.tell(trial, {"loss": 2, "curve": np.arange(2), "when": Path("x")})
    info = fs.Study(SPACE, storage=path).best_trial.info
    assert info == {"curve": [0, 1], "when": repr(Path("x"))}


def test_options_that_print_alike_keep_their_identity(path):
    def space():
        return {"f": fs.Choice([lambda: 3, lambda: 1, lambda: 2])}

    fs.fmin(lambda c: c["f"](), space(), storage=path)
    assert fs.Study(space(), storage=path).best_config["f"]() == 1


def test_a_file_warm_starts_a_changed_space(path):
    fs.fmin(lambda c: c["n"], SPACE, "random", storage=path, maximize=True)
    assert fs.Study({"n": fs.Int(0, 10)}, warm_start=path).ask().config == {"n": 10}


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
parameters = (
    st.lists(scalars | st.lists(scalars) | st.tuples(scalars), min_size=1).map(fs.Choice)
    | st.floats(1e-9, 1e9).map(lambda low: fs.Float(low, 7 * low, log=True))
    | st.integers(-(10**9), 10**9).map(lambda low: fs.Int(low, low + 90, step=9))
    | st.just(fs.Float(0, 1, step=0.1))
)


@settings(derandomize=True, database=None, deadline=None, max_examples=20)
@given(
    parameters,
    parameters,
    st.floats(),
    st.none() | st.text(st.characters(exclude_categories=["Cs"])),
)
def test_trials_come_back_exactly(top, nested, loss, error):
    space = {"it's; é": top, "m(choice)": {"a": {"p": nested}, "b": {}}}
    with tempfile.TemporaryDirectory() as folder:
        study = fs.Study(space, "random", storage=Path(folder, "study.db"))
        study.tell(study.ask(), loss, error=error)
        study.tell(study.ask(), 1)
        reopened = fs.Study(space, storage=Path(folder, "study.db"))
        assert repr(reopened.history) == repr(study.history)


def test_a_format_1_file_opens_and_carries_on(path):
    shutil.copy(Path(__file__).parents[1] / "persistence/files/study_1.db", path)
    space = {
        "x": fs.Float(0, 1),
        "model(choice)": {
            "net": {"layers": fs.Choice([(8,), (8, 8)])},
            "tree": {"depth": fs.Int(1, 9)},
        },
    }
    study = fs.Study(space, "random", storage=path, fidelity=fs.SuccessiveHalving(1, 3))
    assert study.best_config == {"x": 0.25, "model": {"net": {"layers": (8, 8)}}}
    assert (study.best_loss, study.best_trial.info) == (0.5, {"epochs": 1})
    assert [trial.error for trial in study.history] == [None, "diverged", None]
    trial = study.ask()
    assert (trial.number, trial.budget, trial.config) == (3, 3, study.best_config)
