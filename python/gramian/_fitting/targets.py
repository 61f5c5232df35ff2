"""The data as the search sees them: without their mean, and of size one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._inference.likelihoods import GAUSSIAN, Likelihood
from .._inference.means import Basis, Mean, is_trend, mean_of_target
from .._inference.model import Model, Part
from .._inference.observations import Observations
from .._inference.regression import Design
from .._isa import core
from .._kernels.data_scales import DataScales
from .._parameters import LARGEST, SMALLEST
from .._types import EPS, Array
from . import subsets
from .scaled_mean import ScaledMean

_OUTLIERS = 0.05  # the share at each end that a likelihood may not believe
#: A target that equals its mean is given a spread: its own size, less a digit for each value that
#: agrees without having to, and at most so many digits.
_MOST_AGREEING_DIGITS = 8


class Targets:
    """Divides each target by its spread, so that no step of the search depends on its units.

    The `weights` of its trend and spread are by default the data's `robust_weights`.
    """

    #: The logarithm of a further unit for each noise, if there is one for each output.
    noise_units: Array | float = 0.0
    #: The mean that the search gives to inference: a trend, one with parameters, or a link's.
    mean: Mean
    #: The user's model, which `restored` gives back with other values, and what its transform of y
    #: adds to a log likelihood.
    given: Model
    transform_jacobian = 0.0

    def __init__(
        self,
        mean: Mean,
        data: Observations,
        likelihood: Likelihood = GAUSSIAN,
        weights: Array | None = None,
    ) -> None:
        if likelihood.uses_noise:
            self._standardise(mean, data, weights, likelihood.is_gaussian)
        else:
            self._keep(mean, data)
        #: (n,): values on the scale of the latent function, in which to seek periods.
        self.signal: Array = self.data.Y[:, 0]
        if not likelihood.is_gaussian:
            values = likelihood.initial_sites(self.data.target(0), 1.0).values[0]
            self.signal = np.clip(values, *np.quantile(values, [_OUTLIERS, 1 - _OUTLIERS]))

    def _standardise(
        self, mean: Mean, data: Observations, weights: Array | None, has_scales: bool
    ) -> None:
        t, has_errors = data.Y.shape[1], bool(data.y_var.any())
        #: Whether the targets' scales can be profiled out, which known variances prevent.
        self.profiles_scales = has_scales and t > 1 and not has_errors
        #: Whether they are arguments of the search instead.
        self.searches_scales = has_scales and t > 1 and has_errors
        if t > 1 and has_errors:
            each = [_residuals(mean_of_target(mean, j, t), data.target(j)) for j in range(t)]
        else:
            plain = data if has_errors else data._replace(y_var=np.zeros(len(data.X)))
            each = [_residuals(mean, plain, weights)]
        R, spread, flat = (np.concatenate([own[i] for own in each], axis=-1) for i in range(3))
        if not spread.max() < LARGEST**0.5 or (spread[~flat] < SMALLEST**0.5).any():
            raise ValueError(
                f"y has a spread of {spread[np.abs(np.log(spread)).argmax()]:.3g}, and float64"
                " cannot hold the square of that as a variance. Rescale y"
            )
        has_parameters = callable(mean) and isinstance(mean, Part)
        flat &= not has_parameters
        if not has_scales:  # so the targets share one unit
            spread = np.full(t, np.exp(np.log(spread).mean()))
        #: The targets that the search looks at. A scale of zero would fit the others perfectly.
        self.searched = ~flat if self.profiles_scales and not flat.all() else np.full(t, True)
        #: Whether y is all mean, so that it says nothing about the kernel.
        self.flat = bool(flat.all()) and not has_errors
        logs = 2 * np.log(spread)
        #: The logarithm of the variance that the search takes as one.
        self.unit = float(logs[self.searched].mean())
        #: (t,): the logarithm of each target's own, in that unit.
        self.relative = logs - self.unit
        self.mean = ScaledMean(mean, spread) if has_parameters else mean if is_trend(mean) else None
        #: How many coefficients a trend has.
        self.coefficients = each[0].n_basis
        y_var = data.y_var.reshape(len(R), -1) / spread / spread
        self.data = data._replace(
            Y=np.ascontiguousarray((R / spread)[:, self.searched]),
            y_var=y_var if t > 1 and has_errors else y_var[:, 0].copy(),
        )

    def _keep(self, mean: Mean, data: Observations) -> None:
        """Classes and counts have no unit: the link sets the latent function's."""
        t = data.Y.shape[1]
        self.profiles_scales = self.searches_scales = self.flat = False
        self.searched, self.unit, self.relative = np.full(t, True), 0.0, np.zeros(t)
        self.mean, self.data = mean, data
        basis = Basis(mean, data.X, data.schema.globes) if is_trend(mean) else None
        self.coefficients = basis.to_raw.shape[1] if basis else 0

    def subset(self, scales: DataScales, size: int) -> Observations:
        """About so many rows of the `data`."""
        return subsets.subset(self.data, scales, size)

    def for_inference(self, rows: Observations) -> Observations:
        """Some rows of the `data`, as inference takes them: with any `mean` that has parameters."""
        return (
            rows._replace(Y=rows.Y + self.mean(rows.X))
            if isinstance(self.mean, ScaledMean)
            else rows
        )

    def signal_of(self, values: Array) -> Array:
        """Values (n, t) for the rows that were given `for_inference`, in the form of `signal`."""
        return values[:, 0]

    # The way back from the search's units

    def log_jacobian(self, restricted: bool) -> float:
        """What the units add to a log likelihood."""
        degrees = len(self.data.X) - restricted * self.coefficients
        # With the same share of the Jacobian, transforms compare alike in any unit of y.
        share = degrees / len(self.data.X)
        return share * self.transform_jacobian - float(
            degrees * self.searched.sum() * self.unit / 2
        )

    def parameter_units(self, model: Model) -> Array | float:
        """What `restored` multiplies each free parameter by."""
        return 1.0

    def restored(self, model: Model, parameters: Array) -> Model:
        """The user's model, from one like that which was searched, and its free parameters."""
        users = replace(model, mean=self.given.mean, transform=self.given.transform)
        return users.with_parameters(parameters)


class _Residuals(NamedTuple):
    R: Array  # (n, t): y less its mean or its ordinary least-squares trend
    spread: Array  # (t,)
    flat: Any  # (t,): whether nothing but rounding was left
    n_basis: int


def _residuals(mean: Mean, data: Observations, robust: Array | None = None) -> _Residuals:
    robust = data.robust_weights() if robust is None else robust
    design = Design(mean, data, weights=robust)
    n, t = data.Y.shape
    R, H = design.B[:, :t], design.B[:, t:]
    if H.size and robust is None:
        R = R - core.product(H, core.product(H.T, R))  # what rounding left of the trend
    weights = 1.0 if robust is None else robust
    size = np.abs(weights * data.Y).max(axis=0)
    peak = np.abs(weights * R).max(axis=0)
    flat = peak <= 8 * EPS * size
    R = np.where(flat, 0.0, R)
    spread = peak * np.sqrt(np.square(weights * R / np.where(flat, 1, peak)).mean(axis=0))
    if data.y_var.any():
        spread = np.maximum(spread, np.median(weights * (weights * data.y_var[:, None])) ** 0.5)
    digits = min(max(n - H.shape[1], 0), _MOST_AGREEING_DIGITS)
    fallback = np.where(size > 0, size, 1) * 10.0**-digits
    spread = np.where(spread > 0, spread, np.maximum(fallback, SMALLEST**0.5))
    return _Residuals(R, spread, flat, design.n_basis)
