"""What every kernel must do, over the whole catalogue, and the rules of building them."""

import copy
import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from catalogue import KERNELS, each_kernel, has_custom, squared_exponential
from gramian._isa import core
from gramian.reference import kernels as mirror

NAMES = {**vars(gm), "scipy": scipy, "squared_exponential": squared_exponential}


@pytest.fixture
def X(rng):
    """More than a batch of points, of which two are the same and two nearly so."""
    points = 2 * rng.random((71, 3)) - 0.5
    points[7], points[9] = points[2], points[4] + 1e-7
    return points


def assert_close(found, expected, tolerance):
    assert_allclose(found, expected, rtol=0, atol=tolerance * (np.abs(expected).max() or 1))


def test_the_catalogue_has_every_kernel():
    public = {kind for name in gm.__all__ if isinstance(kind := getattr(gm, name), type)}
    leaves = {kind for kind in public if issubclass(kind, gm._kernels.Leaf)}
    leaves -= {gm.Categorical, gm.Outputs}  # which need levels, as in test_levels.py
    leaves -= {gm.Warped}  # which needs gaps, as in test_warped.py
    assert {type(leaf) for kernel in KERNELS.values() for leaf in kernel.leaves()} == leaves


@each_kernel
def test_symmetric_and_semidefinite(kernel, X):
    K = gm.gram(kernel, X)
    assert_array_equal(K, K.T)
    assert_close(gm.gram(kernel, X, X.copy()), K, 1e-15)
    values = np.linalg.eigvalsh(K)
    assert values[0] > -1e-14 * values[-1]


@each_kernel
def test_the_mirror_however_pairs_are_gathered(kernel, X):
    K = gm.reference.gram(kernel, X)
    assert_close(gm.gram(kernel, X), K, 1e-13)  # as good as the mirror's Bessel functions are
    assert_close(kernel.compiled(3).diagonal(X), K.diagonal(), 1e-15)
    for rows, columns in (1, 71), (71, 3), (19, 40):
        assert_close(gm.gram(kernel, X[:rows], X[:columns]), K[:rows, :columns], 1e-13)
    assert gm.gram(kernel, X[:0], X).shape == (0, 71)


@each_kernel
def test_derivatives_by_parameter(kernel, X):
    X, y = X[:20], np.cos(np.arange(20))
    gp = gm.GP(kernel, noise=0.3, solver=gm.Dense())
    found = gp.log_likelihood_and_gradient(X, y)[1]
    assert_close(found, gm.reference.GP(kernel, 0.3).log_likelihood_and_gradient(X, y)[1], 1e-11)

    def at(step):
        return gp.with_theta(gp.theta + step).log_likelihood(X, y)

    assert_close(found, [(at(h) - at(-h)) / 2e-6 for h in 1e-6 * np.eye(len(found))], 1e-6)


@each_kernel
def test_derivatives_by_coordinate(kernel, X, rng):
    compiled, Q, own = kernel.compiled(3), X[:11], rng.standard_normal((71, 11))
    points = core.Points(compiled, X)
    tolerance = 1e-8 if has_custom(kernel) else 1e-12  # central differences, or a formula
    expected = np.stack([mirror.query_derivative(kernel, X, Q, j) for j in range(3)], axis=2)
    for m, shared in product((2, 11), (own[:, :3], np.eye(71))):
        found, by_own = points.input_gradients(Q[:m], shared, own[:, :m])
        assert_close(found, np.einsum("ijd,ic->jdc", expected[:, :m], shared), tolerance)
        assert_close(by_own, np.einsum("ij,ijd->jd", own, expected)[:m], tolerance)
    assert_close(
        compiled.diagonal_input_gradients(Q), 2 * np.einsum("iid->id", expected[:11]), tolerance
    )
    for j, h in enumerate(1e-6 * np.eye(3)):
        change = gm.gram(kernel, Q + h, X[11:]) - gm.gram(kernel, Q - h, X[11:])
        assert_close(found[:, j, 11:], change / 2e-6, 1e-6)


