import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
from joblib.externals.loky import get_reusable_executor

from fitsmith.runtime import count_slots, open_workers


@pytest.fixture(params=["fork", "spawn"])
def start_method(request, monkeypatch):
    monkeypatch.setenv("FITSMITH_START_METHOD", request.param)


def run(workers, function, *args, **options):
    workers.submit("job", function, *args, **options)
    (outcome,) = workers.collect(60)
    assert outcome.key == "job"
    return outcome


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def count(shared):
    shared.append(0)
    return len(shared)


def hang_with_a_child(path):
    child = subprocess.Popen(["sleep", "600"])
    Path(path).write_text(f"{os.getpid()} {child.pid}")
    time.sleep(600)


@pytest.mark.parametrize("open_anywhere", ["inline", "fork", "spawn", "cluster"], indirect=True)
def test_a_worker_keeps_its_cache_through_an_exception(open_anywhere):
    with open_anywhere(1, []) as workers:
        assert run(workers, count).value == 1
        failure = run(workers, lambda shared, text: int(text), "two\nlines")
        assert failure.error.startswith("ValueError: invalid literal")
        assert "<lambda>" in failure.traceback
        assert run(workers, count).value == 2
        assert workers.collect() == []


def test_a_quick_job_does_not_wait_for_a_slow_one(open_anywhere):
    with open_anywhere(2, None) as workers:
        workers.submit("slow", lambda _: time.sleep(600))
        assert run(workers, lambda _: 7).value == 7
        assert (workers.slots, workers.idle) == (2, 1)
        assert workers.collect(0.01) == []
        workers.cancel("slow")
        assert workers.idle == 2


def test_a_time_limit_kills_the_job_and_its_children(open_anywhere, tmp_path, soon):
    with open_anywhere(1, str(tmp_path / "pids")) as workers:
        outcome = run(workers, hang_with_a_child, time_limit=1)
        assert outcome.error == "timed out"
        assert outcome.seconds >= 1
        assert soon(lambda: all(gone(int(p)) for p in (tmp_path / "pids").read_text().split()))
        assert run(workers, lambda _: 7).value == 7


def crash_leaving_a_fork(_):
    if os.fork() == 0:
        time.sleep(600)
    os._exit(3)


def test_a_fault_costs_one_job(open_anywhere):
    faults = [
        (lambda _: os.kill(os.getpid(), 9), "worker died (signal 9)", True),
        (crash_leaving_a_fork, "worker died (exit code 3)", True),
        (lambda _: sys.exit(2), "SystemExit: 2", False),
        (lambda _: threading.Lock(), "TypeError: cannot pickle '_thread.lock' object", False),
    ]
    with open_anywhere(1, None) as workers:
        for job, error, crashed in faults:
            outcome = run(workers, job)
            assert (outcome.error, outcome.crashed) == (error, crashed)
            assert run(workers, lambda _: 7).value == 7


@pytest.mark.parametrize("inline", [False, True])
def test_a_job_needs_a_free_slot(inline):
    with open_workers(1, None, inline=inline) as workers:
        workers.submit("first", str)
        with pytest.raises(RuntimeError, match="no slot is free"):
            workers.submit("second", str)
        assert [outcome.key for outcome in workers.collect(60)] == ["first"]


def test_a_worker_that_died_while_idle_costs_nothing(start_method):
    with open_workers(1, None) as workers:
        pid = run(workers, lambda _: os.getpid()).value
        os.kill(pid, signal.SIGKILL)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert run(workers, lambda _: 7).value == 7


@pytest.mark.filterwarnings("ignore:Sending large graph")
def test_large_data_goes_both_ways(open_anywhere):
    data = np.arange(4_000_000)
    with open_anywhere(1, data) as workers:
        assert np.array_equal(run(workers, np.add, data).value, 2 * data)


def test_workers_ignore_ctrl_c_and_end_on_close(start_method):
    with open_workers(1, None) as workers:
        pid = run(workers, lambda _: os.getpid()).value
        os.kill(pid, signal.SIGINT)
        assert run(workers, lambda _: os.getpid()).value == pid
    assert not psutil.pid_exists(pid)


UNGUARDED_SCRIPT = """
import os, re, subprocess
from fitsmith.runtime import open_workers

def hold_the_gil(_):
    child = subprocess.Popen(["sleep", "600"])
    os.write(1, f"{os.getpid()} {child.pid}\\n".encode())
    re.match("(a*)*b", "a" * 99)

print("script ran", flush=True)
workers = open_workers(2, None)
workers.submit(0, hold_the_gil)
workers.submit(1, hold_the_gil)
workers.collect()
"""


