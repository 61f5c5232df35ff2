"""`gm.fit` on data for which no exact solver is quick."""

import numpy as np
import pytest

import gramian as gm
from gramian._default import size
from gramian._solvers import Noise
from gramian._solvers.vecchia import sharper
from internals import chosen_solver


@pytest.fixture
def slow_machine(monkeypatch):
    """On it, some thousand rows are already too many for the dense solver."""
    monkeypatch.setattr(size, "_QUICK_FACTOR", 0)
    monkeypatch.setattr(size, "_QUICK_FACTOR_FOR_A_ROW", 0)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.usefixtures("slow_machine")
def test_a_map_is_approximated_and_says_so(rng, capsys):
    X = rng.random((2200, 2))
    truth = gm.GP(gm.Matern(0.1, nu=0.5), 0.1)
    y = truth.sample(X, rng=0, method="cholesky", include_noise=True)
    post = gm.fit(X[200:], y[200:], progress=True)
    assert "fitting" in capsys.readouterr().err
    assert "approximate:" in str(post)
    assert isinstance(chosen_solver(post), gm.Vecchia)
    ours, right = post.predict(X[:200]), truth.condition(X[200:], y[200:]).predict(X[:200])
    assert rms((ours.mean - right.mean) / right.std) < 0.25
    assert np.median(ours.std / right.std) == pytest.approx(1, abs=0.15)


@pytest.mark.usefixtures("slow_machine")
def test_dense_insists(rng):
    X = rng.random((900, 2))
    post = gm.fit(X, np.abs(np.sin(9 * X)).sum(axis=1) - 1, solver=gm.Dense(), average=False)
    assert chosen_solver(post) == gm.Dense()
    assert "approximate:" not in str(post)


@pytest.mark.usefixtures("slow_machine")
def test_terms_for_single_columns_are_not_taken_for_noise(rng):
    """Neighbours alone cannot follow such terms, so a search without inducing points is misled."""
    X = rng.random((3200, 8))
    f = sum(np.sin((3 + j) * X[:, j] + j) for j in range(8))
    post = gm.fit(X[200:], f[200:] + rng.standard_normal(3000))
    assert post.prior.noise == pytest.approx(1, abs=0.15)
    p = post.predict(X[:200])
    assert rms(p.mean - f[:200]) < 0.25
    assert 0.6 < rms((p.mean - f[:200]) / p.std) < 1.4


@pytest.mark.parametrize(("length", "noise", "best"), [(0.3, 1e-4, 1), (1.5, 1.0, 0)])
def test_the_sharper_solver_has_the_smaller_variance(length, noise, best, rng):
    X, Q, kernel = rng.random((2100, 6)), rng.random((50, 6)), gm.RBF(length)
    solvers = gm.Vecchia(10), gm.Vecchia(40, 0)
    posteriors = (gm.GP(kernel, noise, 0, solver).condition(X, X[:, 0]) for solver in solvers)
    assert np.argmin([np.log(post.predict(Q).var).mean() for post in posteriors]) == best
    assert sharper(kernel, X, Noise(noise, np.zeros(len(X))), *solvers) is solvers[best]
