"""The space that a fit searches: logarithms of the free parameters, for y of size one."""

from __future__ import annotations

import copy
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._isa import core
from .._kernels import Constant, Custom, Kernel, Linear
from .._parameters import LARGEST, SMALLEST, Entry, Param, is_free, value_of
from .._types import Array
from .amplitudes import ADDED, balanced, gain, with_amplitudes
from .columns import Columns
from .ranges import DECADE, ranges
from .targets import Targets

if TYPE_CHECKING:
    from .._models.gp import GP

#: The first rung of the jitter ladder in the search, and those for precise and for exact data.
FLOORS = 1e-10, 1e-12, 1e-13

_LIMITS = math.log(SMALLEST) + 1e-9, math.log(LARGEST) - 1e-9
_NOISE_SHARE = math.log(0.1)
# Above the lowest jitter, or exact data would shrink the amplitude just to have less of that.
_LEAST_NOISE = math.log(10 * FLOORS[1])
_PROBES = 64  # points at which a Custom kernel's variance is measured


class Space:
    """Bounds and starts for a model's free parameters, and the way back to the model's units.

    Arrays have an element for each free parameter: the kernel's, and then the noise.
    """

    def __init__(self, model: GP, targets: Targets, columns: Columns) -> None:
        self.kernel = with_amplitudes(model.kernel)
        self.noise: Entry = ADDED if model._noise is None else model._noise
        self._columns = columns
        self._all = [*self.kernel._entries(), self.noise]
        self.free = np.flatnonzero([is_free(entry) for entry in self._all])
        self.entries = [self._all[i] for i in self.free]
        self.noise_is_free = is_free(self.noise)

        powers = np.zeros(len(self._all))
        for position, power in {**gain(self.kernel), -1: 1.0}.items():
            powers[position] = power
        #: Adding c times this multiplies the kernel and the noise by exp(c).
        self.gain: Array = powers[self.free]
        #: Whether that is all it changes, so that the best c is known in closed form.
        self.scalable = not targets.data.y_var.any() and all(
            value_of(entry) == 0 or (is_free(entry) and not getattr(entry, "prior", None))
            for entry, power in zip(self._all, powers, strict=True)
            if power
        )
        self._shift = targets.unit * powers
        values = np.array([value_of(entry) for entry in self._all])
        self._values = _exp(np.log(np.where(values > 0, values, 1)) - self._shift) * (values > 0)
        #: The logarithms of the user's values.
        self.given: Array = np.log(self._values[self.free])
        self._derive(targets)
        self._obey_user()

    def _derive(self, targets: Targets) -> None:
        """Set the bounds and the ranges of the starts from the data."""
        found = [*ranges(self.kernel, self._columns, targets.data.Y[:, 0])]
        found.append(found[0]._replace(peaks=(), is_length=False, mixed=False))
        limits = np.array([each[:4] for each in found]).T
        leaves = list(self.kernel._leaves())
        owners = [i for i, leaf in enumerate(leaves) for _ in leaf._entries()]
        constant = np.array([*(isinstance(leaves[i], Constant) for i in owners), True])
        raw = self._balanced(targets.unit, False)
        has_origin = any(isinstance(leaf, Linear) for leaf in leaves)
        centred = self._balanced(targets.unit, True) if has_origin else raw.copy()
        # The jitter grows with the amplitude, and must not stand in for a noise that is held down.
        most_noise = self.noise.limits[1] if isinstance(self.noise, Param) else math.inf
        most_noise = most_noise if self.noise_is_free else value_of(self.noise)
        most_noise = math.log(most_noise or SMALLEST) - targets.unit
        most_noise = max(most_noise, math.log(targets.data.y_var.min() or SMALLEST))
        headroom = min(max(most_noise - math.log(10 * FLOORS[0]), 4 * DECADE), 8 * DECADE)
        least, most = np.minimum(raw, centred) - 12 * DECADE, np.maximum(raw, centred) + headroom
        least[-1], most[-1], raw[-1] = _LEAST_NOISE, 4 * DECADE, _NOISE_SHARE

        self.ranges = [found[i] for i in self.free]
        #: Which are amplitudes, other constants, or the noise.
        self.is_variance = constant[self.free]
        limits = np.where(constant, [least, most, raw, raw], limits)[:, self.free]
        self.low: Array = limits[0]
        self.high: Array = limits[1]
        self._smooth, self._rough = limits[2:]
        self._centring: Array = (centred - raw)[self.free] * self.is_variance
        self._centring[len(self.free) - self.noise_is_free :] = 0
        #: Whether a Linear kernel's points lie so far from the origin that it needs two starts.
        self.is_off_centre = bool((np.abs(self._centring) > DECADE).any())
        offset = self._centring.max(initial=0) > 4 * DECADE or targets.data.Y.var(0).min() < 1e-6
        #: The first floor. A kernel that must hold a large offset has as large a jitter.
        self.floor = FLOORS[bool(offset and not targets.flat)]
        self._turn = self._turns(owners)
        #: Whether several leaves have lengths, and so may trade their roles.
        self.has_roles = bool(self._turn.any())

    def _balanced(self, unit: float, centred: bool) -> Array:
        X = self._columns.X

        def variance(leaf: Kernel) -> float:
            if isinstance(leaf, Linear):
                return self._columns.squared_norm(list(leaf._columns(X.shape[1])), centred)
            if isinstance(leaf, Custom):
                probes = np.ascontiguousarray(X[:: 1 + len(X) // _PROBES])
                return math.log(np.abs(leaf._compiled(X.shape[1]).diagonal(probes)).mean() or 1)
            return 0.0

        logs: Array = np.append(balanced(self.kernel, variance, unit), unit)
        return logs - self._shift

    def _turns(self, owners: list[int]) -> Array:
        """From 0 to 1: each length's place among the leaves, in the order of the user's values.

        Summands that start alike would stay alike, so they start at different lengths.
        """
        lengths: dict[int, list[int]] = {}
        for i, each in enumerate(self.ranges):
            if each.is_length:
                lengths.setdefault(owners[self.free[i]], []).append(i)
        turn = np.zeros(len(self.free))
        if len(lengths) > 1:
            ordered = sorted(lengths.values(), key=lambda own: -self.given[own].mean())
            for place, own in enumerate(ordered):
                turn[own] = place / (len(lengths) - 1)
        return turn

    def _obey_user(self) -> None:
        """Put the user's bounds in place of the derived ones, and make room for priors."""
        shift = self._shift[self.free]
        for i, entry in enumerate(self.entries):
            if not isinstance(entry, Param):
                continue
            low, high = self.low[i] + shift[i], self.high[i] + shift[i]
            least, most = entry.limits
            if entry.prior:
                bulk = _log(entry.prior.ppf([1e-6, 1 - 1e-6]))
                low, high = min(low, bulk[0]), max(high, bulk[1])
                first, last = entry.prior.support()
                if max(least, first) >= min(most, last):
                    raise ValueError(f"the prior of {entry!r} gives no weight to allowed values")
                least, most = max(least, first * (1 + 1e-9)), min(most, last * (1 - 1e-9))
            own_low, own_high = _log(np.array([least, most]))
            low = own_low if least > 0 else min(low, own_high - 6 * DECADE)
            high = own_high if most < math.inf else max(high, own_low + 6 * DECADE)
            self.low[i], self.high[i] = low - shift[i], high - shift[i]
        both = np.maximum([self.low, self.high], _LIMITS[0] - shift)
        self.low, self.high = np.minimum(both, _LIMITS[1] - shift)

    def users_starts(self) -> Array:
        """A row each: the user's values; and the user's shapes, with variances from the data."""
        added, variances = [entry is ADDED for entry in self.entries], self.is_variance.tolist()
        masks = [added] if added == variances else [added, variances]
        return np.where(masks, self.derived(0.0), self.given)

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
        leaf that the user made the smoothest is the roughest. If `centred`, a Linear kernel
        explains how y varies, and leaves it to the rest of the model to cancel its offset.
        """
        place = np.asarray(roughness)[..., None]
        if self.has_roles:
            place = (place + (1 - self._turn if reverse else self._turn)) / 2
        x: Array = self._smooth + place * (self._rough - self._smooth)
        if centred:
            x += self._centring
        if self.noise_is_free:
            x[..., -1] = np.log(noise)
        if peak is not None:
            periodic = [(i, each.peaks) for i, each in enumerate(self.ranges) if each.peaks]
            for later, (i, peaks) in enumerate(periodic):
                x[..., i] = peaks[(peak + later) % len(peaks)]
        return x

    def random(self, rng: np.random.Generator) -> Array:
        """A start from anywhere that is plausible."""
        x = self.derived(rng.random(), 10 ** rng.uniform(-4, 0), None, rng.random() < 0.5)
        x += rng.standard_normal(len(x))
        if self.is_off_centre and rng.random() < 0.5:
            x += self._centring
        for i, each in enumerate(self.ranges):
            if each.peaks and rng.random() < 0.7:
                x[i] = rng.choice([self.given[i], *each.peaks])
        return x

    def with_least_noise(self) -> Space:
        """The same space, in which a held noise is no less than a free one could be."""
        if self.noise_is_free or self._values[-1] >= math.exp(_LEAST_NOISE):
            return self
        twin = copy.copy(self)
        twin._values = np.append(self._values[:-1], math.exp(_LEAST_NOISE))
        twin.scalable = False
        return twin

    def compiled(self, length_deviation: float) -> core.Space:
        """The log of each length has a normal prior of this deviation about the user's value."""
        precision = ~self.is_variance / length_deviation**2
        rows = np.array([self.low, self.high, self.gain * self.scalable, self.given, precision])
        return core.Space(self._values, self.free.tolist(), rows)

    def at(self, x: Array) -> Array:
        """All the kernel's parameters and then the noise, in the units of the search."""
        values = self._values.copy()
        values[self.free] = _exp(x)
        return values

    def on_bounds(self, x: Array) -> tuple[Any, Any]:
        """Masks of the parameters that are on their lower bounds, and on their upper ones."""
        return x < self.low + 1e-6, x > self.high - 1e-6

    def natural(self, x: Array) -> Array:
        """The logarithms of the parameters, in the user's units."""
        return x + self._shift[self.free]

    def values(self, x: Array) -> list[float]:
        """The parameters in the user's units, which rounding does not take past a bound."""
        values: list[Any] = _exp(self.natural(x)).tolist()
        for i, entry in enumerate(self.entries):
            if x[i] == self.given[i]:
                values[i] = value_of(entry)
            if isinstance(entry, Param):
                for limit in entry.limits:
                    values[i] = (
                        limit if math.isclose(values[i], limit, rel_tol=1e-11) else values[i]
                    )
        return values


def _exp(logs: Array) -> Array:
    return np.exp(np.minimum(np.maximum(logs, _LIMITS[0]), _LIMITS[1]))


def _log(values: Array) -> Array:
    return np.log(np.clip(values, SMALLEST, LARGEST))
