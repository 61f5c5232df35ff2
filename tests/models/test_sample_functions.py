"""Sampled functions: their moments, their derivatives, and that they stay the same."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from catalogue import KERNELS
from gramian._isa import core
from gramian._kernels.spectral import random_waves

SERVED = {
    name: kernel
    for name, kernel in KERNELS.items()
    if all(leaf.has_spectrum for leaf in kernel.leaves())
}
each_kernel = pytest.mark.parametrize("kernel", SERVED.values(), ids=SERVED)


def assert_moments(draws, mean, covariance):
    """Within five standard errors, each judged on the scale of its own variances."""
    deviation, error = np.sqrt(covariance.diagonal()), 5 / np.sqrt(len(draws))
    white = (draws - mean) / deviation
    assert_allclose(white.mean(axis=0), 0, atol=error)
    expected = covariance / np.outer(deviation, deviation)
    assert_allclose(white.T @ white / len(draws), expected, rtol=0, atol=error * np.sqrt(2))


def differences(f, Q, h=1e-7):
    return np.stack([(f(Q + step) - f(Q - step)) / (2 * h) for step in h * np.eye(Q.shape[1])], 2)


@pytest.fixture
def data(rng):
    X = rng.random((12, 3))
    return X, np.sin(4 * X[:, 0]) + X[:, 1], 1.6 * rng.random((6, 3)) - 0.3


@pytest.mark.parametrize("m", [2, 53])
@pytest.mark.parametrize("slopes", [False, True])
def test_the_cores_waves(slopes, m, rng):
    frequencies, Q = 30 * rng.standard_normal((3, 70, 2)), rng.random((m, 2))
    weights = rng.standard_normal((12, 140))
    own = frequencies.repeat(5, axis=0)[:12]
    terms = (weights[:, ::2] - 1j * weights[:, 1::2])[..., None] * np.exp(2j * np.pi * own @ Q.T)
    rates = 2j * np.pi * own if slopes else np.ones((12, 70, 1))
    expected = np.einsum("rwm,rwc->rcm", terms, rates).real.reshape(12, -1)
    found = core.sum_fourier_features(frequencies.reshape(-1, 2), weights, 5, Q, slopes)
    assert_allclose(found, expected, rtol=0, atol=1e-13 * np.abs(expected).max())


@pytest.mark.parametrize(
    "leaves",
    [
        [gm.RBF([0.5, 2])],
        *[[gm.Matern(0.7, nu)] for nu in (0.01, 0.5, 2.5, 300, 1e12)],
        *[[gm.RationalQuadratic(0.4, alpha)] for alpha in (0.02, 1, 1e5, 1e12)],
        *[[gm.Periodic(length, [0.7, 1.1])] for length in (1e-5, 0.2, 1, 1e200)],
        *[[gm.SHO(0.6, quality, dims=0)] for quality in (1e-200, 0.02, 0.5, 4, 1e200)],
        [gm.Spherical(1.2)],
        [gm.Spherical(0.8, dims=1)],
        [gm.Cosine(0.7, dims=0), gm.Cosine(0.3, dims=0)],
        [gm.RBF(2), gm.Periodic(1, 0.4, dims=0), gm.Matern(3)],
    ],
    ids=repr,
)
def test_the_waves_have_the_kernels_spectrum(leaves, rng):
    X = np.geomspace(1e-6, 3, 30)[:, None] * rng.standard_normal((30, 2))
    frequencies, weights = random_waves(leaves, 2, (12, 1024), 1e-8, rng)
    found = weights.ravel() @ np.cos(2 * np.pi * frequencies.reshape(-1, 2) @ X.T) / 12
    expected = np.prod([gm.gram(leaf, [[0, 0]], X)[0] for leaf in leaves], axis=0)
    assert_allclose(found, expected, rtol=0, atol=0.035)


@each_kernel
def test_the_moments_of_a_prior_and_a_posterior(kernel, data):
    X, y, Q = data
    prior = gm.GP(kernel, noise=0.05, mean=0.4)
    for model in prior, prior.condition(X, y, y_var=np.linspace(0, 0.3, 12)):
        draws = model.sample_functions(2000, rng=1, waves=96)(Q)
        assert_moments(draws, model.predict_mean(Q), model.covariance(Q))


@pytest.mark.parametrize(
    "kernel",
    [(gm.RBF(0.9) + 0.5 * gm.Cosine(0.7, dims=0)) ** 3, (1 + gm.Linear()) ** 2 * gm.Matern() + 0],
    ids=repr,
)
def test_powers_of_sums_and_polynomial_factors(kernel, data):
    Q, prior = data[2], gm.GP(kernel)
    f = prior.sample_functions(3000, rng=2, waves=32)
    assert_moments(f(Q), 0, prior.covariance(Q))
    f = prior.sample_functions(2, rng=2)
    assert_allclose(f.gradient(Q), differences(f, Q), atol=1e-5)


@pytest.mark.parametrize("mean", ["constant", "linear", gm.Trend(lambda X: X[:, :2] ** 2)])
def test_a_trends_uncertainty_and_points_without_y(mean, data):
    X, y, Q = data
    post = gm.GP(0.1 * gm.RBF(0.3), 0.01, mean).condition(X[:7], y[:7]).condition(X[7:])
    Q = np.r_[3 * Q, X[7:9]]
    draws = post.sample_functions(3000, rng=3, waves=96)(Q)
    assert_moments(draws, post.predict_mean(Q), post.covariance(Q))


def test_several_targets_with_their_own_scales(data):
    X, y, Q = data
    prior = gm.GP(gm.RBF(0.5), 0.02, "linear", scales=[1, 400])
    post = prior.condition(X, np.c_[y, 100 - 20 * y])
    draws, C = post.sample_functions(2000, rng=4, waves=96)(Q), post.covariance(Q)
    joint = np.block([[C[..., 0], 0 * C[..., 0]], [0 * C[..., 0], C[..., 1]]])
    assert_moments(np.hstack([draws[..., 0], draws[..., 1]]), post.predict_mean(Q).T.ravel(), joint)
    f = post.sample_functions(3, rng=4)
    assert f.gradient(Q).shape == (3, 6, 3, 2)
    assert_allclose(f.gradient(Q), differences(f, Q), atol=1e-4)


@pytest.mark.parametrize(
    ("kernel", "n"),
    [
        (gm.RBF(0.2), 14),
        (gm.Matern(1, nu=0.5), 400),
        (gm.Matern(1, nu=1.5), 300),
        (gm.Matern(1, nu=2.5), 40),
        (gm.SHO(1, 5), 300),
        (gm.RationalQuadratic(0.3, 2), 16),
        (gm.RBF(0.5) * gm.Periodic(2, 0.7), 18),
    ],
    ids=repr,
)
def test_no_variance_starvation_among_close_data(kernel, n):
    """The variance left here is as little as 1e-9 of the prior's, and one set of waves finds it."""
    x = np.linspace(0, 1, n)
    post, q = gm.GP(kernel).condition(x, np.sin(3 * x)), (x[1:] + x[:-1]) / 2
    p = post.predict(q)
    for seed in range(3):
        f = post.sample_functions(64, rng=seed)
        assert np.mean((f(q) - p.mean) ** 2 / p.var) == pytest.approx(1, abs=0.4)
    assert_allclose(f(x), np.tile(np.sin(3 * x), (64, 1)), atol=1e-6)


