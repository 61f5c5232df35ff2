"""Models of a transform of y, against quadrature over the model of the transformed values."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import gramian as gm
from gramian._inference.mixture import Mixture

x, q = np.linspace(0, 5, 16), np.array([0.4, 0.7, 2.6, 3.3, 6.5])
y = (1.05 + np.sin(1.4 * x)) ** 2 + 0.05 * np.cos(31 * x) ** 2
NOISE, TAU = 0.04, 2 * np.pi
# The transform, its inverse, and its slope.
FORMULAS = {
    "log": (np.log, np.exp, lambda y: 1 / y),
    "sqrt": (np.sqrt, lambda z: np.maximum(z, 0) ** 2, lambda y: 0.5 / np.sqrt(y)),
}
NODES = np.linspace(-9, 9, 721)
WEIGHTS = stats.norm.pdf(NODES) * (NODES[1] - NODES[0])
each_transform = pytest.mark.parametrize("name", FORMULAS)


def models(name, mean="constant"):
    plain = gm.GP(gm.RBF(), NOISE, mean).condition(x, FORMULAS[name][0](y))
    return gm.GP(gm.RBF(), NOISE, mean, transform=name).condition(x, y), plain


def expected_y(name, f):
    return FORMULAS[name][1](np.asarray(f)[..., None] + NOISE**0.5 * NODES) @ WEIGHTS


@each_transform
def test_moments_and_intervals_are_those_of_the_expected_y(name):
    (post, plain), inverse = models(name), FORMULAS[name][1]
    f, z = plain.predict(q), plain.predict_response(q)
    for ours, normal, function in [
        (post.predict(q), f, lambda f: expected_y(name, f)),
        (post.predict_response(q), z, inverse),
        (post.loo(), plain.loo(), inverse),
    ]:
        values = function(normal.mean[:, None] + normal.std[:, None] * NODES)
        assert_allclose(ours.mean, values @ WEIGHTS, rtol=1e-5)
        assert_allclose(ours.var, values**2 @ WEIGHTS - ours.mean**2, rtol=1e-3)
        assert_allclose(ours.interval(0.9), function(np.array(normal.interval(0.9))), rtol=1e-3)
    assert_allclose(post.predict_mean(q), post.predict_response(q).mean)


@each_transform
def test_draws_and_functions_have_the_covariance(name):
    post = models(name)[0]
    p, C = post.predict(q[:4]), post.covariance(q[:4])
    assert_allclose(C.diagonal(), p.var)
    assert_allclose(post.covariance(q[:4], q[:2]), C[:, :2])
    assert_allclose(post.covariance(q[:4], cross=True)[:, 0, :, 0], C)
    for draws in (
        post.sample(q[:4], 20_000, rng=0),
        post.sample_functions(20_000, 0, waves=32)(q[:4]),
    ):
        assert_allclose((draws.mean(0) - p.mean) / p.std, 0, atol=0.03)
        assert_allclose(
            np.cov(draws.T) / p.std / p.std[:, None], C / p.std / p.std[:, None], atol=0.06
        )


@each_transform
def test_derivatives_by_the_queries(name):
    post, step = models(name, "linear")[0], 1e-6
    slopes, functions = post.predict_gradient(q), post.sample_functions(3, rng=0, waves=16)
    after, before = post.predict(q + step), post.predict(q - step)
    assert_allclose(slopes.d_mean[:, 0], (after.mean - before.mean) / (2 * step), rtol=1e-5)
    assert_allclose(slopes.d_var[:, 0], (after.var - before.var) / (2 * step), rtol=1e-5)
    change = (functions(q + step) - functions(q - step)) / (2 * step)
    assert_allclose(functions.gradient(q)[..., 0], change, rtol=1e-5, atol=1e-8)


@each_transform
def test_densities_have_the_jacobian_and_other_results_are_transformed(name):
    (post, plain), slope = models(name, 0.5), FORMULAS[name][2]
    assert_allclose(post.log_evidence, plain.log_evidence + np.log(slope(y)).sum())
    early = post.prior.condition(x[:9], y[:9])
    assert_allclose(early.log_likelihood(x[9:], y[9:]), post.log_evidence - early.log_evidence)
    assert_allclose(early.condition(x[9:], y[9:]).predict(q).var, post.predict(q).var)
    assert_allclose(post.alpha, plain.alpha)
    assert_allclose(post.explain(q).residual, plain.explain(q).residual)
    assert_allclose(post.predict(q, component=0).var, plain.predict(q, component=0).var)
    known = gm.GP(gm.RBF(), NOISE, 0.5).condition(
        x, FORMULAS[name][0](y), y_var=0.01 * slope(y) ** 2
    )
    assert_allclose(post.prior.condition(x, y, y_var=0.01).alpha, known.alpha)


@each_transform
def test_a_fit_is_that_of_the_transformed_values_and_survives_a_file(name, tmp_path):
    post, plain = (
        gm.GP(gm.RBF(), transform=name).fit(x, y),
        gm.GP(gm.RBF()).fit(x, FORMULAS[name][0](y)),
    )
    assert post.prior.transform == name
    assert post.prior.parameters == pytest.approx(plain.prior.parameters)
    assert post.fit_report.stderr == pytest.approx(plain.fit_report.stderr)
    assert_allclose(post.fit_report.value, post.log_evidence, atol=1e-3)
    gm.save(post, tmp_path / "model.npz")
    assert_allclose(
        gm.load(tmp_path / "model.npz").predict(q).interval(), post.predict(q).interval()
    )


def mixture(values):
    gps = [
        gm.GP(k, NOISE, "constant", transform=g)
        for k in (gm.RBF(), gm.Matern())
        for g in (None, *FORMULAS)
    ]
    posts = [gp.condition(x, values) for gp in gps]
    weights = np.arange(1, 7) / 21
    return gm.Posterior(
        gps[1], Mixture(posts[1]._latent, [p._latent for p in posts], weights)
    ), posts


def cdf(member, values, is_response, at):
    """Of a member's prediction, by a root of its link, from the model of the transformed values."""
    name, gp = member.prior.transform, gm.GP(member.prior.kernel, NOISE, "constant")
    z = gp.condition(x, FORMULAS[name][0](values) if name else values).predict(
        q, include_noise=is_response
    )
    low, high = z.mean - 40 * z.std, z.mean + 40 * z.std
    for _ in range(50):
        f, s = (low + high) / 2, NOISE**0.5
        squares = (f**2 + NOISE) * special.ndtr(f / s) + f * s * np.exp(
            -(f**2) / 2 / NOISE
        ) / TAU**0.5
        function = {None: f, "log": np.exp(f + NOISE / 2), "sqrt": squares}[name]
        is_above = (FORMULAS[name][1](f) if name and is_response else function) > at
        low, high = np.where(is_above, low, f), np.where(is_above, f, high)
    return special.ndtr((low - z.mean) / z.std)


