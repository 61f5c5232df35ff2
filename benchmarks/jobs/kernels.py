"""Matérn kernels that have no closed form."""

from functools import partial

import numpy as np

from harness import Job


def inputs(n, nu):
    return np.random.default_rng(0).random((n, 3)), nu


def gramian(X, nu):
    import gramian as gm

    return lambda: gm.gram(gm.Matern(0.5, nu), X)


def scikit_learn(X, nu):
    from sklearn.gaussian_process.kernels import Matern

    return lambda: Matern(0.5, nu=nu)(X)


JOBS = [
    Job(
        f"gram, Matérn ν = {nu}, n = {n}",
        partial(inputs, n, nu),
        {"gramian": gramian, "scikit-learn": scikit_learn},
        target=10,
        tolerance=1e-11,
    )
    for n, nu in [(100, 1.0), (1000, 0.8), (1000, 3.5)]
]
