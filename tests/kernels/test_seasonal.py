"""`Seasonal`, against sums of cosines and pandas' clocks."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian import reference

ZONE = "America/New_York"


def around_the_clock_changes():
    days = ["2023-03-11", "2023-11-04"]
    spring, autumn = (pd.date_range(day, periods=70, freq="45min", tz=ZONE) for day in days)
    return spring.append(autumn)


def test_it_is_a_weighted_sum_of_cosines():
    t, weights = np.random.default_rng(0).uniform(-40, 40, 30), np.array([2, 3, 40]) ** -1.5
    cosines = sum(
        w * gm.Cosine(7 / j) for w, j in zip(weights / weights.sum(), [2, 3, 40], strict=True)
    )
    assert_allclose(gm.gram(gm.Seasonal(7, [40, 2, 3], 1.5), t), gm.gram(cosines, t), atol=1e-12)
    assert gm.Seasonal(7, 3) == gm.Seasonal(7, [1, 2, 3]) != gm.Seasonal(7, [3])


@pytest.mark.parametrize("zone", [ZONE, "Australia/Lord_Howe", "Asia/Tokyo"])
def test_it_follows_the_clock_of_its_zone(zone):
    dates = around_the_clock_changes().append(pd.date_range("1985", "2060", 200, tz=ZONE))
    dates = dates.tz_convert(zone)
    on_the_wall = gm.gram(gm.Seasonal(1, 4), dates.tz_localize(None))
    assert_allclose(gm.gram(gm.Seasonal(1, 4, zone=zone), dates), on_the_wall, atol=1e-9)


@pytest.mark.parametrize("solver", [gm.Dense(), gm.StateSpace()], ids=repr)
@pytest.mark.parametrize("zone", [None, ZONE])
def test_solvers_agree_with_the_mirror(solver, zone):
    dates = around_the_clock_changes()
    y = np.random.default_rng(0).standard_normal(len(dates))
    kernel = 2 * gm.Matern(90, nu=0.5) * gm.Seasonal(1.01, [1, 2, 5], 0.7, zone=zone)
    kernel += gm.Seasonal(7, 2, zone=zone)
    ours, mirror = (gm.GP(kernel, 0.3, solver=s) for s in (solver, reference.Textbook()))
    (value, gradient), (true_value, true_gradient) = (
        gp.log_likelihood_and_gradient(dates, y) for gp in (ours, mirror)
    )
    assert_allclose(value, true_value, rtol=1e-9)
    assert_allclose(gradient, true_gradient, rtol=1e-6)
    queries = (dates[::9] + pd.Timedelta("11min")).append(dates[-3:] + pd.Timedelta("200D"))
    results = []
    for gp in ours, mirror:
        post = gp.condition(dates, y)
        p, slopes = post.predict(queries), post.predict_gradient(queries)
        results.append(np.c_[p.mean, p.var, slopes.d_mean, slopes.d_var])
    assert_allclose(*results, atol=1e-7)


def test_sampled_functions_have_its_covariance():
    kernel, t = gm.Seasonal(7, [1, 2, 5]), np.linspace(0, 9, 6)
    draws = gm.GP(kernel).sample_functions(4000, rng=0)(t)
    assert_allclose(np.cov(draws.T), gm.gram(kernel, t), atol=0.08)


def test_functions_follow_the_clock():
    dates = around_the_clock_changes()[::4]
    kernel = gm.Seasonal(1, 3, zone=ZONE) * gm.Matern(900) + 0.1 * gm.Matern(5)
    functions = pickle.loads(pickle.dumps(gm.GP(kernel).sample_functions(4000, 0)))
    assert_allclose(np.cov(functions(dates).T), gm.reference.gram(kernel, dates), atol=0.11)


def test_a_fit_finds_the_period():
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, 60, 120))
    y = np.sin(2 * np.pi * t / 7.3) + 0.5 * np.cos(6 * np.pi * t / 7.3) + rng.normal(0, 0.1, 120)
    fitted = gm.GP(gm.Seasonal(harmonics=3)).fit(t, y).prior.parameters
    assert_allclose(fitted["seasonal.period"], 7.3, rtol=0.002)


def test_it_survives_its_print_and_a_pickle():
    kernel = gm.Seasonal(gm.Fixed(7), [1, 8], 2, zone=ZONE, dims="when")
    assert eval(repr(kernel), vars(gm)) == kernel == pickle.loads(pickle.dumps(kernel))


@pytest.mark.parametrize(
    "arguments",
    [{"harmonics": 0}, {"harmonics": []}, {"harmonics": [2, 2]}, {"zone": "Atlantis"}, {"zone": 3}],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gm.Seasonal(7, **arguments)
