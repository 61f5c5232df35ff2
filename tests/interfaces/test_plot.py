"""The pictures hold the numbers that they claim to show."""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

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


CALLS = {
    "spectrum": lambda **ax: gm.plot.spectrum(np.eye(3), **ax),
    "samples": lambda **ax: gm.plot.samples(model(1), **ax),
    "band": lambda **ax: gm.plot.posterior(model(1), **ax),
    "maps": lambda **ax: gm.plot.posterior(model(2), **ax),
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
        (lambda: gm.plot.samples(model(2)), ValueError, "at most 1 column"),
        (lambda: gm.plot.samples(gm.GP(gm.RBF())), ValueError, "Q is needed"),
        (lambda: gm.plot.samples(gm.RBF(), [0]), TypeError, "GP or a Posterior"),
        (lambda: gm.plot.posterior(model(1), []), ValueError, "no points"),
        (lambda: gm.plot.posterior(model(1), target=1), ValueError, "target"),
        (lambda: gm.plot.posterior(model(1), level=95), ValueError, "level"),
        (lambda: gm.plot.posterior(model(1), ax="left"), TypeError, "ax must be"),
        (lambda: gm.plot.explain(gm.GP(gm.RBF()), [0]), TypeError, "has data"),
        (lambda: gm.plot.explain(model(2)), ValueError, "Q is needed"),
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
