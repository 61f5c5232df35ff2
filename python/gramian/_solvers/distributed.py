"""One map and reduce over self-contained blocks of rows, run here or on a Dask cluster.

Both places call the same function on the same blocks and add in the same order, so their answers
are equal. Dask does all the scheduling and transport.
"""

from __future__ import annotations

import operator
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Generic, TypeVar

from .._extras import require

Block = TypeVar("Block")
Result = TypeVar("Result")

#: Past this many, blocks grow instead: it bounds the tasks of a step and the depth of its sum.
MOST_BLOCKS = 1024
_FAN_IN = 16


def spans(n: int, rows: int) -> list[slice]:
    """Cut n rows into one or more nearly equal blocks, of at most `rows` while they are few."""
    count = min(max(1, -(-n // rows)), MOST_BLOCKS)
    return [slice(n * i // count, n * (i + 1) // count) for i in range(count)]


def add(first: Any, second: Any) -> Any:
    """The sum of two numbers or arrays, or of two tuples of them, item by item."""
    return tuple(map(operator.add, first, second)) if isinstance(first, tuple) else first + second


class Connection:
    """A Dask client, lent for one call by the user, and the blocks that were sent through it.

    Use it as a context manager. At the exit it lets go of both, and whatever was built on it works
    locally from then on: so no model keeps a client alive, or needs it later.
    """

    def __init__(self, client: Any) -> None:
        if not isinstance(client, require("distributed", "dask").Client):
            raise TypeError(f"client must be a dask.distributed.Client, not {client!r}")
        if client.asynchronous:
            raise ValueError("client must be a blocking one, not one with asynchronous=True")
        if client.status in ("closing", "closed"):
            raise ValueError("client is closed. Connect a new one, or leave it out to work locally")
        self.client = client
        self._sent: weakref.WeakKeyDictionary[Blocks[Any], list[Any]] = weakref.WeakKeyDictionary()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.client = None
        self._sent.clear()

    def futures(self, blocks: Blocks[Any]) -> list[Any]:
        """The blocks on the cluster. They are sent on first use, and stay while `blocks` lives.

        Each is the result of a task, not scattered: Dask then restores those of a lost worker.
        """
        if blocks not in self._sent:
            name = _unique("block")
            with _large_tasks():
                self._sent[blocks] = [
                    self.client.submit(_Sealed(block).open, key=(name, i))
                    for i, block in enumerate(blocks.items)
                ]
        return self._sent[blocks]


class Blocks(Generic[Block]):
    """One or more blocks, each with all the rows that a function needs of it.

    Build it once for each plan. Blocks, functions, arguments and results must pickle, so none may
    hold a compiled type, and a function must change neither its block nor its arguments.
    """

    def __init__(self, items: Sequence[Block], connection: Connection | None) -> None:
        self.items = items
        self._connection = connection

    def map(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """``function(block, *arguments)`` for each block, in order."""
        call = partial(_call, function, arguments)
        if (step := self._step(call)) is None:
            return [call(block) for block in self.items]
        return step.run([step.leaf(i) for i in range(len(self.items))])

    def sum(
        self,
        function: Callable[..., Result],
        *arguments: Any,
        combine: Callable[[Result, Result], Result] = add,
    ) -> Result:
        """The results of `map`, combined in a tree whose shape depends on their number alone."""
        call, rows = partial(_call, function, arguments), range(len(self.items))
        if (step := self._step(call)) is None:
            return _tree(rows, lambda i: call(self.items[i]), lambda parts: _fold(combine, parts))
        fold = partial(_fold, combine)
        root = _tree(rows, step.leaf, lambda keys: step.task(fold, list(keys)))
        total: Result = step.run([root])[0]
        return total

    def _step(self, call: Callable[[Block], Any]) -> _Step | None:
        connection = self._connection
        if connection is None or connection.client is None:
            return None
        return _Step(connection.client, connection.futures(self), call)


class _Step:
    """The task graph of one pass over the blocks. The call and its arguments are in it once."""

    def __init__(self, client: Any, futures: list[Any], call: Callable[[Any], Any]) -> None:
        self._client, self._futures = client, futures
        self._graph: dict[Any, Any] = {}
        self._names = {kind: _unique(kind) for kind in ("call", "map", "sum")}
        self._call = self.task(_Sealed(call).open, kind="call")

    def task(self, *task: Any, kind: str = "sum") -> Any:
        key = self._names[kind], len(self._graph)
        self._graph[key] = task
        return key

    def leaf(self, i: int) -> Any:
        return self.task(_apply, self._call, self._futures[i], kind="map")

    def run(self, keys: list[Any]) -> list[Any]:
        with _large_tasks():
            futures = self._client.get(self._graph, keys, sync=False)
        return list(self._client.gather(futures))


class _Sealed:
    """Hides a value from Dask, which would read its tuples and lists as tasks."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _tree(
    rows: range, leaf: Callable[[int], Result], fold: Callable[[Iterable[Result]], Result]
) -> Result:
    """Depth first and lazily, so that a local run holds one partial sum for each level."""
    if len(rows) == 1:
        return leaf(rows[0])
    width = 1
    while width * _FAN_IN < len(rows):
        width *= _FAN_IN
    return fold(_tree(rows[i : i + width], leaf, fold) for i in range(0, len(rows), width))


def _call(function: Callable[..., Result], arguments: tuple[Any, ...], block: Any) -> Result:
    return function(block, *arguments)


def _apply(call: Callable[[Any], Result], block: Any) -> Result:
    return call(block)


def _fold(combine: Callable[[Result, Result], Result], parts: Iterable[Result]) -> Result:
    """As `functools.reduce`, which would keep the last two terms while the next is made."""
    rest = iter(parts)
    total = next(rest)
    for part in rest:
        total = combine(total, part)
        del part
    return total


def _unique(kind: str) -> str:
    return f"gramian_{kind}-{os.urandom(16).hex()}"


@contextmanager
def _large_tasks() -> Iterator[None]:
    """Silences Dask's advice to scatter, which would lose data with the worker that held it."""
    threshold = "distributed.admin.large-graph-warning-threshold"
    with require("dask", "dask").config.set({threshold: "1 PB"}):
        yield
