"""The pictures hold the numbers that they claim to show."""

import sys
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

import gramian as gm

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def model(d, n=9, columns=None):
    X = np.random.default_rng(0).random((n, d))
    y = np.sin(5 * X).sum(axis=1)
    frame = X if columns is None else pd.DataFrame(X, columns=columns)
    return gm.GP(gm.Matern(0.4), 0.05, "constant").condition(frame, y)


def line(ax, label):
    return next(found for found in ax.lines if found.get_label().startswith(label))


GRID = np.indices((6, 6)).reshape(2, -1).T[:, ::-1] / 5
CALLS = {
    "spectrum": lambda **ax: gm.plot.spectrum(np.eye(3), **ax),
    "samples": lambda **ax: gm.plot.samples(model(1), **ax),
    "band": lambda **ax: gm.plot.posterior(model(1), **ax),
    "maps": lambda **ax: gm.plot.posterior(model(2), **ax),
    "draws on maps": lambda **ax: gm.plot.samples(model(2), GRID, 4, **ax),
    "check": lambda **ax: gm.plot.check(model(3), **ax),
    "variogram": lambda **ax: gm.plot.variogram(model(2), **ax),
    "explain": lambda **ax: gm.plot.explain(model(1), 0.3, **ax),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_each_takes_ax_and_returns_it(call):
    figure, (ax, other) = plt.subplots(2)
    free = figure.add_axes((0.1, 0.1, 0.5, 0.3))
    for given in ax, free:
        assert call(ax=given) is given
        assert given.has_data()
    assert not other.has_data()
    assert plt.get_fignums() == [figure.number]
    assert call().figure is not figure


def test_spectrum_marks_negative_eigenvalues_and_the_threshold():
    K = gm.gram(gm.RBF(0.7), np.linspace(-2, 2, 201))
    found = gm.spectrum(K)
    values = found.eigenvalues
    for ax in gm.plot.spectrum(K), gm.plot.spectrum(found, color="green"):
        assert ax.get_yscale() == "log"
        assert_array_equal(line(ax, "positive").get_ydata(), values[values > 0])
        assert_array_equal(line(ax, "negative").get_ydata(), -values[values < 0])
        assert line(ax, "clipping").get_ydata()[0] == found.threshold


@pytest.mark.parametrize("K", [np.zeros((0, 0)), np.zeros((3, 3)), -np.eye(2), [[1e-150]]])
def test_degenerate_spectra_draw_without_a_warning(K):
    ax = gm.plot.spectrum(K)
    ax.figure.canvas.draw()
    assert len(line(ax, "positive").get_ydata()) == np.count_nonzero(np.asarray(K) > 0)


def test_samples_are_the_models_in_order():
    prior, q = gm.GP(gm.RBF(), scales=[1, 9]), np.array([0.9, 0.1, 0.5])
    ax = gm.plot.samples(prior, q, 4, rng=1, target=1)
    assert_array_equal(ax.lines[0].get_xdata(), np.sort(q))
    expected = prior.sample(np.sort(q), 4, 1)[..., 1]
    assert_array_equal([drawn.get_ydata() for drawn in ax.lines], expected)


def test_the_band_is_the_interval():
    post, q = model(1).condition([1.5]), np.linspace(0, 2, 30)
    ax = gm.plot.posterior(post, q[::-1], level=0.8, include_noise=True)
    p = post.predict(q, include_noise=True)
    assert_allclose(line(ax, "mean").get_ydata(), p.mean)
    outline = ax.collections[0].get_paths()[0].vertices
    assert_allclose(np.unique(outline[:, 1]), np.unique(p.interval(0.8)))
    assert_array_equal(line(ax, "data").get_ydata(), post.y)
    assert_array_equal(line(ax, "without y").get_xdata(), [1.5])


def test_maps_on_part_of_a_grid_and_on_scattered_points(rng):
    post = model(2)
    grid = np.stack(np.meshgrid(np.arange(5) / 4, np.arange(3) / 2), axis=-1).reshape(-1, 2)
    for Q in grid[1:], rng.random((40, 2)), grid[:1]:
        pair = plt.subplots(1, 2)[1]
        assert gm.plot.posterior(post, Q, ax=pair) is pair
        p = post.predict(Q)
        for ax, expected in zip(pair, [p.mean, p.std], strict=True):
            assert_allclose(ax.collections[0].get_array().compressed(), expected)


def test_explain_stacks_the_parts_and_shows_the_weights(rng):
    post, Q = model(4, n=30), rng.random((3, 4))
    split, carriers = gm.plot.explain(post, Q, query=-1).figure.axes
    found = post.explain(Q)
    tops = [patch.get_data().values for patch in split.patches]
    assert_allclose(tops[0], found.explained)
    assert_allclose(tops[2], found.prior)
    assert_allclose(tops[3] - tops[0], post.predict(Q).var)
    rows = [int(label.get_text()) for label in carriers.get_xticklabels()]
    assert rows[0] == np.abs(found.weights[2]).argmax()
    assert_allclose([bar.get_height() for bar in carriers.patches], found.weights[2, rows])


def test_explain_along_a_line_counts_queries_as_given(rng):
    post, q = model(1), rng.random(50)
    split, carriers = gm.plot.explain(post, q, query=7).figure.axes
    assert_allclose(carriers.collections[1].get_offsets()[:, 1], post.explain(q).weights[7])
    explained = split.collections[0].get_paths()[0].vertices[:, 1]
    assert explained.max() == pytest.approx(post.explain(q).explained.max())


def test_a_map_is_to_scale_with_coloured_sites_and_labels_apart(rng):
    X = [178_000, 5_330_000] + [3000, 4000] * rng.random((20, 2))
    post = gm.GP(gm.Matern(900), 0.1).condition(X, rng.standard_normal(20))
    ax = gm.plot.posterior(post, ax=plt.subplots(figsize=(6, 2.5))[1])
    ax.figure.canvas.draw()
    cells, sites = ax.collections
    assert ax.get_aspect() == 1
    assert_array_equal(sites.get_array(), post.y)
    assert sites.norm is cells.norm
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 2
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_map_of_the_globe_stays_on_it():
    post = gm.GP(gm.Sphere(gm.Matern(900), [1, 0]), 0.1).condition([[90, 0], [30, 70]], [0, 1])
    ax = gm.plot.posterior(post)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("latitude", "longitude")
    assert ax.get_aspect() == pytest.approx(np.cos(np.radians(57)))


def test_draws_and_explain_on_maps():
    post, panels = model(2), plt.subplots(2, 2)[1]
    gm.plot.samples(post, GRID, 4, rng=0, ax=panels)
    drawn = [ax.collections[0].get_array().ravel() for ax in panels.flat]
    assert_allclose(drawn, post.sample(GRID, 4, 0))
    split = gm.plot.explain(post, GRID, part="residual")
    assert_allclose(split.collections[0].get_array().ravel(), post.explain(GRID).residual)


def test_a_line_follows_the_shortest_length_scale():
    x, gp = np.linspace(0, 100, 600), gm.GP(gm.Matern(50) + 1e-4 * gm.Matern(0.3), 0.1)
    shown = line(gm.plot.posterior(gp.condition(x, np.sin(x))), "mean").get_xdata()
    assert np.diff(shown).max() < 0.3 / 3.9
    spikes = gm.GP(gm.RBF(1e-300), 0.1).condition(x[:9], np.ones(9))
    assert np.count_nonzero(line(gm.plot.posterior(spikes), "mean").get_ydata()) == 9


def test_queries_within_a_series_show_only_its_data_there():
    post = gm.GP(gm.Matern(), 0.1).condition(np.arange(50), np.arange(50), y_var=0.1)
    assert_array_equal(line(gm.plot.posterior(post, [9.5, 12.5]), "data").get_ydata(), [10, 11, 12])
    assert len(line(gm.plot.posterior(post, [48, 60]), "data").get_ydata()) == 50


def test_dates_error_bars_and_labels():
    days = pd.Series(pd.date_range("2020-03-01", periods=9), name="day")
    y = pd.Series(np.arange(9.0), name="$ a day, in $")
    post = gm.GP(gm.Matern(3, dims="day")).condition(days.to_frame(), y.to_frame(), y_var=y**2)
    for ax in gm.plot.explain(post), gm.plot.samples(post), gm.plot.posterior(post):
        ax.figure.canvas.draw()
        assert ax.get_xlabel() == "day"
        assert "Mar" in [label.get_text() for label in ax.get_xticklabels()]
    assert ax.get_ylabel() == y.name
    assert_array_equal(line(ax, "data").get_xdata(), days)
    assert_allclose(line(ax, "_error").get_ydata().reshape(9, 3)[:, :2], np.c_[0 * y, 2 * y])


def test_check_shows_the_leave_one_out_residuals():
    post = model(3, n=40).condition([[2, 2, 2]])
    predictions, residuals, quantiles = gm.plot.check(post).figure.axes
    loo = post.loo()
    z = (post.y - loo.mean) / loo.std
    assert_allclose(line(predictions, "predictions").get_xydata(), np.c_[post.y, loo.mean])
    assert_allclose(line(residuals, "residuals").get_ydata(), z)
    assert_allclose(line(quantiles, "quantiles").get_ydata(), np.sort(z))
    assert residuals.get_title().startswith(f"{np.mean(abs(z) < 1.96):.0%} in 95%")


def test_the_variogram_is_of_the_residuals_under_the_models_curve(rng):
    X, y = rng.random((60, 3)), rng.standard_normal(60)
    gp = gm.GP(2 * gm.Matern(0.3, 0.5, dims=[0, 2]), 0.1, gm.PolynomialTrend(dims=1))
    post = gp.condition(X, y + 50 * X[:, 1], y_var=0.2)
    ax = gm.plot.variogram(post, bins=5)
    expected = gm.variogram(X[:, [0, 2]], post.y - post.trend.coef[1] * X[:, 1], 5)
    [points] = ax.collections
    assert_allclose(points.get_offsets(), np.c_[expected.distance, expected.gamma])
    h, gamma = line(ax, "model").get_xydata().T
    assert_allclose(gamma, 0.3 + 2 * (1 - np.exp(-h / 0.3)))


def test_the_variogram_under_a_map(rng):
    X, y = [360, 80] * rng.random((60, 2)), rng.standard_normal(60)
    ax = gm.plot.variogram(gm.GP(gm.Sphere(gm.Matern(2000, 0.5))).condition(X, y))
    h, gamma = line(ax, "model").get_xydata().T
    assert h[-1] > 5000
    assert_allclose(gamma, 1 - np.exp(-h / 2000), atol=1e-12)
    X = np.c_[X, 50 * rng.random(60)]
    ax = gm.plot.variogram(gm.GP(gm.Matern([90, 9, 30], 0.5)).condition(X, y))
    h, gamma = ax.collections[1].get_paths()[0].vertices.T
    assert (1 - np.exp(-h / 90) <= gamma + 1e-12).all()
    assert (gamma <= 1 - np.exp(-h / 9) + 1e-12).all()


def test_the_variogram_of_an_anisotropic_model_is_shown_along_and_across(rng):
    X, y = 100 * rng.random((200, 2)), rng.standard_normal(200)
    post = gm.GP(gm.Rotated(gm.Matern([90, 9], 0.5), 30), 0.1).condition(X, y)
    ax = gm.plot.variogram(post, 4, tolerance=10)
    for points, angle in zip(ax.collections, (30, 120), strict=True):
        expected = gm.variogram(X, y, 4, angle=angle, tolerance=10)
        assert_allclose(points.get_offsets(), np.c_[expected.distance, expected.gamma])
        h, gamma = line(ax, f"model at {angle}°").get_xydata().T
        turns = np.radians(angle - 30 + np.linspace(-10, 10, 2001))[:, None]
        correlation = np.exp(-h * np.hypot(np.cos(turns) / 90, np.sin(turns) / 9)).mean(axis=0)
        assert_allclose(gamma, 1.1 - correlation, rtol=1e-3)


def test_the_variogram_in_chosen_directions_on_the_globe_under_a_transform(rng):
    X, y = [360, 80] * rng.random((90, 2)), rng.lognormal(size=90)
    post = gm.GP(gm.Sphere(gm.Matern(2000, 0.5)), transform="log").condition(X, y)
    ax = gm.plot.variogram(post, 3, angle=[0, 90])
    expected = gm.variogram(X, np.log(y), 3, angle=90, radius=6371)
    assert_allclose(ax.collections[1].get_offsets(), np.c_[expected.distance, expected.gamma])
    h, gamma = line(ax, "model at 90°").get_xydata().T
    assert_allclose(gamma, 1 - np.exp(-h / 2000), atol=1e-12)
    assert ax.get_ylabel() == "semivariance of log(y)"


def test_column_names_stay_text():
    names = [r"cost in $ or \frac{ $", "$x_1$"]
    plane, path = model(2, columns=names), model(1, columns=names[:1])
    for ax in gm.plot.posterior(plane), gm.plot.explain(plane, [[0.5, 0.5]]).figure.axes[1]:
        ax.figure.canvas.draw()
        assert [ax.get_xlabel(), ax.get_ylabel()] == names
        assert not ax.yaxis.label.get_parse_math()
    prior = gm.plot.samples(gm.GP(gm.RBF()), pd.DataFrame({names[0]: [0, 1]}))
    for ax in gm.plot.posterior(path), gm.plot.explain(path), prior:
        ax.figure.canvas.draw()
        assert ax.get_xlabel() == names[0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gm.plot.posterior(model(3)), ValueError, "at most 2 column"),
        (lambda: gm.plot.samples(model(3)), ValueError, "at most 2 column"),
        (lambda: gm.plot.samples(model(2), size=13), ValueError, "size"),
        (lambda: gm.plot.check(gm.GP(gm.RBF())), TypeError, "has data"),
        (lambda: gm.plot.variogram(model(2), cutoff=1e-9), ValueError, "within the cutoff"),
        (lambda: gm.plot.explain(model(2), part="all"), ValueError, "part must be"),
        (lambda: gm.plot.samples(gm.GP(gm.RBF())), ValueError, "Q is needed"),
        (lambda: gm.plot.samples(gm.RBF(), [0]), TypeError, "GP or a Posterior"),
        (lambda: gm.plot.posterior(model(1), []), ValueError, "no points"),
        (lambda: gm.plot.posterior(model(1), target=1), ValueError, "target"),
        (lambda: gm.plot.posterior(model(1), level=95), ValueError, "level"),
        (lambda: gm.plot.posterior(model(1), ax="left"), TypeError, "ax must be"),
        (lambda: gm.plot.explain(gm.GP(gm.RBF()), [0]), TypeError, "has data"),
        (lambda: gm.plot.explain(model(3)), ValueError, "Q is needed"),
        (lambda: gm.plot.explain(model(1), [0], query=1), ValueError, "query"),
    ],
)
def test_refusals_leave_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not plt.get_fignums()


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[plot\]"'):
        gm.plot.spectrum(np.eye(2))


