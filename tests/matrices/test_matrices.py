"""The jitter ladder, clipped roots, stacks and selection."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from gramian import reference

EPS = np.finfo(float).eps
GRID = np.linspace(-2, 2, 201)
SINGULAR = np.exp(-((GRID[:, None] - GRID) ** 2))

both = pytest.mark.parametrize("lib", [gm, reference], ids=["core", "mirror"])


@st.composite
def semidefinite(draw):
    """Of any rank, with rows in any units."""
    n = draw(st.sampled_from([1, 2, 5, 23, 24, 40, 96, 97, 150]))
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    rank = draw(st.integers(0, n))
    F = rng.standard_normal((n, rank)) * draw(st.sampled_from([1, 0.5, 0.1])) ** np.arange(rank)
    F *= 10.0 ** (draw(st.integers(-70, 70)) + draw(st.sampled_from([0, 6])) * rng.random((n, 1)))
    return F @ F.T


@given(semidefinite())
def test_a_factor_reproduces_its_matrix_entry_by_entry(K):
    f = gm.cholesky(K)
    deviation = np.sqrt(K.diagonal())
    error = np.abs(f.L @ f.L.T - K - f.jitter * np.diag(K.diagonal()))
    assert (error <= 4 * max(len(K), 4) * EPS * np.outer(deviation, deviation)).all()
    assert f.jitter in (0, 1e-12)


@given(semidefinite())
def test_a_root_squares_to_its_matrix(K):
    M = gm.sqrt_psd(K)
    assert_array_equal(M, M.T)
    assert np.abs(M @ M - K).max() <= 4 * max(len(K), 100) * EPS * np.linalg.eigvalsh(K)[-1]
    assert np.linalg.eigvalsh(M)[0] >= -100 * EPS * np.abs(M).sum(axis=0).max()


@both
@pytest.mark.parametrize(("deficit", "jitter"), [(0, 1e-12), (3e-12, 1e-11), (2e-8, 1e-7)])
def test_the_lowest_rung_that_holds_is_taken(lib, deficit, jitter):
    units = np.logspace(-100, 100, len(GRID))
    K = (SINGULAR - deficit * np.eye(len(GRID))) * np.outer(units, units)
    assert lib.cholesky(K).jitter == jitter


@both
def test_completing_by_luck_is_not_enough(lib):
    K = np.array([[1, 1 - 2e-15], [1 - 2e-15, 1]])
    np.linalg.cholesky(K)
    assert lib.cholesky(K).jitter == 1e-12


@both
def test_the_ceiling_and_the_pivot(lib):
    K = np.eye(400)
    K[350, 10] = K[10, 350] = 1.01
    with pytest.raises(gm.NotPositiveDefiniteError, match="pivot 350") as caught:
        lib.cholesky(K)
    assert isinstance(caught.value, np.linalg.LinAlgError)
    assert lib.cholesky(K, max_jitter=0.05).jitter == 0.05
    with pytest.raises(gm.NotPositiveDefiniteError):
        lib.cholesky(SINGULAR, max_jitter=0)


@both
def test_zero_rows(lib):
    K = np.array([[4.0, 0, 2], [0, 0, 0], [2, 0, 2]])
    f = lib.cholesky(K)
    assert_array_equal(f.L, [[2, 0, 0], [0, 0, 0], [1, 0, 1]])
    assert (f.jitter, f.logdet) == (0, -np.inf)
    assert_allclose(f.solve([1, 5, 2]), np.linalg.pinv(K) @ [1, 5, 2], atol=1e-14)
    with pytest.raises(gm.NotPositiveDefiniteError):
        lib.cholesky([[0, 1e-9], [1e-9, 1]])


@both
@pytest.mark.parametrize("n", [3, 60, 130])
def test_the_suggested_rtol_accepts_the_matrix(lib, n):
    K = np.ones((n, n)) - 1e-6 * np.eye(n)
    with pytest.raises(gm.NotPositiveDefiniteError, match="eigenvalue -1e-06") as caught:
        lib.sqrt_psd(K)
    M = lib.sqrt_psd(K, rtol=float(re.search(r"rtol=(\S+) would", str(caught.value))[1]))
    assert_allclose(M @ M, np.ones((n, n)), atol=2e-6)


@pytest.mark.parametrize("hidden", [1e-3, 2e-10])
def test_a_low_rank_diagonal_hides_no_negative_eigenvalue(hidden):
    K = np.ones((300, 300))
    K[17, 250] = K[250, 17] = 1 + hidden
    with pytest.raises(gm.NotPositiveDefiniteError):
        gm.sqrt_psd(K)


@pytest.mark.parametrize("coupling", [0, 0.5])
@pytest.mark.parametrize("n", [6, 300])
def test_small_variables_survive_beside_large_ones(n, coupling, rng):
    K = gm.gram(gm.RBF(1.0), np.linspace(0, 1, n // 2))
    order = rng.permutation(n)
    K = np.kron([[1e10, coupling], [coupling, 1e-10]], K)[np.ix_(order, order)]
    M, deviation = gm.sqrt_psd(K), np.sqrt(K.diagonal())
    assert np.abs((M @ M - K) / np.outer(deviation, deviation)).max() < 1e-6


@pytest.mark.parametrize("n", [3, 23, 60, 130])
@pytest.mark.parametrize("share", [0.1, 0.5, 3], ids=["low", "half", "full"])
@pytest.mark.parametrize("decades", [3, 6, 70])
def test_correlated_variables_in_any_units_keep_their_accuracy(n, share, decades, rng):
    data = rng.standard_normal((int(share * n) + 2, n))
    for exponents in rng.choice([-1, 1], n), rng.uniform(-1, 1, n):
        K = np.cov(data * 10.0 ** (decades * exponents), rowvar=False)
        K[1] = K[:, 1] = 0
        M, deviation = gm.sqrt_psd(K), np.sqrt(K.diagonal())
        live = deviation > 0
        assert_array_equal(M, M.T)
        error = np.abs(M @ M - K)[np.ix_(live, live)] / np.outer(deviation[live], deviation[live])
        assert error.max() < 1e-6
        assert np.linalg.eigvalsh(M)[0] >= -100 * EPS * np.abs(M).sum(axis=0).max()


@pytest.mark.parametrize(
    ("F", "exponents"),
    [
        ([[3, -1], [1, 3], [-1, -1], [-3, -1]], [20, 20, -20, 0]),
        ([[0, -3], [1, -1], [-3, 1], [-1, -1]], [0, 20, 0, 20]),
    ],
)
def test_the_eigensolver_converges_in_any_units(F, exponents):
    C, units = np.inner(F, F), 10.0 ** np.array(exponents)
    M = gm.sqrt_psd(C * np.outer(units, units))
    assert_allclose(M @ M / np.outer(units, units), C, atol=1e-6)


@pytest.mark.parametrize("call", [gm.sqrt_psd, gm.spectrum])
@pytest.mark.parametrize("n", [3, 30])
def test_an_eigenvalue_that_overflows_is_refused(call, n):
    with pytest.raises(ValueError, match="overflows"):
        call(np.full((n, n), 1e308))


@both
def test_inverses_and_schur_complements_count_as_symmetric(lib):
    noisy, cross = SINGULAR[::5, ::5] + 0.001 * np.eye(41), SINGULAR[::5]
    for K in np.linalg.inv(noisy), SINGULAR - cross.T @ np.linalg.solve(noisy, cross):
        L = lib.cholesky(K).L
        assert_allclose(L @ L.T, K, atol=1e-8 * K.max())


@both
def test_no_points_suit_any_kernel(lib):
    kernel = gm.RBF([1, 2])
    assert lib.gram(kernel, []).shape == lib.gram(kernel, [], []).shape == (0, 0)
    assert lib.gram(kernel, [], [[1, 2]]).shape == (0, 1)
    assert gm.select_points(kernel, []).factor.shape == (0, 0)


@both
@pytest.mark.parametrize("call", ["cholesky", "sqrt_psd", "spectrum"])
@pytest.mark.parametrize("n", [3, 70])
def test_asymmetry_is_judged_by_the_type(lib, call, n):
    K = np.eye(n) + 0.5
    K[n - 1, 1] += 1e-15
    getattr(lib, call)(K)
    K[n - 1, 1] += 2e-7
    getattr(lib, call)(K.astype(np.float32))
    with pytest.raises(ValueError, match=rf"not symmetric.*1, {n - 1}"):
        getattr(lib, call)(K)


@pytest.mark.parametrize("call", [gm.cholesky, gm.sqrt_psd, gm.spectrum])
@pytest.mark.parametrize("where", [(0, 0), (5, 40), (40, 5), (42, 42)])
@pytest.mark.parametrize(("bad", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("order", "CF")
def test_entries_must_be_finite(call, where, bad, word, order):
    K = np.eye(43, order=order)
    K[where] = bad
    with pytest.raises(ValueError, match=re.escape(f"K holds {word} at index {where}")):
        call(K)


@pytest.mark.parametrize("shape", [(700, 4), (3, 2, 33), (2, 120), (0, 3), (2, 0)])
def test_a_stack_is_its_matrices(shape, rng):
    *stack, n = shape
    F = rng.standard_normal((*stack, n, n)) * rng.integers(0, 2, (*stack, 1, n))
    K = F @ F.swapaxes(-1, -2)
    f, M = gm.cholesky(K), gm.sqrt_psd(K)
    b = rng.standard_normal((*stack, n, 3))
    solved, shared = f.solve(b), f.solve_lower(np.ones(n))
    assert f.jitter.shape == f.logdet.shape == tuple(stack)
    for i in list(np.ndindex(*stack))[-20:]:
        one = gm.cholesky(K[i])
        assert_array_equal(f.L[i], one.L)
        assert (f.jitter[i], f.logdet[i]) == (one.jitter, one.logdet)
        assert_array_equal(M[i], gm.sqrt_psd(K[i]))
        assert_array_equal(solved[i], one.solve(b[i]))
        assert_array_equal(shared[i], one.solve_lower(np.ones(n)))


@pytest.mark.parametrize("call", [gm.cholesky, gm.sqrt_psd])
def test_an_error_names_the_first_bad_matrix(call):
    K = np.tile(np.eye(3), (40, 100, 1, 1))
    K[21, 7, 1, 1] = K[39, 0, 0, 0] = -1
    with pytest.raises(gm.NotPositiveDefiniteError, match=r"matrix \[21, 7\]"):
        call(K)


def test_one_factor_solves_a_stack_of_right_hand_sides(rng):
    K, b = np.eye(4) + 1, rng.random((2, 3, 4, 5))
    assert_allclose(gm.cholesky(K).solve(b), np.linalg.solve(K, b), atol=1e-14)
    with pytest.raises(ValueError, match=r"b has shape \(5,\)"):
        gm.cholesky(K).solve(np.ones(5))


def test_selection_stops_at_rounding_level_however_many_points():
    kernel, x = gm.RBF(0.5**0.5), np.linspace(-2, 2, 100_000)
    chosen = gm.select_points(kernel, x)
    assert 18 <= len(chosen.indices) <= 25
    assert chosen.residual.max() <= 64 * EPS
    F = chosen.factor[::500]
    assert_allclose(F @ F.T, gm.gram(kernel, x[::500]), atol=1e-13)
    rough = gm.select_points(1e9 * kernel, x, tol=1e-3)
    assert 1e3 < rough.residual.max() <= 1e6


@pytest.mark.parametrize("n", [*range(9, 161, 7), 160, 203])
@pytest.mark.parametrize("length", [0.1, 0.3, 1.0, 3.0])
def test_the_factor_of_close_points_in_order_is_backward_stable(n, length):
    K = gm.gram(gm.RBF(length), np.linspace(0, 3, n))
    factor = gm.cholesky(K)
    L = factor.L.astype(np.longdouble)
    assert factor.jitter <= 1e-12
    assert np.abs(L @ L.T - K - factor.jitter * np.eye(n)).max() < 2e-15
