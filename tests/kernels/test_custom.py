"""`gm.Custom`: a user's function must do all that the same formula does in the core."""

import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from catalogue import squared_exponential


@pytest.fixture
def X(rng):
    return 2 * rng.random((71, 3)) - 0.5


def assert_close(found, expected, tolerance):
    assert_allclose(found, expected, rtol=0, atol=tolerance * (np.abs(expected).max() or 1))


def bell(X, Y, length):
    return np.exp(-0.5 * (((X[:, None] - Y) / length) ** 2).sum(axis=-1))


def positive(value, **options):
    return gm.Param(value, bounds=(0, None), **options)


SOLVERS = [gm.Dense(), gm.LowRank(), gm.Inducing(15), gm.Vecchia(40)]
SURROUNDINGS = {
    "sum and product": lambda k: 2 * k([0.5, 0.9], [2, 0]) * gm.Linear() + k(0.7, 1) ** 2,
    "rotated": lambda k: gm.Rotated(1.5 * k([0.9, 0.4], None) + gm.Linear(), 25, [0, 2]),
    "sphere": lambda k: gm.Sphere(k([0.5, 1.0, 0.4], None), [2, 0], radius=30),
}


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
@pytest.mark.parametrize("around", SURROUNDINGS.values(), ids=SURROUNDINGS)
def test_derivatives_equal_those_of_the_built_in_formula(around, solver, X):
    X, Q, y = X[:40], X[40:51], np.sin(3 * X[:40]).sum(axis=1)
    custom, built_in = (
        gm.GP(around(leaf), 0.1, solver=solver)
        for leaf in (
            lambda length, dims: gm.Custom(bell, dims, length=positive(length)),
            lambda length, dims: gm.RBF(length, dims=dims),
        )
    )
    (value, gradient), expected = (g.log_likelihood_and_gradient(X, y) for g in (custom, built_in))
    assert_close(value, expected[0], 1e-9)
    assert_close(gradient, expected[1], 1e-6)
    for queries in Q, Q[:1]:
        found, expected = (g.condition(X, y).predict_gradient(queries) for g in (custom, built_in))
        assert_close(found.d_mean, expected.d_mean, 1e-6)
        assert_close(found.d_var, expected.d_var, 1e-5)


def test_the_mirror_has_the_same_derivatives(X):
    kernel, y = gm.Rotated(gm.Custom(bell, length=[-0.5, positive(2)]), 30, [0, 1]), X[:20, 2]
    ours, mirror = (lib.GP(kernel, 0.1) for lib in (gm, gm.reference))
    assert_close(*(gp.log_likelihood_and_gradient(X[:20], y)[1] for gp in (ours, mirror)), 1e-7)
    assert_close(
        *(gp.condition(X[:20], y).predict_gradient(X).d_var for gp in (ours, mirror)), 1e-7
    )


def test_supplied_derivatives_and_diagonal_replace_calls(X):
    calls = []

    def function(A, B, length):
        calls.append((len(A), len(B)))
        return bell(A, B, length)

    def gradient(A, B, length):
        return bell(A, B, length)[..., None] * (A[:, None] - B) / length**2

    def jacobian(A, B, length):
        return {"length": (gradient(A, B, length) * (A[:, None] - B)).sum(axis=-1) / length}

    function.gradient, function.jacobian = gradient, jacobian
    function.diagonal = lambda A, length: np.ones(len(A))
    X, Q, y = X[:40], X[40:], X[:40, 0]
    ours, built_in = gm.GP(gm.Custom(function, length=positive(0.6)), 0.1), gm.GP(gm.RBF(0.6), 0.1)
    assert_close(*(gp.log_likelihood_and_gradient(X, y)[1] for gp in (ours, built_in)), 1e-12)
    assert calls == [(40, 40)]
    assert_close(*(gp.condition(X, y).predict_gradient(Q).d_var for gp in (ours, built_in)), 1e-11)
    assert (len(Q), len(Q)) not in calls


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("length", [positive(2), 2.0], ids=["positive", "real"])
def test_a_fit_finds_the_built_in_optimum_and_its_errors(length, scale, rng):
    X = scale * rng.random((50, 2))
    y = np.sin(4 * X / scale).sum(axis=1) + 0.1 * rng.standard_normal(50)
    start = length if isinstance(length, gm.Param) else length * scale
    ours, built_in = (gm.GP(k).fit(X, y) for k in (gm.Custom(bell, length=start), gm.RBF()))
    assert_allclose(ours.log_evidence, built_in.log_evidence, atol=1e-3)
    expected = built_in.prior.parameters["rbf.length_scale"]
    assert_allclose(abs(ours.prior.parameters["custom.length"]), expected, rtol=0.01)
    errors = ours.fit_report.stderr["custom.length"], built_in.fit_report.stderr["rbf.length_scale"]
    assert_allclose(*errors, rtol=0.05)


def test_an_average_spreads_over_the_parameter(rng):
    X = rng.random((25, 1))
    y = np.sin(6 * X[:, 0]) + 0.1 * rng.standard_normal(25)
    ours, built_in = (
        gm.GP(k).fit(X, y, average=True).predict([0.5, 1.3])
        for k in (gm.Custom(bell, length=positive(0.3)), gm.RBF())
    )
    assert_allclose(ours.std, built_in.std, rtol=0.35)
    assert (abs(ours.mean - built_in.mean) < 0.5 * built_in.std).all()


