"""Real processes that fail, hang, or are interrupted and killed."""

import ctypes
import faulthandler
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitsmith as fs
from fitsmith.learners import LEARNERS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")

X = np.random.default_rng(0).normal(size=(600, 3))
y = X[:, 0] + np.sin(3 * X[:, 1])


def segfault():
    faulthandler.disable()
    ctypes.string_at(0)


FAULTS = {
    "ZeroDivisionError": lambda: 1 / 0,
    "signal 11": segfault,
    "signal 9": lambda: os.kill(os.getpid(), signal.SIGKILL),  # as the kernel does for memory
    "MemoryError": lambda: np.ones(2**50),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_learner_costs_only_its_candidates(fault, monkeypatch):
    monkeypatch.setattr(LEARNERS["linear"], "fit", lambda *_: FAULTS[fault]())
    model = fs.AutoRegressor(n_models=8, learners=["linear", "kernel"], cv=2, verbose=False).fit(
        X, y
    )
    board = model.leaderboard()
    assert set(board.status[board.learner == "linear"]) == {"failed"}
    assert fault in model.notices_[0]
    assert model.score(X, y) > 0.9


def test_the_order_in_which_folds_finish_changes_nothing(monkeypatch):
    model = fs.AutoRegressor(n_models=1, learners="lightgbm", cv=4, n_jobs=1, verbose=False)
    in_order = model.fit(X[:200], y[:200]).predict(X)
    fit = LEARNERS["lightgbm"].fit
    for sign in 1, -1:

        def delayed(fold, *others, sign=sign):
            time.sleep(0.15 + 0.14 * np.tanh(sign * float(fold.x_valid[:, 2].sum())))
            return fit(fold, *others)

        monkeypatch.setattr(LEARNERS["lightgbm"], "fit", delayed)
        delayed_model = model.set_params(n_jobs=4).fit(X[:200], y[:200])
        np.testing.assert_array_equal(delayed_model.predict(X), in_order)


def test_spawned_workers_give_the_same_model(monkeypatch):
    model = fs.AutoRegressor(n_models=2, cv=2, n_jobs=1, verbose=False)
    forked = model.fit(X, y).predict(X)
    monkeypatch.setenv("FITSMITH_START_METHOD", "spawn")
    np.testing.assert_array_equal(model.fit(X, y).predict(X), forked)


def start_fit(folder):
    """`fitsmith fit`, caught once it has finished two of very many candidates."""
    np.savetxt(folder / "data.csv", np.c_[X, y], "%.17g", ",", header="a,b,c,y", comments="")
    command = "fit data.csv --target y --models 100000 --folds 2 --checkpoint kept -o model"
    process = subprocess.Popen(
        [sys.executable, "-m", "fitsmith", *command.split()],
        cwd=folder,
        stderr=subprocess.PIPE,
        # Tests that run as a background job would pass on their deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while len(list(folder.glob("kept/*/[0-9]*.zip"))) < 2:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    return process


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_ctrl_c_keeps_the_best_model_so_far(tmp_path):
    process = start_fit(tmp_path)
    process.send_signal(signal.SIGINT)
    try:
        assert b"it was interrupted" in process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert fs.load(tmp_path / "model").validation_score_ < 0.75 * y.std()


def test_kill_leaves_no_orphan_or_half_model_and_a_rerun_carries_on(tmp_path, monkeypatch):
    process = start_fit(tmp_path)
    workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    process.kill()
    process.communicate(timeout=60)
    deadline = time.perf_counter() + 30
    while any(map(is_running, workers)) and time.perf_counter() < deadline:
        time.sleep(0.05)
    assert workers
    assert not any(map(is_running, workers))
    assert not (tmp_path / "model").exists()

    for name in LEARNERS.keys() - {"constant"}:
        monkeypatch.setattr(LEARNERS[name], "fit", lambda *_: 1 / 0)
    frame = fs.read_table(tmp_path / "data.csv")
    rerun = fs.AutoRegressor(n_models=2, cv=2, checkpoint=tmp_path / "kept", verbose=False)
    assert rerun.fit(frame[["a", "b", "c"]], frame["y"]).validation_score_ < 0.75 * y.std()
    with pytest.raises(ValueError, match="Every candidate failed"):  # other rows, other models
        rerun.fit(frame[["a", "b", "c"]], -frame["y"])


def test_a_damaged_checkpoint_costs_one_candidate_and_a_new_budget_none(tmp_path):
    model = fs.AutoRegressor(n_models=3, learners="kernel", checkpoint=tmp_path, verbose=False)
    model.fit(X, y)
    min(tmp_path.glob("*/*.zip")).write_bytes(b"")
    model.set_params(n_models=None, time_budget=1).fit(X, y)
    assert model.notices_ == ["The checkpoint's file 00000.zip is damaged, and was skipped."]
    assert model.score(X, y) > 0.9


def test_a_frame_s_row_of_totals_is_left_out():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(1, 9, (80, 2)).round(2), columns=["price", "units"])
    rows["sales"] = 3 * rows["price"] + rows["units"]
    rows.loc[80] = rows.sum()
    model = fs.AutoRegressor(n_models=1, learners="linear", n_jobs=1, verbose=False)
    assert model.fit(rows[["price", "units"]], rows["sales"]).validation_score_ < 1
    assert "1 row of totals" in model.summary()
