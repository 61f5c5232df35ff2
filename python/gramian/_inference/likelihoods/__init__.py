"""Likelihoods other than Gaussian noise. Each supplies its own sites and its response."""

from .base import Likelihood
from .classes import Bernoulli, Binomial, Multiclass
from .continuous import Heteroscedastic, StudentT
from .counts import Poisson

__all__ = [
    "Bernoulli",
    "Binomial",
    "Heteroscedastic",
    "Likelihood",
    "Multiclass",
    "Poisson",
    "StudentT",
]
