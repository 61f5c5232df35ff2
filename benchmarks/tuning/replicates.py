"""The times behind the constants of gramian/_solvers/replicates.py."""

import timeit
from functools import partial

import numpy as np

import gramian as gm
from gramian._solvers import DEFAULT, Noise
from gramian._solvers.replicates import Merged

KERNEL = gm.Matern()


def microseconds(call):
    return 1e6 * min(timeit.repeat(call, number=1, repeat=5))


def gradient(solver, X):
    factor = solver.plan(KERNEL, X).factor(KERNEL, Noise(0.1, np.zeros(len(X))), X[:, :1].copy())
    return factor.gradient(lambda M: M, 1)


def main():
    rng = np.random.default_rng(0)
    print("rows, share of repeats, and microseconds for a gradient: unmerged, merged")
    for solver, d, sizes in (gm.Dense(), 3, (128, 256, 1000)), (gm.StateSpace(), 1, (100_000,)):
        for n in sizes:
            for share in 0.1, 0.25, 0.5, 0.9:
                sites = rng.random((round(n * (1 - share)), d))
                X = sites[np.arange(n) % len(sites)]
                X = X[np.argsort(X[:, 0])]
                times = (microseconds(partial(gradient, s, X)) for s in (solver, Merged(solver)))
                print(solver, n, share, *(f"{time:8.0f}" for time in times))
    print("rows, and microseconds: to look for repeats among none, and for a likelihood")
    for n, d in (256, 3), (256, 50), (300, 1), (10_000, 1), (1_000_000, 1):
        X, gp = np.sort(rng.random((n, d)), axis=0), gm.GP(KERNEL, 0.1)
        X = X if d == 1 else rng.permutation(X)
        calls = partial(DEFAULT._worth_merging, KERNEL, X), partial(gp.log_likelihood, X, X[:, 0])
        print(n, d, *(f"{microseconds(call):8.1f}" for call in calls))


if __name__ == "__main__":
    main()
