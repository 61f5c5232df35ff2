"""What a Gaussian-process estimator needs in order to take both kinds of kernel."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.gaussian_process import kernels as theirs
from sklearn.utils.validation import validate_data

from .. import _inputs
from .._errors import NotPositiveDefiniteError
from .._kernels import Kernel
from .._parameters import ParameterVector
from .._types import Array, ArrayLike
from ._evidence import Evidence
from ._inputs import are_vectors, plain_array, plain_labels, plain_points, refuse_dates
from ._params import get_kernel_params, with_kernel_params
from ._search import minimize, search
from ._theta import copied, theta_of

_PREFIX = "kernel__"


class KernelEstimator(BaseEstimator):  # type: ignore[misc]
    """The `kernel` parameter, and the checks of inputs. It comes before scikit-learn's class."""

    kernel: Any

    @classmethod
    @cache
    def _get_param_names(cls) -> Any:
        """scikit-learn inspects the constructor on every fit, which is a tenth of a small one."""
        return super()._get_param_names()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name.

        Parameters
        ----------
        deep : bool
            Whether to include the kernel's, such as ``kernel__k1__length_scale``.
        """
        params: dict[str, Any] = super().get_params(deep)
        if deep and isinstance(self.kernel, Kernel):
            params |= {_PREFIX + key: v for key, v in get_kernel_params(self.kernel).items()}
        return params

    def set_params(self, **params: Any) -> Any:
        """Set parameters, and return the estimator. A gramian kernel is replaced by a new one.

        Parameters
        ----------
        **params
            By the names that `get_params` gives.
        """
        kernel = params.get("kernel", self.kernel)
        keys = [key for key in params if key.startswith(_PREFIX)]
        if keys and isinstance(kernel, Kernel):
            nested = {key.removeprefix(_PREFIX): params.pop(key) for key in keys}
            params["kernel"] = with_kernel_params(kernel, nested)
        return super().set_params(**params)

    def _with_positions(self, kernel: Any, X: ArrayLike = None) -> Any:
        """The kernel, with any names in its ``dims=`` found in X, or else in the training data."""
        if not (isinstance(kernel, Kernel) and kernel.names_columns):
            return kernel
        names = self._column_names() if X is None else _inputs.column_names(X, "X")
        return kernel.for_columns(names)

    def _column_names(self) -> list[str] | None:
        return list(getattr(self, "feature_names_in_", ())) or None

    def _training_data(self, X: ArrayLike, y: ArrayLike, **options: Any) -> tuple[Any, Any]:
        """X and y, checked as by scikit-learn with these options. The columns are recorded."""
        points, names = plain_points(X)
        values = plain_array(y) if options.get("y_numeric") else plain_labels(y)
        if points is None or values is None or len(points) != len(values) or not self._on_vectors():
            points, values = self._validated(X, y, **options)
        else:
            self.n_features_in_ = points.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if names:
                self.feature_names_in_ = np.array(names, object)
        return points, values

    def _queries(self, X: ArrayLike) -> Any:
        """The queries, checked against the training data's columns."""
        Q, names = plain_points(X)
        if (
            Q is None
            or Q.shape[1] != getattr(self, "n_features_in_", None)
            or names != list(getattr(self, "feature_names_in_", ()))
        ):
            return self._validated(X, reset=False)
        return Q

    def _on_vectors(self) -> bool:
        return bool(getattr(self.kernel, "requires_vector_input", True))

    def _validated(self, X: ArrayLike, y: ArrayLike = "no_validation", **options: Any) -> Any:
        """scikit-learn's checks, and ours for what it would let through."""
        vectors = self._on_vectors()
        _inputs.refuse_masked(X, "X")
        _inputs.refuse_masked(y, "y")
        if vectors:
            refuse_dates(X, "X")
        if options.get("y_numeric"):
            refuse_dates(y, "y")
        dtype = "numeric" if vectors else None
        result = validate_data(self, X, y, ensure_2d=vectors, dtype=dtype, **options)
        points = result[0] if isinstance(result, tuple) else result
        if vectors:
            _inputs.floats(points, "X")
        elif are_vectors(points):  # a kernel on objects may take dates, but not their counts
            refuse_dates(X, "X")
        return result


