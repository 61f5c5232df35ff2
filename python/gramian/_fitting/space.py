"""The space that a fit searches: the transformed free parameters, for y of size one."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from .._inference.model import Model
from .._inference.noise import NoiseVariances
from .._isa import core
from .._kernels import ADDED_AMPLITUDE, Kernel, with_amplitudes
from .._kernels.data_scales import DataScales
from .._kernels.ranges import DECADE, VARIANCE, Range
from .._parameters import LARGEST, SMALLEST, Hyperparameter, ParameterVector
from .._types import Array
from .priors import NormalPrior, default_prior
from .scaled_mean import mean_ranges
from .targets import Targets

#: The first rung of the jitter ladder in the search, and those for precise and for exact data.
MIN_JITTERS = 1e-10, 1e-12, 1e-13

_LIMITS = math.log(SMALLEST) + 1e-9, math.log(LARGEST) - 1e-9
# The noise stays above the lowest jitter, or exact data would shrink the amplitude to lower that.
_NOISE = VARIANCE._replace(
    low=math.log(10 * MIN_JITTERS[1]), high=4 * DECADE, smooth=-DECADE, rough=-DECADE
)
_TARGET_SCALE = VARIANCE._replace(low=-8 * DECADE, high=8 * DECADE)
#: How far an amplitude may exceed its share of the variance. The default prior lets lengths grow
#: together, and the amplitude with them, so it stops before the jitter would blur exact data.
_HEADROOM = {False: 8 * DECADE, True: 5 * DECADE}
_ON_BOUND = 1e-6


class SearchSpace:
    """Bounds for a model's free parameters, and the way back to the model's units.

    The search's argument x is `theta`, less the logarithm of y's variance where that is the unit.
    A real parameter counts in the `unit` of its range. It ends with the log scales of the targets,
    if those cannot be profiled out.
    """

    def __init__(
        self,
        model: Model,
        targets: Targets,
        scales: DataScales,
        default_priors: bool | NormalPrior = False,
    ) -> None:
        is_added = model.likelihood.fits_noise and not model.noise.given
        noise = NoiseVariances((ADDED_AMPLITUDE,)) if is_added else model.noise
        #: The user's, with every amplitude that a fit adds.
        self.model = replace(model.map_kernels(with_amplitudes), noise=noise, scales=None)
        parts = self.model.hyperparameters()
        #: The one noise, or one for each output.
        self.kernel, self.noises = self.model.kernel, parts["noise"]
        #: A free one, if there is any.
        self.noise = next((each for each in self.noises if each.is_free), self.noises[0])
        #: For each hyperparameter, a number for the leaf that it belongs to.
        self.owners = [
            *self.kernel.owners(),
            *[-1] * (len(self.noises) + len(model.likelihood.scalars)),
        ]
        if (second := self.model.likelihood.kernel) is not None:
            self.owners += [len(self.owners) + leaf for leaf in second.owners()]
        self.owners += [-1] * len(parts.get("mean", ()))
        t = targets.data.Y.shape[1] * targets.searches_scales
        self.vector = vector = ParameterVector(**parts, scales=[Hyperparameter(1.0)] * t)
        self._noise_positions = noises = range(len(vector.all))[vector.parts["noise"]]
        #: The places in x of those that are free.
        self.noise_indices = sorted({i for position, i in vector.links if position in noises})
        self.has_priors = any(each.prior for each in vector.free)

        #: Multiplying each hyperparameter by c to this power multiplies K by c.
        self.powers: Array = np.zeros(len(vector.all))
        for position, power in self.kernel.amplitude_powers().items():
            self.powers[position] = power
        self.powers[vector.parts["noise"]] = 1.0
        powers, first = self.powers.tolist(), vector.first_uses
        #: Whether the best c is known in closed form.
        self.scalable = (
            model.likelihood.is_gaussian
            and not targets.data.y_var.any()
            and all(
                each.value == 0 or (each.is_free and not each.prior)
                for each, power in zip(vector.all, powers, strict=True)
                if power
            )
            and all(powers[position] == powers[first[i]] for position, i in vector.links)
        )
        shifts = targets.unit * self.powers
        shifts[vector.parts["noise"]] += targets.noise_units
        self._shift: Array = shifts[first]
        self._links = [
            (
                position,
                i,
                vector.all[position].factor * math.exp(shifts[first[i]] - shifts[position]),
                vector.free[i].is_real,
            )
            for position, i in vector.links
        ]
        self._values = vector.values.copy()
        scaled = (self.powers > 0) & (vector.values > 0)
        self._values[scaled] = _exp(np.log(vector.values[scaled]) - shifts[scaled])
        #: The user's values.
        self.given: Array = self._clipped(vector.transformed(vector.parameters) - self._shift)
        self._derive(targets, scales, shifts, _HEADROOM[bool(default_priors)])
        if default_priors and model.likelihood.uses_noise:
            self._bound_offsets(targets)
        self._obey_user()
        if (offset := self.centring.max(initial=0) - self.centring.min(initial=0)) > 0:
            likelihood = self.model.likelihood.for_offset(float(_exp(offset / 2)))
            self.model = replace(self.model, likelihood=likelihood)
        self._take_units()
        #: The default prior's informative part, if it has one.
        self.informative = informative = (
            default_priors.in_search_space(vector, self.powers, self.scalable)
            if isinstance(default_priors, NormalPrior)
            else None
        )
        self._prior = (
            default_prior(
                self.owners,
                vector,
                self.ranges,
                self.centring,
                self.powers,
                self.scalable,
                informative,
            )
            if default_priors
            else None
        )

    def _derive(
        self, targets: Targets, scales: DataScales, shifts: Array, most_headroom: float
    ) -> None:
        """Set the bounds and the ranges of the starts from the data."""
        kernel, vector = self.kernel, self.vector
        own = shifts[vector.parts["kernel"]]
        raw = centred = kernel.balanced(scales, False, targets.unit)[0] - own
        if not kernel.is_stationary:
            centred = kernel.balanced(scales, True, targets.unit)[0] - own
        # The jitter grows with the amplitude, and must not stand in for a noise that is held down.
        most_noise = self.noise.limits[1] if self.noise.is_free else self.noise.value
        most_noise = math.log(most_noise or SMALLEST)
        most_noise -= shifts[self._noise_positions[self.noises.index(self.noise)]]
        most_noise = max(most_noise, math.log(targets.data.y_var.min() or SMALLEST))
        headroom = min(max(most_noise - math.log(10 * MIN_JITTERS[0]), 4 * DECADE), most_headroom)
        found, centring = kernel.search_ranges(scales, targets.signal), np.zeros(len(vector.all))
        for i, (a, b) in enumerate(zip(raw.tolist(), centred.tolist(), strict=True)):
            if found[i].is_variance:
                low, high, centring[i] = min(a, b) - 12 * DECADE, max(a, b) + headroom, b - a
                found[i] = Range(low, high, a, a, is_variance=True)
        found += [_NOISE] * len(self.noises)
        found += self.model.likelihood.scalar_ranges(targets.data)
        if (second := self.model.likelihood.kernel) is not None:
            own_ranges = second.search_ranges(scales, np.abs(targets.signal))
            for each, log in zip(own_ranges, second.balanced(scales, False, 0.0)[0], strict=True):
                variance = Range(log - 6 * DECADE, log + 3 * DECADE, log, log, is_variance=True)
                found.append(variance if each.is_variance else each)
        if self.model.has_mean_parameters:
            found += mean_ranges(self.model.mean, targets.for_inference(targets.data).X)
        found += [_TARGET_SCALE] * (len(vector.all) - len(found))

        #: That of each free parameter.
        self.ranges = [over_factor(found[i], vector.all[i]) for i in vector.first_uses]
        for position, i in vector.links:
            if peaks := over_factor(found[position], vector.all[position]).peaks:
                of_all_uses = [*dict.fromkeys([*self.ranges[i].peaks, *peaks])]
                self.ranges[i] = self.ranges[i]._replace(peaks=of_all_uses)
        #: Which are amplitudes, other constants, the noise or scales.
        self.is_variance = np.array([each.is_variance for each in self.ranges], bool)
        self.low: Array = np.array([each.low for each in self.ranges])
        self.high: Array = np.array([each.high for each in self.ranges])
        #: What to add to x, for a kernel with an origin to explain only how y varies.
        self.centring: Array = centring[vector.first_uses]
        offset = self.centring.max(initial=0) > 4 * DECADE or targets.data.Y.var(0).min() < 1e-6
        is_precise = (offset and not targets.flat) or not self.model.likelihood.is_gaussian
        #: The least jitter at first. A kernel that must hold a large offset has as large a jitter,
        #: and sites have variances of their own.
        self.floor = MIN_JITTERS[1] if is_precise else MIN_JITTERS[0]

    def _bound_offsets(self, targets: Targets) -> None:
        """Keep the deviation of the levels' offsets within about three times the range of y.

        A few levels say little of that deviation, and one far draw of it would dominate the
        variance at a new level. Other amplitudes need their room, since they grow with lengths.
        """
        summands, end = self.kernel.summands, 0
        squared_range = max(np.ptp(targets.data.Y, axis=0).max(), 1.0) ** 2
        room = math.log(len(summands) * squared_range) + DECADE  # over a summand's share
        for summand in summands:
            positions = range(end, end := end + len(summand.hyperparameters()))
            free = [i for position, i in self.vector.links if position in positions]
            if summand.has_levels and len(free) == 1 and self.is_variance[i := free[0]]:
                share = self.ranges[i].smooth + max(self.centring[i], 0.0)
                self.high[i] = min(self.high[i], share + room)

    def _obey_user(self) -> None:
        """Put the user's bounds in place of the derived ones, and make room for priors."""
        for i, each in enumerate(self.vector.free):
            if each.param is None:
                continue
            transform, shift = np.asarray if each.is_real else _log, self._shift[i]
            low, high, (least, most) = self.low[i] + shift, self.high[i] + shift, each.support()
            if each.prior:
                bulk = transform(each.prior.ppf([1e-6, 1 - 1e-6]))
                low, high = min(low, bulk[0]), max(high, bulk[1])
            own_low, own_high = transform(np.array([least, most]))
            room = high - low if each.is_real else 6 * DECADE
            has_least = least > (-math.inf if each.is_real else 0)
            low = own_low if has_least else min(low, own_high - room)
            high = own_high if most < math.inf else max(high, own_low + room)
            self.low[i], self.high[i] = low - shift, high - shift
        self.low, self.high = (
            self._clipped(x + self._shift) - self._shift for x in (self.low, self.high)
        )

    def _take_units(self) -> None:
        """Rescale the real parameters, since the optimiser takes a step of one as large."""
        units = [each.unit for each in self.ranges]
        self._units: Array = np.array(units)
        if not self.vector.is_real.any():
            return
        self.given, self.low, self.high = (
            x / self._units for x in (self.given, self.low, self.high)
        )
        self.ranges = [each.divided(each.unit) for each in self.ranges]
        self._links = [(at, i, factor * units[i], real) for at, i, factor, real in self._links]

    def theta(self, x: Array) -> Array:
        """The model's transformed parameters."""
        return x * self._units + self._shift

    def _clipped(self, theta: Array) -> Array:
        """Within the logarithms that float64 can undo."""
        return np.where(
            self.vector.is_real, theta, np.minimum(np.maximum(theta, _LIMITS[0]), _LIMITS[1])
        )

    def with_least_noise(self) -> SearchSpace:
        """The same space, in which a held noise is no less than a free one could be."""
        held = [at for at in self._noise_positions if not self.vector.all[at].is_free]
        if not (small := [at for at in held if self._values[at] < math.exp(_NOISE.low)]):
            return self
        twin = copy.copy(self)
        twin._values = self._values.copy()
        twin._values[small] = math.exp(_NOISE.low)
        twin.scalable = False
        return twin

    def compiled(self) -> core.SearchSpace:
        """The core's form."""
        direction = self.powers[self.vector.first_uses] * self.scalable
        rows = np.array([self.low, self.high, direction])
        columns: dict[tuple[int, int], list[int]] = {}
        for i, each in enumerate(self.ranges):
            if each.factor_column is not None:
                owner = self.owners[self.vector.first_uses[i]]
                columns.setdefault((owner, each.factor_column), []).append(i)
        return core.SearchSpace(self._values, self._links, rows, self._prior, [*columns.values()])

    def log_prior(self, x: Array) -> tuple[float, Array, Array]:
        """`ParameterVector.prior_derivatives` for the user's priors."""
        value, gradient, hessian_diag = self.vector.prior_derivatives(
            self.theta(x), self.theta(self.low), self.theta(self.high)
        )
        return value, gradient * self._units, hessian_diag * self._units**2

    def values_at(self, x: Array) -> Array:
        """All the hyperparameters, in the units of the search."""
        return self.compiled().values_at(x)

    def kernel_at(self, x: Array) -> Kernel:
        """In the units of the search."""
        return self.kernel.with_values(self.values_at(x)[self.vector.parts["kernel"]])

    def noise_at(self, x: Array) -> float:
        """The least, in the units of the search."""
        return float(min(self.values_at(x)[self.vector.parts["noise"]].tolist()))

    def log_scales(self, values: Array) -> Array:
        """Those of the targets, which sum to zero."""
        logs = np.log(values[self.vector.parts["scales"]])
        return np.asarray(logs - logs.mean())

    def on_bounds(self, x: Array) -> tuple[Any, Any]:
        """Masks of the parameters that are on their lower bounds, and on their upper ones."""
        return x < self.low + _ON_BOUND, x > self.high - _ON_BOUND

    def parameters(self, x: Array) -> Array:
        """The free parameters in the user's units, which rounding does not take past a bound."""
        values = self.vector.untransformed(self._clipped(self.theta(x)))
        values = np.where(x == self.given, self.vector.parameters, values)
        for i, each in enumerate(self.vector.free):
            for limit in each.limits if each.param else ():
                values[i] = limit if math.isclose(values[i], limit, rel_tol=1e-11) else values[i]
        return values


def over_factor(found: Range, use: Hyperparameter) -> Range:
    """The range of a named parameter, from that of a multiple of it."""
    if use.factor == 1:
        return found
    if use.is_real:
        return found.divided(use.factor)._replace(unit=found.unit / abs(use.factor))
    return found.divided(1.0, math.log(use.factor))


def _exp(logs: Array) -> Array:
    return np.exp(np.minimum(np.maximum(logs, _LIMITS[0]), _LIMITS[1]))


def _log(values: Array) -> Array:
    return np.log(np.clip(values, SMALLEST, LARGEST))
