"""Thread limits and warning filters that are safe to change from several threads at once.

Both belong to the whole process. `threadpool_limits` and `warnings.catch_warnings` restore what
they found, so when two threads overlap, the last to leave restores the other's change for good.
Here the first thread in saves the setting, and the last one out restores it.
"""

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController

# Importing one of these loads another copy of BLAS or OpenMP.
_MODULES_WITH_POOLS = ("numpy", "scipy.linalg", "sklearn", "lightgbm", "xgboost", "torch")
_Pool = tuple[Callable[[], int], Callable[[int], object]]
"""The functions that get and set a library's number of threads."""


class _SharedChange:
    """A change to the process that lasts for as long as any thread holds it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._holders: list[int] = []
        self._undo = ExitStack()
        if sys.platform != "win32":
            os.register_at_fork(
                before=self._lock.acquire,
                after_in_parent=self._lock.release,
                after_in_child=self._forget_other_threads,
            )

    @contextmanager
    def held(self, change: Callable[[ExitStack, bool], None]) -> Iterator[None]:
        """`change` is given the stack that undoes it, and whether this is the first holder."""
        try:
            with self._lock:
                self._holders.append(threading.get_ident())
                change(self._undo, len(self._holders) == 1)
            yield
        finally:
            with self._lock:
                self._holders.remove(threading.get_ident())
                self._undo_if_free()

    def _undo_if_free(self) -> None:
        if not self._holders:
            self._undo.close()

    def _forget_other_threads(self) -> None:
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._lock.release()
        self._undo_if_free()


_thread_limits, _warning_filters = _SharedChange(), _SharedChange()


@contextmanager
def one_thread() -> Iterator[None]:
    """`thread_pools_limited` and `warning_filters_kept` together, for a fit or a prediction."""
    with warning_filters_kept(), thread_pools_limited():
        yield


@contextmanager
def thread_pools_limited() -> Iterator[None]:
    """Holds BLAS and OpenMP to one thread.

    More threads cost more than they save on small matrices, spin on cores that workers need, and
    round sums differently. OpenMP's limit applies to the calling thread alone.
    """
    own, shared = _pools(tuple(name in sys.modules for name in _MODULES_WITH_POOLS))
    with ExitStack() as undo_own:
        _limit(own, undo_own)
        with _thread_limits.held(lambda undo, _: _limit(shared, undo)):
            yield


@cache
def _pools(imported: tuple[bool, ...]) -> tuple[list[_Pool], list[_Pool]]:
    """The pools that each thread limits for itself, and those that all threads share.

    Finding them is slow, so it is done again only when more libraries have been `imported`.
    """
    own: list[_Pool] = []
    shared: list[_Pool] = []
    for pool in ThreadpoolController().lib_controllers:
        if pool.internal_api == "openblas" and pool.threading_layer != "openmp":
            # Called directly: threadpoolctl 3.8 obeys only the first thread that set a limit.
            getter = next(name for name in pool.check_symbols if hasattr(pool.dynlib, name))
            setter = getattr(pool.dynlib, getter.replace("_get_", "_set_"))
            shared.append((pool.get_num_threads, setter))
        else:
            own.append((pool.get_num_threads, pool.set_num_threads))
    return own, shared


def _limit(pools: list[_Pool], undo: ExitStack) -> None:
    for get_threads, set_threads in pools:
        if (threads := get_threads()) not in (1, None):  # a 1 may be another thread's doing
            undo.callback(set_threads, threads)
            set_threads(1)


# In a thread that silences warnings, the categories that it raises instead. Otherwise None.
_raised: ContextVar[tuple[type[Warning], ...] | None] = ContextVar("raised", default=None)


class _ByThread(type):
    """Filters match a warning by `issubclass`, so such a category can match in one thread only."""

    def __subclasscheck__(cls, category: type) -> bool:
        if cls is category:
            return True
        raised = _raised.get()
        return raised is not None and issubclass(category, raised) == (cls is _Raised)


class _Ignored(Warning, metaclass=_ByThread):
    pass


class _Raised(Warning, metaclass=_ByThread):
    pass


@contextmanager
def warning_filters_kept() -> Iterator[None]:
    """Leaves the warning filters as they were. It also works as a decorator.

    scikit-learn and pandas use `catch_warnings` themselves, so everything that calls them in a
    fit or a prediction belongs inside this. Like them, it makes Python forget which warnings it
    has already shown.
    """
    if getattr(sys.flags, "context_aware_warnings", False):  # each thread has filters of its own
        with warnings.catch_warnings():
            yield
    else:
        with _warning_filters.held(_copy_filters):
            yield


def _copy_filters(undo: ExitStack, first: bool) -> None:
    if first:
        undo.enter_context(warnings.catch_warnings())
        _put_filters_first()  # so that they are in every copy that a library makes and restores


def _put_filters_first() -> None:
    if [entry[2] for entry in warnings.filters[:2]] != [_Raised, _Ignored]:
        warnings.simplefilter("ignore", _Ignored)
        warnings.simplefilter("error", _Raised)


@contextmanager
def silence_warnings(errors: tuple[type[Warning], ...] = ()) -> Iterator[None]:
    """Ignores the calling thread's warnings, but raises those of the categories in `errors`.

    Other threads warn as usual, so a function that runs in a thread pool enters this itself.
    """
    with warning_filters_kept():
        _put_filters_first()
        token = _raised.set(errors)
        try:
            yield
        finally:
            _raised.reset(token)
