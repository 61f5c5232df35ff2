"""Each kernel's formula, on arrays of pairs of points."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy.special import kve

from .. import _kernels as k
from .._inputs import GAP
from .._kernels.indexed import Table
from .._kernels.warped import Warped
from .._matrices import checked_pair
from .._types import Array, ArrayLike

_STEP, _REAL_STEP = 1e-40, 1e-4


def gram(kernel: k.Kernel, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
    """K[i, j] = k(X[i], Y[j]), as `gramian.gram`."""
    kernel, rows, columns = checked_pair(kernel, X, Y)
    return evaluate(kernel, rows, rows if columns is None else columns)  # type: ignore[no-any-return]


def diagonal(kernel: k.Kernel, X: Array) -> Array:
    """k(x, x) at each point."""
    blocks = [
        evaluate(kernel, X[i : i + 16], X[i : i + 16]).diagonal() for i in range(0, len(X), 16)
    ]
    return np.concatenate([np.empty(0), *blocks])


def evaluate(kernel: k.Kernel, X: Any, Y: Any, nudge: list[complex] | None = None) -> Any:
    """The (n, m) matrix. The transform of hyperparameter i is moved by a tiny `nudge[i]`."""
    if isinstance(kernel, k.Sum):
        return sum(evaluate(part, X, Y, nudge) for part in kernel.parts)
    if isinstance(kernel, k.Product):
        return np.prod([evaluate(part, X, Y, nudge) for part in kernel.parts], axis=0)
    if isinstance(kernel, k.Power):
        return evaluate(kernel.base, X, Y, nudge) ** kernel.exponent
    assert isinstance(kernel, k.Leaf)
    if isinstance(kernel, Warped):
        return _warped(kernel, X, Y, nudge)
    if isinstance(kernel, k.Map):
        return _mapped(kernel, X, Y, nudge)
    if isinstance(kernel, k.Custom):
        return _custom(kernel, X, Y, nudge)
    if isinstance(kernel, Table):
        return _between_levels(kernel, X.real, Y.real, nudge)
    p = kernel.values()
    if nudge is not None:
        p = {
            name: v * np.reshape([1 + nudge.pop(0) for _ in np.ravel(v)], np.shape(v))
            for name, v in p.items()
        }
    columns = list(kernel.columns(X.shape[1]))
    return _formula(kernel, p, X[:, None, columns], Y[None, :, columns])


def _custom(kernel: k.Custom, X: Any, Y: Any, nudge: list[complex] | None) -> Any:
    """A user's function may not take a complex step, so that is made of five real ones."""
    if not (len(X) and len(Y)):
        return np.empty((len(X), len(Y)))
    given = kernel.hyperparameters()
    steps = [(nudge.pop(0) if nudge else 0) * (1 if p.is_real else p.value) for p in given]
    values = np.add([p.value for p in given], steps)
    columns = list(kernel.columns(X.shape[1]))
    arguments = X[:, columns], Y[:, columns], values
    size = max(np.abs(array.imag).max(initial=0) for array in arguments)

    def along(distance: float) -> Array:
        x, y, moved = (array.real + array.imag / (size or 1) * distance for array in arguments)
        return next(kernel.tables(x, x if X is Y else y, moved, False, False, False))

    if not size:
        return along(0)
    h = _REAL_STEP
    slope = (8 * (along(h) - along(-h)) - (along(2 * h) - along(-2 * h))) / (12 * h)
    return along(0) + 1j * size * slope


def _between_levels(kernel: Table, X: Array, Y: Array, nudge: list[complex] | None) -> Any:
    [j] = kernel.columns(X.shape[1])
    values = np.array([each.value for each in kernel.hyperparameters()])
    steps = np.array([nudge.pop(0) if nudge else 0 for _ in values])
    if kernel.formula == "exchangeable":
        [odds] = values * (1 + steps)
        return np.where(X[:, j, None] == Y[:, j], 1, odds / (1 + odds))
    W = kernel.root().astype(np.result_type(values, steps))
    W[kernel.entries()] = values + steps
    codes = list(kernel.constants()[1:])
    new = sorted({*X[:, j], *Y[:, j]} - {*codes})
    B, size = W @ W.T, len(W)
    if new:
        variance = B.trace() / size
        between = (B.sum() - B.trace()) / (size * (size - 1)) if size > 1 else variance / 2
        between = between if between.real > 0 else 0
        with_old = np.outer(np.ones(len(new)), between * B.mean(axis=0) / (B.mean() or 1))
        B = np.block([[B, with_old.T], [with_old, np.where(np.eye(len(new)), variance, between)]])
    rows, columns = (np.array([(codes + new).index(x) for x in P[:, j]], int) for P in (X, Y))
    return B[np.ix_(rows, columns)]


