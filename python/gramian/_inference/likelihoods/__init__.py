"""The likelihoods. Each but Gaussian noise supplies its own sites and its response."""

from .base import Likelihood
from .classes import Bernoulli, Binomial, Multiclass
from .continuous import Heteroscedastic, StudentT
from .counts import Poisson
from .gaussian import GAUSSIAN

__all__ = [
    "GAUSSIAN",
    "Bernoulli",
    "Binomial",
    "Heteroscedastic",
    "Likelihood",
    "Multiclass",
    "Poisson",
    "StudentT",
]
