"""Gram matrices: a kernel on every pair of points."""

from __future__ import annotations

from .. import _inputs, _memory
from .._kernels import Kernel, checked_kernel
from .._types import Array, ArrayLike


def gram(kernel: Kernel, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
    """Evaluate a kernel on every pair of points.

    Parameters
    ----------
    kernel : Kernel
    X : array_like, shape (n, d) or (n,)
    Y : array_like, shape (m, d) or (m,), optional
        By default X, and the result is then exactly symmetric.

    Returns
    -------
    ndarray, shape (n, m)
    """
    kernel = checked_kernel(kernel)
    rows, columns = checked_pair(kernel, X, Y)
    n, m = len(rows), len(rows if columns is None else columns)
    _memory.require(n * m, "this Gram matrix")
    return kernel._compiled(rows.shape[1]).gram(rows, columns)


def checked_pair(kernel: Kernel, X: ArrayLike, Y: ArrayLike | None) -> tuple[Array, Array | None]:
    """The two sets of points of a Gram matrix. Without points, the kernel says how many columns."""
    rows = _inputs.points(X, "X")
    if not len(rows):
        rows = rows.reshape(0, max(rows.shape[1], kernel._fewest_columns()))
    if Y is None:
        return rows, None
    _inputs.column_names(Y, "Y", _inputs.column_names(X, "X"))
    columns = _inputs.points(Y, "Y", rows.shape[1] if len(rows) else None, "X")
    if len(rows):
        return rows, columns
    d = (columns if len(columns) else rows).shape[1]
    return rows.reshape(0, d), columns.reshape(len(columns), d)
