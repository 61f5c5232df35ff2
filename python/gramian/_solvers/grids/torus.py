"""A stationary kernel on a periodic grid, whose covariance the Fourier transform diagonalises."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..._kernels import Kernel
from ..._types import EPS, Array
from .threads import BLOCK, for_each

#: An eigenvalue's rounding error is at most this share of the 2-norm of the covariances.
_TRANSFORM_ROUNDING = 16 * EPS
#: The cut-off falls from one to zero as the beta distribution of this order rises. See
#: benchmarks/tuning/grid_draws.py.
_CUTOFF_ORDER = 8
_FEWEST_COLUMNS = 8  # of a block that is transformed down its columns: two cache lines


class Torus(NamedTuple):
    """Axis j lies along `columns[j]`, and repeats after twice `halves[j]` of its `steps[j]`.

    The covariance at the shorter way round is the kernel's up to `exact[j]` steps. If that is under
    half the period, it is then cut off smoothly (Bachmayr, Graham, Nguyen and Scheichl, 2020).
    """

    kernel: Kernel
    d: int
    columns: list[int]
    steps: list[float]
    halves: list[int]
    exact: list[int]

    @property
    def shape(self) -> list[int]:
        """The nodes along each axis."""
        return [2 * half for half in self.halves]

    @property
    def stored(self) -> list[int]:
        """The shape of `first_row`, and of its spectrum."""
        return [half + 1 for half in self.halves] if self.kernel.is_even else self.shape

    def lags(self, position: Sequence[float]) -> list[Array]:
        """Along each axis, the signed steps from a position to each node, the shorter way round."""
        nodes = (np.arange(2.0 * half) - x for half, x in zip(self.halves, position, strict=True))
        return [
            np.where(np.abs(lag) > half, lag - np.copysign(2 * half, lag), lag)
            for lag, half in zip(nodes, self.halves, strict=True)
        ]

    def first_row(self) -> Array:
        """The covariances of the first node. Of an even kernel, those that are no mirror images."""
        lags = self.lags([0] * len(self.halves))
        return self.covariances([lag[:size] for lag, size in zip(lags, self.stored, strict=True)])

    def covariances(self, lags: Sequence[Array], offset: Array | float = 0.0) -> Array:
        """At each combination of lags along the axes, and this `offset` (d,) in other columns."""
        # As k(a, b), where a runs over the leading axes and -b over the last.
        shape = [len(lag) for lag in lags]
        a, b = np.zeros((*shape[:-1], self.d)) + offset, np.zeros((shape[-1], self.d))
        *leading, last = np.ix_(*lags)
        for lag, column, step in zip(leading, self.columns, self.steps, strict=False):
            a[..., column] = step * lag[..., 0]
        b[:, self.columns[-1]] = -self.steps[-1] * last.ravel()
        table = self.kernel.compiled(self.d).gram(a.reshape(-1, self.d), b).reshape(shape)
        for lag, half, exact in zip((*leading, last), self.halves, self.exact, strict=True):
            if exact < half:
                from scipy.special import betainc

                left = np.clip((half - np.abs(lag)) / (half - exact), 0, 1)
                table *= betainc(_CUTOFF_ORDER, _CUTOFF_ORDER, left)
        return table


class TorusSpectrum(NamedTuple):
    """The eigenvalues of a torus's covariance, of the shape that it stores."""

    torus: Torus
    eigenvalues: Array
    #: How far rounding may have moved them.
    rounding: float

    @classmethod
    def of(cls, torus: Torus, row: Array) -> TorusSpectrum | None:
        """From its `first_row`, which is overwritten. None if it is indefinite beyond rounding."""
        from scipy import fft

        variance = float(row.flat[0])
        row /= variance
        rounding = _TRANSFORM_ROUNDING * math.sqrt(np.einsum("i,i", row.ravel(), row.ravel()))
        values = row if torus.kernel.is_even else row.astype(complex)
        for axis in range(row.ndim):
            _transform(partial(fft.dct, type=1) if torus.kernel.is_even else fft.fft, values, axis)
        # Raising the negative ones to zero moves no covariance by more than their mean.
        if -np.minimum(values.real, 0).mean() > rounding:
            return None
        eigenvalues = np.maximum(values.real, rounding, out=row)
        eigenvalues *= variance
        return cls(torus, eigenvalues, rounding * variance)

    def unfolded(self, values: Array, axes: range) -> Array:
        """Values of the stored shape, at every frequency along these axes."""
        for axis in axes if self.torus.kernel.is_even else ():
            mirrored = values[(slice(None),) * axis + (slice(-2, 0, -1),)]
            values = np.concatenate([values, mirrored], axis=axis)
        return values

    def draw(self, rng: np.random.Generator, pairs: int, kept: Sequence[int]) -> Array:
        """(nodes, 2 pairs): fields at the `kept` first nodes of each axis.

        They are the real and imaginary parts of the transform of complex white noise, scaled by the
        eigenvalues' roots. Nodes that are not kept are dropped after each axis, before the next.
        """
        from scipy import fft

        period, *inner = shape = self.torus.shape
        cells, stored = math.prod(shape), np.arange(period)
        if self.torus.kernel.is_even:
            stored = np.minimum(stored, period - stored)
        fields = np.empty((period, *kept[1:], pairs), complex)
        height = max(1, BLOCK // (math.prod(inner) * pairs))

        def fill(task: tuple[int, np.random.Generator]) -> None:
            rows = slice(task[0], task[0] + height)
            roots = self.unfolded(
                np.sqrt(self.eigenvalues[stored[rows]] / cells), range(1, len(shape))
            )
            z = task[1].standard_normal((*roots.shape, 2 * pairs)).view(complex)
            z *= roots[..., None]
            for axis in range(len(inner), 0, -1):
                z = fft.fft(z, axis=axis, overwrite_x=True)
                z = z[(slice(None),) * axis + (slice(kept[axis]),)]
            fields[rows] = z

        firsts = range(0, period, height)
        for_each(fill, zip(firsts, rng.spawn(len(firsts)), strict=True))
        _transform(fft.fft, fields, 0)
        return fields[: kept[0]].view(float).reshape(-1, 2 * pairs)


def _transform(function: Callable[..., Any], values: Any, axis: int) -> None:
    """Apply one of SciPy's transforms along an axis of a contiguous array, in place."""
    length = values.shape[axis]
    stack = values.reshape(math.prod(values.shape[:axis]), length, -1)
    width = min(stack.shape[2], max(_FEWEST_COLUMNS, BLOCK // length))
    height = max(1, BLOCK // (length * width))

    def apply(corner: tuple[int, int]) -> None:
        block = stack[corner[0] : corner[0] + height, :, corner[1] : corner[1] + width]
        block[...] = function(np.ascontiguousarray(block), axis=1, overwrite_x=True)

    for_each(apply, product(range(0, len(stack), height), range(0, stack.shape[2], width)))
