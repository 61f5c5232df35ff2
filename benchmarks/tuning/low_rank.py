"""Measures the constants by which the default chooses between the dense and low-rank solvers.

python benchmarks/tuning/low_rank.py [dense] [factor] [direct] [forecast] [choice]
"""

import sys
import timeit
from functools import partial

import numpy as np
from scipy.optimize import nnls

import gramian as gm
from gramian._solvers import Noise
from gramian._solvers.pivots import forecast_rank

NOISE = 0.01


def nanoseconds(call):
    """The least of as many runs as fit in a few hundredths of a second, and of two at least."""
    first = timeit.timeit(call, number=1)
    return 1e9 * min(first, *timeit.repeat(call, number=1, repeat=1 + int(0.03 / first)))


def problem(n, d, columns=1):
    rng = np.random.default_rng(0)
    return rng.random((n, d)), rng.standard_normal((n, columns))


def factor_of(solver, kernel, X, B):
    return solver.plan(kernel, X).factor(kernel, Noise(NOISE, np.zeros(len(X))), B)


def rbf(length, leaves=1):
    """The same kernel for any number of leaves."""
    return sum(gm.RBF(length) for _ in range(leaves))


def report(names, terms, times):
    """Non-negative least squares on the relative errors."""
    relative = np.array(terms, float) / np.array(times)[:, None]
    units = relative.max(axis=0)
    constants = nnls(relative / units, np.ones(len(times)))[0] / units
    for name, constant in zip(names.split(), constants, strict=True):
        print(f"  {name} = {constant:.2g}")
    ratios = relative @ constants
    print(f"  the model gives {ratios.min():.2f} to {ratios.max():.2f} of the measured time")


def dense():
    terms, times = [], []
    for n in 100, 200, 400, 800, 1600, 3200:
        for leaves, columns in (1, 1), (4, 1), (1, 100):
            run = partial(factor_of, gm.Dense(), rbf(0.3, leaves), *problem(n, 2, columns))
            terms.append(n**2 * np.array([1, leaves, columns, n]))
            times.append(nanoseconds(run))
    report("_PER_ENTRY _PER_ENTRY_AND_LEAF _PER_ENTRY_AND_COLUMN _PER_CUBE", terms, times)


def factor():
    terms, times = [], []
    cases = [(400, 1, 0.3), (400, 2, 1), (1000, 1, 0.1), (1000, 2, 0.3), (2000, 2, 0.17)]
    cases += [(4000, 1, 0.3), (4000, 2, 0.5), (4000, 2, 0.1), (20_000, 1, 0.1), (20_000, 2, 0.5)]
    for n, d, length in cases:
        for leaves, columns in (1, 1), (4, 1), (1, 30):
            run = partial(factor_of, gm.LowRank(), rbf(length, leaves), *problem(n, d, columns))
            r = run().rank
            terms.append([1, n * r, n * r * leaves, n * r * columns, n * r**2])
            times.append(nanoseconds(run))
    names = "_PER_FACTOR _PER_ENTRY _PER_ENTRY_AND_LEAF _PER_ENTRY_AND_COLUMN"
    report(f"{names} _PER_SQUARE", terms, times)


def direct():
    """Predictions by the dense formulas."""
    terms, times = [], []
    for n, d, length in (2000, 1, 0.3), (2000, 2, 0.2), (10_000, 2, 0.5):
        low_rank, Q = factor_of(gm.LowRank(), rbf(length), *problem(n, d)), problem(200, d)[0]
        for variance in False, True:
            terms.append(n * len(Q) * np.array([1, variance, variance * low_rank.rank]))
            times.append(
                nanoseconds(partial(low_rank._predict_directly, Q, variance, low_rank.kernel))
            )
    report("_DIRECT_PER_ROW _SOLVE_PER_ROW _SOLVE_PER_ENTRY", terms, times)


def forecast():
    cases = [(gm.RBF(0.01), 1), (gm.RBF(0.3), 2), (gm.RBF(0.12), 2), (gm.RBF(0.8), 3)]
    cases += [(gm.RBF(4), 5), (gm.RBF(30), 8), (1000 + gm.RBF(0.01), 1), (gm.Matern(30, nu=2.5), 2)]
    cases += [(gm.RationalQuadratic(0.6, 1), 2), (gm.RBF(0.3) * gm.Periodic(1, 0.1), 1)]
    print("  rank, mean residual in eps, and forecast over rank from 1/8, 1/3 and 1/2 of it")
    for kernel, d in cases:
        X, B = problem(3000, d)
        low_rank = factor_of(gm.LowRank(), kernel, X, B)
        residual = low_rank._sums.unexplained / low_rank._sums.prior / np.finfo(float).eps
        ratios = [forecast_rank(kernel, X, low_rank.rank // k) / low_rank.rank for k in (8, 3, 2)]
        print(f"  {low_rank.rank:4} {residual:4.1f} {np.round(ratios, 2)} {kernel!r}, d = {d}")


def choice():
    """The default's time over the better of the two, for the likelihood alone."""
    lengths = [
        (1, 0.3),
        (1, 0.05),
        (2, 1),
        (2, 0.5),
        (2, 0.3),
        (2, 0.2),
        (2, 0.15),
        (2, 0.1),
        (8, 1),
    ]
    for n in 200, 300, 400, 600, 1000, 2000:
        print(f"  n = {n:4}", end="")
        for d, length in lengths:
            X, y = problem(n, d)
            times = []
            for solver in None, gm.Dense(), gm.LowRank():
                gp = gm.GP(gm.RBF(length), NOISE, solver=solver)
                try:
                    times.append(nanoseconds(partial(gp.log_likelihood, X, y)))
                except ValueError:
                    times.append(np.inf)
            print(f" {times[0] / min(times[1:]):5.2f}{'DL'[times[2] < times[1]]}", end="")
        print()


if __name__ == "__main__":
    for name in sys.argv[1:] or ["dense", "factor", "direct", "forecast", "choice"]:
        print(name)
        globals()[name]()
