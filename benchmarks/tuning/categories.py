"""When a full covariance between levels predicts better than one correlation for all pairs.

It sets the number of entries that gm.fit allows itself. Each cell is the mean negative log
predictive density and the coverage of 95% intervals, for the full covariance and then the other.
"""

import sys

import numpy as np

import gramian as gm

SEEDS = int(sys.argv[1]) if len(sys.argv) > 1 else 5
#: Each takes x, and two standard normal numbers that belong to the level.
PROBLEMS = {
    "no effect": lambda x, a, b: np.sin(6 * x),
    "offsets": lambda x, a, b: np.sin(6 * x) + a,
    "gains of either sign": lambda x, a, b: a * np.sin(6 * x),
    "own curves": lambda x, a, b: np.sin((6 + a) * x + b),
}


def scores(function, levels, n, covariance, seed):
    rng = np.random.default_rng(seed)
    x, level = rng.random(n + 300), np.arange(n + 300) % levels
    y = function(x, *rng.standard_normal((2, levels))[:, level]) + rng.normal(0, 0.1, n + 300)
    X, kernel = np.c_[x, level], gm.Matern(nu=2.5, dims=0) * gm.Categorical(1, covariance)
    p = gm.fit(X[:n], y[:n], kernel=kernel).predict(X[n:], include_noise=True)
    low, high = p.interval()
    density = np.log(2 * np.pi * p.var) / 2 + np.square(y[n:] - p.mean) / (2 * p.var)
    return density.mean(), np.mean((low <= y[n:]) & (y[n:] <= high))


if __name__ == "__main__":
    print("| Levels, points |", " | ".join(PROBLEMS), "|")
    for levels, n in (3, 12), (3, 24), (3, 60), (5, 25), (5, 60), (7, 112):
        cells = [
            " / ".join(
                "{:.2f}, {:.2f}".format(
                    *np.mean([scores(function, levels, n, c, seed) for seed in range(SEEDS)], 0)
                )
                for c in (None, 0.5)
            )
            for function in PROBLEMS.values()
        ]
        print(f"| {levels}, {n} |", " | ".join(cells), "|", flush=True)
