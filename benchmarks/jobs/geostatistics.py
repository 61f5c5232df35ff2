"""The variogram, and the price of an input map beside the same kernel on plain columns."""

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


def under_map(name, task, mapped, X, y):
    """Without the map, the points are moved beforehand, so that the answers are the same."""
    import gramian as gm

    if name == "Sphere":
        X, kernel, wrap = 60 * X, gm.Matern(1500), gm.Sphere
        lon, lat = np.radians(X).T
        moved = 6371 * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    else:
        kernel, wrap = gm.Matern([0.4, 0.1]), partial(gm.Rotated, angle=30)
        moved = X @ np.array([[3**0.5, -1], [1, 3**0.5]]) / 2
    kernel, X = (2 * wrap(kernel), X) if mapped else (2 * kernel, moved)
    if task == "gram":
        return lambda: gm.gram(kernel, X)
    gp = gm.GP(kernel, 0.01, solver=gm.Vecchia() if "Vecchia" in task else gm.Dense())
    return lambda: gp.log_likelihood_and_gradient(X, y)[0]


JOBS = [
    Job(
        "variogram, n = 20,000",
        partial(field, 20_000),
        {"gramian": variogram_gramian, "GSTools": variogram_gstools},
        target=5,
        once=True,
    )
]
JOBS += [
    Job(
        f"{task} under {name}, n = {n:,}",
        partial(field, n),
        {
            "gramian": partial(under_map, name, task, True),
            "plain columns": partial(under_map, name, task, False),
        },
        target=1 / 1.3,
        tolerance=1e-3 if "Vecchia" in task else 1e-10,  # near ties may part the neighbours
    )
    for name in ("Sphere", "Rotated")
    for task, n in [
        ("gram", 500),
        ("likelihood and gradient", 200),
        ("Vecchia's likelihood and gradient", 20_000),
    ]
]