def test_no_process_outlives_a_killed_parent(start_method, tmp_path, soon):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE) as top:
        try:
            assert top.stdout.readline() == b"script ran\n"
            pids = [int(pid) for _ in range(2) for pid in top.stdout.readline().split()]
        finally:
            top.kill()
    assert len(pids) == 4
    assert soon(lambda: all(map(gone, pids)))


def train_on_two_threads(_=None):
    import lightgbm

    rows = np.random.default_rng(0).random((2000, 4))
    settings = {"num_threads": 2, "verbose": -1}
    return lightgbm.train(settings, lightgbm.Dataset(rows, rows[:, 0]), 2).num_trees()


def test_openmp_used_by_the_parent_does_not_hang_a_forked_worker():
    assert train_on_two_threads() == 2
    with open_workers(1, None) as workers:
        assert run(workers, train_on_two_threads).value == 2


def test_joblib_used_by_the_parent_does_not_hang_a_forked_worker():
    def in_parallel(_=None):
        return joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (-1, -2))

    assert in_parallel() == [1, 2]
    with open_workers(1, None) as workers:
        assert run(workers, in_parallel).value == [1, 2]
    get_reusable_executor().shutdown()


@pytest.mark.parametrize(
    ("shared", "forked"),
    [([np.mean, np.ones(3)], True), ([count], False), (lambda: 0, False), (psutil.Process, False)],
)
def test_users_code_is_forked_only_when_all_of_it_is_known(shared, forked, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.delenv("FITSMITH_START_METHOD", raising=False)
    monkeypatch.setattr(sys, "set_in_the_parent", True, raising=False)
    with open_workers(1, shared, users_code=True) as workers:
        assert run(workers, lambda _: hasattr(sys, "set_in_the_parent")).value == forked


def test_workers_run_inside_a_daemonic_process():
    def nested():
        with open_workers(2, 20) as workers:
            sys.exit(run(workers, lambda shared: shared + 1).value)

    process = multiprocessing.get_context("fork").Process(target=nested, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 21


def test_bad_settings_are_refused(monkeypatch):
    with pytest.raises(ValueError, match=r"n_jobs.*got 0"):
        open_workers(0, None)
    with pytest.raises(TypeError, match=r"cannot be sent.*lock"):
        open_workers(2, threading.Lock(), users_code=True)
    monkeypatch.setenv("FITSMITH_START_METHOD", "thread")
    with pytest.raises(ValueError, match="got 'thread'"):
        open_workers(2, None)


def test_all_cores_means_those_this_process_may_use():
    def on_one_core(_):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        return count_slots(-1)

    with open_workers(1, None) as workers:
        assert run(workers, on_one_core).value == 1


GARBAGE_AT_FORK = """
import gc, os
from fitsmith.runtime import open_workers

class OwnsThreads:
    def __del__(self, parent=os.getpid()):
        if os.getpid() != parent:
            os._exit(1)

def leave_garbage():
    garbage = OwnsThreads()
    garbage.cycle = garbage

os.register_at_fork(before=leave_garbage, after_in_child=lambda: [[] for _ in range(50_000)])
with open_workers(2, None) as workers:
    workers.submit("job", lambda _: gc.isenabled())
    print(workers.collect(60)[0].value, gc.isenabled())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers fork only on Linux")
def test_a_forked_worker_never_finalises_its_parents_garbage(monkeypatch):
    monkeypatch.setenv("FITSMITH_START_METHOD", "fork")
    done = subprocess.run([sys.executable, "-c", GARBAGE_AT_FORK], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True"], done.stderr


HUNG_AT_FORK = """
import os, time
from fitsmith.runtime import launch, open_workers

launch._QUICKEST_HUNG_FORK, launch._SLOWEST_FORK, hangs = 0.1, 0.2, True
os.register_at_fork(after_in_child=lambda: hangs and time.sleep(600))
with open_workers(1, None) as workers:
    for limit in 0.01, None:
        workers.submit("job", str, time_limit=limit)
        print(workers.collect(30)[0].error)
    launch._SLOWEST_FORK, hangs = 60, False
    workers.submit("job", str)
    print(workers.collect(60)[0].value)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers fork only on Linux")
def test_a_worker_that_hangs_as_it_is_forked_costs_one_job(monkeypatch):
    monkeypatch.setenv("FITSMITH_START_METHOD", "fork")
    done = subprocess.run([sys.executable, "-c", HUNG_AT_FORK], capture_output=True, text=True)
    assert done.stdout.splitlines() == ["timed out", "timed out", "None"], done.stderr
