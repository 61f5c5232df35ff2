"""The regressor. It predicts from scikit-learn's fitted attributes, which users may edit."""

from __future__ import annotations

from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from sklearn import gaussian_process
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state

from .. import _inputs, _memory
from .._errors import JitterWarning, warn
from .._inference.diagnostics import NEGLIGIBLE, warn_if_too_rough
from .._isa import core
from .._kernels import Kernel
from .._matrices import jitter_ceiling
from .._solvers import Factor, Noise
from .._solvers.dense import DenseFactor
from .._types import EPS, Array, ArrayLike
from ._base import SearchingEstimator, checked_copy, constraints_of, refuse_mixed
from ._covariance import KernelOnPoints
from ._evidence import Evidence, GaussianSolution
from ._inputs import plain_array, refuse_dates
from ._structure import DENSE, cheapest_plan

_Base: Any = gaussian_process.GaussianProcessRegressor
_DEFAULT_ALPHA = 1e-10


class GaussianProcessRegressor(SearchingEstimator, _Base):  # type: ignore[misc]
    """scikit-learn's `GaussianProcessRegressor`, on gramian's exact solvers.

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
        As in scikit-learn. Where the fit needed no dense factor, `L_` is made on first use.
    jitter_ : float
        The share of each diagonal entry of K that had to be added to it, beyond `alpha`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = constraints_of(_Base)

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
        self.kernel_ = checked_copy(self._given_kernel())
        self._keep_data(X, y)
        self.kernel_ = self._with_positions(self.kernel_)
        factor = self._fit_kernel(self._rng).factor
        self.alpha_ = factor.solved().reshape(self.y_train_.shape)
        for name in "L_", "_system", "_factor":
            self.__dict__.pop(name, None)
        if isinstance(factor, DenseFactor):
            self.L_ = factor.cholesky.lower()
        else:
            # `_system` holds what `_refactored` needs, since a factor is not pickled. Its kernel is
            # translated as `_query` does it, so that the two are equal to the last bit.
            _, X, (white, noise), Y = factor.system[:4]
            kernel = KernelOnPoints(self.kernel_, X).kernel
            self._system, self._factor = (kernel, X, white, noise, Y, self.alpha_), factor
        self.jitter_ = factor.jitter
        if self.jitter_ > 0:
            _warn_of_jitter(factor, np.einsum("ij,ij->i", self.L_, self.L_))
        return self

    def __getattr__(self, name: str) -> Any:
        """`L_` is made on first use. It is no property, since `dir` and notebooks read those."""
        if name != "L_" or "_system" not in vars(self):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self.L_ = self._refactored(dense=True).cholesky.lower()
        return self.L_

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_factor"}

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
        kernel, factor = self._query(X)
        mean, var = kernel.predict(factor, bool(return_std))
        shift, scale = self._units()
        mean *= scale
        mean += shift
        # Before a fit, scikit-learn drops the axis of a single query too.
        mean = _without_one_target(mean) if len(factor.X) else mean.squeeze()
        if return_std:
            return mean, _without_one_target(np.sqrt(var)[:, None] * scale)
        if return_cov:
            return mean, _without_one_target(kernel.covariance(factor)[..., None] * scale**2)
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
        kernel, factor = self._query(X)
        (n, t), m = factor.solved().shape, len(kernel.Q)
        _memory.require(3 * m * t * count, "these draws")
        C, prior = kernel.covariance(factor), factor.evaluator.variance(kernel.Q) + kernel.white
        np.einsum("ii->i", C)[...] += (n + m) * EPS * prior
        ceiling = jitter_ceiling(None, kernel.precision)
        L = core.cholesky(C, EPS, ceiling, prior)[0]
        draws = core.product(L, rng.standard_normal((t * count, m)).T).reshape(m, t, count)
        draws += kernel.predict(factor, False)[0][..., None]
        shift, scale = self._units()
        draws *= scale[:, None]
        draws += np.reshape(shift, (-1, 1))
        return draws[:, 0] if t == 1 else draws

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> Any:
        """Return the coefficient of determination, R², averaged over the targets.

        Parameters
        ----------
        X, y
            As for `fit`.
        sample_weight : array_like of shape (n,), optional
        """
        _inputs.check_aligned(X=X, y=y, sample_weight=sample_weight)
        if names := getattr(self, "_target_names", None):
            _inputs.column_names(y, "y", names)
        mean, values = self.predict(X), plain_array(y)
        # The checks in `r2_score` would add a sixth to the cross-validation of a small model.
        if sample_weight is None and values is not None and values.shape == np.shape(mean):
            variation = np.square(values - values.mean(axis=0)).sum(axis=0)
            if variation.all() and core.is_clean(mean):
                return float(np.mean(1 - np.square(values - mean).sum(axis=0) / variation))
        refuse_dates(y, "y")
        return r2_score(y, mean, sample_weight=sample_weight)

    def _given_kernel(self) -> Any:
        return _default_kernel() if self.kernel is None else self.kernel

    def _keep_data(self, X: ArrayLike, y: ArrayLike) -> None:
        _inputs.check_aligned(X=X, y=y)
        given, (X, y) = y, self._training_data(X, y, multi_output=True, y_numeric=True)
        self._target_names = (
            _inputs.column_names(given, "y") if y.ndim > 1 and y.shape[1] > 1 else None
        )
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

    def _units(self) -> tuple[Array | float, Array]:
        """What `normalize_y` took from each target, and what it divided each by."""
        if not hasattr(self, "X_train_"):
            return 0.0, np.ones(self.n_targets or 1)
        return self._y_train_mean, np.asarray(self._y_train_std).ravel()

    def _evidence(self, kernel: Any) -> Evidence:
        Y = _inputs.floats(self.y_train_, "y").reshape(len(self.y_train_), -1)
        on_points = KernelOnPoints(kernel, self.X_train_)
        solve = partial(GaussianSolution, self._noise(), Y)
        return Evidence(on_points, on_points.plan(Y.shape[1]), solve)

    def _refactored(self, dense: bool) -> Any:
        """The factor of a fit that was not dense, whatever has been edited since."""
        kernel, X, white, noise, Y, _ = self._system
        kernel = self._with_positions(kernel)
        plan = DENSE.plan(kernel, X) if dense else cheapest_plan(kernel, X, Y.shape[1])
        return plan.factor(kernel, Noise(white, noise), Y)

    def _stands_as_fitted(self, current: Kernel) -> bool:
        """Whether predictions without `L_` would equal those from the fitted attributes."""
        kernel, X, *_, alpha = self._system
        arrays = (self.X_train_, X), (self.alpha_, alpha)
        return current == kernel and all(a is b or np.array_equal(a, b) for a, b in arrays)

    def _query(self, X: ArrayLike) -> tuple[KernelOnPoints, Factor]:
        """The kernel on the checked queries, and the factor of the present fitted attributes."""
        Q = self._queries(X)
        if not hasattr(self, "X_train_"):
            refuse_mixed(self.kernel)
            kernel = KernelOnPoints(self._with_positions(self._given_kernel(), X), Q[:0], Q)
            return kernel, kernel.restored(None, np.empty((0, self.n_targets or 1)))
        kernel = KernelOnPoints(self._with_positions(self.kernel_), self.X_train_, Q)
        if "L_" not in vars(self) and self._stands_as_fitted(kernel.kernel):
            if "_factor" not in vars(self):
                self._factor = self._refactored(dense=False)
            return kernel, self._factor
        return kernel, kernel.restored(self.L_, self.alpha_.reshape(len(self.alpha_), -1))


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


def _warn_of_jitter(factor: DenseFactor, diagonal: Array) -> None:
    """Warn if jitter has changed the model, whose K has this diagonal.

    An alpha no larger than the default is itself meant as jitter, not as noise.
    """
    alpha, added = factor.noise.known, factor.jitter * diagonal
    if len(swamped := np.flatnonzero((alpha > _DEFAULT_ALPHA) & (added > NEGLIGIBLE * alpha))):
        i = swamped[0]
        warn(
            f"float64 cannot resolve alpha={alpha[i]:.3g} beside this kernel: a jitter of"
            f" {added[i]:.3g} had to be added to it. Raise alpha, or pass normalize_y=True",
            JitterWarning,
        )
    sizes = np.abs(factor.B).max(axis=0) / np.sqrt(diagonal.max())
    worst = np.argmax(factor.quad_diag / np.maximum(sizes, 1) ** 2)
    warn_if_too_rough(factor.quad_diag[worst] / len(alpha), sizes[worst], JitterWarning)
