"""What a Gaussian-process estimator needs in order to take both kinds of kernel."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.gaussian_process import kernels as theirs
from sklearn.utils.validation import validate_data

from .. import _inputs
from .._kernels import Kernel
from .._parameters import ParameterVector
from .._types import ArrayLike
from ._inputs import are_vectors, plain_array, plain_points, refuse_dates
from ._params import get_kernel_params, with_kernel_params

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
        kernel, keys = (
            params.get("kernel", self.kernel),
            [k for k in params if k.startswith(_PREFIX)],
        )
        if keys and isinstance(kernel, Kernel):
            nested = {key.removeprefix(_PREFIX): params.pop(key) for key in keys}
            params["kernel"] = with_kernel_params(kernel, nested)
        return super().set_params(**params)

    def _with_positions(self, kernel: Any, X: ArrayLike = None) -> Any:
        """The kernel, with any names in its ``dims=`` found in X, or else in the training data."""
        if not (isinstance(kernel, Kernel) and kernel.names_columns):
            return kernel
        if X is not None:
            return kernel.for_columns(_inputs.column_names(X, "X"))
        return kernel.for_columns(list(getattr(self, "feature_names_in_", ())) or None)

    def _training_data(self, X: ArrayLike, y: ArrayLike, **options: Any) -> tuple[Any, Any]:
        """Checked as by scikit-learn with these options, which records the columns."""
        (points, names), values = plain_points(X), plain_array(y)
        if points is None or values is None or len(points) != len(values) or not self._on_vectors():
            points, values = self._validated(X, y, **options)
        else:
            self.n_features_in_ = points.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            if names:
                self.feature_names_in_ = np.array(names, object)
        return points, values

    def _queries(self, X: ArrayLike) -> Any:
        """Checked against the training data's columns."""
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


def checked_copy(kernel: Any) -> Any:
    """A kernel of one kind, which a fit may write to if it is scikit-learn's."""
    if isinstance(kernel, Kernel):
        if kernel.has_levels or kernel.has_outputs:
            raise NotImplementedError(
                "the estimators cannot serve a Categorical or Outputs kernel. Use gramian.GP"
            )
        ParameterVector(kernel=kernel.hyperparameters())  # refuses one name for two parameters
        return kernel
    refuse_mixed(kernel)
    return clone(kernel)


def refuse_mixed(kernel: Any) -> None:
    """Refuse a scikit-learn kernel with one of gramian's anywhere within it."""
    for part in vars(kernel).values() if isinstance(kernel, theirs.Kernel) else ():
        if isinstance(part, Kernel):
            raise TypeError(
                "kernel mixes scikit-learn's kernels with gramian's. Use one kind; with gramian's,"
                " give the noise as alpha, or let gramian.GP(kernel).fit estimate it"
            )
        refuse_mixed(part)
