"""The neighbourhood of an optimum: starts that differ from it in one respect."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, combinations, islice, product, zip_longest
from typing import Any

import numpy as np

from .._kernels.data_scales import DataScales
from .._types import Array, Indices
from .space import SearchSpace, over_factor
from .starts import Starts

# Found by benchmarks/tuning/search.py.
_SHARES = 0.3, 0.003  # of its first amplitude, with which a summand starts again
_NOISES = 1e-3, 0.1  # the least and the most noise beside it, as shares of that
_APART = 0.7  # a rung that is nearer than this to the optimum would only lead back to it
_SAME_PERIOD = 0.05
_SIGNIFICANT = 2.0  # a serial correlation, in standard errors
_UNRESOLVED_RUNGS = 2  # the lowest, which a smaller subset may have taken for noise


class Moves:
    """A move is a group of starts (starts, arguments), of which the best is worth a search."""

    def __init__(self, space: SearchSpace, starts: Starts) -> None:
        self._space, summands = space, space.kernel.summands
        is_length = np.array([each.is_length for each in space.ranges], bool)
        self._is_period = np.array([bool(each.peaks) for each in space.ranges], bool)
        self._fresh = np.where(is_length, *starts.derived(np.array([0.0, 0.5])))
        owners = [k for k, summand in enumerate(summands) for _ in summand.hyperparameters()]
        self._links = [
            (position, i) for position, i in space.vector.links if position < len(owners)
        ]
        #: Whether each summand uses each parameter.
        self._uses = np.zeros((len(summands), len(space.ranges)), bool)
        for position, i in self._links:
            self._uses[owners[position], i] = True

    def around(
        self,
        x: Array,
        scales: DataScales,
        residual: Callable[[], Array],
        count: int,
        exhaustive: bool,
    ) -> list[Array]:
        """At most `count` moves from x, of each kind in turn.

        `residual` gives what the model at x leaves of the data at the points of `scales`. Unless
        `exhaustive`, a length moves only where that shows a reason.
        """
        kinds = (
            self._to_peaks(x, scales, residual),
            self._along_ladders(x, scales, residual, exhaustive),
            self._by_offsets(x),
            self._exchanges(x),
        )
        moves = (move for move in chain.from_iterable(zip_longest(*kinds)) if move is not None)
        return list(islice(moves, count))

    def _to_peaks(
        self, x: Array, scales: DataScales, residual: Callable[[], Array]
    ) -> Iterator[Array]:
        """A period goes to a peak of the residual's periodogram."""
        if not self._is_period.any():
            return
        space = self._space
        found = space.kernel.search_ranges(scales, residual())
        uses = [(i, over_factor(found[at], space.vector.all[at])) for at, i in self._links]
        for rank in range(max(len(own.peaks) for _, own in uses)):
            for i, own in uses:
                if rank < len(own.peaks):
                    yield self._move(x, i, [own.peaks[rank] / space.ranges[i].unit])

    def _along_ladders(
        self, x: Array, scales: DataScales, residual: Callable[[], Array], exhaustive: bool
    ) -> Iterator[Array]:
        """One parameter goes down its ladder or up, first where the residual is least like noise.

        Unless `exhaustive`, it only goes down, and only if the residual is serially correlated.
        """
        ranges = self._space.ranges
        order = [i for i, each in enumerate(ranges) if each.ladder]
        if len(order) > 1 or (order and not exhaustive):
            z = scales.serial_correlation(residual()).tolist()
            scores = {i: max((z[j] for j in ranges[i].columns), default=0.0) for i in order}
            order = [i for i in order if exhaustive or scores[i] > _SIGNIFICANT]
            order.sort(key=lambda i: -scores[i])
        for sign in (-1, 1)[: 1 + exhaustive]:
            for i in order:
                ladder = ranges[i].ladder[: None if exhaustive else _UNRESOLVED_RUNGS]
                if rungs := [rung for rung in ladder if sign * (rung - x[i]) > _APART]:
                    # The longest rung would win its group, and then lead back to the optimum.
                    apart = sign < 0 and len(rungs) == len(ranges[i].ladder) > 1 and exhaustive
                    yield self._move(x, i, rungs[:-1] if apart else rungs)

    def _by_offsets(self, x: Array) -> Iterator[Array]:
        """One parameter goes by a group of its offsets, or from its peaks by the first group."""
        ranges = {i: each for i, each in enumerate(self._space.ranges) if each.offsets}
        for groups in zip_longest(*(each.offsets for each in ranges.values())):
            for i, group in zip(ranges, groups, strict=True):
                if group:
                    yield self._move(x, i, [x[i] + offset for offset in group])
        for i, each in ranges.items():
            peaks = [peak for peak in each.peaks if abs(peak - x[i]) > _SAME_PERIOD]
            values = [peak + offset for peak in peaks for offset in each.offsets[0]]
            if values := [value for value in values if abs(value - x[i]) > _SAME_PERIOD]:
                yield _with_values(self._restarts(x, i)[:1], i, values)

    def _exchanges(self, x: Array) -> Iterator[Array]:
        """Two summands exchange their amplitudes, and their lengths or periods on like columns."""
        space, fresh = self._space, self._fresh
        roles = [
            {
                (tuple(space.ranges[i].columns), self._is_period[i]): i
                for i in np.flatnonzero(uses)
                if space.ranges[i].columns or space.is_variance[i]
            }
            for uses in self._uses
        ]
        for a, b in combinations(roles, 2):
            pairs = [(a[role], b[role]) for role in a if role in b and a[role] != b[role]]
            if space.is_variance[[i for i, _ in pairs]].all():
                continue
            here, there = np.array(pairs + [pair[::-1] for pair in pairs]).T
            move = np.array([x, np.where(self._beside(here) & ~self._is_period, fresh, x)])
            move[:, here] = x[there] + (fresh[here] - fresh[there]) * space.is_variance[here]
            yield move

    def _move(self, x: Array, i: int, values: Sequence[float]) -> Array:
        """Parameter i takes each value, and its summands stay as they are or start again."""
        amplitudes = (x - self._fresh)[self._beside(i) & self._space.is_variance]
        # An amplitude that has vanished has no gradient either, so it would never return.
        has_vanished = len(amplitudes) and amplitudes.max() < math.log(_SHARES[-1])
        return _with_values([x] * (not has_vanished) + self._restarts(x, i), i, values)

    def _restarts(self, x: Array, i: int) -> list[Array]:
        """x with the summands of parameter i, or all of them, as at first but for their periods."""
        own, rows = self._beside(i), []
        ways = list(product(_SHARES, (own, self._uses.any(axis=0))))
        for share, again in ways if len(self._uses) > 1 else ways[:1]:
            row = np.where(again & ~self._is_period, self._fresh, x)
            row[own & self._space.is_variance] += math.log(share)
            for noise in self._space.noise_indices:
                least, most = (math.log(share * each) for each in _NOISES)
                row[noise] = min(max(x[noise], least), most)
            rows.append(row)
        return rows

    def _beside(self, i: int | Indices) -> Any:
        """A mask of the parameters that share a summand with this one, or with any of these."""
        return self._uses[self._uses[:, np.atleast_1d(i)].any(axis=1)].any(axis=0)


def _with_values(rows: Sequence[Array], i: int, values: Sequence[float]) -> Array:
    move = np.repeat(rows, len(values), axis=0)
    move[:, i] = [*values] * len(rows)
    return move
