"""Fits under each likelihood, judged on held-out data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import gramian as gm

rng = np.random.default_rng(0)
x, q = rng.uniform(0, 10, 300), np.linspace(0.5, 9.5, 100)
WILD = np.sin(x) + 0.1 * rng.standard_normal(300) + 8 * (np.arange(300) < 15)
CASES = {
    "bernoulli": (gm.Bernoulli(), rng.random(300) < ndtr(np.sin(x)), 0.3),
    "poisson": (gm.Poisson(), rng.poisson(np.exp(np.sin(x))), 0.2),
    "student": (gm.StudentT(), WILD, 0.04),
    "varying": (gm.Heteroscedastic(), np.sin(x) + rng.normal(0, 0.02 * np.exp(x / 3)), 0.08),
}


@pytest.mark.parametrize(("likelihood", "y", "error"), CASES.values(), ids=CASES)
def test_a_fit_finds_the_function_at_a_maximum_of_the_evidence(likelihood, y, error):
    post = gm.GP(gm.Matern(nu=2.5), likelihood=likelihood).fit(x, y)
    assert post.fit_report.converged
    assert np.sqrt(np.mean((post.predict_mean(q) - np.sin(q)) ** 2)) < error
    gp, value = post.prior, post.prior.log_likelihood(x, y)
    assert value == post.log_evidence
    assert_allclose(post.fit_report.value, value, atol=1e-3)
    steps = np.r_[np.eye(len(gp.theta)), -np.eye(len(gp.theta))] / 20
    assert max(gp.with_theta(gp.theta + step).log_likelihood(x, y) for step in steps) < value + 0.01


@pytest.mark.parametrize(("likelihood", "y", "error"), CASES.values(), ids=CASES)
def test_the_default_model_in_other_units(likelihood, y, error):
    unit = 1e6 if likelihood.uses_noise else 1
    post = gm.fit(1e-3 * x, y * unit, likelihood=likelihood)
    assert np.sqrt(np.mean((post.predict_mean(1e-3 * q) / unit - np.sin(q)) ** 2)) < error
    assert type(likelihood).__name__ in str(post)
    assert all(error > 0 for error in post.fit_report.stderr.values())


def test_outliers_get_no_weight():
    weights = gm.GP(gm.RBF(), likelihood=gm.StudentT(4)).fit(x, WILD).observation_weights
    assert weights[:15].max() < 0.01 < 0.2 < weights[15:].min()


@pytest.mark.parametrize(("count", "code"), [(8, -999), (1, 1e6), (3, 9.97e36)])
def test_codes_for_missing_values_set_no_scale(count, code):
    y = np.r_[np.full(count, code), WILD[20 + count : 80]]
    post = gm.GP(gm.RBF(), likelihood=gm.StudentT()).fit(x[20:80], y)
    assert np.sqrt(np.mean((post.predict_mean(q) - np.sin(q)) ** 2)) < 0.08
    errors = post.fit_report.stderr  # df may be on its bound, and then has none
    assert all(0 < errors[name] < np.inf for name in errors if name != "likelihood.df")


def test_a_tall_peak_is_no_outlier():
    y = 100 * np.exp(-4 * (x[:100] - 5) ** 2) + WILD[100:200] - np.sin(x[100:200])
    post = gm.GP(gm.RBF(), likelihood=gm.StudentT()).fit(x[:100], y)
    assert_allclose(post.predict_mean([5]), 100, rtol=0.01)
    assert all(0 < error < np.inf for error in post.fit_report.stderr.values())


def test_a_noise_that_varies_is_found():
    post = gm.fit(x, CASES["varying"][1], likelihood=gm.Heteroscedastic())
    found = np.sqrt(post.predict_response(q).var - post.predict(q).var)
    assert_allclose(found, 0.02 * np.exp(q / 3), rtol=0.35)


@pytest.mark.parametrize(
    ("likelihood", "y"),
    [
        (gm.Bernoulli(), x > 5),
        (gm.Bernoulli(), x > -1),
        (gm.Poisson(), 0 * x),
        (gm.Multiclass(), x // 4),
    ],
    ids=["separable", "one class", "zeros", "three classes"],
)
def test_data_without_any_doubt(likelihood, y):
    mean = gm.fit(x[:60], y[:60], likelihood=likelihood).predict_response(x[60:]).mean
    assert np.mean((mean.argmax(1) if mean.ndim > 1 else mean.round()) == y[60:]) > 0.93


def test_a_fit_on_inducing_points():
    likelihood, y, _ = CASES["poisson"]
    found, wanted = (
        gm.GP(gm.RBF(), None, None, s, likelihood).fit(x, y) for s in (gm.Inducing(25), None)
    )
    assert_allclose(found.predict_mean(q), wanted.predict_mean(q), atol=0.01)


@pytest.mark.parametrize("repeats", [False, True])
def test_overdispersed_counts_are_covered(repeats):
    own = np.random.default_rng(0)
    t = np.tile(np.arange(8.0), 60) if repeats else own.uniform(0, 8, 480)
    y = own.negative_binomial(3, 3 / (3 + np.exp(3 + np.sin(t))))
    post = gm.fit(t[:240], y[:240], likelihood=gm.Poisson())
    low, high = post.predict_response(t[240:]).interval()
    assert 0.9 < np.mean((low <= y[240:]) & (y[240:] <= high)) < 0.995
    assert np.std(post.predict_mean(t) - np.sin(t)) < 0.15
    assert gm.fit(t[:40], y[:40], noise=0, likelihood=gm.Poisson()).prior.noise == 0


@pytest.mark.parametrize("likelihood", [gm.Bernoulli(), gm.Heteroscedastic()], ids=repr)
def test_a_table_with_text(likelihood, tmp_path):
    pd = pytest.importorskip("pandas")
    own, side = np.random.default_rng(1), np.where(np.arange(200) % 2, "left", "right")
    table, f = pd.DataFrame({"x": x[:200], "side": side}), np.where(side == "left", 1.5, -1.5)
    y = f + own.standard_normal(200) * np.where(side == "left", 0.1, 1)
    post = gm.fit(table, y if likelihood.uses_noise else y > 0, likelihood=likelihood)
    gm.save(post, tmp_path / "model.npz")
    found = gm.load(tmp_path / "model.npz").predict_response(table)
    assert_allclose(found.mean, post.predict_response(table).mean, atol=1e-5)
    assert ((post.predict_mean(table) > 0) == (f > 0)).all()
    assert found.std[::2].mean() > 2 * found.std[1::2].mean()


def test_what_a_likelihood_cannot_have_is_refused():
    with pytest.raises(TypeError, match="Multiclass"):
        gm.fit([0, 1], ["a", "b"], likelihood=gm.Bernoulli())


@pytest.mark.parametrize(("likelihood", "y", "error"), CASES.values(), ids=CASES)
def test_standard_errors_are_those_of_the_evidence(likelihood, y, error):
    noise, X, y = None if likelihood.uses_noise else 0, x[13:113], y[13:113]
    post = gm.GP(gm.RBF(), noise, likelihood=likelihood).fit(X, y)
    gp, theta = post.prior, post.prior.theta
    ahead, behind = (
        np.array([gp.with_theta(t).log_likelihood_and_gradient(X, y)[1] for t in each])
        for each in (theta + step * np.eye(len(theta)) for step in (1e-3, -1e-3))
    )
    wanted = np.exp(theta) * np.sqrt(np.linalg.inv((behind - ahead) / 2e-3).diagonal())
    assert_allclose(list(post.fit_report.stderr.values()), wanted, rtol=0.05)


@pytest.mark.parametrize("likelihood", [gm.StudentT(), gm.Heteroscedastic()], ids=repr)
def test_exact_data(likelihood):
    assert_allclose(gm.fit(x[:60], 2 * x[:60], likelihood=likelihood).predict_mean(q), 2 * q, 1e-3)


def test_a_sensor_that_reads_zero_for_a_while():
    y = np.where(x < 5, 0, CASES["varying"][1])
    found = gm.fit(x[:200], y[:200], likelihood=gm.Heteroscedastic()).predict_response([2, 8])
    assert abs(found.mean[0]) < 4 * found.std[0] < 1e-3
    assert found.std[1] > 0.2


def test_measurements_are_no_classes():
    with pytest.raises(ValueError, match="different real numbers"):
        gm.fit(x, WILD, likelihood=gm.Multiclass())


@pytest.mark.parametrize("seed", [3, 5])
def test_unsettled_sites_do_not_lead_a_search_astray(seed):
    rng = np.random.default_rng(seed)
    X, y = np.exp(rng.uniform(0, 10, 40)), np.maximum(rng.normal(-1, 1, 40), 0)
    post = gm.GP(gm.Matern(nu=0.5), None, None, gm.Inducing(8), gm.Heteroscedastic()).fit(X, y)
    assert np.abs(post.predict_mean(X)).max() <= y.max()


def test_a_varying_noise_takes_gaps_and_new_levels(rng):
    x = rng.random(150)
    table = pd.DataFrame({"x": x, "z": rng.random(150), "k": rng.choice(["a", "b", None], 150)})
    table.loc[::5, "z"] = np.nan
    post = gm.fit(table, rng.normal(x, 0.02 + x**2), likelihood=gm.Heteroscedastic())
    Q = pd.DataFrame({"x": [0.1, 0.9, np.nan], "z": np.nan, "k": ["a", None, "c"]})
    with pytest.warns(gm.ModelWarning, match="new level"):
        quiet, loud, unknown = post.predict_response(Q).std
    assert 4 * quiet < loud < 2
    assert quiet < unknown < 2


def test_a_varying_noise_under_a_very_smooth_kernel_chosen_for_it():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.random((50, 2)), rng.uniform(0.2, 0.8, (20, 2))])
    f = np.sin(6 * X[:, 0]) + np.cos(5 * X[:, 1])
    y = f + 1e-4 * np.exp(2 * X[:, 0]) * rng.standard_normal(70)
    post = gm.fit(X[:50], y[:50], likelihood=gm.Heteroscedastic())
    assert "RBF" in post.fit_report.candidates[0][0]
    assert_allclose(post.predict_mean(X[50:]), f[50:], atol=1e-3)
