"""Draws on grids have the model's covariance to rounding, which is read off without sampling."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from gramian._solvers.grids import sampler
from gramian._solvers.grids.axes import grid_axes
from gramian._solvers.grids.request import Request
from gramian._solvers.grids.torus import TorusSpectrum
from internals import regression_of


def grid(*sides):
    return np.indices(sides).reshape(len(sides), -1).T.astype(float)


class Basis:
    """Stands in for a generator: each number that it is asked for is one in a draw of its own.

    The draws' outer products then add up to their covariance. Odd draws get no numbers: they are
    the imaginary parts of the even ones.
    """

    def __init__(self):
        self.used = 0

    def standard_normal(self, shape):
        rows = math.prod(shape[:-1])
        normals = np.zeros((rows, shape[-1]))
        if shape[-1] > 2:  # a first call of two only counts
            normals[np.arange(rows), 2 * (self.used + np.arange(rows))] = 1
        self.used += rows
        return normals.reshape(shape)

    def spawn(self, count):
        return [self] * count


@pytest.fixture(autouse=True)
def one_thread():
    before = gm.get_num_threads()
    gm.set_num_threads(1)
    yield
    gm.set_num_threads(before)


def basis_draws(field):
    field.draw(counter := Basis(), 2)
    return field.draw(Basis(), 2 * counter.used + 4)


def assert_exact(kernel, fields, points):
    C, expected = 0, gm.reference.gram(kernel, points)
    for draws in map(basis_draws, fields):
        C = C + draws @ draws.T
        mixed = draws[:, ::2] @ draws[:, 1::2].T  # the two parts of a transform are independent
        assert_allclose(mixed, mixed.T, atol=1e-12 * expected.max())
    assert_allclose(C, expected, atol=1e-12 * expected.max(), rtol=0)


RNG = np.random.default_rng(0)
PLANE = RNG.permutation(grid(7, 5) * [1, 0.5] + [-3, 10])[:30]
ON, OFF = np.array([[-4, 10.5], [1, 11.0]]), np.array([[0.3, 10.2], [-3.5, 12.4], [0.3, 10.2]])
NONE = np.empty((0, 2))
EMBEDDED = {
    "no data": (2 * gm.Matern([1, 0.5], 0.5), NONE, PLANE),
    "on the grid": (gm.Matern([0.8, 0.3], 2.5), ON, PLANE),
    "off the grid": (3 * gm.Matern([0.8, 0.3], 1.5), np.r_[OFF, ON], PLANE),
    "padded": (gm.Matern([4, 2], 0.5), OFF[:1], PLANE),
    "short period": (gm.Spherical(2.5), OFF, grid(14, 3) + np.array([-3, 10])),
    "smooth": (gm.RBF(2.5), np.array([[3.3], [3.3001], [-2.5]]), grid(60)),
    "oscillating": (gm.Matern(4, 1.0) * gm.Cosine(5), np.array([[7.25]]), grid(40)),
    "rotated": (gm.Rotated(gm.Matern([1.5, 0.4], 0.5), 30), OFF, PLANE),
    "solid": (gm.Matern(0.6, 1.5), np.array([[0.5, 1.2, 2.9]]), grid(3, 4, 4)),
    "a slice": (gm.Matern(1, 0.5), np.array([[2, 0.4, 1], [1, 0, 1]]), grid(5, 1, 4)),
    "an unused column": (gm.Matern(1, dims=[2, 0]), np.array([[1, 0.3, 1]]), grid(4, 2, 5)),
}


@pytest.mark.parametrize(("kernel", "X", "Q"), EMBEDDED.values(), ids=EMBEDDED)
def test_an_embedding_is_exact(kernel, X, Q):
    attempts = (
        attempt() for _, attempt in sampler.embeddings(kernel, Request(X, Q, grid_axes(Q), 2))
    )
    assert_exact(kernel, [next(filter(None, attempts))], np.r_[X, Q])


UNEVEN = np.exp(grid(6, 5) / 3)
SEPARABLE = [
    (2 * gm.RBF([3, 0.5]), OFF, PLANE),
    (gm.Matern(2, np.inf) * gm.Periodic([1, 2], [3.3]), NONE, UNEVEN),
    ((gm.Matern(2, 0.5, dims=1) * (gm.Linear(dims=0) + 2)) ** 2, OFF, UNEVEN),
    (gm.RBF([1, 2], dims=[2, 0]), np.array([[50, 0.5, 0.5]]), grid(4, 2, 3)),
    (gm.RBF([1, 2, 30]), RNG.random((4, 3)), grid(3, 4, 9)),
    (gm.Constant(2), OFF, PLANE),
    (0 * gm.RBF(), OFF, PLANE),
]


@pytest.mark.parametrize(("kernel", "X", "Q"), SEPARABLE)
def test_axis_by_axis_is_exact(kernel, X, Q):
    field = sampler.separable_field(kernel, Request(X, Q, grid_axes(Q), 2), 1e9)
    assert_exact(kernel, [field], np.r_[X, Q])


MIXTURES = [
    (2 * gm.Matern([30, 5], 2.5), OFF, grid(4, 3)),
    (gm.Matern(1e4, 0.5), OFF[:1], grid(2, 2)),
    (gm.Matern([0.3, 2], 12.0) * gm.Cosine(3, dims=1), NONE, np.exp(grid(3, 3) / 3)),
    (gm.RationalQuadratic(2, 1.7, dims=[2, 0]), np.array([[0.5, 9, 0.1]]), grid(3, 1, 2)),
]


@pytest.mark.parametrize(("kernel", "X", "Q"), MIXTURES)
def test_a_mixture_of_length_scales_is_exact(kernel, X, Q):
    _, field = sampler.mixture_field(kernel, Request(X, Q, grid_axes(Q), 2))
    assert_exact(kernel, [field], np.r_[X, Q])


@pytest.mark.parametrize("length", [0.03, 2.0])
def test_draws_of_outputs_that_some_points_lack(length, rng):
    X, Y = rng.random((8, 2)), rng.standard_normal((8, 2))
    Y[::3, 0] = np.nan
    kernel = gm.Matern(length, 2.5) * gm.Outputs([[1, 0.8], [0.8, 2]])
    post, Q = gm.GP(kernel, 0.01).condition(X, Y), grid(50, 50) / 49
    p = post.predict(Q)
    standard = (post.sample(Q, 60, rng) - p.mean) / p.std
    assert_allclose(standard.std(axis=(0, 1)), 1, atol=0.15)
    C = np.array([post.covariance(q[None], cross=True)[0, :, 0] for q in Q[::50]])
    correlation = np.mean(C[:, 0, 1] / np.sqrt(C[:, 0, 0] * C[:, 1, 1]))
    assert_allclose(standard.prod(axis=2).mean(), correlation, atol=0.15)


def test_a_stationary_field_times_a_plane():
    Q = grid(300, 300) + 1
    draws = gm.GP(gm.Matern(2) * gm.Linear()).sample(Q, 2, rng=0)
    assert_allclose((draws / np.hypot(*Q.T)).var(), 1, atol=0.05)


def test_a_sum_is_drawn_term_by_term():
    kernel = 5 + gm.Linear() + gm.Cosine(3.3, dims=0) + gm.Matern(0.5) + gm.Spherical(2)
    Q = grid(16, 10) + np.array([-3, 9])
    fields = sampler._fields(kernel, Request(OFF, Q, grid_axes(Q), 2), 1e9)
    assert len(fields) == 4  # the last two share an embedding
    assert_exact(kernel, fields, np.r_[OFF, Q])


@pytest.mark.parametrize("solver", [None, gm.Dense(), gm.Inducing(OFF[:2])])
def test_posterior_draws_have_the_covariance(solver, monkeypatch, rng):
    post = gm.GP(gm.Matern([1, 0.4]), 0.1, solver=solver).condition(np.r_[OFF, ON], np.arange(5.0))
    factor = regression_of(post).factor
    monkeypatch.setattr(sampler, "_SETUP", -1e8)  # so small a grid is not otherwise worth it
    monkeypatch.setattr(np.random, "Generator", lambda _: Basis())
    draws = factor.draw(PLANE, 1000, rng)
    assert_allclose(draws.T @ draws, post.covariance(PLANE), atol=1e-11)


@pytest.mark.parametrize("solver", [None, gm.Vecchia()])
def test_a_large_conditional_simulation_with_a_trend_and_noise(solver, rng):
    X, Q = rng.integers(80, size=(12, 2)) / 2, rng.permutation(grid(60, 50))[:2500] + 1e7
    post = gm.GP(gm.Matern(2), 0.3, "linear", solver).condition(X + 1e7, X[:, 0])
    with mock.patch.object(
        TorusSpectrum, "draw", autospec=True, side_effect=TorusSpectrum.draw
    ) as used:
        draws = post.sample(Q, 41, rng, include_noise=True)
    assert used.called
    p = post.predict(Q, include_noise=True)
    assert_allclose(((draws - p.mean) / p.std).std(), 1, atol=0.03)


@pytest.mark.parametrize("kernel", [gm.Matern(3), gm.RBF(40)])
def test_the_bits_do_not_depend_on_the_threads(kernel):
    post, Q = gm.GP(kernel, 0.1).condition(OFF, [1, 2, 3]), grid(300, 250)
    expected = post.sample(Q, 3, rng=0)
    gm.set_num_threads(3)
    assert_array_equal(post.sample(Q, 3, rng=0), expected)
    with mock.patch("threading.Thread.start", side_effect=RuntimeError):
        assert_array_equal(post.sample(Q, 3, rng=0), expected)


@given(
    st.floats(-1e7, 1e7),
    st.floats(1e-3, 1e3),
    st.integers(2, 300),
    st.sampled_from(["multiples", "linspace", "sums"]),
)
def test_lines_are_found_through_rounding_masks_and_shuffles(origin, step, size, way):
    lines = {
        "multiples": origin + step * np.arange(size),
        "linspace": np.linspace(origin, origin + step * (size - 1), size),
        "sums": origin + np.cumsum(np.full(size, step)),
    }[way]
    rng = np.random.default_rng(size)
    index = rng.permutation(np.r_[0, 1, rng.integers(size, size=size)])
    (axis,) = grid_axes(lines[index, None])
    assert_array_equal(axis.line_of, index)
    assert axis.step == pytest.approx(step, rel=1e-5)


@pytest.mark.parametrize(
    "stored",
    [
        np.float32,
        lambda x: x.round(4),
        lambda x: [float(f"{value:.7g}") for value in x],
        lambda x: x.astype(np.float32).astype(str),
    ],
)
def test_lines_are_found_as_files_store_them(stored):
    index = np.delete(np.arange(500), [7, 8, 300])
    x = np.array(stored(-95.9 + index / 120), float)
    (axis,) = grid_axes(x[:, None])
    assert_array_equal(axis.line_of, index)
    assert_array_equal(axis.lines[index], x)
    assert axis.step == pytest.approx(1 / 120, rel=1e-4)


def test_other_points_are_no_grid(rng):
    moved = grid(40, 30)
    moved[17, 1] += 1e-9
    assert [axis.step for axis in grid_axes(moved)] == [1, None]
    for Q in rng.random((500, 1)), rng.random((500, 2)), grid(999)[:, [0, 0]], [[-1e308], [1e308]]:
        assert grid_axes(np.array(Q)) is None


def test_where_no_exact_way_is_affordable_the_error_names_the_others():
    with pytest.raises(MemoryError, match=r"sample_functions.*Vecchia"):
        gm.GP(gm.Rotated(gm.Matern([1e4, 2e4]), 30)).sample(grid(700, 700))


@pytest.mark.parametrize("levels", [[0.1, 0.2, 0.3, 0.4], [0, 1, 3, 4]])
@pytest.mark.parametrize("covariance", [None, 0.5])
def test_levels_that_look_evenly_spaced_keep_their_own_values(levels, covariance):
    Q = np.stack(np.meshgrid(np.linspace(0, 1, 600), levels), -1).reshape(-1, 2)
    gp = gm.GP(gm.Matern(0.3, dims=0) * gm.Categorical(1, covariance), 1e-4)
    post = gp.condition(Q[::40], np.sin(5 * Q[::40, 0]))
    with mock.patch.object(sampler, "separable_field", wraps=sampler.separable_field) as used:
        draws = post.sample(Q, 20, rng=0)
    assert used.called
    p = post.predict(Q)
    assert_allclose(((draws - p.mean) / p.std).reshape(20, 4, -1).std(axis=(0, 2)), 1, atol=0.2)
