"""The Dask workers that a search can use: checked, given the data once, and followed."""

import asyncio
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, TypeVar
from uuid import uuid4

from fitsmith.runtime.cluster.connection import (
    POLL_SECONDS,
    Client,
    first_workers,
    threads_by_worker,
)
from fitsmith.runtime.interface import ClusterError, Outcome
from fitsmith.version import __version__

_CHECK_SECONDS = 1  # the search starts without workers that are slower to answer
_EMPTY_SECONDS = 20  # without a worker, before the cluster counts as lost
_MAX_SETUP_FAILURES = 3  # in a row, before a worker is refused
_RELEASE_SECONDS = 0.03  # Dask spaces its messages, so this one would delay the slot's next job

T = TypeVar("T")
Listener = Callable[[bytes], Awaitable[bool]]
"""Takes a job's pickled progress to its pruner, and brings back whether the job should stop."""


def _by_value() -> Callable[..., Any]:
    """A nested function is pickled whole, so the scheduler's host needs no fitsmith."""

    async def on_host(name: str, *args: Any) -> Any:
        return await resolve_name(f"fitsmith.runtime.cluster.host:{name}")(*args)

    return on_host


@dataclass(eq=False)
class Member:
    address: str
    threads: int
    first_slot: int
    lease: str = field(default_factory=lambda: f"fitsmith-lease-{uuid4().hex}")
    """The key of a task on the worker, which serves this search for as long as Dask keeps it."""
    checked: bool = False
    ready: bool = False
    gone: asyncio.Future[None] = field(default_factory=asyncio.Future)


