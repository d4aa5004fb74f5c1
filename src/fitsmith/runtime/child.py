"""The life of a worker process."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from fitsmith.runtime.interface import Outcome, Pruner, attempt, perform
from fitsmith.runtime.pickling import dumps

REPORT = b"?"
"""Starts a message of progress, as no pickle does. The reply is `STOP`, or empty to go on."""
STOP = b"!"


def kill_group(pid: int) -> None:
    """Kill a worker and the processes that it started."""
    if sys.platform == "win32":
        import subprocess

        subprocess.run(["taskkill", "/F", "/T", "/PID", str(pid)], capture_output=True)
        return
    # The worker goes first: just after a fork it does not lead a group yet.
    for kill in os.kill, os.killpg:
        with suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)


def flush_output() -> None:
    for stream in sys.stdout, sys.stderr:
        with suppress(AttributeError, OSError, ValueError):  # absent or closed
            stream.flush()


def _die_with_parent(lifeline: Connection) -> None:
    """Nothing is ever sent on the lifeline, so it wakes only when the parent is gone."""
    if sys.platform == "linux":
        import fcntl

        # The kernel then kills the whole group, even if native code never lets go of the GIL.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        if lifeline.poll():
            os._exit(1)
        return

    def watch() -> None:
        with suppress(OSError):
            lifeline.poll(None)
        if sys.platform == "win32":
            kill_group(os.getpid())
        else:
            os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def attach(jobs: Connection, lifeline: Connection) -> None:
    """Leave Ctrl-C to the parent, die with it, and let it see this process die."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _die_with_parent(lifeline)
    if sys.platform != "win32":
        # The parent learns of a crash when `jobs` closes, so no descendant may keep it open.
        os.set_inheritable(jobs.fileno(), False)
        os.register_at_fork(after_in_child=jobs.close)


def answer(shared: Outcome, job: bytes, should_stop: Pruner) -> bytes:
    """The pickled outcome of a pickled job."""
    if shared.error:
        return dumps(shared)
    try:
        return dumps(perform(pickle.loads(job), shared.value, should_stop))
    except BaseException as error:  # sys.exit(), or a job or result that does not pickle
        return dumps(Outcome.of_exception(error))


def serve(jobs: Connection, lifeline: Connection, load_shared: Callable[[], Any]) -> NoReturn:
    """Say when ready, then answer jobs until killed."""
    talking = threading.Lock()  # a job may report from several threads

    def should_stop(progress: Any) -> bool:
        with talking:
            jobs.send_bytes(REPORT + dumps(progress))
            return jobs.recv_bytes() == STOP

    try:
        attach(jobs, lifeline)
        with suppress(OSError):  # when memory runs out, Linux should pick a worker
            Path("/proc/self/oom_score_adj").write_text("1000")
        shared = attempt(load_shared)
        jobs.send_bytes(b"")
        while True:
            reply = answer(shared, jobs.recv_bytes(), should_stop)
            flush_output()
            jobs.send_bytes(reply)
            del reply
    finally:
        os._exit(1)


def main(jobs_handle: int, lifeline_handle: int) -> NoReturn:
    """Where a spawned worker starts."""
    jobs = Connection(jobs_handle)

    def load_shared() -> Any:
        sys.argv = jobs.recv()
        return pickle.loads(jobs.recv_bytes())

    serve(jobs, Connection(lifeline_handle), load_shared)
