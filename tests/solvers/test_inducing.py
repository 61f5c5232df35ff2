"""The inducing-point solver where it is approximate, against Titsias' formulas written out."""

import pickle
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import gramian as gm
from catalogue import each_kernel
from gramian._solvers import Noise
from gramian._solvers.inducing import solver as inducing
from internals import regress, regression_of

KERNEL = 1.4 * gm.RBF([0.3, 0.5]) + 0.3 * gm.Matern(0.6, nu=2.5)


def sample(n, d=2, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    X = rng.random((n, d))
    return X, np.sin(5 * X.sum(axis=1)) + noise * rng.standard_normal(n)


class Textbook:
    """The bound and the predictions, from n by n matrices."""

    def __init__(self, kernel, Z, X, y, noise):
        self.kernel, self.Z, self.X, self.y = kernel, Z, X, y
        self.K = self.nystrom(X) + np.diag(np.broadcast_to(noise, len(X)))
        self.left = np.diag(gm.reference.gram(kernel, X) - self.nystrom(X))
        self.bound = multivariate_normal(cov=self.K).logpdf(y) - (self.left / noise).sum() / 2

    def nystrom(self, Q, part=None):
        gram, Z = gm.reference.gram, self.Z
        weights = np.linalg.solve(gram(self.kernel, Z), gram(self.kernel, Z, self.X))
        return gram(part or self.kernel, Q, Z) @ weights

    def at(self, Q, part=None):
        cross = self.nystrom(Q, part)
        weights = np.linalg.solve(self.K, cross.T).T
        return weights @ self.y, gm.reference.gram(part or self.kernel, Q) - weights @ cross.T


def differences(gp, X, y, step=1e-4, **options):
    def at(shift):
        return gp.with_theta(gp.theta + shift).log_likelihood(X, y, **options)

    shifts = step * np.eye(len(gp.theta))
    return [(8 * (at(s) - at(-s)) - at(2 * s) + at(-2 * s)) / (12 * step) for s in shifts]


@pytest.mark.parametrize("m", [1, 7, 21])
def test_bound_and_predictions_are_the_textbook_ones(m):
    (X, y), Q, Z = sample(150), sample(9, seed=1)[0], sample(m, seed=2)[0]
    y_var = 0.1 * X[:, 0]
    post = gm.GP(KERNEL, 0.05, solver=gm.Inducing(Z)).condition(X, y, y_var=y_var)
    truth = Textbook(KERNEL, Z, X, y, 0.05 + y_var)
    assert_allclose(post.log_evidence, truth.bound, rtol=1e-10)
    assert_allclose(post.unexplained, truth.left.mean(), rtol=1e-9)
    assert_allclose(post.covariance(Q), truth.at(Q)[1], atol=1e-10)
    assert_allclose(post.covariance(Q[:2], Q), truth.at(Q)[1][:2], atol=1e-10)
    for component, part in (None, None), *enumerate(KERNEL.summands):
        found, (mean, C) = post.predict(Q, component=component), truth.at(Q, part)
        assert_allclose([found.mean, found.var], [mean, np.diag(C)], atol=1e-10)


@pytest.mark.parametrize("repeats", [0, 1])
def test_many_independent_points_are_all_kept_and_a_repeat_is_not(repeats):
    (X, y), Z, kernel = sample(600), sample(150, seed=2)[0], gm.Matern(0.2, nu=0.5)
    post = gm.GP(kernel, 0.05, solver=gm.Inducing(np.r_[Z, Z[:repeats]])).condition(X, y)
    assert_array_equal(np.unique(post.inducing_points, axis=0), np.unique(Z, axis=0))
    assert len(post.inducing_points) == len(Z)
    assert_allclose(post.log_evidence, Textbook(kernel, Z, X, y, 0.05).bound, rtol=1e-10)


@each_kernel
def test_gradient_is_that_of_the_bound(kernel):
    (X, y), Z = sample(90, 3), sample(11, 3, seed=1)[0]
    Y, y_var = np.c_[y, y**2], 0.1 * X[:, 0]
    gp = gm.GP(kernel, 0.2, "constant", gm.Inducing(Z))
    gradient = gp.log_likelihood_and_gradient(X, Y, y_var=y_var)[1]
    assert_allclose(gradient, differences(gp, X, Y, y_var=y_var), rtol=1e-6, atol=1e-6)


def test_gradient_includes_the_jitter():
    X, y = sample(90)
    gp = gm.GP(KERNEL, 0.3, solver=gm.Inducing(X[:12]))
    shifts = 1e-5 * np.eye(len(gp.theta))
    ends = [
        [regress(gp.with_theta(gp.theta + s), X, y, 1e-3).log_likelihood() for s in side]
        for side in (shifts, -shifts)
    ]
    gradient = regress(gp, X, y, 1e-3).gradient()
    assert_allclose(gradient, np.subtract(*ends) / 2e-5, rtol=1e-6)


@pytest.mark.parametrize(("kernel", "m"), [(KERNEL, 12), (gm.RBF(0.7), 512)])
def test_slopes_are_those_of_the_predictions(kernel, m):
    (X, y), Q = sample(300), sample(6, seed=1)[0]
    post = gm.GP(kernel, 0.05, "linear", gm.Inducing(m)).condition(X, y)
    found = post.predict_gradient(Q)
    for j, step in enumerate(2e-5 * np.eye(2)):
        up, down = post.predict(Q + step), post.predict(Q - step)
        assert_allclose(found.d_mean[:, j], (up.mean - down.mean) / 4e-5, atol=1e-5)
        assert_allclose(found.d_var[:, j], (up.var - down.var) / 4e-5, atol=1e-7)


def test_many_blocks_equal_their_averaged_repeats():
    """r readings at a point tell as much as their mean does, at a noise r times less."""
    (X, y), r, Z = sample(350), 100, sample(30, seed=1)[0]
    many = gm.GP(KERNEL, 2.0, solver=gm.Inducing(Z))
    few = gm.GP(KERNEL, 2.0 / r, solver=gm.Inducing(Z))
    found = many.log_likelihood_and_gradient(np.tile(X, (r, 1)), np.tile(y, r))
    wanted = few.log_likelihood_and_gradient(X, y)
    rest = len(X) * ((r - 1) * np.log(4 * np.pi) + np.log(r)) / 2
    assert_allclose(found[0], wanted[0] - rest, rtol=1e-12)
    assert_allclose(found[1][:-1], wanted[1][:-1], rtol=1e-8)


@pytest.mark.parametrize(("noise", "tolerance"), [(1e-1, 1e-8), (1e-4, 1e-5), (1e-8, 1e-1)])
@pytest.mark.parametrize("d", [1, 2])
def test_stops_at_rounding_level_where_it_is_dense(d, noise, tolerance):
    X, y = sample(600, d, noise=noise**0.5)
    ours, dense = (gm.GP(gm.RBF(0.4), noise, "linear", s) for s in (gm.Inducing(), gm.Dense()))
    post, exact = ours.condition(X, y), dense.condition(X, y)
    assert len(post.inducing_points) < 150
    assert post.unexplained < 1e-13
    assert post.jitter == 0
    found, wanted = (gp.log_likelihood_and_gradient(X, y) for gp in (ours, dense))
    assert_allclose(np.hstack(found), np.hstack(wanted), rtol=0, atol=tolerance)
    assert_allclose(post.predict(X).mean, exact.predict(X).mean, atol=1e-7)
    assert_allclose(post.predict(X).var, exact.predict(X).var, atol=1e-12)


def test_a_tiny_noise_does_not_cancel_away():
    """A line has rank two, so mpmath gives the exact likelihood from 2 by 2 matrices."""
    x = np.linspace(-1, 1, 2000)
    y, noise = 3 + 2 * x + 1e-5 * np.sin(1e3 * x), 1e-10
    post = gm.GP(1 + gm.Linear(), noise, solver=gm.Inducing()).condition(x, y)
    with mpmath.workdps(50):
        H, b = mpmath.matrix(np.c_[x**0, x].tolist()), mpmath.matrix(y.tolist())
        p = H.T * b
        misfit = ((b.T * b)[0] - (p.T * (H.T * H + noise * mpmath.eye(2)) ** -1 * p)[0]) / noise
    assert_allclose(regression_of(post).misfit, float(misfit), rtol=1e-8)


@pytest.mark.parametrize("gap", [0, 1e-12, 1e-8, 1e-7, 2e-7, 1e-6, 1e-4, 1e-2])
def test_crowded_points_still_give_a_lower_bound(gap):
    X, y = sample(200, 1, noise=0.01)
    dense = gm.GP(gm.RBF(), 1e-4).log_likelihood(X, y)
    alone = gm.GP(gm.RBF(), 1e-4, solver=gm.Inducing([0.3])).log_likelihood(X, y)
    post = gm.GP(gm.RBF(), 1e-4, solver=gm.Inducing(0.3 + gap * np.arange(12))).condition(X, y)
    assert alone - 1e-6 <= post.log_evidence <= dense
    assert post.jitter == 0


@given(st.integers(0, 2**32), st.integers(1, 40), st.floats(0.05, 3), st.floats(-6, 1))
def test_more_points_raise_the_bound_towards_dense(seed, n, length, log_noise):
    X, y = sample(n, seed=seed)
    solvers = *map(gm.Inducing, (1, 4, 16)), gm.Dense()
    bounds = [gm.GP(gm.RBF(length), 10**log_noise, solver=s).log_likelihood(X, y) for s in solvers]
    assert (np.diff(bounds) >= -1e-7 * (1 + np.abs(bounds[1:]))).all()


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_do_not_matter(unit):
    X, y = sample(200)
    plain = gm.GP(2 * gm.RBF(0.3), 0.1, "constant", gm.Inducing(40))
    scaled = gm.GP(2 * unit**2 * gm.RBF(0.3 * unit), 0.1 * unit**2, "constant", gm.Inducing(40))
    value, gradient = scaled.log_likelihood_and_gradient(unit * X, unit * y)
    wanted = np.hstack(plain.log_likelihood_and_gradient(X, y))
    assert_allclose([value + len(X) * np.log(unit), *gradient], wanted, rtol=1e-8)
    found = scaled.condition(unit * X, unit * y).predict(unit * X[:5])
    assert_allclose(found.std / unit, plain.condition(X, y).predict(X[:5]).std, rtol=1e-8)


def test_points_are_the_greedy_ones_and_are_reported():
    X, y = sample(300)
    post = gm.GP(KERNEL, 0.1, solver=gm.Inducing(20)).condition(X, y)
    selection = gm.select_points(KERNEL, X, 20)
    assert_array_equal(post.inducing_points, X[selection.indices])
    assert_allclose(post.unexplained, selection.residual.mean())
    assert f"unexplained:  {post.unexplained:.3g}, with 20 inducing points" in repr(post)
    dense = gm.GP(KERNEL, 0.1).condition(X, y)
    assert dense.unexplained is dense.inducing_points is None


@pytest.mark.parametrize(
    ("kernel", "d"),
    [(gm.RBF(0.9), 8), (gm.Matern(0.3), 2), (gm.RBF(1e-4), 2), (1 + gm.RBF(1e-4), 2)],
    ids=["smooth", "rough", "all tied", "falling together"],
)
def test_runs_of_pivots_are_exactly_greedy(kernel, d):
    X = sample(14000, d)[0]
    found = gm.select_points(kernel, X, 160)
    F, chosen = found.factor, found.indices
    prior = gm.gram(kernel, X[:1])[0, 0]
    left = np.c_[np.full(len(X), prior), prior - np.cumsum(F**2, axis=1)]
    assert_allclose(left[chosen, np.arange(160)], left.max(axis=0)[:-1], rtol=1e-12)
    assert_allclose(found.residual, left[:, -1], atol=1e-13)
    assert_allclose(F @ F[chosen].T, gm.gram(kernel, X, X[chosen]), atol=1e-13)
    assert not np.triu(F[chosen], 1).any()


def test_choice_among_many_rows_finds_strays_in_little_memory(monkeypatch):
    monkeypatch.setattr(inducing, "_EXACT_ENTRIES", 0)
    sizes, choose = [], inducing._pivots
    monkeypatch.setattr(
        inducing, "_pivots", lambda k, X, m: sizes.append(len(X)) or choose(k, X, m)
    )
    X, y = sample(100_000, 1)
    X[[17, 50_001, 99_998], 0] = 5, 9, -7
    tracemalloc.start()
    post = gm.GP(gm.RBF(0.3), 0.1, solver=gm.Inducing(64)).condition(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert {5, 9, -7} <= set(post.inducing_points[:, 0])
    assert post.unexplained < 1e-13
    assert max(sizes) < 25_000
    assert peak < 8 * X.nbytes


def test_a_plan_has_spare_points_for_a_shorter_length_scale():
    X, y = sample(400, 1)
    X = X.reshape(-1, 1)
    plan = gm.Inducing(200).plan(gm.RBF(2.0), X)
    factor = plan.factor(gm.RBF(0.1), Noise(0.1, np.zeros(400)), y[:, None])
    assert factor.unexplained < 1e-12


def test_a_fit_at_rounding_level_is_the_dense_fit():
    X, y = sample(700, 1)
    ours, dense = (gm.GP(gm.RBF(30.0), solver=s).fit(X, y) for s in (gm.Inducing(), gm.Dense()))
    assert_allclose(ours.log_evidence, dense.log_evidence, atol=1e-3)
    assert_allclose(ours.prior.theta, dense.prior.theta, atol=0.05)


def test_a_pickle_keeps_the_points_and_every_bit():
    X, y = sample(300)
    post = gm.GP(KERNEL, 0.1, "linear", gm.Inducing(25)).condition(X, y).condition(X[:9] + 1)
    assert [s.points.shape for s in post._arguments()["solvers"]] == [(25, 2), (25 + 9, 2)]
    again = pickle.loads(pickle.dumps(post))
    assert again.prior.solver == gm.Inducing(25)
    assert_array_equal(again.predict(X).mean, post.predict(X).mean)
    assert_array_equal(again.predict(X).var, post.predict(X).var)


def test_more_data_are_as_if_given_at_once():
    X, y = sample(200)
    gp = gm.GP(KERNEL, 0.1, "constant", gm.Inducing(15))
    later = gp.condition(X[:20], y[:20]).condition(X[20:], y[20:])
    assert later.log_evidence == gp.log_likelihood(X, y)


def test_density_of_new_data_is_that_of_the_predictions():
    (X, y), (Q, z) = sample(200), sample(12, seed=1)
    post = gm.GP(KERNEL, 0.1, "linear", gm.Inducing(10)).condition(X, y)
    normal = multivariate_normal(
        post.predict_mean(Q), post.covariance(Q, include_noise=True, y_var=0.03)
    )
    assert_allclose(post.log_likelihood(Q, z, y_var=0.03), normal.logpdf(z), rtol=1e-10)


@pytest.mark.parametrize("m", [5, 512])
def test_draws_at_very_many_queries_have_the_covariance(m):
    X, y = sample(300, 1)
    post = gm.GP(gm.RBF(0.2), 0.1, "constant", gm.Inducing(m)).condition(X, y)
    assert np.isfinite(post.sample(np.linspace(-0.5, 1.5, 100_000), rng=0)).all()
    Q, count = np.linspace(-0.5, 1.5, 400), 3000
    assert regression_of(post).factor.draw(Q[:, None], count, np.random.default_rng(0)) is not None
    draws = (post.sample(Q, count, rng=0) - post.predict_mean(Q))[:, ::57]
    white = gm.cholesky(post.covariance(Q[::57])).solve_lower(draws.T)
    assert np.abs(white @ white.T / count - np.eye(len(white))).max() < 5 / np.sqrt(count)


@pytest.mark.parametrize("noise", [None, 0])
def test_zero_noise_is_refused_unless_y_var_stands_in(noise):
    X, y = sample(50)
    gp = gm.GP(KERNEL, noise, solver=gm.Inducing(10))
    with pytest.raises(ValueError, match="positive noise"):
        gp.condition(X, y, y_var=np.arange(50.0))
    assert gp.log_likelihood(X, y, y_var=0.1) == gm.GP(
        KERNEL, 0.1, solver=gp.solver
    ).log_likelihood(X, y)


@pytest.mark.parametrize("noise", [1e-15, 1e-300])
def test_a_noise_below_rounding_gets_jitter_and_a_warning(noise):
    X, y = sample(300, 1, noise=0)
    with pytest.warns(gm.JitterWarning):
        post = gm.GP(gm.RBF(0.3), noise, solver=gm.Inducing()).condition(X, y)
    assert post.jitter == 1e-12
    assert_allclose(post.predict_mean(X), y, atol=1e-5)


def test_a_kernel_that_is_not_positive_definite_is_refused():
    X, y = sample(100, 1)
    box = gm.Custom(lambda A, B: 1.0 * (np.abs(A - B.T) < 0.3))
    with pytest.raises(gm.NotPositiveDefiniteError):
        gm.GP(box, 0.01, solver=gm.Inducing(10)).condition(X, y)


def test_a_kernel_of_no_variance_needs_no_points():
    gp = gm.GP(2 * gm.Linear(), 0.5, solver=gm.Inducing())
    X, y = np.zeros(5), np.arange(5.0)
    assert gp.condition(X, y).inducing_points.shape == (0, 1)
    dense = gm.GP(gp.kernel, 0.5).log_likelihood_and_gradient(X, y)
    assert_allclose(np.hstack(gp.log_likelihood_and_gradient(X, y)), np.hstack(dense))


def test_given_points_are_a_value_of_their_own():
    Z = np.array([[0.0], [1.0]])
    solver = gm.Inducing(Z)
    Z[0] = 5
    assert solver == gm.Inducing([-0.0, 1]) == pickle.loads(pickle.dumps(solver)) != gm.Inducing(2)
    assert len({solver, gm.Inducing([0, 1]), gm.Inducing([[0, 1]])}) == 2
    assert repr(gm.Inducing(np.int64(512))) == repr(gm.Inducing()) == "Inducing(points=512)"
    with pytest.raises(ValueError, match=r"1 column.*X has 2"):
        gm.GP(KERNEL, 0.1, solver=solver).condition(*sample(5))


@pytest.mark.parametrize("points", [0, -3, 2.5, True, None, "many", [], [np.nan], np.array(4)])
def test_bad_points_are_named(points):
    with pytest.raises((TypeError, ValueError), match="points"):
        gm.Inducing(points)


def test_more_points_than_fit_are_refused_at_once_unless_few_are_needed(monkeypatch):
    X, y = sample(20_000)
    counts, choose = [], inducing._pivots

    def counted(kernel, X, count):
        counts.append(count)
        return choose(kernel, X, count)

    monkeypatch.setattr(inducing, "_pivots", counted)
    monkeypatch.setattr(gm._memory, "available", lambda: 2e9)
    for points in 10**6, X:
        with pytest.raises(MemoryError, match=r"20000 inducing points.*gm\.Vecchia"):
            gm.GP(gm.Matern(0.1, nu=0.5), 0.1, solver=gm.Inducing(points)).condition(X, y)
    assert max(counts) <= 1024
    assert gm.GP(gm.RBF(), 0.1, solver=gm.Inducing(10**6)).condition(X, y).unexplained < 1e-13


@pytest.mark.parametrize(
    "kernel",
    [gm.RBF(0.3, dims="x"), gm.RBF(0.3, dims=0) * gm.Categorical(1, levels=["b", "c", "a"])],
    ids=["names", "texts"],
)
def test_points_are_chosen_among_the_rows_of_a_table(kernel, rng):
    X = pd.DataFrame({"x": rng.random(40), "site": rng.choice(["a", "b", "c"], 40)})
    X = X if kernel.has_levels else X[["x"]]
    ours, exact = (gm.GP(kernel, 0.1, solver=s) for s in (gm.Inducing(40), gm.Dense()))
    assert ours.log_likelihood(X, X.x) == pytest.approx(exact.log_likelihood(X, X.x))
