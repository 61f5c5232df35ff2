"""What a prior consists of, apart from the calls that users make of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from .._kernels import Kernel
from .._parameters import Hyperparameter, ParameterVector
from .._solvers import DEFAULT, Merging, Solver
from .._types import Array
from .means import Mean
from .polynomial import PolynomialTrend

_NO_NOISE = Hyperparameter(0.0)


@dataclass(eq=False)
class Model:
    """The checked arguments of a `GP`. It is never changed."""

    kernel: Kernel
    noise: Hyperparameter | None = None
    mean: Mean = None
    solver: Solver | None = None
    scales: tuple[float, ...] | None = None

    @property
    def noise_variance(self) -> float:
        """Zero if there is none."""
        return self.noise.value if self.noise else 0.0

    @property
    def chosen_solver(self) -> Solver:
        """The user's, or else the default, with repeated points merged above it."""
        return DEFAULT if self.solver is None else Merging(self.solver)

    @cached_property
    def vector(self) -> ParameterVector:
        """The hyperparameters, in the order of a gradient."""
        return ParameterVector(
            kernel=self.kernel.hyperparameters(), noise=[self.noise or _NO_NOISE]
        )

    def names(self) -> list[str]:
        """Those of the free parameters."""
        return self.vector.names([*self.kernel.labels(), "noise"])

    def with_parameters(self, parameters: Array) -> Model:
        """The model in which the free parameters have these unchecked values."""
        vector = self.vector.moved(parameters)
        kernel = self.kernel.with_values(vector.values[vector.parts["kernel"]])
        noise = self.noise and self.noise.with_value(vector.values[vector.parts["noise"]].item())
        twin = Model(kernel, noise, self.mean, self.solver, self.scales)
        vars(twin)["vector"] = vector
        return twin

    def for_columns(self, names: Sequence[str] | None) -> Model:
        """An equal model, for points whose columns have these names."""
        mean = self.mean.for_columns(names) if isinstance(self.mean, PolynomialTrend) else self.mean
        if mean is self.mean and not self.kernel.names_columns:
            return self
        return replace(self, kernel=self.kernel.for_columns(names), mean=mean)
