"""Keeps the BLAS threads of NumPy and SciPy from spinning against the core's own."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import threadpoolctl

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the last of several threads lifts it."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_libraries(len(sys.modules)).limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """Finding them takes milliseconds, so it is done again only once more has been imported."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
