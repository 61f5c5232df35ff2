"""The grouped solver against the mirror and the dense solver, for each kind of term."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm
from gramian import _memory
from internals import regression_of

pytestmark = pytest.mark.filterwarnings("ignore::gramian.ModelWarning")  # of new levels

# The columns are a time, a school, a crossed rater, a class within the school, and a region.
SCHOOL, RATER, CLASS, REGION = (gm.Categorical(column, 0) for column in (1, 2, 3, 4))
SLOPE, CURVE = gm.Linear(dims=0), gm.Matern(3, dims=0)

KERNELS = {
    "intercept": 1.3 * SCHOOL,
    "slope": 1.3 * SCHOOL + 0.2 * SCHOOL * SLOPE,
    "crossed": 1.3 * SCHOOL + 0.5 * RATER,
    "nested": 1.3 * SCHOOL + 0.5 * CLASS,
    "all three": SCHOOL * (1.2 + 0.3 * SLOPE) + 0.1 * (RATER + RATER * SLOPE) + 0.4 * CLASS * RATER,
    "curves": 1.1 * gm.RBF(2, dims=0) + 0.7 * SCHOOL * CURVE,
    "curves, crossed": gm.RBF(2, dims=0) + 0.7 * SCHOOL * CURVE + 0.3 * CLASS + 0.5 * RATER + 2,
    "correlated levels": gm.Categorical(1, 0.3) * gm.RBF(6, dims=0) + gm.Categorical(4),
    "smooth curves": 2 * REGION * gm.RBF(8, dims=0) + 0.3 * RATER,
    "crossed curves": SCHOOL * CURVE + RATER * gm.Matern(2, dims=0),
}
each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def table(n, schools=8, raters=7, seed=0):
    rng = np.random.default_rng(seed)
    school = rng.integers(schools, size=n)
    columns = [rng.uniform(0, 10, n), school, rng.integers(raters, size=n)]
    X = np.column_stack([*columns, 3 * school + rng.integers(3, size=n), np.arange(n) % 3])
    return X, np.sin(X[:, 0]) + np.cos(school) + 0.3 * rng.standard_normal(n)


def queries(m=24):
    """Within and beyond the times, at old and new levels, and with classes in other schools."""
    Q = table(m, 10, 8, seed=1)[0]
    Q[:, 0], Q[:5, 3] = 2 * Q[:, 0] - 5, 0
    return Q


def answers(gp, X, y, y_var=None):
    post, Q = gp.condition(X, y, y_var=y_var), queries()
    p, part, loo = post.predict(Q), post.predict(Q, component=0), post.loo()
    slopes = post.predict_gradient(Q)
    return {
        "evidence": post.log_evidence,
        "gradient": gp.log_likelihood_and_gradient(X, y, y_var=y_var)[1],
        "means": np.c_[p.mean, part.mean],
        "variances": np.c_[p.var, part.var],
        "covariances": np.r_[post.covariance(Q), post.covariance(Q[:4], Q)],
        "loo": np.c_[loo.mean, loo.var],
        "weights": post.explain(Q).weights,
        "slopes": np.c_[slopes.d_mean[:, 0], slopes.d_var[:, 0]],
    }


def assert_same(ours, right, tolerance=1e-8):
    for name, wanted in right.items():
        scale = np.abs(wanted).max(initial=1)
        assert_allclose(ours[name], wanted, rtol=0, atol=tolerance * scale, err_msg=name)


@each_kernel
@pytest.mark.parametrize("n", [20, 260])  # whose blocks are dense, and a few features each
def test_every_call_gives_the_dense_answer(kernel, n):
    X, y = table(n)
    models = [gm.GP(kernel, 0.1, "constant", solver) for solver in (gm.Grouped(), gm.Dense())]
    assert_same(*(answers(gp, X, y, 0.02 * X[:, 0]) for gp in models))
    ours, right = (regression_of(gp.condition(X, y)).information(np.ones(1)) for gp in models)
    assert_allclose(ours, right, rtol=0, atol=1e-9 * np.abs(right).max())


@settings(max_examples=15)
@given(st.integers(1, 70), st.integers(1, 30), st.sampled_from(sorted(KERNELS)), st.integers(0, 99))
def test_the_evidence_is_the_mirrors_for_groups_of_any_sizes(n, schools, name, seed):
    (X, y), kernel = table(n, schools, seed=seed), KERNELS[name]
    ours = gm.GP(kernel, 0.2, solver=gm.Grouped()).log_likelihood(X, y)
    assert_allclose(ours, gm.reference.GP(kernel, 0.2).log_likelihood(X, y), rtol=1e-10)


@pytest.mark.parametrize("name", ["crossed", "curves"])
def test_rows_alone_in_their_level_or_time_are_left_out_under_a_tiny_noise(name):
    X, y = table(200)
    X[:4, 2], X[:2, 0] = 10 + np.arange(4), [20, 30]
    kernel = gm.RBF(2, dims=0) + SCHOOL if name == "curves" else KERNELS[name]
    ours, right = (
        gm.GP(kernel, 1e-8, solver=solver).condition(X, y).loo().var
        for solver in (gm.Grouped(), gm.Dense())
    )
    assert_allclose(ours, right, rtol=1e-4)


def test_curves_without_noise_are_interpolated():
    X, y = table(60)
    kernel = gm.RBF(4, dims=0) + SCHOOL * gm.Matern(3, nu=0.5, dims=0)
    assert_same(*(answers(gm.GP(kernel, solver=s), X, y) for s in (gm.Grouped(), gm.Dense())))


def test_queries_far_along_a_common_curve_are_served_region_by_region():
    X, y = table(150)
    Q = np.tile(X[0], (400, 1))
    Q[:, 0] = np.linspace(-200, 200, 400)
    ours, right = (
        gm.GP(KERNELS["curves"], 0.1, solver=solver).condition(X, y).predict(Q)
        for solver in (gm.Grouped(), gm.Dense())
    )
    assert_allclose([ours.mean, ours.var], [right.mean, right.var], atol=1e-10)


@pytest.mark.parametrize(
    ("likelihood", "noise", "edges"),
    [
        (gm.Bernoulli(), None, [0.3]),
        (gm.Binomial(), None, [0.3]),
        (gm.Multiclass(), None, [0, 1]),
        (gm.Poisson(), None, [0, 1]),
        (gm.Poisson(0.2), None, [0, 1]),
        (gm.StudentT(4), 0.1, None),
        (gm.Heteroscedastic(RATER), 0.1, None),
    ],
    ids=str,
)
def test_likelihoods(likelihood, noise, edges):
    X, y = table(120)
    y = np.digitize(y, edges) if edges else y
    models = [
        gm.GP(KERNELS["curves, crossed"], noise, "constant", solver, likelihood)
        for solver in (gm.Grouped(), gm.Dense())
    ]
    ours, right = (gp.condition(X, y).predict_response(queries()).mean for gp in models)
    assert_allclose(ours, right, rtol=1e-6, atol=1e-7)
    ours, right = (gp.log_likelihood_and_gradient(X, y)[1] for gp in models)
    assert_allclose(ours, right, atol=1e-6)


def test_a_balanced_design_has_the_estimates_of_the_analysis_of_variance(rng):
    groups, size = 400, 5
    y = 2 * rng.standard_normal((groups, 1)) + rng.standard_normal((groups, size))
    post = gm.GP(gm.Categorical(0, 0)).fit(
        np.arange(groups).repeat(size), y.ravel(), objective="reml"
    )
    within = y.var(axis=1, ddof=1).mean()
    between = y.mean(axis=1).var(ddof=1) - within / size
    assert "Grouped" in str(post)
    assert_allclose(list(post.prior.parameters.values()), [between, within], rtol=2e-3)


@pytest.mark.parametrize(
    ("kernel", "is_taken"),
    [
        (KERNELS["all three"], True),
        (KERNELS["curves"], True),
        (CURVE + SCHOOL, False),
        (gm.Categorical(1, 0.5) * CURVE, False),
        (gm.RBF(0.01, dims=0) + SCHOOL, False),
    ],
)
def test_the_default_takes_it_unless_a_common_term_has_a_high_rank(kernel, is_taken):
    assert ("Grouped" in str(gm.GP(kernel, 0.1).condition(*table(900, 60)))) == is_taken


def test_a_rough_common_curve_is_served_at_a_few_visits():
    X, y = table(900, 60)
    X[:, 0] = X[:, 0].round()
    kernel = CURVE + SCHOOL * gm.Matern(1, dims=0)
    assert "Grouped" in str(gm.GP(kernel, 0.1).condition(X, y))
    assert_same(*(answers(gm.GP(kernel, 0.1, solver=s), X, y) for s in (None, gm.Dense())))


@pytest.mark.parametrize("n", [0, 400])
def test_many_draws_have_the_moments_of_the_predictions(n):
    gp, Q = gm.GP(KERNELS["curves, crossed"], 0.1), table(3000, 150, seed=2)[0]
    model = gp.condition(*table(n, 100)) if n else gp
    draws, p = model.sample(Q, 200, rng=0), model.predict(Q)
    assert_allclose(((draws - p.mean) / p.std).std(), 1, atol=0.06)
    assert_allclose(np.cov(draws[:, :40].T), model.covariance(Q[:40]), atol=0.5 * p.var.max())


def test_a_prior_draw_at_more_rows_than_a_covariance_could_hold():
    X = table(100_000, 20_000)[0]
    f = gm.GP(SCHOOL).sample(X, rng=0)
    first, of_row = np.unique(X[:, 1], return_index=True, return_inverse=True)[1:]
    assert_allclose(f, f[first][of_row])
    assert_allclose(f[first].var(), 1, atol=0.05)


def test_more_data_and_pickles():
    X, y = table(100)
    gp = gm.GP(KERNELS["curves, crossed"], 0.1, "constant", gm.Grouped())
    grown = pickle.loads(pickle.dumps(gp.condition(X[:60], y[:60]).condition(X[60:], y[60:])))
    assert_allclose(grown.predict(queries()).var, gp.condition(X, y).predict(queries()).var)


def test_the_bits_do_not_depend_on_the_threads():
    gp, (X, y) = gm.GP(KERNELS["curves, crossed"], 0.1), table(6000, 400, 200)
    before, results = gm.get_num_threads(), []
    for threads in 1, 3:
        gm.set_num_threads(threads)
        results.append(np.append(*gp.log_likelihood_and_gradient(X, y)))
    gm.set_num_threads(before)
    assert_array_equal(*results)


@pytest.mark.parametrize(
    ("kernel", "noise", "reason"),
    [
        (CURVE, 0.1, "zero between the levels"),
        (SCHOOL * gm.Custom(lambda X, Y: X @ Y.T), 0.1, "Custom"),
        (SCHOOL + RATER, None, "noise is too small"),
        (SCHOOL + gm.Matern(1, nu=0.5, dims=0), 0.1, "numerical rank"),
    ],
)
def test_a_named_solver_says_why_it_refuses(kernel, noise, reason):
    with pytest.raises(ValueError, match=reason):
        gm.GP(kernel, noise, solver=gm.Grouped()).condition(*table(1100))


@pytest.mark.parametrize("kernel", [SCHOOL + RATER, SCHOOL + RATER + gm.Matern(nu=0.5, dims=0)])
def test_too_large_a_crossed_model_is_not_sent_to_an_approximation(kernel, monkeypatch):
    monkeypatch.setattr(_memory, "CHECKED_FROM", 0)
    monkeypatch.setattr(_memory, "available", lambda: 8e6)
    with pytest.raises(MemoryError, match="Grouped") as error:
        gm.GP(kernel, 0.1).condition(*table(5000, 1500, 1500))
    assert "Vecchia" not in str(error.value)


@pytest.mark.parametrize("solver", [gm.StateSpace(), gm.Hierarchical(), gm.LowRank()], ids=str)
def test_no_exact_solver_sends_a_crossed_model_to_an_approximation(solver):
    with pytest.raises(ValueError, match="Leave out solver=") as error:
        gm.GP(SCHOOL + RATER, 0.1, solver=solver).condition(*table(1500, 700, 700))
    assert "Vecchia" not in str(error.value)


def test_too_large_a_map_for_each_of_a_few_levels_is_sent_to_vecchia():
    with pytest.raises(MemoryError, match="Vecchia"):
        gm.GP(REGION * gm.Matern(nu=0.5, dims=[0, 1]), 0.1, solver=gm.Dense()).condition(
            *table(10**6)
        )
