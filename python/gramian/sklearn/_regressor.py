"""The estimator. Its state is scikit-learn's own attributes, and nothing compiled."""

from __future__ import annotations

from functools import cache
from typing import Any, ClassVar

import numpy as np
from sklearn import gaussian_process
from sklearn.base import clone
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from .. import _inputs, _memory
from .._blas_threads import one_blas_thread
from .._errors import JitterWarning, NotPositiveDefiniteError, warn
from .._isa import core
from .._kernels import Kernel
from .._types import EPS, Array, ArrayLike
from ._engines import Engine, Solution, engine_for
from ._inputs import plain_array, plain_points
from ._search import OwnSpace, Space, minimise
from ._trees import Theta

_Base: Any = gaussian_process.GaussianProcessRegressor
_DEFAULT_ALPHA = 1e-10


class GaussianProcessRegressor(_Base):  # type: ignore[misc]
    """scikit-learn's `GaussianProcessRegressor`, on gramian's dense solver.

    The parameters, methods and attributes are those of the original. A Gram matrix that is
    singular to rounding gets jitter in place of an error.

    Parameters
    ----------
    kernel : scikit-learn kernel or gramian.Kernel, optional
        `kernel_` is of the same kind. Subclasses and users' own kernels are called, and the others
        are computed in the core.
    alpha, optimizer, n_restarts_optimizer, normalize_y, copy_X_train, n_targets, random_state
        As in scikit-learn.

    Attributes
    ----------
    kernel_, L_, alpha_, X_train_, y_train_, log_marginal_likelihood_value_
        As in scikit-learn.
    jitter_ : float
        The share of each diagonal entry of K that had to be added to it, beyond `alpha`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **_Base._parameter_constraints,
        "kernel": [*_Base._parameter_constraints["kernel"], Kernel],
    }

    def fit(self, X: ArrayLike, y: ArrayLike) -> GaussianProcessRegressor:
        """Choose the kernel's hyperparameters, and condition on the data.

        Parameters
        ----------
        X : array_like of shape (n, d), or a list of objects for a kernel that takes them
        y : array_like of shape (n,) or (n, t)

        Returns
        -------
        self
        """
        self._validate_params()
        self._rng = check_random_state(self.random_state)
        kernel = self._given_kernel()
        self.kernel_ = kernel if isinstance(kernel, Kernel) else clone(kernel)
        self._keep_data(X, y)
        noise, Y = self._noise(), self._targets()
        found = None if self.optimizer is None else self._optimise(noise, Y)
        engine = engine_for(self.kernel_, self.X_train_)
        try:
            found = found or engine.solve(None, noise, Y, False)
        except NotPositiveDefiniteError as error:
            raise NotPositiveDefiniteError(
                f"The kernel, {self.kernel_}, is not returning a positive definite matrix, and"
                f" rounding is not the cause: {error}"
            ) from None
        self.L_ = found.factor.lower()
        self.alpha_ = found.alpha.reshape(self.y_train_.shape)
        self.jitter_ = found.factor.jitter
        self.log_marginal_likelihood_value_ = np.float64(found.log_likelihood)
        if self.jitter_ > 0:
            _warn_if_swamped(noise, self.jitter_ * engine.prior_variance(self.X_train_))
        return self

    def predict(self, X: ArrayLike, return_std: bool = False, return_cov: bool = False) -> Any:
        """Return the mean, and if asked its deviation or covariance. Before `fit`, the prior's.

        Parameters
        ----------
        X : array_like of shape (m, d), or a list of objects
        return_std, return_cov : bool
            At most one of them.

        Returns
        -------
        mean : ndarray of shape (m,) or (m, t)
        std : ndarray of the same shape, if asked for
        cov : ndarray of shape (m, m) or (m, m, t), if asked for
        """
        if return_std and return_cov:
            raise RuntimeError("At most one of return_std or return_cov can be requested.")
        Q, engine, factor, alpha = self._query(X)
        mean, var = engine.predict(factor, alpha, Q, bool(return_std))
        shift, scale = self._units()
        mean *= scale
        mean += shift
        # Before a fit, scikit-learn drops the axis of a single query too.
        mean = _without_one_target(mean) if len(alpha) else mean.squeeze()
        if return_std:
            return mean, _without_one_target(np.sqrt(var)[:, None] * scale)
        if return_cov:
            C = _covariance(engine, factor, alpha, Q)
            return mean, _without_one_target(C[..., None] * np.square(scale))
        return mean

    def sample_y(self, X: ArrayLike, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Draw from the distribution that `predict` gives.

        Parameters
        ----------
        X : array_like of shape (m, d), or a list of objects
        n_samples : int
        random_state : int, numpy.random.RandomState or None

        Returns
        -------
        ndarray of shape (m, n_samples) or (m, t, n_samples)
        """
        rng, count = check_random_state(random_state), _inputs.integer(n_samples, "n_samples")
        Q, engine, factor, alpha = self._query(X)
        (n, t), m = alpha.shape, len(Q)
        _memory.require(3 * m * t * count, "these draws")
        C, prior = _covariance(engine, factor, alpha, Q), engine.prior_variance(Q)
        np.einsum("ii->i", C)[...] += (n + m) * EPS * prior
        # A called kernel may have been computed, and made symmetric, in single precision.
        L = core.cholesky(C, float(np.finfo(np.float32).eps), 1e-3, prior)[0]
        draws = core.product(L, rng.standard_normal((t * count, m)).T).reshape(m, t, count)
        draws += engine.predict(factor, alpha, Q, False)[0][..., None]
        shift, scale = self._units()
        draws *= scale[:, None]
        draws += np.reshape(shift, (-1, 1))
        return draws[:, 0] if t == 1 else draws

    def log_marginal_likelihood(
        self, theta: ArrayLike = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """Return the log marginal likelihood of the training data, and if asked its gradient.

        Parameters
        ----------
        theta : array_like, optional
            The logarithms of the kernel's free hyperparameters. By default the fitted ones.
        eval_gradient : bool
            Only with a `theta`.
        clone_kernel : bool
            If false, `kernel_` is left at `theta`.
        """
        if theta is None:
            return super().log_marginal_likelihood(None, eval_gradient)
        theta, kernel = np.array(theta, dtype=float, ndmin=1), self.kernel_
        engine = engine_for(kernel, self.X_train_)
        result = engine.likelihood(theta, self._noise(), self._targets(), eval_gradient)
        if not clone_kernel and isinstance(kernel, Kernel):
            self.kernel_ = OwnSpace(kernel).fitted(theta)
        elif not clone_kernel:
            Theta(kernel).assign(theta)
        return result

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> Any:
        """Return the coefficient of determination, R², averaged over the targets.

        Parameters
        ----------
        X, y
            As for `fit`.
        sample_weight : array_like of shape (n,), optional
        """
        mean, values = self.predict(X), plain_array(y)
        if sample_weight is None and values is not None and values.shape == np.shape(mean):
            spread = np.square(values - values.mean(axis=0)).sum(axis=0)
            if spread.all() and core.is_clean(mean):
                return float(np.mean(1 - np.square(values - mean).sum(axis=0) / spread))
        return r2_score(y, mean, sample_weight=sample_weight)

    def _given_kernel(self) -> Any:
        kernel = _default_kernel() if self.kernel is None else self.kernel
        if _holds_ours(kernel):
            raise TypeError(
                "kernel mixes scikit-learn's kernels with gramian's. Use one kind; with gramian's,"
                " give the noise as alpha, or let gramian.GP(kernel).fit estimate it"
            )
        return kernel

    def _on_vectors(self) -> bool:
        return bool(getattr(self.kernel, "requires_vector_input", True))

    def _validated(self, X: ArrayLike, y: ArrayLike = "no_validation", **options: Any) -> Any:
        """scikit-learn's checks, and ours for what it would let through."""
        vectors = self._on_vectors()
        _inputs.refuse_masked(X, "X")
        _inputs.refuse_masked(y, "y")
        dtype = "numeric" if vectors else None
        result = validate_data(self, X, y, ensure_2d=vectors, dtype=dtype, **options)
        if vectors:
            _inputs.floats(result[0] if isinstance(result, tuple) else result, "X")
        return result

    def _keep_data(self, X: ArrayLike, y: ArrayLike) -> None:
        (points, names), values = plain_points(X), plain_array(y)
        if points is None or values is None or len(points) != len(values) or not self._on_vectors():
            X, y = self._validated(X, y, multi_output=True, y_numeric=True)
        else:
            X, y, self.n_features_in_ = points, values, points.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if names:
                self.feature_names_in_ = np.array(names, object)
        values = _inputs.floats(y, "y")
        t = y.shape[1] if y.ndim > 1 else 1
        if self.n_targets not in (None, t):
            raise ValueError(
                f"The number of targets seen in `y` is {t}, but `n_targets` is {self.n_targets}"
            )
        self._y_train_mean, self._y_train_std = np.zeros(t), np.ones(t)
        if self.normalize_y:
            self._y_train_mean, self._y_train_std = _mean_and_scale(values)
            y = (values - self._y_train_mean) / self._y_train_std
        self.X_train_, self.y_train_ = (X.copy(), y.copy()) if self.copy_X_train else (X, y)

    def _noise(self) -> Array:
        n, alpha = len(self.y_train_), np.squeeze(self.alpha)
        if alpha.shape not in ((), (n,)):
            raise ValueError(
                "alpha must be a scalar or an array with same number of entries as y, which has"
                f" {n}; its shape is {alpha.shape}"
            )
        return _inputs.variances(alpha, "alpha", n)

    def _targets(self) -> Array:
        return _inputs.floats(self.y_train_, "y").reshape(len(self.y_train_), -1)

    def _units(self) -> tuple[Array | float, Array]:
        """What `normalize_y` took from each target, and what it divided each by."""
        if not hasattr(self, "X_train_"):
            return 0.0, np.ones(self.n_targets or 1)
        return self._y_train_mean, np.array(self._y_train_std, ndmin=1)

    def _optimise(self, noise: Array, Y: Array) -> Solution | None:
        """Fit `kernel_` by scikit-learn's own steps. Returns its solution if that is at hand."""
        space = (OwnSpace if isinstance(self.kernel_, Kernel) else Space)(self.kernel_)
        if len(space.theta) == 0:
            return None
        if self.n_restarts_optimizer > 0 and not np.isfinite(space.bounds).all():
            raise ValueError("n_restarts_optimizer > 0 requires that all bounds are finite")
        engine, method = engine_for(self.kernel_, self.X_train_), type(self).log_marginal_likelihood
        overridden = method is not GaussianProcessRegressor.log_marginal_likelihood

        def objective(theta: ArrayLike, eval_gradient: bool = True) -> Any:
            theta = np.array(theta, dtype=float, ndmin=1)
            if overridden:
                result = method(self, theta, eval_gradient=eval_gradient, clone_kernel=False)
            else:
                result = engine.likelihood(theta, noise, Y, eval_gradient)
            prior, slope = space.log_prior(theta)
            return (-result[0] - prior, -result[1] - slope) if eval_gradient else -result - prior

        with one_blas_thread():
            ends = [self._constrained_optimization(objective, space.theta, space.bounds)]
            for _ in range(self.n_restarts_optimizer):
                start = self._rng.uniform(*space.bounds.T)
                ends.append(self._constrained_optimization(objective, start, space.bounds))
        best = np.array(ends[np.argmin([value for _, value in ends])][0], dtype=float, ndmin=1)
        self.kernel_ = space.fitted(best)
        return engine.recall(best)

    def _constrained_optimization(self, obj_func: Any, initial_theta: Array, bounds: Array) -> Any:
        """One search. Subclasses of scikit-learn's estimator often replace this method."""
        if callable(self.optimizer):
            return self.optimizer(obj_func, initial_theta, bounds=bounds)
        # The curvature grows as the number of values, so this slope stands for a fixed gain.
        return minimise(obj_func, initial_theta, bounds, 0.01 * self.y_train_.size**0.5)

    def _query(self, X: ArrayLike) -> tuple[Any, Engine, core.Cholesky, Array]:
        """The checked queries, and what answers them: the fitted attributes as they are now."""
        Q, names = plain_points(X)
        if (
            Q is None
            or Q.shape[1] != getattr(self, "n_features_in_", None)
            or names != list(getattr(self, "feature_names_in_", ()))
        ):
            Q = self._validated(X, reset=False)
        if not hasattr(self, "X_train_"):
            engine = engine_for(self._given_kernel(), Q[:0], Q)
            return Q, engine, core.Cholesky(), np.empty((0, self.n_targets or 1))
        factor = core.Cholesky(np.ascontiguousarray(self.L_, dtype=float))
        alpha = self.alpha_.reshape(len(self.alpha_), -1)
        return Q, engine_for(self.kernel_, self.X_train_, Q), factor, alpha


@cache
def _default_kernel() -> Any:
    """scikit-learn's own, which some of its releases hold fixed and others fit."""
    return _Base(optimizer=None).fit([[0.0]], [0.0]).kernel_


def _mean_and_scale(y: Array) -> tuple[Any, Any]:
    """What `normalize_y` takes from each target, and divides it by. A constant keeps its units."""
    with np.errstate(over="ignore", invalid="ignore"):
        mean, deviation = y.mean(axis=0), y.std(axis=0)
    if not np.isfinite(deviation).all():
        raise ValueError("the variance of y overflows float64. Change its units")
    # As in scikit-learn, only the columns of a matrix may be constant merely to rounding.
    rounding = 10 * EPS * np.minimum(1, np.abs(mean)) if y.ndim > 1 else 0
    return mean, np.where(deviation > rounding, deviation, 1.0)[()]


def _without_one_target(values: Array) -> Array:
    return values[..., 0] if values.shape[-1] == 1 else values


def _covariance(engine: Engine, factor: core.Cholesky, alpha: Array, Q: Any) -> Array:
    (n, t), m = alpha.shape, len(Q)
    _memory.require(m * (n + (1 + t) * m), f"the covariance of {m} points", "Ask for fewer")
    return engine.covariance(factor, Q)


def _warn_if_swamped(alpha: Array, added: Array) -> None:
    """An alpha no larger than the default is itself meant as jitter, not as noise."""
    if len(swamped := np.flatnonzero((alpha > _DEFAULT_ALPHA) & (added > 0.01 * alpha))):
        i = swamped[0]
        warn(
            f"float64 cannot resolve alpha={alpha[i]:.3g} beside this kernel: a jitter of"
            f" {added[i]:.3g} had to be added to it. Raise alpha, or pass normalize_y=True",
            JitterWarning,
        )


def _holds_ours(kernel: Any) -> bool:
    """Whether it is scikit-learn's, with one of gramian's kernels anywhere within it."""
    parts = vars(kernel).values() if isinstance(kernel, gaussian_process.kernels.Kernel) else ()
    return any(isinstance(part, Kernel) or _holds_ours(part) for part in parts)
