"""Measure the constants of `_solvers/hierarchical.py`: python hierarchical.py [part ...]

choice    the default's time beside the faster of Dense and Hierarchical, and the cost model's error
settings  the time for each leaf size and each price of compression
accuracy  the difference from Dense, over Dense's own when its rows are reordered. Run it with
          `settings` after changing a tolerance or a sample size in the C++ sources.
"""

import sys
import timeit
from functools import partial
from unittest.mock import patch

import numpy as np

import gramian as gm
from gramian._solvers import hierarchical

NOISE = 0.1
KERNELS = {
    "RBF": gm.RBF(1.5),
    "Matérn 1": gm.Matern(1.5, nu=1.0),
    "RBF + RationalQuadratic": gm.RBF(30) + 0.3 * gm.RationalQuadratic(1.5, 1.0),
    "RBF x Cosine": gm.RBF(8) * gm.Cosine(3.65),
    "RBF x broad Periodic": gm.RBF(90) * gm.Periodic(1.3, 3.65),
    "RBF x Periodic": gm.RBF(8) * gm.Periodic(0.7, 3.65),
    "RBF x sharp Periodic": gm.RBF(40) * gm.Periodic(0.1, 3.65),
}


def series(n):
    rng = np.random.default_rng(0)
    t = np.sort(rng.uniform(0, n / 10, n))
    return t, np.sin(t) + 0.3 * rng.standard_normal(n)


def milliseconds(kernel, solver, n):
    call = partial(gm.GP(kernel, NOISE, solver=solver).log_likelihood, *series(n))
    return 1e3 * min(timeit.repeat(call, number=1, repeat=5 if n < 1500 else 2))


def choice():
    for name, kernel in KERNELS.items():
        for n in 500, 700, 1000, 1500, 2500:
            solvers = None, gm.Dense(), gm.Hierarchical()
            default, dense, own = (milliseconds(kernel, solver, n) for solver in solvers)
            model = gm.Hierarchical().cost(kernel, np.empty((n, 1)), 1) / 1e6
            print(
                f"{name}, n = {n}: dense {dense:.1f} ms, hierarchical {own:.1f} (model"
                f" {model:.1f}), default / best {default / min(dense, own):.2f}"
            )


def settings():
    trials = {"LEAF_SIZE": (48, 64, 96, 128), "COMPRESSION_COST": (8.0, 15.0, 30.0, 60.0)}
    for constant, values in trials.items():
        for name, kernel in list(KERNELS.items())[:-1]:
            times = []
            for value in values:
                with patch.object(hierarchical, constant, value):
                    times.append(f"{value}: {milliseconds(kernel, gm.Hierarchical(), 6000):.1f}")
            print(f"{constant}, {name}, ms:", *times)


def accuracy():
    (t, y), order = series(2000), np.random.default_rng(1).permutation(2000)

    def answers(kernel, solver, t, y):
        gp = gm.GP(kernel, NOISE, solver=solver)
        p = gp.condition(t, y).predict(np.linspace(-20, 220, 500))
        return *gp.log_likelihood_and_gradient(t, y), p.mean, p.var

    for name, kernel in KERNELS.items():
        dense = answers(kernel, gm.Dense(), t, y)
        reordered = answers(kernel, gm.Dense(), t[order], y[order])
        own = answers(kernel, gm.Hierarchical(), t, y)
        labels = "likelihood", "gradient", "mean", "variance"
        pairs = [
            f"{label} {np.abs(c - a).max():.0e} / {np.abs(b - a).max():.0e}"
            for label, a, b, c in zip(labels, dense, reordered, own, strict=True)
        ]
        print(f"{name}:", ", ".join(pairs))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (choice, settings, accuracy)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
