"""The acquisition function and its parts, against quadrature, sampling and differences."""

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gramian as gm
from gramian._decisions import pareto, regression, warps
from gramian._decisions.acquisition import Acquisition, log_improvement, log_probability
from gramian._decisions.surrogate import WarmStart, fit_surrogate
from gramian._decisions.tables import UserSpace

SPACE = UserSpace([(0, 1)] * 3).space
U, QUERIES = np.split(np.random.default_rng(0).random((16, 3)), [12])


def surrogate(y):
    return fit_surrogate(SPACE, U, y, warps.FOR_AIMS, WarmStart())


@pytest.mark.parametrize("score", [-3e4, -300, -30, -3, 0, 2, 20])
def test_the_logarithms_keep_their_digits_where_the_values_underflow(score):
    moments = np.array([1 - 2.0 * score]), np.array([4.0])
    with mpmath.workdps(50):
        probability = mpmath.ncdf(score)
        improvement = 2 * (score * probability + mpmath.npdf(score))
        expected = float(mpmath.log(improvement)), float(mpmath.log(probability))
    assert_allclose(log_improvement(np.ones(1), *moments)[0], expected[0], rtol=1e-9)
    assert_allclose(log_probability(1.0, *moments)[0], expected[1], rtol=1e-9, atol=1e-40)


@given(st.integers(2, 4), st.integers(1, 8), st.booleans(), st.integers(0, 1000))
def test_the_boxes_cover_once_what_no_point_dominates(aims, count, has_floor, seed):
    rng = np.random.default_rng(seed)
    points, floors = rng.integers(0, 4, (count, aims)) * 1.0, np.full(aims, -np.inf)
    floors[0] = 0 if has_floor else -np.inf
    lower, upper = pareto.undominated_boxes(points, floors)
    nadir = points[pareto.front(points)].max(axis=0)
    probes = rng.uniform(np.maximum(floors, -1), nadir + 0.01, (200, 1, aims))
    covers = ((lower < probes) & (probes < upper)).all(axis=2).sum(axis=1)
    assert (covers == ~(points <= probes).all(axis=2).any(axis=1)).all()


def test_the_expected_gain_in_hypervolume_is_that_of_sampled_outcomes():
    aims = [surrogate(np.sin(9 * U).sum(axis=1)), surrogate(np.cos(7 * U).sum(axis=1))]
    outcomes = np.transpose([aim.warped.z for aim in aims]) / 2 + 1
    lower, upper = pareto.undominated_boxes(outcomes, np.full(2, -np.inf))
    mean, var = np.transpose([aim.predict(QUERIES, False) for aim in aims], (1, 2, 0))
    draws = mean + np.sqrt(var) * np.random.default_rng(1).standard_normal((40_000, 1, 2))
    gains = (upper - np.maximum(lower, draws[:, :, None])).clip(0).prod(axis=3).sum(axis=2)
    values = Acquisition(aims, (lower, upper), [], 1.0)(QUERIES)[0]
    assert_allclose(np.exp(values), gains.mean(axis=0), rtol=0.03, atol=1e-3)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_the_gradient_is_that_of_differences(count):
    aims = [surrogate(np.sin(k * U).sum(axis=1)).expecting(QUERIES[:1] / 2) for k in (6, 9)][:count]
    outcomes = np.transpose([aim.warped.z for aim in aims])
    boxes = (
        pareto.undominated_boxes(outcomes, np.full(count, -np.inf)) if count else [U[:0, :0]] * 2
    )
    acquisition = Acquisition(aims, boxes, [surrogate(np.cos(8 * U).sum(axis=1))], 0.5)
    differences = [
        (acquisition(QUERIES + step)[0] - acquisition(QUERIES - step)[0]) / 2e-6
        for step in 1e-6 * np.eye(3)
    ]
    assert_allclose(acquisition(QUERIES, True)[1].T, differences, rtol=1e-4, atol=1e-5)


def test_a_familys_hyperparameters_reach_the_right_terms():
    amplitude, first, second, additive, noise = values = 2.0, 0.3, 0.7, 0.5, 0.01
    kernel = amplitude * gm.Matern([first, second, second], 2.5) + additive / 2 * (
        gm.Matern(first, 2.5, dims=0) + gm.Matern(second, 2.5, dims=[1, 2])
    )
    z, family = np.sin(5 * U).sum(axis=1), regression.family("additive", (1, 2))
    expected = gm.reference.GP(kernel, noise, "constant").condition(U, z).predict(QUERIES)
    ours = regression.Regression.given(family, np.log(values), U, z).predict(QUERIES)
    assert_allclose(ours, [expected.mean, expected.var], rtol=1e-8)


@pytest.mark.parametrize("warp", warps.FOR_AIMS + warps.FOR_CONSTRAINTS)
def test_a_warp_rises_at_the_slope_that_it_states(warp):
    y = np.linspace(-1, 2, 9)
    warped, inside = warps.Warped.of(warp, y), y[1:-1]
    slopes = (warped(inside + 1e-6) - warped(inside - 1e-6)) / 2e-6
    assert_allclose(np.exp(warped.log_slopes[1:-1]), slopes, rtol=1e-6)
    assert_allclose([warped.z.mean(), warped.z.std()], [0, 1], atol=1e-12)
