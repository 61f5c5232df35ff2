"""The default solver on kernels of a low numerical rank, and on others."""

from functools import partial

import numpy as np

from harness import Job

from .recipes import NOISE, points
from .regression import Gramian, Lapack, condition_and_predict, gradient

DEFAULT = partial(Gramian, dense=False)


def data(n, d, length, m=0):
    """X, y, Q and the length scales."""
    X = points(n, d)
    y = np.sin(3 * X.sum(axis=1)) + np.sqrt(NOISE) * np.random.default_rng(2).standard_normal(n)
    return X, y, points(m, d, seed=1), np.full(d, length)


def likelihood(library, X, y, Q, lengths):
    return partial(library(lengths).gp.log_likelihood, X, y)


def fit(library, X, y, Q, lengths):
    gp = library(lengths).gp
    return lambda: gp.fit(X, y).log_evidence


def in_parts(parts, X, y, Q, lengths):
    """The error at every hundredth row, with the rows cut into separate problems."""
    gp = DEFAULT(lengths).gp
    problems = list(zip(np.split(X, parts), np.split(y, parts), strict=True))
    return lambda: np.std(
        [gp.condition(A, b).predict_mean(A[::100]) - b[::100] for A, b in problems]
    )


TASKS = {
    "likelihood": likelihood,
    "likelihood and gradient": gradient,
    "condition and predict": condition_and_predict,
    "fit": fit,
}
PEERS = {"gm.Dense()": Gramian, "SciPy": Lapack}


def job(label, task, peer, target, n, d, length, tolerance=1e-8):
    contenders = {"gramian": partial(TASKS[task], DEFAULT), peer: partial(TASKS[task], PEERS[peer])}
    inputs = partial(data, n, d, length, m=1000)
    return Job(f"{label}: {task}, n = {n}, d = {d}", inputs, contenders, target, tolerance)


JOBS = [job("rank 300", "likelihood and gradient", "gm.Dense()", 30, 7000, 2, 0.21)]
JOBS += [
    job("rank under 50", task, "SciPy", 30, n, d, length)
    for task in ("likelihood and gradient", "condition and predict")
    for n, d, length in [(2000, 1, 0.1), (2000, 2, 1.5), (10_000, 1, 0.1)]
]
JOBS += [
    job("no structure", task, "gm.Dense()", 0.95, n, 8, 1.0, tolerance)
    for task, tolerance in [("likelihood", 1e-8), ("fit", 1e-5)]
    for n in (200, 500, 1000, 3000)
]
JOBS += [
    job(f"length scale {length}", "likelihood", "gm.Dense()", 0.77, 2000, 2, length)
    for length in (0.17, 0.14, 0.12, 0.1)
]
JOBS += [
    Job(
        f"low rank: condition, n = {n} against n = {n // 10}",
        partial(data, n, 2, 0.5),
        {"gramian": partial(in_parts, 1), "itself on a tenth, ten times": partial(in_parts, 10)},
        target=0.77,  # 13 times the time
        tolerance=0.05,  # both are near the deviation of the noise
        once=True,
    )
    for n in (100_000, 1_000_000)
]
