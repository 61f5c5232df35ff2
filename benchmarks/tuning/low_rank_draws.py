"""How far a forecast overshoots the rank that a draw's search finds, for `_solvers/draws.py`.

A search that would succeed is given up only if the last column exceeds `_FORECAST_MARGIN`.
"""

from itertools import product

import numpy as np

import gramian as gm
from gramian._isa import core
from gramian._matrices.selection import PIVOT_TOLERANCE

KERNELS = {
    "RBF": gm.RBF,
    "RationalQuadratic": gm.RationalQuadratic,
    "two lengths": lambda length: gm.RBF(length) + 0.1 * gm.RBF(length / 3),
}

print("kernel, columns, length, allowed rank, rank, forecast over the allowed rank")
for (name, kernel), d, allowed in product(KERNELS.items(), [1, 2, 3, 6], [256, 400]):
    X = np.random.default_rng(0).random((6 * allowed, d))
    for length in 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0:
        compiled = kernel(length).compiled(d)
        _, root, _, finished = compiled.select(X, allowed, PIVOT_TOLERANCE, True)
        ratio = core.forecast_rank(compiled, X, allowed // 8, PIVOT_TOLERANCE) / allowed
        rank = len(root) if finished else "more"
        print(f"{name:18} {d} {length:5} {allowed:4} {rank:>5} {ratio:8.2f}")
