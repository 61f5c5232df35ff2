"""A fit of correlated outputs, as one of a single target with a noise for each output."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._inference.means import is_trend, mean_of_target
from .._inference.model import Model
from .._inference.noise import NoiseVariances
from .._inference.observations import Observations
from .._inference.outputs import stacking
from .._inference.transformed import log_jacobian, transformed
from .._kernels import ADDED_AMPLITUDE, outputs, with_amplitudes
from .._kernels.data_scales import DataScales
from .._types import Array
from . import subsets
from .scaled_mean import ScaledMean
from .targets import Targets


class OutputTargets(Targets):
    """The outputs stacked, each without its mean and in the unit of its own spread.

    They share one unit if the kernel has a term that takes them to have one.
    """

    def __init__(self, model: Model, data: Observations) -> None:
        mean, likelihood, (d, t) = model.mean, model.likelihood, (data.X.shape[1], data.Y.shape[1])
        self._sites, self._seen = data, ~np.isnan(data.Y)
        stacking.require_values(data)
        alone = [
            Targets(
                mean_of_target(mean, j, t), data.target(j).rows(np.flatnonzero(seen)), likelihood
            )
            for j, seen in enumerate(self._seen.T)
        ]
        _require_variation(alone, data, likelihood.uses_noise)
        spreads = np.exp([output.unit / 2 for output in alone])
        residuals = np.full(data.Y.shape, np.nan)
        for j, output in enumerate(alone):
            residuals[self._seen[:, j], j] = output.data.Y[:, 0] * spreads[j]
        self._units = spreads if outputs.follows_units(model.kernel) else np.ones(t)
        trend = stacking.stacked_mean(mean if is_trend(mean) else None, data, self._units)
        super().__init__(
            trend, stacking.stacked(data._replace(Y=residuals), self._units), likelihood
        )
        self._counts = self._seen.sum(axis=0), np.array([each.coefficients for each in alone])
        self.mean = mean if is_trend(mean) or not likelihood.uses_noise else None
        if model.has_mean_parameters and likelihood.uses_noise:
            self.mean, self.flat = ScaledMean(mean, self._units * np.exp(self.unit / 2)), False

        noise = model.noise
        if noise.given or likelihood.fits_noise:
            noise = (noise if noise.given else NoiseVariances((ADDED_AMPLITUDE,))).for_each_output(
                t
            )
            self.noise_units = 2 * np.log(self._units)
        kernel = outputs.in_units(model.kernel, self._units, keeps_defaults=True)
        #: What is searched. Its noises are in the outputs' own units, and its kernel is not.
        self.model = replace(model, kernel=kernel, noise=noise).map_kernels(
            lambda kernel: outputs.on_stacked_points(kernel, d)
        )

    def for_inference(self, rows: Observations) -> Observations:
        return super().for_inference(stacking.unstacked(rows, self._sites))

    def signal_of(self, values: Array) -> Array:
        return values[~np.isnan(values)]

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
        return np.append(units, np.ones(len(model.values) - len(units)))[model.vector.first_uses]

    def restored(self, model: Model, parameters: Array) -> Model:
        users = replace(self.given.map_kernels(with_amplitudes), noise=model.noise)
        return users.with_parameters(parameters * self.parameter_units(model))


def _require_variation(alone: list[Targets], data: Observations, has_units: bool) -> None:
    """Refuse an output whose variance or correlations its values cannot show."""
    for j, output in enumerate(alone):
        if has_units and len(output.data.X) <= output.coefficients:
            raise ValueError(
                f"{data.output(j)} has {len(output.data.X)} value(s), which its trend fits"
                " exactly, so its variance is unknown. Give it more, or give a numeric mean"
            )
        # Its likelihood has no maximum, and would set the lengths that the others share.
        if output.flat and not all(other.flat for other in alone):
            raise ValueError(
                f"{data.output(j)} never departs from its mean or trend, so it has no"
                " correlation with the others. Leave it out, or fit without Outputs"
            )


def searched(
    model: Model, data: Observations, scales: DataScales | None = None, weights: Array | None = None
) -> tuple[Model, Targets, DataScales]:
    """The model and the data as a search is given them. The `scales` are those of X, if known."""
    given = model = replace(
        model, likelihood=model.likelihood.for_fit(data, bool(model.noise.given))
    )
    jacobian = 0.0
    if model.transform is not None:
        jacobian, data = log_jacobian(model.transform, data.Y), transformed(model.transform, data)
    if model.kernel.has_outputs:
        targets: Targets = (stacked := OutputTargets(model, data))
        model, scales = stacked.model, None
    else:
        targets = Targets(model.mean, data, model.likelihood, weights)
    targets.given, targets.transform_jacobian = given, jacobian
    model = replace(model, mean=targets.mean, transform=None)
    return model, targets, scales or DataScales(targets.data.X)