class SearchingEstimator(KernelEstimator):
    """An estimator that fits a `kernel_` to its `y_train_`, by the evidence."""

    kernel_: Any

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
            if eval_gradient:  # in scikit-learn's words, which its tests look for
                raise ValueError("Gradient can only be evaluated for theta!=None")
            return self.log_marginal_likelihood_value_
        theta, kernel = np.array(theta, dtype=float, ndmin=1), self._with_positions(self.kernel_)
        result = self._evidence(kernel)(theta, eval_gradient)
        if not clone_kernel:
            self.kernel_ = theta_of(kernel).assigned(theta)
        return result

    def _evidence(self, kernel: Any) -> Evidence:
        """The evidence of the training data under this kernel."""
        raise NotImplementedError

    def _fit_kernel(self, rng: Any) -> Any:
        """Fit `kernel_`, and record its evidence. Returns the evidence's solution there."""
        evidence = self._evidence(self.kernel_)
        best = self._optimize(evidence, rng)
        try:
            solution = evidence.final(best)
        except NotPositiveDefiniteError as error:
            raise NotPositiveDefiniteError(
                f"The kernel, {self.kernel_}, is not returning a positive definite matrix, and"
                f" rounding is not the cause: {error}"
            ) from None
        self.log_marginal_likelihood_value_ = solution.log_evidence
        return solution

    def _optimize(self, evidence: Evidence, rng: Any) -> Array | None:
        """Move `kernel_` by scikit-learn's steps. Returns its `theta`, if there was a search."""
        if self.optimizer is None or not len((parameters := theta_of(self.kernel_)).values):
            return None
        method = type(self).log_marginal_likelihood

        def overridden(theta: Array, eval_gradient: bool) -> Any:  # by a user's subclass
            return method(self, theta, eval_gradient=eval_gradient, clone_kernel=False)

        best = search(
            parameters,
            evidence if method is SearchingEstimator.log_marginal_likelihood else overridden,
            self._constrained_optimization,
            self.n_restarts_optimizer,
            rng,
        )
        self.kernel_ = parameters.assigned(best)
        parameters.warn_of_bounds(best)
        return best

    def _constrained_optimization(self, obj_func: Any, initial_theta: Array, bounds: Array) -> Any:
        """One search. Subclasses of scikit-learn's estimator often replace this method."""
        if callable(self.optimizer):
            return self.optimizer(obj_func, initial_theta, bounds=bounds)
        # The curvature grows as the number of values, so this gradient stands for a fixed gain.
        return minimize(obj_func, initial_theta, bounds, 0.01 * self.y_train_.size**0.5)


def constraints_of(original: Any) -> dict[str, Any]:
    """A scikit-learn estimator's parameter constraints, with gramian's kernels allowed too."""
    constraints = original._parameter_constraints
    return {**constraints, "kernel": [*constraints["kernel"], Kernel]}


def checked_copy(kernel: Any) -> Any:
    """The kernel for a fit: a copy of scikit-learn's, which a fit changes, or a gramian kernel."""
    if isinstance(kernel, Kernel):
        if kernel.has_levels or kernel.has_outputs:
            raise NotImplementedError(
                "the estimators cannot serve a Categorical, Outputs or Warped kernel. Use gm.GP"
            )
        ParameterVector(kernel=kernel.hyperparameters())  # refuses one name for two parameters
        return kernel
    refuse_mixed(kernel)
    return copied(kernel)


def refuse_mixed(kernel: Any) -> None:
    """Refuse a scikit-learn kernel with one of gramian's anywhere within it."""
    for part in vars(kernel).values() if isinstance(kernel, theirs.Kernel) else ():
        if isinstance(part, Kernel):
            raise TypeError(
                "kernel mixes scikit-learn's kernels with gramian's. Use one kind; with gramian's,"
                " give the noise as alpha, or let gramian.GP(kernel).fit estimate it"
            )
        refuse_mixed(part)
