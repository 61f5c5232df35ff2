"""Where a fit starts: at the user's values, and within the ranges that the kernel supplies."""

from __future__ import annotations

from itertools import product

import numpy as np

from .._kernels import ADDED_AMPLITUDE
from .._kernels.ranges import DECADE
from .._types import Array
from .space import SearchSpace

_NOISES = np.array([0.2, 1e-3])  # as shares of y's variance
_ROUGHNESS = np.outer([0.0, 0.25, 0.5, 0.75, 1.0], [1, 1])  # with a column for each noise


class Starts:
    """Each start is an argument of the search space, along the last axis."""

    def __init__(self, space: SearchSpace) -> None:
        self._space = space
        self._smooth = np.array([each.smooth for each in space.ranges])
        self._rough = np.array([each.rough for each in space.ranges])
        #: Whether a Linear kernel's points lie so far from the origin that it needs two starts.
        self._is_off_centre = bool((np.abs(space.centring) > DECADE).any())
        self._ranks = self._length_ranks()
        self._has_several_lengths = bool(self._ranks.any())
        columns = {i: each.columns[:1] for i, each in enumerate(space.ranges) if each.peaks}
        #: For each period, how many earlier ones draw on the same periodogram.
        self._periods = {
            i: [*columns.values()][:k].count(own) for k, (i, own) in enumerate(columns.items())
        }

    def _length_ranks(self) -> Array:
        """From 0 to 1: each length's place among the leaves, in the order of the user's values.

        Summands that start alike would stay alike, so they start at different lengths.
        """
        space = self._space
        owners = space.owners
        lengths: dict[int, list[int]] = {}
        for i, each in enumerate(space.ranges):
            if each.is_length and space.vector.first_uses[i] < space.vector.parts["kernel"].stop:
                lengths.setdefault(owners[space.vector.first_uses[i]], []).append(i)
        ranks = np.zeros(len(space.ranges))
        if len(lengths) > 1:
            ordered = sorted(lengths.values(), key=lambda own: -space.given[own].mean())
            for place, own in enumerate(ordered):
                ranks[own] = place / (len(lengths) - 1)
        return ranks

    def users(self) -> Array:
        """A row each: the user's values; and the user's shapes, with variances from the data."""
        added = [each is ADDED_AMPLITUDE for each in self._space.vector.free]
        variances = self._space.is_variance.tolist()
        masks = [added] if added == variances else [added, variances]
        return np.where(masks, self.derived(0.0), self._space.given)

    def grid(self) -> list[Array]:
        """Groups of starts that probably share a basin: one for each roughness, or each peak."""
        space, noises, groups = self._space, 1 + self._space.noise.is_free, []
        peaks = None, *range(max(len(each.peaks) for each in space.ranges))
        has_order = self._has_several_lengths or any(self._periods.values())
        orders, origins = (False, True)[: 1 + has_order], (False, True)[: 1 + self._is_off_centre]
        for peak, reverse, centred in product(peaks, orders, origins):
            starts = self.derived(_ROUGHNESS, _NOISES, peak, reverse, centred)[:, :noises]
            groups += list(starts) if peak is None else [np.concatenate(starts)]
        return groups

    def derived(
        self,
        roughness: float | Array,
        noise: float | Array = 0.1,
        peak: int | None = None,
        reverse: bool = False,
        centred: bool = False,
    ) -> Array:
        """A start from the data: from smooth at 0 to rough at 1, with this share of noise.

        An array of roughnesses gives one for each, and the noise must broadcast to it.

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
        x = self.derived(rng.random(), 10 ** rng.uniform(-4, 0), None, rng.random() < 0.5)
        x += rng.standard_normal(len(x))
        if self._is_off_centre and rng.random() < 0.5:
            x += self._space.centring
        for i, each in enumerate(self._space.ranges):
            if each.peaks and rng.random() < 0.7:
                x[i] = rng.choice([self._space.given[i], *each.peaks])
        return x
