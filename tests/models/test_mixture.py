"""An averaged posterior, against sums over its members as users can form them."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import gramian as gm
from gramian import _memory
from gramian._inference.mixture import Mixture
from gramian._inference.predictions import MixturePrediction

RNG = np.random.default_rng(5)
X, Q = RNG.random((14, 2)), RNG.random((6, 2)) * 1.4
Y = np.sin(4 * X) + 0.1 * RNG.standard_normal((14, 2))
WEIGHTS = np.array([0.5, 0.3, 0.2])


def averaged(y, y_var=None):
    def latent(amplitude, length, noise):
        scales = (amplitude, 1 / amplitude) if y.ndim > 1 else None
        gp = gm.GP(amplitude * gm.RBF(length), noise, "constant", scales=scales)
        return gp.condition(X, y, y_var=y_var)

    mode = latent(1, 0.5, 0.02)
    members = latent(0.5, 0.3, 0.01), latent(1.5, 0.6, 0.03), latent(3, 1.2, 0.1)
    return gm.Posterior(mode.prior, Mixture(mode._latent, [m._latent for m in members], WEIGHTS))


CASES = {
    "one target": lambda: averaged(Y[:, 0]),
    "two targets": lambda: averaged(Y),
    "known variances": lambda: averaged(Y, 0.02 * X),
    "planned points": lambda: averaged(Y[:, 0]).condition(Q[:2] + 0.1),
}


@pytest.fixture(params=CASES)
def post(request):
    return CASES[request.param]()


@pytest.fixture(params=list(CASES)[:3])
def unplanned(request):
    """With planned points, members agree more in the mixture than their own means show."""
    return CASES[request.param]()


def average(values):
    return np.tensordot(WEIGHTS, np.array(list(values)), 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda post: post.predict(Q),
        lambda post: post.predict(Q, include_noise=True, y_var=Q[:, 0]),
        lambda post: post.predict(Q, component=0),
        lambda post: post.loo(),
    ],
)
def test_moments_and_quantiles(unplanned, call):
    post = unplanned
    p, each = call(post), list(map(call, post.members))
    assert_allclose(p.mean, average(own.mean for own in each))
    assert_allclose(p.var, average(own.var + own.mean**2 for own in each) - p.mean**2)
    for end, probability in zip(p.interval(0.9), (0.05, 0.95), strict=True):
        assert_allclose(average(stats.norm.cdf(end, o.mean, o.std) for o in each), probability)
    assert_array_equal(pickle.loads(pickle.dumps(p)).interval(), p.interval())


@given(st.integers(0, 999), st.sampled_from([1e-9, 0.5, 0.95, 1 - 1e-12]))
def test_quantiles_of_members_that_lie_far_apart_or_have_no_variance(seed, level):
    rng = np.random.default_rng(seed)
    means = rng.standard_normal((3, 5)) * 10.0 ** rng.integers(-3, 4, 5)
    deviations = 10.0 ** rng.integers(-6, 3, (3, 5)) * (rng.random((3, 5)) > 0.2)
    ends = MixturePrediction(means[0], means[0], WEIGHTS, means, deviations**2).interval(level)
    for sign, end in zip((1, -1), ends, strict=True):
        slack = 1e-9 * (np.abs(end) + deviations.max(axis=0)) + 1e-12
        before, after = (
            WEIGHTS @ special.ndtr((sign * (end - means) + step) / (deviations + 1e-100))
            for step in (-slack, slack)
        )
        assert (before <= (1 - level) / 2 * (1 + 1e-9)).all()
        assert (after >= (1 - level) / 2 * (1 - 1e-9)).all()


def test_covariances_and_their_parts(unplanned):
    post = unplanned
    p, C, parts = post.predict(Q), post.covariance(Q), post.explain(Q)
    means = [each.predict_mean(Q) for each in post.members]
    second = average(
        m.covariance(Q) + u * u[:, None] for m, u in zip(post.members, means, strict=True)
    )
    assert_allclose(post.predict_mean(Q), p.mean)
    assert_allclose(C, second - p.mean * p.mean[:, None], atol=1e-12)
    assert_array_equal(C, C.swapaxes(0, 1))
    assert_allclose(post.covariance(Q, Q[:2]), C[:, :2], atol=1e-12)
    assert_allclose(parts.hyperparameters, average((u - p.mean) ** 2 for u in means))
    assert_allclose(parts.residual + parts.noise + parts.trend + parts.hyperparameters, p.var)
    assert_allclose(parts.weights, average(each.explain(Q).weights for each in post.members))


def test_gradients(post):
    found = post.predict_gradient(Q)
    for j, step in enumerate(1e-6 * np.eye(2)):
        after, before = post.predict(Q + step), post.predict(Q - step)
        assert_allclose(found.d_mean[:, j], (after.mean - before.mean) / 2e-6, atol=1e-6)
        assert_allclose(found.d_var[:, j], (after.var - before.var) / 2e-6, atol=1e-6)


def test_draws_and_functions_fall_within_the_intervals(post):
    p = post.predict(Q)
    low, high = p.interval(0.8)
    for draws in post.sample(Q, 3000, rng=0), post.sample_functions(3000, rng=0, waves=64)(Q):
        assert_allclose([(draws < low).mean(0), (draws > high).mean(0)], 0.1, atol=0.03)
        assert_allclose((draws.mean(0) - p.mean) / p.std, 0, atol=0.08)
    assert post.sample(Q, 0).shape == post.sample_functions(0)(Q).shape == (0, *p.mean.shape)


@pytest.mark.parametrize("y", [Y[:, 0], Y], ids=["one", "two"])
def test_new_data_reweigh_the_members(y):
    post, new = averaged(y), np.sin(4 * Q[:3])[:, 0 if y.ndim == 1 else slice(2)]
    joint = WEIGHTS * np.exp([each.log_likelihood(Q[:3], new) for each in post.members])
    assert_allclose(post.log_likelihood(Q[:3], new), np.log(joint.sum()))
    planned = post.condition(Q)
    assert_array_equal(planned.weights, WEIGHTS)
    for later in post.condition(Q[:3], new), planned.condition(Q[:3], new):
        assert_allclose(later.weights, joint / joint.sum())
        whole = post.prior.condition(np.r_[X, Q[:3]], np.r_[y, new])
        assert_allclose(later.log_evidence, whole.log_evidence)
        assert_allclose(later.alpha, whole.alpha)


def test_a_planned_point_shrinks_the_members_disagreement_and_leaves_the_mean():
    post = gm.fit(X, np.sin(4 * X).prod(axis=1), kernel=gm.Matern([1, 1], nu=2.5), noise=0)
    planned, before = post.condition(Q), post.predict(Q)
    after, C, parts = planned.predict(Q), planned.covariance(Q + 0.1), planned.explain(Q + 0.1)
    assert_array_equal(planned.predict_mean(Q + 0.1), post.predict_mean(Q + 0.1))
    assert (after.var < 1e-4 * before.var).all()
    assert_allclose(after.interval(), [before.mean] * 2, atol=0.01 * before.std.max())
    total = parts.residual + parts.noise + parts.trend + parts.hyperparameters
    assert_allclose([C.diagonal(), total], [planned.predict(Q + 0.1).var] * 2)


def test_members_that_new_data_rule_out_are_dropped_and_the_prior_is_chosen_again(rng):
    more = rng.random((400, 2))
    values = averaged(Y[:, 0]).members[0].sample(more, rng=rng, include_noise=True)
    with pytest.warns(gm.ModelWarning, match="Fit again"):
        post = averaged(Y[:, 0]).condition(more, values)
    assert post.weights.tolist() == [1.0]
    assert post.prior == gm.GP(0.5 * gm.RBF(0.3), 0.01, "constant")
    assert_allclose(post.log_evidence, post.prior.log_likelihood(post.X, post.y))
    assert_allclose(pickle.loads(pickle.dumps(post)).predict(Q).var, post.predict(Q).var)


def test_one_model_is_its_own_member():
    post = gm.GP(gm.RBF(), 0.1).condition(X, Y)
    assert (post.members, post.weights.tolist()) == ((post,), [1.0])
    assert not post.explain(Q).hyperparameters.any()


def test_it_is_saved_and_pickled(post, tmp_path):
    gm.save(post, tmp_path / "model.npz")
    functions = post.sample_functions(5, rng=0, waves=16)
    assert_allclose(pickle.loads(pickle.dumps(functions))(Q), functions(Q), atol=1e-10)
    for again in gm.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(post)):
        assert [m.prior for m in (again, *again.members)] == [
            m.prior for m in (post, *post.members)
        ]
        assert_allclose(again.predict(Q).interval(), post.predict(Q).interval(), atol=1e-10)


@pytest.mark.parametrize(
    ("name", "change", "text"),
    [
        ("weights", lambda w: 2 * w, "sum to one"),
        ("weights", lambda w: w[1:], "for each member"),
    ],
)
def test_damaged_members_are_refused(name, change, text, tmp_path):
    gm.save(averaged(Y), tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as file:
        entries = dict(file)
    assert name in json.loads(entries["description"].item())["model"]
    np.savez(tmp_path / "model.npz", **{**entries, name: change(entries[name])})
    with pytest.raises(ValueError, match=f"damaged.*{text}"):
        gm.load(tmp_path / "model.npz")


def test_merged_members_that_cannot_fit_are_refused_once_the_mode_is_factored(
    tmp_path, monkeypatch
):
    points = np.tile(np.random.default_rng(0).random((100, 2)), (3, 1))
    mode, *members = (
        gm.GP(gm.Matern(length), 0.1, solver=gm.Dense()).condition(points, points[:, 0])
        for length in (0.5, 0.3, 0.6, 1.2)
    )
    post = gm.Posterior(mode.prior, Mixture(mode._latent, [m._latent for m in members], WEIGHTS))
    gm.save(post, tmp_path / "model.npz")
    triangles = 3 * 8 * 100**2 / 2  # bytes, for the members at the distinct points
    monkeypatch.setattr(_memory, "CHECKED_FROM", 0)
    monkeypatch.setattr(_memory, "available", lambda: 0.9 * triangles)
    with pytest.raises(MemoryError, match="members"):
        gm.load(tmp_path / "model.npz")
    monkeypatch.setattr(_memory, "available", lambda: 2 * triangles)
    assert_allclose(gm.load(tmp_path / "model.npz").predict_mean(Q), post.predict_mean(Q))
