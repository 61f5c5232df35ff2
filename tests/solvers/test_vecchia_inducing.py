"""Vecchia with inducing points, where it approximates. Its exact limit is in test_solvers.py."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

import gramian as gm
from gramian._solvers.vecchia import blocks, long_range
from internals import chosen_solver

KERNEL = 1.3 * gm.Matern(0.5, nu=2.5) + 0.2 * gm.Matern(0.1, nu=0.5)
NOISE, NEIGHBORS, INDUCING = 0.1, 4, 13
SOLVER = gm.Vecchia(NEIGHBORS, INDUCING, weights=[1, 1])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_ENTRIES_PER_BLOCK", 300)


@pytest.fixture
def data(rng):
    X = rng.random((150, 2))
    return X, np.sin(5 * X).sum(axis=1) + 0.3 * rng.standard_normal(len(X))


def textbook_covariance(X, Q=None):
    """The full-scale covariance of the data, and then of one query, by brute force."""
    order = [np.argmin(np.linalg.norm(X - (X.min(axis=0) + X.max(axis=0)) / 2, axis=1))]
    while len(order) < len(X):
        order.append(np.argmax(cdist(X[order], X).min(axis=0)))
    points, noise = X, np.full(len(X), NOISE)
    if Q is not None:
        points, noise, order = np.r_[X, Q], np.r_[noise, 0], [*order, len(X)]
    K, distances, coarse = gm.gram(KERNEL, points), cdist(points, points), order[:INDUCING]
    low_rank = K[:, coarse] @ np.linalg.solve(K[np.ix_(coarse, coarse)], K[coarse])
    rest, U = K - low_rank + np.diag(noise), np.eye(len(K))
    for place, i in enumerate(order):
        near = sorted(order[:place], key=distances[i].item)[: NEIGHBORS * (1 + (i == len(X)))]
        U[i, near] = -np.linalg.solve(rest[np.ix_(near, near)], rest[near, i])
        U[i] /= np.sqrt(U[i] @ rest[i])
    return low_rank + np.linalg.inv(U.T @ U)


def test_the_model_is_the_textbook_one(data):
    (X, y), Q = data, np.array([[0.3, 0.8]])
    post, K = gm.GP(KERNEL, NOISE, None, SOLVER).condition(X, y), textbook_covariance(X)
    inverse = np.linalg.inv(K)
    assert_allclose(post.log_evidence, multivariate_normal(cov=K).logpdf(y), rtol=1e-7)
    assert_allclose(post.alpha, inverse @ y, atol=1e-6)
    assert_allclose(post.loo().var, 1 / inverse.diagonal(), rtol=1e-6)
    *cross, prior = textbook_covariance(X, Q)[-1]
    assert_allclose(post.explain(Q).weights[0], inverse @ cross, atol=1e-6)
    assert_allclose(post.predict(Q).mean, cross @ inverse @ y, atol=1e-6)
    assert_allclose(post.predict(Q).var, prior - cross @ inverse @ cross, atol=1e-6)


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_gradient_is_the_slope(data, repeats):
    X, Y = np.tile(data[0][: 150 // repeats], (repeats, 1)), np.c_[data[1], data[1] ** 2]
    gp, y_var = gm.GP(KERNEL, NOISE, "linear", SOLVER), np.linspace(0, 0.2, len(X))

    def value(step):
        return gp.with_theta(gp.theta + step).log_likelihood(X, Y, y_var=y_var)

    slopes = [(value(step) - value(-step)) / 2e-5 for step in 1e-5 * np.eye(len(gp.theta))]
    assert_allclose(gp.log_likelihood_and_gradient(X, Y, y_var=y_var)[1], slopes, rtol=1e-6)


def test_slopes_covariances_and_components_agree_with_predictions(data, rng):
    post, Q = gm.GP(KERNEL, NOISE, "linear", SOLVER).condition(*data), rng.random((40, 2))
    up, down = (post.predict(Q + np.array([0, step])) for step in (1e-7, -1e-7))
    slopes = post.predict_gradient(Q)
    assert_allclose(slopes.d_mean[:, 1], (up.mean - down.mean) / 2e-7, atol=1e-6)
    assert_allclose(slopes.d_var[:, 1], (up.var - down.var) / 2e-7, atol=1e-6)
    C = post.covariance(Q)
    assert_allclose(post.covariance(Q, Q.copy()), C, atol=1e-12)
    assert_allclose(C.diagonal(), post.predict(Q).var)
    assert np.linalg.eigvalsh(C).min() > 0
    post = gm.GP(KERNEL, NOISE, None, SOLVER).condition(*data)
    assert_allclose(sum(post.predict_mean(Q, component=i) for i in (0, 1)), post.predict_mean(Q))


def test_many_draws_have_the_predicted_moments(data, rng):
    post = gm.GP(gm.RBF(0.4), NOISE, "constant", gm.Vecchia(8, 24)).condition(*data)
    Q, count = rng.random((1000, 2)), 400
    p = post.predict(Q)
    z = (post.sample(Q, count, rng=0) - p.mean) / p.std
    assert np.abs(z.mean(axis=0)).max() < 4.5 / np.sqrt(count)
    assert_allclose(z.std(axis=0), 1, atol=0.15)


def test_what_is_kept_between_passes_changes_no_bit(data, monkeypatch):
    def answers():
        gp = gm.GP(KERNEL, NOISE, "constant", SOLVER)
        return np.r_[gp.log_likelihood_and_gradient(*data)[1], gp.condition(*data).loo().var]

    kept = answers()
    monkeypatch.setattr(long_range, "_KEPT_NUMBERS", 0)
    assert_array_equal(answers(), kept)


@pytest.mark.parametrize(
    ("kernel", "noise", "helps"),
    [
        (gm.Matern(0.05, nu=0.5), 0.1, False),
        (gm.Matern(0.3, nu=1.5), 0, False),
        (gm.Matern(0.4, nu=2.5), 1, True),
    ],
    ids=repr,
)
def test_inducing_points_are_taken_only_where_they_help(kernel, noise, helps, rng):
    X, Q = rng.random((1100, 2)), rng.random((50, 2))
    y = gm.GP(kernel, noise).sample(X, rng=0, method="cholesky", include_noise=True)
    post, dense = (gm.GP(kernel, noise, 0, s).condition(X, y) for s in (gm.Vecchia(), gm.Dense()))
    assert bool(chosen_solver(post).inducing) == helps == ("inducing" in str(post))
    ours, right = post.predict(Q), dense.predict(Q)
    assert np.sqrt(np.mean((ours.mean - right.mean) ** 2 / right.var)) < 0.05
    assert_array_equal(pickle.loads(pickle.dumps(post)).predict(Q).mean, ours.mean)


@pytest.mark.parametrize("likelihood", [gm.Bernoulli(), gm.Poisson(), gm.StudentT(4)], ids=repr)
def test_a_likelihood_is_near_the_dense_one(likelihood, rng, monkeypatch):
    monkeypatch.undo()
    kernel, X = gm.Matern(0.5, nu=2.5), rng.random((400, 2))
    f, noise = np.sin(4 * X).sum(axis=1) - 1, 0.5 * likelihood.uses_noise
    y = {
        gm.Bernoulli: f + rng.standard_normal(len(f)) > 0,
        gm.Poisson: rng.poisson(np.exp(f)),
        gm.StudentT: f + noise**0.5 * rng.standard_t(4, len(f)),
    }[type(likelihood)]
    ours, dense = (
        gm.GP(kernel, noise, 0, solver, likelihood).condition(X, y)
        for solver in (gm.Vecchia(15, 50), gm.Dense())
    )
    right = dense.predict(X[:50] + 0.01)
    assert np.abs((ours.predict_mean(X[:50] + 0.01) - right.mean) / right.std).max() < 0.1
    assert_allclose(ours.log_evidence, dense.log_evidence, atol=0.1)
    assert_allclose(ours.loo().mean, dense.loo().mean, atol=0.03)


def test_the_count_follows_sites_that_become_noisier(rng, monkeypatch):
    """A rare class's sites end far less precise than they start."""
    monkeypatch.undo()
    kernel, X = gm.Matern(0.18, nu=0.5), rng.random((1200, 2))
    gp = gm.GP(kernel, 0, -2.5, gm.Vecchia(), gm.Bernoulli())
    at_first = gm.GP(kernel, np.pi / 2, 0, gm.Vecchia()).condition(X, X[:, 0])
    assert chosen_solver(at_first).inducing == 0
    assert chosen_solver(gp.condition(X, rng.random(len(X)) < 0.03)).inducing > 0


