"""Each likelihood against the mirror, quadrature of the exact posterior, and differences."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_expit, log_ndtr, logsumexp, ndtr, softmax

import gramian as gm
from gramian._inference import site_iteration
from gramian._isa import core

rng = np.random.default_rng(0)
x, q = np.linspace(0, 6, 16), np.array([-0.5, 1.1, 3.0, 4.9])
f = np.sin(x)
KERNEL, NOISE_KERNEL = 2 * gm.Matern(1.5, nu=2.5), 1.5 * gm.Matern(3.0)
CASES = {
    "bernoulli": (gm.Bernoulli(), None, (f + rng.normal(0, 0.5, 16) > 0) * 1.0),
    "poisson": (gm.Poisson(), None, rng.poisson(np.exp(2 * f)) * 1.0),
    "poisson with a nugget": (gm.Poisson(), 0.2, rng.poisson(np.exp(2 * f)) * 1.0),
    "negative binomial": (gm.Poisson(0.7), None, np.arange(16.0) ** 2 % 7 * (f > 0)),
    "student": (gm.StudentT(), 0.02, f + rng.normal(0, 0.1, 16) + 3 * (np.arange(16) == 5)),
    "sandwich": (gm.StudentT(5, sandwich=True), 0.02, f + np.cos(9 * x) / 5 + 3 * (x == x[4])),
    "varying": (gm.Heteroscedastic(NOISE_KERNEL), 0.05, f + rng.normal(0, 0.03 + x / 10)),
}
each_case = pytest.mark.parametrize(("likelihood", "noise", "y"), CASES.values(), ids=CASES)


def model(likelihood, noise, mean=None, solver=None):
    return gm.GP(KERNEL, noise, mean, solver, likelihood)


@pytest.mark.parametrize("y", [0, 1, 7, 1000, 10**6])
@pytest.mark.parametrize(("mean", "variance"), [(0, 1), (-8, 100), (6, 1e-4), (14, 9), (2, 1e-12)])
def test_tilted_poisson_moments(y, mean, variance):
    found = core.tilted(core.Family.counts, 0, y, 1, mean, variance)[:4]
    with mpmath.workdps(40):

        def height(f):
            return y * f - mpmath.exp(f) - (f - mean) ** 2 / 2 / variance

        centre, width = mpmath.mpf(found[1]), 1 / mpmath.sqrt(found[3] + 1 / variance)
        nodes = [centre + width * k / 16 for k in range(-400, 200)]
        weights = [mpmath.exp(height(f) - height(centre)) for f in nodes]
        first = mpmath.fdot(nodes, weights) / sum(weights)
        second = mpmath.fdot([(f - first) ** 2 for f in nodes], weights) / sum(weights)
        total = mpmath.log(sum(weights) * width / 16 / mpmath.sqrt(2 * mpmath.pi * variance))
        wanted = total + height(centre) - mpmath.loggamma(y + 1), first, (first - mean) / variance
        wanted = [*wanted, 1 / second - 1 / mpmath.mpf(variance)]
    assert_allclose(found, np.array(wanted, float), rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("y", [0, 1, 40, 10**6])
@pytest.mark.parametrize(("mean", "variance"), [(0, 1), (-8, 100), (2, 1e-4), (14, 9)])
@pytest.mark.parametrize("dispersion", [1e-7, 0.05, 30, None])
def test_tilted_moments_of_dispersed_counts_and_of_successes(y, mean, variance, dispersion):
    family, exposure = (core.Family.counts, 3) if dispersion else (core.Family.successes, 2 * y + 5)
    found = core.tilted(family, dispersion or 0, y, exposure, mean, variance)
    width = 1 / np.sqrt(found[3] + 1 / variance)
    f = found[1] + width * np.linspace(-30, 30, 4001)

    def log_likelihoods(dispersion):
        if not dispersion:
            choices = float(mpmath.log(mpmath.binomial(exposure, y)))
            return choices + y * log_ndtr(f) + (exposure - y) * log_ndtr(-f)
        with mpmath.workdps(40):
            choices = float(mpmath.log(mpmath.binomial(y + 1 / mpmath.mpf(dispersion) - 1, y)))
        logits = f + np.log(exposure * dispersion)
        return choices + y * log_expit(logits) + log_expit(-logits) / dispersion

    logs = log_likelihoods(dispersion) + stats.norm.logpdf(f, mean, np.sqrt(variance))
    weights = softmax(logs)
    first = weights @ f
    wanted = logsumexp(logs) + np.log(width * 0.015), first, (first - mean) / variance
    assert_allclose(found[:3], wanted, rtol=1e-6, atol=1e-7)
    assert_allclose(width**2, weights @ (f - first) ** 2, rtol=1e-6)
    if dispersion:
        up, down = (log_likelihoods(dispersion * np.exp(step)) for step in (1e-3, -1e-3))
        assert_allclose(found[4], weights @ (up - down) / 2e-3, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("z", [-1e4, -40, -8.1, -7.9, -1, 0, 3, 9])
def test_tilted_probit_moments(z):
    found = core.tilted(core.Family.successes, 0, 0, 1, -2 * z, 3)[:4]
    with mpmath.workdps(60):
        value, slope, bend = mpmath.diffs(lambda m: mpmath.log(mpmath.ncdf(-m / 2)), -2 * z, 2)
        wanted = value, -2 * z + 3 * slope, slope, -bend / (1 + 3 * bend)
    assert_allclose(found, np.array(wanted, float), rtol=1e-10, atol=1e-18)


@each_case
def test_against_the_mirror(likelihood, noise, y):
    post = model(likelihood, noise).condition(x[::2], y[::2])
    grams = gm.gram(KERNEL, x[::2]), gm.gram(NOISE_KERNEL, x[::2])
    wanted = gm.reference.approximate(likelihood, grams[0], y[::2], noise or 0, grams[1])
    assert_allclose(post.log_evidence, wanted.log_evidence, atol=1e-8)
    if noise is None or likelihood.uses_noise:
        assert_allclose(post.predict_mean(x[::2]), wanted.mean, atol=1e-5)
        assert_allclose(post.covariance(x[::2]), wanted.covariance, atol=1e-5)


@pytest.mark.parametrize(
    ("likelihood", "noise", "y", "density", "gap"),
    [
        (gm.Bernoulli(), None, [1, 0, 1], lambda y, f: stats.norm.cdf((2 * y - 1) * f), 0.005),
        (gm.Poisson(), None, [0, 4, 2], lambda y, f: stats.poisson.pmf(y, np.exp(f)), 0.005),
        (gm.StudentT(), 0.3, [0.2, 1, 0.5], lambda y, f: stats.t.pdf(y, 4, f, 0.3**0.5), 0.3),
    ],
    ids=["bernoulli", "poisson", "student"],
)
def test_against_quadrature_of_the_exact_posterior(likelihood, noise, y, density, gap):
    points, nodes = np.array([0.0, 0.8, 2.0]), np.linspace(-5, 5, 45)
    white = np.stack(np.meshgrid(nodes, nodes, nodes), axis=-1).reshape(-1, 3)
    values = white @ np.linalg.cholesky(gm.gram(KERNEL, points)).T
    weights = (stats.norm.pdf(white) * density(np.array(y), values) * 10 / 44).prod(axis=1)
    post = model(likelihood, noise).condition(points, y)
    shortfall = np.log(weights.sum()) - post.log_evidence
    assert 0 < shortfall < gap if likelihood.is_variational else abs(shortfall) < gap
    errors = post.predict_mean(points) - weights @ values / weights.sum()
    assert (np.abs(errors) < 0.1 * post.predict(points).std).all()


@pytest.mark.parametrize(
    ("likelihood", "noise", "y"),
    [
        *CASES.values(),
        (gm.Poisson(gm.Param(0.7)), *CASES["negative binomial"][1:]),
        (gm.StudentT(gm.Param(1.5)), *CASES["student"][1:]),
    ],
    ids=[*CASES, "free dispersion", "free df"],
)
@pytest.mark.parametrize("mean", [0.3, "linear"])
def test_the_gradient_is_that_of_the_evidence(likelihood, noise, y, mean):
    gp = model(likelihood, noise, mean)
    steps = 1e-4 * np.eye(len(gp.theta))
    ends = [[gp.with_theta(gp.theta + s).log_likelihood(x, y) for s in h] for h in (steps, -steps)]
    assert_allclose(gp.log_likelihood_and_gradient(x, y)[1], np.subtract(*ends) / 2e-4, atol=1e-5)


@each_case
@pytest.mark.parametrize(
    "solver", [gm.StateSpace(), gm.Inducing(40), gm.reference.Textbook()], ids=repr
)
def test_every_solver_agrees(likelihood, noise, y, solver):
    found, wanted = (model(likelihood, noise, "constant", s) for s in (solver, gm.Dense()))
    for call in (
        lambda gp: np.hstack(gp.log_likelihood_and_gradient(x, y)),
        lambda gp: gp.condition(x, y).predict_response(q).var,
        lambda gp: gp.condition(x, y).loo().mean,
    ):
        assert_allclose(call(found), call(wanted), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("case", ["student", "varying"])
@pytest.mark.parametrize("repeats", [1, 16])
def test_few_inducing_points_give_a_lower_bound_and_its_gradient(case, repeats):
    likelihood, noise, y = CASES[case]
    data = np.tile(x, repeats), np.tile(y, repeats) + np.sin(np.arange(16 * repeats)) / 20
    gp = model(likelihood, noise, solver=gm.Inducing(x[::4]))
    value, gradient = gp.log_likelihood_and_gradient(*data)
    assert value < model(likelihood, noise).log_likelihood(*data)
    steps = 1e-4 * np.eye(len(gp.theta))
    up, down = (
        np.array([gp.with_theta(gp.theta + step).log_likelihood(*data) for step in sign * steps])
        for sign in (1, -1)
    )
    assert_allclose(gradient, (up - down) / 2e-4, rtol=1e-4, atol=1e-4)


def test_no_count_under_a_vast_cavity_leaves_an_exponential_tail():
    mean, variance = 1e30, 1e50
    tilted_mean = core.tilted(core.Family.counts, 0, 0, 1, mean, variance)[1]
    assert_allclose(tilted_mean, -variance / mean, rtol=1e-3)


def test_a_trend_is_a_kernel_of_wide_prior():
    y = CASES["poisson"][2]
    trend = model(gm.Poisson(), None, "constant").condition(x, y)
    kernel = gm.GP(KERNEL + 100, likelihood=gm.Poisson()).condition(x, y)
    assert_allclose(trend.log_evidence, kernel.log_evidence, atol=1e-8)
    assert_allclose(trend.covariance(q), kernel.covariance(q), atol=1e-6)


@each_case
def test_updates_storage_and_planned_points(likelihood, noise, y, tmp_path):
    gp = model(likelihood, noise, "constant")
    early, whole = gp.condition(x[:10], y[:10]), gp.condition(x, y)
    planned = early.condition(x[10:])
    assert_array_equal(planned.predict_mean(q), early.predict_mean(q))
    assert (planned.predict(x[10:]).var < early.predict(x[10:]).var).all()
    gm.save(planned, tmp_path / "model.npz")
    for post in gm.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(planned)):
        assert_allclose(post.predict(q).var, planned.predict(q).var, rtol=1e-12)
        assert_allclose(post.condition(x[10:], y[10:]).loo().var, whole.loo().var, rtol=1e-5)
    assert_array_equal(whole.y, y)
    fixed = model(likelihood, noise)
    density = fixed.condition(x[:10], y[:10]).log_likelihood(x[10:], y[10:])
    assert_allclose(density, fixed.log_likelihood(x, y) - fixed.log_likelihood(x[:10], y[:10]))


@each_case
def test_the_response_is_that_of_simulated_observations(likelihood, noise, y):
    post, own = model(likelihood, noise, "constant").condition(x, y), np.random.default_rng(1)
    p = pickle.loads(pickle.dumps(post.predict_response(q)))
    draws = post.sample(
        q,
        40_000,
        rng=0,
        include_noise=likelihood.uses_noise,
        y_var=None if likelihood.uses_noise else noise,
    )
    if likelihood == gm.Bernoulli():
        draws = draws + own.standard_normal(draws.shape) > 0
    elif isinstance(likelihood, gm.Poisson):
        shape = 1 / (likelihood.dispersion or 1e-12)
        draws = own.poisson(np.exp(draws) * own.gamma(shape, 1 / shape, draws.shape))
    assert (np.abs(draws.mean(0) - p.mean) < 0.02 * p.std).all()
    assert_allclose(draws.std(0), p.std, rtol=0.1)
    for end, probability in zip(p.interval(0.8), [0.1, 0.9], strict=True):
        assert ((draws < end).mean(0) < probability + 0.01).all()
        assert ((draws <= end).mean(0) > probability - 0.01).all()


@pytest.mark.parametrize("variance", [1e-12, 0.01, 1, 9])
@pytest.mark.parametrize("exposure", [0, 1, 12, 3000])
@pytest.mark.parametrize(
    "likelihood", [*map(gm.Poisson, [0, 1e-4, 0.3, 8]), gm.Binomial()], ids=repr
)
def test_the_intervals_of_counts_are_their_quantiles(likelihood, exposure, variance):
    gp = gm.GP(gm.Constant(variance), mean=0.4, likelihood=likelihood)
    response, z = gp.predict_response([0.0], exposure=exposure), np.linspace(-7, 7, 4001)
    f, weights = 0.4 + np.sqrt(variance) * z, softmax(-(z**2) / 2)
    if isinstance(likelihood, gm.Binomial):
        given_f = stats.binom(exposure, ndtr(f))
    elif dispersion := likelihood.dispersion:
        given_f = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * exposure * np.exp(f)))
    else:
        given_f = stats.poisson(exposure * np.exp(f))
    for end, probability in zip(response.interval(0.9), [0.05, 0.95], strict=True):
        assert (
            weights @ given_f.cdf(end - 1) - 1e-4 < probability < weights @ given_f.cdf(end) + 1e-4
        )
    if exposure and variance <= 1:
        assert_allclose(response.mean, mean := weights @ given_f.mean(), rtol=1e-6)
        variances = given_f.var() + (given_f.mean() - mean) ** 2
        assert_allclose(response.var, weights @ variances, rtol=1e-5)


@pytest.mark.parametrize("likelihood", [gm.Binomial(), gm.Poisson(0.4)], ids=repr)
def test_exposures_against_the_mirror(likelihood):
    y, exposure = np.array([0, 2, 9, 1, 30.0]), np.array([10, 12, 20, 1, 30.0])
    post = model(likelihood, None).condition(x[:15:3], y, exposure=exposure)
    wanted = gm.reference.approximate(likelihood, gm.gram(KERNEL, x[:15:3]), y, exposure=exposure)
    assert_allclose(post.log_evidence, wanted.log_evidence, atol=1e-8)
    assert_allclose(post.predict_mean(x[:15:3]), wanted.mean, atol=1e-5)
    unexposed = post.condition([2.5, 9], [0, 0], exposure=0)
    assert_allclose(unexposed.log_evidence, post.log_evidence, atol=1e-6)
    assert_allclose(unexposed.predict(q).var, post.predict(q).var, atol=1e-5)
    assert_array_equal(unexposed.loo().mean[5:], 0)


@pytest.mark.parametrize(
    "likelihood",
    [
        gm.Poisson(0.3, ceiling=30),
        gm.Poisson(ceiling=2),
        gm.StudentT(1.5, ceiling=2),
        gm.Heteroscedastic(9 * NOISE_KERNEL, ceiling=2),
    ],
    ids=repr,
)
def test_moments_under_a_ceiling_against_the_mirror(likelihood):
    variance, noise = (0.1, 0.05) if likelihood.uses_noise else (9, 0)
    response = gm.GP(variance * gm.RBF(), noise, 0.5, None, likelihood).predict_response([0.0])
    wanted = gm.reference.response_moments(likelihood, 0.5, variance, noise, 9 * 1.5)
    assert_allclose([response.mean[0], response.var[0]], wanted, rtol=0.02)  # the cap is a kink


def test_loo_is_close_to_leaving_each_out():
    gp, y = model(gm.Bernoulli(), None), CASES["bernoulli"][2]
    rest = [
        gp.condition(np.delete(x, i), np.delete(y, i)).predict_response(x[[i]]).mean[0]
        for i in range(16)
    ]
    assert_allclose(gp.condition(x, y).loo().mean, rest, atol=0.01)


def test_exposure_is_an_offset(tmp_path):
    y, exposure = CASES["poisson"][2], np.exp(x / 3)
    gp = model(gm.Poisson(), None, 0)
    gm.save(gp.condition(x[:9], y[:9], exposure=exposure[:9]), tmp_path / "model.npz")
    found = gm.load(tmp_path / "model.npz").condition(x[9:], y[9:], exposure=exposure[9:])
    wanted = model(gm.Poisson(), None, lambda X: X[:, 0] / 3).condition(x, y)
    assert_allclose(gp.log_likelihood(x, y, exposure=exposure), wanted.log_evidence)
    assert_allclose(found.loo().mean, wanted.loo().mean, rtol=1e-5)
    assert_allclose(
        found.predict_response(q, exposure=np.exp(q / 3)).var,
        wanted.predict_response(q).var,
        rtol=1e-5,
    )


@pytest.mark.parametrize("holder", [list, np.array, pd.Series, pd.Categorical])
def test_any_labels(holder, tmp_path):
    labels = ["low"] * 5 + ["middle"] * 6 + ["high"] * 5
    gm.save(model(gm.Multiclass(), None).condition(x, holder(labels)), tmp_path / "model.npz")
    post = gm.load(tmp_path / "model.npz")
    assert post.classes.tolist() == ["high", "low", "middle"]
    assert post.y.tolist() == labels
    each = [
        model(gm.Bernoulli(), None).condition(x, post.y == c).predict_response(q).mean
        for c in post.classes
    ]
    assert_allclose(post.predict_response(q).mean, np.transpose(each / np.sum(each, axis=0)))
    assert post.condition([9.0], ["low"]).predict_response([9.0]).mean.argmax() == 1
    with pytest.raises(ValueError, match="'other' at index 1"):
        post.condition([1, 2], ["low", "other"])


t = np.sort(np.random.default_rng(0).uniform(0, 10, 150))


@given(
    st.sampled_from([1e-6, 1, 100, 1e4]),
    st.sampled_from([None, "constant", "linear"]),
    st.integers(0, 4),
)
def test_hard_data_converge(amplitude, mean, kind):
    counts = [0 * t, np.where(abs(t - 5) < 0.1, 1e6, 0), np.round(np.exp(14 * np.sin(t)))]
    y = [np.sin(t) > 0, t > -1, *counts][kind]
    likelihood = gm.Bernoulli() if kind < 2 else gm.Poisson()
    post = gm.GP(amplitude * gm.Matern(2, 2.5), mean=mean, likelihood=likelihood).condition(t, y)
    assert -np.inf < post.log_evidence < 0
    if amplitude >= 100:
        low, high = post.predict_response(t).interval(0.5)
        assert np.median(np.maximum(np.abs(low - y), np.abs(high - y)) / (1 + y)) < 0.1


def test_an_iteration_that_does_not_settle_is_an_error(monkeypatch):
    monkeypatch.setattr(site_iteration, "MOST_SWEEPS", 2)
    with pytest.raises(gm.ConvergenceError, match="does not settle"):
        model(gm.Bernoulli(), None).condition(t, np.sin(t) > 0)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: model(gm.Bernoulli(), None).condition([0, 1], [0, 2]),
            ValueError,
            "y must hold 0 or 1.*index 1",
        ),
        (
            lambda: model(gm.Poisson(), None).fit([0, 1], [0.5, 2]),
            ValueError,
            "counts, but holds 0.5 at index 0",
        ),
        (
            lambda: model(gm.Poisson(), None).condition([0], [1], exposure=0),
            ValueError,
            "zero where the exposure is zero",
        ),
        (lambda: model(gm.Binomial(), None).condition([0], [2]), ValueError, "trials in exposure="),
        (
            lambda: model(gm.Binomial(), None).predict_response([0], exposure=2.5),
            ValueError,
            "whole numbers of trials",
        ),
        (lambda: gm.Poisson(-1), ValueError, "dispersion must be zero or positive"),
        (lambda: model(None, 0.1).condition([0], [1], exposure=2), ValueError, "Poisson"),
        (lambda: model(gm.StudentT(), None).condition([0], [1]), ValueError, "positive noise"),
        (lambda: model(gm.StudentT(), 0).fit(x, f), ValueError, "positive noise"),
        (
            lambda: model(gm.Bernoulli(), None).predict([0], include_noise=True),
            ValueError,
            "predict_response",
        ),
        (
            lambda: model(gm.Multiclass(), None).condition([0, 1], ["a", None]),
            ValueError,
            "index 1",
        ),
        (lambda: model(gm.Poisson, None), TypeError, "likelihood must be"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_one_point_may_set_the_trend():
    post = gm.GP(gm.RBF(), 0.1, "constant", likelihood=gm.StudentT(1e6)).condition([1.0], [2.0])
    wanted = gm.GP(gm.RBF(), 0.1, "constant").condition([1.0], [2.0]).predict([1.0, 3.0])
    assert_allclose(post.predict([1.0, 3.0]).mean, wanted.mean)
    assert_allclose(post.predict([1.0, 3.0]).var, wanted.var, rtol=1e-4)
