"""The likelihood inside JAX, against JAX's own algebra and against the calls that it stands for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm

jax = pytest.importorskip("jax")
jnp, log_likelihood = jax.numpy, gm.jax.log_likelihood
jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
t = rng.uniform(0, 6, 70)
y = np.sin(t) + 0.2 * rng.standard_normal(70)
Y = np.c_[y, np.cos(t) + 0.2 * rng.standard_normal(70)]
KNOWN = rng.uniform(0.01, 0.05, Y.shape)
MATERN = 1.3 * gm.Matern(0.8)
GP = gm.GP(MATERN, 0.05, 0)


def by_hand(theta, y, y_var):
    variance, length, noise = jnp.exp(theta)
    r = np.sqrt(3) * np.abs(t[:, None] - t) / length
    K = variance * (1 + r) * jnp.exp(-r) + jnp.diag(noise + y_var)
    return jax.scipy.stats.multivariate_normal.logpdf(y, jnp.zeros(len(t)), K)


@pytest.fixture(scope="module")
def truth():
    both = jax.jit(jax.value_and_grad(by_hand, (0, 1, 2)))(GP.theta, y, KNOWN[:, 0])
    return np.hstack(jax.tree.leaves(both))


@pytest.mark.parametrize("backend", ["cpu", "another"])
def test_the_value_and_all_derivatives_are_those_of_jax(backend, truth, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    function = jax.jit(jax.value_and_grad(log_likelihood(GP, t), (0, 1, 2)))
    assert_allclose(np.hstack(jax.tree.leaves(function(GP.theta, y, KNOWN[:, 0]))), truth, 1e-8)


def wave(X, height):
    return height * np.sin(X[:, 0])


OUTPUTS = gm.Outputs([[1, 0.3], [0.3, 0.7]]) * gm.Matern(0.8)
GAPS = np.where(np.arange(140).reshape(70, 2) % 5, Y, np.nan)
CASES = {
    "low rank": (gm.GP(gm.RBF(2.0), 0.05, "linear", gm.LowRank()), y, 0.02),
    "hierarchical": (gm.GP(MATERN, 0.05, solver=gm.Hierarchical()), y, KNOWN[:, 0]),
    "vecchia": (gm.GP(MATERN, 0.05, "constant", gm.Vecchia(5)), y, KNOWN[:, 0]),
    "inducing": (gm.GP(MATERN, 0.05, solver=gm.Inducing(np.arange(7.0))), y, KNOWN[:, 0]),
    "a mean": (gm.GP(MATERN, 0.05, gm.Mean(wave, height=-0.5)), y[:, None], KNOWN[:, :1]),
    "targets": (gm.GP(MATERN, 0.05, scales=[1, 2]), Y, KNOWN),
    "outputs": (gm.GP(OUTPUTS, [0.05, 0.1]), Y, KNOWN[:, 0]),
    "gaps": (gm.GP(OUTPUTS, [0.05, 0.1]), GAPS, KNOWN),
    "transform": (gm.GP(MATERN, 0.05, transform="log"), np.exp(y), KNOWN[:, 0] / 9),
    "heavy tails": (gm.GP(MATERN, 0.05, likelihood=gm.StudentT(5)), y, KNOWN[:, 0]),
}


@pytest.mark.parametrize(("gp", "y", "y_var"), CASES.values(), ids=CASES)
def test_every_kind_of_model_has_its_own_value_and_slope(gp, y, y_var):
    start = gp.theta + 0.1, y, np.asarray(y_var)
    steps = [np.random.default_rng(1).uniform(-1, 1, a.shape) for a in start]

    def expected(h):
        theta, y, y_var = (a + h * step for a, step in zip(start, steps, strict=True))
        return gp.with_theta(theta).log_likelihood(t, y, y_var=y_var)

    value, gradients = jax.jit(jax.value_and_grad(log_likelihood(gp, t), (0, 1, 2)))(*start)
    assert_allclose(value, expected(0), 1e-8)
    slope = sum(map(np.vdot, gradients, steps))
    assert_allclose(slope, (expected(1e-5) - expected(-1e-5)) / 2e-5, 1e-3)


def test_counts_in_a_table_with_categories():
    X = pd.DataFrame({"t": t, "site": ["a", "b"] * 35})
    counts, hours = pd.Series(rng.poisson(np.exp(y))), 1 + t
    gp = gm.GP(gm.Categorical("site") * gm.Matern(dims="t"), likelihood=gm.Poisson())
    gp = gp.condition(X, counts, exposure=hours).prior
    function = log_likelihood(gp, X, exposure=hours)
    value, gradient = jax.value_and_grad(function)(gp.theta, counts)
    expected = gp.log_likelihood_and_gradient(X, counts, exposure=hours)
    assert_allclose([value, *gradient], np.hstack(expected), 1e-6, 1e-8)


def test_the_restricted_likelihood():
    gp = gm.GP(MATERN, 0.05, "linear")
    expected = gp.log_posterior(t, y, objective="reml")(gp.theta)
    assert_allclose(log_likelihood(gp, t, objective="reml")(gp.theta, y), expected)


def test_impossible_values_give_minus_infinity_and_no_slope():
    gp = gm.GP(MATERN, gm.Param(0.05, bounds=(0.01, 1)))
    theta = gp.theta + np.array([[0, 0, 0], [0, 0, 5], [900, 0, 0], [np.nan, 0, 0], *[[0] * 3] * 2])
    ys, y_vars = np.array([y] * 4 + [y * np.nan, y]), np.array([0.0] * 5 + [-1e-3])
    values, slopes = jax.vmap(jax.value_and_grad(log_likelihood(gp, t)))(theta, ys, y_vars)
    assert_allclose(values, [gp.log_likelihood(t, y)] + [-np.inf] * 5)
    assert slopes[0].all()
    assert not slopes[1:].any()


def test_single_precision_and_forward_mode(truth):
    jax.config.update("jax_enable_x64", False)
    try:
        gradient = jax.jacfwd(log_likelihood(GP, t))(jnp.asarray(GP.theta), y, KNOWN[:, 0])
    finally:
        jax.config.update("jax_enable_x64", True)
    assert gradient.dtype == np.float32
    assert_allclose(gradient, truth[1:4], 1e-4)


def test_mistakes_are_refused():
    function = log_likelihood(GP, t)
    with pytest.raises(ValueError, match=r"theta has shape \(2,\).*noise"):
        jax.jit(function)(jnp.zeros(2), y)
    with pytest.raises(ValueError, match="X has 70 points"):
        jax.jit(function)(GP.theta, y[1:])
    with pytest.raises(ValueError, match="NaN"):
        function(GP.theta, GAPS[:, 0])
    with pytest.raises(TypeError, match="constants"):
        jax.jit(lambda X: log_likelihood(GP, X)(GP.theta, y))(t)
    with pytest.raises(TypeError, match=r"must be a gm\.GP"):
        log_likelihood(GP.condition(t, y), t)


def test_the_remedy_for_labels_gives_their_likelihood():
    labels, gp = np.digitize(y, [-0.5, 0.5]), gm.GP(MATERN, likelihood=gm.Multiclass())
    with pytest.raises(ValueError, match="Bernoulli"):
        log_likelihood(gp, t)
    function = log_likelihood(gm.GP(MATERN, likelihood=gm.Bernoulli()), t)
    assert_allclose(function(gp.theta, np.eye(3)[labels]), gp.log_likelihood(t, labels), 1e-6)


def test_nuts_draws_from_the_exact_posterior():
    """The wave's height has a normal posterior, and the noise one that a grid integrates."""
    numpyro = pytest.importorskip("numpyro")
    gp = gm.GP(gm.Fixed(0.05) * gm.Matern(gm.Fixed(0.5)), 0.05)
    function, normal = log_likelihood(gp, t), numpyro.distributions.Normal

    def model():
        height = numpyro.sample("height", normal(0, 2))
        log_noise = numpyro.sample("log_noise", normal(-3, 1))
        numpyro.factor("y", function([log_noise], y - height * np.sin(t)))

    nuts = numpyro.infer.NUTS(model)
    mcmc = numpyro.infer.MCMC(nuts, num_warmup=100, num_samples=300, progress_bar=False)

    @jax.jit  # as a whole, which compiles sooner than its many small steps do
    def sample(key):
        mcmc.run(key)
        return mcmc.get_samples()

    samples = sample(jax.random.key(0))

    height, log_noise = np.meshgrid(np.linspace(0, 2, 80), np.linspace(-5, -2, 80))
    spectrum, vectors = np.linalg.eigh(gm.gram(gp.kernel, t))
    variances = spectrum + np.exp(log_noise)[..., None]
    residuals = (y - height[..., None] * np.sin(t)) @ vectors
    energy = (residuals**2 / variances + np.log(variances)).sum(-1)
    weights = np.exp(-(energy + (height / 2) ** 2 + (log_noise + 3) ** 2) / 2)
    for name, grid in ("height", height), ("log_noise", log_noise):
        mean = np.average(grid, weights=weights)
        std = np.average((grid - mean) ** 2, weights=weights) ** 0.5
        draws = np.asarray(samples[name])
        assert abs(draws.mean() - mean) < 0.35 * std
        assert_allclose(draws.std(), std, 0.25)