def _warped(kernel: Warped, X: Any, Y: Any, nudge: list[complex] | None) -> Any:
    def coordinates(points: Any) -> tuple[Any, Any]:
        """Those of the filled points, and the same moved by one spread along each gap's column."""
        raw = points[:, list(kernel.columns(points.shape[1]))]
        is_gap, is_bent = raw.real == GAP, np.isfinite(kernel.widths)
        filled, widths = np.where(is_gap, kernel.fills, raw), np.where(is_bent, kernel.widths, 1)
        Z = np.where(is_bent, widths * np.arcsinh((filled - kernel.origins) / widths), filled)
        marks = is_gap[:, kernel.marked]
        return np.c_[Z, marks], np.c_[Z + is_gap * kernel.spreads, marks]

    steps = [nudge.pop(0) for _ in kernel.hyperparameters()] if nudge else None

    def inner(left: Any, right: Any) -> Any:
        return evaluate(kernel.kernel, left, right, steps and steps.copy())

    Z, moved = coordinates(X)
    errors = (inner(Z, Z) - 2 * inner(Z, moved) + inner(moved, moved)).diagonal()
    is_same = (X.real[:, None] == Y.real).all(axis=-1)
    return inner(Z, coordinates(Y)[0]) + is_same * errors[:, None]


def _mapped(kernel: k.Map, X: Any, Y: Any, nudge: list[complex] | None) -> Any:
    X, Y = (points[:, list(kernel.columns(X.shape[1]))] for points in (X, Y))
    if isinstance(kernel, k.Sphere):
        kernel.bare((0, 1)).prepared(np.vstack([X, Y]).real)  # refuses impossible latitudes
        return evaluate(
            kernel.kernel, kernel.radius * _on_sphere(X), kernel.radius * _on_sphere(Y), nudge
        )
    assert isinstance(kernel, k.Rotated)
    turn = nudge.pop(0) if nudge else 0
    angle = (math.fmod(kernel.angle, 360) + turn) * np.pi / 180
    R = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    if not kernel.is_stationary:
        return evaluate(kernel.kernel, X @ R, Y @ R, nudge)
    differences = (X[:, None] - Y).reshape(-1, 2) @ R
    return evaluate(kernel.kernel, differences, np.zeros((1, 2)), nudge).reshape(len(X), len(Y))


def _on_sphere(degrees: Any) -> Any:
    lon, lat = 2 * np.pi * _turns(degrees, np.zeros(2), 360).T
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)


def _formula(kernel: k.Leaf, p: dict[str, Any], x: Any, y: Any) -> Any:
    if isinstance(kernel, k.Constant):
        return np.full((x.shape[0], y.shape[1]), p["value"])
    if isinstance(kernel, k.Linear):
        return (x * y).sum(axis=-1)
    if isinstance(kernel, k.Periodic):
        sines = np.sin(np.pi * _turns(x, y, p["period"]))
        return np.exp(-2 * ((sines / p["length_scale"]) ** 2).sum(axis=-1))
    if isinstance(kernel, k.Cosine):
        return np.cos(2 * np.pi * _turns(x, y, p["period"]))[..., 0]
    if isinstance(kernel, k.Seasonal):
        changes, offsets = np.reshape([(-np.inf, 0), *kernel.clock_changes()], (-1, 2)).T
        x, y = (t + offsets[np.searchsorted(changes, t.real, "right") - 1] for t in (x, y))
        orders = np.array(kernel.harmonics, float)
        weights = orders ** -p["decay"]
        return np.cos(2 * np.pi * orders * _turns(x, y, p["period"])) @ weights / weights.sum()
    if isinstance(kernel, k.SHO):
        return _oscillator(x[..., 0], y[..., 0], p["period"], 0.5 / p["quality"])

    r2 = (((x - y) / p["length_scale"]) ** 2).sum(axis=-1)
    r = np.where(r2.real > 0, np.sqrt(r2 + (r2.real <= 0)), 0)
    if isinstance(kernel, k.RBF):
        return np.exp(-r2 / 2)
    if isinstance(kernel, k.RationalQuadratic):
        return np.exp(-p["alpha"] * _log1p(r2 / (2 * p["alpha"])))
    if isinstance(kernel, k.Spherical):
        return np.where(r.real < 1, 1 - 1.5 * r + 0.5 * r**3, 0)
    assert isinstance(kernel, k.Matern)
    return _matern(kernel.nu, r)


