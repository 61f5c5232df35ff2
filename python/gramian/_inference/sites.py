"""Gaussian sites: each observation as a pseudo-value with a variance, iterated to a fixed point."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._errors import ConvergenceError
from .._isa import core
from .._kernels import Kernel
from .._solvers import Noise, Plan
from .._types import Array
from .regression import Design, Regression

#: Of the root sum of squared changes in the sites, in their own deviations, for 100 sites.
TOLERANCE = 1e-6
_SHARE_OF_GAP = 0.05  # the error that an evidence may have, beside its distance from a rival
_MOST_SWEEPS = 1000
_MEMORY = 6  # of Anderson's acceleration
_DIVERGING = 3.0  # a growth of the change from one sweep to the next
_SLACK = 1e-8  # a fall of a bound, for each site, that is put down to rounding
_LEAST_DAMPING = 0.05
_STALLED = 25  # sweeps without a new least change
_ROUNDING = 1e3  # times the tolerance: a change that stalls below this is put down to rounding


class Sites(NamedTuple):
    """Each (processes, n), for the latent processes on which the observations depend."""

    values: Array
    precisions: Array


@dataclass(eq=False)
class Marginals:
    """One process at the observed points, given all its sites. Each array is (n,)."""

    regression: Regression
    site_values: Array
    site_variances: Array
    #: The site's value less the cavity's mean, and the sum of their variances.
    errors: Array
    error_variances: Array

    @property
    def cavity(self) -> tuple[Array, Array]:
        """The mean and variance at each point, given all the other sites."""
        variance = np.maximum(self.error_variances - self.site_variances, 0.0)
        return self.site_values - self.errors, variance

    @cached_property
    def residuals(self) -> tuple[Array, Array]:
        """The site's value less the posterior mean, and the posterior variance."""
        share = self.site_variances / self.error_variances
        return share * self.errors, self.site_variances * np.maximum(1 - share, 0.0)

    @cached_property
    def variational(self) -> tuple[Array, Array]:
        """`residuals`, with the variance that inducing points leave, as their bound counts it."""
        residuals, variance = self.residuals
        return residuals, variance + self.regression.factor.unexplained_variances()

    def cavity_log_density(self) -> float:
        """The sum of the log densities of the sites' values under their cavities."""
        variances = self.error_variances
        return -float((np.log(2 * np.pi * variances) + self.errors**2 / variances).sum()) / 2

    def expected_log_density(self) -> float:
        """The same in expectation under the posterior, as a variational bound has it."""
        residuals, variance = self.variational
        squares = (residuals**2 + variance) / self.site_variances
        return -float((np.log(2 * np.pi * self.site_variances) + squares).sum()) / 2


class LatentProcess(NamedTuple):
    """A latent process under fixed hyperparameters, as a regression on any sites."""

    design: Design
    plan: Plan
    kernel: Kernel
    #: The variance of an independent term at each point, within the likelihood.
    nugget: Noise
    #: A bound that stands for the cavities' variances, where only the posterior's mean is needed.
    variance_bound: float | None = None

    def given(self, values: Array, precisions: Array) -> Marginals:
        """The cavities are the leave-one-out predictions of the sites."""
        variances = 1 / precisions
        noise = Noise(self.nugget.common, self.nugget.known + variances)
        design = self.design.with_values(values[:, None], noise.known)
        regression = design.regress(self.plan, self.kernel, noise)
        if self.variance_bound is None:
            errors, error_variances = regression.leave_one_out(approximate=True)
        else:
            error_variances = variances + self.variance_bound
            errors = regression.residual(regression.factor.solved()) * error_variances[:, None]
        return Marginals(regression, values, variances, errors[:, 0], error_variances)


class Update(NamedTuple):
    """What a likelihood makes of the marginals."""

    sites: Sites
    #: What the evidence has beyond that of the regressions on the sites.
    correction: float
    #: (n,): the correction's derivative and information by the logarithm of each row's noise. They
    #: are zero unless the likelihood uses the noise.
    by_noise: Array | float = 0.0
    noise_information: Array | float = 0.0
    #: The correction's derivative and information by the logarithm of each likelihood scalar.
    gradient: Array = np.empty(0)
    information: Array = np.empty(0)


