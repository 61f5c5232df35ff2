"""What a prior consists of, apart from the calls that users make of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .._inputs import Schema
from .._kernels import Kernel, for_schema, with_levels
from .._kernels.outputs import for_outputs
from .._parameters import Hyperparameter, ParameterVector
from .._solvers import DEFAULT, Merging, Solver
from .._types import Array, Indices
from .likelihoods import GAUSSIAN, Likelihood
from .means import Mean, mean_of_target
from .noise import NoiseVariances
from .observations import Observations
from .polynomial import PolynomialTrend
from .transforms import Transform


@runtime_checkable
class Part(Protocol):
    """A part of a model that owns hyperparameters: a kernel, a noise, a likelihood or a mean."""

    def hyperparameters(self) -> list[Hyperparameter]: ...
    def labels(self) -> list[str]: ...
    def with_values(self, values: Array) -> Any: ...


@dataclass(eq=False)
class Model:
    """The checked arguments of a `GP`. A model is never changed."""

    kernel: Kernel
    noise: NoiseVariances = field(default_factory=NoiseVariances)
    mean: Mean = None
    solver: Solver | None = None
    scales: tuple[float, ...] | None = None
    likelihood: Likelihood = GAUSSIAN
    transform: Transform | None = None
    #: Whether the last column of each point is the number of an output, which selects its noise.
    is_stacked: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """A model pickles as its fields, without what is derived from them."""
        return Model, tuple(getattr(self, each.name) for each in fields(self))

    @property
    def chosen_solver(self) -> Solver:
        """The user's solver, or else the default one, with repeated points merged above it."""
        return DEFAULT if self.solver is None else Merging(self.solver)

    @property
    def has_levels(self) -> bool:
        """Whether the kernel, or that of the likelihood, acts on categories."""
        second = self.likelihood.kernel
        return self.kernel.has_levels or (second is not None and second.has_levels)

    @property
    def has_constant_mean(self) -> bool:
        """Whether the mean, known or estimated, is the same at every point."""
        return isinstance(self.mean, float | tuple | None) or self.mean == "constant"

    @property
    def has_mean_parameters(self) -> bool:
        """Whether the mean is a function with hyperparameters."""
        return callable(self.mean) and isinstance(self.mean, Part)

    def noise_at(self, X: Array) -> Any:
        """The noise variance: a float, or an array (n,) for n stacked points."""
        return self.noise.value[outputs_of(X)] if self.is_stacked else self.noise.value

    def noise_of_targets(self) -> Any:
        """The noise variance in the targets' units: a float, or an array (t,)."""
        return self.noise.value if self.scales is None else self.noise.value * np.array(self.scales)

    # Hyperparameters

    def parts(self) -> dict[str, Part]:
        """The parts that own hyperparameters, in the order of a gradient."""
        names = ("kernel", "noise", "likelihood", "mean")[: 3 + self.has_mean_parameters]
        return {name: getattr(self, name) for name in names}

    def hyperparameters(self) -> dict[str, list[Hyperparameter]]:
        """The hyperparameters of each of the `parts`."""
        return {name: part.hyperparameters() for name, part in self.parts().items()}

    @cached_property
    def vector(self) -> ParameterVector:
        """All the `hyperparameters`, and the free parameters that they follow."""
        return ParameterVector(**self.hyperparameters())

    @cached_property
    def values(self) -> Array:
        """The value of each of the `hyperparameters`."""
        return self.vector.values

    def names(self) -> list[str]:
        """The names of the free parameters."""
        return self.vector.names(
            [
                label if name in ("kernel", "noise") else f"{name}.{label}"
                for name, part in self.parts().items()
                for label in part.labels()
            ]
        )

    def with_parameters(self, parameters: Array) -> Model:
        """The model in which the free parameters have these unchecked values."""
        vector = self.vector.moved(parameters)
        model = self.with_values(vector.values)
        model.vector = vector
        return model

    def with_values(self, values: Array) -> Model:
        """The model in which all the hyperparameters have these unchecked `values`."""
        arguments = {each.name: getattr(self, each.name) for each in _FIELDS}
        for name, positions in self.vector.parts.items():
            arguments[name] = arguments[name].with_values(values[positions])
        model = Model(**arguments)
        model.values = values
        return model

    def map_kernels(self, function: Callable[[Kernel], Kernel]) -> Model:
        """The model with its kernel replaced, and that of its likelihood if there is one."""
        likelihood = self.likelihood
        if likelihood.kernel is not None:
            likelihood = likelihood.with_kernel(function(likelihood.kernel))
        return replace(self, kernel=function(self.kernel), likelihood=likelihood)

    def caching(self) -> Model:
        """An equal model, whose kernels are `Kernel.caching`."""
        return self.map_kernels(lambda kernel: kernel.caching())

    # The model for some data

    def target(self, j: int, t: int) -> Model:
        """The model of target j alone, among t independent ones."""
        scales = self.scales and self.scales[j : j + 1]
        return replace(self, mean=mean_of_target(self.mean, j, t), scales=scales)

    def with_levels(self, X: Array, schema: Schema) -> Schema:
        """The schema of X, with the levels of each column on which a `Categorical` acts."""
        kernels = [kernel for kernel in (self.kernel, self.likelihood.kernel) if kernel is not None]
        return with_levels(kernels, X, schema, takes_gaps=self.has_constant_mean)

    def for_data(self, data: Observations) -> Model:
        """The model for these columns, with a row in each covariance for each level or output."""
        schema, kernel, mean, t = data.schema, self.kernel, self.mean, data.Y.shape[1]
        if kernel.names_columns or kernel.has_levels:
            kernel = for_schema(kernel, schema)
        if isinstance(mean, PolynomialTrend):
            mean = mean.for_columns(schema.names)
            schema.refuse_text(mean.columns(schema.width) if schema.levels else (), "the trend")
        elif schema.levels and mean == "linear":
            schema.refuse_text(range(schema.width), 'mean="linear", or PolynomialTrend(1),')
        if kernel.has_outputs:
            kernel = for_outputs(kernel, t)
        if self.noise.by_output and len(self.noise.given) != t:
            raise ValueError(f"noise has {len(self.noise.given)} values, but y has {t} output(s)")
        likelihood = self.likelihood.for_data(data)
        if mean is self.mean and kernel is self.kernel and likelihood is self.likelihood:
            return self
        return replace(self, kernel=kernel, mean=mean, likelihood=likelihood)


_FIELDS = fields(Model)


def outputs_of(points: Array) -> Indices:
    """The number of the output that each stacked point is for."""
    return points[:, -1].astype(np.intp)
