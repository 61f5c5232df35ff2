"""The means and intervals of new observations, on data that have misled fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import ndtr

import gramian as gm
from gramian import _memory
from gramian._fitting import evidence
from gramian._inference import sites

x = np.linspace(0, 1, 120)
NORMAL, UNIFORM = np.random.default_rng(0).normal(size=120), np.random.default_rng(1).random(120)


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def coverage(response, y):
    low, high = response.interval(0.95)
    return np.mean((low <= y) & (y <= high))


@pytest.mark.parametrize("is_open", [UNIFORM < 0.5, x > 0.6], ids=["scattered", "in a run"])
def test_predicted_counts_add_up_beside_zeros(is_open):
    y = np.random.default_rng(2).poisson(40, 120) * is_open
    post = gm.fit(x, y, likelihood=gm.Poisson())
    assert_allclose(post.predict_response(x).mean.sum(), y.sum(), rtol=0.15)
    assert post.predict_response([-0.5, 1.5]).mean.max() < y.max()
    assert coverage(post.loo(), y) > 0.93


def test_a_rough_kernel_does_not_stand_in_for_the_dispersion():
    """With nine zeros in ten, that is a lower optimum, which predicts a fifth of the total."""
    rng = np.random.default_rng(1)
    times = rng.uniform(0, 10, 400)
    y = rng.poisson(30 * np.exp(0.8 * np.sin(times))) * (rng.random(400) > 0.9)
    assert_allclose(gm.fit(times, y, likelihood=gm.Poisson()).loo().mean.sum(), y.sum(), rtol=0.4)


def test_the_dispersion_is_that_of_a_negative_binomial_regression():
    y = np.random.default_rng(2).negative_binomial(2, 2 / (2 + np.exp(2 + x)))
    regression = sm.NegativeBinomial(y, sm.add_constant(x)).fit(disp=False)
    post = gm.GP(gm.Linear(), likelihood=gm.Poisson()).fit(x, y)
    assert_allclose(post.prior.likelihood.dispersion, regression.params[-1], rtol=0.05)
    assert_allclose(post.fit_report.stderr["likelihood.dispersion"], regression.bse[-1], rtol=0.1)


@pytest.mark.parametrize(("dispersion", "noise"), [(0.3, None), (None, 0), (None, 0.2)])
def test_a_given_dispersion_or_noise_is_held(dispersion, noise):
    gp = gm.GP(gm.RBF(), noise and gm.Fixed(noise), likelihood=gm.Poisson(dispersion))
    fitted = gp.fit(x[:30], np.arange(30) ** 2 % 17).prior
    assert (fitted.likelihood.dispersion, fitted.noise) == (dispersion or 0, noise)


@pytest.mark.parametrize("likelihood", [gm.Poisson(), gm.Binomial()], ids=repr)
def test_rows_without_exposure_teach_nothing(likelihood):
    exposure = np.arange(120) % 3 * 10
    y, seen = np.random.default_rng(2).binomial(exposure, ndtr(np.sin(6 * x) - 1)), exposure > 0
    gp = gm.GP(gm.RBF(), likelihood=likelihood)
    whole, rest = gp.fit(x, y, exposure=exposure), gp.fit(x[seen], y[seen], exposure=exposure[seen])
    assert_allclose(whole.predict_mean(x), rest.predict_mean(x), atol=0.01)


def test_overdispersed_successes_are_covered():
    y = np.random.default_rng(2).binomial(50, ndtr(np.sin(6 * x) + 0.5 * NORMAL))
    post = gm.GP(gm.RBF(), likelihood=gm.Binomial()).fit(x, y, exposure=50)
    assert_allclose(post.prior.noise, 0.25, rtol=0.3)
    assert 0.92 < coverage(post.loo(), y) < 0.995


@pytest.mark.parametrize("likelihood", [gm.Bernoulli(), gm.Poisson()], ids=repr)
@pytest.mark.parametrize(
    "times", [2000 + 4 * x, pd.date_range("2024", periods=120)], ids=["years", "dates"]
)
def test_a_line_far_from_the_origin_keeps_its_slope(likelihood, times):
    y, gp = 3 * x - 1.5 > NORMAL, gm.GP(gm.Linear(), likelihood=likelihood)
    centred = gp.fit(x - 0.5, y).predict_response(x - 0.5).mean
    assert_allclose(gp.fit(times, y).predict_response(times).mean, centred, rtol=0.1, atol=0.02)


@pytest.mark.parametrize("df", [1.5, 4])
def test_the_degrees_of_freedom_are_found(df):
    rng, t = np.random.default_rng(2), np.linspace(0, 1, 240)
    y = np.sin(6 * t) + 0.1 * rng.standard_t(df, 240)
    post = gm.GP(gm.RBF(), likelihood=gm.StudentT()).fit(t, y)
    assert (
        abs(post.prior.likelihood.df - df) < 2.5 * post.fit_report.stderr["likelihood.df"] < 2 * df
    )
    assert 0.92 < coverage(post.loo(), y) < 0.98


def test_three_rows_in_ten_may_be_codes():
    y = np.where(UNIFORM < 0.3, 9999, np.sin(6 * x) + 0.1 * NORMAL)
    assert rmse(gm.fit(x, y, likelihood=gm.StudentT()).predict_mean(x), np.sin(6 * x)) < 0.06


def test_the_interval_of_a_level_among_outliers_is_as_wide_as_its_estimates_scatter():
    estimates, variances = [], []
    for rng in map(np.random.default_rng, range(100)):
        y = rng.normal(size=120) * np.where(rng.random(120) < 0.1, 100, 1)
        level = gm.GP(gm.Constant(0), likelihood=gm.StudentT()).fit(x, y).predict([0.5])
        estimates.append(level.mean[0])
        variances.append(level.var[0])
    assert_allclose(np.sqrt(np.mean(variances)), np.std(estimates), rtol=0.2)


def test_a_steep_line_has_the_intervals_of_its_errors():
    post = gm.fit(x, 3e4 * x + NORMAL, likelihood=gm.StudentT())
    assert_allclose(np.diff(post.predict_response([0.3]).interval(), axis=0), 3.92, rtol=0.2)


@pytest.mark.parametrize(
    ("f", "deviations"),
    [(40 * np.exp(-(((x - 0.3) / 0.04) ** 2)), 0.2), (day := np.sin(14 * x).clip(0), day / 8)],
    ids=["peak", "daylight"],
)
def test_a_varying_noise_leaves_the_signal_alone(f, deviations):
    y = f + deviations * NORMAL
    post = gm.fit(x, y, likelihood=gm.Heteroscedastic(), average=False)
    constant = gm.fit(x, y, transform=None, average=False)
    assert rmse(post.predict_mean(x), f) < 1.3 * rmse(constant.predict_mean(x), f)
    assert post.predict_response(x + 0.004).std.max() < y.std()


def test_a_varying_noise_does_not_vanish_between_scattered_zeros():
    y = np.where(UNIFORM < 0.25, 4 + NORMAL**2, 0)
    post = gm.fit(x[::2], y[::2], likelihood=gm.Heteroscedastic(), average=False)
    response = post.predict_response(x[1::2])
    assert_allclose(response.mean.mean(), y[::2].mean(), rtol=0.4)
    assert response.std.min() > y.std() / 10


def test_many_classes_are_calibrated_and_stay_so(tmp_path):
    rng, labels = np.random.default_rng(2), np.arange(480) % 12
    X = rng.normal(size=(12, 4))[labels] + 0.35 * rng.normal(size=(480, 4))
    post = gm.GP(gm.RBF(), likelihood=gm.Multiclass()).fit(X[:72], labels[:72])
    chances = post.predict_response(X[72:]).mean
    assert_allclose(chances.max(1).mean(), np.mean(chances.argmax(1) == labels[72:]), atol=0.06)
    gm.save(post, tmp_path / "model.npz")
    for same in gm.load(tmp_path / "model.npz"), post.prior.condition(X[:72], labels[:72]):
        assert_allclose(same.predict_response(X[72:]).mean, chances, atol=1e-5)


@pytest.mark.parametrize("likelihood", [gm.Poisson(), gm.StudentT()], ids=repr)
def test_an_average_covers_better_with_ten_points(likelihood):
    shares = []
    for rng in map(np.random.default_rng, range(10)):
        f, rows = 1 + np.sin(5 * x + rng.uniform(0, 7)), rng.choice(120, 10, replace=False)
        y = rng.normal(f, 0.3) if likelihood.uses_noise else rng.poisson(np.exp(f))
        post = gm.fit(x[rows], y[rows], kernel=gm.RBF(), likelihood=likelihood)
        mode = post.prior.condition(x[rows], y[rows])
        shares.append([coverage(model.predict(x), f) for model in (post, mode)])
    averaged, single = np.mean(shares, axis=0)
    assert averaged > max(single, 0.85)  # ten samples leave an error of about 0.05


def test_an_added_point_starts_from_the_sites_that_there_are(monkeypatch):
    t = np.linspace(0, 1, 300)
    gp, y = gm.GP(9 * gm.Matern(0.2), likelihood=gm.Bernoulli()), np.sin(9 * t) > np.sin(999 * t)
    post, sweeps, given = gp.condition(t[1:], y[1:]), [], sites.LatentProcess.given
    monkeypatch.setattr(sites.LatentProcess, "given", lambda *a: sweeps.append(1) or given(*a))
    whole, from_scratch = gp.condition(t, y), len(sweeps)
    assert_allclose(post.condition(t[:1], y[:1]).predict_mean(x), whole.predict_mean(x), atol=1e-5)
    assert len(sweeps) - from_scratch < 0.75 * from_scratch


def test_a_fit_that_cannot_fit_is_refused_before_its_large_subsets(monkeypatch):
    monkeypatch.setattr(evidence, "_LARGE_SUBSET", 200)
    monkeypatch.setattr(_memory, "CHECKED_FROM", 10**5)
    monkeypatch.setattr(_memory, "available", lambda: 2e7)
    X, sizes, given = np.random.default_rng(2).random((6000, 3)), [], sites.LatentProcess.given
    monkeypatch.setattr(
        sites.LatentProcess, "given", lambda *a: sizes.append(len(a[1])) or given(*a)
    )
    with pytest.raises(MemoryError, match="6000 points"):
        gm.GP(gm.Matern(), likelihood=gm.Bernoulli()).fit(X, X[:, 0] > X[::-1, 1])
    assert max(sizes, default=0) < 1000
