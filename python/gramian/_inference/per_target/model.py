"""The model of a `PerTarget` kernel: a whole model for each of its parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from ..._kernels import Kernel, PerTarget
from ..._parameters import Hyperparameter
from ..._types import Array
from ..model import Model
from ..noise import NoiseVariances
from ..observations import Observations
from .components import Components


@dataclass(eq=False)
class PerTargetModel(Model):
    """The inherited fields serve to read the data. Only the `models` are conditioned."""

    kernel: PerTarget
    models: tuple[Model, ...] = ()

    @classmethod
    def checked(cls, kernel: PerTarget, models: Sequence[Model]) -> PerTargetModel:
        """The model, if its parts are independent and take the same kind of y."""
        model = cls.of(kernel, models)
        kinds = {type(part.likelihood) for part in models}
        if len(kinds) > 1 or model.likelihood.targets or model.likelihood.kernel is not None:
            raise ValueError(
                "the parts of PerTarget need one kind of likelihood, with a single latent process"
            )
        if kernel.loadings is not None and not model.likelihood.is_gaussian:
            raise ValueError("components are sums of targets, so they take only Gaussian errors")
        free = sum(len(part.vector) for part in models)
        if len(model.vector) < free or any(part.has_mean_parameters for part in models):
            raise ValueError(
                "the parts of PerTarget are fitted apart, so they can share no named parameter, and"
                " their means can have no parameters. Use one kernel for all the targets"
            )
        return model

    @classmethod
    def of(cls, kernel: PerTarget, models: Sequence[Model]) -> PerTargetModel:
        """The model with the loadings of this kernel, and with these parts."""
        noises = tuple(part.noise.hyperparameters()[0] for part in models)
        means: Any = tuple(part.mean for part in models)  # which differ only as numbers
        return cls(
            kernel.with_parts([part.kernel for part in models]),
            NoiseVariances(noises, True),
            means if any(mean != means[0] for mean in means) else means[0],
            models[0].solver,
            likelihood=models[0].likelihood,
            models=tuple(models),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return PerTargetModel.of, (self.kernel, self.models)

    @cached_property
    def components(self) -> Components | None:
        """None if the parts are the targets themselves."""
        loadings, centre, leftover = self.kernel.loadings, self.kernel.centre, self.kernel.leftover
        if loadings is None or centre is None or leftover is None:
            return None
        return Components(loadings, centre, leftover)

    @property
    def target_count(self) -> int:
        """How many columns y has."""
        return len(self.models) if self.kernel.centre is None else len(self.kernel.centre)

    def split(self, data: Observations) -> list[Observations]:
        """The data of each part."""
        if (t := data.Y.shape[1]) != self.target_count:
            raise ValueError(f"y has {t} target(s), but PerTarget has {self.target_count}")
        data = data if self.components is None else self.components.observed(data)
        return [data.target(j) for j in range(len(self.models))]

    def prefixes(self) -> list[str]:
        """What the names of each part's parameters begin with."""
        word = "target" if self.kernel.loadings is None else "component"
        return [f"{word}[{j}]." for j in range(len(self.models))]

    def hyperparameters(self) -> dict[str, list[Hyperparameter]]:
        pairs = zip(self.prefixes(), self.models, strict=True)
        return {prefix: list(chain(*part.hyperparameters().values())) for prefix, part in pairs}

    def names(self) -> list[str]:
        pairs = zip(self.prefixes(), self.models, strict=True)
        return [prefix + name for prefix, part in pairs for name in part.names()]

    def with_values(self, values: Array) -> Model:
        pairs = zip(self.models, self.vector.parts.values(), strict=True)
        return self.of(self.kernel, [part.with_values(values[span]) for part, span in pairs])

    def map_kernels(self, function: Callable[[Kernel], Kernel]) -> Model:
        return self.of(self.kernel, [part.map_kernels(function) for part in self.models])

    def for_data(self, data: Observations) -> Model:
        pairs = zip(self.models, self.split(data), strict=True)
        return self.of(self.kernel, [part.for_data(values) for part, values in pairs])