@each_kernel
def test_distant_points_stay_finite(kernel, X):
    if "Linear" in repr(kernel) or has_custom(kernel):
        return assert_close(gm.gram(kernel, 1e9 * X), gm.reference.gram(kernel, 1e9 * X), 1e-12)
    for scale in 1e-320, 1e-160, 1e160, 1e300:
        far = scale * X
        if "Sphere" in repr(kernel):
            far[:, 0] = far[:, 0].clip(-90, 90)
        K = gm.gram(kernel, far)
        assert (np.abs(K) <= K[0, 0] * (1 + 1e-14)).all()
        assert np.isfinite(core.Points(kernel.compiled(3), far).input_gradients(far, K, K)[1]).all()


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@pytest.mark.parametrize(
    "build",
    [
        gm.RBF,
        gm.Matern,
        gm.RationalQuadratic,
        gm.Spherical,
        gm.Cosine,
        gm.SHO,
        lambda length: gm.SHO(length, 0.1),
        lambda length: gm.Matern(length, 0.8),
        lambda length: gm.Periodic(1, length),
    ],
)
def test_units_never_matter(build, unit, X):
    x, y = X[:, 0], X[:, 1]
    assert_close(gm.gram(build(0.7 * unit), x * unit), gm.gram(build(0.7), x), 1e-13)
    plain, scaled = (
        gm.GP(build(0.7 * u), 0.1, solver=gm.Dense()).log_likelihood_and_gradient(x * u, y)[1]
        for u in (1, unit)
    )
    assert_close(scaled, plain, 1e-10)


def assert_is_a_value(kernel):
    for twin in eval(repr(kernel), NAMES), pickle.loads(pickle.dumps(kernel)), copy.copy(kernel):
        assert twin == kernel
        assert hash(twin) == hash(kernel)
        assert repr(twin) == repr(kernel)


@each_kernel
def test_a_kernel_is_a_value(kernel, X):
    K = gm.gram(kernel, X)
    assert_is_a_value(kernel)
    assert_array_equal(gm.gram(pickle.loads(pickle.dumps(kernel)), X), K)
    assert sum(other == kernel for other in [*KERNELS.values(), repr(kernel), None]) == 1
    for name in "dims", "length_scale", "other":
        with pytest.raises(AttributeError, match="immutable"):
            setattr(kernel, name, 1)
        with pytest.raises(AttributeError, match="immutable"):
            delattr(kernel, name)


numbers = st.sampled_from([0.5, 2.0, 1e-3, gm.Fixed(1.5), gm.Param(1.0, (0.1, None))])
leaves = st.sampled_from([k for k in KERNELS.values() if isinstance(k, gm._kernels.Leaf)])
expressions = st.recursive(
    leaves | numbers.map(gm.Constant),
    lambda inner: st.one_of(
        st.builds(lambda a, b: a + b, inner, inner | numbers),
        st.builds(lambda a, b: a * b, inner | numbers, inner),
        st.builds(lambda a, b: a**b, inner, st.integers(1, 3)),
        st.builds(gm.Sum, st.lists(inner, min_size=1, max_size=3)),
        st.builds(gm.Product, st.lists(inner, min_size=1, max_size=3)),
    ),
    max_leaves=6,
)


@given(expressions)
def test_any_expression(kernel):
    assert_is_a_value(kernel)
    X, y = np.random.default_rng(0).random((9, 3)), np.arange(9.0)
    K = gm.reference.gram(kernel, X)
    assert_close(gm.gram(kernel, X), K, 1e-13)
    ours, theirs = (
        GP(kernel, K.max()).log_likelihood_and_gradient(X, y)[1] for GP in (gm.GP, gm.reference.GP)
    )
    assert_close(ours, theirs, 1e-10)