def test_a_map_across_the_date_line_keeps_to_its_data():
    post = gm.GP(gm.Sphere(gm.Matern(900)), 0.1).condition([[172, 0], [-171, 15]], [0, 1])
    ax = gm.plot.posterior(post)
    assert 165 < ax.get_xlim()[0] < 172 < 189 < ax.get_xlim()[1] < 195
    assert_allclose(ax.collections[1].get_offsets(), [[172, 0], [189, 15]])
    ax = gm.plot.posterior(post, np.mgrid[-190:-165, 0:16].reshape(2, -1).T)
    assert_allclose(ax.collections[1].get_offsets(), [[-188, 0], [-171, 15]])
    assert post.X[1, 0] == -171
    sloped = gm.GP(post.prior.kernel + gm.Linear(), 0.1).condition(post.X, post.y)
    assert gm.plot.posterior(sloped).get_xlim()[0] < -171


@pytest.mark.parametrize("likelihood", [None, gm.Poisson()])
def test_one_level_of_a_category_is_a_curve_with_its_own_data(likelihood):
    table = pd.DataFrame({"site": list("abab"), "depth": [0.0, 1, 2, 3]})
    kernel = gm.Categorical("site") * gm.RBF(dims="depth")
    post = gm.GP(kernel, 0.1, likelihood=likelihood).condition(table, [5, 6, 7, 8])
    Q = pd.DataFrame({"site": "b", "depth": np.linspace(0, 3, 9)})
    ax = gm.plot.posterior(post, Q)
    assert ax.get_xlabel() == "depth"
    assert_allclose(ax.lines[0].get_ydata(), post.predict_response(Q).mean)
    assert_allclose(ax.lines[1].get_xydata(), [[1, 6], [3, 8]])
    assert len(gm.plot.samples(post, Q, 2, rng=0).lines) == 3


