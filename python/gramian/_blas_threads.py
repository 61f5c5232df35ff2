"""Keeps the BLAS threads of NumPy and SciPy from spinning against the core's own."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

import threadpoolctl

_limiting = threading.Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread, unless another caller is doing so already.

    The thread that sets the limit lifts it: threadpoolctl ignores any other from version 3.8. And
    a second caller sets none, since it would take the first's limit for the one to restore.
    """
    with ExitStack() as stack:
        if _limiting.acquire(blocking=False):
            stack.callback(_limiting.release)
            stack.enter_context(_libraries(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(maxsize=1)
def _libraries(modules: int) -> Any:
    """Finding them takes milliseconds, so it is done again only once more has been imported."""
    return threadpoolctl.ThreadpoolController().select(user_api="blas")
