"""Seeded fitting problems whose likelihoods have several optima, for search.py."""

from functools import partial
from typing import NamedTuple

import numpy as np

import gramian as gm

RADIAL = [gm.RBF, gm.RationalQuadratic, *(partial(gm.Matern, nu=nu) for nu in (0.5, 1.5, 2.5))]
SMOOTH = [gm.RBF, partial(gm.Matern, nu=1.5), partial(gm.Matern, nu=2.5)]


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    #: As a user would write it, knowing no values. None stands for `gm.fit`.
    kernel: gm.Kernel | None
    #: The same kernel, with the values that made the data or that suit them.
    truth: gm.Kernel | None
    noise: float


class Draw:
    """The random choices of one problem. Every column spans about `self.span`."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.span = self.between(0.1, 1000)

    def between(self, low, high, size=None):
        return np.exp(self.rng.uniform(np.log(low), np.log(high), size))

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def points(self, d, fewest=20, most=300):
        n, rng = int(self.between(fewest, most)), self.rng
        design = self.one_of("uniform", "uniform", "grid", "grid", "clusters", "gaps")
        X = rng.random((n, d))
        if design == "grid" and d <= 3:
            axes = [np.linspace(0, 1, round(n ** (1 / d)))] * d
            X = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, d)
        elif design == "clusters":
            X = rng.choice(rng.random((12, d)), n) + rng.normal(0, 0.04, (n, d))
        elif design == "gaps":
            X[:, 0] = rng.choice(2 * n, n, replace=False) / (2 * n)
        return self.span * X

    def length(self, low, high, size=None):
        return self.span * self.between(low, high, size)

    def period(self, X, fewest_points=6):
        """It repeats at least four times."""
        return self.length(min(fewest_points / len(X), 0.2), 0.25)

    def noisy(self, X, f, kernel, truth, most=0.5):
        deviation = self.between(0.03, most)
        return Problem(X, f + self.rng.normal(0, deviation, len(X)), kernel, truth, deviation**2)

    def function(self, X, kernel):
        K = gm.gram(kernel, X)
        root = np.linalg.cholesky(K + 1e-9 * K.max() * np.eye(len(X)))
        return root @ self.rng.standard_normal(len(X))

    def problem(self, X, kernel, truth):
        return self.noisy(X, self.function(X, truth), kernel, truth)


def isotropic(draw):
    X, kind = draw.points(draw.one_of(1, 2, 3)), draw.one_of(*RADIAL)
    return draw.problem(X, kind(), kind(draw.length(len(X) ** (-1 / X.shape[1]), 1)))


def spherical(draw):
    X = draw.points(draw.one_of(1, 2, 2, 3), 40)
    return draw.problem(X, gm.Spherical(), gm.Spherical(draw.length(0.1, 0.8)))


def length_for_each_column(draw):
    d, kind = draw.one_of(2, 3, 4, 6, 8), draw.one_of(*RADIAL)
    X = draw.points(d, 8 * d)
    return draw.problem(X, kind(np.ones(d)), kind(draw.length(0.15, 10, d)))


def default_model(draw):
    d = draw.one_of(1, 2, 3, 5, 8, 12)
    X = draw.points(d, max(12, 4 * d))
    f = draw.function(X, draw.one_of(*RADIAL)(draw.length(0.05 * d**0.5, 5, d)))
    return draw.noisy(X, f, None, None)


def one_fast_column(draw):
    d, n = draw.one_of(2, 3, 5), int(draw.between(80, 500))
    X, period = draw.span * draw.rng.random((n, d)), draw.length(8 / n, 30 / n)
    X[:, 0] = draw.one_of(X[:, 0], np.linspace(0, draw.span, n))
    f = np.sin(2 * np.pi * X[:, 0] / period) + draw.between(0.5, 3) * X[:, 1] / draw.span
    kind, order = draw.one_of(*SMOOTH), draw.rng.permutation(d)
    lengths = np.r_[period / 3, 3 * draw.span, np.full(d - 2, 100 * draw.span)][order]
    models = draw.one_of((None, None), (kind(np.ones(d)), kind(lengths)))
    return draw.noisy(X[:, order], f, *models, most=0.3)


def two_lengths(draw):
    X = draw.points(draw.one_of(1, 1, 2), 40)
    slow, fast = draw.one_of(*RADIAL), draw.one_of(*RADIAL)
    short = draw.length(1, 3) * len(X) ** (-1 / X.shape[1])
    truth = draw.between(1, 30) * slow(short * draw.between(4, 20)) + 1.0 * fast(short)
    return draw.problem(X, slow() + fast(), truth)


def one_kernel_for_two_lengths(draw):
    X, kind = draw.points(1, 40), draw.one_of(*SMOOTH)
    short = draw.length(1, 4) / len(X)
    f = draw.function(X, draw.between(1, 30) * gm.RBF(draw.length(0.15, 0.5)) + gm.RBF(short))
    return draw.noisy(X, f, *draw.one_of((None, None), (kind(), kind(short))), most=1.5)


def _cycle(draw, X, **dims):
    period = draw.period(X)
    return draw.one_of(
        (gm.Periodic(**dims), gm.Periodic(draw.between(0.6, 2), period, **dims)),
        (gm.Periodic(**dims), gm.Periodic(draw.between(0.6, 2), period, **dims)),
        (gm.Cosine(**dims), gm.Cosine(period, **dims)),
        (gm.SHO(**dims), gm.SHO(period, draw.between(2, 30), **dims)),
    )


def cycle(draw):
    X = draw.points(1, 40)
    return draw.problem(X, *_cycle(draw, X))


def harmonics(draw):
    X = draw.points(1, 80)
    period, orders = draw.period(X, 16), np.arange(1, 6)
    sizes = draw.between(0.2, 1, 5) * (draw.rng.random(5) < 0.6)
    sizes[0], sizes[draw.one_of(1, 2, 3)] = draw.between(0.15, 0.5), 1
    f = np.sin(2 * np.pi * (X * orders / period + draw.rng.random(5))) @ sizes
    return draw.noisy(X, f, gm.Periodic(), gm.Periodic(0.5, period), most=0.3)


def cycle_under_a_trend(draw):
    X, kind = draw.points(1, 50), draw.one_of(*SMOOTH)
    kernel, truth = _cycle(draw, X)
    trend = draw.between(1, 1000) * kind(draw.length(0.2, 0.6))
    return draw.problem(X, kind() + kernel, trend + 1.0 * truth)


def quasi_periodic(draw):
    X, kind = draw.points(1, 60), draw.one_of(*SMOOTH)
    period = draw.period(X, 8)
    kernel, truth = draw.one_of(
        (gm.Periodic(), gm.Periodic(draw.between(0.6, 2), period)), (gm.Cosine(), gm.Cosine(period))
    )
    kernel, truth = kind() * kernel, 1.0 * kind(period * draw.between(2, 10)) * truth
    if draw.one_of(False, True):
        kernel, truth = gm.RBF() + kernel, draw.between(1, 100) * gm.RBF(draw.span / 3) + truth
    return draw.problem(X, kernel, truth)


def two_cycles(draw):
    X = draw.points(1, 80)
    (first, a), (second, b) = _cycle(draw, X), _cycle(draw, X)
    return draw.problem(X, first + second, 1.0 * a + draw.between(0.3, 3) * b)


def tied_periods(draw):
    X, divisor = draw.points(1, 60), draw.one_of(2, 2, 3)
    kind = draw.one_of(gm.Cosine, partial(gm.SHO, quality=10))
    unknown, known = (gm.Param(value, name="p") for value in (1, draw.period(X, 5 * divisor)))
    truth = 1.0 * kind(known) + draw.between(0.3, 10) * kind(known / divisor)
    return draw.problem(X, kind(unknown) + kind(unknown / divisor), truth)


def with_linear(draw):
    X, kind = draw.points(draw.one_of(1, 2)), draw.one_of(*RADIAL)
    X += draw.span * draw.one_of(0, -0.5, 3)
    line, local = draw.between(0.3, 30) / draw.span**2 * gm.Linear(), kind(draw.length(0.05, 0.5))
    models = draw.one_of(
        (gm.Linear() + kind(), line + 1.0 * local),
        (gm.Linear() * kind(), line * local),
        ((1 + gm.Linear()) ** 2 + kind(), (1 + line) ** 2 + 1.0 * local),
    )
    return draw.problem(X, *models)


def kernel_for_each_column(draw):
    X, kind = draw.points(2, 60), draw.one_of(*RADIAL)
    kernel, truth = _cycle(draw, np.unique(X[:, 0]), dims=0)
    if len(np.unique(X[:, 0])) < 30 or draw.one_of(False, False, True):
        kernel, truth = gm.Matern(dims=0), gm.Matern(draw.length(0.05, 0.5), dims=0)
    other, own = kind(dims=1), draw.between(0.3, 10) * kind(draw.length(0.1, 1), dims=1)
    models = draw.one_of((other + kernel, own + 1.0 * truth), (other * kernel, own * truth))
    return draw.problem(X, *models)


def long_series(draw):
    n = int(draw.between(600, 4000))
    t = draw.span * draw.one_of(np.linspace(0, 1, n), np.sort(draw.rng.random(n)))
    period, size = draw.length(8 / n, 60 / n), draw.between(1, 5)
    f = np.sin(2 * np.pi * t / period) + size * np.sin(t / draw.length(0.05, 0.3))
    trend = size**2 * gm.Matern(draw.span / 3)
    models = draw.one_of(
        (gm.Matern(nu=2.5), gm.Matern(period, nu=2.5)),
        (gm.Matern() + gm.Cosine(), trend + 0.5 * gm.Cosine(period)),
        (gm.Matern() + gm.Matern(), trend + 0.5 * gm.Matern(period / 3)),
    )
    return draw.noisy(t[:, None], f, *models, most=1.5)


def simulator(draw):
    """A few products of waves and bumps, at a few runs for each input."""
    d, rng = draw.one_of(2, 3, 4, 6, 8), draw.rng
    X = draw.points(d, 5 * d, 20 * d)
    waves = np.sin(X[:, None] / draw.length(0.1, 1, (3, d)) + rng.uniform(0, 6, (3, d)))
    f = np.where(rng.random((3, d)) < 1.5 / d, waves, 1).prod(axis=2) @ draw.between(0.5, 3, 3)
    kind = draw.one_of(*SMOOTH)
    models = draw.one_of((None, None), (kind(np.ones(d)), kind(np.full(d, draw.span))))
    return draw.noisy(X, f, *models, most=0.2)


def three_summands(draw):
    X, slow, fast = draw.points(1, 100), draw.one_of(*SMOOTH), draw.one_of(*RADIAL)
    kernel, truth = _cycle(draw, X)
    trend = draw.between(3, 300) * slow(draw.length(0.2, 0.6))
    detail = draw.between(0.1, 1) * fast(draw.length(2, 8) / len(X))
    return draw.problem(X, slow() + kernel + fast(), trend + 1.0 * truth + detail)


def detail_on_a_map(draw):
    """There are too many points for the first subset to resolve it."""
    X, kind = draw.points(2, 300, 700), draw.one_of(*SMOOTH)
    short = draw.length(0.4, 1.5) / len(X) ** 0.5
    broad = draw.between(1, 30) * gm.RBF(draw.length(0.15, 0.5))
    f = draw.function(X, broad + gm.RBF(short))
    models = draw.one_of(
        (None, None), (kind(), kind(short)), (gm.RBF() + kind(), broad + 1.0 * kind(short))
    )
    return draw.noisy(X, f, *models, most=1.5)


FAMILIES = [
    isotropic,
    spherical,
    length_for_each_column,
    default_model,
    one_fast_column,
    two_lengths,
    one_kernel_for_two_lengths,
    cycle,
    harmonics,
    cycle_under_a_trend,
    quasi_periodic,
    two_cycles,
    tied_periods,
    with_linear,
    kernel_for_each_column,
    long_series,
    simulator,
    three_summands,
    detail_on_a_map,
]


def problem(family, seed):
    return family(Draw([FAMILIES.index(family), seed]))
