"""Counts the fits under `Rotated` that miss the optimum, for each choice of its starts.

A fit from no hint has missed if it ends more than 0.5 below the best of any, or of one from the
true values.
"""

import sys
from unittest import mock

import numpy as np

import gramian as gm
from gramian._kernels import maps

CHOICES = [(1, 1.0), (2, 4.0), (4, 4.0), (6, 1.0), (6, 4.0), (6, 10.0), (12, 4.0)]


def problem(rng):
    n, angle, ratio = rng.choice([40, 100]), rng.uniform(0, 180), 10 ** rng.uniform(0.2, 1.5)
    nu, length = rng.choice([0.5, 1.5, np.inf]), 10 ** rng.uniform(-0.7, 0.3)
    X = rng.random((n, 2)) * [1, rng.choice([1, 0.3])]
    truth = gm.GP(gm.Rotated(gm.Matern([length, length / ratio], nu), angle), 0.02, 0.0)
    y = truth.sample(X, rng=rng, method="cholesky", include_noise=True)
    return truth, gm.GP(gm.Rotated(gm.Matern([1, 1], nu)), mean=0.0), X, y


if __name__ == "__main__":
    rng, rows = np.random.default_rng(0), []
    for _ in range(int(sys.argv[1]) if sys.argv[1:] else 300):
        truth, blind, X, y = problem(rng)
        row = [truth.fit(X, y).log_evidence]
        for angles, ratio in CHOICES:
            with mock.patch.multiple(maps, _START_ANGLES=angles, _START_RATIO=ratio):
                row.append(blind.fit(X, y).log_evidence)
        rows.append(np.array(row[1:]) < max(row) - 0.5)
    for (angles, ratio), misses in zip(CHOICES, np.sum(rows, axis=0), strict=True):
        print(f"{angles:2} angles, ratio {ratio:4}: {misses} of {len(rows)} missed")
