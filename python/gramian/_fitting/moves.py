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

# benchmarks/tuning/search.py measures what each of these is worth.
#: A summand restarts with each of these shares of its initial amplitude.
_RESTART_SHARES = 0.3, 0.003
#: The least and the most noise at a restart, relative to the restarted summand's variance.
_RESTART_NOISES = 1e-3, 0.1
#: Lengths restart at their smoothest, and other parameters at this roughness.
_RESTART_ROUGHNESS = 0.5
#: Skip a trial length whose logarithm is within this distance of the current one.
_SAME_LENGTH = 0.7
#: Skip a trial period whose logarithm is within this distance of the current one.
_SAME_PERIOD = 0.05
#: The residuals show detail if their serial correlation exceeds so many standard errors.
_SIGNIFICANT_CORRELATION = 2.0
#: So many of the shortest trial lengths may have looked like noise on a smaller subset.
_UNRESOLVED_LENGTHS = 2


class Moves:
    """A move is an array (starts, arguments), of which the best start is worth a search."""

    def __init__(self, space: SearchSpace, starts: Starts) -> None:
        self._space, summands = space, space.kernel.summands
        is_length = np.array([limits.is_length for limits in space.ranges], bool)
        self._is_period = np.array([bool(limits.peaks) for limits in space.ranges], bool)
        self._initial = np.where(is_length, *starts.derived(np.array([0.0, _RESTART_ROUGHNESS])))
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

        `residual` gives the residuals of the model at x, at the points of `scales`. Unless
        `exhaustive`, a length moves only where those residuals are serially correlated.
        """
        kinds = (
            self._to_peaks(x, scales, residual),
            self._to_trial_lengths(x, scales, residual, exhaustive),
            self._by_offsets(x),
            self._exchanges(x),
            self.reflections(x),
        )
        moves = (move for move in chain.from_iterable(zip_longest(*kinds)) if move is not None)
        return list(islice(moves, count))

    def reflections(self, x: Array) -> Iterator[Array]:
        """One level's covariances with all the others change their signs."""
        columns = [limits.factor_column for limits in self._space.ranges]
        is_entry = np.array([column is not None for column in columns], bool)
        rows = np.cumsum([column == 0 for column in columns]) * is_entry  # of W, from one
        if rows.any():
            yield np.where(rows == np.arange(1, rows.max() + 1)[:, None], -x, x)

    def _to_peaks(
        self, x: Array, scales: DataScales, residual: Callable[[], Array]
    ) -> Iterator[Array]:
        """A period goes to a peak of the residuals' periodogram."""
        if not self._is_period.any():
            return
        space = self._space
        ranges = space.kernel.search_ranges(scales, residual())
        uses = [(i, over_factor(ranges[at], space.vector.all[at]).peaks) for at, i in self._links]
        for rank in range(max(len(peaks) for _, peaks in uses)):
            for i, peaks in uses:
                if rank < len(peaks):
                    yield self._move(x, i, [peaks[rank] / space.ranges[i].unit])

    def _to_trial_lengths(
        self, x: Array, scales: DataScales, residual: Callable[[], Array], exhaustive: bool
    ) -> Iterator[Array]:
        """One length becomes shorter or longer, first where the residuals are least like noise.

        Unless `exhaustive`, it only becomes shorter, and only if they are serially correlated.
        """
        ranges = self._space.ranges
        order = [i for i, limits in enumerate(ranges) if limits.trials]
        if len(order) > 1 or (order and not exhaustive):
            z = scales.serial_correlation(residual()).tolist()
            scores = {i: max((z[j] for j in ranges[i].columns), default=0.0) for i in order}
            order = [i for i in order if exhaustive or scores[i] > _SIGNIFICANT_CORRELATION]
            order.sort(key=lambda i: -scores[i])
        for sign in (-1, 1) if exhaustive else (-1,):
            for i in order:
                trials = ranges[i].trials[: None if exhaustive else _UNRESOLVED_LENGTHS]
                lengths = [length for length in trials if sign * (length - x[i]) > _SAME_LENGTH]
                if sign < 0 and exhaustive and len(lengths) == len(trials) > 1:
                    lengths.pop()  # the longest would score best, and lead back to the optimum
                if lengths:
                    yield self._move(x, i, lengths)

    def _by_offsets(self, x: Array) -> Iterator[Array]:
        """A period is multiplied or divided, and then goes to the multiples of its peaks."""
        ranges = {i: limits for i, limits in enumerate(self._space.ranges) if limits.offsets}
        for groups in zip_longest(*(limits.offsets for limits in ranges.values())):
            for i, group in zip(ranges, groups, strict=True):
                if group:
                    yield self._move(x, i, [x[i] + offset for offset in group])
        for i, limits in ranges.items():
            peaks = [peak for peak in limits.peaks if abs(peak - x[i]) > _SAME_PERIOD]
            periods = [peak + offset for peak in peaks for offset in limits.offsets[0]]
            if periods := [period for period in periods if abs(period - x[i]) > _SAME_PERIOD]:
                # At x the cyclic summand may be playing the trend, while another follows the cycle.
                # So the other summands may need to restart too.
                yield _with_values(self._restarts(x, i, _RESTART_SHARES[:1]), i, periods)

    def _exchanges(self, x: Array) -> Iterator[Array]:
        """Two summands exchange their amplitudes, and their lengths or periods on like columns."""
        space, initial = self._space, self._initial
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
            to, source = np.array(pairs + [pair[::-1] for pair in pairs]).T
            move = np.array([x, np.where(self._in_summands_of(to) & ~self._is_period, initial, x)])
            move[:, to] = x[source] + (initial[to] - initial[source]) * space.is_variance[to]
            yield move

    def _move(self, x: Array, i: int, values: Sequence[float]) -> Array:
        """Parameter i takes each value, and its summands either stay as they are or restart."""
        amplitudes = (x - self._initial)[self._in_summands_of(i) & self._space.is_variance]
        # An amplitude that has vanished has no gradient either, so it would never return.
        has_vanished = len(amplitudes) and amplitudes.max() < math.log(min(_RESTART_SHARES))
        return _with_values([x] * (not has_vanished) + self._restarts(x, i), i, values)

    def _restarts(self, x: Array, i: int, shares: Sequence[float] = _RESTART_SHARES) -> list[Array]:
        """Copies of x in which the summands of parameter i, or all summands, restart.

        A summand that restarts keeps its periods, and takes its initial values otherwise.
        """
        in_summands, rows = self._in_summands_of(i), []
        ways = list(product(shares, (in_summands, self._uses.any(axis=0))))
        for share, restarted in ways if len(self._uses) > 1 else ways[:1]:
            row = np.where(restarted & ~self._is_period, self._initial, x)
            row[in_summands & self._space.is_variance] += math.log(share)
            least, most = (math.log(share * ratio) for ratio in _RESTART_NOISES)
            for noise in self._space.noise_indices:
                row[noise] = min(max(x[noise], least), most)
            rows.append(row)
        return rows

    def _in_summands_of(self, i: int | Indices) -> Any:
        """A mask of the parameters that share a summand with any parameter in i."""
        return self._uses[self._uses[:, np.atleast_1d(i)].any(axis=1)].any(axis=0)


def _with_values(rows: Sequence[Array], i: int, values: Sequence[float]) -> Array:
    """A copy of each row for each value of parameter i."""
    move = np.repeat(rows, len(values), axis=0)
    move[:, i] = [*values] * len(rows)
    return move
