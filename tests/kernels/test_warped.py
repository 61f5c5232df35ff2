"""Warped: gaps and long tails in the columns of a table."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gramian as gm

INNER = 2 * gm.Matern([0.4, 0.9, 1.5], nu=2.5) + 0.5 * gm.RBF(0.6, dims=1)
MAP = {"fills": [0.5, 1], "spreads": [0.3, 0.6], "origins": [0, 0.1], "widths": [np.inf, 0.5]}
KERNEL = 1.3 * gm.Warped(INNER, [0, 2], marked=[1], **MAP) * gm.Categorical(1, 0.4)


@pytest.fixture
def X(rng):
    points = np.c_[rng.random(45), rng.integers(2, size=45), rng.lognormal(size=45)]
    points[::4, 2] = points[1::7, 0] = np.nan
    points[8] = points[4]
    return points


def test_the_formula(X):
    is_gap = np.isnan(X[:, [0, 2]])
    filled = np.where(is_gap, MAP["fills"], X[:, [0, 2]])
    Z = np.c_[filled[:, 0], 0.5 * np.arcsinh((filled[:, 1] - 0.1) / 0.5), is_gap[:, 1]]
    moved = Z + np.c_[is_gap * MAP["spreads"], np.zeros(45)]
    errors = np.diag(2 * (2.5 - gm.gram(INNER, Z, moved).diagonal()))
    errors[4, 8] = errors[8, 4] = errors[4, 4]
    expected = 1.3 * (gm.gram(INNER, Z) + errors) * gm.gram(gm.Categorical(0, 0.4), X[:, 1])
    assert_allclose(gm.gram(KERNEL, X), expected, atol=1e-13)
    assert_allclose(gm.reference.gram(KERNEL, X), expected, atol=1e-13)


@pytest.mark.parametrize("solver", [gm.Dense(), gm.Vecchia(44), gm.Inducing(45)], ids=repr)
def test_gradients(solver, X, rng):
    y, Q = rng.standard_normal(45), X[:9] * [0.9, 1, 1.1]
    ours, mirror = gm.GP(KERNEL, 0.1, solver=solver), gm.reference.GP(KERNEL, 0.1)
    value, gradient = ours.log_likelihood_and_gradient(X, y)
    expected = mirror.log_likelihood_and_gradient(X, y)
    assert_allclose(np.r_[value, gradient], np.hstack(expected), rtol=1e-5, atol=1e-5)
    post, step = ours.condition(X, y), np.array([0, 0, 1e-6])
    slopes = (post.predict_mean(Q + step) - post.predict_mean(Q - step)) / 2e-6
    assert_allclose(post.predict_gradient(Q).d_mean[:, 2], slopes, atol=1e-5)


@pytest.mark.parametrize("solver", [gm.Dense(), gm.Vecchia(44)], ids=repr)
def test_functions_have_the_errors_of_gaps(solver, X, rng):
    post = gm.GP(KERNEL, 0.01, solver=solver).condition(X, rng.standard_normal(45))
    Q = np.vstack([X[:9] * [0.9, 1, 1.1], X[:2]])
    functions, C = post.sample_functions(4000, 0), post.covariance(Q)
    scale = np.sqrt(np.outer(C.diagonal(), C.diagonal()))
    assert_allclose(np.cov(functions(Q).T) / scale, C / scale, atol=0.1)
    assert_allclose(
        pickle.loads(pickle.dumps(functions))(Q[::-1])[:, ::-1], functions(Q), atol=1e-9
    )


def test_many_draws_under_vecchia_have_the_errors_of_gaps(rng):
    kernel = gm.Warped(gm.Matern(0.5), fills=[0.5, 0.5], spreads=[0.5, 0.5])
    Q = rng.random((1500, 2))
    Q[::3, 0] = np.nan
    Q[3] = Q[0]
    gp = gm.GP(kernel, solver=gm.Vecchia())
    draws = gp.sample(Q, 300, 0)
    assert_allclose(draws[:, ::3].var(), gp.predict(Q[::3]).var.mean(), rtol=0.1)
    assert_allclose(draws[:, 0], draws[:, 3])


def test_it_is_a_value_and_survives_a_file(X, tmp_path):
    assert eval(repr(KERNEL), vars(gm)) == KERNEL == pickle.loads(pickle.dumps(KERNEL))
    post = gm.GP(KERNEL, 0.1, "constant").condition(X, np.arange(45.0))
    gm.save(post, tmp_path / "model.npz")
    Q = X[::-1] * [1, 1, 0.9]
    assert_allclose(gm.load(tmp_path / "model.npz").predict(Q).var, post.predict(Q).var)


@pytest.mark.parametrize(
    "held", [pd.DataFrame, lambda c: pd.DataFrame(c).convert_dtypes(), pl.DataFrame, pa.table]
)
def test_gaps_in_any_holder(held):
    kernel = gm.Warped(gm.RBF(), "x", fills=[1], spreads=[1]) * gm.Categorical("k", 0.3, gaps=True)
    table = held({"x": [0.5, None, 2.0], "k": ["a", "b", None]})
    numbers = pd.DataFrame({"x": [0.5, np.nan, 2.0], "k": [0, 1, np.nan]})
    assert_allclose(gm.gram(kernel, table), gm.gram(kernel, numbers))
    post = gm.GP(kernel, 0.1).condition(table, [1, 2, 3])
    expected = gm.GP(kernel, 0.1).condition(numbers, [1, 2, 3]).predict_mean([[np.nan] * 2])
    assert_allclose(post.predict_mean(held({"x": [None], "k": [None]})), expected)


def test_a_first_gap_widens_the_interval_by_the_columns_effect(rng):
    X = rng.random((60, 2))
    kernel = gm.Warped(gm.Matern([1, 1], nu=2.5), fills=[0.5, 0.5], spreads=X.std(axis=0))
    post = gm.GP(kernel).fit(X, 3 * X[:, 0] + 0.01 * rng.standard_normal(60))
    with pytest.warns(gm.ModelWarning, match="gap in column 0, .* gap in column 1"):
        deviations = post.predict([[np.nan, 0.3], [0.3, np.nan]]).std
    assert 0.5 < deviations[0] / np.std(3 * X[:, 0]) < 2
    assert deviations[1] < 0.05


def test_gaps_are_refused_where_any_part_of_the_model_would_misread_them(X):
    for gp in gm.GP(KERNEL * gm.RBF(dims=2)), gm.GP(KERNEL, 0.1, "linear"):
        with pytest.raises(ValueError, match=r"NaN at index \(0, 2\)"):
            gp.condition(X, np.zeros(45))
    with pytest.raises(ValueError, match="infinity"):
        gm.gram(KERNEL, np.nan_to_num(X, nan=np.inf, posinf=np.inf))
