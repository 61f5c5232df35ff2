"""Draws under the Vecchia solver, against the kernel and against its own predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from catalogue import KERNELS, has_custom
from gramian._solvers.vecchia import draws

BUILT_IN = {name: kernel for name, kernel in KERNELS.items() if not has_custom(kernel)}


def grid(*sides):
    return np.indices(sides).reshape(len(sides), -1).T.astype(float)


SQUARE = grid(32, 32)
DESIGNS = {
    "square": SQUARE,
    "cube": grid(10, 10, 10),
    "strip": grid(200, 5) * [0.5, 3],
    "shuffled": np.random.default_rng(0).permutation(SQUARE),
    "masked": SQUARE[np.hypot(*(SQUARE - 12).T) > 7],
    "graded": SQUARE * (1 + SQUARE / 100),
    "slanted line": grid(1000) * [0.3, 0.4],
}


@pytest.fixture(autouse=True)
def without_exact_draws_on_grids(monkeypatch):
    """Grids are the hardest case for the approximate methods, which these tests are about."""
    monkeypatch.setattr(draws, "grid_sampler", lambda *_: None)


@pytest.fixture
def approximate(monkeypatch):
    """Small problems then take the routes of large ones."""
    monkeypatch.setattr(draws, "_FEW_POINTS", 0)
    monkeypatch.setattr(draws, "_LOW_RANK", 2)


@pytest.mark.parametrize("X", DESIGNS.values(), ids=DESIGNS)
@pytest.mark.parametrize(
    "kernel", [gm.RBF(6), gm.RationalQuadratic(8), gm.Matern(5, nu=0.5)], ids=repr
)
def test_sequential_simulation_has_the_kernels_covariance(kernel, X):
    root = draws.SequentialRoot.of(kernel, X, 30).correlate(np.eye(len(X)))
    rows = np.arange(0, len(X), 9)
    assert_allclose(root[rows] @ root.T, gm.reference.gram(kernel, X[rows], X), atol=0.06)


@pytest.mark.parametrize(
    ("kernel", "sides"), [(gm.RBF([4, 12]), (100, 120)), (gm.RBF(4), (22, 23, 24))], ids=repr
)
def test_sequential_simulation_is_stable_and_smooth_on_larger_grids(rng, kernel, sides):
    X = grid(*sides)
    root = draws.SequentialRoot.of(kernel, X, 30)
    maps = root.correlate(rng.standard_normal((len(X), 60))).reshape(*sides, 60)
    assert np.abs(maps).max() < 6
    assert_allclose(maps.var(), 1, atol=0.1)
    for axis, step in enumerate(np.eye(len(sides))):
        k1, k2 = gm.reference.gram(kernel, [0 * step], [step, 2 * step])[0]
        assert_allclose(np.diff(maps, 2, axis=axis).var(), 6 - 8 * k1 + 2 * k2, rtol=0.15)


@pytest.mark.usefixtures("approximate")
@pytest.mark.parametrize("kernel", BUILT_IN.values(), ids=BUILT_IN)
def test_every_kernel_is_drawn_with_its_covariance(monkeypatch, kernel):
    monkeypatch.setattr(draws, "_WAVES", 256)
    monkeypatch.setattr(draws, "_FREQUENCY_SETS", 16)
    Q, count = grid(5, 5, 5) / 3 + 0.1, 2000
    found = gm.GP(kernel, solver=gm.Vecchia()).sample(Q, count, rng=0)
    K = gm.reference.gram(kernel, Q)
    scale = np.sqrt(np.outer(K.diagonal(), K.diagonal()))
    assert np.abs((found.T @ found / count - K) / scale).max() < 6 / np.sqrt(count)


@pytest.mark.usefixtures("approximate")
@pytest.mark.parametrize(
    ("kernel", "noise"),
    [
        (gm.Matern(0.3, nu=0.5), 0.05),
        (gm.Matern(0.3, nu=1.5), 0),
        (gm.RBF(0.4), 0.1),
        (gm.RBF(0.15), 0),
        (gm.RBF(0.2, dims=0) + gm.Matern(0.2, dims=1), 1e-4),
    ],
    ids=repr,
)
def test_a_posteriors_draws_agree_with_its_predictions(rng, kernel, noise):
    X, Q, count = rng.random((300, 2)), grid(10, 10) / 9, 600
    post = gm.GP(kernel, noise, "constant", gm.Vecchia(15, 0)).condition(X, np.sin(3 * X[:, 0]))
    p, found = post.predict(Q), post.sample(Q, count, rng=0)
    assert np.abs((found.mean(axis=0) - p.mean) / p.std).max() < 4.5 / np.sqrt(count)
    assert_allclose(found.std(axis=0), p.std, rtol=0.2)
    assert_allclose(found.mean(axis=1).std(), np.sqrt(post.covariance(Q).mean()), rtol=0.12)


@pytest.mark.usefixtures("approximate")
def test_repeated_queries_and_unused_columns_give_equal_values():
    Q = np.tile(grid(12, 12, 2), (2, 1))
    found = gm.GP(gm.Matern(3, dims=[0, 1]), solver=gm.Vecchia()).sample(Q, rng=0)
    found = found.reshape(2, 144, 2)
    assert_array_equal(found, np.broadcast_to(found[:1, :, :1], found.shape))
    assert found.std() > 0.3
