"""Recursive skeletonisation against the dense solver, where it has something to compress."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from gramian import _memory
from gramian._solvers import hierarchical
from internals import chosen_solver, regress, regression_of

N = 500
KERNELS = {
    "rbf": gm.RBF(0.4),
    "rational quadratic": gm.RationalQuadratic(0.5, 0.5),
    "rough": gm.Matern(2, nu=0.3),
    "quasi-periodic": gm.RBF(4) * gm.Periodic(1.0, 1.4),
    "narrow peaks": gm.Periodic(0.1, 11.0),
    "scales far apart": 30 * gm.RBF(60) + gm.RBF(9) * gm.Cosine(1.0) + 0.03 * gm.RBF(0.13),
    "linear": 0.01 * gm.Linear() * gm.RBF(3) + gm.SHO(2, 30) ** 2 + 1,
}


@pytest.fixture(autouse=True)
def _every_level(monkeypatch):
    monkeypatch.setattr(hierarchical, "COMPRESSION_COST", 0.0)


def untidy(rng):
    """Unsorted, with a gap, repeats and a tight cluster."""
    parts = rng.uniform(0, 20, 250), rng.uniform(27, 45, 200).round(1), rng.normal(23, 1e-4, 50)
    return rng.permutation(np.concatenate(parts))


def answers(gp, t, y, q, y_var=None):
    post = gp.condition(t, y, y_var=y_var)
    p, slopes, last = post.predict(q), post.predict_gradient(q), len(gp.kernel.summands) - 1
    order = np.argsort(y)
    return {
        "likelihood": post.log_evidence,
        "gradient": gp.log_likelihood_and_gradient(t, y, y_var=y_var)[1],
        "alpha": post.alpha[order],
        "loo": post.loo().var[order],
        "mean": p.mean,
        "variance": p.var,
        "mean's slope": slopes.d_mean,
        "variance's slope": slopes.d_var,
        "covariance": post.covariance(q, q[::-3]),
        "component's mean": post.predict(q, component=last).mean,
        "component's variance": post.predict(q, component=last).var,
    }


def assert_as_close_as_dense_to_itself(kernel, noise, t, q, rng, y_var=None):
    """Within 100 times the change from reordering dense's rows, or 1e-11 of the largest value."""
    dense = gm.GP(kernel, noise, "constant", gm.Dense())
    y = gm.GP(kernel, noise, 0.0, gm.Dense()).sample(t, rng=0, include_noise=True)
    order = rng.permutation(len(t))
    wanted = answers(dense, t, y, q, y_var)
    again = answers(dense, t[order], y[order], q, None if y_var is None else y_var[order])
    found = answers(gm.GP(kernel, noise, "constant", gm.Hierarchical()), t, y, q, y_var)
    for name, value in wanted.items():
        allowed = 100 * np.abs(again[name] - value).max() + 1e-11 * np.abs(value).max()
        assert_allclose(found[name], value, rtol=0, atol=allowed, err_msg=name)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("noise", [0.04, 1e-7])
def test_an_untidy_line(name, noise, rng):
    t = untidy(rng)
    q = np.r_[rng.uniform(-15, 60, 120), t[:20] + 1e-3]
    assert_as_close_as_dense_to_itself(KERNELS[name], noise, t, q, rng)


def test_the_gradient_of_nearly_exact_data(rng):
    t = untidy(rng)
    y = gm.GP(KERNELS["rbf"], 1e-10).sample(t, rng=0, method="cholesky", include_noise=True)
    found, wanted = (
        gm.GP(KERNELS["rbf"], 1e-10, 0, solver).log_likelihood_and_gradient(t, y)[1]
        for solver in (gm.Hierarchical(), gm.Dense())
    )
    assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())


@pytest.mark.parametrize("name", ["rbf", "rational quadratic", "quasi-periodic"])
def test_times_far_from_zero(name, rng):
    t, q = 1.7e9 + untidy(rng), 1.7e9 + rng.uniform(-5, 50, 50)
    assert_as_close_as_dense_to_itself(KERNELS[name], 0.04, t, q, rng)


@pytest.mark.parametrize("name", ["rational quadratic", "narrow peaks", "scales far apart"])
def test_queries_far_beyond_the_data(name, rng):
    q = np.r_[np.geomspace(50, 1e7, 40), -np.geomspace(1, 1e4, 20)]
    assert_as_close_as_dense_to_itself(KERNELS[name], 0.04, untidy(rng), q, rng)


@pytest.mark.parametrize("sites", [1, 2, 7])
def test_a_few_times_repeated_many_times(sites, rng):
    t, y = rng.integers(sites, size=N) / 3, rng.standard_normal(N)
    found, wanted = (
        regress(gm.GP(gm.Matern(1, nu=1.0), 0.1, solver=solver), t, y).factor
        for solver in (gm.Hierarchical(), gm.Dense())
    )
    q = np.linspace(-1, 3, 13)[:, None]
    assert_allclose(found.logdet, wanted.logdet, rtol=1e-12)
    for a, b in zip(*(f.predict(q, True, f.kernel) for f in (found, wanted)), strict=True):
        assert_allclose(a.ravel(), b.ravel(), rtol=0, atol=1e-11)


