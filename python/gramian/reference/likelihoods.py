"""The textbook approximations to each likelihood, one site at a time and by plain quadrature."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from .._inference.likelihoods import Heteroscedastic, Likelihood, Poisson, StudentT
from .._inference.likelihoods.base import LEAST_HEADROOM
from .._inference.likelihoods.continuous import LEAST_SLOPE
from .._types import Array

_NODES = np.linspace(-12, 12, 4001)
_SWEEPS = 5000


class Approximation(NamedTuple):
    """A normal approximation to the latent function at the data, and the evidence that it gives."""

    mean: Array
    covariance: Array
    log_evidence: float


def approximate(
    likelihood: Likelihood,
    K: Array,
    y: Array,
    noise: float = 0.0,
    noise_K: Array | None = None,
    exposure: Array | float = 1.0,
) -> Approximation:
    """What a model of mean zero and Gram matrix K makes of y.

    `noise_K` is the Gram matrix of the logarithm of a `Heteroscedastic` noise.
    """
    if likelihood.is_discrete:
        exposures = np.broadcast_to(exposure, len(y))
        return _expectation_propagation(likelihood, K + noise * np.eye(len(y)), y, exposures)
    if isinstance(likelihood, StudentT):
        return _scale_mixture(likelihood, K, y, noise)
    assert isinstance(likelihood, Heteroscedastic)
    assert noise_K is not None
    return _mean_field(K, noise_K, y, noise)


def response_moments(
    likelihood: Poisson | StudentT | Heteroscedastic,
    mean: float,
    variance: float,
    noise: float = 0.0,
    log_noise_variance: float = 0.0,
) -> tuple[float, float]:
    """The mean and variance of a new observation, under the likelihood's `ceiling`.

    The latent function there is normal, as is the logarithm of a `Heteroscedastic` noise.
    """
    ceiling, weights = likelihood.ceiling or math.inf, special.softmax(-(_NODES**2) / 2)
    if isinstance(likelihood, Poisson):
        rates = np.exp(mean + math.sqrt(variance + noise) * _NODES)
        weights *= rates < max(ceiling, math.exp(mean + LEAST_HEADROOM))
        first, second = (float(np.average(rates**power, weights=weights)) for power in (1, 2))
        return first, first + (1 + likelihood.dispersion) * second - first**2
    if isinstance(likelihood, StudentT):
        factors = likelihood.df / stats.chi2.ppf(special.ndtr(_NODES), likelihood.df)
    else:
        factors = np.exp(math.sqrt(log_noise_variance) * _NODES)
    most = max(ceiling, noise * math.exp(LEAST_HEADROOM))
    return mean, variance + float(weights @ np.minimum(noise * factors, most))


def _posterior(K: Array, values: Array, variances: Array) -> tuple[Array, Array, float]:
    """Given normal sites: the mean, the covariance, and the log density of their values."""
    noisy = K + np.diag(variances)
    gain = np.linalg.solve(noisy, K).T
    density = (
        -(values @ np.linalg.solve(noisy, values) + np.linalg.slogdet(2 * np.pi * noisy)[1]) / 2
    )
    return gain @ values, K - gain @ K, float(density)


def _divergence(K: Array, values: Array, variances: Array) -> float:
    """Kullback and Leibler's, of that posterior from the prior."""
    mean, C, density = _posterior(K, values, variances)
    expected = stats.norm.logpdf(values, mean, np.sqrt(variances)) - C.diagonal() / variances / 2
    return float(expected.sum()) - density


def _probability(likelihood: Likelihood, y: float, exposure: float, f: Array) -> Array:
    """Of a class or a count, given the latent function."""
    if not isinstance(likelihood, Poisson):
        choices = special.comb(exposure, y)
        return np.asarray(choices * special.ndtr(f) ** y * special.ndtr(-f) ** (exposure - y))
    mean, dispersion = exposure * np.exp(f), likelihood.dispersion
    if dispersion == 0:
        return np.asarray(stats.poisson.pmf(y, mean))
    shape, odds = 1 / dispersion, dispersion * mean
    choices = special.binom(y + shape - 1, y)
    return np.asarray(choices * (odds / (1 + odds)) ** y * (1 + odds) ** -shape)


def _expectation_propagation(
    likelihood: Likelihood, K: Array, y: Array, exposures: Array
) -> Approximation:
    values, variances, terms = np.zeros(len(y)), np.full(len(y), 1e6), np.zeros(len(y))
    for _ in range(_SWEEPS):
        before = _posterior(K, values, variances)[0]
        for i in range(len(y)):
            mean, C, _ = _posterior(K, values, variances)
            cavity_var = 1 / (1 / C[i, i] - 1 / variances[i])
            cavity_mean = cavity_var * (mean[i] / C[i, i] - values[i] / variances[i])
            f = cavity_mean + math.sqrt(cavity_var) * _NODES
            chance = _probability(likelihood, y[i], exposures[i], f)
            tilted = chance * stats.norm.pdf(_NODES) * (_NODES[1] - _NODES[0])
            first = np.average(f, weights=tilted)
            second = np.average((f - first) ** 2, weights=tilted)
            variances[i] = 1 / (1 / second - 1 / cavity_var)
            values[i] = variances[i] * (first / second - cavity_mean / cavity_var)
            width = math.sqrt(cavity_var + variances[i])
            terms[i] = math.log(tilted.sum()) - stats.norm.logpdf(values[i], cavity_mean, width)
        mean, C, density = _posterior(K, values, variances)
        if np.abs(mean - before).max() < 1e-9:
            break
    return Approximation(mean, C, density + float(terms.sum()))


def _scale_mixture(likelihood: StudentT, K: Array, y: Array, noise: float) -> Approximation:
    df, variances = likelihood.df, np.full(len(y), noise + np.var(y))
    for _ in range(_SWEEPS):
        mean, C, _ = _posterior(K, y, variances)
        squares = (y - mean) ** 2 + C.diagonal()
        before, variances = variances, (df * noise + squares) / (df + 1)
        if np.allclose(before, variances, rtol=1e-11, atol=0):
            break
    expected = stats.t.logpdf(np.sqrt(squares), df, scale=math.sqrt(noise)).sum()
    evidence = float(expected) - _divergence(K, y, variances)
    if likelihood.sandwich:
        weights, influences = 1 / variances, (y - mean) / variances
        slope = max(np.mean(weights - 2 / (df + 1) * influences**2), LEAST_SLOPE * weights.mean())
        inflation = weights.mean() * np.mean(weights**2 * squares) / slope**2
        C = _posterior(K, y, max(inflation, 1.0) * variances)[1]
    return Approximation(mean, C, evidence)


def _mean_field(K: Array, noise_K: Array, y: Array, noise: float) -> Approximation:
    precisions, shifts = np.full(len(y), 0.5), np.zeros(len(y))
    for _ in range(_SWEEPS):
        g, G, _ = _posterior(noise_K, shifts / precisions, 1 / precisions)
        variances = noise * np.exp(g - G.diagonal() / 2)
        mean, C, _ = _posterior(K, y, variances)
        halves = ((y - mean) ** 2 + C.diagonal()) / variances / 2
        step = np.array([halves - precisions, halves * (g + 1) - 0.5 - shifts])
        if np.abs(step).max() < 1e-10:
            break
        precisions, shifts = np.array([precisions, shifts]) + step / 4
    expected = -float(((np.log(2 * np.pi * noise) + g) / 2 + halves).sum())
    divergences = _divergence(K, y, variances) + _divergence(
        noise_K, shifts / precisions, 1 / precisions
    )
    return Approximation(mean, C, expected - divergences)