@given(st.sampled_from([0.01, 0.5, 0.9, 0.9999]), st.sampled_from([0.01, 1.0, 30.0]), st.booleans())
def test_quantiles_of_members_with_different_transforms(level, unit, is_response):
    post, members = mixture(unit * y)
    ends = pickle.loads(pickle.dumps(post.predict(q, include_noise=is_response))).interval(level)
    for end, probability in zip(ends, ((1 - level) / 2, (1 + level) / 2), strict=True):
        slack = 1e-5 * np.abs(end) + 1e-12
        below, above = (
            post.weights @ [cdf(member, unit * y, is_response, value) for member in members]
            for value in (end - slack, end + slack)
        )
        assert (below <= probability + 1e-9).all()
        assert (above >= probability - 1e-9).all()


def test_an_average_over_transforms_in_every_call(tmp_path):
    post, members = mixture(y)
    p, draws, step = post.predict(q[:4]), post.sample(q[:4], 20_000, rng=0), 1e-6
    assert_allclose(p.mean, post.weights @ [member.predict_mean(q[:4]) for member in members])
    assert_allclose(post.covariance(q[:4]).diagonal(), p.var)
    low, high = p.interval(0.8)
    assert_allclose([(draws < low).mean(0), (draws > high).mean(0)], 0.1, atol=0.01)
    change = (post.predict(q + step).var - post.predict(q - step).var) / (2 * step)
    assert_allclose(post.predict_gradient(q).d_var[:, 0], change, rtol=1e-4)
    assert_allclose(post.predict(q, component=0).var, members[1].predict(q, component=0).var)
    planned = post.condition(q)
    assert_allclose(planned.predict_mean(q), post.predict_mean(q), rtol=1e-14)
    assert (planned.predict(q).var < post.predict(q).var).all()
    gm.save(planned, tmp_path / "model.npz")
    assert_allclose(
        gm.load(tmp_path / "model.npz").predict(q).interval(), planned.predict(q).interval()
    )


def test_zeros_lie_within_the_intervals_of_the_square_root():
    rain = np.maximum(np.sin(2 * x), 0)
    post = gm.GP(gm.Matern(), transform="sqrt").fit(x, rain, average=True)
    assert np.isfinite(post.log_evidence)
    assert (post.predict_response(x[rain == 0]).interval()[0] == 0).all()


def test_what_is_refused():
    for call, message in [
        (lambda: gm.GP(gm.RBF(), transform="exp"), "'sqrt' or 'log'"),
        (lambda: gm.GP(gm.RBF(), transform="log").condition([0, 1], [1, 0]), "positive.*index 1"),
        (lambda: gm.GP(gm.RBF(), transform="sqrt").fit([0, 1], [-1, 0]), "holds -1"),
        (lambda: gm.GP(gm.RBF(), likelihood=gm.StudentT(), transform="log"), "Gaussian errors"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
