"""The classifier of two classes. Its state is scikit-learn's attributes, and nothing compiled."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import scipy.special
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from .._types import Array, ArrayLike
from ._base import SearchingEstimator, checked_copy
from ._covariance import KernelOnPoints
from ._evidence import Evidence
from ._laplace import laplace_evidence

_FEWEST_STEPS = 100  # that Newton's method is allowed
#: The logistic function as a sum of error functions (Williams and Barber, 1998). The slopes and the
#: weights have scikit-learn's values, so that the probabilities are the same.
_SLOPES = np.array([[0.41], [0.4], [0.37], [0.44], [0.39]])
_WEIGHTS = np.array(
    [[-1854.8214151], [3516.89893646], [221.29346712], [128.12323805], [-2010.49422654]]
)


class BinaryLaplaceClassifier(SearchingEstimator):
    """A `GaussianProcessClassifier`'s `base_estimator_`, or each of that one's `estimators_`.

    That classifier checks X, and passes on the names of its columns as `feature_names`.
    """

    def __init__(
        self,
        kernel: Any = None,
        *,
        optimizer: Any = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        max_iter_predict: int = 100,
        warm_start: bool = False,
        copy_X_train: bool = True,
        random_state: Any = None,
        feature_names: list[str] | None = None,
    ) -> None:
        self.kernel = kernel
        self.optimizer = optimizer
        self.n_restarts_optimizer = n_restarts_optimizer
        self.max_iter_predict = max_iter_predict
        self.warm_start = warm_start
        self.copy_X_train = copy_X_train
        self.random_state = random_state
        self.feature_names = feature_names

    def fit(self, X: ArrayLike, y: ArrayLike) -> BinaryLaplaceClassifier:
        """Choose the kernel's hyperparameters, and find the mode."""
        self.rng = check_random_state(self.random_state)
        kernel = _default_kernel() if self.kernel is None else self.kernel
        self.kernel_ = self._with_positions(checked_copy(kernel))
        self.X_train_ = np.array(X) if self.copy_X_train else np.asarray(X)
        self.classes_, self.y_train_ = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(f"y must hold two classes, and holds {len(self.classes_)}")
        mode = self._fit_kernel(self.rng)
        mode.require_resolved()
        self.f_cached = mode.latent
        self.pi_ = self.y_train_ - mode.factor.solved()[:, 0]
        self.W_sr_ = np.sqrt(mode.sites.precisions[0])
        self.L_ = mode.factor.cholesky.lower()
        self.L_ *= self.W_sr_[:, None]
        return self

    def predict(self, X: ArrayLike) -> Any:
        """Return the more probable class of each point."""
        return self.classes_[(self._latent(X, variance=False)[0] > 0).astype(int)]

    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the probabilities (m, 2) of the classes."""
        mean, var = self.latent_mean_and_variance(X)
        second = (_WEIGHTS * scipy.special.ndtr(mean / np.sqrt(var + 0.5 / _SLOPES**2))).sum(axis=0)
        return np.stack([1 - second, second], axis=1)

    def latent_mean_and_variance(self, X: ArrayLike) -> tuple[Array, Array]:
        """Return the mean and the variance of the latent function, each (m,)."""
        return self._latent(X, variance=True)

    def _latent(self, X: ArrayLike, variance: bool) -> tuple[Array, Array]:
        """The latent mean and if asked its variance, from the present fitted attributes."""
        check_is_fitted(self)
        kernel = KernelOnPoints(self._with_positions(self.kernel_), self.X_train_, np.asarray(X))
        L = self.L_ / self.W_sr_[:, None] if variance else self.L_  # the mean does not read it
        mean, var = kernel.predict(
            kernel.restored(L, (self.y_train_ - self.pi_)[:, None]), variance
        )
        return mean[:, 0], var

    def _evidence(self, kernel: Any) -> Evidence:
        steps = max(self.max_iter_predict, _FEWEST_STEPS)
        y = self.y_train_.astype(float)
        return laplace_evidence(KernelOnPoints(kernel, self.X_train_), y, steps)

    def _column_names(self) -> list[str] | None:
        return self.feature_names


@cache
def _default_kernel() -> Any:
    """The kernel that scikit-learn's classifier takes when it is given none."""
    return GaussianProcessClassifier(optimizer=None).fit([[0.0], [1.0]], [0, 1]).kernel_