@pytest.mark.parametrize(
    "kernel",
    [
        gm.RBF(gm.Param([1, 2], (0.5, 4), scipy.stats.lognorm(1, scale=2))),
        gm.RBF([gm.Fixed(1), gm.Param(2, prior=scipy.stats.truncnorm(0, np.inf))]),
        gm.Constant(2) * 3 * 4 * gm.RBF() + 5,
        gm.Constant(2) + 3 * gm.RBF(),
        gm.Constant(2) ** 2 * 3,
        gm.Constant(2) * 3 + 4 + gm.Constant(5, dims=0),
        gm.Constant(-0.0) * gm.RBF(),
        gm.Sum([gm.RBF() + 1, gm.Product([gm.Product([2, 3]), gm.RBF()])]),
        gm.Sum([gm.RBF()]) * 2,
    ],
    ids=repr,
)
def test_awkward_kernels_are_values_too(kernel):
    assert_is_a_value(kernel)


def test_arguments_of_any_type():
    expected = 2.0 * gm.Matern([1.0, 2.0], 3.0, dims=[0, 1])
    for lengths in (1, 2), np.array([1, 2], "f4"), pd.Series([1, 2]), range(1, 3):
        assert np.int64(2) * gm.Matern(lengths, np.float32(3), dims=np.arange(2)) == expected
    assert np.array(2.0) * gm.RBF(np.array(3)) == 2 * gm.RBF(3)
    assert repr(np.float64(2) * gm.RBF(np.float64(3))) == "2.0 * RBF(length_scale=3.0)"
    assert sum([gm.RBF(), gm.Linear()]) == gm.RBF() + gm.Linear()


def test_a_kernel_keeps_its_own_numbers():
    lengths = np.array([1.0, 2.0])
    kernel = gm.RBF(lengths)
    lengths[0] = 5
    assert kernel.length_scale.tolist() == [1, 2]
    with pytest.raises(ValueError, match="read-only"):
        kernel.length_scale[0] = 5


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("RBF(0)", ValueError, "length_scale must be positive"),
        ("RBF([1, -2])", ValueError, r"length_scale\[1\] must be positive"),
        ("RBF(float('nan'))", ValueError, "length_scale holds NaN"),
        ("RBF(1e-320)", ValueError, "length_scale must lie between"),
        ("RBF([])", ValueError, "length_scale is empty"),
        ("RBF([[1, 2]])", ValueError, "length_scale"),
        ("RBF('1')", TypeError, "length_scale must hold real numbers"),
        ("RBF(1j)", TypeError, "length_scale holds complex"),
        ("RBF(None)", ValueError, "length_scale holds a missing"),
        ("RBF([1, 2], dims=[0, 1, 2])", ValueError, "2 values of length_scale for 3"),
        ("RBF(dims=[0, 0])", ValueError, "each only once"),
        ("RBF(dims=[])", ValueError, "at least one column"),
        ("RBF(dims=-1)", ValueError, "dims must be at least 0"),
        ("RBF(dims=0.5)", TypeError, "dims must be an integer"),
        ("RBF(dims=[0, 0.5])", TypeError, "dims must be an integer, not 0.5"),
        ("RBF(dims=[True, False])", TypeError, "dims must be an integer"),
        ("Matern(nu=0)", ValueError, "nu must be positive"),
        ("Matern(nu=float('nan'))", ValueError, "nu holds NaN"),
        ("Matern(nu=-float('inf'))", ValueError, "nu holds infinity"),
        ("Matern(nu=[1, 2])", ValueError, "nu must be one number"),
        ("Matern(nu=Param(1))", TypeError, "nu is never fitted"),
        ("RationalQuadratic(alpha=0)", ValueError, "alpha must be positive"),
        ("Periodic(period=[1, 0])", ValueError, r"period\[1\] must be positive"),
        ("SHO(quality=0)", ValueError, "quality must be positive"),
        ("SHO(period=[1, 2])", ValueError, "period must be one number"),
        ("SHO(dims=[0, 1])", ValueError, "SHO is a valid kernel on at most 1"),
        ("gram(Cosine(), [[0, 1]])", ValueError, "Cosine is a valid kernel on at most 1"),
        ("gram(Spherical(), [[0, 1, 2, 3]])", ValueError, "at most 3"),
        ("gram(RBF(dims=2), [[0, 1]])", ValueError, "the points have 2 column"),
        ("gram(RBF([1, 2]), [0, 1])", ValueError, "A flat array is n points"),
        ("gram(RBF, [0])", TypeError, r"call it: RBF\(\)"),
        ("gram(squared_exponential, [0])", TypeError, "Custom"),
        ("-1 * RBF()", ValueError, "must be zero or positive"),
        ("10**400 * RBF()", ValueError, "too large"),
        ("RBF() + 'a'", TypeError, "must be a gramian kernel"),
        ("RBF() ** 0", ValueError, "exponent must be at least 1"),
        ("RBF() ** 0.5", TypeError, "exponent must be an integer"),
        ("Sum([])", ValueError, "at least one"),
        ("Custom(3)", TypeError, "must be callable"),
        ("Param(1, bounds=(2, 3))", ValueError, "outside its bounds"),
        ("Param(1, bounds=(1, 1))", ValueError, "Fixed"),
        ("Param(1, bounds=3)", ValueError, "must be a pair"),
        ("Param(1, bounds=([0, 1], 3))", ValueError, "bounds must be"),
        ("Param(1, prior=scipy.stats.gamma)", TypeError, "frozen"),
        ("Param(1, prior=scipy.stats.poisson(1))", TypeError, "continuous"),
    ],
)
def test_bad_arguments(code, error, message):
    with pytest.raises(error, match=message):
        eval(code, NAMES)


