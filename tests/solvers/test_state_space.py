"""The state-space solver on awkward series, and the automatic choice of it."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from gramian import _appendable
from gramian._inference.mixture import Mixture
from gramian._isa import core
from gramian._solvers import state_form, state_space
from internals import chosen_solver, regress

EPS = np.finfo(float).eps

KERNELS = {
    "matern 1/2": 2 * gm.Matern(0.7, nu=0.5),
    "matern 3/2": gm.Matern(0.7, nu=1.5),
    "matern 5/2": 0.5 * gm.Matern([0.7], nu=2.5),
    "ringing": gm.SHO(1.3, quality=8),
    "critical": gm.SHO(1.3, quality=0.5),
    "creeping": gm.SHO(1.3, quality=0.02),
    "cosine": 3 * gm.Cosine(0.9),
    "constant": gm.Constant(1.7),
    "sum": gm.Matern(3, nu=2.5) + 0.2 * gm.SHO(0.5, 3) + 0.4,
    "oscillators": gm.SHO(0.5, 3) + 0.3 * gm.SHO(2, 30) + gm.Matern(4),
    "product": 2 * gm.Matern(4, nu=1.5) * gm.Cosine(0.9),
    "power": (0.5 + gm.Matern(2, nu=1.5)) ** 2,
    "nested": 1.5 * (gm.Matern(nu=0.5) + 2 * gm.SHO(2, 1)) * (gm.Cosine(3) + gm.Matern(5, nu=2.5)),
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def untidy(rng, n):
    """Unsorted times, some repeated and some nearly so, on both sides of a huge gap."""
    near = rng.uniform(0, 30, n - n // 4 - 10)
    return rng.permutation(np.r_[near.round(2), near[:10] + 1e-7, 1e9 + rng.uniform(0, 5, n // 4)])


def both(kernel, noise, mean=None):
    return (gm.GP(kernel, noise, mean, solver) for solver in (gm.StateSpace(), gm.Dense()))


def chosen(post):
    return type(chosen_solver(post))


def assert_agree(ours, dense, Q, tolerance):
    def close(found, wanted):
        assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())

    assert ours.jitter == dense.jitter
    close(ours.log_evidence, dense.log_evidence)
    close(ours.alpha, dense.alpha)
    for call in lambda post: post.predict(Q), lambda post: post.loo():
        found, wanted = call(ours), call(dense)
        close(found.mean, wanted.mean)
        close(found.var, wanted.var)
    close(ours.covariance(Q), dense.covariance(Q))
    close(ours.covariance(Q[:3], Q), dense.covariance(Q[:3], Q))


@each_kernel
def test_agrees_with_dense_on_an_untidy_series(kernel, rng):
    t = untidy(rng, 300)
    y, y_var = np.sin(t) + rng.standard_normal(300), rng.random(300)
    Q = np.r_[-2, t[:20], rng.uniform(0, 30, 60), 5e8, 1e9 + 7]
    ours, dense = (gp.condition(t, y, y_var=y_var) for gp in both(kernel, 0.05, "constant"))
    assert_agree(ours, dense, Q, 1e-10)
    found, wanted = (post.predict_gradient(Q) for post in (ours, dense))
    assert_allclose([found.d_mean, found.d_var], [wanted.d_mean, wanted.d_var], atol=1e-9)
    for i in range(len(kernel.summands)):
        found, wanted = (post.predict(Q, component=i) for post in (ours, dense))
        assert_allclose([found.mean, found.var], [wanted.mean, wanted.var], atol=1e-10)


@each_kernel
@pytest.mark.parametrize(("noise", "floor"), [(0.05, 0.0), (0.05, 1e-5), (1e-7, 0.0)])
def test_gradient_agrees_with_dense(kernel, noise, floor, rng):
    t = rng.uniform(0, 30, 200).round(2)
    y = np.sin(t) + 0.1 * rng.standard_normal(200)
    found, wanted = (
        regress(gp, t, y, floor).gradient(restricted=True) for gp in both(kernel, noise, "linear")
    )
    assert_allclose(found, wanted, rtol=0, atol=2000 * EPS / noise * np.abs(wanted).max())


@pytest.mark.parametrize("name", ["matern 3/2", "sum", "product"])
@pytest.mark.parametrize("noise", [0.1, 3e-6, 1e-7])
def test_agrees_with_dense_across_groups_of_chunks(name, noise, rng):
    t = np.sort(rng.uniform(0, 40, 1700))
    ours, dense = (gp.condition(t, np.sin(t)) for gp in both(KERNELS[name], noise))
    assert_agree(ours, dense, np.linspace(-1, 41, 50), 10 * EPS * len(t) / noise)


@pytest.mark.parametrize("n", [0, 1, 2, 3, 5, 9, 16])
def test_fewer_points_than_lanes(n, rng):
    t, y, Q = rng.random(n), rng.standard_normal(n), np.r_[rng.random(3), 1.2]
    ours, dense = (gp.condition(t, y) for gp in both(KERNELS["sum"], 0.1))
    assert_allclose(ours.log_evidence, dense.log_evidence, rtol=1e-12)
    assert_allclose(ours.predict(Q).mean, dense.predict(Q).mean, atol=1e-12)
    assert_allclose(ours.covariance(Q), dense.covariance(Q), atol=1e-12)
    assert ours.covariance(Q, Q[:0]).shape == (4, 0)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
@pytest.mark.parametrize(("length", "noise"), [(1, 0.1), (1e4, 1e-5), (30, 1e-10), (0.3, 0)])
def test_against_high_precision(nu, length, noise, rng):
    t, q = np.sort(rng.uniform(0, 5, 24)), 2.5
    y = np.sin(t / length) + np.sqrt(noise) * rng.standard_normal(24)

    def k(a, b):
        s = mpmath.sqrt(2 * nu) * abs(mpmath.mpf(a) - b) / length
        return (1 + (nu > 1) * s + (nu > 2) * s**2 / 3) * mpmath.exp(-s)

    with mpmath.workdps(50):
        K = mpmath.matrix([[k(a, b) for b in t] for a in t]) + noise * mpmath.eye(24)
        inverse, cross, values = K**-1, mpmath.matrix([k(q, b) for b in t]), mpmath.matrix(y)
        misfit = (values.T * inverse * values)[0]
        evidence = -(misfit + mpmath.log(mpmath.det(2 * mpmath.pi * K))) / 2
        mean, var = (cross.T * inverse * values)[0], 1 - (cross.T * inverse * cross)[0]
    post = gm.GP(gm.Matern(length, nu), noise, solver=gm.StateSpace()).condition(t, y)
    tolerance = 10 * EPS * np.linalg.cond(np.array(K.tolist(), float))
    assert post.jitter == 0
    assert_allclose(post.log_evidence, float(evidence), rtol=tolerance)
    assert_allclose(post.predict([q]).mean, float(mean), rtol=0, atol=tolerance)
    assert_allclose(post.predict([q]).var, float(var), rtol=max(tolerance, 1e-13))


@pytest.mark.parametrize("noise", [0.1, 3e-6, 1e-9])
def test_a_long_undamped_series_matches_its_closed_form(noise, rng):
    n = 200_000
    t = np.arange(n) / 64
    basis = np.c_[np.cos(2 * np.pi * (t % 1)), np.sin(2 * np.pi * (t % 1))]
    errors = np.sqrt(noise) * rng.standard_normal(n)
    y = basis @ [0.3, -1.0] + errors
    weights = basis.T @ y / (n / 2 + noise)
    misfit = np.square(y - basis @ weights).sum() / noise + weights @ weights
    logdet = n * np.log(2 * np.pi * noise) + 2 * np.log1p(n / 2 / noise)
    post = gm.GP(gm.Cosine(1.0), noise).condition(t, y)
    assert post.jitter == 0
    assert_allclose(post.log_evidence, -(misfit + logdet) / 2, rtol=1e-9)
    assert_allclose(post.predict([7.3]).var, noise / (n / 2 + noise), rtol=1e-6)


@given(st.integers(-150, 150), st.integers(-150, 150), st.sampled_from([0, 1.7e9]))
def test_units_and_origins_do_not_matter(time_power, value_power, origin):
    t, Q = np.arange(100) % 37 / 8, np.array([-1, 1.0625])
    second, volt = 2.0 ** round(3.3 * time_power), 10.0**value_power

    def model(second, volt, origin):
        kernel = volt**2 * (gm.Matern(2 * second, nu=2.5) + gm.SHO(second, 4))
        gp = gm.GP(kernel, 0.1 * volt**2, solver=gm.StateSpace())
        data = (t + origin) * second, np.sin(t) * volt
        value, gradient = gp.log_likelihood_and_gradient(*data)
        p = gp.condition(*data).predict((Q + origin) * second)
        return [value + len(t) * np.log(volt), *gradient, *p.mean / volt, *p.var / volt**2]

    assert_allclose(model(second, volt, origin), model(1.0, 1.0, 0), rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", ["matern 1/2", "matern 5/2", "sum", "product"])
def test_zero_noise_interpolates_and_repeats_climb_the_ladder(name):
    t = np.arange(6000) / 2
    gp = gm.GP(KERNELS[name], noise=0)
    for times, jitter in (t, 0), (np.r_[t, t[::7]], 1e-12):
        post = gp.condition(times, np.sin(times))
        assert (chosen(post), post.jitter) == (gm.StateSpace, jitter)
        p = post.predict(t)
        assert_allclose(p.mean, np.sin(t), rtol=0, atol=1e-9)
        assert_allclose(p.var, 0, atol=1e-11)


def test_variances_before_repeated_points_keep_their_digits_with_little_noise():
    t, Q = np.r_[0.0, 0, 1, 2, 3, 20, 20, 21], [-1, -0.1, 19]

    def k(a, b):
        s = mpmath.sqrt(3) * abs(mpmath.mpf(a) - b)
        return 1 + (1 + s) * mpmath.exp(-s) + (1 + s / 9) * mpmath.exp(-s / 9)

    with mpmath.workdps(50):
        K, cross = (mpmath.matrix([[k(a, b) for b in p] for a in t]) for p in (t, Q))
        explained = cross.T * (K + 1e-11 * mpmath.eye(len(t))) ** -1 * cross
        wanted = [float(3 - explained[i, i]) for i in range(len(Q))]
    post = gm.GP(gm.Matern(1) + gm.Matern(9) + 1, 1e-11, solver=gm.StateSpace()).condition(t)
    assert post.jitter == 0
    assert_allclose(post.predict(Q).var, wanted, rtol=0, atol=1e-12)


@pytest.mark.parametrize("kernel", [gm.Cosine(1.3), gm.SHO(1.3, 1e12), gm.SHO(0.03, 1e9)])
@pytest.mark.parametrize("n", [100, 6000])
def test_an_undamped_covariance_keeps_its_digits_before_the_first_points(kernel, n, rng):
    t = np.sort(rng.random(n))
    Q = np.r_[np.linspace(-0.1, t[0], 10), np.linspace(t[0], t[3], 10), 0.5]
    ours = gm.GP(kernel, 0, solver=gm.StateSpace()).condition(t)
    np.linalg.cholesky(ours.covariance(Q))
    if n == 100:
        dense = gm.GP(kernel, 0, solver=gm.Dense()).condition(t)
        assert_allclose(ours.covariance(Q, Q), dense.covariance(Q, Q), rtol=0, atol=1e-13)


@pytest.mark.parametrize("noise", [0, 1e-9, 1e-6, 1e-2])
@pytest.mark.parametrize("n", [8, 600, 20_000])
def test_an_undamped_sum_has_the_covariance_of_its_linear_regression(noise, n, rng):
    t = np.sort(rng.uniform(0, 100, n))
    t[:3] -= 40
    Q = np.r_[np.linspace(-50, 130, 150), np.linspace(t[0], t[5], 30)]

    def features(x):
        angles = 2 * np.pi * x[:, None] / [7, 3]
        return np.c_[np.cos(angles), np.sin(angles), np.ones(len(x))]

    post = gm.GP(gm.Cosine(7) + gm.Cosine(3) + 1, noise, solver=gm.StateSpace()).condition(t)
    deviation = np.sqrt(noise + post.jitter * (3 + noise))
    triangle = np.linalg.qr(np.r_[features(t) / deviation, np.eye(5)], mode="r")
    root = np.linalg.solve(triangle.T, features(Q).T)
    wanted = root.T @ root
    np.linalg.cholesky(post.covariance(Q))
    assert_allclose(post.covariance(Q, Q), wanted, rtol=0, atol=1e-7 * wanted.max())
    assert_allclose(post.predict(Q).var, wanted.diagonal(), rtol=1e-7, atol=3 * n * EPS)


@pytest.mark.parametrize("noise", [0, 1e-6, 1e-2])
@pytest.mark.parametrize("n", [0, 70, 6000])
@pytest.mark.parametrize(
    "kernel",
    [gm.Matern(1e4, 2.5), gm.Matern(500, 2.5) * gm.Cosine(7), gm.SHO(7, 1e9) + gm.Matern(30) + 1],
)
def test_a_long_memory_gives_a_covariance_that_can_be_factored(kernel, n, noise, rng):
    post = gm.GP(kernel, noise, solver=gm.StateSpace()).condition(rng.uniform(0, 2, n))
    Q = np.linspace(-10, 30, 400)
    C = post.covariance(Q)
    np.linalg.cholesky(C)
    assert_allclose(C.diagonal(), post.predict(Q).var, rtol=1e-3, atol=6 * (n + 400) * EPS)


@pytest.mark.parametrize("part", [1, 2**16])
def test_a_table_in_parts_gives_the_same_bits_as_the_whole(part, rng, monkeypatch):
    t = np.sort(rng.uniform(0, 700, 9000).round(1))
    gp = gm.GP(gm.Matern(3.0, 1.5) + gm.Seasonal(7.0, 2), 0.1, "constant", gm.StateSpace())
    post = gp.condition(t, np.sin(t) + rng.standard_normal(len(t)))
    queries = rng.permutation([-5.0, 705.0, t[0], t[-1], *t[::997], *rng.uniform(0, 700, 9)])

    def results():
        moments, slopes = post.predict(queries), post.predict_gradient(queries)
        return moments.mean, moments.var, slopes.d_mean, slopes.d_var, post.predict_mean(queries)

    whole = results()
    monkeypatch.setattr(state_space, "_LARGEST_TABLE", 0)
    monkeypatch.setattr(state_space, "_PART_OF_A_TABLE", part)
    for in_parts, expected in zip(results(), whole, strict=True):
        assert_array_equal(in_parts, expected)


def test_distant_queries_skip_the_points_between_them(rng):
    t, Q = np.arange(60_000) / 4, np.array([5000.1, 5000.3, 12_000, 12_000.6])
    near = t[np.abs(t[:, None] - Q).min(axis=1) < 30]
    ours, dense = both(KERNELS["matern 3/2"], 0.1)
    wanted = dense.condition(near).covariance(Q, Q)
    assert_allclose(ours.condition(t).covariance(Q, Q), wanted, rtol=0, atol=1e-14)


@pytest.mark.parametrize("name", ["matern 5/2", "product", "sum"])
def test_distant_queries_skip_noiseless_points_only_where_those_are_forgotten(name, rng):
    t = np.arange(20_011) / 2 + rng.uniform(0, 0.3, 20_011)
    post = gm.GP(KERNELS[name], solver=gm.StateSpace()).condition(t, np.sin(t))
    Q = np.add.outer([-1, 3000, 3700, 8500, 10_004], rng.uniform(0, 3, 4)).ravel()
    C = post.covariance(Q) - (len(t) + len(Q)) * EPS * gm.gram(KERNELS[name], [0.0]) * np.eye(20)
    assert_allclose(C.diagonal(), post.predict(Q).var, rtol=1e-9, atol=1e-14)
    # With queries all along the line, no point is skipped.
    assert_allclose(C, post.covariance(Q, np.r_[Q, t[::4] + 0.1])[:, :20], rtol=1e-9, atol=1e-14)


def test_noiseless_chunks_that_forget_their_start_mix_with_those_that_do_not(rng):
    """A Markov process has a closed form, and a run of ignored points keeps its memory."""
    n = 9000
    t, y = np.cumsum(rng.uniform(0.5, 1.5, n)), rng.standard_normal(n)
    y_var, kept = np.zeros(n), np.ones(n, bool)
    t[4000:5000], y_var[4000:5000], kept[4000:5000] = t[3999] + 0.25, 1e30, False
    post = gm.GP(gm.Matern(3, nu=0.5), 0).condition(t, y, y_var=y_var)
    decay = np.exp(-np.diff(t[kept], prepend=-np.inf) / 3)
    gained = 1 - decay**2
    errors = y[kept] - decay * np.roll(y[kept], 1)
    wanted = np.sum(errors**2 / gained + np.log(gained)) + 1000 * np.log(1e30)
    assert_allclose(post.log_evidence, -(wanted + n * np.log(2 * np.pi)) / 2, rtol=1e-13)
    alpha = errors / gained - np.roll(decay * errors / gained, -1)
    assert_allclose(post.alpha[kept], alpha, atol=1e-12)


@pytest.mark.parametrize("spread", ["even", "ties", "geometric", "widest", "narrowest"])
@pytest.mark.parametrize("n", [5, 3000, 140_000])
def test_times_are_sorted_stably_however_they_are_spread(spread, n, rng):
    u = rng.uniform(-1, 1, n)
    t = {
        "even": u,
        "ties": u.round(1),
        "geometric": np.exp(700 * u),
        "widest": 1.7e308 * u,
        "narrowest": 1e-320 * u,
    }[spread]
    times, order = core.in_order(t)
    assert_array_equal(order, np.argsort(t, kind="stable"))
    assert_array_equal(times, t[order])


@pytest.mark.parametrize("gap", [1e3, 1e9, 1e15, 1e40])
def test_phases_survive_any_number_of_cycles(gap):
    t, y = np.array([-0.1, 0.3, gap, 3.3 * gap]), [1.0, -1.0, 0.5, 2.0]
    ours, dense = (gp.log_likelihood(t, y) for gp in both(gm.Cosine(0.7), 0.1))
    assert_allclose(ours, dense, rtol=1e-13)


def test_a_factor_that_completes_by_luck_is_not_accepted():
    t = np.arange(300) / 3000
    ours, dense = (gp.condition(t, np.sin(t)) for gp in both(gm.Matern(nu=2.5), 0))
    assert ours.jitter == dense.jitter == 1e-12


def test_noise_that_jitter_swamps_is_reported():
    t = np.arange(6000) // 2
    with pytest.warns(gm.JitterWarning):
        gm.GP(gm.Matern(3), noise=1e-15).condition(t, np.sin(t))


@pytest.mark.parametrize("name", ["matern 5/2", "creeping", "cosine", "nested"])
@pytest.mark.parametrize("n", [0, 10, 150])
def test_draws_along_the_line_have_the_right_covariance(name, n, rng, monkeypatch):
    monkeypatch.setattr(state_form, "simulation_is_cheaper", lambda *sizes: True)
    monkeypatch.setattr(state_form, "_NUMBERS_AT_ONCE", 2**20)
    t, Q, count = rng.uniform(0, 5, n), np.array([6, 2.0, 2.001, -1, 2.0, 2.3, 1e6]), 1500
    ours, dense = (gp.condition(t, np.sin(t)) for gp in both(KERNELS[name], 0.1))
    draws = ours.sample(Q, count, rng) - dense.predict_mean(Q)
    values, vectors = np.linalg.eigh(dense.covariance(Q))
    kept = values > 1e-10
    white = draws @ vectors[:, kept] / np.sqrt(values[kept])
    assert np.abs(white.T @ white / count - np.eye(kept.sum())).max() < 5 / np.sqrt(count)
    assert np.abs(draws @ vectors[:, ~kept]).max() < 1e-4


@pytest.mark.parametrize("n", [0, 20])
def test_a_model_of_few_points_draws_at_very_many(n):
    t, Q = np.arange(n) * 50.0, np.arange(200_000) / 10
    gp = gm.GP(gm.Matern(0.5, nu=0.5))
    draw = (gp.condition(t, np.sin(t)) if n else gp).sample(Q, rng=0)
    assert_allclose([draw.var(), np.mean(draw[1:] * draw[:-1])], [1, np.exp(-0.2)], atol=0.03)
    assert_allclose(draw[: 500 * n : 500], np.sin(t), atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "noise", "shape", "solver"),
    [
        (gm.Matern(), 0.1, (400, 1), gm.StateSpace),
        (gm.Matern(dims=1) * gm.Cosine(dims=1) + 1, 0.1, (400, 3), gm.StateSpace),
        (gm.Matern(), 0.1, (20, 1), gm.Dense),
        (gm.Matern(), 0.1, (400, 2), gm.Dense),
        (gm.Matern(dims=0) + gm.Matern(dims=1), 0.1, (400, 2), gm.Dense),
        (gm.Matern() + gm.RBF(), 0.1, (400, 1), gm.Dense),
        (gm.Matern(nu=2.0), 0.1, (400, 1), gm.Dense),
        (gm.Matern() ** 6, 0.1, (400, 1), gm.Dense),
        (gm.Matern(nu=0.5) ** 2**30, 0.1, (400, 1), gm.Dense),
        (1e3 * gm.Matern(), 0, (400, 1), gm.StateSpace),
        (gm.Matern() + gm.SHO(quality=1e3), 0, (400, 1), gm.StateSpace),
        (gm.Matern() + gm.SHO(quality=1e5), 0, (400, 1), gm.StateSpace),
        (1e3 * gm.Matern() * gm.Cosine(), 9e-6, (400, 1), gm.StateSpace),
        (1e3 * gm.Matern() * gm.Cosine(), 2e-5, (400, 1), gm.StateSpace),
    ],
)
def test_the_automatic_choice(kernel, noise, shape, solver, rng):
    X = 100 * rng.random(shape)
    post, dense = (
        gm.GP(kernel, noise, solver=s).condition(X, np.sin(X[:, -1])) for s in (None, gm.Dense())
    )
    assert chosen(post) is chosen(pickle.loads(pickle.dumps(post))) is solver
    Q = X[:9] + 0.1
    assert_allclose(post.predict(Q).mean, dense.predict(Q).mean, atol=1e-7)
    assert_allclose(post.predict_gradient(Q).d_mean, dense.predict_gradient(Q).d_mean, atol=1e-5)


def test_a_growing_model_leaves_the_dense_solver(rng):
    t = rng.uniform(0, 50, 400)
    post = gm.GP(gm.Matern(), 0.1).condition(t[:40], np.sin(t[:40]))
    assert chosen(post) is gm.Dense
    for piece in t[40:].reshape(-1, 10):
        post = post.condition(piece, np.sin(piece))
    assert chosen(post) is gm.StateSpace
    dense = gm.GP(gm.Matern(), 0.1, solver=gm.Dense())
    assert_allclose(post.log_evidence, dense.log_likelihood(t, np.sin(t)), rtol=1e-12)


def test_a_kernel_without_a_form_names_a_solver_that_serves_it():
    with pytest.raises(ValueError, match=r"no state-space form.*gm\.Dense\(\)"):
        gm.GP(gm.RBF(), 0.1, solver=gm.StateSpace()).condition([0, 1], [0, 1])


def test_bits_do_not_depend_on_threads(rng):
    t = rng.uniform(0, 2000, 30_000)
    gp, before, results = gm.GP(KERNELS["sum"], 0.1, "linear"), gm.get_num_threads(), []
    try:
        for threads in 1, 3:
            gm.set_num_threads(threads)
            value, gradient = gp.log_likelihood_and_gradient(t, np.sin(t))
            results.append(np.r_[value, gradient, gp.condition(t, np.sin(t)).predict(t).var])
    finally:
        gm.set_num_threads(before)
    assert_array_equal(*results)


def test_sampled_functions_are_the_dense_ones_across_huge_gaps(rng):
    t = 5 * rng.random(129) + 1e9 * rng.integers(3, size=129)
    models = (gm.GP(gm.Matern(0.1, nu=2.5), 2e-8, solver=s) for s in (None, gm.Dense()))
    found, wanted = (gp.condition(t, np.sin(t)).sample_functions(2, rng=0) for gp in models)
    np.testing.assert_allclose(found(t + 0.05), wanted(t + 0.05), atol=1e-6)


LARGE_KERNELS = {
    "oscillators": sum(gm.SHO(1 + 2 * i, 1 + i) * i**-2 for i in range(1, 24)),
    "mixed tiles": sum(KERNELS["sum"] * (1 / i) + gm.Cosine(i) for i in range(1, 7)),
    "products": sum(gm.Matern(i) * gm.Cosine(i / 3) + gm.Matern(i, nu=0.5) for i in range(1, 11)),
}


@pytest.fixture
def filtered(monkeypatch):
    """The number of points in each filter of a whole series."""
    sizes, whole = [], core.Filter
    monkeypatch.setattr(core, "Filter", lambda *a: sizes.append(len(a[1])) or whole(*a))
    return sizes


def mirror_of(gp):
    return gm.reference.GP(gp.kernel, gp.noise, gp.mean)


def assert_forecasts_agree(ours, wanted, Q, tolerance=1e-9):
    assert_allclose(ours.log_evidence, wanted.log_evidence, rtol=tolerance)
    for component in None, 0:
        found, expected = (post.predict(Q, component=component) for post in (ours, wanted))
        assert_allclose([found.mean, found.var], [expected.mean, expected.var], atol=tolerance)
    assert_array_equal(ours.predict_mean(Q), ours.predict(Q).mean)


@pytest.mark.parametrize("kernel", LARGE_KERNELS.values(), ids=LARGE_KERNELS)
def test_the_likelihood_of_a_large_state_needs_no_scan(kernel, rng, filtered):
    t = untidy(rng, 150)
    Y, y_var = rng.standard_normal((150, 2)), rng.random(150)
    gp = gm.GP(kernel, 0.05, "constant", gm.StateSpace())
    ours, wanted = (each.condition(t, Y, y_var=y_var) for each in (gp, mirror_of(gp)))
    assert_forecasts_agree(ours, wanted, t.max() + np.r_[0, rng.random(20)], 1e-7)
    assert filtered == []
    _, dense = both(kernel, 0.05, "constant")
    assert_agree(ours, dense.condition(t, Y, y_var=y_var), t[:20] + 0.1, 1e-10)
    assert filtered == [150]


def test_a_large_state_climbs_the_ladder_at_repeated_points():
    t = np.r_[np.arange(40.0), 39]
    ours, dense = (gp.condition(t, np.sin(t)) for gp in both(LARGE_KERNELS["oscillators"], 0))
    assert ours.jitter == dense.jitter > 0


@each_kernel
@pytest.mark.parametrize("mean", [None, 0.5, "linear"])
def test_later_points_continue_the_filter(kernel, mean, rng, filtered):
    t = np.sort(rng.uniform(0, 30, 130))
    t[121], t[122:125] = t[120], t[122:125][::-1].copy()
    Y, y_var = np.c_[np.sin(t), t / 30] + rng.standard_normal((130, 2)), rng.random(130)
    gp = gm.GP(kernel, 0.05, mean, gm.StateSpace())
    post = gp.condition(t[:120], Y[:120], y_var=y_var[:120])
    for rows in slice(120, 121), slice(121, 122), slice(122, 125), slice(125, 130):
        post = post.condition(t[rows], Y[rows], y_var=y_var[rows])
    wanted = mirror_of(gp).condition(t, Y, y_var=y_var)
    assert_forecasts_agree(post, wanted, t[-1] + np.r_[0, rng.random(10), 50])
    new = [31.0, 32.0], Y[:2]
    assert_allclose(post.log_likelihood(*new), wanted.log_likelihood(*new), rtol=1e-9)
    assert filtered == [120]
    assert_agree(post, wanted, np.linspace(-1, 33, 20), 1e-9)
    assert_forecasts_agree(pickle.loads(pickle.dumps(post)), wanted, t[-1:] + 1)


@pytest.mark.parametrize(("new", "jitter"), [(100.0, 0), (99.0, 1e-12), (50.5, 0)])
def test_an_update_without_noise_has_the_jitter_of_all_the_points(new, jitter):
    t, gp = np.r_[np.arange(100.0), new], gm.GP(gm.Matern(nu=1.5), solver=gm.StateSpace())
    post = gp.condition(t[:-1], np.sin(t[:-1])).condition(t[-1:], np.sin(t[-1:]))
    assert post.jitter == jitter
    wanted = mirror_of(gp).condition(t, np.sin(t))
    assert_forecasts_agree(post, wanted, [100.5, 101], 1e-5 if jitter else 1e-10)


@pytest.mark.parametrize("new", [100.0, 1e5])
def test_a_kept_basis_leaves_the_restricted_likelihood_and_the_trend(new, rng):
    t, y = np.r_[np.arange(100.0), new], rng.standard_normal(101)
    gp = gm.GP(gm.Matern(3), 0.5, gm.PolynomialTrend(2), gm.StateSpace())
    post = gp.condition(t[:-1], y[:-1]).condition(t[-1:], y[-1:])
    wanted = mirror_of(gp).condition(t, y)
    assert_allclose(*(each._latent.log_evidence(True) for each in (post, wanted)), rtol=1e-9)
    assert_allclose(post.trend.coef, wanted.trend.coef, rtol=1e-7)


def test_branches_of_a_long_series_do_not_see_each_other(rng, filtered, monkeypatch):
    monkeypatch.setattr(_appendable, "_FEWEST_ROWS", 1000)
    t = np.arange(5040.0)
    y, gp = rng.standard_normal(5040), gm.GP(gm.Matern(3), 0.5, "constant")
    post = gp.condition(t[:5000], y[:5000])

    def branch(shift):
        grown = post
        for i in range(5000, 5040):
            grown = grown.condition(t[i : i + 1] + shift % 2, y[i : i + 1] + shift // 2)
        return grown

    with ThreadPoolExecutor(4) as pool:
        branches = list(pool.map(branch, [0, 1, 2, 3] * 2))
    assert filtered == [5000]
    assert_array_equal(post.y, y[:5000])
    for shift, grown in enumerate(branches):
        X, Y = t + shift % 2 * (t >= 5000), y + shift % 4 // 2 * (t >= 5000)
        assert_array_equal([grown.X[:, 0], grown.y], [X, Y])
        assert_forecasts_agree(grown, wanted := gp.condition(X, Y), [5041.0])
        assert_allclose(grown.alpha, wanted.alpha, atol=1e-10)


def test_members_that_continue_are_weighed_fairly_beside_those_that_do_not(rng):
    t, y = np.arange(210.0), rng.standard_normal(210)
    solvers = gm.StateSpace(), gm.Dense()
    posts = [gm.GP(gm.Matern(3), 1, "linear", s).condition(t[:200], y[:200]) for s in solvers]
    members = [post._latent for post in posts]
    mixture = gm.Posterior(posts[0].prior, Mixture(members[0], members, np.full(2, 0.5)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gm.ModelWarning)  # two members are few
        assert_allclose(mixture.condition(t[200:], y[200:]).weights, 0.5, rtol=1e-10)


def test_planned_later_points_give_way_to_their_values(rng):
    t, y = np.arange(103.0), rng.standard_normal(103)
    gp = gm.GP(gm.Matern(3), 0.5, "constant", gm.StateSpace())
    ours, wanted = (
        each.condition(t[:100], y[:100]).condition(t[100:102]).condition(t[102:])
        for each in (gp, mirror_of(gp))
    )
    assert_forecasts_agree(ours, wanted, [102.5, 104])
    seen = (each.condition(t[100:101], y[100:101]) for each in (ours, wanted))
    assert_forecasts_agree(*seen, [102.5, 104])