def test_later_data_keep_the_inducing_points(data):
    X, y = data
    early = gm.GP(KERNEL, NOISE, None, SOLVER).condition(X[:149], y[:149])
    post = early.condition(X[149:], y[149:])
    assert_allclose(early.log_evidence + early.log_likelihood(X[149:], y[149:]), post.log_evidence)
    assert pickle.loads(pickle.dumps(post)).log_evidence == post.log_evidence


@pytest.mark.parametrize("kernel", [gm.RBF(0.5), gm.Linear(), gm.Matern(0.5, dims=0)], ids=repr)
@pytest.mark.parametrize("noise", [0, 1e-6])
@pytest.mark.filterwarnings("ignore::gramian.JitterWarning")
def test_singular_kernels_interpolate(kernel, noise, data):
    X = np.r_[[[0.0, 0.0]], data[0][:60]]
    post = gm.GP(kernel, noise, None, gm.Vecchia(10, 1000)).condition(X, X[:, 0])
    assert_allclose(post.predict_mean(X), X[:, 0], atol=2e-3)
    assert np.isfinite(post.log_evidence)


@pytest.mark.parametrize("inducing", [-1, 2.5, "many"])
def test_the_count_is_checked(inducing):
    with pytest.raises((TypeError, ValueError), match="inducing"):
        gm.Vecchia(inducing=inducing)
