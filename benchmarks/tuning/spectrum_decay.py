"""Scores the tolerances by which `spectrum` names a decay, on kernels whose decay is known.

Each tolerance is lowered and raised in turn. A good value names many matrices and none wrongly.
"""

import itertools
from collections import Counter
from unittest import mock

import numpy as np

import gramian as gm
from gramian import _spectrum

KERNELS = [
    (gm.RBF, "exponential"),
    (gm.RationalQuadratic, "exponential"),
    (lambda length: gm.Periodic(length_scale=3 * length, period=1), "exponential"),
    (gm.Spherical, "power"),
    *((lambda length, nu=nu: gm.Matern(length, nu), "power") for nu in (0.5, 1.5, 2.5, 5.5, 10.5)),
]
TOLERANCES = [
    "_RESOLUTION",
    "_TRUNCATED_ABOVE",
    "_POWER_MAX_MISFIT",
    "_SHALLOW_EXPONENT",
    "_EXPONENTIAL_MIN_DEPTH",
    "_GEOMETRIC_MAX_SHARE",
    "_GEOMETRIC_MAX_MISFIT",
]


def spectra():
    rng = np.random.default_rng(0)

    def clustered(shape):
        return rng.choice(rng.random((6, shape[1])), shape[0]) + rng.normal(0, 0.02, shape)

    layouts = rng.random, lambda shape: rng.normal(0, 0.3, shape), clustered
    cases = itertools.product(KERNELS, (60, 150, 300), (1, 2, 3), (0.02, 0.1, 0.4, 2), layouts)
    for (kernel, decay), n, d, length, layout in cases:
        yield np.linalg.eigvalsh(gm.gram(kernel(length), layout((n, d)))), decay


def score(cases):
    found = [(_spectrum.diagnose(values, 2**-52).decay, decay) for values, decay in cases]
    counts = Counter("right" if a == b else a if a == "undetermined" else "wrong" for a, b in found)
    return ", ".join(f"{counts[key]} {key}" for key in ("right", "undetermined", "wrong"))


if __name__ == "__main__":
    cases = list(spectra())
    print(f"{'as they are':36}{score(cases)}")
    for name, factor in itertools.product(TOLERANCES, (0.5, 2)):
        value = factor * getattr(_spectrum, name)
        with mock.patch.object(_spectrum, name, value):
            print(f"{f'{name} = {value:g}':36}{score(cases)}")
