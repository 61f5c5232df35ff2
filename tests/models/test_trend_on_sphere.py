"""Under `Sphere`, a trend gives each place one value, however its longitude is written."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm

KERNEL = gm.Sphere(gm.Matern(2000, nu=2.5))
REGIONS = {
    "continent": ((235, 30), (290, 50)),
    "date line": ((150, -40), (215, 10)),
    "polar cap": ((0, 70), (360, 90)),
    "globe": ((-180, -80), (180, 80)),
}
each_region = pytest.mark.parametrize("region", REGIONS.values(), ids=REGIONS)
each_trend = pytest.mark.parametrize("trend", ["linear", gm.PolynomialTrend(2)], ids=str)


def field(region, n=60):
    X = np.random.default_rng(0).uniform(*region, (n, 2))
    return X, 3 * np.sin(np.radians(X[:, 0] - 200)) * np.cos(np.radians(X[:, 1])) + X[:, 1] / 20


@each_region
@each_trend
def test_each_place_has_one_value(region, trend, rng):
    X, y = field(region)
    Q, turns = rng.uniform((-180, -90), (180, 90), (40, 2)), np.c_[rng.integers(-2, 3, 60), 0 * y]
    post, moved = (gm.GP(KERNEL, 0.01, trend).condition(x, y) for x in (X, X + 360 * turns))
    expected, found = post.predict(Q), moved.predict(Q + 360 * turns[:40])
    assert_allclose(found.mean, expected.mean, atol=1e-7)
    assert_allclose(found.var, expected.var, rtol=1e-7)
    for latitude in -90, 90:
        assert np.ptp(post.predict_mean(np.c_[Q[:, 0], np.full(40, latitude)])) < 1e-7
    parallel = post.predict_mean(np.c_[np.linspace(-180, 180, 721), np.full(721, 20)])
    assert np.abs(np.diff(parallel)).max() < 0.05 * np.ptp(parallel)


@each_region
@each_trend
def test_slopes_are_those_of_the_predictions(region, trend, rng):
    post = gm.GP(KERNEL, 0.01, trend).condition(*field(region))
    Q = np.vstack([rng.uniform((-180, -80), (180, 80), (20, 2)), [[33, 87], [250, -88]]])
    slopes = post.predict_gradient(Q)
    for j, step in enumerate(1e-4 * np.eye(2)):
        after, before = post.predict(Q + step), post.predict(Q - step)
        assert_allclose(slopes.d_mean[:, j], (after.mean - before.mean) / 2e-4, 1e-5, 1e-6)
        assert_allclose(slopes.d_var[:, j], (after.var - before.var) / 2e-4, 1e-5, 1e-6)


def test_a_region_keeps_its_slopes_by_degree():
    X = field(REGIONS["date line"])[0]
    frame = pd.DataFrame(
        {"height": X[:, 0] % 7, "lat": X[:, 1], "lon": (X[:, 0] + 180) % 360 - 180}
    )
    y = 0.3 * frame.height + 0.02 * X[:, 1] + 0.05 * X[:, 0]
    kernel = gm.Sphere(gm.Matern(500), dims=["lon", "lat"])
    assert_allclose(
        gm.GP(kernel, 0.01, "linear").condition(frame, y).trend.coef[1:], [0.3, 0.02, 0.05]
    )
    post = gm.fit(
        frame,
        y + 0.1 * np.sin(X[:, 1]),
        kernel=kernel,
        mean=gm.PolynomialTrend(1, ["lon", "height"]),
    )
    assert_allclose(post.trend.coef[1], 0.05, rtol=0.2)


@pytest.mark.parametrize("outputs", [False])
def test_adding_data_and_saving_change_nothing(outputs):
    (X, y), (X2, y2) = field(REGIONS["continent"]), field(REGIONS["globe"], 9)
    Y, Y2 = (np.c_[v, np.where(v > v[0], np.nan, v**2)] if outputs else v for v in (y, y2))
    gp = gm.GP(gm.Outputs() * KERNEL if outputs else KERNEL, 0.01, "linear")
    grown = gp.condition(X, Y).condition(X2, Y2)
    expected = gp.condition(np.vstack([X, X2]), np.concatenate([Y, Y2])).predict_mean(
        X2 + np.array([9, 0])
    )
    for post in grown, pickle.loads(pickle.dumps(grown)):
        assert_allclose(post.predict_mean(X2 + np.array([369, 0])), expected, atol=1e-8)


def test_a_file_from_release_0_2_keeps_its_answers():
    post = gm.load(Path(__file__).parents[1] / "storage/format_2/trend_on_sphere.npz")
    for model in post, pickle.loads(pickle.dumps(post)):
        means = model.predict_mean([[260, 40], [-100, 40]])
        assert_allclose(means, [12.88456758561203, -7.9994475186169325])
