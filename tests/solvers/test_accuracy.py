"""Errors against 60-digit arithmetic, beside LAPACK's on the same problem; and calibration."""

from functools import cache

import mpmath as mp
import numpy as np
import pytest
import scipy.linalg

import gramian as gm

EPS = np.finfo(float).eps
N, SEEDS = 24, 24
SOLVERS = {
    "dense": gm.Dense(),
    "automatic": None,
    "state space": gm.StateSpace(),
    "vecchia": gm.Vecchia(neighbors=N + 1),
    "inducing": gm.Inducing(points=N),
    "hierarchical": gm.Hierarchical(),
    "low rank": gm.LowRank(),
}
#: Length scales and noises that give condition numbers from 1 to beyond 1e16.
PROBLEMS = [(0.003, 1), (0.1, 0.1), (0.5, 1e-3), (2, 1e-6), (5, 1e-9), (8, 1e-11), (40, 1e-17)]


def inputs(seed):
    rng = np.random.default_rng(seed)
    x = rng.random(N)
    return x, np.sin(5 * x), rng.uniform(-0.1, 1.1, 3)


def matern(a, b, length, sqrt, exp):
    s = sqrt(5) * abs(a - b) / length
    return (1 + s + s * s / 3) * exp(-s)


@cache
def truth(seed, length, noise, jitter):
    """The means, variances and log likelihood of the model with this jitter."""
    with mp.workdps(60):
        x, y, q = ([mp.mpf(v) for v in part] for part in inputs(seed))
        K, cross = (
            mp.matrix([[matern(a, b, length, mp.sqrt, mp.exp) for b in x] for a in p])
            for p in (x, q)
        )
        L = mp.cholesky(K + mp.eye(N) * (mp.mpf(noise) + mp.mpf(jitter) * (1 + mp.mpf(noise))))
        solved = mp.matrix([y, *cross.tolist()]).T
        for i, j in np.ndindex(N, solved.cols):
            solved[i, j] = (solved[i, j] - mp.fdot((L[i, k], solved[k, j]) for k in range(i))) / L[
                i, i
            ]
        white, V = solved[:, 0], solved[:, 1:]
        value = -(mp.norm(white) ** 2) / 2 - sum(
            mp.log(L[i, i] * mp.sqrt(2 * mp.pi)) for i in range(N)
        )
        variances = [1 - mp.norm(V[:, j]) ** 2 for j in range(len(q))]
        return tuple(np.array(part, float) for part in (list(V.T * white), variances, [value]))


def lapack(seed, length, noise, jitter):
    x, y, q = inputs(seed)
    K, cross = (matern(x[:, None], p, length, np.sqrt, np.exp) for p in (x, q))
    L = np.linalg.cholesky(K + np.eye(N) * (noise + jitter * (1 + noise)))
    V = scipy.linalg.solve_triangular(L, cross, lower=True)
    alpha = scipy.linalg.cho_solve((L, True), y)
    value = -y @ alpha / 2 - np.log(L.diagonal() * np.sqrt(2 * np.pi)).sum()
    return cross.T @ alpha, 1 - (V * V).sum(axis=0), value


def errors(solver, length, noise, x_unit, y_unit):
    """Ours and LAPACK's, in the mean, variance and likelihood.

    One rounding error can be tiny by chance, so these are geometric means over data sets.
    """
    found = []
    for seed in range(SEEDS):
        x, y, q = inputs(seed)
        gp = gm.GP(y_unit**2 * gm.Matern(length * x_unit, nu=2.5), noise * y_unit**2, solver=solver)
        post = gp.condition(x * x_unit, y * y_unit)
        p, shift = post.predict(q * x_unit), N * np.log(y_unit)
        ours = p.mean / y_unit, p.var / y_unit**2, post.log_evidence + shift
        problem = seed, length, noise, post.jitter
        exact = truth(*problem)
        found.append(
            [
                [np.abs(a - b).max() for a, b in zip(r, exact, strict=True)]
                for r in (ours, lapack(*problem))
            ]
        )
    rounding = EPS * np.array([1, 1, abs(shift) + abs(exact[2][0])])
    return np.exp(np.log(found + rounding).mean(axis=0))


@pytest.mark.filterwarnings("ignore::gramian.JitterWarning")
@pytest.mark.usefixtures("small_leaves")
@pytest.mark.parametrize("name", SOLVERS)
@pytest.mark.parametrize(("length", "noise"), PROBLEMS)
# Powers of two near 1e-150 and 1e150, so that every unit poses exactly the same problem.
@pytest.mark.parametrize("powers", [(0, 0), (498, -249), (-498, 249), (-498, 498), (498, -470)])
def test_errors_are_near_lapacks(name, length, noise, powers):
    if name == "hierarchical" and noise < 1e-13:
        with pytest.raises(ValueError, match="noise is too small"):
            errors(SOLVERS[name], length, noise, *2.0 ** np.array(powers))
        return
    factor = 4
    if name == "inducing":  # it factors twice, and divides its rounding by the noise or jitter
        factor = 16 if noise > 1e-13 else 32
    elif name == "low rank" and noise < 1e-13:  # it divides its residual by the jitter
        factor = 8
    ours, theirs = errors(SOLVERS[name], length, noise, *2.0 ** np.array(powers))
    assert (ours <= factor * theirs).all(), ours / theirs


@pytest.mark.parametrize(
    "solver", [gm.Dense(), gm.StateSpace(), gm.Vecchia(), gm.Inducing(100)], ids=repr
)
@pytest.mark.parametrize("mean", [None, "linear"])
def test_95_percent_intervals_cover_95_percent(solver, mean, rng):
    x, sets, kernel = rng.uniform(0, 10, 330), 400, 2 * gm.Matern(2, nu=2.5)
    f = np.linalg.cholesky(
        gm.reference.gram(kernel, x) + 1e-11 * np.eye(330)
    ) @ rng.standard_normal((330, sets))
    f += 0 if mean is None else (50 - 7 * x)[:, None]
    y = f + 0.3 * rng.standard_normal(f.shape)
    post = gm.GP(kernel, 0.09, mean, solver).condition(x[:300], y[:300])
    for values, noisy in (f, False), (y, True):
        low, high = post.predict(x[300:], include_noise=noisy).interval(0.95)
        assert 0.94 < np.mean((low < values[300:]) & (values[300:] < high)) < 0.96
