"""The noise of a model: one variance, or one for each output."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._parameters import Hyperparameter, per_column, positive
from .._types import Array

_ZERO = Hyperparameter(0.0)


class NoiseVariances(NamedTuple):
    """The ``noise=`` of a model. A noise that the user left out is zero until a fit."""

    given: tuple[Hyperparameter, ...] = ()
    #: Whether there is one variance for each column of y.
    by_output: bool = False

    @classmethod
    def checked(cls, noise: Any, allows_several: bool) -> NoiseVariances:
        """The variances that a user's argument stands for."""
        if noise is None:
            return cls()
        if allows_several and isinstance(several := per_column(noise, "noise", True), list):
            return cls(tuple(several), True)
        if isinstance(noise, list | tuple | np.ndarray) and np.ndim(noise) > 0:
            raise ValueError(
                "noise must be one variance. Pass one for each point as y_var=, or for each column"
                " of y with an Outputs kernel"
            )
        return cls((positive(noise, "noise", zero_allowed=True),))

    @property
    def value(self) -> Any:
        """A float, or an array (t,) if the noise is `by_output`."""
        if self.by_output:
            return np.array([variance.value for variance in self.given])
        return self.given[0].value if self.given else 0.0

    @property
    def argument(self) -> Any:
        """What a user would write for this noise."""
        arguments = tuple(variance.given for variance in self.given)
        return arguments if self.by_output else next(iter(arguments), None)

    def hyperparameters(self) -> list[Hyperparameter]:
        """One for each variance. A noise that was left out has one, which is held at zero."""
        return list(self.given or [_ZERO])

    def labels(self) -> list[str]:
        """The name of each of the `hyperparameters`."""
        return [f"noise[{j}]" for j in range(len(self.given))] if self.by_output else ["noise"]

    def with_values(self, values: Array) -> NoiseVariances:
        """The same noise, with unchecked numbers for its `hyperparameters`."""
        moved = tuple(map(Hyperparameter.with_value, self.given, values.tolist()))
        return NoiseVariances(moved, self.by_output)

    def for_each_output(self, t: int) -> NoiseVariances:
        """The same noise as t variances, which are separate parameters."""
        return self if self.by_output else NoiseVariances(tuple(self.hyperparameters()) * t, True)