class FixedPoint(NamedTuple):
    """Where the iteration ended. The evidence is stationary there, as a function of the sites."""

    sites: Sites
    marginals: list[Marginals]
    update: Update

    def log_evidence(self) -> float:
        """With any trend integrated out."""
        gaussian = sum(each.regression.log_likelihood(None, True) for each in self.marginals)
        return gaussian + self.update.correction


def iterate(
    processes: Sequence[LatentProcess],
    update: Callable[[list[Marginals]], Update],
    start: Sites,
    is_bound: bool,
    tolerance: float = TOLERANCE,
    most_sweeps: int | None = None,
    memory: int = _MEMORY,
    rival: float | None = None,
) -> FixedPoint:
    """Update all the sites in parallel until they settle.

    The steps are extrapolated by Anderson's acceleration. One is taken back, and damped in the
    natural parameters, if the next change is much larger; or, where the evidence `is_bound` that
    the sites maximise, if that falls. Extrapolation could otherwise find a saddle.

    An evidence that is only to be compared with a `rival` needs less accuracy, the further it is
    from that. Its error is about the square of the change.
    """
    origin, n = start.values, start.values.shape[1]
    tolerance *= max(1.0, math.sqrt(n / 100))
    x = np.array([start.precisions, np.zeros_like(origin)])
    steps: list[Array] = []
    changes: list[Array] = []
    damping, last, least, stalled = 1.0, math.inf, math.inf, 0
    good, aim, evidence = x, x, -math.inf
    for _ in range(most_sweeps or _MOST_SWEEPS):
        sites = Sites(origin + x[1] / x[0], x[0])
        marginals = list(map(LatentProcess.given, processes, *sites))
        with np.errstate(all="ignore"):
            found = update(marginals)
            values, precisions = found.sites
            target = np.array([precisions, precisions * (values - origin)])
            change = _standardised(target - x, np.maximum(precisions, x[0]), marginals, origin)
            size = math.sqrt(np.einsum("i,i", change, change))
        least, stalled = (size, 0) if size < least else (least, stalled + 1)
        point = FixedPoint(sites, marginals, found)
        if size <= tolerance or (stalled > _STALLED and size <= _ROUNDING * tolerance):
            return point
        value = point.log_evidence() if is_bound or rival is not None else 0.0
        # Far from the fixed point, a vast gain may be only the rounding of vast terms.
        gap = 0.0 if rival is None else max(rival - value, min(value - rival, n))
        if size**2 <= _SHARE_OF_GAP * gap < math.inf:
            return point
        improves = value >= evidence - _SLACK * n if is_bound else size < _DIVERGING * last
        if not size < math.inf or not (improves or damping < _LEAST_DAMPING):
            if last == math.inf:
                break
            damping = damping if len(steps) > 1 else damping / 2
            x, steps, changes = (1 - damping) * good + damping * aim, [], []
            continue
        if is_bound or size < last:
            damping = min(1.2 * damping, 1.0)
        good, aim, last, evidence = x, target, size, value
        steps = [*steps, (1 - damping) * x + damping * target][-1 - memory :]
        changes = [*changes, change][-1 - memory :]
        x = core.extrapolate_sites(steps, changes) if len(steps) > 1 else steps[0]
    raise ConvergenceError(
        "the approximation to this likelihood does not settle under these hyperparameters: its"
        f" sites still move by {least:.2g} deviations. Lower the kernel's amplitude, bring the"
        " mean or the noise nearer to the data's, or let fit choose them"
    )


def _standardised(
    step: Array, precisions: Array, marginals: list[Marginals], origin: Array
) -> Array:
    """A step in the natural parameters, whose norm bounds its effect in posterior deviations."""
    effects = step / np.sqrt(precisions)
    for k, each in enumerate(marginals):
        residuals, variances = each.residuals
        effects[1, k] -= effects[0, k] * (each.site_values - origin[k] - residuals)
        effects[0, k] *= np.sqrt(variances)
    return np.asarray(effects).ravel()
