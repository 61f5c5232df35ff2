"""Merged replicates against the mirror, which merges nothing. See also test_solvers.py."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from catalogue import squared_exponential
from gramian._isa import core
from gramian._solvers.replicates import Merged
from internals import chosen_solver, regress, regression_of

KERNEL = 1.5 * gm.Matern([0.4, 0.7]) + 0.2 * gm.Linear()
MIRROR = gm.reference.Textbook()


def replicated(rng, sites=30, n=280):
    X = rng.random((sites, 2))[rng.integers(sites, size=n)]
    return X, np.sin(4 * X[:, 0]) + X[:, 1] + 0.3 * rng.standard_normal(n), rng.random((6, 2))


def answers(post, Q):
    p, loo = post.predict(Q), post.loo()
    return post.log_evidence, p.mean, p.var, loo.mean, loo.var, post.alpha, post.explain(Q).weights


def assert_agree(found, wanted, tolerance=1e-9):
    for a, b in zip(found, wanted, strict=True):
        assert_allclose(a, b, rtol=tolerance, atol=tolerance)


@given(st.lists(st.tuples(*[st.sampled_from([0.0, -0.0, 1.0, 1 + 2e-16, -1e300])] * 2)))
def test_sites_are_numbered_as_they_first_appear(rows):
    site, first = core.number_sites(np.array(rows).reshape(-1, 2))
    distinct = list(dict.fromkeys(rows))
    assert site.tolist() == [distinct.index(row) for row in rows]
    assert first.tolist() == [rows.index(row) for row in distinct]


@pytest.mark.parametrize("n", [300, 5000, 200_000])
def test_the_sample_sees_repeats_in_any_arrangement(rng, n):
    X = np.sort(rng.random((n, 2)), axis=0)
    rows = np.r_[:n, : n // 3]
    assert not core.sample_has_repeats(X)
    assert not core.sample_has_repeats(rng.permutation(X))
    for order in rows, np.sort(rows), rng.permutation(rows):
        assert core.sample_has_repeats(X[order])


@pytest.mark.parametrize("solver", [None, gm.Dense(), gm.Vecchia(40)], ids=repr)
@pytest.mark.parametrize("known", ["none", "varied", "one exact at each site"])
def test_merged_rows_give_the_answers_of_all_the_rows(rng, solver, known):
    X, y, Q = replicated(rng)
    noise, y_var = 0.1, None if known == "none" else 10 ** rng.uniform(-2, 3, len(y))
    if known.startswith("one"):
        noise, y_var[np.unique(X, axis=0, return_index=True)[1]] = 0, 0
    ours, mirror = (gm.GP(KERNEL, noise, "linear", s) for s in (solver, MIRROR))
    post = ours.condition(X, y, y_var=y_var)
    assert isinstance(chosen_solver(post), Merged)
    assert_agree(answers(post, Q), answers(mirror.condition(X, y, y_var=y_var), Q), 1e-7)
    assert_agree(
        *(gp.log_likelihood_and_gradient(X, y, y_var=y_var) for gp in (ours, mirror)), 1e-7
    )
    assert_array_equal(pickle.loads(pickle.dumps(post)).predict_mean(Q), post.predict_mean(Q))


@pytest.mark.parametrize(("solver", "jitter"), [(gm.Dense(), 1e-3), (gm.Inducing(30), 0)], ids=repr)
def test_gradients_with_jitter_and_known_noise(rng, solver, jitter):
    (X, y, _), y_var = replicated(rng), 0.2 * rng.random(280)
    found, wanted = (
        regress(gm.GP(KERNEL, 0.1, "linear", s), X, y, jitter, y_var)
        for s in (Merged(solver), solver)
    )
    assert_allclose(found.log_likelihood(), wanted.log_likelihood(), rtol=1e-7)
    assert_allclose(found.gradient(None, True), wanted.gradient(None, True), atol=1e-7)
    by_noise = (each.factor.gradient(each.residual, 1, True)[1] for each in (found, wanted))
    assert_allclose(*by_noise, rtol=1e-4, atol=1e-5)


def test_the_information_of_equal_replication_is_the_dense_one(rng):
    X, y = rng.random((20, 2)).repeat(4, axis=0), rng.standard_normal(80)
    each = (
        regress(gm.GP(KERNEL, 0.1, "linear", s), X, y) for s in (Merged(gm.Dense()), gm.Dense())
    )
    assert_allclose(*(regression.information(np.ones(1)) for regression in each), atol=1e-9)


def test_exact_repeats_take_the_jitter_that_all_the_rows_would(rng):
    X, _, Q = replicated(rng)
    X[::7], y = 0, np.where(np.arange(280) % 7, X[:, 0] * np.sin(X[:, 1]), 0)
    kernel = gm.Linear() * gm.Matern(0.3, nu=0.5)  # the origin has no variance
    ours, mirror = (gm.GP(kernel, solver=s).condition(X, y) for s in (None, MIRROR))
    assert ours.jitter == mirror.jitter == 1e-12
    assert_allclose(ours.log_evidence, mirror.log_evidence, rtol=1e-4)
    assert_allclose(ours.predict_mean(Q), mirror.predict_mean(Q), atol=1e-9)
    assert_allclose(ours.predict_mean(X), y, atol=1e-10)


@pytest.mark.parametrize("solver", [None, gm.Vecchia(60)], ids=repr)
def test_updates_at_old_and_new_sites(rng, solver):
    (X, y, Q), fresh = replicated(rng), rng.random((4, 2))
    ours, mirror = (
        gm.GP(KERNEL, 0.1, "constant", s).condition(X[:5], y[:5]) for s in (solver, MIRROR)
    )
    for points in X, fresh[[0, 1, 1]], X[:1], np.vstack([fresh, X[:2]]):
        values = rng.standard_normal(len(points))
        assert_allclose(*(post.log_likelihood(points, values) for post in (ours, mirror)))
        ours, mirror = (post.condition(points, values) for post in (ours, mirror))
        assert isinstance(chosen_solver(ours), Merged)
        assert_agree(answers(ours, Q), answers(mirror, Q))
    planned = [post.condition(np.vstack([X[:3], Q])) for post in (ours, mirror)]
    assert_allclose(*(post.covariance(Q) for post in planned), atol=1e-10)


def test_repeated_planned_points_need_no_data():
    gp, Q = gm.GP(KERNEL, 0.1, solver=gm.Vecchia()), np.ones((4, 2))
    prior = gm.reference.gram(KERNEL, Q[:1]).item()
    assert_allclose(gp.condition(Q).predict(Q).var, 1 / (1 / prior + 4 / 0.1))


def test_an_update_that_first_needs_jitter_puts_it_on_every_row(rng):
    X, y, Q = replicated(rng)
    y_var, more = np.full(280, 0.1), np.tile(Q[:1], (2, 1))
    ours, mirror = (
        gm.GP(KERNEL, solver=s).condition(X, y, y_var=y_var).condition(more, [1, 1])
        for s in (None, MIRROR)
    )
    assert ours.jitter == mirror.jitter > 0
    assert_allclose(ours.predict_mean(Q), mirror.predict_mean(Q), atol=1e-9)


def test_a_custom_kernel_is_fitted_on_the_sites(rng):
    X, y, Q = replicated(rng)
    kernel = 2 * gm.Custom(squared_exponential)
    ours, mirror = (gm.GP(kernel, solver=s).fit(X, y) for s in (None, MIRROR))
    assert_allclose(ours.log_evidence, mirror.log_evidence, atol=1e-3)
    assert_allclose(ours.predict_mean(Q), mirror.predict_mean(Q), atol=1e-3)


def test_memory_is_judged_by_the_sites(rng):
    sites, y = rng.random((20, 2)), rng.standard_normal((20, 15_000))
    many = gm.GP(KERNEL, 0.1, solver=gm.Dense()).condition(sites.repeat(15_000, axis=0), y.ravel())
    few = gm.reference.GP(KERNEL, 0.1 / 15_000).condition(sites, y.mean(axis=1))
    assert_allclose(many.covariance(sites + 0.1), few.covariance(sites + 0.1), atol=1e-10)
    assert_allclose(many.predict_mean(sites + 0.1), few.predict_mean(sites + 0.1), atol=1e-10)


def test_repeats_do_not_crowd_out_vecchias_neighbours(rng):
    sites, y, Q = rng.random((200, 2)), rng.standard_normal((200, 8)), rng.random((9, 2))
    many = gm.GP(KERNEL, 0.8, solver=gm.Vecchia(5, breaks=[800]))
    few = gm.GP(KERNEL, 0.1, solver=gm.Vecchia(5, breaks=[100]))
    many, few = many.condition(sites.repeat(8, axis=0), y.ravel()), few.condition(sites, y.mean(1))
    assert_allclose(many.covariance(Q), few.covariance(Q), atol=1e-12)
    assert_allclose(many.alpha.reshape(200, 8).sum(axis=1), few.alpha, atol=1e-10)
    assert_allclose(many.sample(sites, rng=0), few.sample(sites, rng=0), atol=1e-7)


def test_a_model_that_was_stored_unmerged_stays_so(rng):
    X, y, Q = replicated(rng)
    gp = gm.GP(KERNEL, 0.1, solver=gm.Vecchia(2, weights=[1, 1]))
    restore, (description, _) = gp.condition(X, y).__reduce__()
    description["solvers"] = [description["solvers"][0]["solver"]]
    old = restore(description, 1)
    near = np.argsort(np.linalg.norm(X - Q[0], axis=1), kind="stable")
    assert np.count_nonzero(old.explain(Q).weights[0]) == 4
    assert old.explain(Q).weights[0, near[0]] > 0
    assert len(regression_of(old.condition(X[:1], y[:1])).factor.conditioning.tree.places()) == 281
