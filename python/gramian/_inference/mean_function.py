"""A mean that is a user's function, with parameters to fit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import _inputs
from .._parameters import Hyperparameter, UserFunction
from .._types import Array, ArrayLike
from .._value import Value
from .means import as_columns, query_gradients


class Mean(Value):
    """A mean of known form, whose parameters are fitted together with the kernel's.

    The parameters are named ``mean.NAME`` in a model.

    Parameters
    ----------
    function : callable
        ``function(X, **values)`` takes points of shape (n, d) and returns (n,), or (n, t) for t
        targets. Its derivatives are central differences, unless it has these attributes, which
        take the same arguments: ``jacobian`` returns a dict of derivatives by the parameters'
        names, and ``gradient`` returns the (n, d) derivatives by X.
    **parameters : float, Param or a sequence of them
        The values from which a fit starts. Each may be any real number, unless its lower bound is
        zero or more: it is then searched as a logarithm. A sequence is passed as an array.
    """

    _call: UserFunction

    def __init__(self, function: Callable[..., ArrayLike], **parameters: Any) -> None:
        vars(self)["_call"] = UserFunction.checked(function, "X", parameters)

    @property
    def function(self) -> Callable[..., ArrayLike]:
        """The function, as it was given."""
        return self._call.function

    def values(self) -> dict[str, Any]:
        """Each parameter by name: a number, or an array."""
        return self._call.parameters.numbers()

    def __call__(self, X: ArrayLike) -> ArrayLike:
        """The function's result at these points, for the present values of the parameters."""
        return self._call(_inputs.read_points(X, "X")[0])

    def hyperparameters(self) -> list[Hyperparameter]:
        """All the hyperparameters, held ones too, in the order of `jacobian`."""
        return self._call.parameters.flat()

    def labels(self) -> list[str]:
        """The name of each of the `hyperparameters`."""
        return self._call.parameters.labels()

    def with_values(self, values: Array) -> Mean:
        """The same mean, with unchecked values for all its `hyperparameters`."""
        moved = object.__new__(Mean)
        vars(moved)["_call"] = self._call.with_values(values)
        return moved

    def jacobian(self, X: Array) -> Array:
        """(n, t or 1, hyperparameters): the derivatives by each transformed one; zero if held."""
        result = self._call(X)
        n, t = as_columns(result, len(X), "mean(X)").shape
        jacobian = np.empty((len(self.hyperparameters()), n, t))
        for i, derivative in enumerate(self._call.derivatives(result, X)):
            jacobian[i] = as_columns(derivative, n, "mean(X)")
        return jacobian.transpose(1, 2, 0)

    def gradient(self, X: Array) -> Array:
        """(n, d, t or 1): the derivatives by the points."""
        return query_gradients(self, X, "mean", self._call.supplied("gradient", X))

    def _arguments(self) -> dict[str, Any]:
        return self._call.arguments()

    @classmethod
    def _from_arguments(cls, parameters: Iterable[tuple[str, Any]] = (), **arguments: Any) -> Mean:
        return cls(**arguments, **dict(parameters))

    def _shown(self) -> dict[str, Any]:
        return {"function": self.function, **self._call.parameters.given()}

    def __hash__(self) -> int:
        return hash(tuple(self.labels()))  # a callable object need not have a hash
