"""Arrays that take further rows in amortised constant time, although none of them ever changes.

A long one is the first rows of a buffer with spare capacity, which its extensions share. An
extension is copied to a new buffer if the capacity runs out, or if other rows are in use there.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from weakref import WeakValueDictionary

import numpy as np

from ._types import Array

_FEWEST_ROWS = 2**15  # below which a copy is the quicker
_ROWS_PER_SPARE = 8


class _Buffer:
    """Rows are overwritten only once no array can see them."""

    def __init__(self, rows: Array) -> None:
        self.rows, self._used = rows, 0
        self._prefixes: WeakValueDictionary[int, _Prefix] = WeakValueDictionary()
        self._lock = threading.Lock()

    def first(self, n: int) -> Array:
        self._used = max(self._used, n)
        return np.asarray(self._prefixes.setdefault(n, _Prefix(self, n)))

    def extended(self, n: int, later: Array) -> Array | None:
        """The first n rows and then the later ones, if they can be put there or already are."""
        end = n + len(later)
        if end > len(self.rows):
            return None
        with self._lock:
            if self._used > n:
                self._used = max(self._prefixes)
            shared = min(self._used, end)
            if self.rows[n:shared].tobytes() != later[: shared - n].tobytes():
                return None
            self.rows[shared:end] = later[shared - n :]
            return self.first(end)


class _Prefix:
    """The base of an array of a buffer's first n rows. It lives as long as any view of them."""

    def __init__(self, buffer: _Buffer, n: int) -> None:
        self.buffer, self.shape = buffer, (n, *buffer.rows.shape[1:])
        self.__array_interface__ = {**buffer.rows.__array_interface__, "shape": self.shape}


def _buffer_of(array: Array) -> _Buffer | None:
    base: object = array.base
    if isinstance(base, _Prefix) and base.shape == array.shape and array.flags.c_contiguous:
        return base.buffer
    return None


def new(shape: tuple[int, ...], make: Callable[[tuple[int, ...]], Array] = np.empty) -> Array:
    """An array with spare capacity, to be filled before it is shared."""
    if (n := shape[0]) < _FEWEST_ROWS or 0 in shape:
        return make(shape)
    return _Buffer(make((n + n // _ROWS_PER_SPARE, *shape[1:]))).first(n)


def copy(array: Array) -> Array:
    """A copy with spare capacity."""
    if len(array) < _FEWEST_ROWS:
        return array.copy()
    twin = new(array.shape)
    twin[...] = array
    return twin


def appended(head: Array, later: Array) -> Array:
    """The rows of both."""
    if len(head) + len(later) < _FEWEST_ROWS:
        return np.concatenate((head, later))
    if (buffer := _buffer_of(head)) and (both := buffer.extended(len(head), later)) is not None:
        return both
    return np.concatenate((head, later), out=new((len(head) + len(later), *head.shape[1:])))


def begins_with(array: Array, head: Array) -> bool:
    """Whether its first rows are the head's, which takes no time if it was `appended` in place."""
    if (buffer := _buffer_of(head)) and buffer is _buffer_of(array):
        return len(head) <= len(array)
    return np.array_equal(array[: len(head)], head)
