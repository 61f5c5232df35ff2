"""`predict_average` and `select_points`, against the whole covariance and repeated conditioning."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian._inference import designs, regions

RNG = np.random.default_rng(0)
X, Q = RNG.random((30, 2)), RNG.random((60, 2))
F = np.c_[np.sin(4 * X).sum(1), 50 * np.cos(3 * X).sum(1)]
Y = F + 0.1 * RNG.standard_normal(F.shape)
KERNEL = gm.Matern(0.4, nu=1.5)


def conditioned(y=Y[:, 0], X=X, kernel=KERNEL, noise=0.02, mean="linear", **options):
    return gm.GP(kernel, noise, mean, **options).condition(X, y)


def averaged():
    return gm.fit(X[:12], Y[:12, 0])


MODELS = {
    "prior": lambda: gm.GP(KERNEL, 0.1, 2.0),
    "dense": conditioned,
    "exact data": lambda: conditioned(F[:, 0], noise=0),
    "replicates": lambda: conditioned(np.tile(Y[:, 0], 20), np.tile(X, (20, 1))),
    "two targets": lambda: conditioned(Y, scales=[1, 900]),
    "Outputs": lambda: conditioned(Y, kernel=gm.Outputs([[1, 5], [5, 900]]) * KERNEL),
    "log": lambda: conditioned(np.exp(Y[:, 0]), transform="log"),
    "sqrt": lambda: conditioned(Y[:, 0] ** 2, transform="sqrt"),
    "Bernoulli": lambda: conditioned(Y[:, 0] > 1, noise=None, likelihood=gm.Bernoulli()),
    "Inducing": lambda: conditioned(solver=gm.Inducing(8)),
    "Vecchia": lambda: conditioned(solver=gm.Vecchia(5)),
    "Custom": lambda: conditioned(kernel=gm.Custom(lambda A, B: (1 + A @ B.T) ** 3)),
    "planned": lambda: conditioned().condition(Q[:3]),
    "averaged": averaged,
    "averaged and planned": lambda: averaged().condition(Q[:3]),
}


@pytest.mark.parametrize("name", MODELS)
def test_averages_are_those_of_the_whole_covariance(name, monkeypatch):
    monkeypatch.setattr(regions, "_BLOCK", 8)
    monkeypatch.setattr(regions, "_TILE", 16)
    post, rng = MODELS[name](), np.random.default_rng(1)
    groups = rng.permutation(np.repeat([7, 1, 2, 3, 4, 9], [35, 1, 3, 2, 14, 5]))
    weights = rng.random(len(Q)) * ((groups != 7) | (rng.random(len(Q)) < 0.9))
    A = (groups == np.unique(groups)[:, None]) * weights
    A /= A.sum(axis=1, keepdims=True)
    p = post.predict_average(Q, groups, weights)
    assert_allclose(p.mean, A @ post.predict_mean(Q))
    assert_allclose(p.var, np.einsum("gi,ij...,gj->g...", A, post.covariance(Q), A), rtol=1e-6)


@pytest.mark.parametrize("name", ["dense", "log", "averaged"])
def test_a_group_of_one_has_the_interval_of_its_query(name):
    post = MODELS[name]()
    ends = post.predict_average(Q[:5], np.arange(5)).interval(0.9)
    assert_allclose(ends, post.predict(Q[:5]).interval(0.9), rtol=1e-2 * (name != "dense") + 1e-9)


def test_the_mean_of_an_exponential_kernels_prior_has_its_closed_form_variance():
    p = gm.GP(gm.Matern(0.5, nu=0.5)).predict_average((np.arange(2000) + 0.5) / 2000)
    assert_allclose(p.var, [2 * 0.5 - 2 * 0.5**2 * -np.expm1(-2)], rtol=1e-6)


def test_an_average_takes_memory_linear_in_the_queries():
    post, queries = conditioned(), np.random.default_rng(0).random((5000, 2))
    tracemalloc.start()
    post.predict_average(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * len(queries)


def test_groups_may_be_text_and_come_in_sorted_order():
    post, names = conditioned(), pd.Series(["west", "east"] * 30, dtype="category")
    expected = [post.predict_average(Q[first::2]).mean.item() for first in (1, 0)]
    assert_allclose(post.predict_average(Q.tolist(), names, [2] * 60).mean, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Q[:0],), "empty"),
        ((Q, [1, 2]), "groups must have the shape"),
        ((Q, np.full(60, np.nan)), "groups"),
        ((Q, None, [1, 2]), "weights must have the shape"),
        ((Q[:2], None, [1, -1]), "negative"),
        ((Q[:2], ["a", "b"], [1, 0]), "zero in the group b"),
    ],
)
def test_bad_regions_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        conditioned().predict_average(*arguments)


@pytest.mark.parametrize("name", ["dense", "exact data", "two targets", "planned"])
def test_each_selected_point_lowers_the_summed_variance_most(name):
    post, candidates = MODELS[name](), Q[:25]
    total = post.predict(candidates).var.sum(axis=0)
    for chosen in post.select_points(candidates, 4):
        left = [np.sum(post.condition([q]).predict(candidates).var / total) for q in candidates]
        assert chosen == np.argmin(left)
        post = post.condition(candidates[[chosen]])


@pytest.mark.parametrize("name", MODELS)
def test_selected_points_are_distinct_and_beat_the_first_few(name):
    post = MODELS[name]()
    chosen = post.select_points(Q, 6)
    assert sorted(post.select_points(Q[:9], 9)) == list(range(9))
    ours, first = (post.condition(Q[rows]).predict(Q).var.sum() for rows in (chosen, slice(6)))
    assert ours < first


def test_points_that_are_known_exactly_are_selected_last():
    post = conditioned(F[:, 0], kernel=gm.RBF(0.3), noise=0)
    assert set(post.select_points(np.r_[X, Q[:5]], 5)) == set(range(30, 35))


def test_a_sample_stands_for_many_candidates(monkeypatch):
    post, candidates = conditioned(), np.random.default_rng(2).random((1000, 2))
    before = post.predict(candidates).var.sum()

    def gain():
        chosen = candidates[post.select_points(candidates, 10)]
        return before - post.condition(chosen).predict(candidates).var.sum()

    exact = gain()
    monkeypatch.setattr(designs, "_MOST_CANDIDATES", 250)
    assert gain() > 0.9 * exact


def test_more_points_than_candidates_are_refused():
    assert conditioned().select_points(Q, 0).shape == (0,)
    with pytest.raises(ValueError, match="only 60 candidates"):
        conditioned().select_points(Q, 61)
