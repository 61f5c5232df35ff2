"""Draws have the model's mean and covariance, whichever way they are made."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from internals import regression_of

X, Q = np.linspace(0, 1, 9), np.linspace(-0.5, 1.5, 700)
MODELS = {
    "smooth prior": gm.GP(2 * gm.RBF(0.7), 0.1, 3.0),
    "smooth posterior": gm.GP(2 * gm.RBF(0.7), 0.1).condition(X, np.sin(X), y_var=X),
    "noise-free posterior": gm.GP(gm.RBF(0.4)).condition(X, np.sin(X)),
    "trend": gm.GP(gm.RBF(0.7), 0.1, "linear").condition(X, np.sin(X)),
    "rough posterior": gm.GP(gm.Spherical(0.5), 0.1).condition(X, np.sin(X)),
    "two scales": gm.GP(gm.RBF(0.7), 0.1, scales=[1, 9]).condition(X, np.c_[X, -X]),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("method", ["auto", "sqrt", "cholesky"])
@pytest.mark.parametrize("noisy", [False, True])
def test_moments(model, method, noisy):
    options = {"include_noise": True, "y_var": Q**2} if noisy else {}
    some, size = slice(None, None, 70), 2000
    draws = np.atleast_3d(model.sample(Q, size, 0, method, **options))[:, some, -1]
    C = np.atleast_3d(model.covariance(Q, **options))[some, some, -1]
    mean = model.predict_mean(Q).reshape(len(Q), -1)[some, -1]
    deviation = np.sqrt(C.diagonal()) + 1e-6
    assert np.abs((draws.mean(axis=0) - mean) / deviation).max() < 4 / np.sqrt(size)
    assert np.abs((np.cov(draws.T) - C) / np.outer(deviation, deviation)).max() < 6 / np.sqrt(size)


class Axes:
    """Stands in for a generator: each normal number becomes one axis of a basis of draws."""

    def __init__(self):
        self.used = 0

    def standard_normal(self, shape):
        self.used += shape[0]
        return np.eye(*shape, k=self.used - shape[0])


@pytest.mark.parametrize("noise", [0, 0.01])
def test_low_rank_draws_have_the_covariance_to_rounding(noise, rng, monkeypatch):
    monkeypatch.setattr(np.random, "default_rng", lambda seed: Axes())
    post = gm.GP(gm.RBF(0.2), noise, solver=gm.Dense()).condition(X, X)
    draws = regression_of(post).factor.draw(Q[:, None], 100, rng)
    assert_allclose(draws.T @ draws, post.covariance(Q), atol=1e-11)


def test_a_smooth_draw_at_more_points_than_a_matrix_could_hold():
    x = np.linspace(-2, 2, 400_000)
    draw = gm.GP(gm.RBF()).condition([0], [1]).sample(x, rng=0)
    assert_allclose(draw[200_000], 1, atol=1e-4)
    assert 0 < np.abs(np.diff(draw, 2)).max() < 1e-8


def test_the_named_methods_are_what_they_say():
    model, q = MODELS["rough posterior"], Q[::20]
    z, C = np.random.default_rng(3).standard_normal((4, len(q))), model.covariance(q)
    mean = model.predict_mean(q)
    assert_allclose(model.sample(q, 4, 3, "sqrt"), mean + z @ gm.sqrt_psd(C), atol=1e-12)
    assert_allclose(
        model.sample(q, 4, 3, "cholesky"), mean + z @ np.linalg.cholesky(C).T, atol=1e-12
    )


@pytest.mark.parametrize("method", ["auto", "sqrt", "cholesky"])
def test_noise_free_data_are_drawn_as_they_are(method):
    x = np.linspace(0, 3, 150)
    draws = gm.GP(1e6 * gm.RBF()).condition(x, 1e3 * np.sin(x)).sample(x, 3, 0, method)
    assert_allclose(draws, [1e3 * np.sin(x)] * 3, atol=0.01)


def test_a_seed_or_a_generator():
    gp = MODELS["smooth prior"]
    assert_array_equal(gp.sample(Q, rng=4), gp.sample(Q, rng=np.random.default_rng(4)))
    assert not np.array_equal(gp.sample(Q), gp.sample(Q))
