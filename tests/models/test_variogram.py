"""The empirical variogram, against all the pairs at once."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from scipy.stats import binned_statistic

import gramian as gm


@given(st.integers(2, 700), st.integers(1, 4), st.integers(1, 30), st.sampled_from([None, 0.05, 9]))
def test_against_every_pair(n, d, bins, cutoff):
    rng = np.random.default_rng(n)
    X, y = rng.random((n, d)) * np.arange(1, d + 1), rng.standard_normal(n)
    found, h = gm.variogram(X, y, bins, cutoff), pdist(X)
    edges = np.linspace(0, cutoff or np.linalg.norm(np.ptp(X, axis=0)) / 3, bins + 1)
    assert_array_equal(found.count, np.histogram(h, edges)[0])
    expected = binned_statistic(h, [h, pdist(y[:, None], "sqeuclidean") / 2], bins=edges)[0]
    assert_allclose([found.distance, found.gamma], expected, rtol=1e-12)


def assert_of_pairs(estimate, distances, degrees, y, cutoff, angle, tolerance):
    """The estimate has one bin, and the pairs are in the order of `pdist`."""
    counted = (distances <= cutoff) & (np.abs((degrees - angle + 90) % 180 - 90) <= tolerance)
    assert estimate.count[0] == counted.sum() > 0
    assert_allclose(estimate.distance, distances[counted].mean())
    assert_allclose(estimate.gamma, pdist(y[:, None], "sqeuclidean")[counted].mean() / 2)


@given(st.floats(-400, 400), st.floats(2, 90), st.sampled_from([0.3, 3]))
def test_pairs_along_a_direction(angle, tolerance, height):
    rng = np.random.default_rng(0)
    X, y = rng.random((150, 2)) * [1, height], rng.standard_normal(150)
    east, north = np.subtract(*X[np.array(np.triu_indices(150, 1))]).T
    estimate = gm.variogram(X, y, 1, 0.6, angle, tolerance)
    degrees = np.degrees(np.arctan2(north, east))
    assert_of_pairs(estimate, pdist(X), degrees, y, 0.6, angle, tolerance)


@pytest.mark.parametrize(("angle", "tolerance"), [(0, 90), (0, 22.5), (90, 22.5), (35, 10)])
def test_pairs_across_the_date_line_and_near_the_pole(angle, tolerance, rng):
    X, y = rng.uniform((120, 40), (240, 89), (150, 2)), rng.standard_normal(150)
    X[:, 0] = (X[:, 0] + 180) % 360 - 180
    lon, lat = np.radians(X).T
    places = 6371 * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    starts, ends = places[np.array(np.triu_indices(150, 1))]
    east = np.cross([0, 0, 1], starts + ends)
    north = np.cross(starts + ends, east)
    steps = (((ends - starts) * v).sum(1) / np.linalg.norm(v, axis=1) for v in (north, east))
    estimate = gm.variogram(X, y, 1, 3000, angle, tolerance, radius=6371)
    degrees = np.degrees(np.arctan2(*steps))
    assert_of_pairs(estimate, pdist(places), degrees, y, 3000, angle, tolerance)


@pytest.mark.parametrize(
    ("angle", "tolerance", "pairs"), [(0, 0, 20), (90, 0, 20), (135, 0, 16), (0, 45, 52)]
)
def test_a_direction_on_the_edge_of_the_tolerance_counts(angle, tolerance, pairs):
    cells = 0.1 * np.indices((5, 5)).reshape(2, -1).T + [0.7, 3]
    assert gm.variogram(cells, cells[:, 0], 1, 0.15, angle, tolerance).count[0] == pairs


def test_a_lag_on_an_edge_belongs_to_the_bin_below_and_zero_to_the_first():
    x = 0.1 * np.r_[np.arange(50), 0]
    found = gm.variogram(x, 10 * x, bins=4, cutoff=0.4)
    assert_array_equal(found.count, [51, 49, 48, 47])
    assert_allclose(found.gamma[1:], [2, 4.5, 8])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_targets_and_pickles(unit, rng):
    X, Y = rng.random((40, 2)), rng.standard_normal((40, 2))
    found, second = pickle.loads(pickle.dumps(gm.variogram(unit * X, Y))), gm.variogram(X, Y[:, 1])
    assert_allclose(found.distance / unit, second.distance)
    assert_allclose(found.gamma[:, 1], second.gamma)


def test_the_same_bits_for_any_number_of_threads(rng):
    X, y, before, found = rng.random((1500, 2)), rng.standard_normal(1500), gm.get_num_threads(), []
    try:
        for count in 1, 3:
            gm.set_num_threads(count)
            found.append(gm.variogram(X, y).gamma)
    finally:
        gm.set_num_threads(before)
    assert_array_equal(*found)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [1]), "at least two points"),
        (([1, 1], [1, 2]), "all the points"),
        (([0, 1], [1, np.nan]), "NaN"),
        (([0, 1], [1, 2, 3]), "X has 2 points"),
        (([0, 1], [1, 2], 0), "bins"),
        (([0, 1], [1, 2], 10**12), "bins"),
        (([0, 1], [1, 2], 5, 0), "cutoff"),
        (([0, 1], [1, 2], 5, 2, 30), "angle needs the two columns"),
        ((np.eye(2), [1, 2], 5, 2, 30, 91), "tolerance"),
        (([0, 1], [1, 2], 5, 2, None, 10, 6371), "longitude and latitude"),
        ((100 * np.eye(2), [1, 2], 5, 2, None, 10, 6371), "latitude"),
        (([0, 1], [-1e200, 1e200], 5, 2), "overflow"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        gm.variogram(*arguments)
