"""How near Vecchia comes to the dense model: python vecchia_inducing.py [n [model ...]]

A table of docs/large-data.md, and the evidence for the constants of `_solvers/vecchia/probes.py`.
A distance is the root mean square of the error in the mean, in the dense model's deviations.
"""

import sys
import time

import numpy as np

import gramian as gm

MAP = 0.1 * gm.Matern(0.02, nu=0.5, dims=[0, 1])
#: The kernel, its columns, and the noise, or None for two classes.
MODELS = {
    "A rough map, little noise": (gm.Matern(0.1, nu=0.5), 2, 0.1),
    "A smooth map, much noise": (gm.Matern(0.3, nu=2.5), 2, 1),
    "A map plus four covariates": (MAP + gm.Matern(1, nu=2.5, dims=[2, 3, 4, 5]), 6, 0.02),
    "Eight columns, little noise": (gm.Matern(1, nu=2.5), 8, 0.01),
    "Classes, a short range": (1.5 * gm.Matern(0.03, nu=0.5), 2, None),
    "Classes, a long range": (2 * gm.Matern(0.3, nu=1.5), 2, None),
    "Classes in six columns": (4 * gm.Matern(1, nu=2.5), 6, None),
}
SOLVERS = gm.Vecchia(30, 0), gm.Vecchia(30), gm.Vecchia(100), gm.Inducing(256)
QUERIES = 300


def compare(n, kernel, columns, noise):
    """For each solver: the distance, the median ratio of deviations, and processor time."""
    rng = np.random.default_rng(0)
    X, Q = rng.random((n, columns)), rng.random((QUERIES, columns))
    f = gm.GP(kernel).sample_functions(1, rng=1)(X)[0]
    y = f + (noise or 1) ** 0.5 * rng.standard_normal(n)
    y, likelihood = (y, None) if noise else (y > 0, gm.Bernoulli())

    def predicted(solver):
        start = time.process_time()
        prediction = gm.GP(kernel, noise, 0, solver, likelihood).condition(X, y).predict(Q)
        return prediction, time.process_time() - start

    dense, seconds = predicted(gm.Dense())
    cells = [f"{seconds:.2f} s"]
    for ours, seconds in map(predicted, SOLVERS):
        distance = np.sqrt(np.mean((ours.mean - dense.mean) ** 2 / dense.var))
        cells.append(f"{distance:.3f}, x{np.median(ours.std / dense.std):.2f}, {seconds:.2f} s")
    return cells


if __name__ == "__main__":
    n, *wanted = [int(argument) for argument in sys.argv[1:]] or [2500]
    print("", "Dense", *SOLVERS, sep=" | ")
    for i, (name, model) in enumerate(MODELS.items()):
        if i in wanted or not wanted:
            print(name, *compare(n, *model), sep=" | ", flush=True)
