"""Reaching a scheduler, always through a client of our own.

A user's client is only asked where its scheduler is. Whatever a search puts on the cluster belongs
to our client, so the scheduler drops it when that goes, however the search ends.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from fitsmith.runtime.cluster.address import address_of
from fitsmith.runtime.extras import needs_extra
from fitsmith.runtime.interface import ClusterError

with needs_extra("dask", "A scheduler"):
    from distributed import Client

POLL_SECONDS = 0.25  # between requests for the scheduler's list of workers
_CONNECT_SECONDS = 5
_FIRST_WORKER_SECONDS = 5
_SILENCE_SECONDS = 30  # without an answer, before the scheduler counts as lost


def checked_address(scheduler: Any) -> str:
    if address := address_of(scheduler):
        return address
    if isinstance(scheduler, Client):
        raise ClusterError("The Dask client is closed.")
    raise ValueError(
        "scheduler must be a Dask client, a Dask cluster or an address such as "
        f"'tcp://10.0.0.1:8786'; got {scheduler!r}"
    )


@asynccontextmanager
async def connected(scheduler: Any) -> AsyncIterator[Client]:
    address, security = checked_address(scheduler), getattr(scheduler, "security", None)
    client = Client(
        address,
        security=security,
        timeout=_CONNECT_SECONDS,
        name="fitsmith",
        asynchronous=True,
        set_as_default=False,
    )
    try:
        try:
            # Dask's own limit leaves out the handshake, which a frozen scheduler never answers.
            await asyncio.wait_for(client, _CONNECT_SECONDS + 0.5)
        except Exception as error:
            cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
            raise ClusterError(f"Cannot reach a Dask scheduler at {address} ({cause}).") from error
        yield client
    finally:
        await client.close()


async def threads_by_worker(client: Client, address: str) -> dict[str, int]:
    """The workers that the scheduler has now."""
    if client.status == "running":
        # The request itself would go on trying to reconnect, long after the client knows better.
        request = asyncio.ensure_future(client.nthreads())
        try:
            for _ in range(int(_SILENCE_SECONDS / POLL_SECONDS)):
                await asyncio.wait([request], timeout=POLL_SECONDS)
                if request.done() or client.status != "running":
                    break
        finally:
            unanswered = request.cancel()
        if not unanswered and not request.exception():
            return request.result()
    raise ClusterError(f"Lost the connection to the Dask scheduler at {address}.")


async def first_workers(client: Client, address: str) -> dict[str, int]:
    give_up = time.perf_counter() + _FIRST_WORKER_SECONDS
    while not (threads := await threads_by_worker(client, address)):
        if time.perf_counter() > give_up:
            raise ClusterError(
                f"The Dask scheduler at {address} has no workers. Start some with `dask worker "
                f"{address}`, or call client.wait_for_workers(1) if they are on their way."
            )
        await asyncio.sleep(POLL_SECONDS)
    return threads


def count_threads(scheduler: Any) -> int:
    async def count() -> int:
        async with connected(scheduler) as client:
            return sum((await first_workers(client, checked_address(scheduler))).values())

    with ThreadPoolExecutor(1) as thread:  # in a notebook, this thread's event loop is taken
        return thread.submit(asyncio.run, count()).result()
