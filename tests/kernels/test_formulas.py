"""Each formula against mpmath and scikit-learn, out to the ends of its range."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import kernels as theirs

import gramian as gm
from gramian._isa import core

both = pytest.mark.parametrize("library", [gm, gm.reference], ids=["core", "mirror"])


def profile(kernel, r, library=gm):
    return library.gram(kernel, [0.0], r)[0]


def slope(kernel, r):
    """dk/dr, from the core's reverse pass."""
    r = np.asarray(r, float)[:, None]
    return (
        core.Points(kernel.compiled(1), np.zeros((1, 1)))
        .input_gradients(r, np.ones((1, 1)), None)[0]
        .ravel()
    )


def by_parameters(kernel, r):
    """dk by the logarithm of each parameter, at one distance."""
    y = np.array([1.0, 1.0])
    gp = gm.GP(kernel, noise=gm.Fixed(1.0), solver=gm.Dense())
    k = profile(kernel, [r])[0]
    return gp.log_likelihood_and_gradient([0.0, r], y)[1] / (1 / (2 + k) ** 2 + k / (4 - k**2))


def matern(nu, r, lower=0):
    """k, or with lower=1 its derivative by r, negated."""
    with mp.workdps(30):
        nu = mp.mpf(nu)
        s = mp.sqrt(2 * nu) * r
        bessel = mp.besselk(nu - lower, s, maxprec=20000)
        return float(2 * (s / 2) ** nu / mp.gamma(nu) * bessel * mp.sqrt(2 * nu) ** lower)


def oscillator(period, quality, r):
    """From the two roots of the characteristic equation, which critical damping just misses."""
    a, t = 1 / (2 * mp.mpf(quality)) + mp.mpf(10) ** -60, 2 * mp.pi * r / period
    fast = a + mp.sqrt(a * a - 1)
    return mp.re((fast * mp.exp(-t / fast) - mp.exp(-t * fast) / fast) / (fast - 1 / fast))


@pytest.mark.parametrize(
    ("ours", "peer"),
    [
        (gm.RBF([0.5, 2]), theirs.RBF([0.5, 2])),
        *[(gm.Matern([0.5, 2], nu), theirs.Matern([0.5, 2], nu=nu)) for nu in (0.5, 1.5, 2.5, 4)],
        (gm.RationalQuadratic(0.7, 0.4), theirs.RationalQuadratic(0.7, 0.4)),
        ((2 + gm.Linear()) ** 3, theirs.DotProduct(2**0.5) ** 3),
    ],
    ids=repr,
)
def test_agreement_with_scikit_learn(ours, peer, rng):
    X, Y = rng.random((20, 2)), rng.random((13, 2))
    assert_allclose(gm.gram(ours, X, Y), peer(X, Y), rtol=1e-13)


@both
def test_kernels_on_a_line(library):
    r = np.array([0, 0.1, 0.45, 0.8, 3.3])
    periodic = theirs.ExpSineSquared(0.8, 1.3)([[0]], r[:, None])[0]
    assert_allclose(profile(gm.Periodic(0.8, 1.3), r, library), periodic, rtol=1e-13)
    assert_allclose(profile(gm.Cosine(1.3), r, library), np.cos(2 * np.pi * r / 1.3), atol=1e-14)
    assert_allclose(profile(gm.Spherical(2), [0, 1, 2, 5], library), [1, 0.3125, 0, 0], atol=1e-15)