def test_noises_of_very_different_sizes(rng):
    t, y_var = untidy(rng), np.where(rng.random(N) < 0.3, 1e30, 10 ** rng.uniform(-4, 4, N))
    y, q = np.sin(t) + np.sqrt(y_var) * rng.standard_normal(N), rng.uniform(0, 45, 30)
    found, wanted = (
        gm.GP(KERNELS["rational quadratic"], 1e-4, solver=solver).condition(t, y, y_var=y_var)
        for solver in (gm.Hierarchical(), gm.Dense())
    )
    assert_allclose(found.log_evidence, wanted.log_evidence, rtol=1e-12)
    assert_allclose(found.predict(q).mean, wanted.predict(q).mean, rtol=0, atol=1e-10)
    assert_allclose(found.predict(q).var, wanted.predict(q).var, rtol=0, atol=1e-12)


def test_one_column_of_several(rng):
    X = np.c_[rng.random(N), untidy(rng), rng.random(N)]
    kernel = 2 * gm.RBF(1, dims=1) + gm.RationalQuadratic(3, dims=[1])
    assert_as_close_as_dense_to_itself(kernel, 0.04, X, X[:30] + 0.1, rng)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    n=st.integers(1, 300),
    length=st.floats(-3, 3),
    name=st.sampled_from(list(KERNELS)),
    columns=st.sampled_from([1, 9, 100]),
)
def test_solves_and_derivative_products(n, length, name, columns):
    rng = np.random.default_rng(n)
    t, R = np.cumsum(rng.pareto(2, n)) * 10**length / n, rng.standard_normal((n, columns))
    found, wanted = (
        regress(gm.GP(KERNELS[name], 0.5, solver=solver), t, R[:, 0], 1e-3).factor
        for solver in (gm.Hierarchical(), gm.Dense())
    )
    assert_allclose(found.solve(R), wanted.solve(R), rtol=0, atol=1e-9)
    products = wanted.derivative_products(R[:, 0])
    allowed = 1e-11 * np.abs(products).max()
    assert_allclose(found.derivative_products(R[:, 0]), products, rtol=0, atol=allowed)


def test_ranks_stay_low_as_the_series_grows(rng):
    t = rng.uniform(0, 800, 8000)
    post = gm.GP(gm.Matern(1.5, nu=1.0), 0.1).condition(t, np.sin(t))
    assert chosen_solver(post) == gm.Hierarchical()
    sizes, ranks = zip(*regression_of(post).factor._near.tree.shape(), strict=True)
    assert max(ranks) < 50
    assert max(sizes) < 150


def test_bits_depend_neither_on_threads_nor_on_earlier_calls(rng):
    t, q, y = untidy(rng), rng.uniform(0, 45, 300), rng.standard_normal(N)
    gp = gm.GP(KERNELS["linear"], 0.1, solver=gm.Hierarchical())
    before, results = gm.get_num_threads(), []
    try:
        for threads in 1, 3:
            gm.set_num_threads(threads)
            results.append(answers(gp, t, y, q))
    finally:
        gm.set_num_threads(before)
    for name, value in results[0].items():
        assert_array_equal(results[1][name], value, err_msg=name)
    post = gp.condition(t, y)
    post.predict([1e5], component=0)
    assert_array_equal(post.predict(q).mean, results[0]["mean"])


def test_it_is_saved_by_name(rng, tmp_path):
    t = untidy(rng)
    post = gm.GP(KERNELS["quasi-periodic"], 0.1, solver=gm.Hierarchical()).condition(t, np.sin(t))
    gm.save(post, tmp_path / "model.npz")
    loaded = gm.load(tmp_path / "model.npz")
    assert chosen_solver(loaded) == gm.Hierarchical()
    assert_array_equal(loaded.predict(t + 0.1).var, post.predict(t + 0.1).var)


@pytest.mark.parametrize(
    ("kernel", "noise", "columns", "reason"),
    [
        (gm.Spherical(5), 0.1, 1, "smooth away from zero"),
        (gm.RBF() + gm.Custom(lambda a, b: a @ b.T), 0.1, 1, "smooth away from zero"),
        (gm.Matern(9, nu=1.0), 0.1, 2, "the same column"),
        (gm.Periodic(1e-3), 0.1, 1, "too narrow"),
        (gm.RBF(0.4), 0.0, 1, "noise is too small"),
    ],
)
@pytest.mark.filterwarnings("ignore::gramian.JitterWarning")
def test_named_it_refuses_and_by_default_it_gives_way(kernel, noise, columns, reason, rng):
    X = rng.uniform(0, 100, (1000, columns))
    y = np.sin(X[:, 0])
    with pytest.raises(ValueError, match=reason):
        gm.GP(kernel, noise, solver=gm.Hierarchical()).condition(X, y)
    assert chosen_solver(gm.GP(kernel, noise).condition(X, y)) == gm.Dense()


def test_a_rough_kernel_needs_no_noise(rng):
    t = np.arange(N) + rng.uniform(0, 0.5, N)
    assert_as_close_as_dense_to_itself(gm.Matern(9, nu=1.0), 0.0, t, t[::10] + 0.2, rng)


def test_too_little_memory_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "available", lambda: 1e6)
    t = np.arange(600_000.0)
    with pytest.raises(MemoryError, match="a hierarchical model of 600000 points"):
        gm.GP(gm.RBF(3), 0.1, solver=gm.Hierarchical()).log_likelihood(t, np.sin(t))
