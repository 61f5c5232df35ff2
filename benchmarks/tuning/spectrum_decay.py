"""Scores the tolerances by which `spectrum` names the decay of a bare matrix.

The matrices are of random kernels and sums, whose decay is known. Each tolerance is lowered and
raised in turn. No smooth kernel may be given a power law. The few rough kernels that are called
exponential are sums whose rough term is, at these points, only noise or a smooth term to rounding.
"""

import itertools
from collections import Counter
from unittest import mock

import numpy as np

import gramian as gm
from gramian import _spectrum

TOLERANCES = [
    "_POWER_MAX_MISFIT",
    "_POWER_MIN_EXPONENT",
    "_EXPONENTIAL_MIN_COUNT",
    "_MOST_RESOLVED",
    "_LEAST_BAND_RATIO",
]


def points(rng):
    n, d = int(rng.integers(20, 220)), rng.choice([1, 1, 2, 3])
    layout = rng.choice(["grid", "uniform", "normal", "repeated", "clustered"])
    if layout == "grid":
        side = round(n ** (1 / d))
        return np.indices([side] * d).reshape(d, -1).T / side
    X = rng.normal(0, 0.25, (n, d)) if layout == "normal" else rng.random((n, d))
    if layout in ("repeated", "clustered"):
        X = rng.choice(X[: rng.integers(2, n // 3)], n)
    return X + (layout == "clustered") * rng.normal(0, 10 ** rng.uniform(-3, -1), X.shape)


def term(rng, smooth):
    length = 10 ** rng.uniform(-2.5, 0.7)
    if not smooth:
        nu = rng.choice([0, 0.5, 1.5, 2.5, 4, 7, 10])
        return gm.Matern(length, nu) if nu else gm.Spherical(length)
    mixture = gm.RationalQuadratic(length, 10 ** rng.uniform(-2, 1))
    return [gm.RBF(length), mixture, gm.Periodic(5 * length, rng.uniform(0.2, 2))][rng.integers(3)]


def spectra(count, seed=0):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        smooth = rng.random(rng.choice([1, 1, 2, 3, 4])) < 0.75
        kernel = sum(10 ** rng.uniform(-4, 0) * term(rng, each) for each in smooth)
        K = gm.gram(kernel, points(rng))
        K += rng.choice([0, 0, 10 ** rng.uniform(-13, 0)]) * K[0, 0] * np.eye(len(K))
        yield np.linalg.eigvalsh(K), "exponential" if smooth.all() else "power"


def score(cases):
    found = [(_spectrum.diagnose(values, 2**-52).decay, decay) for values, decay in cases]
    counts = Counter(a if a == "undetermined" else "right" if a == b else a for a, b in found)
    right, *wrong = (counts[key] for key in ("right", "power", "exponential"))
    return f"{right} right; wrongly power and exponential: {wrong}"


if __name__ == "__main__":
    cases = list(spectra(20_000))
    print(f"{'as they are':36}{score(cases)}")
    for name, factor in itertools.product(TOLERANCES, (0.8, 1.25)):
        value = factor * getattr(_spectrum, name)
        with mock.patch.object(_spectrum, name, value):
            print(f"{f'{name} = {value:g}':36}{score(cases)}")