def test_the_limits_of_an_expression():
    kernel = gm.RBF()
    for level in range(31):
        kernel = kernel + 0.5 if level % 2 else kernel * 0.5
    assert_is_a_value(kernel)
    assert_close(gm.gram(kernel, [0, 1]), gm.reference.gram(kernel, [0, 1]), 1e-15)
    with pytest.raises(ValueError, match="would nest 33 deep"):
        kernel + 1
    wide = gm.Sum([gm.RBF(1 + i) for i in range(1024)])
    assert_is_a_value(wide)
    assert gm.gram(wide, [0]) == 1024
    with pytest.raises(ValueError, match="hold 1025"):
        wide + 1


def wide_points(layout, rng, d):
    X = rng.standard_normal((90, d))
    if layout == "near pairs":
        X[1::2] = X[::2] + 10.0 ** -rng.integers(0, 12, (45, 1)) * X[1::2]
    return X + {"offset": 1e8, "one far column": 1e8 * np.eye(1, d)}.get(layout, 0)


@pytest.mark.parametrize("layout", ["plain", "near pairs", "offset", "one far column"])
@pytest.mark.parametrize("d", [48, 203])
def test_many_columns_lose_no_digits(layout, d, rng):
    X, lengths = wide_points(layout, rng, d), np.sqrt(d) * rng.uniform(0.5, 3, d)
    r = np.sqrt(np.square((X[:, None] - X) / lengths).astype(np.longdouble).sum(axis=2))
    for kernel, expected in (
        (gm.RBF(lengths), np.exp(-r * r / 2)),
        (gm.Matern(lengths, 0.5), np.exp(-r)),
    ):
        for found in gm.gram(kernel, X), gm.gram(kernel, X, X):
            assert np.abs(found - expected).max() < 2e-15
            assert (found.diagonal() == 1).all()


@pytest.mark.parametrize("unit", [1e-300, 1.0, 1e300])
def test_many_columns_in_any_unit(unit, rng):
    X, y = rng.standard_normal((40, 50)), rng.standard_normal(40)
    kernel = gm.Matern(unit * np.linspace(5, 9, 50), nu=2.5)
    mirrored = gm.reference.GP(gm.Matern(np.linspace(5, 9, 50), nu=2.5), 0.1)
    found = gm.GP(kernel, 0.1).log_likelihood_and_gradient(unit * X, y)
    assert_close(np.hstack(found), np.hstack(mirrored.log_likelihood_and_gradient(X, y)), 1e-12)
    assert np.array_equal(gm.gram(gm.RBF(1e-200), 1e200 * X), np.eye(40))
