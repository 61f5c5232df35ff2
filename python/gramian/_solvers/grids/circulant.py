"""Circulant embedding (Wood and Chan, 1994; Dietrich and Newsam, 1997) of a stationary kernel.

The grid is a corner of a torus, on which a draw is one Fourier transform. Points between the nodes
are drawn given the whole torus, by simple kriging (Dietrich and Newsam, 1996).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ... import _memory
from ..._errors import NotPositiveDefiniteError
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import eigh
from ..._types import EPS, Array, Indices
from .axes import flat_index
from .request import PER_FLOP, Field, Request
from .threads import BLOCK, for_each
from .torus import Torus, TorusSpectrum

# Nanoseconds, from benchmarks/tuning/grid_draws.py: for each node of the torus, its share of the
# spectrum, of a pair of draws, and of a point's kriging weights; and for n³ of a symmetric root.
_PER_EIGENVALUE, _PER_PAIR, _PER_WEIGHT, _PER_CUBE = 7.0, 35.0, 14.0, 0.2

#: Padding may grow a stored spectrum to this size, or to a multiple of its least.
_MOST_EIGENVALUES, _MOST_GROWTH = 2**24, 4
#: The paddings that are tried, in correlation lengths, if each has so many times the last's nodes.
_PADDINGS, _LEAST_GROWTH = [2 ** (i / 2) for i in range(2, 17)], 1.5
_PROBES = 128  # lags at which a correlation length is sought


class _Box(NamedTuple):
    """The nodes that span the queries and the other points, along the axes that matter."""

    sizes: list[int]
    #: Along each axis, the node of the grid's first line.
    starts: list[int]
    #: (n, axes): the other points, in steps from the first node. They are whole where on a line.
    positions: Array
    #: (n, d): from each of them to the grid, in the columns where that has a single line.
    offsets: Array
    #: Those that are on no node.
    between: Indices


def embeddings(
    kernel: Kernel, request: Request, budget: float = math.inf
) -> Iterator[tuple[float, Callable[[], Field | None]]]:
    """For ever larger affordable tori: the nanoseconds, and the field if it is semidefinite."""
    from scipy.fft import next_fast_len

    _, Q, axes, count = request
    d = Q.shape[1]
    used = kernel.used_columns(d) if kernel.is_stationary else []
    columns = [j for j in used if axes[j].step != 0]
    steps = [axes[j].step or 0.0 for j in columns]
    if not (columns and all(steps)) or (box := _box(request, used, columns, steps)) is None:
        return
    n = len(box.between)

    def torus_of(least: list[int], exact: list[int] | None = None) -> Torus:
        halves = [next_fast_len(half, real=True) for half in least]
        return Torus(kernel, d, columns, steps, halves, exact or halves)

    def cost(torus: Torus) -> float:
        per_point = _PER_WEIGHT + 2 * PER_FLOP * (n + count)
        per_node = _PER_EIGENVALUE + _PER_PAIR * math.ceil(count / 2) + n * per_point
        return math.prod(torus.shape) * per_node + _PER_CUBE * n**3

    def fits(torus: Torus) -> bool:
        """In time and memory, with weights no larger than the covariance that they replace."""
        if cost(torus) > budget:
            return False
        weights = n * math.prod(torus.shape)
        numbers = weights + (4 if kernel.is_even else 6) * math.prod(torus.stored)
        numbers += 2 * math.prod(torus.shape if n else [torus.shape[0], *box.sizes[1:]])
        return numbers <= _memory.CHECKED_FROM or (
            weights <= 2 * len(Q) ** 2 and 8 * numbers <= _memory.available()
        )

    least = torus_of(box.sizes)
    if not fits(torus_of([size // 2 + 1 for size in box.sizes])):
        return
    row = least.first_row()
    if not 0 < row.flat[0] < math.inf:
        return
    # Where the kernel falls to rounding within the box, the period need only exceed it by so much.
    ranges = box.sizes if box.offsets.any() else _ranges(least, row)
    torus = torus_of([min(s, (s + r + 1) // 2) for s, r in zip(box.sizes, ranges, strict=True)])
    if not fits(torus):
        return
    yield cost(torus), partial(_field, torus, row if torus == least else None, box, request)
    del row

    padded = [r >= s for s, r in zip(box.sizes, ranges, strict=True)]
    lengths = [_correlation_length(least, j) * pads for j, pads in enumerate(padded)]
    if not any(padded) or math.inf in lengths:
        return
    most, first = max(_MOST_EIGENVALUES, _MOST_GROWTH * math.prod(least.stored)), torus
    exact = [s if pads else h for s, pads, h in zip(box.sizes, padded, first.halves, strict=True)]
    for padding in _PADDINGS:
        halves = [e + math.ceil(padding * length) for e, length in zip(exact, lengths, strict=True)]
        larger = torus_of(halves, exact)
        if math.prod(larger.stored) > most or not fits(larger):
            return
        if torus is first or math.prod(larger.shape) >= _LEAST_GROWTH * math.prod(torus.shape):
            torus = larger
            yield cost(torus), partial(_field, torus, None, box, request)


def _box(request: Request, used: list[int], columns: list[int], steps: list[float]) -> _Box | None:
    """None if the other points lie too far away for any torus."""
    X, Q, axes, _ = request
    corner = np.array([axis.lines[0] for axis in axes])
    with np.errstate(over="ignore"):
        positions = (X[:, columns] - corner[columns]) / steps
    if not np.abs(positions).max(initial=0) < _MOST_EIGENVALUES + len(Q):
        return None
    nodes = np.rint(positions)
    on_line = np.abs(positions - nodes) * steps <= [axes[j].tolerance for j in columns]
    positions[on_line] = nodes[on_line]
    starts = -np.floor(positions.min(axis=0, initial=0))
    ends = np.maximum(
        np.ceil(positions.max(axis=0, initial=0)) + 1, [len(axes[j].lines) for j in columns]
    )
    offsets, single = np.zeros(X.shape), [j for j in used if j not in columns]
    offsets[:, single] = corner[single] - X[:, single]
    between = np.flatnonzero(~on_line.all(axis=1) | offsets.any(axis=1))
    sizes = (starts + ends).astype(int).tolist()
    return _Box(sizes, starts.astype(int).tolist(), positions + starts, offsets, between)


def _ranges(torus: Torus, row: Array) -> list[int]:
    """Along each axis, a lag from which all of the first row is below rounding."""
    large, found = np.abs(row) > EPS * row.flat[0], []
    for axis, lags in enumerate(torus.lags([0] * row.ndim)):
        somewhere = large.any(axis=tuple(j for j in range(row.ndim) if j != axis))
        found.append(int(np.abs(lags[: row.shape[axis]][somewhere]).max()) + 2)
    return found


def _correlation_length(torus: Torus, axis: int) -> float:
    """The steps along an axis beyond which the correlation stays under a half; perhaps infinite."""
    probes = np.append(0, np.geomspace(1, _MOST_EIGENVALUES, _PROBES))
    lags = [probes if j == axis else np.zeros(1) for j in range(len(torus.halves))]
    line = np.abs(torus.covariances(lags).ravel())
    last = np.flatnonzero(line >= line[0] / 2)[-1]
    return float(probes[last + 1]) if last < _PROBES else math.inf


def _field(torus: Torus, row: Array | None, box: _Box, request: Request) -> Field | None:
    X, _, axes, _ = request
    if (spectrum := TorusSpectrum.of(torus, torus.first_row() if row is None else row)) is None:
        return None
    between, kept, kriging = box.between, box.sizes, None
    if len(between):
        if (kriging := _kriging(spectrum, box, X[between])) is None:
            return None
        kept = torus.shape
    nodes = flat_index([axes[j].line_of for j in torus.columns], kept)
    if len(X):
        first = np.ravel_multi_index(box.starts, kept)
        nodes = np.append(flat_index(list(box.positions.astype(np.intp).T), kept), nodes + first)

    def draw(rng: np.random.Generator, size: int) -> Array:
        fields = spectrum.draw(rng, (size + 1) // 2, kept)
        values = fields.take(nodes, axis=0)[:, :size]
        if kriging is not None:
            weights, root = kriging
            errors = core.product(root, rng.standard_normal((len(between), size)))
            values[between] = core.product(weights, fields[:, :size]) + errors
        return values

    return Field(draw, torus.shape[0] * math.prod(kept[1:]) + len(nodes))


def _kriging(spectrum: TorusSpectrum, box: _Box, points: Array) -> tuple[Array, Array] | None:
    """The weights R C⁻¹ of all nodes for these points, and a root of their k(X, X) - R C⁻¹ Rᵀ.

    R holds their covariances with the nodes, and C is the nodes' own. None if that is indefinite.
    """
    from scipy import fft

    torus, n = spectrum.torus, len(points)
    shape, last = torus.shape, torus.halves[-1]
    cells = math.prod(shape)
    # The real transform keeps half the last axis, whose inner frequencies stand for two each.
    eigenvalues = spectrum.unfolded(spectrum.eigenvalues, range(len(shape) - 1))[..., : last + 1]
    copies = np.r_[1.0, np.full(last - 1, 2.0), 1.0]
    to_whitened = np.sqrt(copies / cells / eigenvalues)
    whitened = np.empty((n, *eigenvalues.shape), complex)
    rows = whitened.view(float).reshape(n, -1)  # in which the weights then take their place
    height = 1 + BLOCK // cells
    blocks = [range(first, min(first + height, n)) for first in range(0, n, height)]

    def whiten(block: range) -> None:
        for i in block:
            point = box.between[i]
            row = torus.covariances(torus.lags(box.positions[point]), box.offsets[point])
            np.multiply(fft.rfftn(row), to_whitened, out=whitened[i])

    for_each(whiten, blocks)
    covariance = torus.kernel.compiled(torus.d).gram(points, None)
    variance = float(covariance[0, 0])
    covariance -= core.product(rows, rows.T)
    try:
        rounding = (n + 1) * spectrum.rounding / variance
        root = core.sqrt_psd((covariance + covariance.T) / 2, EPS, rounding, variance, eigh)
    except NotPositiveDefiniteError:
        return None
    to_weights = 1 / (to_whitened * eigenvalues)

    def weigh(block: range) -> None:
        for i in block:
            rows[i, :cells] = fft.irfftn(whitened[i] * to_weights, shape, overwrite_x=True).ravel()

    for_each(weigh, blocks)
    return rows[:, :cells], root
