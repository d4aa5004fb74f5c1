"""The process beside a Dask worker that loads a search's data, once, and runs local workers on it.

Being fresh, it is safe to fork where the Dask worker, with its threads and sockets, is not. So its
slots share one copy of the data, and one that is killed is replaced in milliseconds.
"""

import os
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn, Self

import psutil

from fitsmith.runtime.child import answer, attach
from fitsmith.runtime.interface import Outcome, attempt
from fitsmith.runtime.launch import launcher
from fitsmith.runtime.processes import ProcessWorkers, wait_to_read

_TICK = 0.05  # seconds between looks at time limits and memory


@dataclass
class Setting:
    """Where the search runs. A host that has the same folders then behaves as that machine does."""

    users_code: bool
    folder: str
    import_folders: list[str]

    @classmethod
    def here(cls, users_code: bool) -> Self:
        installed = sys.prefix, sys.base_prefix
        paths = [Path(entry).absolute() for entry in sys.path]
        own = [str(path) for path in paths if not any(map(path.is_relative_to, installed))]
        return cls(users_code, str(Path.cwd()), own)

    def adopt(self) -> None:
        sys.path[:] = [str(Path(entry).absolute()) for entry in sys.path] + self.import_folders
        with suppress(OSError):
            os.chdir(self.folder)


def _serve(workers: ProcessWorkers, host: Connection) -> NoReturn:
    while True:
        busy = workers.pipes
        if host in wait_to_read([host, *busy], _TICK if busy else None):
            key, time_limit = host.recv()
            _obey(workers, key, time_limit, host.recv_bytes())
        for outcome in workers.collect(0):
            host.send(outcome)


def _obey(workers: ProcessWorkers, key: str, time_limit: float | None, job: bytes) -> None:
    if job:
        workers.submit(key, answer, job, time_limit=time_limit)
    else:
        workers.cancel(key)


def _threads_and_files() -> tuple[int, int]:
    """A fork would lose the threads that loading started, and share the files that it opened."""
    process = psutil.Process()
    return process.num_threads(), process.num_fds() if psutil.POSIX else 0


def main(jobs_handle: int, lifeline_handle: int) -> None:
    host, lifeline = Connection(jobs_handle), Connection(lifeline_handle)
    attach(host, lifeline)
    lease, (pickled_setting, slots, memory) = host.recv()
    setting: Setting = pickle.loads(pickled_setting)
    setting.adopt()
    before = _threads_and_files()
    shared = attempt(pickle.loads, host.recv_bytes())
    host.send(Outcome(lease, error=shared.error))
    (key, time_limit), job = host.recv(), host.recv_bytes()
    attempt(pickle.loads, job)  # so that its modules are imported once, and not by every slot
    threads = os.environ["OMP_NUM_THREADS"] if setting.users_code else "1"
    fork_safe = not setting.users_code or _threads_and_files() == before
    workers = ProcessWorkers(slots, launcher(shared, threads, fork_safe), memory)
    _obey(workers, key, time_limit, job)
    _serve(workers, host)
