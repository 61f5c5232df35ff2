"""Small regression problems whose truth is known, in families that `calibration.py` pools.

The simulators are standard test functions of computer experiments, each on the unit cube.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import qmc

QUERIES = 300


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    Q: np.ndarray
    truth: np.ndarray
    #: Whether the truth is a new observation, and not the function itself.
    include_noise: bool = False


def franke(a, b):
    a, b = 9 * a, 9 * b
    return (
        0.75 * np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4)
        + 0.75 * np.exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
        + 0.5 * np.exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4)
        - 0.2 * np.exp(-((a - 4) ** 2) - (b - 7) ** 2)
    )


def currin(a, b):
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return -np.expm1(-1 / (2 * b + 1e-9)) * ratio


def ishigami(*x):
    a, b, c = np.pi * (2 * np.array(x) - 1)
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def park(a, b, c, d):
    return 2 / 3 * np.exp(a + b) - d * np.sin(c) + c


def rosenbrock(*x):
    x = 4 * np.array(x) - 2
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum(axis=0)


def sobol_g(*x):
    a = np.array([0, 1, 4.5, 9, 99, 99])[:, None]
    return ((np.abs(4 * np.array(x) - 2) + a) / (1 + a)).prod(axis=0)


def dette_pepelyshev(*x):
    a, b, c = x[:3]
    logs = sum(i * np.log1p(sum(x[2:i])) for i in range(4, 9))
    curved = 4 * (a - 2 + 8 * b - 8 * b**2) ** 2 + (3 - 4 * b) ** 2
    return curved + 16 * np.sqrt(c + 1) * (2 * c - 1) ** 2 + logs


def robot_arm(*x):
    return np.abs((np.array(x[4:]) * np.exp(2j * np.pi * np.cumsum(x[:4], axis=0))).sum(axis=0))


def two_of_twelve(a, b, *inert):
    return np.sin(4 * a) * (1 + b) + b**2


SIMULATORS = {
    franke: 2,
    currin: 2,
    ishigami: 3,
    park: 4,
    rosenbrock: 4,
    sobol_g: 6,
    dette_pepelyshev: 8,
    robot_arm: 8,
}
CURVES = [
    lambda x: (6 * x - 2) ** 2 * np.sin(12 * x - 4),  # Forrester
    lambda x: 1 / (1 + 25 * (2 * x - 1) ** 2),  # Runge
    lambda x: np.exp(-3 * x) * np.cos(14 * x),
    lambda x: np.abs(x - 0.4),
    lambda x: np.log(x + 0.1),
]


def observed(f, X, noise, rng):
    """The noise is in deviations of the function."""
    Q = rng.random((QUERIES, X.shape[1]))
    truth = f(*Q.T)
    return Problem(X, f(*X.T) + noise * truth.std() * rng.standard_normal(len(X)), Q, truth)


def simulators(functions, per_column, rng):
    for f, d in functions.items():
        for noise in 0, 0.1:
            yield observed(f, qmc.LatinHypercube(d, seed=rng).random(per_column * d), noise, rng)


def grids(rng):
    for f, side in (franke, 5), (currin, 4), (ishigami, 4), (park, 3):
        d = SIMULATORS[f]
        X = (np.indices([side] * d).reshape(d, -1).T + rng.random(d)) / side
        yield from (observed(f, X, noise, rng) for noise in (0, 0.1))


def curves(n, rng):
    for f in CURVES:
        for x in np.linspace(0, 1, n), rng.random(n):
            yield observed(f, x[:, None], 0.2, rng)


def wide(n, d, rng):
    for signal in (
        lambda A: 0 * A[:, 0],
        lambda A: 2 * np.sin(A[:, 0]) + A[:, 1] * A[:, 2],
        lambda A: 3 * np.tanh(A.sum(axis=1) / d**0.5),
    ):
        A = rng.standard_normal((n + QUERIES, d))
        z = signal(A) + 0.5 * rng.standard_normal(len(A))
        yield Problem(A[:n], z[:n], A[n:], z[n:], True)


#: Each takes a generator of random numbers, and yields problems.
FAMILIES = {
    "simulators, n = 2d": partial(simulators, SIMULATORS, 2),
    "simulators, n = 5d": partial(simulators, SIMULATORS, 5),
    "simulators, n = 10d": partial(simulators, SIMULATORS, 10),
    "simulators on grids": grids,
    "2 of 12 columns, n = 36": partial(simulators, {two_of_twelve: 12}, 3),
    "noisy curves, n = 8": partial(curves, 8),
    "noisy curves, n = 25": partial(curves, 25),
    "wide, 60 x 30": partial(wide, 60, 30),
}