class Roster:
    """Other threads may copy `members`, read `ever_ready` and take from `refusals`."""

    def __init__(self, client: Client, address: str, environment: bytes, shared: bytes) -> None:
        self.members: dict[str, Member] = {}
        self.ever_ready = False
        self.refusals: list[str] = []
        self._client, self._address, self._environment, self._shared = (
            client,
            address,
            environment,
            shared,
        )
        self._refused: dict[str, str] = {}
        self._setup_failures: Counter[str] = Counter()
        self._first_slots: dict[str, int] = {}
        self._numbered = 0
        self._changed = asyncio.Event()
        self._tasks: dict[Member, asyncio.Task[None]] = {}
        self._upload: asyncio.Future[Any] | None = None

    async def close(self) -> None:
        for member in list(self.members.values()):
            self._drop(member)
        if self._upload:  # data that arrived after its client had left would never be dropped
            await asyncio.wait([self._upload])

    async def open(self) -> None:
        self._update(await first_workers(self._client, self._address))
        with suppress(TimeoutError):
            async with asyncio.timeout(_CHECK_SECONDS):
                await self.until(lambda: all(m.checked for m in self.members.values()))
        if self.refusals:
            raise ClusterError(self.refusals[0])

    async def follow(self) -> None:
        """Keep up with workers as they come and go. It ends only by raising `ClusterError`."""
        last_had_workers = time.perf_counter()
        while True:
            await asyncio.sleep(POLL_SECONDS)
            self._update(await threads_by_worker(self._client, self._address))
            if self.members:
                last_had_workers = time.perf_counter()
            elif self._refused and not self.ever_ready:
                raise ClusterError(next(iter(self._refused.values())))
            elif time.perf_counter() > last_had_workers + _EMPTY_SECONDS:
                raise ClusterError(
                    f"The Dask scheduler at {self._address} has had no usable worker for "
                    f"{_EMPTY_SECONDS} seconds."
                )

    async def until(self, find: Callable[[], T | None]) -> T:
        """Try `find` after each `notify`, until it finds something."""
        while not (found := find()):
            await self._changed.wait()
        return found

    def notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def run(
        self, member: Member, job: bytes, time_limit: float | None, listener: Listener | None
    ) -> Outcome | None:
        """None if the worker was lost first. Cancelling this releases the task, which stops it."""
        key = f"fitsmith-job-{uuid4().hex}"
        with (
            suppress(Exception),  # Dask's and never the job's, whose errors are outcomes
            self._task(member, key, "run", member.lease, key, job, time_limit) as task,
            ExitStack() as stack,
        ):
            if listener:
                stack.callback(asyncio.create_task(self._listen(member, key, listener)).cancel)
            if outcome := await self._result(member, task):
                outcome.worker += member.first_slot
                outcome.dask_worker = member.address
                return outcome
        self._drop(member)
        return None

    async def _listen(self, member: Member, key: str, listener: Listener) -> None:
        stop = None
        try:
            while True:
                call = _by_value(), "next_report", member.lease, key, stop
                asked = _in_background(self._client.run(*call, workers=[member.address]))
                if (report := (await asyncio.shield(asked))[member.address]) == b"":
                    return
                stop = await listener(report) if report else None
        except Exception:  # unanswered, the job would wait for ever, so it is run again
            self._drop(member)

    def _update(self, threads: dict[str, int]) -> None:
        for member in [m for m in self.members.values() if m.address not in threads]:
            self._drop(member)
        for address, count in threads.items():
            if address not in self.members and address not in self._refused:
                if address not in self._first_slots:
                    self._first_slots[address] = self._numbered
                    self._numbered += count
                member = self.members[address] = Member(address, count, self._first_slots[address])
                self._tasks[member] = asyncio.create_task(self._run_member(member))

    def _drop(self, member: Member) -> None:
        """If the scheduler still lists its worker, the next poll adds that as a new member."""
        if not member.gone.done():
            del self.members[member.address]
            member.gone.set_result(None)
            self._tasks.pop(member).cancel()
            self.notify()

    async def _run_member(self, member: Member) -> None:
        """Checks a worker and keeps it ready, until it leaves or is refused."""
        try:
            fault = await self._check(member) or await self._serve(member)
        except Exception as error:
            self._setup_failures[member.address] += 1
            gives_up = self._setup_failures[member.address] >= _MAX_SETUP_FAILURES
            fault = f"could not be set up ({Outcome.of_exception(error).error})." * gives_up
        if fault:
            self._refused[member.address] = f"The Dask worker at {member.address} {fault}"
            self.refusals.append(self._refused[member.address])
        self._drop(member)

    async def _check(self, member: Member) -> str | None:
        """What is wrong with its software. The probe is Python's own, so any version can run it."""
        names = "fitsmith:__version__", "sys:hexversion"
        probes = (self._client.run(resolve_name, n, workers=[member.address]) for n in names)
        try:
            version, python = (found[member.address] for found in await asyncio.gather(*probes))
        except (ImportError, AttributeError) as error:
            return f"cannot import fitsmith ({error}). Install fitsmith {__version__} there."
        theirs, ours = _software(version, python), _software(__version__, sys.hexversion)
        if theirs != ours:
            return f"has {theirs}, and needs the same as here: {ours}."
        member.checked = True
        self.notify()
        return None

    async def _serve(self, member: Member) -> str:
        """Give it the data and hold its lease. Returns only if it cannot load the data."""
        data = await self._data(member)
        with self._task(
            member, member.lease, "start", member.lease, self._environment, data
        ) as lease:
            if not (error := await self._result(member, lease)):
                member.ready = self.ever_ready = True
                self._setup_failures[member.address] = 0
                self.notify()
                await asyncio.Future()
        return f"cannot load the work ({error}). It needs every module that the work uses."

    async def _data(self, member: Member) -> Any:
        """It is uploaded once and copied between workers, and again only if every copy is lost."""
        upload = self._upload
        if not upload or (
            upload.done() and (upload.exception() or upload.result().status != "finished")
        ):
            scatter = self._client.scatter(self._shared, [member.address], hash=False, direct=False)
            upload = self._upload = asyncio.ensure_future(scatter)
        return await asyncio.shield(upload)

    @contextmanager
    def _task(self, member: Member, key: str, *call: Any) -> Iterator[Any]:
        task = self._client.submit(_by_value(), *call, key=key, workers=[member.address])
        try:
            yield task
        finally:
            if task.done():
                asyncio.get_running_loop().call_later(_RELEASE_SECONDS, task.release)
            else:
                task.release()

    async def _result(self, member: Member, task: Any) -> Any:
        # Never cancelled: Dask fetches several results in one request, and would lose them all.
        result = _in_background(task.result())
        await asyncio.wait([result, member.gone], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise ConnectionError("the worker has left")
        return result.result()


def _in_background(request: Awaitable[T]) -> asyncio.Future[T]:
    """If nobody waits for it any longer, its error is not logged."""
    future = asyncio.ensure_future(request)
    future.add_done_callback(lambda done: done.cancelled() or done.exception())
    return future


def _software(version: str, python: int) -> str:
    return f"fitsmith {version} on Python {python >> 24}.{python >> 16 & 0xFF}"
