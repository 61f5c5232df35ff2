"""Series whose kernels have no state-space form. No solver is named."""

from functools import partial

import numpy as np

from harness import Job

from . import DATA, table
from .series import LENGTH, NOISE, series

HODLR_TOLERANCE = 1e-10
# The light curve's kernel: an RBF times a periodic one.
VARIANCE, DECAY, ROUGHNESS, PERIOD, STAR_NOISE = 8.0, 8.0, 0.7, 3.65, 0.3


def our_kernel(name):
    import gramian as gm

    return {
        "RationalQuadratic": gm.RationalQuadratic(LENGTH, 1.0),
        "Matérn 1": gm.Matern(LENGTH, nu=1.0),
        "short RBF": gm.RBF(LENGTH),
        "Kepler": VARIANCE * gm.RBF(DECAY) * gm.Periodic(ROUGHNESS, PERIOD),
    }[name]


def gramian(name, task, t, y, noise):
    import gramian as gm

    gp = gm.GP(our_kernel(name), noise)

    def predict():
        return gp.condition(t, y).predict(t + LENGTH / 7).var

    return {
        "likelihood": partial(gp.log_likelihood, t, y),
        "gradient": lambda: gp.log_likelihood_and_gradient(t, y)[0],
        "predict": predict,
    }[task]


def george(name, t, y, noise):
    """It has no Matérn kernel of order 1, so its rational quadratic stands in for that."""
    from george import GP, HODLRSolver, kernels

    if name == "short RBF":
        kernel = kernels.ExpSquaredKernel(LENGTH**2)
    else:
        kernel = kernels.RationalQuadraticKernel(log_alpha=0.0, metric=LENGTH**2)
    gp = GP(kernel, solver=HODLRSolver, tol=HODLR_TOLERANCE)

    def run():
        gp.compute(t, np.sqrt(noise))
        return gp.log_likelihood(y)

    return run


def banded(t, y, noise):
    """LAPACK's banded Cholesky, with the band cut where the correlation is below rounding.

    On this curve george takes three times as long, and misses the likelihood by more than 1e-8.
    """
    from scipy.linalg import cho_solve_banded, cholesky_banded

    n, reach = len(t), DECAY * np.sqrt(-2 * np.log(np.finfo(float).eps))
    width = (np.searchsorted(t, t + reach) - np.arange(n)).max()
    windows = partial(np.lib.stride_tricks.sliding_window_view, window_shape=width)

    def run():
        padded = np.r_[t, np.full(width - 1, t[-1])]
        phase = np.exp(2j * np.pi * (padded % PERIOD) / PERIOD) / ROUGHNESS
        times, cosines, sines = map(windows, (padded, phase.real.copy(), phase.imag.copy()))
        band, offset = np.empty((n, width)), np.log(VARIANCE) - ROUGHNESS**-2
        for rows in (slice(first, first + 16) for first in range(0, n, 16)):  # stay in the cache
            exponent = np.square(times[rows] - times[rows, :1]) * (-0.5 / DECAY**2) + offset
            exponent += cosines[rows] * cosines[rows, :1] + sines[rows] * sines[rows, :1]
            np.exp(np.maximum(exponent, -60.0), out=band[rows])  # with no subnormal products
        band[:, 0] += noise
        L = cholesky_banded(band.T, overwrite_ab=True, lower=True, check_finite=False)
        alpha = cho_solve_banded((L, True), y, check_finite=False)
        return -y @ alpha / 2 - np.log(L[0] * np.sqrt(2 * np.pi)).sum()

    return run


def line(n):
    return *series(n)[:2], NOISE


def kepler():
    """The curve outside its eclipses."""
    t, y, _ = table("kepler.csv.gz").T
    outside = np.abs((t - 631.017 + 0.9123) % 1.8246505 - 0.9123) > 0.1
    return t[outside], y[outside], STAR_NOISE


def tenths(name, task, t, y, noise):
    """The same work on a tenth of the series, ten times over."""
    run = gramian(name, task, *line(len(t) // 10))
    return lambda: [run() for _ in range(10)][-1]


def against_george(name, n):
    same = {"error": None} if name == "Matérn 1" else {}
    return Job(
        f"line likelihood, {name}, n = {n}",
        partial(line, n),
        {"gramian": partial(gramian, name, "likelihood"), "george": partial(george, name)},
        target=5,
        once=n > 20_000,
        **same,
    )


def gradient(name, n):
    return Job(
        f"line gradient in four likelihoods, {name}, n = {n}",
        partial(line, n),
        {
            "gramian": partial(gramian, name, "gradient"),
            "its likelihood": partial(gramian, name, "likelihood"),
        },
        target=1 / 4,
    )


def growth(task, n):
    name = "RationalQuadratic"
    return Job(
        f"line {task}, ten times the points, n = {n}",
        partial(line, n),
        {"gramian": partial(gramian, name, task), "ten tenths": partial(tenths, name, task)},
        target=10 / 13,
        error=None,
    )


NAMES = "RationalQuadratic", "Matérn 1", "short RBF"
JOBS = [
    make(name, n) for make in (against_george, gradient) for name in NAMES for n in (15_000, 10**5)
]
JOBS += [growth(task, n) for task in ("likelihood", "gradient", "predict") for n in (10**5, 10**6)]
if DATA:
    JOBS.append(
        Job(
            "line likelihood, RBF x Periodic on the Kepler curve",
            kepler,
            {
                "gramian": partial(gramian, "Kepler", "likelihood"),
                "banded LAPACK": banded,
            },
            target=2,
            once=True,
        )
    )
