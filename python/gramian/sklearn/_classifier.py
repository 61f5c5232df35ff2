"""The classifier: checks of its inputs, and one binary classifier or several."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn import gaussian_process
from sklearn.gaussian_process.kernels import CompoundKernel
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from .. import _inputs
from .._kernels import Kernel
from .._types import Array, ArrayLike
from ._base import KernelEstimator, constraints_of
from ._binary import BinaryLaplaceClassifier
from ._theta import theta_of

_Base: Any = gaussian_process.GaussianProcessClassifier
_REDUCTIONS = {"one_vs_rest": OneVsRestClassifier, "one_vs_one": OneVsOneClassifier}


class GaussianProcessClassifier(KernelEstimator, _Base):  # type: ignore[misc]
    """scikit-learn's `GaussianProcessClassifier`, on gramian's dense solver.

    The parameters, methods and attributes are those of the original, and so is the model: the
    logistic link, under Laplace's approximation.

    Parameters
    ----------
    kernel : scikit-learn kernel or gramian.Kernel, optional
        `kernel_` is of the same kind. Subclasses and users' own kernels are called, and the others
        are computed in the core.
    max_iter_predict : int
        Newton's method always runs to the mode. A value above 100 allows it more steps.
    warm_start : bool
        Changes nothing: within a search, each mode is always sought from the last.
    optimizer, n_restarts_optimizer, copy_X_train, random_state, multi_class, n_jobs
        As in scikit-learn.

    Attributes
    ----------
    base_estimator_, classes_, n_classes_, log_marginal_likelihood_value_
        As in scikit-learn.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = constraints_of(_Base)

    def fit(self, X: ArrayLike, y: ArrayLike) -> GaussianProcessClassifier:
        """Choose the kernel's hyperparameters, and approximate the posterior.

        Parameters
        ----------
        X : array_like of shape (n, d), or a list of objects for a kernel that takes them
        y : array_like of shape (n,)
            Labels, of two classes or more.

        Returns
        -------
        self
        """
        self._validate_params()
        if isinstance(self.kernel, CompoundKernel):
            raise ValueError(
                "kernel cannot be a CompoundKernel. Every class starts from one kernel"
            )
        _inputs.check_aligned(X=X, y=y)
        X, y = self._training_data(X, y)
        classes = np.unique(y)
        if len(classes) == 1:
            raise ValueError(f"y holds one class, {classes[0]}, and a classifier needs two or more")
        self.classes_, self.n_classes_ = classes, len(classes)
        shared = set(BinaryLaplaceClassifier._get_param_names()) - {"feature_names"}
        options = {name: getattr(self, name) for name in shared}
        estimator = BinaryLaplaceClassifier(**options, feature_names=self._column_names())
        if self.n_classes_ > 2:
            check_classification_targets(y)
            estimator = _REDUCTIONS[self.multi_class](estimator, n_jobs=self.n_jobs)
        self.base_estimator_ = estimator.fit(X, y)
        values = [binary.log_marginal_likelihood_value_ for binary in self._binary_classifiers()]
        self.log_marginal_likelihood_value_ = np.mean(values)
        return self

    def predict(self, X: ArrayLike) -> Any:
        """Return the most probable class of each point.

        Parameters
        ----------
        X : array_like of shape (m, d), or a list of objects
        """
        check_is_fitted(self)
        return self.base_estimator_.predict(self._queries(X))

    def predict_proba(self, X: ArrayLike) -> Any:
        """Return the probabilities (m, classes), in the order of `classes_`.

        Parameters
        ----------
        X : array_like of shape (m, d), or a list of objects
        """
        check_is_fitted(self)
        if isinstance(self.base_estimator_, OneVsOneClassifier):
            raise ValueError(
                'multi_class="one_vs_one" gives votes, not probabilities. Use "one_vs_rest"'
            )
        return self.base_estimator_.predict_proba(self._queries(X))

    def latent_mean_and_variance(self, X: ArrayLike) -> tuple[Array, Array]:
        """Return the latent function's mean and variance, each (m,), if there are two classes.

        Parameters
        ----------
        X : array_like of shape (m, d), or a list of objects
        """
        check_is_fitted(self)
        if self.n_classes_ > 2:
            # The first words are scikit-learn's, since its tests look for them.
            raise ValueError(
                "Returning the mean and variance of the latent function f is only supported for"
                " binary classification. Ask each of base_estimator_.estimators_"
            )
        binary: BinaryLaplaceClassifier = self.base_estimator_
        return binary.latent_mean_and_variance(self._queries(X))

    @property
    def kernel_(self) -> Any:
        """The fitted kernel. Several are a `CompoundKernel`, or a list if they are gramian's."""
        kernels = [binary.kernel_ for binary in self._binary_classifiers()]
        if self.n_classes_ == 2:
            return kernels[0]
        return kernels if isinstance(kernels[0], Kernel) else CompoundKernel(kernels)

    def log_marginal_likelihood(
        self, theta: ArrayLike = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """Return the approximate log marginal likelihood, averaged over the binary classifiers.

        Parameters
        ----------
        theta : array_like, optional
            The logarithms of the kernel's free hyperparameters: for all the binary classifiers, or
            for each in turn. By default the fitted ones.
        eval_gradient : bool
            Whether to return the gradient too. Only with a `theta`, and two classes.
        clone_kernel : bool
            If false, `kernel_` is left at `theta`.
        """
        check_is_fitted(self)
        if theta is None or self.n_classes_ == 2:
            return super().log_marginal_likelihood(theta, eval_gradient, clone_kernel)
        if eval_gradient:
            raise NotImplementedError(
                "there is a gradient only for two classes. Ask each of base_estimator_.estimators_"
            )
        theta, binaries = np.array(theta, dtype=float, ndmin=1), self._binary_classifiers()
        size, count = len(theta_of(binaries[0].kernel_).values), len(binaries)
        if len(theta) not in (size, size * count):
            raise ValueError(
                f"theta has {len(theta)} entries, but the kernel has {size}, and the {count} binary"
                f" classifiers have {size * count} in all"
            )
        pairs = zip(binaries, np.resize(theta, (count, size)), strict=True)
        return np.mean(
            [binary.log_marginal_likelihood(share, False, clone_kernel) for binary, share in pairs]
        )

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike = None) -> Any:
        """Return the share of the points whose class is predicted.

        Parameters
        ----------
        X, y
            As for `fit`.
        sample_weight : array_like of shape (n,), optional
        """
        _inputs.check_aligned(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def _binary_classifiers(self) -> list[BinaryLaplaceClassifier]:
        estimator = self.base_estimator_
        return [estimator] if self.n_classes_ == 2 else estimator.estimators_
