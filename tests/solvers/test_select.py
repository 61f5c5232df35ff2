"""Which exact solver a model takes when it names none."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian import _memory
from gramian._fitting.progress import Progress
from gramian._solvers import ExactSolver, NotApplicableError, dense, select
from gramian._solvers.low_rank import cost, solver
from internals import chosen_solver, regress


def surface(n, frequency=3, noise=0.1):
    rng = np.random.default_rng(0)
    X = rng.random((n, 2))
    return X, np.sin(frequency * X.sum(axis=1)) + noise * rng.standard_normal(n)


@pytest.fixture
def small_machine(monkeypatch):
    """One that holds neither a dense factor of over 1000 points nor a rank of over 200."""
    monkeypatch.setattr(_memory, "CHECKED_FROM", 0)
    monkeypatch.setattr(_memory, "available", lambda: 8 * 1000 * 1500)
    monkeypatch.setattr(cost, "MOST_RANK", 200)


@pytest.mark.parametrize(
    ("n", "kernel", "noise", "expected"),
    [
        (900, gm.RBF(1.0), 0.01, gm.LowRank()),
        (900, gm.Linear() ** 2, 0.01, gm.LowRank()),
        (100, gm.RBF(1.0), 0.01, gm.Dense()),
        (900, gm.RBF(0.05), 0.01, gm.Dense()),
        (900, gm.Matern(1.0, nu=2.5), 0.01, gm.Dense()),
        (900, gm.RBF(1.0), 1e-9, gm.Dense()),
        (900, gm.RBF(1.0), None, gm.Dense()),
        (900, gm.Matern(1.0, dims=[0]), 0.01, gm.StateSpace()),
    ],
)
def test_the_choice(n, kernel, noise, expected):
    assert chosen_solver(gm.GP(kernel, noise).condition(surface(n)[0], np.zeros(n))) == expected


def test_many_points_take_a_low_rank_at_any_noise():
    gp, data = gm.GP(gm.RBF(1.0), 1e-12), surface(5001, noise=0)
    assert regress(gp, *data, min_jitter=1e-10).factor.plan.solver == gm.LowRank()
    assert chosen_solver(gm.GP(gm.RBF(1.0), 1e-9).condition(*data)) == gm.LowRank()


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (gm.RBF(50) * gm.Periodic(1, 3.65) * gm.Periodic(1, 0.9), gm.Dense()),
        (gm.RBF(50) * gm.Periodic(1, 1) + gm.RBF(80) * gm.Periodic(1, 7), gm.Dense()),
        (gm.RBF(8) * gm.Cosine(3.65), gm.Hierarchical()),
        (gm.Matern(300, nu=1.0) * gm.Periodic(0.3, 100), gm.Hierarchical()),  # of few periods
    ],
)
def test_many_harmonics_are_left_to_the_dense_solver(kernel, expected):
    t = np.linspace(0, 200, 2000)
    assert chosen_solver(gm.GP(kernel, 0.1).condition(t, np.sin(t))) == expected


def test_a_high_rank_is_seen_without_a_search(monkeypatch):
    monkeypatch.delattr(solver, "compress")
    assert chosen_solver(gm.GP(gm.RBF(0.1), 0.01).condition(*surface(900))) == gm.Dense()


def test_a_solver_that_cannot_serve_leaves_it_to_the_next(monkeypatch):
    class Unable(ExactSolver, abstract=True):
        def cost(self, kernel, X, columns):
            return 0.0

        def plan(self, kernel, X, client=None, head=None):
            raise NotApplicableError

    monkeypatch.setattr(select, "_CANDIDATES", (Unable(), gm.LowRank()))
    for length, expected in (1.0, gm.LowRank()), (0.05, gm.Dense()):
        assert chosen_solver(gm.GP(gm.RBF(length), 0.01).condition(*surface(900))) == expected


def test_a_growing_model_extends_its_dense_factor_and_is_judged_at_powers_of_two():
    X, y = surface(1100)
    post = gm.GP(gm.RBF(1.0), 0.01).condition(X[:100], y[:100])
    for stop, expected in (120, gm.Dense()), (1000, gm.LowRank()), (1001, gm.LowRank()):
        post = post.condition(X[len(post.X) : stop], y[len(post.X) : stop])
        assert chosen_solver(post) == expected


def test_a_fit_reaches_the_dense_optimum():
    X, y = surface(900)
    found, wanted = (gm.GP(gm.RBF([1, 1]), solver=s).fit(X, y) for s in (None, gm.Dense()))
    assert chosen_solver(found) == gm.LowRank()
    assert_allclose(found.log_evidence, wanted.log_evidence, rtol=0, atol=1e-3)


@pytest.mark.parametrize(("n", "kernel"), [(200, gm.RBF()), (5000, gm.Matern(nu=2.5))])
def test_small_and_rough_fits_stay_within_the_core(n, kernel):
    assert select.Automatic().plan(kernel, surface(n)[0]).is_dense(kernel, 1)


@pytest.mark.filterwarnings("error::gramian.ModelWarning")
class TestALongDenseFit:
    """A warning is raised as an error, which ends the fit at the moment that it is given."""

    @pytest.mark.parametrize(("n", "likelihood"), [(9000, None), (6000, gm.Bernoulli())])
    def test_it_is_announced_at_the_start(self, n, likelihood, monkeypatch):
        sizes = []
        monkeypatch.setattr(Progress, "count", lambda _, size, count: sizes.extend([size] * count))
        X, y = surface(n)
        with pytest.raises(gm.ModelWarning, match=r"may take minutes.*gm\.Vecchia\(\)"):
            gm.GP(gm.Matern(), likelihood=likelihood).fit(X, y > 0)
        assert sizes.count(n) <= 1  # the evaluation that the warning cut short

    def test_a_smooth_kernel_is_announced_only_without_a_low_rank(self):
        assert chosen_solver(gm.GP(gm.RBF()).fit(*surface(9000))) == gm.LowRank()
        X = np.random.default_rng(0).random((9000, 4))
        with pytest.raises(gm.ModelWarning, match="may take minutes"):
            gm.GP(gm.RBF(gm.Fixed(0.1))).fit(X, np.sin(20 * X[:, 0]))

    def test_a_named_solver_and_other_calls_are_silent(self, monkeypatch):
        monkeypatch.setattr(select, "_LONG_WAIT", 0)
        data = surface(100)
        gm.GP(gm.Matern(), solver=gm.Dense()).fit(*data).prior.log_likelihood(*data)
        gm.GP(gm.Matern(), 0.1).condition(*data)
        with pytest.raises(gm.ModelWarning, match="of 100 points"):
            gm.GP(gm.Matern()).fit(*data)


@pytest.mark.usefixtures("small_machine")
class TestBeyondTheDenseSolver:
    def test_a_small_noise_is_served(self):
        X, y = surface(1500, noise=0)
        post = gm.GP(gm.RBF(1.0), 1e-9).condition(X, y)
        assert chosen_solver(post) == gm.LowRank()
        assert_allclose(post.predict_mean(X), y, atol=1e-3)

    @pytest.mark.parametrize(
        ("kernel", "noise"), [(gm.RBF(0.02), 0.01), (gm.Matern(nu=0.5), 0.01), (gm.RBF(), None)]
    )
    def test_what_no_solver_serves_is_refused(self, kernel, noise):
        with pytest.raises(MemoryError, match=re.escape(dense.LARGE_ADVICE)):
            gm.GP(kernel, noise).condition(*surface(1500))

    def test_a_fit_survives_a_start_that_is_too_rough(self):
        post = gm.GP(gm.RBF(0.01)).fit(*surface(1500))
        assert post.fit_report.converged
        assert_allclose(post.prior.noise, 0.01, rtol=0.1)

    @pytest.mark.filterwarnings("ignore::gramian.JitterWarning")
    def test_a_fit_to_exact_data(self):
        X, y = surface(1600, noise=0)
        post = gm.GP(gm.RBF()).fit(X[:1500], y[:1500])
        assert_allclose(post.predict_mean(X[1500:]), y[1500:], atol=1e-4)

    def test_a_fit_whose_optimum_is_too_rough_is_refused(self):
        with pytest.raises(MemoryError, match=re.escape(dense.LARGE_ADVICE)):
            gm.GP(gm.RBF()).fit(*surface(1500, frequency=25))
