"""Keeps the BLAS threads of NumPy and SciPy from spinning against the core's own."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the last of several threads lifts it.

    Setting it takes milliseconds, so it is only for work in which BLAS would start threads.
    """
    from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(threadpool_limits(1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()
