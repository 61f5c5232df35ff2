"""The geometry of the variance, as properties that hold for every kernel."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from catalogue import KERNELS


@st.composite
def problems(draw, noises=(0, 1e-6, 0.1, 10)):
    kernel = KERNELS[draw(st.sampled_from(sorted(KERNELS)))]
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    n, spread = draw(st.integers(1, 70)), draw(st.sampled_from([0.01, 1, 5]))
    X = spread * rng.random((n, 3))
    if draw(st.booleans()):
        X = X[rng.integers(n, size=n)]
    Q = np.r_[X[:3], spread * rng.random((6, 3)), [[9, 9, 9]]]
    return gm.GP(kernel, draw(st.sampled_from(noises))), X, Q


@given(problems())
def test_the_parts_lie_within_the_prior_and_sum_to_it(problem):
    gp, X, Q = problem
    post = gp.condition(X)
    e, var = post.explain(Q), post.predict(Q).var
    for part in e.explained, e.residual, e.noise, var:
        assert ((part >= 0) & (part <= e.prior)).all()
    assert_allclose(e.prior, gm.gram(gp.kernel, Q).diagonal(), rtol=1e-15)
    assert_allclose(e.explained + e.residual + e.noise, e.prior, rtol=1e-14)
    assert_allclose(e.residual + e.noise + e.trend, var, rtol=1e-14)


@given(problems(noises=(0.1, 10)))
def test_the_residual_is_a_distance_in_feature_space(problem):
    gp, X, Q = problem
    e = gp.condition(X).explain(Q)
    combination = np.c_[np.eye(len(Q)), -e.weights]
    squared = ((combination @ gm.gram(gp.kernel, np.r_[Q, X])) * combination).sum(axis=1)
    assert_allclose(e.residual / e.prior, squared / e.prior, atol=1e-9)


@pytest.mark.filterwarnings("ignore:the data are far too rough")
@given(problems())
def test_the_variance_ignores_y(problem):
    gp, X, Q = problem
    assert_array_equal(
        gp.condition(X, 1e6 * X[:, 0]).predict(Q).var, gp.condition(X).predict(Q).var
    )


@given(problems())
def test_a_new_point_never_raises_the_variance(problem):
    gp, X, Q = problem
    before = gp.condition(X)
    after = before.condition(Q[4:5])
    assume(after.jitter == before.jitter)
    assert (after.predict(Q).var <= before.predict(Q).var + 1e-14 * gp.predict(Q).var).all()


@given(problems(noises=(0,)))
def test_it_vanishes_at_noise_free_points(problem):
    gp, X, _ = problem
    post = gp.condition(X)
    assert (post.predict(X).var <= (post.jitter + 1e-13) * gp.predict(X).var).all()


@given(problems())
def test_a_covariance_can_always_be_factored(problem):
    gp, X, Q = problem
    C = gp.condition(X).covariance(Q)
    assert_array_equal(C, C.T)
    assert gm.cholesky(C).jitter <= 1e-12
    M = gm.sqrt_psd(C)
    assert_allclose(M @ M, C, atol=1e-12 * np.abs(C).max())


def test_it_vanishes_in_the_span_of_noise_free_points(rng):
    X = rng.standard_normal((2, 3))
    var = gm.GP(gm.Linear()).condition(X).predict([3 * X[0] - X[1], np.cross(*X)]).var
    assert_allclose(var, [0, (np.cross(*X) ** 2).sum()], atol=1e-13)
