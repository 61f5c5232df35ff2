"""Generalised least squares over a solver's factor: the likelihood, and the trend's share."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import numpy as np

from .. import _inputs, _memory
from .._isa import core
from .._kernels import Kernel
from .._matrices import product
from .._solvers import Factor, Problem
from .._solvers.distributed import Connection
from .._types import Array
from .means import Basis, Mean, is_trend, known_mean
from .observations import Observations

_ROUNDING = 1e-12  # relative, in putting a trend through points
_CANCELLATION = 1e4  # in the misfit, beyond which predictions lose more than a share of the noise


class Design:
    """The solver's problem for some data and a mean: B = [y - mean, basis].

    The ordinary least-squares trend is taken out of y first, so that a large offset never reaches
    the solver, where it would cancel against itself.
    """

    def __init__(
        self,
        mean: Mean,
        data: Observations,
        basis: Basis | None = None,
        client: Connection | None = None,
    ) -> None:
        self.mean = mean
        self.data = data
        self.targets: int = data.Y.shape[1]
        self.basis = basis or (Basis(mean, data.X) if is_trend(mean) and len(data.X) else None)
        B = data.Y
        if self.basis is not None:
            H = self.basis(data.X)
            self.ordinary = _least_squares(H, B, data.trust(), orthonormal=basis is None)
            B = np.concatenate([B - product(H, self.ordinary), H], axis=1)
        elif mean is not None and len(B):
            B = B - known_mean(mean, data.X, self.targets)
        self.problem = Problem(data.X, data.y_var, B, B.shape[1] - self.targets, client)


class Regression:
    """The trend's estimate and the likelihood there. Target j has the covariance scales[j] K."""

    #: The points of no variance at which a trend is not zero, so that it must pass through them.
    pins: Sequence[int] = ()
    _pinned = 0  # how many coefficients they settle
    #: (p, p): R with R Rᵀ = (HᵀK⁻¹H)⁻¹, the covariance of the coefficients.
    root: Array = _inputs.frozen(np.empty((0, 0)))
    #: (p, t): what generalised least squares adds to the ordinary coefficients, if there are any.
    correction: Array
    _trend_logdet = 0.0

    def __init__(self, design: Design, factor: Factor) -> None:
        self.design = design
        self.factor = factor
        #: (t,): rᵀK⁻¹r for each target's residual r.
        self.misfit = factor.squares
        if design.basis is None:
            return
        if certain := certain_points(factor.kernel, factor.noise, design.problem):
            self.pins = [i for i in certain if design.problem.B[i, design.targets :].any()]
        estimate = self._pin() if self.pins else core.estimate_trend(factor.squares, factor.cross)
        self.correction, self.root, self.misfit, self._trend_logdet = estimate

    def refined(self) -> Regression:
        """The same, from a y that the estimated trend has left, if the ordinary one left too much.

        Where K has little variance along the trend, K⁻¹y is mostly the trend's, and cancels.
        """
        design, factor, t = self.design, self.factor, self.design.targets
        if design.basis is None or not np.count_nonzero(
            factor.squares[:t] > _CANCELLATION * self.misfit
        ):
            return self
        design, B = copy.copy(design), design.problem.B
        design.ordinary = self.coefficients
        design.problem = design.problem._replace(B=np.hstack([self.residual(B), B[:, t:]]))
        plan = factor.solver._plan(factor.kernel, design.problem)
        return Regression(design, plan(factor.kernel, factor.noise, factor.jitter))

    def _pin(self) -> tuple[Array, Array, Array, float]:
        """The estimate among the trends that pass through the `pins`."""
        t, rows = self.design.targets, self.design.problem.B[list(self.pins)]
        G, cross = self.factor.cross[t:], self.factor.cross[:t]
        _, values, directions = np.linalg.svd(np.linalg.qr(rows[:, t:], mode="r"))
        self._pinned = rank = int((values > _ROUNDING * values[0]).sum())
        through = np.linalg.lstsq(rows[:, t:], rows[:, :t], rcond=_ROUNDING)[0]
        rest, free = cross - through.T @ G, directions[rank:].T
        squares = self.factor.squares[:t] - ((cross + rest) * through.T).sum(axis=1)
        along, root, misfit, logdet = core.estimate_trend(squares, np.r_[rest, free.T @ G] @ free)
        root = np.c_[np.zeros((len(G), rank)), free @ root]
        return through + free @ along, root, misfit, logdet + 2 * float(np.log(values[:rank]).sum())

    @property
    def coefficients(self) -> Array:
        """(p, t), of the design's basis."""
        return self.design.ordinary + self.correction

    def residual(self, M: Array) -> Array:
        """Maps the columns of B to the t residuals y - mean, and any A B to A (y - mean)."""
        t = self.design.targets
        return M[:, :t] - product(M[:, t:], self.correction) if M.shape[1] > t else M

    def degrees_and_logdet(self, restricted: bool) -> tuple[int, float]:
        """How many observations the likelihood counts for each target, and their log determinant.

        That is infinite if the model rules the data out.
        """
        factor, problem = self.factor, self.design.problem
        certain = certain_points(factor.kernel, factor.noise, problem)
        degrees = len(problem.X) - len(certain) - restricted * (problem.shared - self._pinned)
        if certain:
            allowed = _ROUNDING * np.abs(self.design.data.Y).max(axis=0) if self.pins else 0.0
            if (np.abs(self.residual(problem.B[certain])) > allowed).any():
                return degrees, math.inf
        return degrees, factor.logdet + restricted * self._trend_logdet

    def log_likelihood(self, scales: Array | None = None, restricted: bool = False) -> float:
        """Summed over targets; if `restricted`, of what is left of y once any trend is removed."""
        return core.log_density(self.misfit, scales, *self.degrees_and_logdet(restricted))

    def gradient(self, scales: Array | None = None, restricted: bool = False) -> Array:
        """Of `log_likelihood`, as `Factor.gradient` orders it."""
        t = self.design.targets

        def mix(M: Array) -> Array:
            R = self.residual(M) if scales is None else self.residual(M) / np.sqrt(scales)
            if restricted and M.shape[1] > t:
                return np.hstack([R, product(M[:, t:], math.sqrt(t) * self.root)])
            return R

        return self.factor.gradient(mix, t)

    def moments(self, Q: Array, smoothed: Array, var: Array | None, whole: bool = True) -> Array:
        """The posterior mean (m, t), from k*ᵀK⁻¹B, which it may overwrite.

        Adds the trend's share to `var`. Unless `whole`, k* is of one summand, which has no mean.
        """
        design = self.design
        if design.basis is None:
            if whole and design.mean is not None:
                smoothed += known_mean(design.mean, Q, design.targets)
            return smoothed
        H = design.basis.rows(Q) if whole else np.zeros((1, len(self.root)))
        mean = core.add_trend(design.ordinary, self.correction, self.root, smoothed, H, var)
        if var is not None:
            _inputs.representable(var)
        return mean

    def expected(self, Q: Array) -> Array:
        """(m, t): the posterior mean."""
        return self.moments(Q, self.factor.predict(Q, False, self.factor.kernel)[0], None)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        """`Factor.covariance`, with the trend's share."""
        trend = self.design.basis is not None
        _memory.require((1 + trend) * len(Q) * len(Q if Q2 is None else Q2), "this covariance")
        C = self.factor.covariance(Q, Q2)
        if trend:
            U = self.trend_root(Q)
            C += core.product(U, (U if Q2 is None else self.trend_root(Q2)).T)
        return C

    def trend_root(self, Q: Array) -> Array:
        """(m, p): U such that the trend's uncertainty adds U Uᵀ."""
        if self.design.basis is None:
            return np.empty((len(Q), 0))
        smoothed = self.factor.predict(Q, False, self.factor.kernel)[0]
        return product(self.design.basis.rows(Q) - smoothed[:, self.design.targets :], self.root)


def certain_points(kernel: Kernel, noise: float, problem: Problem) -> list[int]:
    """The points of no variance at all, such as a Linear kernel's origin. Solvers skip them."""
    if noise > 0 or all(leaf._never_zero for leaf in kernel._leaves()):
        return []
    variances = kernel._compiled(problem.X.shape[1]).diagonal(problem.X)
    return list(np.flatnonzero(variances + problem.y_var == 0))


def _least_squares(H: Array, Y: Array, weights: Array | None, orthonormal: bool) -> Array:
    """A borrowed basis is not `orthonormal` over these points."""
    if weights is not None:
        H, Y = H * weights, Y * weights
    elif orthonormal:
        return product(H.T, Y)
    return np.asarray(np.linalg.lstsq(H, Y, rcond=None)[0])
