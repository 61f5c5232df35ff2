"""Categorical: its conformance, and the columns that it reads."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm

B = np.array([[2.0, -0.9, 0.3], [-0.9, 1.0, 0.2], [0.3, 0.2, 0.5]])
LINE = gm.Matern(0.4, dims=0)
TABLES = {
    "full": gm.Categorical(1, B) * LINE,
    "low rank": 1.5 * gm.Categorical(1, rank=2, levels=[2, 0, 1]) * LINE,
    "singular": gm.Categorical(1, np.outer([1, -2, 0], [1, -2, 0]), rank=1) + LINE,
    "held": gm.Categorical(1, gm.Fixed(B)) ** 2 * LINE,
    "exchangeable": 2 * gm.Categorical(1, 0.3) * LINE + gm.Categorical(1, 0),
}
each_table = pytest.mark.parametrize("kernel", TABLES.values(), ids=TABLES)
SITES = ["north", "south", "island"]


@pytest.fixture
def X(rng):
    return np.c_[rng.random(71), rng.integers(3, size=71)]


@pytest.fixture
def frame(X):
    return pd.DataFrame({"x": X[:, 0], "site": np.take(SITES, X[:, 1].astype(int))})


def by_site(**arguments):
    return gm.Categorical("site", **arguments) * gm.Matern(0.4, dims="x")


def test_a_grid_gives_the_kronecker_product(rng):
    x = rng.random(9)
    grid = np.c_[x.repeat(3), np.tile(range(3), 9)]
    assert_allclose(gm.gram(TABLES["full"], grid), np.kron(gm.gram(LINE, x), B), atol=1e-14)
    assert_allclose(gm.gram(gm.Categorical(0, 0.3), [5, 7, 5])[0], [1, 0.3, 1])


@each_table
def test_the_mirror_and_its_gradients(kernel, X, rng):
    K, y = gm.reference.gram(kernel, X), rng.standard_normal(71)
    assert_allclose(gm.gram(kernel, X), K, atol=1e-13)
    assert_array_equal(gm.gram(kernel, X), gm.gram(kernel, X).T)
    ours, mirror = gm.GP(kernel, 0.1), gm.reference.GP(kernel, 0.1)
    value, gradient = mirror.log_likelihood_and_gradient(X, y)
    for solver in gm.Dense(), gm.Vecchia(70), gm.Inducing(X):
        found = gm.GP(kernel, 0.1, solver=solver).log_likelihood_and_gradient(X, y)
        assert_allclose(found[0], value, rtol=1e-7)
        assert_allclose(found[1], gradient, atol=1e-5 * np.abs(gradient).max())
    slopes = [gp.condition(X, y).predict_gradient(X[:9] * [0.99, 1]) for gp in (ours, mirror)]
    assert_allclose(slopes[0].d_mean, slopes[1].d_mean, atol=1e-9)


@each_table
def test_it_is_a_value_before_and_after_it_moves(kernel, X):
    gp = gm.GP(kernel)
    for each in kernel, gp.with_theta(gp.theta - 0.7).kernel:
        assert eval(repr(each), vars(gm)) == each
        copy = pickle.loads(pickle.dumps(each))
        assert (copy, hash(copy)) == (each, hash(each))
        assert_array_equal(gm.GP(copy).theta, gm.GP(each).theta)
        assert_array_equal(gm.gram(copy, X), gm.gram(each, X))


@pytest.mark.parametrize(
    "held",
    [
        lambda f: f,
        lambda f: f.astype({"site": pd.CategoricalDtype([*SITES, "unused"])}),
        lambda f: pl.DataFrame(f.to_dict("list")),
        lambda f: pl.DataFrame(f.to_dict("list")).cast({"site": pl.Enum(SITES)}),
        lambda f: pa.table(f.astype({"site": "category"})),
        lambda f: pa.record_batch(f.to_dict("list")),
        lambda f: f.to_numpy(),
        lambda f: f.to_numpy().tolist(),
    ],
)
def test_texts_in_any_holder(held, X, frame):
    y, kernel = np.sin(5 * X[:, 0]), gm.Categorical(1, B, levels=SITES) * LINE
    found = gm.GP(kernel, 0.1).condition(held(frame), y).predict_mean(held(frame[5:7]))
    assert_allclose(found, gm.GP(TABLES["full"], 0.1).condition(X, y).predict_mean(X[5:7]))


def test_a_prior_keeps_its_levels_on_other_data(X, frame):
    y, own = np.sin(5 * X[:, 0]) * (X[:, 1] - 0.7), X[:, 1] < 2
    prior = gm.GP(by_site(), 0.1).fit(frame, y).prior
    table = next(leaf for leaf in prior.kernel.leaves() if isinstance(leaf, gm.Categorical))
    assert table.levels == ("island", "north", "south")
    K = gm.gram(prior.kernel, frame)
    weights = np.linalg.solve(K[own][:, own] + 0.1 * np.eye(own.sum()), y[own])
    post = gm.GP(prior.kernel, 0.1).condition(frame[own], y[own])
    assert_allclose(post.predict_mean(frame), K[:, own] @ weights, atol=1e-9)


@pytest.mark.parametrize("covariance", [B, 0.3], ids=["full", "exchangeable"])
def test_whole_functions_have_the_posteriors_moments(covariance, X, frame):
    post = gm.GP(by_site(covariance=covariance), 0.1, "constant").condition(frame[:9], X[:9, 0])
    functions, Q = post.sample_functions(2000, rng=0, waves=128), frame[9:15]
    draws, C = functions(Q), post.covariance(Q)
    assert_allclose(draws.mean(axis=0), post.predict_mean(Q), atol=0.1 * C.max() ** 0.5)
    assert_allclose(np.cov(draws.T), C, atol=0.12 * C.max())
    slopes = (pickle.loads(pickle.dumps(functions))(Q.assign(x=Q.x + 1e-8)) - draws) / 1e-8
    assert_allclose(functions.gradient(Q)[..., 0], slopes, atol=1e-2)


@pytest.mark.parametrize("covariance", [B + 0.5, B, 0.3], ids=["alike", "opposed", "exchangeable"])
def test_a_new_level_has_the_mean_covariance(covariance, frame):
    kernel, new = gm.Categorical(0, covariance), ["moon", "mars", "moon"]
    post = gm.GP(kernel, 1e30).condition(frame[["site"]], frame.x)
    with pytest.warns(gm.ModelWarning, match="levels 'mars', 'moon' in column 'site'"):
        K = post.covariance(pd.DataFrame({"site": SITES + new}))
    variance, between = K[:3, :3].trace() / 3, max(K[np.triu_indices(3, 1)].mean(), 0)
    assert_allclose(K[3:, 3:], np.where(np.equal.outer(new, new), variance, between), atol=1e-12)
    assert_allclose(K[3:, :3].mean(axis=1), between, atol=1e-12)
    # A table that holds the new levels gives them rows, with the same covariances.
    for gram in gm.gram, gm.reference.gram:
        assert_allclose(gram(post.prior.kernel, SITES + new), K, atol=1e-12)
    with pytest.warns(gm.ModelWarning):
        assert_allclose(gm.reference.gram(kernel, SITES, SITES + new), K[:3], atol=1e-12)
    with pytest.warns(gm.ModelWarning):
        assert_allclose(post.sample_functions(4000, rng=0)(["moon"]).var(), variance, rtol=0.1)


def test_a_new_level_learns_from_later_data(frame, tmp_path):
    post, moon = gm.GP(by_site(), 0.01).condition(frame, frame.x), frame[:9].assign(site="moon")
    with pytest.warns(gm.ModelWarning, match="moon"):
        later = post.condition(moon, -moon.x)
    expected = post.prior.condition(pd.concat([frame, moon]), np.r_[frame.x, -moon.x]).predict(moon)
    assert_allclose(later.predict(moon).var, expected.var, rtol=1e-6)
    gm.save(later, tmp_path / "model.npz")
    with pytest.warns(gm.ModelWarning):
        assert_allclose(
            gm.load(tmp_path / "model.npz").predict_mean(moon), expected.mean, rtol=1e-6
        )


def test_intervals_are_levels(X):
    table = pd.DataFrame({"band": pd.cut(X[:, 1], 3)})
    assert_array_equal(gm.gram(gm.Categorical(0, 0), table), X[:, 1, None] == X[:, 1])


def test_what_is_refused_by_name(X, frame, tmp_path):
    gm.save(gm.GP(by_site(levels=SITES), 0.1).condition(frame, X[:, 0]), tmp_path / "model.npz")
    post = gm.load(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="level 'moon' in column 'site'"):
        post.predict(frame.assign(site="moon"))
    with pytest.raises(ValueError, match=r"level 0\.5 in column 1"):
        gm.GP(TABLES["low rank"], 0.1).condition(X, X[:, 0]).predict(np.array([[0.5, 0.5]]))
    with pytest.raises(TypeError, match="numbers in column 'site'"):
        post.predict(X)
    with pytest.raises(ValueError, match=r"missing value .* 'site'"):
        post.predict(frame.assign(site=frame.site.where(frame.x > 0.5)))
    with pytest.raises(ValueError, match=r"missing value at index \(0, 1\)"):
        post.predict(frame.assign(site=frame.site.where(frame.index > 0)))
    for gp in (
        gm.GP(gm.Categorical("site") * gm.RBF()),
        gm.GP(gm.RBF()),
        gm.GP(by_site(), 1, "linear"),
    ):
        with pytest.raises(TypeError, match="column 'site'"):
            gp.condition(frame, X[:, 0])
    with pytest.raises(ValueError, match="levels="):
        gm.gram(by_site(covariance=np.eye(2)), frame)
    with pytest.raises(ValueError, match="rank="):
        gm.gram(gm.Categorical(0), np.arange(100))
    with pytest.raises(ValueError, match="semidefinite"):
        gm.Categorical(0, [[1, 2], [2, 1]])
    with pytest.raises(ValueError, match="rank of 3"):
        gm.Categorical(0, B, rank=2)


def test_booleans_and_numeric_categories_stay_numbers_under_other_kernels(X):
    numbers = np.c_[X[:, 0] > 0.5, 10 * X[:, 1]]
    table = pd.DataFrame(numbers).astype({0: bool, 1: "category"})
    assert_array_equal(gm.gram(gm.RBF(7), table), gm.gram(gm.RBF(7), numbers))
    post = gm.GP(gm.Categorical(0) * gm.RBF(7, dims=1), 0.1).condition(table, X[:, 0])
    assert np.isfinite(post.predict_mean([[True, 3.3]])).all()


def test_whole_functions_of_many_categories(rng):
    """Multiplied out, this kernel would have a billion terms."""
    X = rng.integers(0, 30, (90, 6)).astype(float)
    X[1:4] = np.where(np.tri(3, 6, 1), X[0], X[1:4])
    kernel = gm.Product([gm.Categorical(j, 0.5 + j / 12) for j in range(6)])
    post = gm.GP(kernel, 1e6).condition(X, np.zeros(90))
    draws = post.sample_functions(2000, rng=0, waves=64)(X[:4])
    assert_allclose(np.cov(draws.T), gm.gram(kernel, X[:4]), atol=0.1)
