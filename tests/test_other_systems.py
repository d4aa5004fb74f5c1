"""What differs on Windows and macOS, or after a power cut, simulated here."""

import os
import sys
import time
from itertools import repeat
from multiprocessing import Pipe

import psutil
import pytest

import fitsmith as fs
from fitsmith.learners import walking
from fitsmith.runtime.launch import interpreter
from fitsmith.runtime.memory import greediest
from fitsmith.runtime.processes import wait_to_read


def test_a_study_and_its_report_need_no_fine_clock(monkeypatch, tmp_path):
    """Before Python 3.13 these two clocks step by 15.6 ms on Windows."""
    for name in "time", "monotonic":
        monkeypatch.setattr(time, name, repeat(getattr(time, name)()).__next__)
    study = fs.Study({"x": fs.Int(1, 9)}, "random", storage=tmp_path / "study.db")
    for _ in range(5):
        study.tell(trial := study.ask(), trial.config["x"])
    study.run(lambda config: config["x"], verbose=False).report(tmp_path / "report.html")
    assert (study.best_loss, len(study.history)) == (1, 9)


def test_the_memory_limit_holds_where_a_workers_details_are_private(monkeypatch):
    def deny(process):
        raise psutil.AccessDenied(process.pid)

    monkeypatch.setattr(psutil.Process, "memory_full_info", deny)
    assert greediest([os.getpid()], limit=1) == os.getpid()
    assert greediest([os.getpid()], limit=1e15) is None


def test_a_windows_venv_starts_the_real_interpreter(monkeypatch):
    monkeypatch.setattr(sys, "_base_executable", "python.exe")
    assert interpreter() == (sys.executable, {})
    monkeypatch.setattr(sys, "platform", "win32")
    assert interpreter() == ("python.exe", {"__PYVENV_LAUNCHER__": sys.executable})


def test_a_hundred_workers_can_be_waited_on():
    ours, theirs = zip(*(Pipe() for _ in range(100)), strict=True)
    assert wait_to_read(list(ours), 0) == []
    theirs[99].send(1)
    assert wait_to_read(list(ours), None) == [ours[99]]


@pytest.mark.parametrize(("pattern", "kept_bytes"), [("*.nbi", 0), ("*.nbc", 50)])
def test_a_damaged_numba_cache_is_mended(tmp_path, monkeypatch, pattern, kept_bytes):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def double(x):
        return 2 * x

    compile_now = walking.compiled("int64(int64)")
    compile_now(double)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:kept_bytes])
    assert compile_now(double)(4) == 8
    assert compile_now(double).stats.cache_hits
