"""Fits of correlated outputs, and the default model of a table with categories."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gramian as gm

with_gaps = pytest.mark.parametrize("gaps", [False, True], ids=["complete", "gaps"])
KERNEL = gm.Outputs() * gm.Matern(nu=2.5)


def outputs(gaps, n=40):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 6, n)
    F = np.c_[np.sin(2 * x), 5 - 2 * np.sin(2 * x) + 0.2 * np.cos(3 * x)]
    Y = F + [0.05, 0.2] * rng.standard_normal(F.shape)
    Y[gaps & (x > 3), 1] = np.nan
    return x, Y, F


@with_gaps
def test_a_fit_is_a_maximum_and_fills_gaps(gaps):
    x, Y, F = outputs(gaps)
    post = gm.GP(KERNEL).fit(x, Y)
    value, gradient = post.prior.log_likelihood_and_gradient(x, Y)
    assert_allclose([value, post.fit_report.value], post.log_evidence, atol=1e-4)
    assert np.abs(gradient).max() < 0.05
    assert_allclose(np.sqrt(post.prior.noise), [0.05, 0.2], rtol=0.5)
    assert np.abs(post.predict_mean(x) - F).max() < 0.5
    assert 0 < post.fit_report.stderr["noise[1]"] < post.prior.noise[1]
    assert "noise[1]" in repr(post)


@with_gaps
def test_no_outputs_unit_matters(gaps):
    (x, Y, _), units = outputs(gaps), np.array([1e-7, 3e5])
    kernel = KERNEL + gm.Outputs(rank=1) * gm.RBF(gm.Fixed(0.7)) if gaps else KERNEL
    one, other = (gm.GP(kernel).fit(x, each).predict(x + 0.07) for each in (Y, Y * units))
    assert_allclose(other.mean / units, one.mean, atol=1e-3)
    assert_allclose(other.std / units, one.std, rtol=1e-2)


def test_held_and_bounded_values_are_in_the_outputs_units():
    (x, Y, _), B = outputs(True), np.array([[1.0, -190], [-190, 4e4]])
    noise = [gm.Fixed(0.003), gm.Param(2000, bounds=(1000, 3000))]
    prior = gm.GP(gm.Outputs(gm.Fixed(B)) * gm.RBF(), noise).fit(x, Y * [1, 100]).prior
    assert prior.noise == (0.003, pytest.approx(1000))
    assert prior.kernel.parts[1] == gm.Outputs(gm.Fixed(B))


@pytest.mark.parametrize("objective", ["ml", "reml"])
def test_rotated_and_stacked_outputs_have_one_objective(objective, rng):
    """A known variance, however small, keeps the outputs from being rotated."""
    (x, Y, _), found = outputs(False, 15), []
    gp = gm.GP(KERNEL, [0.01, 0.05], "linear").condition(x, Y).prior
    theta = gp.theta + rng.normal(0, 0.3, len(gp.theta))
    for y_var in None, 1e-30:
        density = gp.log_posterior(x, Y, y_var=y_var, objective=objective)
        fit = gm.GP(KERNEL, mean="linear").fit(x, Y, objective, y_var=y_var)
        found.append((np.hstack(density.value_and_gradient(theta)), fit.fit_report.value))
    assert_allclose(found[0][0], found[1][0], rtol=1e-8, atol=1e-9)
    assert_allclose(found[0][1], found[1][1], atol=1e-3)


@pytest.mark.parametrize("solver", [gm.Vecchia(15), gm.Inducing(40)], ids=repr)
def test_approximate_solvers_fit_outputs(solver):
    x, Y, F = outputs(True)
    assert np.abs(gm.GP(KERNEL, solver=solver).fit(x, Y).predict_mean(x) - F).max() < 0.5


def test_averaged_outputs(tmp_path):
    x, Y, _ = outputs(True, 16)
    post = gm.fit(x, Y, kernel=KERNEL)
    assert len(post.members) > 1
    gm.save(post, tmp_path / "model.npz")
    C = gm.load(tmp_path / "model.npz").covariance(x, cross=True)
    assert_allclose(np.einsum("itit->it", C), post.predict(x).var, rtol=1e-6)


def kernels(post):
    return [leaf for leaf in post.prior.kernel.leaves() if isinstance(leaf, gm.Categorical)]


def test_a_rare_level_borrows_from_the_others(rng):
    site = ["north"] * 30 + ["south"] * 30 + ["island"] * 4
    frame = pd.DataFrame({"x": rng.uniform(0, 6, 64), "site": site})
    y = frame.site.map({"north": 1, "south": 0.8, "island": -1}) * np.sin(2 * frame.x)
    post = gm.fit(frame, y + 0.02 * rng.standard_normal(64))
    p = post.predict(frame.assign(site="island"))
    assert np.std(p.mean + np.sin(2 * frame.x)) < 0.2
    assert np.mean(np.abs(p.mean + np.sin(2 * frame.x)) < 2 * p.std) > 0.8


@pytest.mark.parametrize("held", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_table_as_it_comes(held, rng):
    shop = rng.integers(30, size=150)
    frame = pd.DataFrame({"x": rng.random(150), "open": rng.random(150) < 0.5})
    frame["shop"] = pd.Categorical([f"shop {i}" for i in shop])
    truth = frame.x + frame.open + rng.standard_normal(30)[shop]
    post = gm.fit(held(frame), truth + 0.05 * rng.standard_normal(150), average=False)
    assert [leaf.dims for leaf in kernels(post)] == [(2,), (2,)]  # a factor, and the offsets
    assert np.std(post.loo().mean - truth) < 0.3


def test_an_identifier_is_left_out(rng, tmp_path):
    frame = pd.DataFrame({"x": rng.random(40), "serial": [f"no. {i}" for i in range(40)]})
    y = np.sin(5 * frame.x[:30]) + 0.1 * rng.standard_normal(30)
    with pytest.warns(gm.ModelWarning, match=r"column 'serial' .* identifier"):
        post = gm.fit(frame[:30], y)
    gm.save(post, tmp_path / "model.npz")
    queries = frame[30:].assign(serial=[None, *frame.serial[31:]])
    expected = gm.fit(frame[["x"]][:30], y).predict(queries[["x"]])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for model in post, gm.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(post)):
            assert (abs(model.predict_mean(queries) - expected.mean) < 0.5 * expected.std).all()


def test_a_table_of_identifiers_alone_is_refused(rng):
    with pytest.raises(ValueError, match=r"column 'serial' .* identifier"):
        gm.fit(pd.DataFrame({"serial": [f"no. {i}" for i in range(30)]}), rng.random(30))


def test_two_levels_leave_a_third_uncertain_but_on_the_scale_of_y():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"x": rng.uniform(0, 3, 30), "batch": ["a", "b"] * 15})
        y = np.cos(2 * frame.x) + 0.4 * (frame.batch == "b") + 0.05 * rng.standard_normal(30)
        with pytest.warns(gm.ModelWarning, match="new level"):
            p = gm.fit(frame, y).predict(pd.DataFrame({"x": [1.0], "batch": ["c"]}))
        assert 0.05 < p.std[0] < 3 * np.ptp(y)


def test_a_power_law_is_found_in_columns_that_are_not_skewed(rng):
    def deflection(X):
        return X[:, 0] * X[:, 1] ** 3 / (X[:, 2] * X[:, 3] ** 4)

    X, Q = rng.uniform([100, 1, 50, 2], [900, 4, 210, 5], (2, 20, 4))
    post = gm.fit(X, deflection(X))
    assert "on logged columns, for log(y)" in str(post)
    assert_allclose(post.predict_mean(Q), deflection(Q), 0.03)


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_obey_an_exact_rule_do_not_hide_the_noise_of_the_others(seed):
    rng = np.random.default_rng(seed)
    is_immune = rng.random(600) < 0.8
    y = 1.0 * (~is_immune & (rng.random(600) < 0.35))
    X = np.c_[is_immune, rng.integers(0, 30, (600, 4))]
    errors = gm.fit(X[:300], y[:300]).predict_mean(X[300:]) - y[300:]
    assert np.sqrt(np.mean(errors**2)) < 1.3 * y[300:].std()


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_column_that_is_mostly_zeros_and_gaps(rng):
    x, rare = rng.random((2, 1000))
    rare = np.select([rare < 0.5, rare < 0.95], [0, np.nan], rng.uniform(1, 2, 1000))
    y = np.sin(6 * x) + np.nan_to_num(rare) + 0.1 * rng.standard_normal(1000)
    post = gm.fit(np.c_[x, rare], y)
    assert_allclose(post.predict_mean([[0.25, 0], [0.25, 1.5]]), [1, 2.5], atol=0.15)