def _matern(nu: float, r: Any) -> Any:
    if nu == np.inf:
        return np.exp(-(r**2) / 2)
    if nu > 5000:
        return _debye(nu, np.where(r.real < 100, r, 100))
    s = np.sqrt(2 * nu) * r
    if nu in (0.5, 1.5, 2.5):
        return {0.5: 1, 1.5: 1 + s, 2.5: 1 + s + s**2 / 3}[nu] * np.exp(-s)
    # K_nu overflows, so climb to it from an order in (0, 1], with ratio = K_(order-1) / K_order.
    z, order = np.clip(s.real, 1e-200, 1e8), nu - (math.ceil(nu) - 1)
    logarithm = np.log(2 * (z / 2) ** order * kve(order, z) / math.gamma(order)) - z
    ratio = kve(order - 1, z) / kve(order, z)
    for step in range(math.ceil(nu) - 1):
        logarithm += np.log1p(z * ratio / (2 * (order + step)))
        ratio = z / (z * ratio + 2 * (order + step))
    value = np.where(s.real > 0, np.exp(logarithm), 1)
    # SciPy's Bessel functions lose a complex step, so it is given the slope, -k ratio.
    return value - 1j * s.imag * value * ratio if np.iscomplexobj(s) else value


def _debye(nu: float, r: Any) -> Any:
    """Debye's expansion of K_nu for a large order, divided by its limit at r = 0."""

    def series(p: Any) -> Any:
        first, second = (3 * p - 5 * p**3) / 24, (81 * p**2 - 462 * p**4 + 385 * p**6) / 1152
        return 1 - (first - second / nu) / nu

    q = np.sqrt(1 + 2 * r**2 / nu)
    excess = 2 * r**2 / nu / (1 + q)
    return np.exp(nu * (_log1p(excess / 2) - excess)) / np.sqrt(q) * series(1 / q) / series(1)


def _oscillator(x: Any, y: Any, period: Any, a: Any) -> Any:
    """exp(-a t) (cos(w t) + a sin(w t) / w), where w² = 1 - a² has either sign."""
    sign = np.sign((x - y).real)
    t, w2 = 2 * np.pi * sign * (x - y) / period, (1 - a) * (1 + a)
    near = np.abs(w2 * t**2) < 1
    z = np.where(near, -w2 * t**2, 0)
    terms = (z**j / float(math.factorial(2 * j)) * (1 + a * t / (2 * j + 1)) for j in range(12))
    series = np.exp(-a * t) * sum(terms)
    if near.all():
        return series
    if np.real(w2) > 0:
        w = np.sqrt(w2)
        angle = 2 * np.pi * sign * _turns(x, y, period / w)
        return np.where(near, series, np.exp(-a * t) * (np.cos(angle) + a * np.sin(angle) / w))
    fast = a + np.sqrt(-w2)
    slow = 1 / fast
    decays = (fast * np.exp(-slow * t) - slow * np.exp(-fast * t)) / (fast - slow)
    return np.where(near, series, decays)


def _turns(x: Any, y: Any, period: Any) -> Any:
    """(x - y) / period, less whole turns, which are removed exactly and before the difference."""
    reduced = (np.fmod(x.real, np.real(period)) - np.fmod(y.real, np.real(period))) / np.real(
        period
    )
    whole = (x - y) / period
    return reduced + 1j * whole.imag if np.iscomplexobj(whole) else reduced


def _log1p(z: Any) -> Any:
    """NumPy's complex log1p loses the digits of a small real part."""
    return np.log1p(z.real) + 1j * z.imag / (1 + z.real) if np.iscomplexobj(z) else np.log1p(z)


# Derivatives are by the complex step, f'(v) = Im f(v + ih) / h: for a tiny h it is exact to
# rounding, and it needs no second formula that could repeat a mistake of the core's.


def parameter_derivative(kernel: k.Kernel, X: Array, index: int) -> Array:
    """dK by one of the kernel's transformed hyperparameters."""
    nudge = [1j * _STEP * (i == index) for i in range(len(kernel.hyperparameters()))]
    return np.asarray(evaluate(kernel, X, X, nudge).imag / _STEP)


def query_derivative(kernel: k.Kernel, X: Array, Q: Array, column: int) -> Array:
    """dk(X[i], Q[j]) by one coordinate of Q[j]."""
    step = _STEP * (np.abs(Q[:, column]).max(initial=0) or 1)
    return np.asarray(
        evaluate(kernel, X, Q + 1j * step * (np.arange(Q.shape[1]) == column)).imag / step
    )
