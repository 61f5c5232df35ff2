"""How often the recipes' intervals hold the truth: python benchmarks/calibration_recipes.py

Each cell has the share of true values inside the 95% interval, and then the median over the designs
of the root mean square error, in deviations of the truth. All designs are Latin hypercubes.
"""

import argparse
import warnings

import numpy as np
from scipy.stats import qmc, sobol_indices, uniform

import gramian as gm
from calibration_problems import CURVES, QUERIES, SIMULATORS, currin, franke


def forrester_pair(x):
    return 0.5 * CURVES[0](x) + 10 * x - 10, CURVES[0](x)


def squared_wave_pair(x):
    """The costly function is no linear function of the cheap one, as the model supposes."""
    return np.sin(4 * np.pi * x), (x - 2**0.5) * np.sin(4 * np.pi * x) ** 2


def currin_pair(a, b):
    around = [currin(a + i, np.maximum(b + j, 0)) for i in (-0.05, 0.05) for j in (-0.05, 0.05)]
    return np.mean(around, axis=0), currin(a, b)


def franke_pair(a, b):
    return 1.2 * franke(0.95 * a + 0.04, 0.97 * b) - 0.3 * a * b, franke(a, b)


def park_pair(a, b, c, d):
    costly = (np.sqrt(a * a + (b + c * c) * d) - a) / 2 + (a + 3 * d) * np.exp(1 + np.sin(c))
    return (1 + np.sin(a) / 10) * costly - 2 * a + b * b + c * c + 0.5, costly


def borehole_pair(*x):
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, Tu, Hu, Tl, Hl, L, Kw = (low + (high - low) * np.transpose(x)).T
    head, log = Tu * (Hu - Hl), np.log(r / rw)
    resistance = 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl
    return 5 * head / (log * (1.5 + resistance)), 2 * np.pi * head / (log * (1 + resistance))


#: Each pair's columns, cheap runs and costly runs.
PAIRS = {
    forrester_pair: (1, 12, 5),
    squared_wave_pair: (1, 20, 10),
    currin_pair: (2, 25, 8),
    franke_pair: (2, 30, 8),
    park_pair: (4, 40, 10),
    borehole_pair: (8, 50, 10),
}


def score(prediction, truth):
    """The cover and the error, of the last output if there are several."""
    results = prediction.mean, *prediction.interval(0.95)
    mean, low, high = (values.reshape(len(truth), -1)[:, -1] for values in results)
    error = np.sqrt(np.mean(np.square(mean - truth))) / truth.std()
    return np.mean((low <= truth) & (truth <= high)), error


def fidelities(pair, rng):
    """The designs are independent, so no costly run has a cheap one at its point."""
    d, *counts = PAIRS[pair]
    cheap, costly = (qmc.LatinHypercube(d, rng=rng).random(count) for count in counts)
    X, Q = np.r_[cheap, costly], rng.random((QUERIES, d))
    Y = np.column_stack(pair(*X.T))
    Y[len(cheap) :, 0] = Y[: len(cheap), 1] = np.nan
    shape = gm.Matern([1.0] * d)
    kernel = gm.Outputs(rank=1) * shape + gm.Outputs(gm.Fixed([[0, 0], [0, 1]])) * shape
    models = {
        "the recipe": gm.fit(X, Y, kernel=kernel, noise=0),
        "costly runs alone": gm.fit(costly, pair(*costly.T)[1], noise=0),
        "one RBF, not averaged": gm.GP(gm.Outputs() * gm.RBF(), mean="linear").fit(X, Y),
    }
    return {name: score(model.predict(Q), pair(*Q.T)[1]) for name, model in models.items()}


def gradients(f, rng):
    """There are four runs for each input. Central differences stand in for an adjoint solver."""
    d, step = SIMULATORS[f], 1e-3
    X, Q = qmc.LatinHypercube(d, rng=rng).random(4 * d), rng.random((QUERIES, d))
    y = f(*X.T)
    slopes = np.column_stack([(f(*(X + h).T) - f(*(X - h).T)) / 2e-7 for h in 1e-7 * np.eye(d)])
    points = np.r_[X, (X[:, None] + step * np.eye(d)).reshape(-1, d)]
    values = np.r_[y, (y[:, None] + step * slopes).ravel()]
    models = {
        "the recipe": gm.fit(points, values, noise=0),
        "values alone": gm.fit(X, y, noise=0),
    }
    return {name: score(model.predict(Q), f(*Q.T)) for name, model in models.items()}


def sobol_error(f, rng):
    """The largest among the inputs' total indices, from 20 runs for each input."""
    d = SIMULATORS[f]

    def totals(function, n):
        return sobol_indices(func=function, n=n, dists=[uniform()] * d, rng=rng).total_order

    X = qmc.LatinHypercube(d, rng=rng).random(20 * d)
    post = gm.fit(X, f(*X.T), noise=0)
    estimate = totals(lambda x: post.predict_mean(x.T), 4096)
    return np.abs(estimate - totals(lambda x: f(*x), 2**15)).max()


def table(trial, problems, designs):
    for i, problem in enumerate(problems):
        trials = [trial(problem, np.random.default_rng([i, seed])) for seed in range(designs)]
        if i == 0:
            print(f"\n| {trial.__name__} |", " | ".join(trials[0]), "|")
        scores = np.array([list(by_model.values()) for by_model in trials])
        cells = zip(scores[..., 0].mean(axis=0), np.median(scores[..., 1], axis=0), strict=True)
        print(f"| {problem.__name__} |", " | ".join(f"{a:.0%} / {b:.2g}" for a, b in cells), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--designs", type=int, default=10)
    designs = parser.parse_args().designs
    warnings.simplefilter("ignore")
    table(fidelities, PAIRS, designs)
    table(gradients, SIMULATORS, designs)
    print("\n| Sobol indices | median error |")
    for i, f in enumerate(SIMULATORS):
        errors = [sobol_error(f, np.random.default_rng([i, seed])) for seed in range(designs)]
        print(f"| {f.__name__} | {np.median(errors):.3f} |")