def test_the_prior_returns_far_from_many_data(rng):
    x = rng.random(1500)
    post = gm.GP(gm.RBF(0.05), noise=1e-4).condition(x, np.sin(9 * x))
    q = np.array([0.5, 1.01, 1.05, 1.3, -40])
    draws = post.sample_functions(640, rng=0, waves=256)(q)
    assert_moments(draws, post.predict_mean(q), post.covariance(q))


@each_kernel
def test_gradients_are_those_of_the_functions(kernel, data):
    X, y, Q = data
    f = gm.GP(kernel, 0.05, "linear").condition(X, y).sample_functions(3, rng=0, waves=70)
    rough = isinstance(kernel, gm.Spherical) or getattr(kernel, "nu", 1) < 1
    slopes = f.gradient(Q)
    expected = differences(f, Q, 2.0**-43 if rough else 1e-7)
    assert_allclose(
        slopes, expected, rtol=0, atol=(1e-2 if rough else 1e-6) * (1 + abs(slopes).max())
    )


def test_a_mean_function_and_its_gradient():
    def mean(X):
        return X[:, 0] ** 2

    f = gm.GP(0 * gm.RBF(), mean=mean).sample_functions(2)
    assert_allclose(f([1, 3]), [[1, 9], [1, 9]])
    assert_allclose(f.gradient([1, 3])[1], [[2], [6]])
    mean.gradient = lambda X: 5 * X
    assert_allclose(f.gradient([1, 3])[1], [[5], [15]])


