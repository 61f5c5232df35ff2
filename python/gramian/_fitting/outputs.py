"""A fit of correlated outputs, as one of a single target with a noise for each output."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._inference.means import Mean, is_trend, mean_of_target
from .._inference.model import Model
from .._inference.observations import Observations
from .._inference.outputs import stacking
from .._inference.outputs.latents import is_complete, is_exact, require_stackable
from .._kernels import ADDED_AMPLITUDE, outputs, with_amplitudes
from .._kernels.data_scales import DataScales
from .._types import Array
from . import subsets
from .targets import Targets


class OutputTargets(Targets):
    """The outputs stacked, each without its mean and in the unit of its own spread.

    They share one unit if the kernel has a term that takes them to have one.
    """

    def __init__(self, model: Model, mean: Mean, data: Observations) -> None:
        self._given, self._sites = replace(model, mean=mean), data
        self._seen = seen = ~np.isnan(data.Y)
        stacking.require_values(data)
        t = seen.shape[1]
        each = [
            Targets(mean_of_target(mean, j, t), data.target(j).rows(np.flatnonzero(seen[:, j])))
            for j in range(t)
        ]
        for j, own in enumerate(each):
            if len(own.data.X) <= own.coefficients:
                raise ValueError(
                    f"{data.output(j)} has {len(own.data.X)} value(s), which its trend fits"
                    " exactly, so its variance is unknown. Give it more, or give a numeric mean"
                )
            # Its likelihood has no maximum, and would set the lengths that the others share.
            if own.flat and not all(other.flat for other in each):
                raise ValueError(
                    f"{data.output(j)} never departs from its mean or trend, so it has no"
                    " correlation with the others. Leave it out, or fit without Outputs"
                )
        spreads, R = np.exp([own.unit / 2 for own in each]), np.full(seen.shape, np.nan)
        for j, own in enumerate(each):
            R[seen[:, j], j] = own.data.Y[:, 0] * spreads[j]
        self._units = spreads if outputs.follows_units(model.kernel) else np.ones(t)
        stacked = stacking.stacked(data._replace(Y=R), self._units)
        super().__init__(stacking.stacked_trend(mean, data), stacked)
        self.noise_units = 2 * np.log(self._units)
        self._counts = seen.sum(axis=0), np.array([own.coefficients for own in each])

        kernel = outputs.in_units(model.kernel, self._units, keeps_defaults=True)
        kernel = outputs.on_stacked_points(kernel, data.X.shape[1])
        noises = model.noises or (model.noise or ADDED_AMPLITUDE,) * t
        solver = stacking.stacked_solver(model.solver, t)
        #: What is searched. Its noises are in the outputs' own units, and its kernel is not.
        self.model = Model(kernel, None, self.mean, solver, noises=noises)
        #: The trend of each output, if there is one.
        self.trend: Mean = mean if is_trend(mean) else None
        #: Whether the outputs, and every `subset` of them, can be rotated to independent ones.
        self.is_separable = (
            is_complete(data) and is_exact(solver) and outputs.separated(kernel) is not None
        )
        if not self.is_separable:
            require_stackable(solver)

    def subset(self, scales: DataScales, size: int) -> Observations:
        """All the outputs at some points. One with few values gets more than its share."""
        sites, (n, t) = self._sites, self._seen.shape
        count = max(size * n // len(self.data.X), 2)
        numbered = sites._replace(Y=np.arange(n, dtype=float)[:, None])
        chosen = np.zeros(n, bool)
        chosen[subsets.subset(numbered, DataScales(sites.X), count).Y[:, 0].astype(np.intp)] = True
        for seen in self._seen.T:
            lack = size // (2 * t) - np.count_nonzero(chosen & seen)
            others = np.random.default_rng(0).permutation(np.flatnonzero(seen & ~chosen))
            chosen[others[: max(lack, 0)]] = True
        return self.data.rows(np.flatnonzero(chosen[self._seen.nonzero()[0]]))

    def log_jacobian(self, restricted: bool) -> float:
        values, coefficients = self._counts
        own = -float((values - restricted * coefficients) @ np.log(self._units))
        return super().log_jacobian(restricted) + own

    def parameter_units(self, model: Model) -> Array:
        units = outputs.hyperparameter_units(model.kernel, self._units)
        return np.append(units, np.ones(len(self._units)))[model.vector.first_uses]

    def restored(self, model: Model) -> Model:
        given = self._given
        own = replace(given, kernel=with_amplitudes(given.kernel), noise=None, noises=model.noises)
        return own.with_parameters(model.vector.parameters * self.parameter_units(model))


def searched(
    model: Model,
    mean: Mean,
    data: Observations,
    scales: DataScales | None = None,
    weights: Array | None = None,
) -> tuple[Model, Targets, DataScales]:
    """The model and the data as a search is given them. The `scales` are those of X, if known."""
    if not model.kernel.has_outputs:
        return model, Targets(mean, data, model.likelihood, weights), scales or DataScales(data.X)
    targets = OutputTargets(model, mean, data)
    return targets.model, targets, DataScales(targets.data.X)
