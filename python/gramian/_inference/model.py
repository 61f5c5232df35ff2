"""What a prior consists of, apart from the calls that users make of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._kernels import Kernel, for_schema
from .._kernels.outputs import for_outputs
from .._parameters import Hyperparameter, ParameterVector
from .._solvers import DEFAULT, Merging, Solver
from .._types import Array
from .means import Mean
from .observations import Observations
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
    #: In place of `noise`, one for each of the outputs of an `Outputs` kernel.
    noises: tuple[Hyperparameter, ...] | None = None

    @property
    def noise_variance(self) -> float:
        """Zero if there is none."""
        return self.noise.value if self.noise else 0.0

    def output_noises(self, t: int) -> Array:
        """(t,): the noise variance of each output."""
        return np.full(t, [each.value for each in self.noises or ()] or self.noise_variance)

    @property
    def chosen_solver(self) -> Solver:
        """The user's, or else the default, with repeated points merged above it."""
        return DEFAULT if self.solver is None else Merging(self.solver)

    @cached_property
    def vector(self) -> ParameterVector:
        """The hyperparameters, in the order of a gradient."""
        return ParameterVector(
            kernel=self.kernel.hyperparameters(), noise=self.noises or [self.noise or _NO_NOISE]
        )

    def names(self) -> list[str]:
        """Those of the free parameters."""
        noises = [f"noise[{j}]" for j in range(len(self.noises))] if self.noises else ["noise"]
        return self.vector.names([*self.kernel.labels(), *noises])

    def with_parameters(self, parameters: Array) -> Model:
        """The model in which the free parameters have these unchecked values."""
        vector = self.vector.moved(parameters)
        kernel = self.kernel.with_values(vector.values[vector.parts["kernel"]])
        values = vector.values[vector.parts["noise"]].tolist()
        noise = self.noise and self.noise.with_value(values[0])
        noises = self.noises and tuple(map(Hyperparameter.with_value, self.noises, values))
        twin = Model(kernel, noise, self.mean, self.solver, self.scales, noises)
        vars(twin)["vector"] = vector
        return twin

    def for_data(self, data: Observations) -> Model:
        """The model for these columns, with a row in each covariance for each level or output."""
        schema, kernel, mean = data.schema, for_schema(self.kernel, data.schema), self.mean
        if isinstance(mean, PolynomialTrend):
            mean = mean.for_columns(schema.names)
            schema.refuse_text(mean.columns(schema.width) if schema.levels else (), "the trend")
        elif schema.levels and mean == "linear":
            schema.refuse_text(range(schema.width), 'mean="linear", or PolynomialTrend(1),')
        if kernel.has_outputs:
            kernel = for_outputs(kernel, t := data.Y.shape[1])
            if self.noises and len(self.noises) != t:
                raise ValueError(f"noise has {len(self.noises)} values, but y has {t} output(s)")
        if mean is self.mean and kernel is self.kernel:
            return self
        return replace(self, kernel=kernel, mean=mean)
