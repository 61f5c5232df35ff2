"""The inducing-point solver, and how it chooses its points."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from ... import _inputs, _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import PIVOT_TOLERANCE, greedy
from ..._types import Array, ArrayLike, Indices
from ..base import Plan, Solver
from ..distributed import Blocks, Connection, spans
from ..factor import Factor, System
from ..pivots import SAMPLE_ROWS, WORST_ROWS, subsample
from .collapsed import CollapsedFactor
from .nystrom import SQUARE_ARRAYS
from .passes import BLOCK_ROWS, Rows, in_blocks

_EXACT_ENTRIES = 2**25  # of the factor of a greedy choice among all rows, at most
#: Spare candidates bring those that a kernel needs up to this many, or to this multiple.
_FEWEST_CANDIDATES, _CANDIDATES_PER_PIVOT = 512, 4
_ROWS_PER_POINT = 4  # of a sample, at least
_TRIAL_RANK = 1024  # points that must be enough, if as many as were allowed would not fit


class Inducing(Solver):
    """Titsias' variational approximation, for smooth kernels: O(n m²) time for m inducing points.

    The likelihood is his collapsed lower bound on the dense model's, and needs a positive noise.
    Once the points explain the kernel to rounding, no more are added, and the model equals the
    dense one. With too few, a fit takes the detail that they miss for noise. `Vecchia` keeps that
    detail, so prefer it unless a fixed summary of the data is what is wanted.

    Parameters
    ----------
    points : int or array_like of shape (m, d) or (m,)
        The most points to choose among the data, greedily as in `select_points`, and again as a
        fit moves the kernel. Or the points themselves, of which any that the others explain to
        rounding are left out.
    """

    points: int | Array
    distributes = True

    def __init__(self, points: int | ArrayLike = 512) -> None:
        if isinstance(points, numbers.Number | np.bool_) or points is None:
            vars(self).update(points=_inputs.integer(points, "points", least=1), adapts=True)
            return
        given = _inputs.read_points(points, "points")[0]
        if np.ndim(points) == 0 or given.size == 0:
            raise ValueError(
                f"points must be a count, or an array of one or more points, not {points!r}"
            )
        # Adding zero copies, and makes -0.0 and 0.0 one value for `_key`.
        vars(self)["points"] = _inputs.frozen(given + 0.0)

    def _arguments(self) -> dict[str, Any]:
        return {"points": self.points}

    def _key(self) -> tuple[Any, ...]:
        points = self.points
        return Inducing, points if isinstance(points, int) else (points.shape, points.tobytes())

    def __repr__(self) -> str:
        if isinstance(self.points, int):
            return super().__repr__()
        return f"Inducing(points=<array of shape {self.points.shape}>)"

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        if len(X) == 0:
            return InducingPlan(self, X, X, None, None)
        if isinstance(self.points, int):
            candidates = _select_candidates(kernel, X, client, min(self.points, len(X)))
            return InducingPlan(Inducing(candidates), X, candidates, client, self)
        if self.points.shape[1] != X.shape[1]:
            raise ValueError(
                f"the inducing points have {self.points.shape[1]} column(s), but X has {X.shape[1]}"
            )
        _require_memory(kernel, self.points, len(self.points), len(self.points))
        return InducingPlan(self, X, self.points, client, None)


class InducingPlan(Plan):
    """Candidate inducing points, which a `selector` chooses again for another kernel."""

    def __init__(
        self,
        solver: Inducing,
        X: Array,
        candidates: Array,
        client: Connection | None,
        selector: Inducing | None,
    ) -> None:
        super().__init__(solver, X)
        self._candidates, self._client, self._selector = candidates, client, selector

    def factor_system(self, system: System) -> Factor:
        return CollapsedFactor(self, system, self._candidates)

    def renewed(self, kernel: Kernel) -> Plan:
        return self._selector.plan(kernel, self.X, self._client) if self._selector else self

    def arrange(self, known: Array, B: Array) -> Blocks[Rows]:
        return in_blocks(Rows(self.X, known, B), self._client)


def _pivots(kernel: Kernel, X: Array, count: int) -> Indices:
    """As `select_points`, for a kernel that already knows its columns' names and levels."""
    rows: Indices = greedy(kernel, X, min(count, len(X)), PIVOT_TOLERANCE).indices
    return rows


def _require_memory(kernel: Kernel, X: Array, rows: int, count: int) -> None:
    """Refuse at once a choice of `count` among `rows` rows of X that memory could not hold.

    A smooth kernel stops far short of the count, so it is let through if a quick trial shows that.
    """
    try:
        need = max(2 * rows, SQUARE_ARRAYS * count) * count
        advice = "Allow fewer, or for a rough kernel without random effects use gm.Vecchia()"
        _memory.require(need, f"a model of {count} inducing points", advice)
    except MemoryError:
        if len(_pivots(kernel, subsample(X, 2 * _TRIAL_RANK), _TRIAL_RANK)) == _TRIAL_RANK:
            raise


def _select_candidates(kernel: Kernel, X: Array, client: Connection | None, count: int) -> Array:
    """Up to `count` rows of X, in memory that does not grow with their number.

    If fewer are enough for this kernel, spare ones follow. A factor takes those only as it needs
    them, so that a fit can shorten a length scale without being held back by the earlier choice.
    """
    sample = max(SAMPLE_ROWS, _ROWS_PER_POINT * count)
    sampled = len(X) > max(_EXACT_ENTRIES // count, 2 * sample)
    _require_memory(kernel, X, sample + WORST_ROWS if sampled else len(X), count)
    if sampled:
        blocks = Blocks([X[span] for span in spans(len(X), BLOCK_ROWS)], client)
        X = subsample(X, sample)
        first = X[_pivots(kernel, X, count)]
        worst = blocks.sum(_largest_residuals, kernel, first, combine=_keep_largest)[1]
        X = np.concatenate([X, worst])
    chosen = _pivots(kernel, X, count)
    extra = min(count, max(_FEWEST_CANDIDATES, _CANDIDATES_PER_PIVOT * len(chosen))) - len(chosen)
    others = np.delete(np.arange(len(X)), chosen) if extra else chosen[:0]
    return X.take(np.concatenate([chosen, subsample(others, extra)]), axis=0)


def _largest_residuals(X: Array, kernel: Kernel, Z: Array) -> tuple[Array, Array]:
    """The largest variances that exact values at Z leave in a block, and their points."""
    z = kernel.prepared(Z)
    known = core.dense_factor(core.Cholesky(), z, np.zeros(len(Z)), 0.0)
    return _keep_largest((core.dense_predict(known, z, X, np.zeros((len(Z), 1)), True)[1], X))


def _keep_largest(*parts: tuple[Array, Array]) -> tuple[Array, Array]:
    residual, X = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(-residual, kind="stable")[:WORST_ROWS]
    return residual[order], X[order]
