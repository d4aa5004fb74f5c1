import os
import sys
import threading
import warnings
from contextlib import contextmanager

import pytest
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import threadpool_info, threadpool_limits

import fitsmith as fs
from fitsmith.runtime.threads import one_thread, silence_warnings, warning_filters_kept


def limits(api=None):
    return {pool["num_threads"] for pool in threadpool_info() if api in (None, pool["user_api"])}


@contextmanager
def another_thread_inside(context):
    """Gives a function that makes the other thread leave, so that two can leave out of order."""
    entered, asked = threading.Event(), threading.Event()

    def stay():
        with context:
            entered.set()
            asked.wait()

    def leave():
        asked.set()
        thread.join()

    thread = threading.Thread(target=stay)
    thread.start()
    entered.wait()
    try:
        yield leave
    finally:
        leave()


def test_limits_last_until_the_last_thread_leaves_and_then_come_back():
    with threadpool_limits(2):
        with another_thread_inside(one_thread()) as leave, one_thread():
            leave()
            assert limits() == {1}
        assert limits() == {2}
        with another_thread_inside(one_thread()):
            with one_thread():
                pass
            assert limits("blas") == {1}
        assert limits() == {2}


def test_only_the_silenced_thread_is_silent():
    with warnings.catch_warnings(record=True, action="always") as caught:
        before = list(warnings.filters)
        with another_thread_inside(silence_warnings()) as leave:
            warnings.warn("beside a silent thread", stacklevel=1)
            with silence_warnings(errors=(FutureWarning,)):
                leave()
                warnings.warn("silenced", stacklevel=1)
                Parallel()([delayed(warnings.warn)("scikit-learn copies the filters")])
                with pytest.raises(FutureWarning):
                    warnings.warn("raised", FutureWarning, stacklevel=1)
        warnings.warn("afterwards", stacklevel=1)
        assert warnings.filters == before
    assert [str(warning.message) for warning in caught] == ["beside a silent thread", "afterwards"]


def test_a_race_between_two_calls_of_a_library_is_undone():
    @contextmanager
    def fit():
        with warning_filters_kept(), warnings.catch_warnings(action="error"):
            yield

    before = list(warnings.filters)
    with another_thread_inside(fit()) as leave, fit():
        leave()
    assert warnings.filters == before


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_is_free_of_what_other_threads_held():
    before = list(warnings.filters)
    with threadpool_limits(2), another_thread_inside(one_thread()):
        with one_thread():
            pid = os.fork()
            inside = limits()
        if pid == 0:
            os._exit(0 if (inside, limits(), warnings.filters) == ({1}, {2}, before) else 1)
    assert os.waitpid(pid, 0)[1] == 0


def test_an_objectives_warning_is_not_repeated_for_every_trial():
    def objective(config):
        warnings.warn("once is enough", stacklevel=1)
        return config["x"]

    fs.fmin(lambda config: 0, {"x": fs.Float(0, 1)}, "etpe", 12, verbose=False)  # for its imports
    with warnings.catch_warnings(record=True, action="default") as caught:
        fs.fmin(objective, {"x": fs.Float(0, 1)}, "etpe", 20, verbose=False)
    assert len(caught) == 1