def test_a_search_turns_back_from_values_without_a_finite_result(rng):
    def function(A, B, length):
        return bell(A, B, length) * (np.nan if length > 3 else 1)

    x = rng.random(30)
    y = np.sin(6 * x) + 0.1 * rng.standard_normal(30)
    ours, built_in = (
        gm.GP(k).fit(x, y) for k in (gm.Custom(function, length=positive(2)), gm.RBF())
    )
    assert_allclose(ours.log_evidence, built_in.log_evidence, atol=1e-3)


def test_vecchia_finds_the_columns_that_matter(rng):
    X, lengths = rng.random((300, 3)) * [1, 100, 1], [0.1, 30, 50]
    y = gm.GP(gm.RBF(lengths), 0.01).sample(X, rng=0, include_noise=True)
    exact = gm.GP(gm.RBF(lengths), 0.01).log_likelihood(X, y)
    ours, built_in = (
        gm.GP(k, 0.01, solver=gm.Vecchia(20)).log_likelihood(X, y)
        for k in (gm.Custom(bell, length=lengths), gm.RBF(lengths))
    )
    assert abs(ours - exact) < 1.5 * abs(built_in - exact)


def test_parameters_are_named_tied_printed_and_pickled():
    shared = positive(0.5, name="reach")
    kernel = gm.Custom(bell, 0, length=shared) + gm.Custom(bell, length=[1, gm.Fixed(2)])
    gp = gm.GP(kernel * gm.RBF(2 * shared))
    assert gp.parameters == {"reach": 0.5, "custom_2.length[0]": 1}
    assert pickle.loads(pickle.dumps(kernel)) == kernel
    assert eval(repr(kernel), {**vars(gm), "bell": bell}) == kernel


def test_custom_runs_on_the_calling_thread_in_large_blocks(rng):
    calls = []

    def function(X, Y):
        calls.append((threading.get_ident(), len(X) * len(Y)))
        return np.exp(-((X - Y.T) ** 2))

    x, q = 9 * rng.random(600), 9 * rng.random(1500)
    found, expected = (
        gm.GP(2 * kernel, 0.1).condition(x, np.sin(x)).predict(q)
        for kernel in (gm.Custom(function), gm.RBF(0.5**0.5))
    )
    assert_close(found.mean, expected.mean, 1e-11)
    assert_close(found.var, expected.var, 1e-11)
    threads, sizes = zip(*calls, strict=True)
    assert set(threads) == {threading.get_ident()}
    assert np.mean(sizes) > 30_000


def test_custom_serves_a_precomputed_matrix(X):
    K, rows, y = gm.gram(gm.Matern(), X), np.arange(71), X[:, 0]
    table = gm.Custom(lambda i, j: K[np.ix_(i[:, 0].astype(int), j[:, 0].astype(int))])
    found = gm.GP(table, 0.01).condition(rows[:50], y[:50])
    expected = gm.GP(gm.Matern(), 0.01).condition(X[:50], y[:50])
    assert_close(found.covariance(rows[50:]), expected.covariance(X[50:]), 1e-12)
    assert_close(found.predict(rows[50:]).var, expected.predict(X[50:]).var, 1e-12)
    assert_array_equal(
        gm.select_points(table, rows, 5).indices, gm.select_points(gm.Matern(), X, 5).indices
    )


def test_custom_may_change_its_arguments_and_call_gramian(X):
    def function(A, B):
        A *= 2
        B *= 2
        return gm.gram(gm.RBF(), A, B).tolist()

    assert_close(gm.gram(gm.Custom(function), X), gm.gram(gm.RBF(0.5), X), 1e-15)


def test_a_posterior_keeps_its_custom_function_when_the_kernel_meets_other_columns(X):
    kernel = gm.Custom(squared_exponential) * gm.RBF()
    prior = gm.GP(kernel, gm.Fixed(0.1)).with_theta([0.0])
    posterior = prior.condition(X, X[:, 0])
    for d in 1, 5:
        prior.predict(np.zeros((2, d)))
    expected = gm.GP(kernel, 0.1).condition(X, X[:, 0])
    assert_array_equal(posterior.predict_mean(X), expected.predict_mean(X))


def test_a_custom_function_need_not_be_hashable():
    class Function:
        __call__ = staticmethod(squared_exponential)
        __hash__ = None

    function = Function()
    assert len({gm.Custom(function), gm.Custom(function), gm.Custom(squared_exponential)}) == 2


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_in_custom_reaches_the_caller(error, X):
    def function(A, B):
        raise error("mine")

    with pytest.raises(error, match="mine"):
        gm.GP(gm.RBF() * gm.Custom(function)).condition(X, X[:, 0])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda X, Y: 1.0, ValueError, r"Custom.*shape \(\), not \(3, 3\)"),
        (lambda X, Y: None, ValueError, "Custom.*missing value"),
        (lambda X, Y: np.nan * X * Y.T, ValueError, r"Custom.*NaN at index \(0, 0\)"),
        (lambda X, Y: 1j * X * Y.T, TypeError, "Custom.*complex"),
        (lambda X, Y: X + 2 * Y.T, ValueError, "Custom.*must be symmetric"),
        (lambda X, Y: np.abs(X - Y.T) + 1, gm.NotPositiveDefiniteError, "pivot"),
    ],
)
def test_bad_results_from_custom(function, error, message):
    with pytest.raises(error, match=message):
        gm.GP(gm.Custom(function)).condition([1, 2, 3], [0, 1, 0])
