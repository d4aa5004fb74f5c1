"""The budget's clock, local and Dask workers, and the one loop that every search runs on."""

import math
import operator
import os
from collections.abc import Sequence
from typing import Any

from fitsmith.runtime.inline import InlineWorkers
from fitsmith.runtime.interface import TIMED_OUT, ClusterError, Outcome, Pruner, Workers
from fitsmith.runtime.launch import launcher
from fitsmith.runtime.processes import ProcessWorkers

__all__ = [
    "TIMED_OUT",
    "ClusterError",
    "Outcome",
    "Pruner",
    "Workers",
    "count_slots",
    "open_workers",
]


def count_slots(n_jobs: int | None, scheduler: Any = None) -> int:
    """`n_jobs` as scikit-learn reads it: None is 1, -1 every usable core, -2 all but one.

    With a `scheduler`, it is instead the threads that its Dask workers have now.
    """
    if scheduler is not None:
        from fitsmith.runtime.cluster.connection import count_threads

        return count_threads(scheduler)
    if n_jobs is None:
        return 1
    if not hasattr(n_jobs, "__index__") or n_jobs == 0:
        raise ValueError(f"n_jobs must be a positive integer, or -1 for all cores; got {n_jobs!r}")
    if n_jobs > 0:
        return operator.index(n_jobs)
    from joblib import cpu_count  # knows of affinity and container quotas

    return max(1, cpu_count() + 1 + operator.index(n_jobs))


def open_workers(
    n_jobs: int | None,
    shared: Any,
    *,
    inline: bool = False,
    users_code: bool = False,
    scheduler: Any = None,
    memory: float = math.inf,
    modules: Sequence[str] = (),
) -> Workers:
    """Workers that call `function(shared, *args)`, each with its own copy of `shared`.

    On Linux they are forked and held to one BLAS or OpenMP thread. With `users_code` they divide
    the cores between them, and are fresh interpreters unless `shared` holds only code known to be
    safe in a fork: the thread pools of PyTorch, polars and the like do not survive one. `inline`
    lets a single slot run in this process, where a job cannot be stopped. When this process and
    its workers hold more than `memory` bytes, the job of the largest worker fails.

    With a `scheduler`, each thread of each Dask worker is a slot, and that worker's own memory
    limit applies. `n_jobs`, `inline` and `memory` then play no part. On Linux, the workers keep
    `modules` imported from one search to the next.
    """
    if scheduler is not None:
        from fitsmith.runtime.cluster.facade import ClusterWorkers
        from fitsmith.runtime.cluster.relay import Environment

        return ClusterWorkers(scheduler, shared, Environment.here(users_code, modules))
    slots = count_slots(n_jobs)
    if inline and slots == 1:
        return InlineWorkers(shared)
    threads = "1"
    if users_code:
        threads = os.environ.get("OMP_NUM_THREADS") or str(max(1, count_slots(-1) // slots))
    return ProcessWorkers(slots, launcher(shared, threads, fork_safe=not users_code), memory)
