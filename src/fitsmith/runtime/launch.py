"""The two ways to start a worker process.

Neither goes through `multiprocessing.Process`, which re-runs the user's script when it spawns and
refuses to start inside a daemonic process.
"""

import gc
import os
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from threadpoolctl import ThreadpoolController

from fitsmith.runtime.child import flush_output, serve
from fitsmith.runtime.pickling import dumps_shared, uses_only
from fitsmith.runtime.threads import silence_warnings

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
# A fresh interpreter takes seconds to import these, and a fork has them at once.
_FORK_SAFE = {
    "fitsmith",
    "numpy",
    "pandas",
    "pyarrow",
    "scipy",
    "sklearn",
    *sys.stdlib_module_names,
}
# Seconds. A fork is ready in milliseconds, unless it inherited a lock that another thread held.
_QUICKEST_HUNG_FORK, _SLOWEST_FORK = 3.0, 60.0
_SLOWEST_SPAWN = 600.0  # it imports the user's modules, which may load large models
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; from {} import main; "
    "main(int(sys.argv[1]), int(sys.argv[2]))"
)

# A forked copy of the parent's end of a lifeline would keep that worker alive after the parent.
_parent_ends: weakref.WeakSet[Connection] = weakref.WeakSet()


def _close_parent_ends() -> None:
    for end in _parent_ends:
        end.close()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_parent_ends)


def pipe() -> tuple[Connection, Connection]:
    """The parent's end and the child's. Sockets, because Windows can wait on those too."""
    ours, theirs = socket.socketpair()
    for end in ours, theirs:
        end.setblocking(True)  # whatever socket.setdefaulttimeout says
    parent_end = Connection(ours.detach())
    _parent_ends.add(parent_end)
    return parent_end, Connection(theirs.detach())


@dataclass
class Child:
    """A started worker. `wait` reaps it and gives its exit code, negative for a signal."""

    pid: int
    jobs: Connection
    lifeline: Connection
    wait: Callable[[], int]
    is_forked: bool = False

    def seconds_to_start(self, time_limit: float) -> float:
        """After these it counts as hung, and its first job, which has this limit, as timed out."""
        if self.is_forked:
            return min(max(time_limit, _QUICKEST_HUNG_FORK), _SLOWEST_FORK)
        return time_limit + _SLOWEST_SPAWN


def fork_without_collecting() -> int:
    """The child never collects what it inherits, not even during other libraries' fork hooks.

    That would copy every page, and hang on garbage that waits for threads which the child lacks,
    as an onnxruntime session does.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with silence_warnings():  # that the process has threads
            pid = os.fork()
        if pid == 0:
            gc.freeze()
        return pid
    finally:
        if was_enabled:
            gc.enable()


class Forker:
    """Starts workers in milliseconds, with `shared` inherited and not copied."""

    def __init__(self, shared: Any) -> None:
        self._shared = shared

    def __call__(self) -> Child:
        (jobs, their_jobs), (lifeline, their_lifeline) = pipe(), pipe()
        flush_output()
        pid = fork_without_collecting()
        if pid == 0:
            try:
                os.setsid()
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                serve(their_jobs, their_lifeline, self._load_shared)
            finally:
                os._exit(1)  # never return into the parent's code
        their_jobs.close()
        their_lifeline.close()

        def wait() -> int:
            with suppress(ChildProcessError):  # where SIGCHLD is ignored, nothing is left to reap
                return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            return 0

        return Child(pid, jobs, lifeline, wait, is_forked=True)

    def _load_shared(self) -> Any:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
        pools = ThreadpoolController()
        pools.limit(limits=1)
        # libgomp would wait for ever for the parent's threads. With no level of parallelism
        # allowed, even a library that asks for several threads by name gets one.
        for pool in pools.select(user_api="openmp").lib_controllers:
            pool.dynlib.omp_set_max_active_levels(0)
        if "joblib" in sys.modules:  # its pool of processes, too, is the parent's
            sys.modules["joblib"].parallel_config("threading")
        if "numpy.random" in sys.modules:
            sys.modules["numpy.random"].seed()  # or every worker would draw the same numbers
        return self._shared


class Spawner:
    """Starts fresh interpreters and sends each a pickle of `shared`."""

    def __init__(self, shared: Any, threads: str) -> None:
        self._shared, self._threads = dumps_shared(shared), threads

    def __call__(self) -> Child:
        child = spawn("fitsmith.runtime.child", self._threads)
        with suppress(OSError):  # a worker that died on the way is reported with its first job
            child.jobs.send(sys.argv)
            child.jobs.send_bytes(self._shared)
        return child


def spawn(module: str, threads: str) -> Child:
    """A fresh interpreter that calls `module.main` with the handles of its two connections."""
    (jobs, their_jobs), (lifeline, their_lifeline) = pipe(), pipe()
    handles = [their_jobs.fileno(), their_lifeline.fileno()]
    options: dict[str, Any] = {"pass_fds": handles, "start_new_session": True}
    python, environment = interpreter()
    if sys.platform == "win32":
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        options = {
            "startupinfo": subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
            "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP,
        }
    arguments = map(str, [*handles, *sys.path])
    with their_jobs, their_lifeline:
        process = subprocess.Popen(
            [python, "-u", "-c", _BOOTSTRAP.format(module), *arguments],
            stdin=subprocess.DEVNULL,
            env={**dict.fromkeys(_THREAD_VARIABLES, threads), **os.environ, **environment},
            **options,
        )
    return Child(process.pid, jobs, lifeline, process.wait)


def interpreter() -> tuple[str, dict[str, str]]:
    """The program that starts this Python again, and the environment variables that it needs.

    On Windows a venv's python.exe only starts the real one as its child, so that neither the
    handles passed to it nor its process number would be the worker's. `multiprocessing` goes past
    it in the same way.
    """
    base = getattr(sys, "_base_executable", sys.executable)
    if sys.platform == "win32" and base != sys.executable:
        return base, {"__PYVENV_LAUNCHER__": sys.executable}
    return sys.executable, {}


def may_fork(is_safe: bool = True) -> bool:
    """On Linux, if it `is_safe`. The environment variable overrules both."""
    method = os.environ.get("FITSMITH_START_METHOD")
    if method and method not in ("fork", "spawn"):
        raise ValueError(f"FITSMITH_START_METHOD must be 'fork' or 'spawn'; got {method!r}")
    return method == "fork" if method else is_safe and sys.platform == "linux"


def launcher(shared: Any, threads: str, fork_safe: bool) -> Callable[[], Child]:
    """Forks if one thread is enough, and `shared` is `fork_safe` or can be seen to be."""
    is_safe = threads == "1" and (fork_safe or uses_only(_FORK_SAFE, shared))
    return Forker(shared) if may_fork(is_safe) else Spawner(shared, threads)
