"""A process beside a Dask worker that keeps the learners imported, and forks each search's relay.

Importing them takes seconds, which only a worker's first fit then pays. It never sees any data.
"""

import os
import signal
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module, invalidate_caches
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import NoReturn

from fitsmith.runtime.child import attach
from fitsmith.runtime.cluster import relay
from fitsmith.runtime.launch import Child, fork_without_collecting, pipe, spawn

_sending = threading.Lock()  # several Dask workers may share a process


@cache
def _server() -> Child:
    return spawn(__name__, threads="1")


def _request(modules: Sequence[str], *ends: Connection) -> None:
    with _sending:
        if (server := _server()).jobs.poll():  # it never answers, so it has died
            server.wait()
            _server.cache_clear()
            server = _server()
        server.jobs.send((modules, len(ends)))
        for end in ends:
            with end:
                reduction.send_handle(server.jobs, end.fileno(), server.pid)


def warm_up(modules: Sequence[str]) -> None:
    """Start importing, without waiting for it."""
    _request(modules)


def fork_relay(modules: Sequence[str]) -> tuple[Connection, Connection]:
    """The connection to a relay that has these modules, and its lifeline, whose closing ends it."""
    (jobs, their_jobs), (lifeline, their_lifeline) = pipe(), pipe()
    _request(modules, their_jobs, their_lifeline)
    return jobs, lifeline


def main(requests_handle: int, lifeline_handle: int) -> None:
    requests, lifeline = Connection(requests_handle), Connection(lifeline_handle)
    attach(requests, lifeline)
    with suppress(EOFError):
        while True:
            modules, count = requests.recv()
            handles = [reduction.recv_handle(requests) for _ in range(count)]
            for name in modules:
                with suppress(Exception):  # the relay meets it again, and can report it
                    import_module(name)
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no relay is left as a zombie
            if handles and fork_without_collecting() == 0:
                lifeline.close()
                _become_relay(handles)
            for handle in handles:
                os.close(handle)


def _become_relay(handles: list[int]) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        invalidate_caches()  # of files that were uploaded since
        relay.main(*handles)
    finally:
        os._exit(1)
