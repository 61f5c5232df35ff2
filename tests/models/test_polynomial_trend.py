"""A polynomial trend is the trend of its monomials, wherever the points lie."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

import gramian as gm

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("degree", "dims"), [(0, None), (1, None), (2, [2, 0]), (4, [1]), (3, None)]
)
def test_it_is_the_trend_of_its_monomials(degree, dims, rng):
    X, y, Q = 1 + 2 * rng.random((60, 3)), rng.standard_normal(60), 3 * rng.random((5, 3))
    by_hand = gm.Trend(lambda X: PolynomialFeatures(degree).fit_transform(X[:, dims or slice(3)]))
    ours, theirs = (
        gm.GP(gm.Matern(), 0.1, mean).condition(X[:50], y[:50]).condition(X[50:], y[50:])
        for mean in (gm.PolynomialTrend(degree, dims), by_hand)
    )
    assert_allclose(ours.predict_mean(Q), theirs.predict_mean(Q), rtol=1e-8)
    assert_allclose(ours.predict(Q).var, theirs.predict(Q).var, rtol=1e-8)
    assert_allclose(ours.trend.coef, theirs.trend.coef, rtol=1e-7)
    assert_allclose(ours.trend.cov, theirs.trend.cov, rtol=1e-6)
    slopes = ours.predict_gradient(Q)
    for j, h in enumerate(1e-6 * np.eye(3)):
        above, below = ours.predict(Q + h), ours.predict(Q - h)
        assert_allclose(slopes.d_mean[:, j], (above.mean - below.mean) / 2e-6, 1e-5, 1e-7)
        assert_allclose(slopes.d_var[:, j], (above.var - below.var) / 2e-6, 1e-5, 1e-7)


@pytest.mark.parametrize(("unit", "origin"), [(5, 2460005), (1e-150, 0), (1e150, 0)])
def test_origin_and_unit_do_not_matter(unit, origin):
    u = np.linspace(-1, 1, 33)
    gp = gm.GP(1e-4 * gm.Matern(0.4 * unit), 1e-4, gm.PolynomialTrend(5))
    post = gp.condition(origin + unit * u, u**5 - u**2)
    assert_allclose(post.predict_mean([origin + 1.5 * unit]), 1.5**5 - 1.5**2, rtol=1e-9)


def test_a_drift_by_name_is_fitted_and_saved(rng, tmp_path):
    frame = pd.DataFrame(rng.random((50, 3)), columns=["x", "river", "y"])
    z = 3 * frame.river + np.sin(5 * frame.x) + 0.01 * rng.standard_normal(50)
    gp = gm.GP(gm.Matern(dims=["x", "y"]), mean=gm.PolynomialTrend(dims="river"))
    post = gp.fit(frame, z)
    assert post.trend.coef[1:] == pytest.approx([3], abs=0.05)
    gm.save(post, tmp_path / "model.npz")
    again = gm.load(tmp_path / "model.npz")
    assert_array_equal(again.predict_mean(frame), post.predict_mean(frame))
    assert repr(again.prior.mean) == "PolynomialTrend(degree=1, dims=['river'])"
    moved = post.prior.condition(frame[["river", "y", "x"]], z)
    assert_allclose(moved.trend.coef, post.trend.coef)


def test_terms_that_the_points_do_not_determine_are_named():
    frame = pd.DataFrame({"dose": np.arange(12.0), "treated": 2e6 + np.arange(12) % 2})
    with pytest.warns(gm.ModelWarning, match=r"terms \['treated\*\*2'\]"):
        post = gm.GP(gm.RBF(), 0.1, gm.PolynomialTrend(2)).condition(frame, np.sin(frame.dose))
    assert post.trend.coef[-1] == 0


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((-1,), ValueError, "degree"),
        ((10**9,), ValueError, "degree"),
        ((1.5,), TypeError, "degree must be an integer"),
        ((1, [0, 0]), ValueError, "each only once"),
        ((1, 20), ValueError, "points have 20 column"),
        ((1, "river"), ValueError, "no column names"),
        ((40,), MemoryError, "terms"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        gm.GP(gm.RBF(), 0.1, gm.PolynomialTrend(*arguments)).condition(np.eye(20), np.ones(20))
