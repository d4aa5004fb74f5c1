"""Which worker gets a job, and what becomes of the job when that worker is lost."""

import asyncio
import math
import time
from collections import Counter
from dataclasses import dataclass
from functools import partial

from fitsmith.runtime.cluster.roster import Listener, Member, Roster
from fitsmith.runtime.interface import Outcome

_MAX_LOSSES = 3  # of workers under one job, before that job counts as crashed
_SHUTDOWN_SECONDS = 0.5  # for a host that is shutting down to leave the cluster
_RESTART_SECONDS = 10  # for a nanny to restart a worker
_ROUND_TRIP_SECONDS = 0.15  # from a job's end to the start of the next, on a busy cluster


@dataclass
class _ClusterJob:
    pickled: bytes
    time_limit: float | None
    listener: Listener | None
    losses: int = 0
    crashed: bool = False

    @property
    def suspect(self) -> bool:
        """Whether so many workers were lost under this job that it may be killing them."""
        return self.losses == _MAX_LOSSES - 1


class Dispatcher:
    """Pins each job to one worker, as Dask's own retries would let one job kill four."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster
        self._busy: Counter[Member] = Counter()
        self._with_suspect: set[Member] = set()
        self._usual_seconds = math.inf

    @property
    def capacity(self) -> int:
        """How many jobs the workers can hold. Any thread may ask."""
        return sum(map(self._capacity_of, self._roster.members.copy().values()))

    async def run(
        self, pickled: bytes, time_limit: float | None, listener: Listener | None
    ) -> Outcome:
        job, started = _ClusterJob(pickled, time_limit, listener), time.perf_counter()
        while True:
            member = await self._roster.until(partial(self._place_for, job))
            outcome = await self._run_on(member, job)
            if outcome is None:
                job.losses += 1
                if job.losses == _MAX_LOSSES or (job.suspect and not await self._worker_to_spare()):
                    cause = f"{job.losses} Dask workers were lost while it ran"
                    outcome = Outcome.of_crash(cause, time.perf_counter() - started)
                    outcome.worker, outcome.dask_worker = member.first_slot, member.address
                    return outcome
            elif outcome.crashed and not job.crashed:
                # A host that is shutting down may end the job's process before the Dask worker.
                job.crashed = True
                await asyncio.sleep(_SHUTDOWN_SECONDS)
            else:
                usual = outcome.seconds if math.isinf(self._usual_seconds) else self._usual_seconds
                self._usual_seconds = 0.9 * usual + 0.1 * outcome.seconds
                return outcome

    def _capacity_of(self, member: Member) -> int:
        """Short jobs queue at a large worker, so that its threads need not wait for the next."""
        queued = _ROUND_TRIP_SECONDS / max(self._usual_seconds, 4 * _ROUND_TRIP_SECONDS)
        return int(member.threads * (1 + queued))

    def _place_for(self, job: _ClusterJob) -> Member | None:
        """The least busy worker. Suspects are kept apart, so that none takes another's blame."""
        free = [
            member
            for member in self._roster.members.values()
            if member.ready
            and self._busy[member] < self._capacity_of(member)
            and not (job.suspect and member in self._with_suspect)
        ]
        return min(free, key=lambda member: self._busy[member] / member.threads, default=None)

    async def _run_on(self, member: Member, job: _ClusterJob) -> Outcome | None:
        self._busy[member] += 1
        if job.suspect:
            self._with_suspect.add(member)
        try:
            return await self._roster.run(member, job.pickled, job.time_limit, job.listener)
        finally:
            self._busy[member] -= 1
            if job.suspect:
                self._with_suspect.remove(member)
            self._roster.notify()

    async def _worker_to_spare(self) -> bool:
        """A suspect never gets the cluster's last worker, but a nanny may soon restart another."""
        members = self._roster.members
        try:
            async with asyncio.timeout(_RESTART_SECONDS):
                return await self._roster.until(lambda: sum(m.ready for m in members.values()) > 1)
        except TimeoutError:
            return False
