"""BLAS threads cost more than they save on small matrices, and spin on cores that workers need."""

import sys
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller(with_scipy: bool) -> ThreadpoolController:
    """Finding the libraries is slow, so it is done again only once SciPy has loaded its own."""
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[object]:
    """Holds BLAS to one thread."""
    return _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
