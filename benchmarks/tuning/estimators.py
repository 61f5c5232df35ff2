"""The times behind the constants of gramian.sklearn, in milliseconds."""

import math
import timeit
from functools import partial

import numpy as np
from sklearn.gaussian_process.kernels import RBF, Matern, WhiteKernel

from gramian.sklearn import (
    GaussianProcessClassifier,
    GaussianProcessRegressor,
    _laplace,
    _structure,
)

STEPS = 0, 5, 15, 30, 60


def milliseconds(model, X, y, repeat):
    return round(1e3 * min(timeit.repeat(partial(model.fit, X, y), number=1, repeat=repeat)), 2)


def conjugate_steps():
    print("A classifier's fit, with CONJUGATE_STEPS of", STEPS)
    for n, d, noise in (60, 2, 1), (250, 4, 1), (250, 10, 0), (900, 3, 0), (900, 6, 1):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((n, d))
        y, times = 4 * np.sin(X[:, 0] + X[:, 1]) + noise * rng.logistic(size=n) > 0, []
        for _laplace.CONJUGATE_STEPS in STEPS:
            times.append(milliseconds(GaussianProcessClassifier(1.0 * RBF()), X, y, 2))
        print(f"n = {n}, d = {d}, noise {noise}:", times)


def fewest_points():
    print("A regressor's fit on a line, dense and by the filter: without a search, and with one")
    for n in 70, 100, 130, 160, 200:
        rng = np.random.default_rng(0)
        X = rng.uniform(0, 30, (n, 1))
        y, times = np.sin(X[:, 0]) + 0.2 * rng.standard_normal(n), []
        for options in {"optimizer": None}, {}:
            model = GaussianProcessRegressor(1.0 * Matern(nu=2.5) + WhiteKernel(), **options)
            for _structure.FEWEST_POINTS in math.inf, 0:
                times.append(milliseconds(model, X, y, 20))
        print(f"n = {n}:", times)


if __name__ == "__main__":
    conjugate_steps()
    fewest_points()
