"""The Vecchia solver where it is an approximation. Its exact limit is in test_solvers.py."""

import pickle
import zlib
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import gramian as gm
from catalogue import KERNELS
from gramian._isa import core
from gramian._solvers import Noise
from gramian._solvers.vecchia import blocks, factor
from gramian._solvers.vecchia.neighbors import column_weights
from internals import regression_of

ROUGH = 1.5 * gm.Matern(0.3, nu=0.5)


def field(rng, n, d=2):
    X = rng.random((n, d))
    return X, np.sin(5 * X[:, 0]) + X[:, -1] + 0.2 * rng.standard_normal(n)


def grid(side):
    return np.indices((side, side)).reshape(2, -1).T.astype(float)


def textbook_precision(K, X, neighbors):
    """The inverse of the approximated K, with the order and the neighbours by brute force."""
    D, n = cdist(X, X), len(X)
    order = [np.argmin(np.linalg.norm(X - (X.min(axis=0) + X.max(axis=0)) / 2, axis=1))]
    while len(order) < n:
        order.append(np.argmax(D[order].min(axis=0)))
    U = np.eye(n)
    for place, i in enumerate(order):
        near = sorted(order[:place], key=lambda j: D[i, j])[:neighbors]
        U[i, near] = -np.linalg.solve(K[np.ix_(near, near)], K[near, i])
        U[i] /= np.sqrt(U[i] @ K[i])
    return U.T @ U


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_ENTRIES_PER_BLOCK", 300)
    monkeypatch.setattr(factor, "_ENTRIES_PER_BAND", 2000)


