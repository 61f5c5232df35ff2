"""Likelihoods with several optima, of which a fit finds the highest: one test for each kind."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian._kernels.data_scales import DataScales


def wave(x, period):
    return np.sin(2 * np.pi * x / period)


def shortfall(kernel, truth, X, y, noise):
    """Of a fit from no knowledge, below the likelihood of the values that made the data."""
    known = gm.GP(truth, noise, "constant").log_likelihood(X, y)
    return known - gm.GP(kernel).fit(X, y).log_evidence


@pytest.mark.parametrize(("n", "d", "fast"), [(150, 3, 2), (300, 10, 7)])
def test_one_column_varies_much_faster_than_the_rest(n, d, fast, rng):
    X = rng.random((n, d))
    f = wave(X[:, fast], 12 / n) + 2 * X[:, 0]
    fitted = gm.GP(gm.RBF(np.ones(d))).fit(X, f + rng.normal(0, 0.1, n)).prior
    assert_allclose(fitted.noise, 0.01, rtol=0.5)


@pytest.mark.parametrize("strongest", [2, 3, 4])
def test_a_harmonic_is_stronger_than_the_fundamental(strongest, rng):
    x = rng.uniform(0, 30, 120)
    y = 0.3 * wave(x, 7) + wave(x, 7 / strongest) + rng.normal(0, 0.1, 120)
    period = gm.GP(gm.Periodic()).fit(x, y).prior.parameters["periodic.period"]
    assert_allclose(period, 7, rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_cycle_under_a_large_trend(seed):
    x = np.random.default_rng(seed).uniform(0, 100, 110)
    truth = 500 * gm.RBF(25) + 1.0 * gm.Periodic(1, 9)
    y = gm.GP(truth, 0.01).sample(x, rng=seed, method="cholesky", include_noise=True)
    assert shortfall(gm.RBF() + gm.Periodic(), truth, x, y, 0.01) < 0


@pytest.mark.parametrize("seed", [2, 39])
def test_a_cycle_under_a_steep_drift_whose_harmonics_alone_stand_out(seed):
    """The periodic summand can play the drift, while the other follows the cycle."""
    x = np.sort(np.random.default_rng(seed).uniform(0, 140, 190))
    truth = 500 * gm.Matern(90, nu=2.5) + 1.0 * gm.Periodic(0.6, 11)
    y = gm.GP(truth, 0.02).sample(x, rng=seed, method="cholesky", include_noise=True)
    assert shortfall(gm.Matern(nu=2.5) + gm.Periodic(), truth, x, y, 0.02) < 0


@pytest.mark.parametrize("order", [1, -1])
def test_each_summand_finds_its_own_cycle(order, rng):
    x = rng.uniform(0, 100, 120)
    y = 2 * wave(x, 17) + np.exp(wave(x, 7.3)) + rng.normal(0, 0.1, 120)
    found = gm.GP(sum([gm.Cosine(), gm.Periodic()][::order])).fit(x, y).prior.parameters
    assert_allclose([found["cosine.period"], found["periodic.period"]], [17, 7.3], rtol=0.01)


@pytest.mark.parametrize("divisor", [2, 7])
def test_a_tied_period_shows_most_in_its_fraction(divisor, rng):
    x, period = rng.uniform(0, 100, 130), gm.Param(1, name="p")
    y = 0.2 * wave(x, 23) + wave(x, 23 / divisor) + rng.normal(0, 0.1, 130)
    fitted = gm.GP(gm.Cosine(period) + gm.Cosine(period / divisor)).fit(x, y).prior
    assert_allclose(fitted.parameters["p"], 23, rtol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_ripples_of_a_spherical_range(seed):
    X = np.random.default_rng(seed).random((70, 2))
    y = gm.GP(gm.Spherical(0.4), 0.05).sample(X, rng=seed, method="cholesky", include_noise=True)
    profile = [
        gm.GP(gm.Spherical(gm.Fixed(length))).fit(X, y).log_evidence
        for length in np.geomspace(0.1, 2, 25)
    ]
    assert gm.GP(gm.Spherical()).fit(X, y).log_evidence > max(profile) - 0.01


def test_a_fast_cycle_beneath_the_noise_of_a_long_series(rng):
    t = np.arange(30_000.0)
    f = wave(t, 30) + 3 * wave(t, 17_000)
    post = gm.GP(gm.Matern(nu=2.5)).fit(t, f + rng.standard_normal(len(t)))
    assert np.std(post.predict_mean(t) - f) < 0.4


@pytest.mark.parametrize("unit", [1e-40, 86_400])
def test_the_moves_do_not_depend_on_units(unit, rng):
    x = np.arange(100.0)
    y = 0.3 * wave(x, 21) + wave(x, 7) + (x / 30) ** 3 + rng.normal(0, 0.1, 100)
    gp = gm.GP(gm.RBF() + gm.Periodic())
    plain, scaled = gp.fit(x, y), gp.fit(unit * x, y / unit)
    assert_allclose(
        unit * scaled.predict_mean(unit * (x + 9)), plain.predict_mean(x + 9), atol=0.01
    )


def test_serial_correlation_is_in_standard_errors(rng):
    X, noise = rng.random((400, 300)), rng.standard_normal(400)
    assert_allclose(DataScales(X).serial_correlation(noise).std(), 1, atol=0.15)
    assert_allclose(DataScales(X).serial_correlation(wave(X[:, 5], 0.2))[5], 400**0.5, rtol=0.02)