def test_a_constant_column_of_many_does_not_count():
    post, Q = model(3), np.c_[np.full(7, 0.2), np.linspace(0, 1, 7), np.full(7, 0.6)]
    assert_allclose(line(gm.plot.posterior(post, Q), "mean").get_ydata(), post.predict_mean(Q))


def test_an_axis_of_categories_names_its_levels():
    table = pd.DataFrame({"site": list("abcabc"), "depth": [0.0, 0, 0, 1, 1, 1]})
    post = gm.GP(gm.Categorical("site") * gm.RBF(dims="depth"), 0.1).condition(table, range(6))
    assert [tick.get_text() for tick in gm.plot.posterior(post, table).get_xticklabels()] == [
        *"abc"
    ]


def test_the_default_model_is_plotted_without_its_rows_that_have_gaps():
    days, y = pd.Series(pd.date_range("2024", periods=12)), np.sin(np.arange(12.0))
    for X in days.mask(days.index == 4), np.where(days.index == 4, np.nan, days.index):
        post = gm.fit(X, y, average=False)
        assert_allclose(line(gm.plot.posterior(post), "data").get_ydata(), np.delete(y, 4))
        assert len(line(gm.plot.posterior(post, X), "mean").get_xdata()) == 11
        assert gm.plot.explain(post, X[:3]).has_data()


