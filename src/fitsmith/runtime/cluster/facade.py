"""A Dask cluster behind the `Workers` interface."""

import asyncio
import math
import pickle
import threading
import time
import warnings
from collections import deque
from collections.abc import Hashable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial
from typing import Any

from fitsmith.runtime.cluster.connection import checked_address, connected
from fitsmith.runtime.cluster.dispatch import Dispatcher
from fitsmith.runtime.cluster.relay import Environment
from fitsmith.runtime.cluster.roster import Roster
from fitsmith.runtime.interface import Outcome, Pruner, Work, Workers, attempt
from fitsmith.runtime.pickling import dumps, dumps_shared

_CLOSING_SECONDS = 0.2  # it then carries on in the background, so that budgets are kept


class ClusterWorkers(Workers):
    """All talk with the cluster is in a thread of its own, so no call here waits on the network."""

    def __init__(self, scheduler: Any, shared: Any, environment: Environment) -> None:
        sent = checked_address(scheduler), dumps(environment), dumps_shared(shared)
        self._jobs: dict[Future[Outcome], Hashable] = {}
        self._opened: Future[Any] = Future()
        self._failure: Future[Any] = Future()
        self._closed: Future[None] = Future()
        self._reports: deque[tuple[Hashable, Pruner, bytes, Future[bool]]] = deque()
        self._changed = threading.Event()
        self._failure.add_done_callback(lambda _: self._changed.set())
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve(scheduler, *sent)], name="fitsmith", daemon=True
        )
        self._thread.start()
        try:
            wait([self._opened, self._failure], return_when=FIRST_COMPLETED)
            if self._failure.done():
                raise self._failure.result()
        except BaseException:
            self.close()
            raise
        self._update_slots()

    def _start(
        self, key: Hashable, work: Work, time_limit: float | None, pruner: Pruner | None
    ) -> None:
        listener = partial(self._ask_pruner, key, pruner) if pruner else None
        running = self._dispatcher.run(dumps(work), time_limit, listener)
        job = asyncio.run_coroutine_threadsafe(running, self._loop)
        self._jobs[job] = key
        job.add_done_callback(lambda _: self._changed.set())

    def collect(self, timeout: float | None = None) -> list[Outcome]:
        give_up = time.perf_counter() + (math.inf if timeout is None else timeout)
        while self._jobs:
            self._changed.clear()
            self._answer_reports()
            left = give_up - time.perf_counter()
            if left <= 0 or self._failure.done() or any(job.done() for job in self._jobs):
                break
            self._changed.wait(min(left, threading.TIMEOUT_MAX))
        while self._roster.ever_ready and self._roster.refusals:  # until then, they may be fatal
            warnings.warn(f"{self._roster.refusals.pop(0)} It gets no jobs.", stacklevel=2)
        done = [job for job in self._jobs if job.done()]
        if self._jobs and not done and self._failure.done():
            raise self._failure.result()
        outcomes = [_unpickled(job.result(), self._jobs.pop(job)) for job in done]
        self._update_slots()
        return outcomes

    def cancel(self, key: Hashable) -> None:
        for job in [job for job, its_key in self._jobs.items() if its_key == key]:
            job.cancel()
            del self._jobs[job]
        self._update_slots()

    def close(self) -> None:
        self._jobs.clear()
        if not self._closed.done():
            self._closed.set_result(None)
            self._thread.join(_CLOSING_SECONDS)

    async def _ask_pruner(self, key: Hashable, pruner: Pruner, progress: bytes) -> bool:
        """A pruner reads the search's state, so it runs in the search's thread."""
        answer: Future[bool] = Future()
        self._reports.append((key, pruner, progress, answer))
        self._changed.set()
        return await asyncio.wrap_future(answer)

    def _answer_reports(self) -> None:
        while self._reports:
            key, pruner, progress, answer = self._reports.popleft()
            if key in self._jobs.values() and answer.set_running_or_notify_cancel():
                answer.set_result(bool(pruner(pickle.loads(progress))))

    def _update_slots(self) -> None:
        """A job always has a slot to wait in, so callers need no case for a shrunken cluster."""
        self.slots = max(1, self._dispatcher.capacity, len(self._jobs))

    async def _serve(self, scheduler: Any, address: str, environment: bytes, shared: bytes) -> None:
        async def follow() -> None:
            try:
                client = await stack.enter_async_context(connected(scheduler))
                self._roster = Roster(client, address, environment, shared)
                stack.push_async_callback(self._roster.close)
                await self._roster.open()
                self._dispatcher = Dispatcher(self._roster)
                self._opened.set_result(None)
                await self._roster.follow()
            except Exception as error:
                self._failure.set_result(error)

        self._loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            following = asyncio.create_task(follow())
            await asyncio.wrap_future(self._closed)
            following.cancel()
            await asyncio.wait([following])


def _unpickled(sent: Outcome, key: Hashable) -> Outcome:
    """The job's own outcome, which crosses the cluster as bytes inside that of its process."""
    outcome = sent if sent.error else attempt(pickle.loads, sent.value)
    outcome = outcome if outcome.error else outcome.value
    return replace(outcome, key=key, worker=sent.worker, dask_worker=sent.dask_worker)