@pytest.mark.parametrize("nu", [1e-4, 0.01, 0.3, 0.97, 1, 1.0001, 2, 3.5, 20.2, 90.7, 3000.7])
def test_matern_has_eleven_digits_until_it_underflows(nu):
    far = np.sqrt(1400 + 650**2 / (2 * nu)) if nu < 100 else 30
    r = np.r_[1e-130, 1e-30, 1e-13, 1e-8, 1e-4, np.geomspace(0.02, min(far, 8), 4)]
    r = np.r_[r, far] if nu < 1000 else r
    kernel, truth = gm.Matern(nu=nu), [matern(nu, x) for x in r]
    assert_allclose(profile(kernel, r), truth, rtol=1e-11)
    assert_allclose(profile(kernel, r, gm.reference), truth, rtol=1e-11)
    slopes = [-matern(nu, x, lower=1) for x in r[1:]]
    assert_allclose(slope(kernel, r[1:])[2:], slopes[2:], rtol=1e-11)
    assert_allclose(slope(kernel, r[1:3]), slopes[:2], rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("nu", [0.02, 0.7, 6, 150.5, 201.5, 230.25, 900, 4000, 5001, 1e8])
def test_every_step_of_the_matern_table(nu):
    r = np.geomspace(1e-15, 1e4, 2000)
    expected = profile(gm.Matern(nu=nu), r, gm.reference)
    assert_allclose(profile(gm.Matern(nu=nu), r), expected, rtol=1e-11, atol=1e-305)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_the_matern_table_meets_the_closed_forms(nu):
    r = np.geomspace(1e-14, 30, 3000)
    beside = gm.Matern(nu=np.nextafter(nu, 9))
    assert_allclose(profile(beside, r), profile(gm.Matern(nu=nu), r), rtol=0, atol=4e-15)


@pytest.mark.parametrize("nu", [1e9, 1e15, 1e21, 1e300])
def test_matern_tends_to_rbf(nu):
    r = np.linspace(0, 20, 200)
    expected = np.exp(-(r**2) / 2 + (r**4 / 8 - r**2 / 2) / nu)
    assert_allclose(profile(gm.Matern(nu=nu), r), expected, rtol=1e-11)


@pytest.mark.parametrize("nu", [1e-300, 1e-9, 0.01, 1, 7.7, 1e6])
def test_matern_falls_from_one_to_zero_without_overflow(nu):
    r = np.r_[0, np.geomspace(1e-320, 1e308, 3000)]
    k = profile(gm.Matern(nu=nu), r)
    assert k[0] == 1
    assert 0 <= k[-1] < 1e-290
    assert (np.diff(k) <= 2e-16).all()
    assert np.isfinite(slope(gm.Matern(nu=nu), r)).all()


QUALITIES = [1e-12, 1e-3, 0.3, 0.5 - 1e-7, 0.5 - 1e-16, 0.5, 0.5 + 1e-15, 0.500001, 0.8, 40, 1e12]


@pytest.mark.parametrize("quality", QUALITIES)
def test_the_oscillator_and_its_derivatives_in_every_regime(quality):
    r = np.r_[1e-9, 0.01, 0.11, 0.3, 1.7, 6.1, 0.2 / min(quality, 1)]
    kernel = gm.SHO(1.3, quality)
    with mp.workdps(120):
        h = mp.mpf(10) ** -20
        exact, longer, purer = (
            np.array([oscillator(*arguments, x) for x in r])
            for arguments in [(1.3, quality), (1.3 * (1 + h), quality), (1.3, quality * (1 + h))]
        )
        truth, by_period, by_quality = np.array(
            [exact, (longer - exact) / h, (purer - exact) / h], float
        )
    assert_allclose(profile(kernel, r), truth, rtol=0, atol=2e-14)
    assert_allclose(profile(kernel, r, gm.reference), truth, rtol=0, atol=2e-14)
    assert_allclose(slope(kernel, r) * r, -by_period, rtol=1e-11, atol=1e-18)
    found = np.array([by_parameters(kernel, x) for x in r]).T
    assert_allclose(found, [by_period, by_quality], rtol=1e-10, atol=1e-14)


def test_a_long_series_of_a_pure_oscillator_stays_semidefinite(rng):
    x = 1e9 * rng.random(150)
    K = gm.gram(gm.SHO(0.37, 1e25), x, x.copy())
    assert np.linalg.eigvalsh(K)[0] > -1e-12
    assert_array_equal(K, K.T)


@pytest.mark.parametrize("quality", [1e-300, 1e-100, 0.5, 3, 1e300])
@pytest.mark.parametrize("period", [1e-150, 1, 1e150])
def test_the_oscillator_is_finite_everywhere(period, quality):
    r = np.r_[0, np.geomspace(1e-320, 1e308, 500)]
    k = profile(gm.SHO(period, quality), r)
    assert k[0] == 1
    assert (np.abs(k) <= 1 + 1e-15).all()
    assert np.isfinite(slope(gm.SHO(period, quality), r)).all()


def test_a_very_low_quality_gives_the_exponential_kernel():
    r = np.array([0.1, 1, 5])
    assert_allclose(profile(gm.SHO(2 * np.pi, 1e-200), r * 1e200), np.exp(-r), rtol=1e-14)
