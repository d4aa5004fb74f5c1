"""The tasks that a Dask worker runs. They only pass bytes on, so no job can hang or crash it.

They are coroutines, which fill the worker's slots as threads would, at less cost.
"""

import asyncio
import math
import os
import pickle
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Any

from distributed import get_worker

from fitsmith.runtime.child import kill_group
from fitsmith.runtime.cluster.fork_server import fork_relay
from fitsmith.runtime.cluster.relay import Environment, Setup
from fitsmith.runtime.interface import Outcome
from fitsmith.runtime.launch import may_fork, spawn

_TICK = 0.05  # seconds between looks at which jobs are still wanted
_LONGEST_POLL = 10.0  # frees the connection that waits on a job which never started
_hosts: dict[str, "_Host"] = {}


async def start(lease: str, environment: bytes, shared: bytes) -> str | None:
    """Start a relay, which lives as long as this task's result. Gives any error in loading."""
    worker = get_worker()
    wanted: Environment = pickle.loads(environment)
    memory = worker.memory_manager.memory_limit or math.inf
    setup = Setup(wanted, worker.state.nthreads, memory, list(sys.path), dict(os.environ))
    if (loaded := await _Host(worker, lease, wanted.modules).ask(lease, setup, shared)) is None:
        raise ChildProcessError("its process died while loading the work")
    return loaded.error


async def run(lease: str, key: str, job: bytes, time_limit: float | None) -> Outcome | None:
    """None if the relay is gone, or if this task is no longer wanted."""
    host = _hosts.get(lease)
    return await host.ask(key, time_limit, job) if host else None


async def next_report(lease: str, key: str, stop: bool | None) -> bytes | None:
    """Answer a job's last report and wait for its next. Not being a task, it needs no slot.

    Gives None if there is none yet, and empty bytes once the job has ended.
    """
    host = _hosts.get(lease)
    return await host.next_report(key, stop) if host else b""


class _Host:
    """One search's relay, as the tasks of a Dask worker see it."""

    def __init__(self, worker: Any, lease: str, modules: Sequence[str]) -> None:
        self._worker, self._lease, self._spawned = worker, lease, None
        if modules and may_fork():
            self._relay, self._lifeline = fork_relay(modules)
        else:
            self._spawned = spawn("fitsmith.runtime.cluster.relay", threads="1")
            self._relay, self._lifeline = self._spawned.jobs, self._spawned.lifeline
        self._sending = threading.Lock()
        self._waiting: dict[str, Future[Outcome | None]] = {}
        self._reports: dict[str, Future[bytes]] = {}
        _hosts[lease] = self
        threading.Thread(target=self._listen, name="fitsmith", daemon=True).start()

    async def ask(self, key: str, details: Any, pickled: bytes) -> Outcome | None:
        reply = self._waiting[key] = Future()
        try:
            await asyncio.to_thread(self._send, key, details, pickled)
            if (outcome := await asyncio.wrap_future(reply)) is None:
                # An empty job stops this one, before Dask can give its slot to another.
                await asyncio.to_thread(self._send, key, None, b"")
            return outcome
        except OSError:
            return None
        finally:
            del self._waiting[key]
            if (report := self._reports.pop(key, None)) and not report.done():
                report.set_result(b"")

    async def next_report(self, key: str, stop: bool | None) -> bytes | None:
        report = self._reports.setdefault(key, Future())
        if stop is not None:
            await asyncio.to_thread(self._send, key, stop, b"")
        await asyncio.wait([asyncio.wrap_future(report)], timeout=_LONGEST_POLL)
        if not report.done():
            return None
        self._reports.pop(key, None)
        return report.result()

    def _send(self, key: str, details: Any, pickled: bytes) -> None:
        with self._sending:
            self._relay.send((key, details))
            self._relay.send_bytes(pickled)

    def _listen(self) -> None:
        try:
            with suppress(EOFError, OSError):
                while self._wanted(self._lease):
                    if self._relay.poll(_TICK):
                        self._deliver(self._relay.recv())
                    for key in list(self._waiting):
                        if not self._wanted(key):
                            self._wake(key, None)
        finally:
            self._end()

    def _deliver(self, message: Outcome | tuple[str, bytes]) -> None:
        if isinstance(message, Outcome):
            self._wake(message.key, message)
        else:
            key, progress = message
            with suppress(InvalidStateError):  # the job was cancelled as it reported
                self._reports.setdefault(key, Future()).set_result(progress)

    def _wanted(self, key: str) -> bool:
        """Dask never stops a running task, but marks it when its client lets go or dies."""
        task = self._worker.state.tasks.get(key)
        closing = self._worker.status.name in ("closing", "closed", "failed")
        return task is not None and task.state in ("executing", "memory") and not closing

    def _wake(self, key: str, outcome: Outcome | None) -> None:
        with suppress(KeyError, InvalidStateError):  # it has had an answer
            self._waiting[key].set_result(outcome)

    def _end(self) -> None:
        del _hosts[self._lease]
        if self._spawned:
            kill_group(self._spawned.pid)
        self._lifeline.close()  # the relay dies with it, and its workers with the relay
        with self._sending:
            self._relay.close()
        for key in list(self._waiting):
            self._wake(key, None)
        if self._spawned:
            self._spawned.wait()
