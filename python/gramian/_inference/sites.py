"""Gaussian sites: each observation as a pseudo-value with a variance, iterated to a fixed point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
MOST_SWEEPS = 1000
_MEMORY = 6  # of Anderson's acceleration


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

    @property
    def alpha(self) -> Array:
        """K⁻¹(values - mean), where K includes the sites' variances."""
        return self.errors / self.error_variances

    def arrays(self) -> list[Array]:
        """The members of the core's `Marginals`."""
        return [self.site_values, self.site_variances, self.errors, self.error_variances]


class LatentProcess(NamedTuple):
    """A latent process under fixed hyperparameters, as a regression on any sites."""

    design: Design
    plan: Plan
    kernel: Kernel
    #: The variance of an independent term at each point, within the likelihood.
    nugget: Noise
    #: A bound that stands for the cavities' variances, where only the posterior's mean is needed.
    variance_bound: float | None = None

    def noise_with(self, site_variances: Array) -> Noise:
        """That of a regression on such sites."""
        return Noise(self.nugget.common, self.nugget.known + site_variances)

    def regress(self, values: Array, variances: Array) -> Regression:
        """The process given sites with these values and variances."""
        noise = self.noise_with(variances)
        design = self.design.with_values(values[:, None], noise.known)
        return design.regress(self.plan, self.kernel, noise)

    def given(self, values: Array, precisions: Array) -> Marginals:
        """The cavities are the leave-one-out predictions of the sites."""
        variances = 1 / precisions
        regression = self.regress(values, variances)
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


class Settling(NamedTuple):
    """When the iteration stops, as in cpp/gramian/likelihoods/sites.hpp."""

    is_bound: bool
    tolerance: float
    most_sweeps: int
    memory: int = _MEMORY
    rival: float | None = None


def iterate(
    processes: Sequence[LatentProcess],
    update: Callable[[list[Marginals]], Update],
    start: Sites,
    is_bound: bool,
    tolerance: float = TOLERANCE,
    most_sweeps: int = MOST_SWEEPS,
    memory: int = _MEMORY,
    rival: float | None = None,
) -> FixedPoint:
    """Update all the sites in parallel until they settle. The core chooses each step.

    If the evidence `is_bound`, the sites maximise it. An evidence that is only to be compared with
    a `rival` needs less accuracy, the further it is from that.
    """
    latest: list[FixedPoint] = []

    def sweep(values: Array, precisions: Array) -> tuple[Array, Sites, float]:
        latest.clear()  # frees the last sweep's factors
        marginals = list(map(LatentProcess.given, processes, values, precisions))
        latest.append(point := FixedPoint(Sites(values, precisions), marginals, update(marginals)))
        evidence = point.log_evidence() if is_bound or rival is not None else 0.0
        return (
            np.array([m.arrays() for m in marginals]).swapaxes(0, 1),
            point.update.sites,
            evidence,
        )

    settling = Settling(is_bound, tolerance, most_sweeps, memory, rival)
    with np.errstate(all="ignore"):
        has_settled, least_change = core.settle_sites(sweep, start, settling)
    if has_settled:
        return latest[0]
    raise ConvergenceError(
        "the approximation to this likelihood does not settle under these hyperparameters: its"
        f" sites still move by {least_change:.2g} deviations. Lower the kernel's amplitude, bring"
        " the mean or the noise nearer to the data's, or let fit choose them"
    )
