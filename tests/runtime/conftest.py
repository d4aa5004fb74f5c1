import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest
from distributed import Client

from fitsmith.runtime import open_workers

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def eventually(condition):
    deadline = time.perf_counter() + 60
    while not condition() and time.perf_counter() < deadline:
        time.sleep(0.02)
    return condition()


class Cluster:
    """A `dask scheduler`, and `dask worker` processes that no nanny restarts."""

    def __init__(self, folder):
        self.folder, self.workers = folder, []
        file, shadow = folder / "scheduler.json", folder / "shadow"
        shadow.mkdir()
        (shadow / "fitsmith.py").write_text("raise ImportError('the scheduler needs no fitsmith')")
        options = ["--port", "0", "--scheduler-file", file]
        self.scheduler = self._dask("scheduler", *options, PYTHONPATH=str(shadow))
        assert eventually(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = Client(self.address, set_as_default=False)

    def add_workers(self, count=1, threads=1, options=(), **environment):
        options = [*options, "--no-nanny", "--nthreads", str(threads), "--memory-limit", "0"]
        added = [self._dask("worker", self.address, *options, **environment) for _ in range(count)]
        self.workers += added
        self._settle()
        return added

    def keep_workers(self, count):
        for worker in self.workers[count:]:
            worker.kill()
            worker.wait()
        del self.workers[count:]
        self._settle()

    def processes(self):
        """All that the workers have started, but for the fork servers, which are meant to stay."""
        with suppress(psutil.NoSuchProcess):
            servers, workers = self.fork_servers(), [psutil.Process(w.pid) for w in self.workers]
            return [p for w in workers for p in w.children(recursive=True) if p not in servers]

    def fork_servers(self):
        children = [p for w in self.workers for p in psutil.Process(w.pid).children()]
        return [p for p in children if "fork_server" in " ".join(p.cmdline())]

    def is_clean(self):
        held = self.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        return held == 0 and self.processes() == []

    def close(self):
        self.client.close()
        for process in [*self.workers, self.scheduler]:
            process.kill()
            process.wait()

    def _settle(self):
        def all_listed():
            return len(self.client.nthreads()) == sum(w.poll() is None for w in self.workers)

        assert eventually(all_listed)

    def _dask(self, *arguments, **environment):
        environment |= {"DASK_TEMPORARY_DIRECTORY": str(self.folder), "OMP_NUM_THREADS": "1"}
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(
                [sys.executable, "-m", "dask", *arguments, *LOOPBACK],
                cwd=self.folder,
                env=os.environ | environment,
                stdout=log,
                stderr=log,
            )


@pytest.fixture
def soon():
    """Waits for a condition, and says whether it came true."""
    return eventually


@pytest.fixture(scope="session")
def lasting_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        cluster.add_workers(threads=2)
        yield cluster
    finally:
        cluster.close()


@pytest.fixture
def cluster(lasting_cluster):
    """One worker with two threads. Every test must leave it free of tasks, data and processes."""
    yield lasting_cluster
    lasting_cluster.keep_workers(1)
    assert eventually(lasting_cluster.is_clean)


@pytest.fixture(params=["fork", "spawn", "cluster"])
def open_anywhere(request, monkeypatch):
    """`open_workers`, for what every kind of worker promises."""
    if request.param == "cluster":
        return partial(open_workers, scheduler=request.getfixturevalue("cluster").address)
    if request.param == "inline":
        return partial(open_workers, inline=True)
    monkeypatch.setenv("FITSMITH_START_METHOD", request.param)
    return open_workers


@pytest.fixture
def empty_cluster(tmp_path):
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()
