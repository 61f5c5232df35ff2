"""Fits under each likelihood, judged on held-out data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import gramian as gm

rng = np.random.default_rng(0)
x, q = rng.uniform(0, 10, 300), np.linspace(0.5, 9.5, 100)
WILD = np.sin(x) + 0.1 * rng.standard_normal(300) + 8 * (np.arange(300) < 15)
CASES = {
    "bernoulli": (gm.Bernoulli(), rng.random(300) < ndtr(np.sin(x)), 0.3),
    "poisson": (gm.Poisson(), rng.poisson(np.exp(np.sin(x))), 0.2),
    "student": (gm.StudentT(), WILD, 0.04),
    "varying": (gm.Heteroscedastic(), np.sin(x) + rng.normal(0, 0.02 * np.exp(x / 3)), 0.08),
}


@pytest.mark.parametrize(("likelihood", "y", "error"), CASES.values(), ids=CASES)
def test_a_fit_finds_the_function_at_a_maximum_of_the_evidence(likelihood, y, error):
    post = gm.GP(gm.Matern(nu=2.5), likelihood=likelihood).fit(x, y)
    assert post.fit_report.converged
    assert np.sqrt(np.mean((post.predict_mean(q) - np.sin(q)) ** 2)) < error
    gp, value = post.prior, post.prior.log_likelihood(x, y)
    assert value == post.log_evidence
    assert_allclose(post.fit_report.value, value, atol=1e-3)
    steps = np.r_[np.eye(len(gp.theta)), -np.eye(len(gp.theta))] / 20
    assert max(gp.with_theta(gp.theta + step).log_likelihood(x, y) for step in steps) < value + 0.01


@pytest.mark.parametrize(("likelihood", "y", "error"), CASES.values(), ids=CASES)
def test_the_default_model_in_other_units(likelihood, y, error):
    unit = 1e6 if likelihood.uses_noise else 1
    post = gm.fit(1e-3 * x, y * unit, likelihood=likelihood)
    assert np.sqrt(np.mean((post.predict_mean(1e-3 * q) / unit - np.sin(q)) ** 2)) < error
    assert type(likelihood).__name__ in str(post)
    assert all(error > 0 for error in post.fit_report.stderr.values())


def test_outliers_get_no_weight():
    weights = gm.GP(gm.RBF(), likelihood=gm.StudentT()).fit(x, WILD).observation_weights
    assert weights[:15].max() < 0.01 < 0.2 < weights[15:].min()


def test_a_noise_that_varies_is_found():
    post = gm.fit(x, CASES["varying"][1], likelihood=gm.Heteroscedastic())
    found = np.sqrt(post.predict_response(q).var - post.predict(q).var)
    assert_allclose(found, 0.02 * np.exp(q / 3), rtol=0.35)


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        (gm.Bernoulli(), x > 5),
        (gm.Bernoulli(), x > -1),
        (gm.Poisson(), 0 * x),
        (gm.Multiclass(), x // 4),
    ],
    ids=["separable", "one class", "zeros", "three classes"],
)
def test_data_without_any_doubt(likelihood, y):
    mean = gm.fit(x[:60], y[:60], likelihood=likelihood).predict_response(x[60:]).mean
    assert np.mean((mean.argmax(1) if mean.ndim > 1 else mean.round()) == y[60:]) > 0.93


def test_a_fit_on_inducing_points():
    likelihood, y, _ = CASES["poisson"]
    found, wanted = (
        gm.GP(gm.RBF(), None, None, s, likelihood).fit(x, y) for s in (gm.Inducing(25), None)
    )
    assert_allclose(found.predict_mean(q), wanted.predict_mean(q), atol=0.01)
