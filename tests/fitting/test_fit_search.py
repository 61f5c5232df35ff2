"""The search, on functions that are not likelihoods, and what runs around it."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import lsq_linear, rosen, rosen_der
from scipy.stats import fisk

import gramian as gm
from gramian._fitting import optimizer, progress
from gramian._fitting.evidence import SearchedEvidence
from gramian._fitting.space import SearchSpace
from gramian._fitting.targets import Targets
from gramian._inference.latent import Evidence
from gramian._inference.model import Model
from gramian._inference.observations import observe
from gramian._inference.planner import Planner
from gramian._isa import core
from gramian._kernels.data_scales import DataScales
from gramian.reference.solver import Textbook


def known(value, gradient, curvature=None):
    return Evidence(value, lambda scales: (gradient, curvature))


def maximize(function, start, bound):
    size = len(start)
    box, links = np.full(size, float(bound)), [(i, i, 1.0, True) for i in range(size)]
    space = core.SearchSpace(np.ones(size), links, np.array([-box, box, np.zeros(size)]), None, [])
    own = core.LikelihoodFunction(function)
    objective = core.Objective(space, own, None, False, 0.0, lambda count: None)
    starts = [optimizer.Start(np.array([start]))]
    return optimizer.Optimizer(objective, -box, box).maximize(starts, 1e-12)[0]


@given(st.integers(0, 1000), st.integers(1, 8), st.booleans())
def test_bounded_least_squares(seed, size, knows_curvature):
    rng = np.random.default_rng(seed)
    A, b = rng.standard_normal((12, size)), 4 * rng.standard_normal(12)

    def function(x):
        r = b - A @ x
        return known(-r @ r / 2, A.T @ r, A.T @ A if knows_curvature else None)

    optimum = maximize(function, rng.uniform(-1, 1, size), 1)
    assert optimum.converged
    assert_allclose(optimum.x, lsq_linear(A, b, (-1, 1), method="bvls").x, atol=1e-4)


@pytest.mark.parametrize("steps", [2, 60])
def test_scipy_finishes_what_newton_does_not(monkeypatch, steps):
    monkeypatch.setattr(optimizer, "_NEWTON_STEPS", steps)
    optimum = maximize(lambda x: known(-rosen(x), -rosen_der(x)), [-1.2, 1], 5)
    assert optimum.converged
    assert_allclose(optimum.x, 1, atol=1e-4)


def test_running_out_of_steps_is_reported(monkeypatch):
    monkeypatch.setattr(optimizer, "_NEWTON_STEPS", 0)
    monkeypatch.setattr(optimizer, "_LBFGSB_EVALUATIONS", 1)
    x = np.linspace(0, 6, 40)
    report = gm.fit(x, np.sin(x) + 0.1 * np.cos(37 * x)).fit_report
    assert not report.converged
    assert "did not converge" in str(report)


def test_it_steps_around_what_cannot_be_computed():
    def function(x):
        return known(-((x[0] - 0.5) ** 2) * 9 if x[0] < 0.6 else -np.inf, 18 * (0.5 - x))

    assert_allclose(maximize(function, [-0.5], 5).x, 0.5, atol=1e-5)


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize(("mean", "targets"), [(None, 1), ("constant", 1), ("linear", 3)])
def test_the_core_regresses_as_the_mirror_does(mean, targets, restricted, rng):
    kernel, x = 2 * gm.RBF([0.5, 1.0]) + gm.Fixed(1) * gm.Linear(), rng.normal(0, 0.5, 4)
    data = observe(rng.random((30, 2)), rng.standard_normal((30, targets)), rng.random(30) / 9)
    space = SearchSpace(Model(kernel, mean=mean), Targets(mean, data.target(0)), DataScales(data.X))
    found = []
    for solver in gm.Dense(), Textbook():
        own = SearchedEvidence(space, data, Planner(solver=solver)).function(1e-10, restricted)
        objective = core.Objective(
            space.compiled(), own, None, targets > 1, 0.0, lambda count: None
        )
        [(*_, curvature)] = objective.maximize([(x[None], None)], 0.0, 0, False, -np.inf)
        found.append([*objective.at(x, None, True), curvature, objective.scales(x)])
    for ours, mirror in zip(*found, strict=True):
        assert_allclose(ours, mirror, rtol=1e-6)


def test_starts_that_are_maximised_at_once_end_as_on_one_thread(rng):
    X, y, threads = rng.random((120, 3)), rng.random(120), gm.get_num_threads()
    try:
        fits = []
        for count in 1, 3:
            gm.set_num_threads(count)
            fits.append(gm.fit(X, y + X[:, 0], restarts=3))
    finally:
        gm.set_num_threads(threads)
    assert (fits[0].prior, fits[0].fit_report) == (fits[1].prior, fits[1].fit_report)


@pytest.mark.parametrize(
    "solver", [None, gm.Inducing(5)]
)  # whose factors the core makes, and Python
def test_an_error_within_a_search_reaches_the_user(solver, rng, monkeypatch):
    calls, prior = itertools.count(), fisk(2)

    def failing(value):
        if next(calls) == 25:
            raise KeyError("mine")
        return fisk.logpdf(value, 2)

    monkeypatch.setattr(prior, "logpdf", failing)
    with pytest.raises(KeyError, match="mine"):
        gm.GP(gm.RBF(gm.Param(1, prior=prior)), solver=solver).fit(rng.random(20), rng.random(20))


def test_an_error_within_a_factor_of_a_search_reaches_the_user(rng):
    calls = itertools.count()

    def failing(A, B):
        if next(calls) == 40:
            raise KeyError("mine")
        return np.exp(-np.abs(A - B.T))

    with pytest.raises(KeyError, match="mine"):
        gm.GP(gm.Custom(failing) + gm.RBF(), solver=gm.Inducing(5)).fit(*rng.random((2, 20)))


@pytest.mark.parametrize(
    ("asked", "terminal", "patience", "shown"),
    [
        (True, False, 99, True),
        (False, True, 0, False),
        (None, True, 0, True),
        (None, True, 99, False),
        (None, False, 0, False),
    ],
)
def test_the_bar(monkeypatch, capsys, asked, terminal, patience, shown):
    monkeypatch.setattr(progress, "PATIENCE", patience)
    monkeypatch.setattr(progress, "_is_watched", lambda: terminal)
    gm.fit([0, 1, 2, 3], [0, 1, 1.5, 1], progress=asked)
    assert ("fitting" in capsys.readouterr().err) == shown


def test_a_curvature_of_nan_ends_the_search():
    optimum = maximize(lambda x: known(0.0, np.ones(2), np.full((2, 2), np.nan)), [0, 0], 1)
    assert_allclose(optimum.x, 0)


def test_a_slope_of_nan_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        maximize(lambda x: known(0.0, np.array([1.0, np.nan])), [0, 0], 1)