def test_the_variogram_of_the_default_model_of_a_map(rng):
    X, y = rng.random((30, 2)), rng.standard_normal(30)
    ax = gm.plot.variogram(gm.fit(X, y, average=False), 3, angle=0, tolerance=90)
    assert_allclose(ax.collections[0].get_offsets()[:, 1], gm.variogram(X, y, 3).gamma)


def test_the_band_of_one_of_two_classes_is_that_of_its_probability():
    x, q = np.arange(8.0), np.array([1.0, 3.5, 6.0])
    post = gm.GP(9 * gm.RBF(3), likelihood=gm.Multiclass()).condition(x, [*"aaaabbbb"])
    ax, latent = gm.plot.posterior(post, q, target=1), post.predict(q)
    assert ax.get_ylabel() == "P(b)"
    band = np.unique(ax.collections[0].get_paths()[0].vertices[:, 1])
    assert_allclose(band, np.sort(ndtr(np.array(latent.interval())[..., 1]), axis=None), atol=1e-6)


def test_residuals_are_normal_under_a_transform(rng):
    x, z = rng.random(20), rng.standard_normal(20)
    loo = gm.GP(gm.RBF(0.3), 0.5).condition(x, z).loo()
    post = gm.GP(gm.RBF(0.3), 0.5, transform="log").condition(x, np.exp(z))
    residuals = line(gm.plot.check(post).figure.axes[1], "residuals")
    assert_allclose(residuals.get_ydata(), (z - loo.mean) / loo.std, atol=1e-9)
