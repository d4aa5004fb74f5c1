"""A Dask cluster behind the `Workers` interface."""

import asyncio
import math
import pickle
import threading
import warnings
from collections.abc import Hashable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

from fitsmith.runtime.cluster.connection import checked_address, connected
from fitsmith.runtime.cluster.dispatch import Dispatcher
from fitsmith.runtime.cluster.relay import Setting
from fitsmith.runtime.cluster.roster import Roster
from fitsmith.runtime.interface import Outcome, Work, Workers, attempt
from fitsmith.runtime.pickling import dumps, dumps_shared

_CLOSING_SECONDS = 0.2  # it then carries on in the background, so that budgets are kept


class ClusterWorkers(Workers):
    """All talk with the cluster is in a thread of its own, so no call here waits on the network."""

    def __init__(self, scheduler: Any, shared: Any, users_code: bool) -> None:
        sent = checked_address(scheduler), dumps(Setting.here(users_code)), dumps_shared(shared)
        self._jobs: dict[Future[Outcome], Hashable] = {}
        self._opened: Future[Any] = Future()
        self._failure: Future[Any] = Future()
        self._closed: Future[None] = Future()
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
        self._take_stock()

    def _start(self, key: Hashable, work: Work, time_limit: float | None) -> None:
        job = self._dispatcher.run(dumps(work), time_limit)
        self._jobs[asyncio.run_coroutine_threadsafe(job, self._loop)] = key

    def collect(self, timeout: float | None = None) -> list[Outcome]:
        if self._jobs:
            timeout = None if timeout == math.inf else timeout
            wait([*self._jobs, self._failure], timeout, FIRST_COMPLETED)
        while self._roster.ever_ready and self._roster.refusals:  # until then, they may be fatal
            warnings.warn(f"{self._roster.refusals.pop(0)} It gets no jobs.", stacklevel=2)
        done = [job for job in self._jobs if job.done()]
        if self._jobs and not done and self._failure.done():
            raise self._failure.result()
        outcomes = [_unpickled(job.result(), self._jobs.pop(job)) for job in done]
        self._take_stock()
        return outcomes

    def cancel(self, key: Hashable) -> None:
        for job in [job for job, its_key in self._jobs.items() if its_key == key]:
            job.cancel()
            del self._jobs[job]
        self._take_stock()

    def close(self) -> None:
        self._jobs.clear()
        if not self._closed.done():
            self._closed.set_result(None)
            self._thread.join(_CLOSING_SECONDS)

    def _take_stock(self) -> None:
        """A job always has a slot to wait in, so callers need no case for a shrunken cluster."""
        self.slots = max(1, self._dispatcher.capacity, len(self._jobs))

    async def _serve(self, scheduler: Any, address: str, setting: bytes, shared: bytes) -> None:
        async def follow() -> None:
            try:
                client = await stack.enter_async_context(connected(scheduler))
                self._roster = Roster(client, address, setting, shared)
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
