"""The main jobs at many sizes, with no solver named, for the chart of time against n."""

from functools import partial

import numpy as np

from harness import OURS, Job

from . import fits, regression, series
from .recipes import NOISE, points

#: The most points for each peer, beyond which it takes tens of seconds or many gigabytes.
MOST_PREDICTED = dict.fromkeys(["GPy", "GPyTorch", "PyTorch", "tinygp"], 3000) | dict.fromkeys(
    ["SciPy", "scikit-learn"], 10_000
)
MOST_FITTED = dict.fromkeys(fits.RBF.keys() - {OURS}, 1000)


def rbf_lapack(X, y):
    """L-BFGS-B from the libraries' start. The amplitude is divided out of y and the noise."""
    from scipy.optimize import minimize

    def loss_and_gradient(theta):
        p = np.exp(theta)
        value, gradient = regression.Lapack(p[1:-1], p[-1] / p[0]).gradient(X, y / p[0] ** 0.5)()
        return len(y) * theta[0] / 2 - value, -gradient

    start = np.log([1, *np.ones(X.shape[1]), 0.1])
    bounds = [np.log([1e-5, 1e5])] * len(start)
    return lambda: -minimize(loss_and_gradient, start, (), "L-BFGS-B", True, bounds=bounds).fun


def within(most, n, contenders):
    return {name: run for name, run in contenders.items() if n <= most.get(name, n)}


def prediction_job(label, n, inputs):
    contenders = {
        name: partial(regression.condition_and_predict, library)
        for name, library in within(MOST_PREDICTED, n, regression.LIBRARIES).items()
    }
    # GPy adds 1e-8 to the noise.
    return Job(f"{label}, n = {n:,}", inputs, contenders, tolerance=1e-6, once=n > 3000)


def fit_job(n):
    contenders = within(MOST_FITTED, n, fits.RBF | {"SciPy": rbf_lapack})
    return fits.job(
        f"Fit in 4 columns, n = {n:,}", partial(fits.synthetic, n, 4), contenders, n > 300
    )


def smooth_surface(n):
    """X, y, a thousand queries and the length scales."""
    X = points(n, 2)
    y = np.sin(3 * X.sum(axis=1)) + np.sqrt(NOISE) * np.random.default_rng(2).standard_normal(n)
    return X, y, points(1000, 2, seed=1), np.full(2, 0.3)


JOBS = [
    *(
        prediction_job("Condition and predict in 8 columns", n, partial(regression.data, n, 8, n))
        for n in (300, 1000, 3000)
    ),
    *map(fit_job, (30, 100, 300, 1000, 3000)),
    *(
        prediction_job("Condition and predict a smooth surface", n, partial(smooth_surface, n))
        for n in (1000, 3000, 10**4, 10**5, 10**6)
    ),
    *(
        series.job("Likelihood of a series", "likelihood", n, series.celerite2, series.tinygp)
        for n in (30_000, 200_000, 10**6)
    ),
]
