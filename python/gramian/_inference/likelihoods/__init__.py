"""Likelihoods other than Gaussian noise. Each supplies only the update of its own sites."""

from .base import Likelihood
from .continuous import Heteroscedastic, StudentT
from .discrete import Bernoulli, Multiclass, Poisson

__all__ = ["Bernoulli", "Heteroscedastic", "Likelihood", "Multiclass", "Poisson", "StudentT"]
