"""Gram matrices: a kernel on every pair of points."""

from __future__ import annotations

from .. import _inputs, _memory
from .._kernels import Kernel, checked_kernel, for_schema, with_levels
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
    kernel, rows, columns = checked_pair(kernel, X, Y)
    n, m = len(rows), len(rows if columns is None else columns)
    _memory.require(n * m, "this Gram matrix")
    return kernel.compiled(rows.shape[1]).gram(rows, columns)


def checked_pair(
    kernel: Kernel, X: ArrayLike, Y: ArrayLike | None
) -> tuple[Kernel, Array, Array | None]:
    """The arguments of a Gram matrix. Without points, the kernel says how many columns."""
    kernel = checked_kernel(kernel)
    rows, schema = _inputs.read_points(X, "X", texts=kernel.has_levels)
    schema, columns = with_levels(kernel, rows, schema), None
    if Y is not None:
        like = schema if len(rows) else None
        columns, other = _inputs.read_points(Y, "Y", like, "X", kernel.has_levels)
        other = other if like else with_levels(kernel, columns, other)
        schema = other if len(columns) else schema
    kernel = for_schema(kernel, schema)
    if len(rows):
        return kernel, rows, columns
    d = (
        schema.width
        if columns is not None and len(columns)
        else max(schema.width, kernel.fewest_columns())
    )
    return kernel, rows.reshape(0, d), None if columns is None else columns.reshape(len(columns), d)
