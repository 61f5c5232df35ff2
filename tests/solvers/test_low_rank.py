"""The low-rank solver where the rank is far below n, against the dense one."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from gramian._solvers.low_rank import certificate, cost, factor
from gramian._solvers.pivots import forecast_rank
from internals import regress, regression_of

KERNEL = 1.3 * gm.RBF([0.6, 0.9]) + 0.2 * gm.RationalQuadratic(2.0, 1.5)
NOISE = 0.01


def sample(n, d=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, d))
    return X, np.sin(3 * X.sum(axis=1)) + 0.1 * rng.standard_normal(n)


def models(kernel=KERNEL, noise=NOISE, mean="linear"):
    return [gm.GP(kernel, noise, mean, own) for own in (gm.LowRank(), gm.Dense())]


def posteriors(X, y, y_var=None, **model):
    return [gp.condition(X, y, y_var=y_var) for gp in models(**model)]


def factor_of(post):
    return regression_of(post).factor


def assert_same_predictions(ours, dense, Q, tolerance=1e-9, **options):
    found, wanted = ours.predict(Q, **options), dense.predict(Q, **options)
    assert (np.abs(found.mean - wanted.mean) <= tolerance * wanted.std).all()
    assert_allclose(found.var, wanted.var, rtol=tolerance)


@pytest.fixture(scope="module")
def pair():
    X, y = sample(600)
    return posteriors(X, y, 0.02 * X[:, 0])


@pytest.fixture
def searches(monkeypatch):
    """The number of candidates in each search for pivots."""
    made, original = [], certificate._pivots

    def counted(kernel, candidates, most_rank):
        made.append(len(candidates))
        return original(kernel, candidates, most_rank)

    monkeypatch.setattr(certificate, "_pivots", counted)
    return made


AMONG = sample(80, seed=1)[0]
#: Few enough for the dense formulas, and enough for further pivots.
FEW_FAR, MANY_FAR = 3 * AMONG[:4] - 1, 1.6 * sample(700, seed=2)[0] - 0.3
each_queries = pytest.mark.parametrize(
    "Q", [AMONG, FEW_FAR, MANY_FAR], ids=["among", "few far", "many far"]
)


def test_likelihood_and_its_derivatives(pair):
    ours, dense = map(regression_of, pair)
    assert ours.factor.rank < 150
    assert pair[0].inducing_points is None
    assert_allclose(pair[0].log_evidence, pair[1].log_evidence, rtol=0, atol=1e-9)
    for restricted in False, True:
        found, wanted = (own.gradient(restricted=restricted) for own in (ours, dense))
        assert_allclose(found, wanted, rtol=0, atol=1e-7)
    found, wanted = (own.factor.gradient(own.residual, 1, True)[1] for own in (ours, dense))
    assert_allclose(found, wanted, rtol=0, atol=1e-7)


@pytest.mark.parametrize("min_jitter", [0, 1e-3])
def test_average_information(min_jitter):
    X, y = sample(400)
    found, wanted = (
        regress(gp, X, y, min_jitter, 0.02 * X[:, 0]).information(np.ones(1))
        for gp in models(1.3 * gm.RBF([0.6, 0.9]))
    )
    assert_allclose(found, wanted, rtol=1e-6, atol=1e-6)


@each_queries
def test_predictions(pair, Q):
    assert_same_predictions(*pair, Q)
    assert_allclose(*(post.predict_mean(Q) for post in pair), rtol=0, atol=1e-10)
    assert_same_predictions(*pair, Q[:20], component=1)
    found, wanted = (post.predict_gradient(Q[:20]) for post in pair)
    assert_allclose(found.d_mean, wanted.d_mean, rtol=0, atol=1e-10)
    assert_allclose(found.d_var, wanted.d_var, rtol=0, atol=1e-10)


def test_only_many_far_queries_get_further_pivots(pair, searches):
    for Q, count in (AMONG, 0), (FEW_FAR, 0), (np.tile(MANY_FAR, (4, 1)), 1):
        pair[0].predict(Q)
        assert len(searches) == count


@each_queries
def test_covariance_is_symmetric_and_can_be_factored(pair, Q):
    C = pair[0].covariance(Q)
    assert_array_equal(C, C.T)
    assert_allclose(C, pair[1].covariance(Q), rtol=0, atol=1e-11)
    assert_allclose(*(post.covariance(AMONG, Q) for post in pair), rtol=0, atol=1e-11)
    np.linalg.cholesky(C)


@pytest.mark.parametrize("Q", [AMONG, MANY_FAR], ids=["among", "far"])
def test_many_draws_have_the_dense_moments(pair, Q):
    count, (ours, dense) = 2000, pair
    draws = (ours.sample(Q, count, rng=0) - dense.predict_mean(Q))[:, :6]
    white = gm.cholesky(dense.covariance(Q[:6])).solve_lower(draws.T)
    assert np.abs(white.mean(axis=1)).max() < 4 / np.sqrt(count)
    assert np.abs(np.cov(white) - np.eye(6)).max() < 5 / np.sqrt(count)


@pytest.mark.parametrize("noise", [1e-2, 1e-6, 1e-10])
@pytest.mark.parametrize("kept", [cost.KEPT_ENTRIES, 0])
def test_solves_are_backward_stable(monkeypatch, rng, noise, kept):
    monkeypatch.setattr(cost, "KEPT_ENTRIES", kept)
    monkeypatch.setattr(factor, "_ENTRIES_AT_ONCE", 10_000)
    X = sample(500)[0]
    K = gm.reference.gram(KERNEL, X) + noise * np.eye(500)
    R = np.c_[rng.standard_normal(500), np.ones(500), K[:, 0]]
    solved = factor_of(models(noise=noise)[0].condition(X, np.zeros(500))).solve(R)
    assert (np.abs(K @ solved - R) <= 1e-14 * (K @ np.abs(solved))).all()


def test_alpha_loo_and_explain(pair):
    assert_allclose(*(post.alpha for post in pair), rtol=0, atol=1e-9)
    assert_allclose(*(post.loo().var for post in pair), rtol=1e-11)
    assert_allclose(*(post.explain(FEW_FAR).weights for post in pair), rtol=0, atol=1e-10)


def test_rows_outside_the_sample_are_certified_too(monkeypatch, searches):
    monkeypatch.setattr(certificate, "SEARCHED_ROWS", 100)
    monkeypatch.setattr(certificate, "SAMPLE_ROWS", 100)
    X, y = sample(600, 1)
    X[[1, 598]] = [[1.3], [9.0]]
    ours, dense = posteriors(X, y, kernel=gm.RBF(0.3))
    assert searches[0] == 100 < searches[-1]
    assert_allclose(ours.log_evidence, dense.log_evidence, rtol=0, atol=1e-9)
    assert_same_predictions(ours, dense, X[:9])


@pytest.mark.parametrize("mean", [None, "linear"])
def test_an_update_keeps_the_pivots_while_they_explain_the_new_rows(mean, searches):
    X, y = sample(500)
    X[-1] = 1.5
    ours, dense = posteriors(X[:480], y[:480], mean=mean)
    for rows, count in (slice(480, 481), 1), (slice(481, 499), 1), (slice(499, 500), 2):
        ours, dense = (post.condition(X[rows], y[rows]) for post in (ours, dense))
        assert len(searches) == count
        assert_allclose(ours.log_evidence, dense.log_evidence, rtol=0, atol=1e-9)
        assert_same_predictions(ours, dense, AMONG)
    assert_same_predictions(pickle.loads(pickle.dumps(ours)), dense, AMONG)


@settings(max_examples=15)
@given(
    st.integers(1, 300),
    st.floats(-2, 1),
    st.floats(-5, 1),
    st.sampled_from([gm.RBF, gm.RationalQuadratic, lambda s: gm.Linear() * gm.Periodic(1, 9 * s)]),
)
def test_any_smooth_model_is_the_dense_one(n, log_length, log_noise, family):
    X, y = sample(n, 1, seed=n)
    X[0] = 0  # which has no variance under Linear
    noise = 10**log_noise
    ours, dense = posteriors(X, y, kernel=family(10**log_length), noise=noise, mean=None)
    assert_allclose(ours.log_evidence, dense.log_evidence, rtol=1e-13 / noise + 1e-13, atol=1e-11)
    assert_same_predictions(ours, dense, np.linspace(-1, 2, 12), 1e-11 / noise**1.5 + 1e-11)


def test_a_kernel_of_rank_zero():
    ours, dense = posteriors(np.zeros(5), np.arange(5.0), kernel=gm.Linear(), mean=None)
    assert_allclose(ours.log_evidence, dense.log_evidence)
    assert_allclose(ours.alpha, dense.alpha)
    assert_same_predictions(ours, dense, np.ones(2))


@pytest.mark.parametrize(
    "kernel", [gm.RBF(0.4), gm.RBF(0.02, dims=[0]), 1000 + gm.RBF(0.02, dims=[0])]
)
def test_a_third_of_the_pivots_forecast_the_rank(kernel):
    X = sample(1500)[0]
    rank = len(gm.select_points(kernel, X, 400).indices)
    assert 0.75 < forecast_rank(kernel, X, rank // 3) / rank < 1.33


@pytest.mark.parametrize("kernel", [gm.Matern(0.3, nu=1.5), gm.RBF(0.01)], ids=repr)
def test_a_high_rank_is_refused_without_a_search(kernel, searches):
    with pytest.raises(ValueError, match=r"numerical rank is above 1000.*gm\.Dense\(\)"):
        models(kernel)[0].condition(*sample(2000))
    assert not searches


def test_no_noise_is_refused():
    with pytest.raises(ValueError, match="positive noise"):
        models(noise=None)[0].condition(*sample(50))


def test_a_noise_below_the_residual_is_reported():
    X = sample(3000, 1)[0]
    with pytest.warns(gm.JitterWarning, match="cannot resolve"):
        post = models(gm.RBF(0.3), 1e-16, None)[0].condition(X, np.sin(X[:, 0]))
    assert_allclose(post.predict_mean(X[:9]), np.sin(X[:9, 0]), atol=1e-6)


@pytest.mark.parametrize("mean", [None, "constant"])
def test_isolated_points_are_left_out_under_a_tiny_noise(mean):
    X = np.r_[[[3.0, 4.5], [5.0, 2.0]], sample(20_000)[0]]
    gp, y = gm.GP(gm.RBF(1.0), 1e-8, mean, gm.LowRank()), np.sin(X.sum(axis=1))
    without = [gp.condition(np.delete(X, i, 0), np.delete(y, i)) for i in (0, 1)]
    right = [post.predict_response(X[[i]]).var[0] for i, post in enumerate(without)]
    assert_allclose(gp.condition(X, y).loo().var[:2], right, rtol=0.01)


@pytest.mark.parametrize("is_curve", [False, True])
def test_slopes_and_components_at_many_queries(is_curve):
    """Beside data on a curve, the pivots explain a query but not its slope across the curve."""
    (X, y), Q = sample(1200), 1.1 * sample(1500, seed=3)[0]
    if is_curve:
        X[:, 1], Q[:, 1] = X[:, 0] ** 2, Q[:, 0] ** 2
    ours, dense = posteriors(X, y)
    for component in 0, 1:
        assert_same_predictions(ours, dense, Q, 1e-8, component=component)
    found, wanted = ours.predict_gradient(Q), dense.predict_gradient(Q)
    assert_allclose(found.d_mean, wanted.d_mean, atol=1e-7)
    assert_allclose(found.d_var, wanted.d_var, atol=1e-9)