@pytest.mark.parametrize("conditioned", [False, True])
def test_functions_stay_the_same(conditioned, data, rng):
    X, y, _ = data
    model, Q = gm.GP(KERNELS["composite"], noise=0.1), rng.random((700, 3))
    model = model.condition(X, y) if conditioned else model
    f = model.sample_functions(70, rng=5, waves=40)
    unused = pickle.dumps(f)
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(f, [Q[:1], Q[1:90], Q[90:]]))
    whole = f(Q)
    assert_allclose(np.hstack(parts), whole, rtol=0, atol=1e-12)
    assert_allclose(f(Q[::-1].tolist()), whole[:, ::-1], rtol=0, atol=1e-12)
    for twin in pickle.loads(unused), model.sample_functions(70, rng=5, waves=40):
        assert_array_equal(twin(Q), whole)
    assert np.abs(model.sample_functions(70, rng=6, waves=40)(Q) - whole).mean() > 0.1


@pytest.mark.parametrize(
    ("sx", "sy", "shift"), [(1e-150, 1e150, 0), (1e150, 1e-150, 0), (1, 1, 2**31)]
)
def test_units_do_not_matter(sx, sy, shift):
    x, q = np.arange(9.0), np.arange(0, 9, 0.25)

    def drawn(sx, sy, shift):
        gp = gm.GP(sy**2 * gm.Matern(2 * sx, 2.5), 0.1 * sy**2, "constant")
        f = gp.condition(sx * x + shift, sy * np.sin(x)).sample_functions(3, rng=0)
        return f(sx * q + shift) / sy

    assert_allclose(drawn(sx, sy, shift), drawn(1, 1, 0), rtol=0, atol=1e-10)


def test_memory_does_not_grow_with_waves_or_data_times_queries(rng):
    x, q = rng.random(300), rng.random(50_000)
    f = gm.GP(gm.RBF(0.1), 0.1).condition(x, x).sample_functions(2, waves=256)
    tracemalloc.start()
    f(q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25e6


def test_empty_and_very_far_queries(data):
    X, y, Q = data
    prior = gm.GP(gm.RBF(), 0.1)
    for model in prior, prior.condition(X, y), prior.condition(X[:0], y[:0]):
        f = model.sample_functions(4)
        assert f([]).shape == (4, 0)
        assert f.gradient(Q[:0]).shape == (4, 0, 3)
        assert np.isfinite(f(1e307 * Q)).all()
        assert model.sample_functions(0).gradient(Q).shape == (0, 6, 3)


@pytest.mark.parametrize("solver", [None, gm.reference.Textbook()], ids=repr)
def test_exact_solvers_draw_the_same_functions_on_a_line(solver, rng):
    x, q = 20 * rng.random(700), np.linspace(-1, 21, 9)
    post, dense = (
        gm.GP(gm.Matern() + gm.SHO(3, 2), 0.1, "linear", own)
        .condition(x, np.sin(x))
        .condition([22])
        for own in (solver, gm.Dense())
    )
    f, g = post.sample_functions(3, 0, waves=64), dense.sample_functions(3, 0, waves=64)
    assert_allclose(f(q), g(q), atol=1e-8)
    assert_allclose(f.gradient(q), g.gradient(q), atol=1e-8)


@pytest.mark.parametrize("solver", [gm.Vecchia(), gm.Inducing()], ids=repr)
def test_a_priors_functions_do_not_depend_on_its_solver(solver, data):
    f, g = (gm.GP(gm.RBF(), solver=own).sample_functions(2, 0) for own in (solver, None))
    assert_array_equal(f(data[2]), g(data[2]))
    assert_array_equal(f.gradient(data[2]), g.gradient(data[2]))


def test_refusals(data):
    X, y, Q = data
    with pytest.raises(NotImplementedError, match="Custom"):
        gm.GP(KERNELS["custom"]).sample_functions(1)
    with pytest.raises(NotImplementedError, match="Power"):
        gm.GP(gm.RBF() ** 2**30).sample_functions(1)(Q)
    with pytest.raises(ValueError, match="trend is unknown"):
        gm.GP(gm.RBF(), mean="constant").sample_functions(1)
    with pytest.raises(ValueError, match="size"):
        gm.GP(gm.RBF()).sample_functions(-1)
    f = gm.GP(gm.RBF()).sample_functions(1)
    f(Q)
    with pytest.raises(ValueError, match="2 columns, but their first call has 3"):
        f(Q[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        f(Q * np.nan)
    f = gm.GP(gm.RBF()).condition(pd.DataFrame(X, columns=list("abc")), y).sample_functions(1)
    with pytest.raises(ValueError, match="columns"):
        f(pd.DataFrame(Q, columns=list("acb")))
