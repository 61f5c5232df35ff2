"""The variogram."""

from functools import partial

import numpy as np

from harness import Job

BINS, CUTOFF = 15, 0.47


def field(n):
    rng = np.random.default_rng(0)
    X = rng.random((n, 2))
    return X, np.sin(9 * X).sum(axis=1) + 0.1 * rng.standard_normal(n)


def variogram_gramian(X, y):
    import gramian as gm

    return lambda: gm.variogram(X, y, BINS, CUTOFF).gamma


def variogram_gstools(X, y):
    import gstools

    columns, edges = np.ascontiguousarray(X.T), np.linspace(0, CUTOFF, BINS + 1)
    return lambda: gstools.vario_estimate(columns, y, edges)[1]


JOBS = [
    Job(
        "Variogram, n = 5,000",
        partial(field, 5000),
        {"gramian": variogram_gramian, "GSTools": variogram_gstools},
        once=True,
    )
]
