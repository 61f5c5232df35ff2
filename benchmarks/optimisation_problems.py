"""Functions to minimise on the unit cube, for optimisation.py.

Each problem is made from a random generator, which moves its minimum and turns its axes, so that
neither the centre of the cube nor its axes are favoured. Every minimum is zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

#: Regrets count as at least this, so that polishing digits wins nothing.
LEAST_REGRET = 1e-4
#: The regret while no run has been feasible.
NOTHING_FOUND = 1e3


class Problem(NamedTuple):
    function: Callable  # of one point; gives the aims, and then the constraints
    dimension: int  # zero if the function takes an Optuna trial instead
    budget: int
    noise: float = 0.0  # the standard deviation of an evaluation
    batch: int = 1
    constraints: int = 0
    front: np.ndarray | None = None  # for two aims, many points of the true Pareto front

    def regrets(self, results):
        """After each evaluation: the best true value, or the missing share of hypervolume."""
        results = np.reshape(results, (len(results), -1))
        if self.front is None:
            is_feasible = (results[:, 1:] <= 0).all(axis=1) & ~np.isnan(results[:, 0])
            regrets = np.minimum.accumulate(np.where(is_feasible, results[:, 0], NOTHING_FOUND))
        else:
            reference = self.front.max(axis=0) + 0.1 * np.ptp(self.front, axis=0)
            volumes = [hypervolume(results[: n + 1], reference) for n in range(len(results))]
            regrets = 1 - np.array(volumes) / hypervolume(self.front, reference)
        return np.maximum(regrets, LEAST_REGRET)


def hypervolume(points, reference):
    first, second = np.minimum(points[np.argsort(points[:, 0])], reference).T
    return np.diff(first, append=reference[0]) @ (reference[1] - np.minimum.accumulate(second))


def ellipsoid(z):
    return np.geomspace(1, 1e4, len(z)) @ z**2


def rosenbrock(z):
    x = 1 + 4 * z
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def ackley(z):
    x = 20 * z
    ripple = np.exp(np.cos(2 * np.pi * x).mean())
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - ripple


def levy(z):
    w = 1 + 4 * z
    inner = (w[:-1] - 1) ** 2 @ (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + inner + last


def zakharov(z):
    weighted = 5 * np.arange(1, len(z) + 1) @ z
    return 100 * z @ z + weighted**2 + weighted**4


def styblinski_tang(z):
    x = 8 * z - 2.903534
    return np.sum(x**4 - 16 * x**2 + 5 * x) / 2 + 39.1661658 * len(z)


def griewank(z):
    x = 200 * z
    return 1 + x @ x / 4000 - np.prod(np.cos(x / np.sqrt(np.arange(1, len(z) + 1))))


def cone(z):
    return np.geomspace(3, 100, len(z)) @ np.abs(z)


def walls(z):
    """Exponential on one side of the minimum and linear on the other, like a learning rate."""
    x = np.linspace(6, 14, len(z)) * z
    return np.sum(np.expm1(x) - x)


def terraces(z):
    steps = np.round(25 * z)
    return np.geomspace(1, 30, len(z)) @ steps**2 / 10 + z @ z


def rough_bowl(z):
    x = 10 * np.geomspace(1, 4, len(z)) * z
    return np.sum(x**2 + 6 * (1 - np.cos(5 * x)))


def decay_fit(z):
    """The squared error of a sum of exponentials, by its amplitudes and logarithmic rates."""
    times, (amplitudes, rates) = np.linspace(0, 4, 20)[:, None], z.reshape(2, -1)
    true_rates = np.geomspace(0.4, 4, len(rates))
    curve = np.exp(-times * true_rates * np.exp(3 * rates)) @ (1 + 3 * amplitudes)
    return 10 * np.sum((curve - np.exp(-times * true_rates).sum(axis=1)) ** 2)


def moved(shape, dimension, budget, turned=False, active=None, **conditions):
    """A problem whose minimum is at a random place. Only `active` inputs matter, if it is given."""

    def make(rng):
        count = active or dimension
        minimum = rng.uniform(0.15, 0.85, count)
        axes = np.linalg.qr(rng.standard_normal((count, count)))[0] if turned else np.eye(count)
        return Problem(
            lambda x: shape((x[:count] - minimum) @ axes), dimension, budget, **conditions
        )

    return make


def wells(dimension, budget, count=4, active=None, **conditions):
    """Several Gaussian wells of different depths and widths, in a plain."""

    def make(rng):
        shape = count, active or dimension
        centres, depths = rng.uniform(0.1, 0.9, shape), np.linspace(3, 1.5, count)
        sharpness = np.exp(rng.uniform(0, 3, shape)) * 6 / shape[1]

        def height(x):
            return -depths @ np.exp(-np.sum(sharpness * (x[: shape[1]] - centres) ** 2, axis=1))

        least = min(minimize(height, centre).fun for centre in centres)
        return Problem(lambda x: height(x) - least, dimension, budget, **conditions)

    return make


def constrained(dimension, budget, count):
    """A bowl less the sum of some curved constraints, all of which are active at the minimum."""

    def make(rng):
        minimum = rng.uniform(0.2, 0.8, dimension)
        normals = rng.standard_normal((count, dimension)) + rng.standard_normal(dimension)
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)

        def function(x):
            z = x - minimum
            limits = np.expm1(4 * normals @ z) + 2 * z @ z + np.sin(7 * z[:count]) ** 2 / 2
            return np.r_[walls(z / 3) - limits.sum(), limits]

        return Problem(function, dimension, budget, constraints=count)

    return make


def crashing(shape, dimension, budget, clearance):
    """Gives NaN beyond a plane that passes within `clearance` of the minimum."""

    def make(rng):
        normal = rng.standard_normal(dimension)
        normal /= np.linalg.norm(normal)
        return moved(lambda z: np.nan if normal @ z > clearance else shape(z), dimension, budget)(
            rng
        )

    return make


def with_choices(shape, levels, reals, integers, budget):
    """Each choice has a cost, and moves the minimum. The function asks a trial for its inputs."""

    def make(rng):
        minimum = np.r_[rng.uniform(0.25, 0.75, reals), rng.integers(2, 9, integers) / 10]
        costs = [rng.permutation(np.r_[0, rng.uniform(0.05, 0.6, count - 1)]) for count in levels]
        shifts = [rng.uniform(-0.2, 0.2, count) for count in levels]

        def function(trial):
            x = [trial.suggest_float(f"x{j}", 0, 1) for j in range(reals)]
            x += [trial.suggest_int(f"n{j}", 0, 10) / 10 for j in range(integers)]
            z, total = x - minimum, 0.0
            for j, count in enumerate(levels):
                level = ord(trial.suggest_categorical(f"c{j}", list("abcdefgh"[:count]))) - ord("a")
                z[j % reals] -= shifts[j][level]
                total += costs[j][level]
            return total + shape(z)

        return Problem(function, 0, budget)

    return make


def two_aims(curve, dimension, budget):
    """`curve(t, excess)` gives both aims. t runs along the front, on which the excess is 0."""

    def make(rng):
        start, end = rng.uniform(0.2, 0.8, (2, dimension - 1))

        def function(x):
            return np.array(curve(x[0], np.sum((x[1:] - start - x[0] * (end - start)) ** 2)))

        front = np.transpose(curve(np.linspace(0, 1, 2000), 0.0))
        return Problem(function, dimension, budget, front=front)

    return make


def convex_front(t, excess):
    return t, (1 + 9 * excess) * (1 - np.sqrt(t / (1 + 9 * excess)))


def concave_front(t, excess):
    return -np.expm1(-4 * t**2 - 4 * excess), -np.expm1(-4 * (1 - t) ** 2 - 4 * excess)


def straight_front(t, excess):
    """Each aim is zero on a whole face of the cube."""
    return t * (1 + 2 * excess), (1 - t) * (1 + 2 * excess)


def steep_front(t, excess):
    return (t**2 + 20 * excess + 1) ** 2, np.exp(1 - t + 6 * excess)


FAMILIES = {
    "smooth": {
        "ellipsoid": moved(ellipsoid, 5, 60, turned=True),
        "Rosenbrock": moved(rosenbrock, 3, 50),
        "Zakharov": moved(zakharov, 4, 60),
        "walls": moved(walls, 5, 60, turned=True),
        "decay fit": moved(decay_fit, 4, 50),
    },
    "rough": {
        "cone": moved(cone, 4, 60, turned=True),
        "terraces": moved(terraces, 3, 50, turned=True),
        "rough bowl": moved(rough_bowl, 4, 60, turned=True),
        "Ackley": moved(ackley, 5, 60),
        "Griewank": moved(griewank, 3, 50),
    },
    "many minima": {
        "Levy": moved(levy, 4, 60),
        "Styblinski-Tang": moved(styblinski_tang, 3, 50),
        "wells in 3": wells(3, 50, count=8),
        "wells in 6": wells(6, 70),
    },
    "noisy": {
        "wells": wells(5, 60, noise=0.05),
        "Styblinski-Tang": moved(styblinski_tang, 2, 40, noise=2.0),
        "decay fit": moved(decay_fit, 4, 50, noise=0.5),
    },
    "wide": {
        "5 of 25": wells(25, 80, active=5),
        "bowl in 15": moved(lambda z: np.linspace(30, 100, len(z)) @ z**2, 15, 70),
    },
    "mixed": {
        "walls": with_choices(lambda z: walls(z[::-1] / 2), (3, 3), 2, 2, 50),
        "bowl": with_choices(lambda z: 8 * z @ z, (5,), 3, 1, 40),
    },
    "batches": {
        "wells": wells(5, 64, batch=4),
        "walls": moved(walls, 4, 64, turned=True, batch=8),
    },
    "crashes": {
        "Rosenbrock": crashing(rosenbrock, 2, 40, 0.1),
        "walls": crashing(walls, 4, 60, 0.02),
    },
    "constraints": {"one": constrained(2, 30, 1), "three": constrained(4, 60, 3)},
    "two aims": {
        "convex": two_aims(convex_front, 4, 50),
        "concave": two_aims(concave_front, 3, 40),
        "straight": two_aims(straight_front, 5, 50),
        "steep": two_aims(steep_front, 3, 40),
    },
}
