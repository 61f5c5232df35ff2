"""The distribution of new observations under a likelihood that is not Gaussian."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._inference.approximate import Approximate
from .._inference.likelihoods import Likelihood
from .._inference.likelihoods.base import Moments
from .._types import Array
from .results import Prediction


@dataclass(slots=True, eq=False)
class Response(Prediction):
    """A `Prediction` that keeps the latent moments, from which its quantiles follow."""

    likelihood: Likelihood = field(repr=False)
    noise: float = field(repr=False)
    latent_mean: Array = field(repr=False)
    latent_var: Array = field(repr=False)
    exposure: Array | float = field(default=1.0, repr=False)

    def _ends(self, z: float) -> tuple[Array, Array]:
        from statistics import NormalDist

        latent, tail = (
            Moments(self.latent_mean, self.latent_var, self.exposure),
            NormalDist().cdf(-z),
        )
        lower, upper = (
            self.likelihood.response_quantile(latent, self.noise, probability).reshape(
                self.mean.shape
            )
            for probability in (tail, 1 - tail)
        )
        return lower, upper


def response(latent: Approximate, moments: Moments) -> Response:
    """That at points with these latent moments. Its variance may be infinite."""
    likelihood, noise = latent.likelihood, latent.model.noise_variance
    mean, var = likelihood.response_moments(moments, noise)
    if latent.observed.flat:
        mean, var = mean[:, 0], var[:, 0]
    return Response(mean, var, likelihood, noise, *moments)
