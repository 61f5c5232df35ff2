"""The main jobs at many sizes, with no solver named, for the chart of time against n."""

from functools import partial

import numpy as np

from harness import OURS, Job

from . import fits, low_rank, regression, series

LIBRARIES = {
    name: library for name, library in regression.LIBRARIES.items() if name != "mirror"
} | {OURS: low_rank.DEFAULT}
#: The most points for each peer, beyond which it takes tens of seconds or many gigabytes.
MOST_PREDICTED = {"GPy": 3000, "tinygp": 3000} | dict.fromkeys(
    ["SciPy", "PyTorch", "scikit-learn", "GPyTorch"], 10_000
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
    return {name: each for name, each in contenders.items() if n <= most.get(name, n)}


def prediction_job(label, n, inputs):
    contenders = {
        name: partial(regression.condition_and_predict, library)
        for name, library in within(MOST_PREDICTED, n, LIBRARIES).items()
    }
    # GPy adds 1e-8 to the noise.
    return Job(
        f"curve: {label}, n = {n}",
        inputs,
        contenders,
        tolerance=1e-6,
        digest=regression.first_target,
    )


def fit_job(n):
    return Job(
        f"curve: whole fit, n = {n}",
        partial(fits.synthetic, n, 4),
        within(MOST_FITTED, n, fits.RBF | {"SciPy": rbf_lapack}),
        tolerance=0.01,
        error=fits.shortfall,
        once=n > 1000,
    )


JOBS = [
    *(
        prediction_job("dense model", n, partial(regression.data, n, 8, m=n))
        for n in (30, 100, 300, 1000, 3000)
    ),
    *map(fit_job, (30, 100, 300, 1000, 3000)),
    *(
        prediction_job("smooth surface", n, partial(low_rank.data, n, 2, 0.3, m=1000))
        for n in (300, 1000, 3000, 10**4, 10**5, 10**6)
    ),
    *(series.job("likelihood", n, 2, (series.celerite2, series.tinygp)) for n in (100, 1000)),
]
