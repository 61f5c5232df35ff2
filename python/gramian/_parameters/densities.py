"""The log densities of priors. SciPy takes 50 µs a call, so common families have formulas here."""

from __future__ import annotations

import math
from collections.abc import Callable
from math import log, log1p
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

LogDensity: TypeAlias = Callable[[list[float]], list[float]]

#: For each of SciPy's names, the log density of a standardised value z, up to a constant.
_FORMULAS: dict[str, Callable[..., float]] = {
    "beta": lambda z, a, b: (a - 1) * log(z) + (b - 1) * log1p(-z),
    "cauchy": lambda z: -log1p(z * z),
    "chi2": lambda z, df: (df / 2 - 1) * log(z) - z / 2,
    "expon": lambda z: -z,
    "gamma": lambda z, a: (a - 1) * log(z) - z,
    "halfcauchy": lambda z: -log1p(z * z),
    "halfnorm": lambda z: -z * z / 2,
    "invgamma": lambda z, a: -(a + 1) * log(z) - 1 / z,
    "lognorm": lambda z, s: -((log(z) / s) ** 2) / 2 - log(z),
    "loguniform": lambda z, a, b: -log(z),
    "norm": lambda z: -z * z / 2,
    "t": lambda z, df: -(df + 1) / 2 * log1p(z * z / df),
    "truncnorm": lambda z, a, b: -z * z / 2,
    "uniform": lambda z: 0.0,
    "weibull_min": lambda z, c: (c - 1) * log(z) - z**c,
}
_KNOWN: WeakKeyDictionary[Any, LogDensity | None] = WeakKeyDictionary()


def log_densities(prior: Any, values: list[float]) -> list[float]:
    """`prior.logpdf(values)` for a frozen SciPy distribution, which neither raises nor warns."""
    try:
        formula = _KNOWN[prior]
    except KeyError:
        formula = _KNOWN[prior] = _closed_form(prior)
    if formula is not None:
        try:
            return formula(values)
        except (ArithmeticError, ValueError):  # at an end of the support, or of float64
            pass
    with np.errstate(all="ignore"):
        return list(prior.logpdf(values).tolist())


def _closed_form(prior: Any) -> LogDensity | None:
    """The prior's formula, if its family has one. SciPy supplies the support and the constant."""
    family = prior.dist
    if family.name not in _FORMULAS or not type(family).__module__.startswith("scipy.stats"):
        return None
    names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1, **dict(zip(names, prior.args, strict=False)), **prior.kwds}
    *shapes, loc, scale = (float(given[name]) for name in names)
    formula, (low, high) = _FORMULAS[family.name], map(float, prior.support())
    middle = float(prior.median())
    at_median = formula((middle - loc) / scale, *shapes) if low < middle < high else math.nan
    if not math.isfinite(at_median):
        return None
    constant = float(prior.logpdf(middle)) - at_median
    return lambda values: [
        constant + formula((value - loc) / scale, *shapes) if low <= value <= high else -math.inf
        for value in values
    ]
