"""For `dask worker --preload`: import the learners as the worker starts, so that no fit waits."""

from typing import Any

from fitsmith.runtime.cluster.fork_server import warm_up
from fitsmith.runtime.launch import may_fork


def dask_setup(worker: Any) -> None:
    if may_fork():
        warm_up(["fitsmith.tabular.ready", "fitsmith.pipelines.estimators"])
