"""Shares calls of NumPy and SciPy, which release the GIL, among as many threads as the core has."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from ..._isa import core

_Task = TypeVar("_Task")

#: The numbers in one task: they stay in cache, and are worth a thread. Work is split by this alone,
#: never by the number of threads, so that the bits do not depend on it.
BLOCK = 2**16


def for_each(function: Callable[[_Task], None], tasks: Iterable[_Task]) -> None:
    """Call the function on every task. This thread takes part, and so honours Ctrl-C."""
    waiting = deque(tasks)

    def work() -> None:
        try:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                function(task)
        finally:
            waiting.clear()

    helpers, started = min(core.num_threads(), len(waiting)) - 1, []
    if helpers < 1:
        return work()
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(helpers) as pool:
        with suppress(RuntimeError):  # the system refused a thread
            for _ in range(helpers):
                started.append(pool.submit(work))
        work()
    for each in started:
        each.result()
