"""Several members of an average, predicted together by one call of the core."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._isa import core
from .._types import Array
from .gaussian import Gaussian
from .latent import Latent
from .means import known_mean
from .predictions import Prediction, Slopes, TransformedPrediction
from .transformed import Transformed, transformed_slopes


class Ensemble:
    """Dense Gaussian models of one mean and transform. Results have a first axis for them."""

    def __init__(self, members: Sequence[Latent]) -> None:
        gaussians: list[Any] = [member.untransformed(False) for member in members]
        model, self._basis = members[0].model, gaussians[0].regression.design.basis
        self._transform, self._mean, t = model.transform, model.mean, members[0].observed.Y.shape[1]
        self._noise = np.array([np.full((1, t), m.model.noise_of_targets()) for m in members])
        self._compiled = core.Ensemble([_arrays(gaussian, t) for gaussian in gaussians])

    def _evaluate(self, Q: Array, include_noise: bool, with_slopes: bool) -> Any:
        basis, d_basis = self._basis, None
        if with_slopes and basis is not None and not basis.is_constant:
            d_basis = np.broadcast_to(basis.input_gradients(Q), (*Q.shape, basis.to_raw.shape[1]))
        rows = _NO_BASIS if basis is None else basis.rows(Q)
        results = self._compiled.predict(Q, rows, d_basis, include_noise, with_slopes)
        if basis is None and self._mean is not None:
            results[0][...] += known_mean(self._mean, Q, None)
        return results

    def predict(self, Q: Array, include_noise: bool) -> Prediction:
        """Each member's `Latent.predict`."""
        latent = Prediction(*self._evaluate(Q, include_noise, False))
        if self._transform is None:
            return latent
        noise = 0.0 if include_noise else self._noise
        return TransformedPrediction.of(self._transform.name, noise, latent)

    def slopes(self, Q: Array) -> Slopes:
        """Each member's mean and variance, with their derivatives by the queries."""
        latent = Slopes(*self._evaluate(Q, False, True))
        if self._transform is None:
            return latent
        return transformed_slopes(self._transform, self._noise, latent)


class Single(NamedTuple):
    """One member of any kind, with the methods of an `Ensemble`, but no first axis."""

    member: Latent

    def predict(self, Q: Array, include_noise: bool) -> Prediction:
        """The member's `Latent.predict`."""
        return self.member.predict(Q, None, include_noise, None)

    def slopes(self, Q: Array) -> Slopes:
        """The member's mean and variance, with their derivatives by the queries."""
        prediction = self.predict(Q, False)
        return Slopes(prediction.mean, prediction.var, *self.member.input_gradients(Q))


_NO_BASIS = np.empty((1, 0))


def in_ensembles(
    members: Sequence[Latent], weights: Array
) -> list[tuple[Array, Ensemble | Single]]:
    """The members in as few parts as can be, each with its weights: (members,), or a scalar."""
    alike: dict[Any, list[int]] = {}
    parts: list[tuple[Array, Ensemble | Single]] = []
    for k, member in enumerate(members):
        model, inner = member.model, member.inner if isinstance(member, Transformed) else member
        if (
            isinstance(inner, Gaussian)
            and not (callable(model.mean) or model.kernel.python_calls)
            and inner.regression.factor.dense_arrays() is not None
        ):
            basis = inner.regression.design.basis
            key = model.transform and model.transform.name, model.mean, basis and basis.size
            alike.setdefault(key, []).append(k)
        else:
            parts.append((np.asarray(weights[k]), Single(member)))
    return [(weights[ks], Ensemble([members[k] for k in ks])) for ks in alike.values()] + parts


def _arrays(gaussian: Gaussian, t: int) -> tuple[Any, ...]:
    """The fields of an EnsembleMember in cpp/gramian/gls/ensemble.hpp."""
    regression, scales, none = gaussian.regression, gaussian.scales(), np.empty((0, t))
    arrays, has_trend = regression.factor.dense_arrays(), regression.design.basis is not None
    assert arrays is not None
    return (
        *arrays,
        regression.residual(arrays[2]),
        regression.design.ordinary if has_trend else none,
        regression.correction if has_trend else none,
        regression.root,
        np.ones(t) if scales is None else scales,
        gaussian.model.noise.value,
        gaussian.model.kernel.is_stationary,
    )
