"""Where a fit starts: at the user's values, and within the ranges that the kernel supplies."""

from __future__ import annotations

from collections import Counter
from itertools import product

import numpy as np

from .._kernels import ADDED_AMPLITUDE
from .._kernels.ranges import DECADE
from .._types import Array
from .space import SearchSpace

# Noises are shares of y's variance. benchmarks/tuning/search.py measures what each is worth.
_USUAL_NOISE = 0.1
_GRID_NOISES = np.array([0.2, 1e-3])
#: From smooth to rough, with a column for each of the grid's noises.
_GRID_ROUGHNESS = np.outer(np.linspace(0, 1, 5), np.ones(len(_GRID_NOISES)))
#: A random start's noise is log-uniform over so many decades below y's variance.
_RANDOM_NOISE_DECADES = 4
#: The chance that a random start takes a period from the periodogram or the user.
_PEAK_CHANCE = 0.7


class Starts:
    """Each start is an argument of the search space, along the last axis."""

    def __init__(self, space: SearchSpace) -> None:
        self._space = space
        self._smooth = np.array([limits.smooth for limits in space.ranges])
        self._rough = np.array([limits.rough for limits in space.ranges])
        #: Whether a Linear kernel's points lie so far from the origin that it needs two starts.
        self._is_off_centre = bool((np.abs(space.centring) > DECADE).any())
        self._ranks = self._length_ranks()
        self._has_several_lengths = bool(self._ranks.any())
        columns = {i: limits.columns[:1] for i, limits in enumerate(space.ranges) if limits.peaks}
        #: For each period, how many earlier ones draw on the same periodogram.
        self._periods = {
            i: [*columns.values()][:k].count(column)
            for k, (i, column) in enumerate(columns.items())
        }

    def _length_ranks(self) -> Array:
        """From 0 to 1: each length's place among the leaves on its columns, from the smoothest.

        Summands that start alike would stay alike, so they start at different lengths. Their order
        is that of the user's values, relative to the spreads of their columns.
        """
        space, lengths = self._space, dict[int, list[int]]()
        for i, limits in enumerate(space.ranges):
            if limits.is_length and space.vector.first_uses[i] < space.vector.parts["kernel"].stop:
                lengths.setdefault(space.owners[space.vector.first_uses[i]], []).append(i)
        ranks = np.zeros(len(space.ranges))
        if len(lengths) < 2:
            return ranks
        roughness, leaves_on = self._smooth - space.given, Counter[int]()
        for of_leaf in sorted(lengths.values(), key=lambda at: round(roughness[at].mean(), 3)):
            columns = {j for i in of_leaf for j in space.ranges[i].columns}
            ranks[of_leaf] = max((leaves_on[j] for j in columns), default=0)
            leaves_on.update(columns)
        return ranks / max(ranks.max(), 1)

    def users(self) -> Array:
        """The user's values, and then the user's shapes with variances from the data, as rows."""
        added = [parameter is ADDED_AMPLITUDE for parameter in self._space.vector.free]
        variances = self._space.is_variance.tolist()
        masks = [added] if added == variances else [added, variances]
        return np.where(masks, self.derived(0.0), self._space.given)

    def grid(self) -> list[Array]:
        """Groups of starts that probably share a basin: one for each roughness, or each peak."""
        space, noises, groups = self._space, 1 + self._space.noise.is_free, []
        peaks = None, *range(max(len(limits.peaks) for limits in space.ranges))
        has_order = self._has_several_lengths or any(self._periods.values())
        orders, origins = (False, True)[: 1 + has_order], (False, True)[: 1 + self._is_off_centre]
        for peak, reverse, centred in product(peaks, orders, origins):
            starts = self.derived(_GRID_ROUGHNESS, _GRID_NOISES, peak, reverse, centred)
            starts = starts[:, :noises]
            groups += list(starts) if peak is None else [np.concatenate(starts)]
        return groups

    def derived(
        self,
        roughness: float | Array,
        noise: float | Array = _USUAL_NOISE,
        peak: int | None = None,
        reverse: bool = False,
        centred: bool = False,
    ) -> Array:
        """A start from the data: from smooth at 0 to rough at 1, with this share of noise.

        An array of roughnesses gives a start for each, and the noise must broadcast to it.

        Periods are taken from this `peak` of the periodogram, if there is one. If `reverse`, the
        leaf that the user made the smoothest is the roughest, and later periods take earlier peaks.
        If `centred`, a Linear kernel explains how y varies, and leaves it to the rest of the model
        to cancel its offset.
        """
        space, place = self._space, np.asarray(roughness)[..., None]
        if self._has_several_lengths:
            place = (place + (1 - self._ranks if reverse else self._ranks)) / 2
        x: Array = self._smooth + place * (self._rough - self._smooth)
        if centred:
            x += space.centring
        for i in space.noise_indices:
            x[..., i] = np.log(noise)
        if peak is not None:
            for i, earlier in self._periods.items():
                peaks = space.ranges[i].peaks
                x[..., i] = peaks[(peak + (-earlier if reverse else earlier)) % len(peaks)]
        return x

    def random(self, rng: np.random.Generator) -> Array:
        """A start from anywhere that is plausible."""
        roughness, noise = rng.random(), 10 ** rng.uniform(-_RANDOM_NOISE_DECADES, 0)
        x = self.derived(roughness, noise, reverse=_coin_toss(rng))
        x += rng.standard_normal(len(x))
        if self._is_off_centre and _coin_toss(rng):
            x += self._space.centring
        for i, limits in enumerate(self._space.ranges):
            if limits.peaks and rng.random() < _PEAK_CHANCE:
                x[i] = rng.choice([self._space.given[i], *limits.peaks])
        return x


def _coin_toss(rng: np.random.Generator) -> bool:
    return rng.random() < 1 / 2
