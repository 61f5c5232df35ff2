"""A model that cannot hold its data says so, and one that can is silent."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm

pytestmark = pytest.mark.filterwarnings("error")

x = np.linspace(0, 10, 50)
NOISE = np.random.default_rng(0).standard_normal(50)


def great_circle(A, B):
    return np.exp(-0.5 * np.arccos((A @ B.T).clip(-1, 1)) ** 2)


@pytest.fixture(scope="module")
def indefinite():
    P = np.random.default_rng(0).standard_normal((300, 3))
    P /= np.linalg.norm(P, axis=1)[:, None]
    noise = -1.02 * np.linalg.eigvalsh(great_circle(P[:150], P[:150]))[0]
    return P[:150], P[150:], noise


@pytest.mark.parametrize("solver", [None, gm.reference.Textbook()], ids=repr)
@pytest.mark.parametrize("call", ["predict", "covariance", "explain", "sample"])
def test_an_indefinite_kernel_is_refused(indefinite, solver, call):
    X, Q, noise = indefinite
    post = gm.GP(gm.Custom(great_circle), noise, "constant", solver).condition(X, X[:, 0])
    with pytest.raises(gm.NotPositiveDefiniteError, match="not positive semidefinite"):
        getattr(post, call)(Q)


def test_a_negative_prior_variance_is_refused():
    with pytest.raises(gm.NotPositiveDefiniteError, match="query 1"):
        gm.GP(gm.Custom(lambda A, B: np.minimum(A, B.T))).predict([1.0, -1.0])


@pytest.mark.parametrize("origin", [0, 30])
@pytest.mark.parametrize("solver", [None, gm.Inducing(50)], ids=repr)
def test_rounding_in_a_valid_custom_kernel_is_not_refused(origin, solver):
    def expanded(A, B):
        return np.exp(A @ B.T - (A**2 + B.T**2) / 2)

    gp = gm.GP(gm.Custom(expanded), 1e-8 if solver else 0, solver=solver)
    p = gp.condition(x + origin, np.sin(x)).predict(np.r_[x, 1.5 * x - 2] + origin)
    assert_allclose(p.mean[:50], np.sin(x), atol=1e-4)
    assert (p.var >= 0).all()


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
@pytest.mark.parametrize(("kernel", "step"), [(gm.RBF(), 1), (gm.RBF(), 2), (gm.Matern(9, 2.5), 1)])
def test_noisy_data_under_no_noise(kernel, step, unit):
    gp, y = gm.GP(unit**2 * kernel), unit * (np.sin(x) + 0.1 * NOISE)
    with pytest.warns(gm.JitterWarning, match="more noise") as caught:
        gp.condition(x[::step], y[::step])
    assert caught[0].filename == __file__


def test_noisy_data_that_come_later():
    post = gm.GP(gm.RBF()).condition(x[::5], np.sin(x[::5]))
    with pytest.warns(gm.JitterWarning, match="more noise"):
        post.condition(x + 0.05, np.sin(x) + 0.1 * NOISE)


@pytest.mark.parametrize("kernel", [gm.RBF(), gm.Matern(nu=0.5), gm.Periodic(1, 2 * np.pi)])
@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
def test_smooth_data_of_any_size_are_interpolated_in_silence(kernel, size):
    y = size * np.sin(x)
    assert_allclose(gm.GP(kernel).condition(x, y).predict_mean(x), y, atol=1e-5 * size)


@pytest.mark.parametrize("mean", [None, 0, lambda X: X[:, 0]])
def test_an_offset_that_the_mean_lacks(mean):
    with pytest.warns(gm.ModelWarning, match='mean="constant"'):
        gm.GP(gm.RBF(), 0.01, mean).condition(x, 1000 + np.sin(x))


@pytest.mark.parametrize("offset", [1e6, 1e9])
def test_a_fit_whose_kernel_must_hold_an_offset(offset):
    y = offset + np.sin(x) + 0.01 * NOISE
    with pytest.warns(gm.JitterWarning, match='mean="constant"'):
        report = gm.GP(gm.RBF(), mean=0).fit(x, y).fit_report
    assert report.noise_is_jitter
    assert "noise" not in report.at_lower
    assert "only jitter" in str(report)
    assert_allclose(gm.GP(gm.RBF(), mean="constant").fit(x, y).prior.noise, 1e-4, rtol=0.5)


@pytest.mark.parametrize("kernel", [gm.RBF(), gm.Matern(nu=2.5)])
@pytest.mark.parametrize(
    "f", [np.sin, np.square, np.exp, lambda x: 3 * x], ids=["sin", "x2", "exp", "3x"]
)
def test_exact_data_are_fitted_in_silence(kernel, f):
    assert not gm.GP(kernel).fit(x, f(x)).fit_report.noise_is_jitter


def test_a_trend_names_the_columns_that_it_drops():
    days = 2460000 + x
    cubic = gm.Trend(lambda X: X ** np.arange(4))
    with pytest.warns(gm.ModelWarning, match=r"columns \[.*3\] of its basis.*centre X"):
        gm.GP(gm.RBF(), 0.01, cubic).condition(days, x**3)
    frame = pd.DataFrame({"time": x, "depth": 5.0})
    with pytest.warns(gm.ModelWarning, match=r"\['depth'\] of X"):
        gm.GP(gm.RBF(), 0.01, "linear").condition(frame, x)
