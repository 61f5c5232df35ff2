"""Correlated outputs, against the Kronecker formulas written out."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm

B = np.array([[2.0, -0.9, 0.3], [-0.9, 1.0, 0.2], [0.3, 0.2, 0.5]])
B2 = np.outer([1.0, 0.5, -1.0], [1.0, 0.5, -1.0])
NOISE = np.array([0.1, 0.3, 0.05])
ROUGH, SMOOTH = gm.Matern(0.4), gm.RBF(0.2)
KERNELS = {
    "one": (1.5 * gm.Outputs(B) * ROUGH, [(1.5 * B, ROUGH)]),
    "singular": (ROUGH * gm.Outputs(B2, rank=1), [(B2, ROUGH)]),
    "sum": (gm.Outputs(B) * ROUGH + gm.Outputs(B2) * SMOOTH, [(B, ROUGH), (B2, SMOOTH)]),
    "shared": (gm.Outputs(B) * ROUGH + SMOOTH, [(B, ROUGH), (np.ones((3, 3)), SMOOTH)]),
}
each_kernel = pytest.mark.parametrize("name", KERNELS)
with_gaps = pytest.mark.parametrize("gaps", [False, True], ids=["complete", "gaps"])
Q = np.array([0.2, 0.55, 0.9, 1.1])


def data(gaps, n=14):
    rng = np.random.default_rng(0)
    x, Y = rng.random(n), rng.standard_normal((n, 3))
    if gaps:
        Y[:5, 0] = Y[3:6, 1] = Y[-2:, 2] = Y[4, 2] = np.nan
    return x, Y


def by_formula(name, x, Y, q, linear):
    """The evidence, and the mean (m, t) and covariance (m, t, m, t) of universal kriging."""

    def k(a, b):
        return sum(np.kron(gm.gram(own, a, b), table) for table, own in KERNELS[name][1])

    seen = np.isfinite(Y).ravel()
    K = (k(x, x) + np.diag(np.tile(NOISE, len(x))))[seen][:, seen]
    H, h = (np.kron(np.vander(a, 2 * linear), np.eye(3)) for a in (x, q))
    H, cross, y, P = H[seen], k(q, x)[:, seen], Y.ravel()[seen], np.linalg.inv(K)
    spread = np.linalg.inv(H.T @ P @ H)
    coef = spread @ H.T @ P @ y
    r, left = y - H @ coef, h - cross @ P @ H
    C = k(q, q) - cross @ P @ cross.T + left @ spread @ left.T
    evidence = -(r @ P @ r + np.linalg.slogdet(2 * np.pi * K)[1]) / 2
    return evidence, (h @ coef + cross @ P @ r).reshape(-1, 3), C.reshape(len(q), 3, len(q), 3)


@each_kernel
@with_gaps
@pytest.mark.parametrize("mean", [None, "linear"])
def test_the_formulas(name, gaps, mean):
    x, Y = data(gaps)
    post = gm.GP(KERNELS[name][0], NOISE, mean).condition(x, Y)
    evidence, m, C = by_formula(name, x, Y, Q, bool(mean))
    assert_allclose(post.log_evidence, evidence)
    assert_allclose(post.predict_mean(Q), m)
    assert_allclose(post.predict(Q, include_noise=True).var, np.einsum("itit->it", C) + NOISE)
    assert_allclose(post.covariance(Q), np.einsum("itjt->ijt", C), atol=1e-12)
    assert_allclose(post.covariance(Q, cross=True), C, atol=1e-12)
    assert_allclose(post.covariance(Q, Q[:2], cross=True), C[:, :, :2], atol=1e-12)
    assert_array_equal(post.y, Y)
    slopes, up, down = post.predict_gradient(Q), post.predict(Q + 1e-6), post.predict(Q - 1e-6)
    assert_allclose(slopes.d_mean[:, 0], (up.mean - down.mean) / 2e-6, atol=1e-6)
    assert_allclose(slopes.d_var[:, 0], (up.var - down.var) / 2e-6, atol=1e-6)
    if mean:
        far = post.predict([1e3])
        assert_allclose(far.mean[0], [1, 1e3] @ post.trend.coef)
        assert_allclose(far.var[0], 1e6 * post.trend.cov[1, 1], rtol=1e-2)

    loo = post.loo()
    for i, j in (0, 0), (7, 1):
        others = Y.copy()
        others[i, j] = np.nan
        _, m, C = by_formula(name, x, others, x[i : i + 1], bool(mean))
        assert_allclose([loo.mean[i, j], loo.var[i, j]], [m[0, j], C[0, j, 0, j] + NOISE[j]])


@each_kernel
@with_gaps
@pytest.mark.parametrize("noise", [NOISE, 0.2], ids=["each", "common"])
def test_the_gradient_is_the_mirrors_and_the_slope(name, gaps, noise):
    x, Y = data(gaps)
    gp = gm.GP(KERNELS[name][0], noise, "constant")
    gradient = gp.log_likelihood_and_gradient(x, Y)[1]
    mirror = gm.reference.GP(gp.kernel, noise, "constant").log_likelihood_and_gradient(x, Y)[1]
    assert_allclose(gradient, mirror, atol=1e-9)
    step = 1e-6 * np.random.default_rng(1).standard_normal(len(gradient))
    up, down = (gp.with_theta(gp.theta + each).log_likelihood(x, Y) for each in (step, -step))
    assert_allclose(gradient @ step, (up - down) / 2, rtol=1e-6)


@with_gaps
def test_every_solver_agrees_or_refuses(gaps):
    x, Y = data(gaps)
    dense = gm.GP(KERNELS["one"][0], NOISE, "constant", gm.Dense())
    on_a_line = gm.StateSpace(), gm.Hierarchical()
    for solver in gm.Vecchia(45), gm.Inducing(x), gm.Inducing(45), gm.LowRank(), *on_a_line:
        gp = gm.GP(dense.kernel, NOISE, "constant", solver)
        if gaps and solver in on_a_line:
            with pytest.raises(ValueError, match=f"{type(solver).__name__} .* without gaps"):
                gp.condition(x, Y)
            continue
        ours, theirs = (each.log_likelihood_and_gradient(x, Y) for each in (gp, dense))
        assert_allclose(np.r_[ours], np.r_[theirs], atol=1e-6)
        ours, theirs = (
            pickle.loads(pickle.dumps(e.condition(x, Y))).predict(Q) for e in (gp, dense)
        )
        assert_allclose([ours.mean, ours.var], [theirs.mean, theirs.var], atol=1e-6)


def test_complete_outputs_on_a_line_take_linear_memory():
    x = np.arange(40_000) / 100
    Y = np.sin(x)[:, None] * [1, -1, 0.5]
    post = gm.GP(KERNELS["one"][0], NOISE).condition(x, Y)
    assert_allclose(post.predict_mean([1.5])[0], Y[150], atol=0.05)


@with_gaps
def test_draws_have_the_joint_covariance(gaps):
    post = gm.GP(KERNELS["one"][0], NOISE, [1, 2, 3]).condition(*data(gaps))
    draws = post.sample(Q, 20_000, rng=0, include_noise=True)
    assert_allclose(draws.mean(axis=0), post.predict_mean(Q), atol=0.04)
    C = post.covariance(Q, include_noise=True, cross=True).reshape(12, 12)
    assert_allclose(np.cov(draws.reshape(-1, 12).T), C, atol=0.04 * C.max())


@with_gaps
def test_updates_planned_points_and_files(gaps, tmp_path):
    x, Y = (each[::-1] for each in data(gaps))
    Y[:2, 2] = 0.5  # so the gaps come only with the update
    gp = gm.GP(KERNELS["one"][0], NOISE, [1, 2, 3])
    first, whole = gp.condition(x[:7], Y[:7]), gp.condition(x, Y)
    assert_allclose(first.log_likelihood(x[7:], Y[7:]), whole.log_evidence - first.log_evidence)
    planned = first.condition(x[7:])
    assert_allclose(planned.predict_mean(Q), first.predict_mean(Q))
    assert_allclose(planned.predict(Q).var, gp.condition(x, np.ones((14, 3))).predict(Q).var)
    for post in planned, whole:
        gm.save(post, tmp_path / "model.npz")
        assert_allclose(gm.load(tmp_path / "model.npz").predict(Q).var, post.predict(Q).var, 1e-12)
    for post in first, planned:
        found = post.condition(x[7:], Y[7:]).predict(Q)
        assert_allclose([found.mean, found.var], [whole.predict_mean(Q), whole.predict(Q).var])


def test_known_variances_add_to_each_noise():
    x, Y = data(False)
    known = gm.GP(KERNELS["one"][0], 0.05).condition(x, Y, y_var=[NOISE - 0.05])
    assert_allclose(known.log_evidence, by_formula("one", x, Y, Q, False)[0])


def test_known_variances_may_have_the_same_gaps():
    x, Y = data(True)
    known = gm.GP(KERNELS["one"][0]).condition(x, Y, y_var=0 * Y + NOISE)
    assert_allclose(known.log_evidence, by_formula("one", x, Y, Q, False)[0])


def test_what_is_refused():
    x, Y = data(True)
    gp = gm.GP(KERNELS["one"][0], NOISE, "constant")
    for call, message in [
        (lambda: gm.GP(ROUGH, 0.1).condition(x, Y), "y holds NaN"),
        (lambda: gp.condition(x, Y * [1, 1, np.inf]), "y holds infinity"),
        (lambda: gp.condition(x, Y[:, :2]), "3 rows, but y has 2"),
        (lambda: gm.GP(gp.kernel, [1, 2]).condition(x, Y), "noise has 2 values"),
        (lambda: gp.condition(x, Y * [1, np.nan, 1]), "output 1 has no values"),
        (lambda: gm.GP(gm.Outputs() * ROUGH).predict(Q), "number of outputs is unknown"),
        (lambda: gp.fit(x[4:7], Y[4:7]), "output 1 has 1 value"),
        (lambda: gp.fit(x, Y * [1, 1, 0] + 3), "output 2 never departs"),
        (lambda: gm.GP(gp.kernel, scales=[1, 2, 3]), "leave out scales"),
        (lambda: gm.gram(gp.kernel, x), "columns of y"),
    ]:
        with pytest.raises((ValueError, NotImplementedError), match=message):
            call()
