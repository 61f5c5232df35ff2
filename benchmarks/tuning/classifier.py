"""The time of a classifier's fit, by how many conjugate-gradient steps each factor serves."""

import timeit
from functools import partial

import numpy as np
from sklearn.gaussian_process.kernels import RBF

from gramian.sklearn import GaussianProcessClassifier, _laplace

STEPS = 0, 5, 10, 20, 40

if __name__ == "__main__":
    print("milliseconds at", STEPS)
    for n, d, noise in (60, 2, 1), (250, 4, 1), (250, 10, 0), (900, 3, 0), (900, 6, 1):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((n, d))
        y = 4 * np.sin(X[:, 0] + X[:, 1]) + noise * rng.logistic(size=n) > 0
        fit, times = partial(GaussianProcessClassifier(1.0 * RBF()).fit, X, y), []
        for _laplace.CONJUGATE_STEPS in STEPS:
            times.append(min(timeit.repeat(fit, number=1, repeat=2)))
        print(f"n = {n}, d = {d}, noise {noise}:", np.round(1e3 * np.array(times), 1))
