"""The core against the mirror, at sizes on both sides of every vector, tile and block boundary.

test_instruction_sets.py runs this file again on each other instruction set.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from catalogue import each_kernel, has_custom
from gramian import reference

SMALL = [*range(20), 23, 24, 25, 31, 32, 33, 47, 48, 49, 63, 64, 65, 95, 96, 97]
SIZES = [*SMALL, 128, 129, 239, 240, 241, 255, 256, 257, 383, 385, 481, 513]
KERNEL = 1.5 * gm.Matern([0.5, 1.0], nu=1.5) + 0.2 * gm.RBF(0.3)


def close(ours, theirs, tolerance=1e-11):
    assert np.shape(ours) == np.shape(theirs)
    assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(initial=1e-300))


def definite(rng, n):
    return gm.gram(KERNEL, rng.random((n, 2))) + 0.1 * np.eye(n)


@pytest.mark.parametrize("n", SIZES)
def test_gram(n, rng):
    X = rng.random((n, 2))
    K = gm.gram(KERNEL, X)
    close(K, reference.gram(KERNEL, X), 1e-14)
    assert_array_equal(K, K.T)
    for m in 1, 7, 9, 17, 70:
        Y = rng.random((m, 2))
        close(gm.gram(KERNEL, X, Y), reference.gram(KERNEL, X, Y), 1e-14)
        assert_array_equal(gm.gram(KERNEL, Y, X), gm.gram(KERNEL, X, Y).T)


def test_gram_of_one_long_row(rng):
    X = rng.random((4100, 2))
    close(gm.gram(KERNEL, X[:2], X), reference.gram(KERNEL, X[:2], X), 1e-14)


@pytest.mark.parametrize("n", [*SIZES, 160, 161, 399, 400, 2401])
def test_cholesky(n, rng):
    K = definite(rng, n)
    ours, theirs = gm.cholesky(K), reference.cholesky(K)
    assert ours.jitter == theirs.jitter == 0
    close(ours.L, theirs.L)
    assert not np.triu(ours.L, 1).any()
    close(ours.logdet, theirs.logdet)
    for shape in (n,), (n, 2), (n, 3), (n, 17), (n, 101):
        b = rng.standard_normal(shape)
        close(ours.solve(b), theirs.solve(b))
        close(ours.solve_lower(b), theirs.solve_lower(b))


@pytest.mark.parametrize("n", [*SMALL, 128, 129, 241])
def test_roots_and_spectra(n, rng):
    K = definite(rng, n)
    close(gm.sqrt_psd(K), reference.sqrt_psd(K))
    close(gm.spectrum(K).eigenvalues, reference.spectrum(K).eigenvalues)
    smooth = gm.gram(gm.RBF(), rng.random(n))
    ours, theirs = gm.sqrt_psd(smooth), reference.sqrt_psd(smooth)
    close(ours @ ours, theirs @ theirs, 1e-12)
    assert_array_equal(ours, ours.T)


@pytest.mark.parametrize("n", SIZES)
def test_prediction(n, rng):
    X, y, v = rng.random((n, 2)), rng.standard_normal((n, 1 + n % 3)), rng.random(n)
    ours, theirs = (lib.GP(KERNEL, 0.05, 0.3).condition(X, y, y_var=v) for lib in (gm, reference))
    close(ours.log_evidence, theirs.log_evidence)
    close(ours.alpha, theirs.alpha)
    close(ours.loo().var, theirs.loo().var)
    for m in 0, 1, 3, 4, 9, 17, 97, 401:
        Q = rng.random((m, 2))
        p, expected = ours.predict(Q), theirs.predict(Q)
        close(p.mean, expected.mean)
        close(p.var, expected.var)
        close(ours.predict_mean(Q), expected.mean)
        close(ours.covariance(Q[:100]), theirs.covariance(Q[:100]))
        close(ours.covariance(Q, X[:5]), theirs.covariance(Q, X[:5]), 1e-10)


@pytest.mark.parametrize("n", [*SMALL[1:], 191, 193, 241, 385])
def test_gradient(n, rng):
    X, y = rng.random((n, 2)), rng.standard_normal((n, 2))
    ours, theirs = (
        lib.GP(KERNEL, 0.05).log_likelihood_and_gradient(X, y) for lib in (gm, reference)
    )
    close(ours[0], theirs[0])
    close(ours[1], theirs[1])


@pytest.mark.parametrize("steps", [[300, 1, 1, 1, 2, 9, 1, 40, 17], [1] * 20, [100, 50, 290]])
def test_a_factor_grown_in_steps(steps, rng):
    n = sum(steps)
    X, y, Q = rng.random((n, 2)), rng.standard_normal((n, 3)), rng.random((20, 2))
    grown = gm.GP(KERNEL, 0.05)
    for part in np.split(np.arange(n), np.cumsum(steps)[:-1]):
        grown = grown.condition(X[part], y[part])
    whole = reference.GP(KERNEL, 0.05).condition(X, y)
    close(grown.log_evidence, whole.log_evidence)
    close(grown.alpha, whole.alpha)
    close(grown.loo().var, whole.loo().var)
    close(grown.covariance(Q), whole.covariance(Q))
    close(grown.explain(Q[:1]).weights, whole.explain(Q[:1]).weights)


@each_kernel
def test_every_kernel_in_a_model(kernel, rng):
    X, y, Q = rng.random((41, 3)), rng.standard_normal(41), rng.random((19, 3))
    priors = [lib.GP(kernel, 0.1, "linear") for lib in (gm, reference)]
    close(*(gp.log_likelihood_and_gradient(X, y)[1] for gp in priors), 1e-10)
    ours, theirs = (gp.condition(X, y) for gp in priors)
    close(ours.predict(Q).var, theirs.predict(Q).var, 1e-10)
    close(ours.explain(Q).weights, theirs.explain(Q).weights, 1e-10)
    for method in "sqrt", "cholesky":
        close(*(post.sample(Q, 2, 5, method, include_noise=True) for post in (ours, theirs)), 1e-9)
    tolerance = 1e-7 if has_custom(kernel) else 1e-9  # central differences, or a formula
    close(ours.predict_gradient(Q).d_mean, theirs.predict_gradient(Q).d_mean, tolerance)
    close(ours.predict_gradient(Q).d_var, theirs.predict_gradient(Q).d_var, tolerance)


@pytest.mark.parametrize("n", [5, 63, 511, 513])
def test_selection(n, rng):
    X = rng.random((n, 2))
    kernel = KERNEL + gm.Linear()
    chosen, K = gm.select_points(kernel, X, count=55), reference.gram(kernel, X)
    for pivot, column in zip(chosen.indices, chosen.factor.T, strict=True):
        assert pivot == K.diagonal().argmax()
        close(column, K[pivot] / np.sqrt(K[pivot, pivot]), 1e-10)
        K = K - np.outer(column, column)
    assert_allclose(chosen.residual, K.diagonal(), atol=1e-13)
