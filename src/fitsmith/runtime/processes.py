"""Long-lived worker processes on this machine, each killed and replaced when it must be."""

import math
import pickle
import selectors
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection

from fitsmith.runtime import clock
from fitsmith.runtime.child import REPORT, STOP, kill_group
from fitsmith.runtime.interface import (
    TIMED_OUT,
    Outcome,
    Pruner,
    Work,
    Workers,
    attempt,
    describe_exit,
)
from fitsmith.runtime.launch import Child
from fitsmith.runtime.memory import OUT_OF_MEMORY, greediest
from fitsmith.runtime.pickling import dumps

_LONGEST_WAIT = 3600.0  # the system call takes no infinity
_MEMORY_TICK = 0.05  # a job can fill some hundreds of megabytes in this time


def wait_to_read(pipes: list[Connection], timeout: float | None) -> list[Connection]:
    """Before Python 3.13, `multiprocessing.connection.wait` takes at most 63 on Windows."""
    with selectors.DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, selectors.EVENT_READ, pipe)
        return [key.data for key, _ in selector.select(timeout)]


@dataclass
class _RunningJob:
    key: Hashable
    time_limit: float
    unsent: bytes | None  # held back while the worker starts, so that sending never blocks
    started: float
    pruner: Pruner | None
    paused: float | None = None  # since when it has waited for its pruner
    ready_by: float = math.inf  # by the real clock, after which its new worker counts as hung

    @property
    def seconds_left(self) -> float:
        if self.unsent:
            return self.ready_by - time.perf_counter()
        return self.started + self.time_limit - clock.now() if self.paused is None else math.inf


class ProcessWorkers(Workers):
    """A slot's process starts with its first job."""

    def __init__(self, slots: int, launch: Callable[[], Child], memory: float = math.inf) -> None:
        self.slots, self._memory = slots, memory
        self._launch, self._memory_checked = launch, 0.0
        self._children: dict[int, Child] = {}
        self._jobs: dict[int, _RunningJob] = {}

    @property
    def pipes(self) -> list[Connection]:
        """Those of the busy slots, for a caller that waits on others too. Only `collect` reads."""
        return [self._children[slot].jobs for slot in self._jobs]

    def _start(
        self, key: Hashable, work: Work, time_limit: float | None, pruner: Pruner | None
    ) -> None:
        limit = math.inf if time_limit is None else time_limit
        job = _RunningJob(key, limit, dumps(work), clock.now(), pruner)
        free = (slot for slot in [*self._children, *range(self.slots)] if slot not in self._jobs)
        slot = next(free)  # a warm worker if there is one
        if slot in self._children and self._children[slot].jobs.poll():
            self._kill(slot)  # it died while idle
        if slot in self._children:
            self._send(slot, job)
        else:
            child = self._children[slot] = self._launch()
            job.ready_by = time.perf_counter() + child.seconds_to_start(limit)
        self._jobs[slot] = job

    def collect(self, timeout: float | None = None) -> list[Outcome]:
        give_up = math.inf if timeout is None else time.perf_counter() + timeout
        outcomes: list[Outcome] = []
        while self._jobs:
            to_deadline = min(job.seconds_left for job in self._jobs.values())
            longest = _LONGEST_WAIT if math.isinf(self._memory) else _MEMORY_TICK
            wait = min(to_deadline, give_up - time.perf_counter(), longest)
            readable = wait_to_read(self.pipes, max(0.0, wait))
            late = [slot for slot, job in self._jobs.items() if job.seconds_left <= 0]
            largest, now = self._over_memory(), clock.now()
            for slot, job in list(self._jobs.items()):
                outcome = None
                if self._children[slot].jobs in readable:
                    outcome = self._receive(slot, job)
                elif slot in late or slot == largest:
                    self._kill(slot)
                    error = OUT_OF_MEMORY if slot == largest else TIMED_OUT
                    outcome = Outcome(error=error, seconds=now - job.started)
                if outcome:
                    outcome.key, outcome.worker = job.key, slot
                    outcomes.append(outcome)
                    del self._jobs[slot]
            if outcomes or time.perf_counter() >= give_up:
                break
        return outcomes

    def cancel(self, key: Hashable) -> None:
        for slot, job in list(self._jobs.items()):
            if job.key == key:
                self._kill(slot)
                del self._jobs[slot]

    def resume(self, key: Hashable, stop: bool) -> None:
        """Answer a job's report. The time that it has waited does not count towards its limit."""
        for slot, job in self._jobs.items():
            if job.key == key and job.paused is not None:
                job.time_limit += clock.now() - job.paused
                job.paused = None
                with suppress(OSError):  # a dead worker shows when its answer is read
                    self._children[slot].jobs.send_bytes(STOP if stop else b"")

    def _pass_on(self, key: Hashable, pruner: Pruner | None, progress: bytes) -> None:
        self.resume(key, bool(pruner and pruner(pickle.loads(progress))))

    def close(self) -> None:
        self._jobs.clear()
        self._kill(*self._children)

    def _over_memory(self) -> int | None:
        """The slot to kill so that the rest fit in memory. An idle one is killed here."""
        if math.isinf(self._memory) or time.perf_counter() < self._memory_checked + _MEMORY_TICK:
            return None
        slots = {child.pid: slot for slot, child in self._children.items()}
        slot = slots.get(greediest(list(slots), self._memory) or 0)
        self._memory_checked = time.perf_counter()
        if slot is not None and slot not in self._jobs:
            self._kill(slot)
        return slot

    def _send(self, slot: int, job: _RunningJob) -> None:
        with suppress(OSError):  # a dead worker shows when its answer is read
            self._children[slot].jobs.send_bytes(job.unsent or b"")
        job.unsent, job.started = None, clock.now()

    def _receive(self, slot: int, job: _RunningJob) -> Outcome | None:
        try:
            message = self._children[slot].jobs.recv_bytes()
        except (EOFError, OSError):
            (code,) = self._kill(slot)
            return Outcome.of_crash(describe_exit(code), clock.now() - job.started)
        if job.unsent:  # the worker's first message says that it is ready
            self._send(slot, job)
            return None
        if message.startswith(REPORT):
            job.paused = clock.now()
            self._pass_on(job.key, job.pruner, message[len(REPORT) :])
            return None
        loaded = attempt(pickle.loads, message)
        return loaded if loaded.error else loaded.value

    def _kill(self, *slots: int) -> list[int]:
        """Kill workers, all before waiting for any, and give their exit codes."""
        children = [self._children.pop(slot) for slot in slots if slot in self._children]
        for child in children:
            kill_group(child.pid)
            child.jobs.close()
            child.lifeline.close()
        return [child.wait() for child in children]
