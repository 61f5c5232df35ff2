"""The diagnosis of a matrix from its eigenvalues."""

import dataclasses
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform
from scipy.special import kv

import gramian as gm

LINE = np.linspace(-2, 2, 201)[:, None]
LAYOUTS = ["grid", "uniform", "normal", "clustered", "repeated"]


def radial(formula, X, length_scale):
    return squareform(formula(pdist(X / length_scale))) + np.eye(len(X))


def rbf(X, length_scale):
    return radial(lambda r: np.exp(-(r**2) / 2), X, length_scale)


def periodic(X, length_scale):
    circles = np.hstack([np.cos(2 * np.pi * X), np.sin(2 * np.pi * X)])
    return rbf(circles, np.tile(length_scale * np.ones(X.shape[1]), 2))


def spherical(X, length_scale):
    return radial(lambda r: np.where(r < 1, 1 - 1.5 * r + 0.5 * r**3, 0), X, length_scale)


def matern(X, length_scale, nu):
    def formula(r):
        z = np.maximum(math.sqrt(2 * nu) * r, 1e-20)
        return np.where(r > 0, 2 ** (1 - nu) / math.gamma(nu) * z**nu * kv(nu, z), 1)

    return radial(formula, X, length_scale)


def points(layout, n, d, rng=0):
    """About n points, over about the unit cube."""
    rng = np.random.default_rng(rng)
    if layout == "grid":
        axes = [np.linspace(0, 1, round(n ** (1 / d)))] * d
        return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, d)
    if layout == "uniform":
        return rng.random((n, d))
    if layout == "normal":
        return rng.normal(scale=0.25, size=(n, d))
    X = rng.choice(rng.random((rng.integers(1, n // 3 + 2), d)), size=n)
    if layout == "clustered":
        X += rng.normal(scale=10 ** rng.uniform(-3, -1), size=(n, d))
    return X


def text(spectrum):
    return " ".join(str(spectrum).split())


FOUNDING = rbf(LINE, 0.5**0.5)


def test_the_founding_example():
    s = gm.spectrum(FOUNDING)
    assert_allclose(s.eigenvalues[:3], [79.79107157, 58.35988599, 34.90012193], rtol=1e-9)
    assert (s.rank, s.decay, s.exponent, s.condition) == (20, "exponential", None, np.inf)
    assert s.n_negative == np.count_nonzero(s.eigenvalues < 0) > 50
    assert np.all(np.diff(s.eigenvalues) <= 0)
    assert_allclose(s.threshold, 201 * np.finfo(float).eps * s.eigenvalues[0])


def test_a_periodic_kernel_decays_exponentially():
    assert gm.spectrum(periodic(LINE, 1.0)).decay == "exponential"


@pytest.mark.parametrize("nu", [0.5, 0.8, 1.5, 2.5])
def test_the_exponent_of_a_matern_kernel(nu):
    s = gm.spectrum(matern(LINE, 1.0, nu))
    assert (s.decay, s.n_negative) == ("power", 0)
    assert_allclose(s.exponent, 2 * nu + 1, atol=0.4)


@pytest.mark.parametrize("nu", [3.5, 4.5, 5.5])
def test_a_matern_kernel_at_rounding_level_is_still_a_power_law(nu):
    s = gm.spectrum(gm.Matern(2.0, nu), LINE)
    assert s.rank < 100
    assert s.decay == "power"
    assert_allclose(s.exponent, 2 * nu + 1, rtol=0.25)


@pytest.mark.parametrize("layout", ["grid", "uniform"])
@pytest.mark.parametrize(("d", "n", "length_scale"), [(1, 200, 0.2), (2, 400, 0.5), (3, 512, 0.8)])
def test_a_kernel_gives_the_class_and_the_points_the_exponent(layout, d, n, length_scale):
    X = points(layout, n, d)
    assert gm.spectrum(gm.RBF(length_scale), X).decay == "exponential"
    s = gm.spectrum(gm.Matern(length_scale, 1.5), X)
    assert s.decay == "power"
    assert_allclose(s.exponent, (3 + d) / d, rtol=0.25)
    assert_allclose(
        s.eigenvalues, gm.spectrum(matern(X, length_scale, 1.5)).eigenvalues, atol=1e-10
    )


def test_the_roughest_part_of_a_kernel_decides():
    for spectrum in gm.spectrum, gm.reference.spectrum:
        assert spectrum(gm.RBF() + 1e-20 * gm.Matern(), LINE).decay == "power"
        assert spectrum(gm.Periodic() * gm.Spherical(9), LINE).decay == "power"
        assert spectrum(gm.RationalQuadratic(0.01, 0.02) + gm.RBF(), LINE).decay == "exponential"
    brownian = pickle.loads(pickle.dumps(gm.spectrum(gm.Matern(nu=0.5), LINE)))
    assert "nu = 0.5" in text(brownian)


@pytest.mark.parametrize("X", [[], [1, 2, 3], 1e3 * LINE])
def test_points_that_cannot_show_an_exponent(X):
    s = gm.spectrum(gm.Matern(), X)
    assert (s.decay, s.exponent) == ("power", None)
    assert "Advice:" in str(s)


def test_a_custom_kernel_is_judged_as_a_bare_matrix():
    s = gm.spectrum(gm.Custom(lambda X, Y: np.exp(-((X - Y.T) ** 2))), LINE)
    assert s.decay == "exponential"
    with pytest.raises(TypeError, match="needs points"):
        gm.spectrum(gm.RBF())
    with pytest.raises(TypeError, match="must be a gramian kernel"):
        gm.spectrum(FOUNDING, LINE)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_wrong_class_is_never_named(layout, d):
    rng = np.random.default_rng([LAYOUTS.index(layout), d])
    for trial in range(25):
        X = points(layout, int(rng.integers(1, 180)), d, rng)
        scales = 10 ** (rng.uniform(-2.5, 1.5) + rng.choice([0, 1]) * rng.uniform(-1, 1, d))
        noise = rng.choice([0, 10 ** rng.uniform(-13, 0)]) * np.eye(len(X))
        for K, wrong in [
            (rbf(X, scales), "power"),
            (periodic(X, scales), "power"),
            (matern(X, scales, rng.uniform(0.5, 10)), "exponential"),
            (spherical(X, scales), "exponential"),
        ]:
            assert gm.spectrum(K + noise).decay != wrong, trial


@pytest.mark.parametrize("layout", ["grid", "uniform"])
@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_rational_quadratic_is_never_a_power_law(layout, d):
    rng = np.random.default_rng(d)
    for _ in range(40):
        kernel = gm.RationalQuadratic(10 ** rng.uniform(-2.3, -0.5), 10 ** rng.uniform(-2, -0.5))
        X = points(layout, int(rng.integers(40, 260)), d, rng)
        assert gm.spectrum(gm.gram(kernel, X)).decay != "power", kernel


@pytest.mark.parametrize("noise", [1e-10, 1e-6, 1e-2])
def test_an_exponential_decay_shows_through_noise(noise):
    s = gm.spectrum(FOUNDING + noise * np.eye(201))
    assert (s.rank, s.n_negative, s.decay) == (201, 0, "exponential")
    assert_allclose(s.condition, 1 + 79.79107157 / noise, rtol=1e-2)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_a_rough_term_above_rounding_is_not_called_exponential(nu):
    for amplitude in np.geomspace(1e-6, 1, 7):
        assert gm.spectrum(FOUNDING + amplitude * matern(LINE, 0.3, nu)).decay != "exponential"


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_units_do_not_matter(scale):
    for K in (FOUNDING, matern(LINE, 1.0, 1.5)):
        s, expected = gm.spectrum(scale * K), gm.spectrum(K)
        assert (s.rank, s.decay) == (expected.rank, expected.decay)
        assert_allclose(s.exponent or 0, expected.exponent or 0, rtol=1e-4)


def test_float32_is_judged_by_its_own_rounding():
    s = gm.spectrum(FOUNDING.astype(np.float32))
    assert_allclose(s.threshold, 201 * 2.0**-23 * s.eigenvalues[0])
    assert s.rank < 20
    assert s.decay != "power"
    assert "within rounding" in text(s)
    assert gm.spectrum(matern(LINE, 1.0, 0.5).astype(np.float32)).decay == "power"


@pytest.mark.parametrize(
    ("K", "rank"),
    [
        (np.zeros((0, 0)), 0),
        (np.zeros((50, 50)), 0),
        (np.ones((1, 1)), 1),
        (np.ones((200, 200)), 1),
        (np.eye(200), 200),
        (-np.eye(200), 200),
        (LINE @ LINE.T + 1, 2),
    ],
    ids=["empty", "zero", "scalar", "constant", "identity", "negative", "linear"],
)
def test_matrices_without_a_decay(K, rank):
    s = gm.spectrum(K)
    assert (s.rank, s.decay, s.exponent) == (rank, "undetermined", None)
    assert "Advice:" in str(s)


@pytest.mark.parametrize("columns", [3, 20, 100, 199, 200, 400, 2000])
def test_a_wishart_matrix_has_no_decay(columns):
    A = np.random.default_rng(columns).standard_normal((200, columns))
    s = gm.spectrum(A @ A.T)
    assert (s.rank, s.decay) == (min(columns, 200), "undetermined")


def test_an_indefinite_matrix_is_not_put_down_to_rounding():
    s = gm.spectrum(FOUNDING - 1e-6 * np.eye(201))
    assert s.decay == "undetermined"
    assert "indefinite" in text(s)
    assert "not a covariance matrix" in text(s)


def test_the_diagnosis_ends_in_the_remedy_that_fits():
    s = gm.spectrum(FOUNDING)
    assert repr(s) == str(s)
    findings, advice = text(s).split("Advice:")
    for phrase in ("rank 20", "within rounding", "exponential", "infinitely smooth"):
        assert phrase in findings
    assert "jitter" in advice
    assert "sqrt_psd" in advice

    findings, advice = text(gm.spectrum(matern(LINE, 1.0, 0.5))).split("Advice:")
    for phrase in ("rank 201", "No negative", "power law", "exponent about", " finitely smooth"):
        assert phrase in findings
    assert "no remedy" in advice

    assert "loses about 12 digits" in text(gm.spectrum(FOUNDING + 1e-10 * np.eye(201)))


def test_a_spectrum_is_immutable():
    s = gm.spectrum(np.diag([1.0, 4.0, 2.0]))
    assert_array_equal(s.eigenvalues, [4, 2, 1])
    assert s.condition == 4
    with pytest.raises(dataclasses.FrozenInstanceError):
        s.rank = 0
    with pytest.raises(ValueError, match="read-only"):
        s.eigenvalues[0] = 0
