"""On matrices this small, BLAS threads cost more than they save, above all on a busy machine."""

import sys
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _controller(with_scipy: bool) -> ThreadpoolController:
    """Finding the libraries is slow, so it is done again only once SciPy has loaded its own."""
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    return _controller("scipy.linalg" in sys.modules).limit(limits=1, user_api="blas")
