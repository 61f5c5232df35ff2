"""Sphere and Rotated, beyond the conformance suite."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import gramian as gm
from catalogue import squared_exponential
from gramian._isa import core
from gramian._kernels.embedding import embedded, unfolded
from gramian.reference import kernels as mirror


def close(found, expected, tolerance):
    assert_allclose(found, expected, rtol=0, atol=tolerance * (np.abs(expected).max() or 1))


def globe(rng, n):
    return np.c_[rng.uniform(-180, 180, n), np.degrees(np.arcsin(rng.uniform(-1, 1, n)))]


def ridges(rng, n, angle, kernel=None):
    X = 100 * rng.random((n, 2))
    truth = gm.GP(gm.Rotated(kernel or gm.Matern([60, 10]), angle), 0.01, 0.0)
    return truth, X, truth.sample(X, rng=rng, method="cholesky", include_noise=True)


def test_distance_is_the_chord_by_the_haversine_formula(rng):
    P = np.r_[globe(rng, 30), [[179.5, 10], [-179.5, 10], [720, -30], [0, -30]]]
    lon, lat = np.radians(P).T
    haversine = np.sin((lat - lat[:, None]) / 2) ** 2
    haversine += np.outer(np.cos(lat), np.cos(lat)) * np.sin((lon - lon[:, None]) / 2) ** 2
    K = gm.gram(gm.Sphere(gm.Matern(3000, nu=0.5)), P)
    close(K, np.exp(-2 * 6371 * np.sqrt(haversine) / 3000), 1e-14)


def test_one_place_under_several_names_is_one_point():
    for P in [[0, 90], [77, 90]], [[-170.25, 5], [189.75, 5]], [[180, -40], [-180, -40]]:
        assert gm.gram(gm.Sphere(gm.Matern(1, nu=0.1)), P)[0, 1] == 1


@pytest.mark.parametrize(("angle", "long_way"), [(0, [1, 0]), (90, [0, 1]), (30, [3**0.5, 1])])
def test_the_first_length_lies_at_the_angle(angle, long_way):
    along = np.array(long_way) / np.hypot(*long_way)
    K = gm.gram(gm.Rotated(gm.RBF([4, 1]), angle), [[0, 0]], [along, [-along[1], along[0]]])
    close(K[0], np.exp([-1 / 32, -1 / 2]), 1e-15)


@pytest.mark.parametrize("inner", [gm.Matern([2, 0.5]), gm.SHO(2, 3, dims=1), gm.Periodic(1, 2)])
def test_points_far_from_the_origin_lose_no_digits(inner, rng):
    X, kernel = rng.integers(0, 2**12, (20, 2)) / 2**10, gm.Rotated(inner, 33)
    close(gm.gram(kernel, X + 2.0**40), gm.gram(kernel, X), 1e-14)


def test_a_rotated_kernel_against_mpmath():
    with mpmath.workdps(40):
        z = mpmath.mpc(3, -1) * mpmath.expjpi(-mpmath.mpf(200) / 180)
        expected = float(mpmath.exp(-mpmath.hypot(z.real / 5, z.imag / 2)))
    close(gm.gram(gm.Rotated(gm.Matern([5, 2], 0.5), 200), [[1, 1]], [[4, 0]]), expected, 1e-15)


ON_A_PLANE = [
    gm.RBF(0.8),
    gm.RationalQuadratic([1.2, 0.5], 0.7, dims=[1, 0]),
    gm.Matern(0.7, 2.5, dims=1),
    gm.Periodic([0.9, 1.4], [0.7, 1.1]),
    gm.Cosine(0.8, dims=1),
    gm.SHO(0.7, 3, dims=0),
    gm.Linear(dims=1),
    gm.Constant(1.3),
]
ORDERS = st.sampled_from([None, [1, 0]])
planar = st.recursive(
    st.sampled_from(ON_A_PLANE),
    lambda inner: st.one_of(
        st.builds(lambda a, b: a + 0.5 * b, inner, inner),
        st.builds(lambda a, b: a * b, inner, inner),
        st.builds(gm.Rotated, inner, st.sampled_from([0, -20, 115]), ORDERS),
    ),
    max_leaves=4,
)
mapped = st.one_of(
    st.builds(lambda k: gm.Rotated(k, 40, dims=[2, 0]), planar),
    st.builds(lambda k: gm.Sphere(gm.Rotated(k, 10, [2, 1]) * gm.RBF(2), [0, 1], 20), planar),
    st.builds(lambda k: 2 * gm.Sphere(gm.Linear(), [1, 2], 1) + gm.Rotated(k, 5, [0, 1]), planar),
)


@given(mapped)
def test_any_nesting_agrees_with_the_mirror_and_with_its_unfolding(kernel):
    rng = np.random.default_rng(0)
    X, Q, y = rng.random((11, 3)), rng.random((5, 3)), rng.standard_normal(11)
    K = gm.reference.gram(kernel, X)
    close(gm.gram(kernel, X), K, 1e-12)
    plain, maps = unfolded(kernel, 3)
    close(gm.gram(plain, embedded(X, maps)), K, 1e-12)
    ours, theirs = (
        GP(kernel, K.max()).log_likelihood_and_gradient(X, y)[1] for GP in (gm.GP, gm.reference.GP)
    )
    close(ours, theirs, 1e-10)
    expected = np.stack([y @ mirror.query_derivative(kernel, X, Q, j) for j in range(3)], axis=1)
    found = core.Points(kernel.compiled(3), X).input_gradients(Q, y[:, None], None)[0]
    assert_allclose(found[..., 0], expected, atol=1e-11 * K.max())
    assert pickle.loads(pickle.dumps(kernel)) == kernel == eval(repr(kernel), vars(gm).copy())


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_units_never_matter(unit, rng):
    X, y = rng.random((15, 2)), rng.standard_normal(15)
    plain, scaled = (
        gm.GP(gm.Rotated(gm.Matern([u, 0.3 * u]), 20), 0.1).log_likelihood_and_gradient(u * X, y)
        for u in (1, unit)
    )
    close(np.hstack(scaled), np.hstack(plain), 1e-12)


def test_a_custom_kernel_sees_the_new_coordinates(rng):
    X, custom, same = globe(rng, 9) / 90, gm.Custom(squared_exponential), gm.RBF(0.5**0.5)
    for wrap in (
        lambda k: gm.Sphere(k * gm.Linear() + k, radius=40),
        lambda k: gm.Rotated(k + gm.Rotated(gm.RBF([1, 2]), 9), gm.Fixed(30)) * k,
    ):
        ours, theirs = (gm.GP(wrap(k), 0.1).condition(X, X[:, 0]) for k in (custom, same))
        close(ours.predict(X + 0.1).var, theirs.predict(X + 0.1).var, 1e-9)
        close(gm.reference.gram(wrap(custom), X), gm.gram(wrap(same), X), 1e-12)


def test_names_and_columns_by_name(rng, tmp_path):
    frame = pd.DataFrame({"t": rng.random(12), "lat": 50 + rng.random(12), "lon": rng.random(12)})

    def model(where, when):
        space = gm.Sphere(gm.Matern(40), where) + gm.Rotated(gm.Matern([1, 2]), 10, where)
        return gm.GP(space * gm.RBF(dims=when), 0.1)

    named = model(["lon", "lat"], "t")
    assert list(named.parameters)[:3] == [
        "matern_1.length_scale",
        "rotated.angle",
        "matern_2.length_scale[0]",
    ]
    gm.save(named.condition(frame, frame.t), tmp_path / "model.npz")
    expected = model([2, 1], 0).condition(frame.to_numpy(), frame.t).predict_mean(frame.to_numpy())
    assert_array_equal(gm.load(tmp_path / "model.npz").predict_mean(frame), expected)


def test_sampled_functions_follow_nested_maps(rng):
    inner = gm.Rotated(gm.RBF([1, 0.3]) * (1 + gm.Linear(dims=0)), 25, dims=[0, 2])
    prior, Q = gm.GP(gm.Sphere(inner + gm.Matern(nu=2.5), radius=1)), globe(rng, 6)
    draws = prior.sample_functions(4000, rng=0, waves=64)(Q)
    close(draws.T @ draws / len(draws), prior.covariance(Q), 0.1)
    f = pickle.loads(pickle.dumps(prior.condition(Q, Q[:, 1]).sample_functions(2, rng=1)))
    slopes = [(f(Q + 1 + h) - f(Q + 1 - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
    close(f.gradient(Q + 1), np.stack(slopes, axis=2), 1e-6)


def test_what_a_kernel_says_of_itself_stays_true():
    assert gm.Rotated(gm.Matern()).is_stationary
    assert gm.Rotated(gm.Matern()).is_smooth_off_zero
    assert not gm.Rotated(gm.Linear()).is_stationary
    assert not gm.Rotated(gm.Matern(dims=0)).is_smooth_off_zero
    assert not gm.Sphere(gm.RBF()).is_stationary
    assert not gm.Sphere(gm.Matern()).is_smooth_off_zero
    assert gm.Sphere(gm.RBF() + gm.Matern(nu=0.5)).smoothness == 0.5
    for wrap in gm.Rotated, gm.Sphere:
        with pytest.raises(ValueError, match="no state-space form"):
            gm.GP(wrap(gm.Matern(dims=0)), solver=gm.StateSpace()).condition([[0, 1]], [1])


@pytest.mark.parametrize("inner", [gm.RBF([0.9, 0.2]), gm.Matern(0.3, dims=0)], ids=repr)
def test_the_default_solver_and_draws_on_a_grid_are_exact(inner, rng):
    kernel, X = gm.Rotated(inner, 30), np.indices((24, 24)).reshape(2, -1).T / 24
    y = np.sin(3 * X.sum(axis=1))
    found, expected = (
        gm.GP(kernel, 0.01, None, s).log_likelihood(X, y) for s in (None, gm.Dense())
    )
    assert_allclose(found, expected, rtol=1e-9)
    draws = gm.GP(kernel).sample(X, 600, rng)[:, ::61]
    close(draws.T @ draws / len(draws), gm.gram(kernel, X[::61]), 0.25)


def test_vecchias_neighbours_cross_the_date_line(rng):
    west = np.c_[rng.uniform(-180, -170, 300), rng.uniform(-5, 5, 300)]
    X, kernel = np.r_[west, west + np.array([335, 0])], gm.Sphere(gm.Matern(400, nu=0.5))
    y = gm.GP(kernel).sample(X, rng=rng, method="cholesky")
    ours, exact = (gm.GP(kernel, 1e-3, 0.0, s).condition(X, y) for s in (gm.Vecchia(15), None))
    assert_allclose(ours.predict([[179.9, 0]]).var, exact.predict([[179.9, 0]]).var, rtol=0.02)


def test_vecchias_neighbours_lie_along_the_ellipse_and_are_saved(rng, tmp_path):
    truth, X, y = ridges(rng, 400, 45, gm.Matern([100, 3]))
    turned = X @ np.array([[1, -1], [1, 1]]) / 2**0.5
    post = gm.GP(truth.kernel, 0.01, 0.0, gm.Vecchia(8)).condition(X, y)
    plain = gm.GP(gm.Matern([100, 3]), 0.01, 0.0, gm.Vecchia(8))
    assert_allclose(post.log_evidence, plain.log_likelihood(turned, y), rtol=1e-9)

    post = gm.GP(gm.Rotated(gm.Matern([1, 1])), solver=gm.Vecchia(8)).fit(X[:350], y[:350])
    assert abs(post.prior.parameters["rotated.angle"] % 90 - 45) < 1
    gm.save(post := post.condition(X[350:], y[350:]), tmp_path / "model.npz")
    assert_array_equal(
        gm.load(tmp_path / "model.npz").predict_mean(X + 1), post.predict_mean(X + 1)
    )


@pytest.mark.parametrize("angle", [-75, -45, 10, 45, 88])
def test_a_fit_finds_the_angle(angle, rng):
    truth, X, y = ridges(rng, 90, angle)
    post = gm.GP(gm.Rotated(gm.Matern([1, 1])), mean=0.0).fit(X, y)
    assert post.fit_report.converged
    assert post.log_evidence > truth.fit(X, y).log_evidence - 0.01
    found = post.prior.parameters
    swapped = found["matern.length_scale[0]"] < found["matern.length_scale[1]"]
    assert abs((found["rotated.angle"] + 90 * swapped - angle + 90) % 180 - 90) < 8


@pytest.mark.parametrize(
    ("inner", "angle"),
    [(gm.Cosine(dims=0), 23), (gm.Cosine(dims=1), 137), (gm.Periodic(dims=1) * gm.RBF(), 71)],
    ids=repr,
)
def test_a_fit_finds_the_angle_of_waves(inner, angle, rng):
    X = [14, 7] * rng.random((120, 2))
    phase = 2 * np.pi / 1.7 * X @ [np.cos(np.radians(angle)), np.sin(np.radians(angle))]
    post = gm.GP(gm.Rotated(inner)).fit(X, np.sin(phase) + 0.2 * rng.standard_normal(120))
    assert np.std(post.predict_mean(X) - np.sin(phase)) < 0.1
    assert abs((post.prior.parameters["rotated.angle"] - angle + 45) % 90 - 45) < 1


def test_an_angle_may_be_bounded_tied_or_given_a_prior(rng):
    _, X, y = ridges(rng, 60, 40)

    def fitted(angle, factor=None):
        kernel = gm.Rotated(
            gm.Matern([gm.Fixed(60), gm.Fixed(10)]), factor * angle if factor else angle
        )
        return gm.GP(kernel, mean=0.0).fit(X, y).prior.parameters

    free = fitted(0.0)["rotated.angle"]
    assert abs(free - 40) < 8
    assert fitted(gm.Param(5, (-10, 20)))["rotated.angle"] == 20
    assert_allclose((-2 * fitted(gm.Param(0, name="a"), -2)["a"]) % 180, free, atol=0.1)
    assert_allclose(fitted(gm.Param(30, prior=norm(30, 0.01)))["rotated.angle"], 30, atol=0.01)


def test_a_fit_on_the_globe_finds_lengths_in_kilometres(rng):
    X, truth = globe(rng, 120), gm.GP(gm.Sphere(gm.Matern(4000)), 0.01, 0.0)
    y = truth.sample(X, rng=rng, include_noise=True)
    post = gm.GP(gm.Sphere(gm.Matern()), mean=0.0).fit(X, y)
    assert post.log_evidence > truth.log_likelihood(X, y)
    assert 2500 < post.prior.parameters["matern.length_scale"] < 6500


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("gram(Sphere(RBF()), [[45, 120]])", ValueError, "not 120.*longitude first"),
        ("GP(Sphere(RBF())).fit([[0, 0], [0, -90.1]], [0, 1])", ValueError, "latitudes between"),
        ("GP(Sphere(RBF())).sample_functions(1)([[0, 91]])", ValueError, "latitudes between"),
        ("gram(Sphere(RBF()), [[0, 0, 0]])", ValueError, "two columns, not 3. Choose"),
        ("gram(Rotated(RBF()), [0, 1])", ValueError, "A flat array"),
        ("Rotated(RBF(), dims=0)", ValueError, "two columns, not 1"),
        ("Sphere(RBF([1, 2]))", ValueError, "3 unnamed coordinates.*2 values of length_scale"),
        ("Rotated(RBF(dims=['x', 'y']))", ValueError, "dims= of Rotated itself"),
        ("Rotated(Sphere(RBF()))", ValueError, "Put it outside"),
        ("Rotated(RBF(), float('nan'))", ValueError, "angle holds NaN"),
        ("Rotated(RBF)", TypeError, "call it"),
        ("Sphere(RBF(), radius=0)", ValueError, "radius must be"),
        ("Sphere(RBF(), radius=Param(1))", TypeError, "never fitted"),
        ("GP(Sphere(Custom(print))).sample_functions(1)", NotImplementedError, "Custom kernel"),
    ],
)
def test_refusals(code, error, message):
    with pytest.raises(error, match=message):
        eval(code, vars(gm).copy())
