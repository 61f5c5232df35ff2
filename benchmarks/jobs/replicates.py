"""Repeated points, with no solver named."""

import numpy as np

from harness import Job

SITES, REPLICATES, COLUMNS = 60, 30, 3


def designs():
    """The replicated rows, as many distinct ones, and the errors of either."""
    rng, n = np.random.default_rng(0), SITES * REPLICATES
    repeated = rng.random((SITES, COLUMNS)).repeat(REPLICATES, axis=0)
    return repeated, rng.random((n, COLUMNS)), 0.3 * rng.standard_normal(n)


def fit(X, errors):
    import gramian as gm

    y = np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 1]) + X[:, 2] + errors
    return lambda: gm.GP(gm.Matern([1] * COLUMNS, nu=2.5)).fit(X, y).prior.noise


def replicated(repeated, distinct, errors):
    return fit(repeated, errors)


def all_distinct(repeated, distinct, errors):
    return fit(distinct, errors)


JOBS = [
    Job(
        "fit, 60 sites of 30 replicates",
        designs,
        {"gramian": replicated, "itself, on distinct rows": all_distinct},
        target=50,
        tolerance=0.05,  # both estimate the same noise
    )
]