@given(st.integers(1, 200), st.integers(1, 6), st.sampled_from([1, 2, 5, 1000]), st.integers(0, 99))
@example(
    n=1100, d=2, levels=1000, seed=1
)  # with several groups of leaves, and trees of the early points
@example(n=1100, d=3, levels=5, seed=2)
def test_order_and_neighbours_are_exact_despite_ties_and_repeats(n, d, levels, seed):
    rng = np.random.default_rng(seed)
    Z, first = rng.integers(levels, size=(n, d)).astype(float), rng.choice([0, n // 3])
    tree, D = core.NeighborTree(Z, first), cdist(Z, Z, "sqeuclidean")
    places = tree.places()
    order = np.argsort(places)
    assert_array_equal(places[order], np.arange(n))
    assert_array_equal(order[:first], np.arange(first))
    for place in range(first + 1, n):
        gaps = D[np.ix_(order[first:place], order[place:])].min(axis=0)
        assert gaps[0] == gaps.max()
    count = min(7, n)
    for i, found in enumerate(tree.nearest(Z, count, places)):
        earlier = order[: places[i]]
        wanted = earlier[np.argsort(D[i, earlier], kind="stable")][:count]
        assert found.tolist() == [*wanted, *[-1] * (count - len(wanted))]


def test_a_search_that_stops_early_still_finds_near_and_earlier_points(rng):
    Z = rng.random((24000, 16))
    tree, limits = core.NeighborTree(Z, len(Z)), np.arange(23900, 24000)
    found, D = tree.nearest(Z[limits], 10, limits), cdist(Z[limits], Z[:23900])
    assert (found >= 0).all()
    assert (found < limits[:, None]).all()
    distances = np.linalg.norm(Z[found] - Z[limits, None], axis=-1)
    assert distances.mean() < 1.02 * np.sort(D, axis=1)[:, :10].mean()


def test_searches_stop_where_saved_models_expect_them_to():
    """A file holds no neighbours, so these checksums are part of format 1."""
    Z = np.random.RandomState(0).random_sample((20000, 20))
    tree = core.NeighborTree(Z, 0)
    places = tree.places()
    found = places, tree.nearest(Z[:300], 10, places[:300]), tree.nearest(1 - Z[:300], 20, None)
    assert [zlib.crc32(each.astype("<i8").tobytes()) for each in found] == [
        1437297997,
        195949499,
        1785050720,
    ]


def test_steps_that_round_to_the_same_float_tie():
    Z = np.array([[1 + 2.0**-24], [-1]])
    assert core.NeighborTree(Z, 2).nearest(np.zeros((1, 1)), 1, None).tolist() == [[0]]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("neighbors", [1, 6, 17])
def test_likelihood_alpha_and_loo_follow_the_textbook(rng, neighbors):
    (X, y), y_var = field(rng, 150), 0.1 * rng.random(150)
    P = textbook_precision(gm.reference.gram(ROUGH, X) + np.diag(0.05 + y_var), X, neighbors)
    post = gm.GP(ROUGH, 0.05, solver=gm.Vecchia(neighbors)).condition(X, y, y_var=y_var)
    wanted = (np.linalg.slogdet(P)[1] - y @ P @ y - 150 * np.log(2 * np.pi)) / 2
    assert_allclose(post.log_evidence, wanted, rtol=1e-12)
    assert_allclose(post.alpha, P @ y, atol=1e-11)
    assert_allclose(post.loo().var, 1 / P.diagonal(), rtol=1e-11)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)
def test_gradient_is_that_of_the_likelihood(rng, kernel):
    X, y = field(rng, 90, 3)
    Y = np.column_stack([y, y[::-1]])
    gp = gm.GP(kernel, 0.1, "linear", gm.Vecchia(5, weights=[1, 2, 1]), scales=[0.5, 2])
    slopes = [
        gp.with_theta(gp.theta + step).log_likelihood(X, Y)
        - gp.with_theta(gp.theta - step).log_likelihood(X, Y)
        for step in 1e-5 * np.eye(len(gp.theta))
    ]
    found = gp.log_likelihood_and_gradient(X, Y)[1]
    assert_allclose(found, np.array(slopes) / 2e-5, rtol=1e-6, atol=1e-6)


def test_gradient_with_too_many_neighbours_to_keep_their_derivatives(rng):
    (X, y), kernel = field(rng, 130), ROUGH + gm.RBF([0.5, 0.2])
    found, wanted = (
        gm.GP(kernel, 0.1, solver=solver).log_likelihood_and_gradient(X, y)[1]
        for solver in (gm.Vecchia(130), gm.Dense())
    )
    assert_allclose(found, wanted, rtol=1e-10)


@pytest.mark.usefixtures("small_blocks")
def test_prediction_is_kriging_from_twice_the_neighbours(rng):
    (X, y), Q, kernel = field(rng, 200), rng.random((40, 2)), ROUGH + gm.Periodic(2.0, 3.0)
    post = gm.GP(kernel, 0.05, solver=gm.Vecchia(4)).condition(X, y)
    weights = post.explain(Q).weights
    for component in (None, 1):
        p = post.predict(Q, component=component)
        for j, near in enumerate(np.argsort(cdist(Q, X))[:, :8]):
            local = gm.reference.GP(kernel, 0.05).condition(X[near], y[near])
            wanted = local.predict(Q[[j]], component=component)
            assert_allclose([p.mean[j], p.var[j]], [*wanted.mean, *wanted.var], atol=1e-12)
    assert_allclose(weights @ y, post.predict_mean(Q), atol=1e-12)


@pytest.mark.usefixtures("small_blocks")
def test_covariance_is_that_of_the_errors_of_the_predictions(rng):
    (X, y), Q = field(rng, 200), rng.random((40, 2))
    post = gm.GP(ROUGH, 0.05, solver=gm.Vecchia(4)).condition(X, y)
    A = np.hstack([-post.explain(Q).weights, np.eye(40)])
    K = gm.reference.gram(ROUGH, np.vstack([X, Q])) + np.diag([0.05] * 200 + [0] * 40)
    C = post.covariance(Q)
    assert_array_equal(C, C.T)
    assert_allclose(C, A @ K @ A.T, atol=1e-12)
    assert_allclose(C.diagonal(), post.predict(Q).var, atol=1e-12)
    assert_allclose(post.covariance(Q[:25], Q[10:]), C[:25, 10:], atol=1e-12)


def test_smooth_draws_stay_smooth_and_pass_through_exact_data(rng):
    x, q = np.linspace(0, 10, 12), np.linspace(0, 10, 3000)
    post = gm.GP(gm.RBF(), solver=gm.Vecchia()).condition(x, np.sin(x))
    draws = post.sample(np.r_[q, q[:5], x], 4, rng=0)
    assert np.abs(np.diff(draws[:, :3000], 2)).max() < 1e-4
    assert_allclose(draws[:, 3000:3005], draws[:, :5], atol=1e-5)
    assert_allclose(draws[:, 3005:], np.tile(np.sin(x), (4, 1)), atol=1e-5)


@pytest.mark.usefixtures("small_blocks")
def test_one_jitter_serves_every_block(rng):
    X, y = field(rng, 200)
    X[7], y[7] = X[90], y[90]
    gp = gm.GP(ROUGH, solver=gm.Vecchia(8))
    post = gp.condition(X, y)
    assert post.jitter == 1e-12
    assert gp.condition(X[8:], y[8:]).jitter == 0
    as_noise = gm.GP(ROUGH, 1.5e-12, solver=gm.Vecchia(8)).log_likelihood(X, y)
    assert_allclose(post.log_evidence, as_noise, atol=1e-3)
    assert_allclose(post.predict_mean(X), y, atol=1e-9)


@pytest.mark.parametrize("neighbors", [3, 30])
def test_a_smooth_kernel_interpolates_without_noise(rng, neighbors):
    X, Q = rng.random((400, 2)), 3 * rng.random((60, 2)) - 1
    post = gm.GP(gm.RBF(0.5), solver=gm.Vecchia(neighbors)).condition(X, np.sin(X.sum(axis=1)))
    p = post.predict(Q)
    assert (np.abs(p.mean - np.sin(Q.sum(axis=1))) < 4 * p.std + 1e-6).all()
    assert_allclose([post.predict(q[None]).var[0] for q in Q], p.var, rtol=1e-12)


@pytest.mark.parametrize("d", [1, 2])
def test_covariance_can_be_factored_where_a_smooth_kernel_extrapolates(rng, d):
    X, Q = rng.random((1000, d)), 2 * rng.random((300, d)) - 0.5
    post = gm.GP(gm.RBF(), solver=gm.Vecchia()).condition(X, np.sin(X.sum(axis=1)))
    C = post.covariance(Q)
    assert gm.cholesky(C).jitter == 0
    assert_allclose(C.diagonal(), post.predict(Q).var, rtol=0.1, atol=1e-12)


def test_points_of_no_variance_are_passed_over(rng):
    x, y = np.array([0.0, 1.0, 0.0]), np.array([0.0, 2.0, 0.0])
    near, dense = (gm.GP(gm.Linear(), solver=s).condition(x, y) for s in (gm.Vecchia(), gm.Dense()))
    assert_allclose(near.log_evidence, dense.log_evidence)
    assert_allclose(near.predict_mean([3.0]), 6)
    assert_allclose(near.loo().var, dense.loo().var)


@pytest.mark.parametrize("units", [(1e-150, 1e-150), (1e150, 1e150), (1e-100, 3e90), (0.1, 7)])
def test_units_do_not_matter_even_on_a_grid(rng, units):
    X, y, Q = grid(15), rng.standard_normal(225), grid(4) + 0.5

    def answers(unit):
        gp = gm.GP(gm.Matern(np.multiply([3, 9], unit)), 0.1, solver=gm.Vecchia(5))
        post = gp.condition(X * unit, y)
        return post.log_evidence, *post.predict_mean(Q * unit), *post.sample(Q * unit, rng=0)

    assert_allclose(answers(units), answers((1, 1)), rtol=1e-10)


@pytest.mark.parametrize(
    ("kernel", "wanted"),
    [
        (gm.RBF(0.3), [1, 1, 1]),
        (gm.Matern([1, 2, 8]), [8, 4, 1]),
        (gm.RBF(1, dims=0) * gm.Matern(4, dims=2), [4, 0, 1]),
        (16 * gm.RBF(dims=0) + gm.RBF(dims=1) + 3, [4, 1, 0]),
        (gm.RBF(dims=0) ** 4 * gm.Periodic(1, 2 * np.pi, dims=1), [2, 1, 0]),
    ],
)
def test_distance_follows_the_length_scales(rng, kernel, wanted):
    weights = np.array(column_weights(kernel, rng.random((50, 3))))
    assert_allclose(weights / weights.max(), np.divide(wanted, max(wanted)), rtol=0.045)


def test_scaled_neighbours_are_the_better_ones(rng):
    X, kernel = rng.random((500, 3)), gm.Matern([0.1, 5, 5])
    y = gm.GP(kernel, 1e-3).sample(X, rng=0, include_noise=True)
    solvers = gm.Dense(), gm.Vecchia(10), gm.Vecchia(10, weights=[1, 1, 1])
    exact, scaled, plain = (gm.GP(kernel, 1e-3, solver=s).log_likelihood(X, y) for s in solvers)
    assert abs(scaled - exact) < abs(plain - exact) / 5


def test_later_data_are_conditioned_on_the_earlier_and_pickle_so(rng):
    X, y = field(rng, 400)
    gp = gm.GP(gm.Matern([0.3, 0.6]), 0.05, solver=gm.Vecchia(6, 0))
    early = gp.condition(X[:399], y[:399])
    near = np.argsort(cdist(X[399:], X[:399], w=np.square(column_weights(gp.kernel, X[:399]))))[0]
    local = gm.GP(gp.kernel, 0.05).condition(X[near[:6]], y[near[:6]])
    assert_allclose(early.log_likelihood(X[399:], y[399:]), local.log_likelihood(X[399:], y[399:]))
    post = gp.condition(X[:200], y[:200]).condition(X[200:], y[200:]).condition(X[:9] + 0.1)
    twin = pickle.loads(pickle.dumps(post))
    assert twin.log_evidence == post.log_evidence
    assert_array_equal(twin.covariance(X[:5]), post.covariance(X[:5]))


@pytest.mark.parametrize("entries", [50, 2**19])
def test_updates_fill_blocks_and_keep_each_points_neighbours(rng, monkeypatch, entries):
    monkeypatch.setattr(blocks, "_ENTRIES_PER_BLOCK", entries)
    (X, y), ends = field(rng, 60), [2, 3, 4, 5, 20, *range(21, 50), 53, 54, 60]
    post = gm.GP(ROUGH, 0.05, solver=gm.Vecchia(6)).condition(X[:2], y[:2])
    for start, end in pairwise(ends):
        before, post = post, post.condition(X[start:end], y[start:end])
        if end == start + 1:
            near = np.argsort(cdist(X[start:end], X[:start]))[0, :6]
            local = gm.reference.GP(ROUGH, 0.05).condition(X[near], y[near])
            gain = local.log_likelihood(X[start:end], y[start:end])
            assert_allclose(post.log_evidence - before.log_evidence, gain, atol=1e-11)
    assert len(regression_of(post).factor.conditioning.sets) == 1 + -(-58 // blocks.block_rows(6))
    assert pickle.loads(pickle.dumps(post)).log_evidence == post.log_evidence


@pytest.mark.usefixtures("small_blocks")
def test_the_gradient_by_each_noise_is_that_of_its_own_likelihood(rng):
    (X, y), y_var = field(rng, 80), 0.1 * rng.random(80)
    gp = gm.GP(ROUGH, 0.05, "linear", gm.Vecchia(3))
    regression = regression_of(gp.condition(X, y, y_var=y_var))
    slopes = [
        gp.log_likelihood(X, y, y_var=y_var + step) - gp.log_likelihood(X, y, y_var=y_var - step)
        for step in 1e-6 * np.eye(80)
    ]
    found = regression.factor.gradient(regression.residual, 1, True)[1]
    assert_allclose(found, np.array(slopes) / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.usefixtures("small_blocks")
def test_the_information_averages_to_fishers(rng):
    X, kernel = rng.random((40, 2)), 2 * gm.Matern(0.3)
    gp, plan = gm.GP(kernel, 0.1), gm.Vecchia(39).plan(kernel, X)

    def covariance(theta):
        moved = gp.with_theta(theta)
        return gm.reference.gram(moved.kernel, X) + moved.noise * np.eye(40)

    K = covariance(gp.theta)
    changes = [covariance(gp.theta + h) - covariance(gp.theta - h) for h in 1e-6 * np.eye(3)]
    A = np.linalg.solve(K, np.array(changes) / 2e-6)
    wanted = np.einsum("aij,bji->ab", A, A) / 2 / np.outer([1, 1, 0.1], [1, 1, 0.1])
    # It is quadratic in y, so its expectation is a sum over the columns of a root of K.
    factor = plan.factor(kernel, Noise(0.1, np.zeros(40)), np.linalg.cholesky(K))
    each = (factor.information(lambda M, j=j: M[:, [j]], np.empty((0, 0))) for j in range(40))
    assert_allclose(sum(each), wanted, rtol=1e-6)


def test_a_plan_is_made_again_only_if_its_choices_change(rng):
    plan = gm.Vecchia(5).plan(gm.RBF([1, 2]), field(rng, 100)[0])
    assert plan.renewed(gm.RBF([3, 6])) is plan
    assert plan.renewed(gm.RBF([2, 1])) is not plan


@pytest.mark.parametrize("objective", ["ml", "reml"])
def test_a_fit_finds_the_length_scales_that_the_dense_one_does(rng, objective):
    X = rng.random((700, 2))
    y = gm.GP(gm.Matern([0.05, 1]), 0.02).sample(X, rng=0, include_noise=True) + 3 * X[:, 1]
    near, dense = (
        gm.GP(gm.Matern([1, 1]), mean="linear", solver=s).fit(X, y, objective=objective)
        for s in (gm.Vecchia(20), gm.Dense())
    )
    assert_allclose(near.prior.theta, dense.prior.theta, atol=0.1)
    assert near.log_evidence == near.prior.log_likelihood(X, y)


def test_bits_do_not_depend_on_the_threads(rng):
    X, y = field(rng, 4000)
    gp, threads, answers = gm.GP(ROUGH, 0.05, solver=gm.Vecchia(12)), gm.get_num_threads(), []
    try:
        for count in (1, 3):
            gm.set_num_threads(count)
            value, gradient = gp.log_likelihood_and_gradient(X, y)
            answers.append([value, *gradient, *gp.condition(X, y).sample(X[:900] / 2, rng=0)])
    finally:
        gm.set_num_threads(threads)
    assert_array_equal(*answers)


@pytest.mark.parametrize("neighbors", [1, 5, 40])
@pytest.mark.usefixtures("small_blocks")
def test_input_gradients_are_those_of_its_own_predictions(rng, neighbors):
    (X, y), Q = field(rng, 200), rng.random((21, 2))
    kernel = gm.Matern([0.3, 0.5], nu=2.5) + 0.3 * gm.Linear() * gm.Periodic(1.0, 0.7)
    gp = gm.GP(kernel, 0.05, "linear", gm.Vecchia(neighbors))
    post = gp.condition(X, np.column_stack([y, y**2]), y_var=0.1 * rng.random(200))
    found, h = post.predict_gradient(Q), 1e-6
    for j, step in enumerate(h * np.eye(2)):
        ahead, behind = post.predict(Q + step), post.predict(Q - step)
        assert_allclose(found.d_mean[:, j], (ahead.mean - behind.mean) / (2 * h), atol=1e-6)
        assert_allclose(found.d_var[:, j], (ahead.var - behind.var) / (2 * h), atol=1e-6)
    assert post.predict_gradient(Q[:0]).d_mean.shape == (0, 2, 2)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"neighbors": 0}, ValueError, "neighbors must be at least 1"),
        ({"neighbors": 2.5}, TypeError, "neighbors must be an integer"),
        ({"weights": [1, -1]}, ValueError, "weights must hold"),
        ({"weights": [1, np.nan]}, ValueError, "weights"),
        ({"weights": [1, 2, 3]}, ValueError, "3 weights, but the points have 2"),
        ({"breaks": [0]}, ValueError, "breaks must be at least 1"),
    ],
)
def test_bad_settings_name_their_cause(rng, arguments, error, cause):
    with pytest.raises(error, match=cause):
        gm.GP(ROUGH, solver=gm.Vecchia(**arguments)).condition(*field(rng, 9))


def test_a_sum_may_hold_a_category_that_has_no_level_zero(rng):
    X = np.c_[rng.random(20), rng.choice([1.5, 2, 7], 20)]
    kernel = gm.Matern(0.3, dims=0) + gm.Categorical(1)
    ours, exact = (gm.GP(kernel, 0.1, solver=s) for s in (gm.Vecchia(20), gm.Dense()))
    assert ours.log_likelihood(X, X[:, 0]) == pytest.approx(exact.log_likelihood(X, X[:, 0]))
    assert_allclose(ours.covariance(X), exact.covariance(X), atol=1e-12)
