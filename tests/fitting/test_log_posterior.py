"""The density for outside samplers, against the public calls that it stands for and SciPy."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import gramian as gm
from gramian._parameters import densities

x = np.linspace(0, 6, 30)
y = np.sin(x) + 0.1 * np.cos(37 * x)
KERNEL = gm.Param(1, prior=stats.lognorm(2)) * gm.Matern(gm.Param(1, prior=stats.fisk(3)))
GP = gm.GP(KERNEL, gm.Param(0.1, bounds=(None, 2)), "linear")
DENSITY = GP.log_posterior(x, y)


@pytest.mark.parametrize("name", densities._FORMULAS)
def test_each_formula_is_scipys(name):
    family = getattr(stats, name)
    shapes = [1.5, 4.0][: family.numargs]
    named = dict(zip((family.shapes or "").split(", "), shapes, strict=False))
    for prior in family(*shapes), family(*shapes, -1, 3), family(scale=0.5, **named):
        values = [*prior.ppf([1e-6, 0.3, 0.999]), *prior.support(), -7.0, 0.0, 1e300]
        found = [densities.log_densities(prior, [float(value)])[0] for value in values]
        with np.errstate(all="ignore"):
            assert_allclose(
                found[:3] + found[5:7], prior.logpdf(values[:3] + values[5:7]), 1e-9, 1e-12
            )
        assert densities._KNOWN[prior] is not None


def test_it_is_the_prior_plus_the_likelihood():
    moved = GP.with_theta([0.5, -0.3, -4])
    Y, y_var = np.c_[y, y**2], 0.01 * x
    density = GP.log_posterior(x, Y, y_var=y_var)
    expected = moved.log_prior() + moved.log_likelihood(x, Y, y_var=y_var)
    assert_allclose([density(moved.theta), density.value_and_gradient(moved.theta)[0]], expected)


@pytest.mark.parametrize("objective", ["ml", "reml"])
def test_the_gradient_and_the_value_at_a_fit(objective):
    density, fitted = GP.log_posterior(x, y, objective=objective), GP.fit(x, y, objective)
    steps = [(density(GP.theta + h) - density(GP.theta - h)) / 2e-5 for h in 1e-5 * np.eye(3)]
    assert_allclose(density.value_and_gradient(GP.theta)[1], steps, atol=1e-6)
    assert_allclose(density(fitted.prior.theta), fitted.fit_report.value, atol=1e-6)


@pytest.mark.filterwarnings("error")
@given(st.lists(st.floats() | st.floats(-750, 750), min_size=3, max_size=3))
def test_no_theta_raises_or_warns(theta):
    value, gradient = DENSITY.value_and_gradient(theta)
    assert value < np.inf
    assert DENSITY(theta) < np.inf
    assert np.isfinite(gradient).all()
    assert value == -np.inf or theta[2] <= np.log(2) + 1e-11


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="theta has shape"):
        DENSITY([0, 0])
    with pytest.raises(ValueError, match="2 values of length_scale"):
        gm.GP(gm.RBF([1, 1])).log_posterior(x, y)
    with pytest.raises(ValueError, match="objective"):
        GP.log_posterior(x, y, objective="map")


def test_it_pickles_for_a_pool_of_processes():
    gp = gm.GP(gm.RBF(dims="b"), gm.Param(0.1, prior=stats.gamma(2)))
    density = gp.log_posterior(pd.DataFrame({"a": -x, "b": x}), y)
    assert density([0.1, -2]) == pickle.loads(pickle.dumps(density))([0.1, -2])
