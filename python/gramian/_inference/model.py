"""What a prior consists of, apart from the calls that users make of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._inputs import Schema
from .._kernels import Kernel, for_schema, with_levels
from .._kernels.outputs import for_outputs
from .._parameters import Hyperparameter, ParameterVector
from .._solvers import DEFAULT, Merging, Solver
from .._types import Array
from .likelihoods import Likelihood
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
    likelihood: Likelihood | None = None
    #: In place of `noise`, one for each of the outputs of an `Outputs` kernel.
    noises: tuple[Hyperparameter, ...] | None = None

    def __post_init__(self) -> None:
        #: Zero if there is none.
        self.noise_variance = self.noise.value if self.noise else 0.0
        #: The user's, or else the default, with repeated points merged above it.
        self.chosen_solver = DEFAULT if self.solver is None else Merging(self.solver)
        #: That of the likelihood's own latent process, if it has one.
        self.second_kernel = second = None if self.likelihood is None else self.likelihood.kernel
        #: Whether any of its kernels acts on categories.
        self.has_levels = self.kernel.has_levels or (second is not None and second.has_levels)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without what is derived from its fields."""
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    def output_noises(self, t: int) -> Array:
        """(t,): the noise variance of each output."""
        return np.full(t, [each.value for each in self.noises or ()] or self.noise_variance)

    def hyperparameters(self) -> dict[str, list[Hyperparameter]]:
        """Those of each part, in the order of a gradient."""
        second = self.second_kernel
        return {
            "kernel": self.kernel.hyperparameters(),
            "noise": list(self.noises or [self.noise or _NO_NOISE]),
            "likelihood": second.hyperparameters() if second else [],
        }

    @cached_property
    def vector(self) -> ParameterVector:
        """All the `hyperparameters`."""
        return ParameterVector(**self.hyperparameters())

    def names(self) -> list[str]:
        """Those of the free parameters."""
        noises = [f"noise[{j}]" for j in range(len(self.noises))] if self.noises else ["noise"]
        second = self.second_kernel.labels() if self.second_kernel else []
        return self.vector.names(
            [*self.kernel.labels(), *noises, *(f"likelihood.{each}" for each in second)]
        )

    def with_parameters(self, parameters: Array) -> Model:
        """The model in which the free parameters have these unchecked values."""
        vector = self.vector.moved(parameters)
        twin = self.with_values(vector.values)
        twin.vector = vector
        return twin

    def with_values(self, values: Array) -> Model:
        """The same, from all the values of the `vector`."""
        parts, likelihood = self.vector.parts, self.likelihood
        kernel = self.kernel.with_values(values[parts["kernel"]])
        variances = values[parts["noise"]].tolist()
        noise = self.noise and self.noise.with_value(variances[0])
        noises = self.noises and tuple(map(Hyperparameter.with_value, self.noises, variances))
        if likelihood and likelihood.kernel:
            likelihood = likelihood.with_kernel(
                likelihood.kernel.with_values(values[parts["likelihood"]])
            )
        return Model(kernel, noise, self.mean, self.solver, self.scales, likelihood, noises)

    def map_kernels(self, function: Callable[[Kernel], Kernel]) -> Model:
        """The model with each of its kernels replaced."""
        likelihood = self.likelihood
        if likelihood and likelihood.kernel:
            likelihood = likelihood.with_kernel(function(likelihood.kernel))
        return replace(self, kernel=function(self.kernel), likelihood=likelihood)

    def caching(self) -> Model:
        """An equal model, whose kernels are `Kernel.caching`."""
        return self.map_kernels(lambda kernel: kernel.caching())

    def with_levels(self, X: Array, schema: Schema) -> Schema:
        """The schema of X, with the levels of each column on which a `Categorical` acts."""
        kernels = (self.kernel, self.second_kernel) if self.second_kernel else (self.kernel,)
        mean_reads_points = (
            not isinstance(self.mean, float | tuple | None) and self.mean != "constant"
        )
        return with_levels(kernels, X, schema, takes_gaps=not mean_reads_points)

    def for_data(self, data: Observations) -> Model:
        """The model for these columns, with a row in each covariance for each level or output."""
        schema, kernel, mean = data.schema, self.kernel, self.mean
        if kernel.names_columns or kernel.has_levels:
            kernel = for_schema(kernel, schema)
        if isinstance(mean, PolynomialTrend):
            mean = mean.for_columns(schema.names)
            schema.refuse_text(mean.columns(schema.width) if schema.levels else (), "the trend")
        elif schema.levels and mean == "linear":
            schema.refuse_text(range(schema.width), 'mean="linear", or PolynomialTrend(1),')
        if kernel.has_outputs:
            kernel = for_outputs(kernel, t := data.Y.shape[1])
            if self.noises and len(self.noises) != t:
                raise ValueError(f"noise has {len(self.noises)} values, but y has {t} output(s)")
        likelihood = self.likelihood and self.likelihood.for_data(data)
        if mean is self.mean and kernel is self.kernel and likelihood is self.likelihood:
            return self
        return replace(self, kernel=kernel, mean=mean, likelihood=likelihood)
