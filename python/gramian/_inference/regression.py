"""Generalised least squares over a solver's factor: the likelihood, and the trend's share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from .. import _appendable, _inputs, _memory
from .._isa import core
from .._kernels import Kernel
from .._matrices import product
from .._solvers import Factor, Noise, Plan, ResidualMap
from .._types import Array
from .means import Basis, Mean, is_trend, known_mean, known_mean_gradients
from .observations import Observations

#: A gradient by transformed hyperparameters, and their average information if it is known.
Derivatives: TypeAlias = "tuple[Array, Array | None]"

_ROUNDING = 1e-12  # relative, in putting a trend through points
_INFORMATION_TARGETS = 3  # at most, from which the curvature is estimated
_UNDETERMINED = 1e-13  # the share of a precision that is only rounding, once the trend has its own
_CANCELLATION = 1e4  # in the misfit, beyond which predictions lose more than a share of the noise
_MOST_LEVERAGE = 1.0  # of later rows together, which bounds the condition of a basis that they keep


class Design:
    """The columns that a solver is given for some data and a mean: B = [y - mean, basis].

    The ordinary least-squares trend is taken out of y first, so that a large offset never reaches
    the solver, where it would cancel against itself.

    The trend's prior is flat, unless each of its terms is given a finite deviation about zero.
    The `weights` of the ordinary trend are by default the data's `robust_weights`.
    """

    #: (p, p): HᵀH over the rows that `extended` has added, for which the basis H was not made.
    _later_gram: Array | None = None

    def __init__(
        self,
        mean: Mean,
        data: Observations,
        basis: Basis | None = None,
        prior_deviation: float = math.inf,
        weights: Array | None = None,
    ) -> None:
        self.mean = mean
        self.data, self.prior_deviation = data, prior_deviation
        self.targets: int = data.Y.shape[1]
        has_basis = mean is not None and is_trend(mean) and len(data.X)
        self.basis = basis or (Basis(mean, data.X, data.schema.globes) if has_basis else None)
        #: That of each coefficient of the basis.
        self.prior_precision = prior_deviation**-2 / self.basis.size if self.basis else 0.0
        H = None
        if self.basis is not None:
            H, weights = self.basis(data.X), data.robust_weights() if weights is None else weights
            self.ordinary = (
                np.zeros((H.shape[1], self.targets))
                if self.prior_precision
                else _least_squares(H, data.Y, weights, orthonormal=basis is None)
            )
        self.B: Array = data.Y if mean is None and H is None else self._columns(data.X, data.Y, H)
        self.n_basis: int = self.B.shape[1] - self.targets

    def _columns(self, X: Array, Y: Array, H: Array | None) -> Array:
        """The rows of B for some points, at which any basis has the values H."""
        if H is not None:
            return _with_basis(Y - product(H, self.ordinary), H)
        mean = known_mean(self.mean, X, self.targets) if len(Y) else 0.0
        return np.subtract(Y, mean, out=_appendable.new(Y.shape))

    def extended(self, data: Observations) -> Design | None:
        """For data that begin with these, a design whose B begins with this one's.

        It keeps the basis and the ordinary trend. None if the later points call for a new basis.
        """
        n, basis = len(self.B), self.basis
        if not _appendable.begins_with(data.Y, self.data.Y):
            return None
        if basis and not basis.suits(data.X):
            return None
        twin, X, H = self._changed(data=data, B=data.Y), data.X[n:], None
        if basis is not None:
            H = basis(X)
            twin._later_gram = gram = core.product(H.T, H)
            if self._later_gram is not None:
                gram += self._later_gram
            if not gram.trace() <= _MOST_LEVERAGE:
                return None
        if self.mean is not None:
            twin.B = _appendable.appended(self.B, self._columns(X, data.Y[n:], H))
        return twin

    def basis_logdet(self) -> float:
        """log det HᵀH for the basis H, which was orthonormal until `extended` kept it."""
        if (gram := self._later_gram) is None:
            return 0.0
        return float(np.linalg.slogdet(np.eye(len(gram)) + gram)[1])

    def with_values(self, Y: Array, y_var: Array) -> Design:
        """The design of other values at the same points, from which the same mean is taken."""
        twin = self._changed(data=self.data._replace(Y=Y, y_var=y_var), B=self.B.copy())
        twin.B[:, : self.targets] += Y - self.data.Y
        return twin

    def _changed(self, **attributes: object) -> Design:
        twin = object.__new__(Design)
        vars(twin).update(vars(self), **attributes)
        return twin

    def regress(
        self, plan: Plan, kernel: Kernel, noise: Noise, min_jitter: float = 0.0
    ) -> Regression:
        """Factor K by a plan for its points, and estimate the trend."""
        return Regression(self, plan.factor(kernel, noise, self.B, self.n_basis, min_jitter))


class Regression:
    """The trend's estimate and the likelihood there. Target j has the covariance scales[j] K."""

    #: The points of no variance at which a trend is not zero, so that it must pass through them.
    exact_constraints: Sequence[int] = ()
    _n_constrained = 0  # how many coefficients they settle
    #: (p, p): R with R Rᵀ = (HᵀK⁻¹H)⁻¹, the covariance of the coefficients.
    root: Array = _inputs.frozen(np.empty((0, 0)))
    #: (p, t): what generalised least squares adds to the ordinary coefficients, if there are any.
    correction: Array
    _trend_logdet = 0.0

    def __init__(self, design: Design, factor: Factor) -> None:
        self.design = design
        self.factor = factor
        #: (t,): rᵀK⁻¹r for each target's residual r.
        self.misfit = factor.quad_diag
        if design.basis is None:
            return
        if exact := zero_variance_points(factor.kernel, factor.X, factor.noise):
            self.exact_constraints = [i for i in exact if design.B[i, design.targets :].any()]
        quad_basis = factor.quad_basis
        if design.prior_precision:
            quad_basis = quad_basis + design.prior_precision * np.eye(
                len(quad_basis), factor.n_basis, -design.targets
            )
        estimate = (
            self._constrained_estimate()
            if self.exact_constraints
            else core.estimate_trend(factor.quad_diag, quad_basis)
        )
        self.correction, self.root, self.misfit, self._trend_logdet = estimate

    def refined(self) -> Regression:
        """The same, from a y that the estimated trend has left, if the ordinary one left too much.

        Where K has little variance along the trend, K⁻¹y is mostly the trend's, and cancels.
        """
        design, factor, t = self.design, self.factor, self.design.targets
        _inputs.representable(factor.quad_diag)
        if design.basis is None or design.prior_precision:
            return self
        for whole, misfit in zip(factor.quad_diag.tolist(), self.misfit.tolist(), strict=False):
            if whole > _CANCELLATION * misfit:
                break
        else:
            return self
        B = _with_basis(self.residual(design.B), design.B[:, t:])
        return Regression(design._changed(ordinary=self.coefficients, B=B), factor.with_columns(B))

    def _constrained_estimate(self) -> tuple[Array, Array, Array, float]:
        """The estimate among the trends that pass through the `exact_constraints`."""
        t, rows = self.design.targets, self.design.B[list(self.exact_constraints)]
        G, cross = self.factor.quad_basis[t:], self.factor.quad_basis[:t]
        _, values, directions = np.linalg.svd(np.linalg.qr(rows[:, t:], mode="r"))
        self._n_constrained = rank = int((values > _ROUNDING * values[0]).sum())
        through = np.linalg.lstsq(rows[:, t:], rows[:, :t], rcond=_ROUNDING)[0]
        rest, free = cross - through.T @ G, directions[rank:].T
        squares = self.factor.quad_diag[:t] - ((cross + rest) * through.T).sum(axis=1)
        along, root, misfit, logdet = core.estimate_trend(squares, np.r_[rest, free.T @ G] @ free)
        root = np.c_[np.zeros((len(G), rank)), free @ root]
        return through + free @ along, root, misfit, logdet + 2 * float(np.log(values[:rank]).sum())

    @property
    def coefficients(self) -> Array:
        """(p, t), of the design's basis."""
        return self.design.ordinary + self.correction

    @property
    def residual(self) -> ResidualMap:
        """Maps the columns of B to the t residuals y - mean, and any A B to A (y - mean)."""
        targets = slice(0, self.design.targets)
        return ResidualMap(targets, -self.correction) if self.design.basis else ResidualMap(targets)

    def degrees_and_logdet(self, restricted: bool) -> tuple[int, float]:
        """How many observations the likelihood counts for each target, and their log determinant.

        That is infinite if the model rules the data out.
        """
        factor = self.factor
        if restricted and (precision := self.design.prior_precision):
            of_trend = self._trend_logdet - factor.n_basis * math.log(precision)
            return len(factor.X), factor.logdet + of_trend
        exact = zero_variance_points(factor.kernel, factor.X, factor.noise)
        degrees = len(factor.X) - len(exact) - restricted * (factor.n_basis - self._n_constrained)
        if exact:
            allowed = (
                _ROUNDING * np.abs(self.design.data.Y).max(axis=0)
                if self.exact_constraints
                else 0.0
            )
            if (np.abs(self.residual(factor.B[exact])) > allowed).any():
                return degrees, math.inf
        return degrees, factor.logdet + restricted * self._trend_logdet

    def log_likelihood(self, scales: Array | None = None, restricted: bool = False) -> float:
        """Summed over targets; if `restricted`, of what is left of y once any trend is removed."""
        degrees, logdet = self.degrees_and_logdet(restricted)
        return core.log_density(self.misfit, scales, degrees, logdet)

    def weighted(self, scales: Array | None, restricted: bool) -> ResidualMap:
        """The residuals with which a factor's gradient is that of `log_likelihood`."""
        targets, by_basis, _ = self.residual
        by_target = None if scales is None else 1 / np.sqrt(scales)
        if by_target is not None and len(by_basis):
            by_basis = by_basis * by_target
        if restricted and len(by_basis):
            by_basis = np.hstack([by_basis, math.sqrt(self.design.targets) * self.root])
        return ResidualMap(targets, by_basis, by_target)

    def derivatives(
        self,
        scales: Array | None,
        restricted: bool,
        with_information: bool,
        noise_slopes: Array | None = None,
    ) -> Derivatives:
        """The `gradient`, and if it is wanted the `information`."""
        gradient = self.gradient(scales, restricted, noise_slopes)
        return gradient, self.information(scales, noise_slopes) if with_information else None

    def gradient(
        self,
        scales: Array | None = None,
        restricted: bool = False,
        noise_slopes: Array | None = None,
    ) -> Array:
        """The gradient of `log_likelihood`, by the kernel's hyperparameters and the log noise.

        In place of the common noise there may be several, whose logarithms move the noise of each
        point by the `noise_slopes` (n, noises).
        """
        residuals, t = self.weighted(scales, restricted), self.design.targets
        by_kernel, by_noise = self.factor.gradient(residuals, t, noise_slopes is not None)
        if noise_slopes is None:
            return np.concatenate([by_kernel, by_noise * self.factor.noise.common])
        return np.concatenate([by_kernel, np.einsum("i,ij->j", by_noise, noise_slopes)])

    def information(self, scales: Array | None, noise_slopes: Array | None = None) -> Array | None:
        """The average information, ordered as `gradient`, if the solver gives it."""
        t, terms = self.design.targets, []
        for j in range(0, t, -(-t // _INFORMATION_TARGETS)):
            if (information := self._information(j, noise_slopes)) is None:
                return None
            terms.append(information if scales is None else information / scales[j])
        return np.asarray(sum(terms) * (t / len(terms)))

    def _information(self, j: int, noise_slopes: Array | None) -> Array | None:
        """The average information from target j, if the solver gives it."""
        factor, target = self.factor, slice(j, j + 1)
        residual = ResidualMap(target, self.residual.by_basis[:, target])
        if noise_slopes is None:
            if (information := factor.information(residual, self.root)) is None:
                return None
            by_logs = np.append(np.ones(len(information) - 1), factor.noise.common)
            return np.asarray(information * by_logs * by_logs[:, None])
        if not factor.has_derivatives:
            return None
        alpha = residual(factor.solved())
        products = np.hstack(
            [factor.derivative_products(alpha[:, 0])[:, :-1], alpha * noise_slopes]
        )
        return factor.information_of(products, self.root)

    def noise_gradients(self, restricted: bool, scales: Array | None) -> Array:
        """(n, 1): the derivative of `log_likelihood` by the noise of each point."""
        residuals = self.weighted(scales, restricted)
        return self.factor.gradient(residuals, self.design.targets, True)[1][:, None]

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

    def mean(self, Q: Array) -> Array:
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

    def input_gradients(self, Q: Array, variance: bool) -> tuple[Array, Array]:
        """By each query, of the mean (m, d, t) and, if asked, of the variance (m, d)."""
        design, basis = self.design, self.design.basis
        # The trend's share of the variance has twice this slope by the unexplained basis.
        weights = self.trend_root(Q) if variance else None
        if weights is not None and basis:
            weights = product(weights, self.root.T)
        d_mean, d_var = self.factor.input_gradients(Q, self.residual, weights)
        if basis and not basis.is_constant:
            d_basis = basis.input_gradients(Q)
            d_mean = d_mean + d_basis @ self.coefficients
            if weights is not None:
                d_var += 2 * (d_basis @ weights[..., None])[..., 0]
        if callable(design.mean):
            d_mean = d_mean + known_mean_gradients(design.mean, Q)
        if variance and not self.factor.kernel.is_stationary:
            d_var += self.factor.evaluator.variance_gradients(Q)
        return d_mean, d_var

    def leave_one_out(self, approximate: bool = False) -> tuple[Array, Array]:
        """The error (n, t) and variance (n,) of each observation's prediction from the others.

        If `approximate`, they are the cavities of sites: the variance leaves out what inducing
        points do not explain, and is finite even where the others do not determine the trend.
        """
        if len(self.exact_constraints):
            raise ValueError(
                f"point {self.exact_constraints[0]} has no variance, and so fixes the trend"
                " exactly: loo cannot leave it out. Give the model a positive noise"
            )
        factor = self.factor
        solved, precision = factor.solved(), factor.inverse_diagonal()
        # Points of no variance, at which the mean is the known mean.
        if len(exact := (precision == 0).nonzero()[0]):
            precision = np.where(precision == 0, np.inf, precision)
        if self.design.basis is not None:
            U = product(solved[:, self.design.targets :], self.root)
            least, precision = _UNDETERMINED * precision, precision - np.square(U).sum(axis=1)
            if approximate:  # a site that alone sets the trend has a cavity that is almost flat
                precision = np.maximum(precision, least)
            elif len(needed := (precision < least).nonzero()[0]):
                raise ValueError(f"without point {needed[0]} the others do not determine the trend")
        var = 1 / precision
        errors = self.residual(solved) * var[:, None]
        if len(exact):
            errors[exact] = self.residual(self.design.B[exact])
        return errors, var if approximate else var + factor.unexplained_variances()


def zero_variance_points(kernel: Kernel, X: Array, noise: Noise) -> list[int]:
    """The points of no variance at all, such as a Linear kernel's origin. Solvers skip them."""
    if noise.common > 0 or noise.known.all() or not kernel.can_vanish():
        return []
    return list(np.flatnonzero(kernel.compiled(X.shape[1]).diagonal(X) + noise.known == 0))


def _with_basis(Y: Array, H: Array) -> Array:
    return np.concatenate((Y, H), axis=1, out=_appendable.new((len(Y), Y.shape[1] + H.shape[1])))


def _least_squares(H: Array, Y: Array, weights: Array | None, orthonormal: bool) -> Array:
    """A borrowed basis is not `orthonormal` over these points."""
    if weights is not None:
        H, Y = H * weights, Y * weights
    elif orthonormal:
        return product(H.T, Y)
    return np.asarray(np.linalg.lstsq(H, Y, rcond=None)[0])
