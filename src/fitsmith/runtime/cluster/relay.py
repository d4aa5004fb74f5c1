"""The process beside a Dask worker that loads a search's data, once, and runs local workers on it.

It is safe to fork where the Dask worker, with its threads and sockets, is not. So its
slots share one copy of the data, and one that is killed is replaced in milliseconds.
"""

import os
import pickle
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn, Self

import psutil

from fitsmith.runtime.child import answer, attach
from fitsmith.runtime.interface import Outcome, Pruner, attempt
from fitsmith.runtime.launch import Child, launcher
from fitsmith.runtime.processes import ProcessWorkers, wait_to_read

_TICK = 0.05  # seconds between looks at time limits and memory


@dataclass
class Environment:
    """Where the search runs. A host that has the same folders then behaves as that machine does."""

    users_code: bool
    modules: Sequence[str]
    """Those that are worth keeping imported between searches."""
    folder: str
    import_folders: list[str]

    @classmethod
    def here(cls, users_code: bool, modules: Sequence[str]) -> Self:
        installed = sys.prefix, sys.base_prefix
        paths = [Path(entry).absolute() for entry in sys.path]
        own = [str(path) for path in paths if not any(map(path.is_relative_to, installed))]
        return cls(users_code, modules, str(Path.cwd()), own)


@dataclass
class Setup:
    """What a relay takes on from the search, and from its Dask worker as that is now."""

    search: Environment
    slots: int
    memory: float
    path: list[str]
    variables: dict[str, str]

    def adopt(self) -> None:
        os.environ.update(self.variables)
        sys.path[:] = [*map(os.path.abspath, self.path), *self.search.import_folders]
        with suppress(OSError):
            os.chdir(self.search.folder)


class _RelayWorkers(ProcessWorkers):
    """Jobs, their reports and their outcomes pass through here unopened."""

    def __init__(
        self, host: Connection, slots: int, launch: Callable[[], Child], memory: float
    ) -> None:
        super().__init__(slots, launch, memory)
        self._host = host

    def serve(self) -> NoReturn:
        host = self._host
        while True:
            busy = self.pipes
            if host in wait_to_read([host, *busy], _TICK if busy else None):
                key, detail = host.recv()
                self.handle(key, detail, host.recv_bytes())
            for outcome in self.collect(0):
                host.send(outcome)

    def handle(self, key: str, detail: float | bool | None, job: bytes) -> None:
        """A job comes with its time limit. Without a job, it is a pruner's answer or a cancel."""
        if job:
            self._start(key, (answer, (job,), True), detail, None)
        elif detail is None:
            self.cancel(key)
        else:
            self.resume(key, bool(detail))

    def _pass_on(self, key: Hashable, pruner: Pruner | None, progress: bytes) -> None:
        self._host.send((key, progress))


def _threads_and_files() -> tuple[int, int]:
    """A fork would lose the threads that loading started, and share the files that it opened."""
    process = psutil.Process()
    return process.num_threads(), process.num_fds() if psutil.POSIX else 0


def main(jobs_handle: int, lifeline_handle: int) -> None:
    host, lifeline = Connection(jobs_handle), Connection(lifeline_handle)
    attach(host, lifeline)
    lease, setup = host.recv()
    setup.adopt()
    before = _threads_and_files()
    shared = attempt(pickle.loads, host.recv_bytes())
    host.send(Outcome(lease, error=shared.error))
    (key, time_limit), job = host.recv(), host.recv_bytes()
    attempt(pickle.loads, job)  # so that its modules are imported once, and not by every slot
    threads = os.environ["OMP_NUM_THREADS"] if setup.search.users_code else "1"
    fork_safe = not setup.search.users_code or _threads_and_files() == before
    workers = _RelayWorkers(host, setup.slots, launcher(shared, threads, fork_safe), setup.memory)
    workers.handle(key, time_limit, job)
    workers.serve()
