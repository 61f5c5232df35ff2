"""The candidates for a series: a trend that can bend, and seasons that can drift.

The kernel is that of a structural time-series model, so `StateSpace` serves it at any length.
A few dozen values cannot tell its terms apart, so their sizes have an informative prior.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .._fitting.priors import NormalPrior
from .._inference.observations import Observations
from .._inputs import GAP
from .._kernels import Kernel, Matern, Seasonal, Sum
from .._parameters import Fixed
from .candidate import Candidate
from .seasons import Season, find_seasons, typical_step


class _LogNormal(NamedTuple):
    """A prior, by its median and the deviation of its logarithm."""

    median: float
    deviation: float


# Times are in spans of the data, and variances in that of the level's change over one span. The
# priors were fitted to the forecast errors of some 900 series of the M1, M3 and Tourism
# competitions; benchmarks/series.py scores others.
#: The slope is nearly constant, and the level nearly a random walk: their lengths are held at so
#: many steps, or at a few spans. Longer ones would leave the noise too small a share of the
#: variance for the Kalman filter's quick form.
_SLOPE_STEPS, _LEVEL_STEPS, _LEAST_SPANS = 1500, 300, 2.0
_SLOPE, _LEVEL = _LogNormal(3.3, 1.0), _LogNormal(1.0, 0.7)
#: The variance of the swings' slope, and their length.
_SWINGS, _SWING_LENGTH = _LogNormal(1.8, 2.6), _LogNormal(0.14, 1.0)
#: A season's variance, that of its change over a span, and the decay of its harmonics.
_SEASON, _SEASON_DRIFT, _DECAY = _LogNormal(0.045, 1.8), _LogNormal(0.01, 1.1), _LogNormal(1.6, 1.2)
_NOISE = _LogNormal(0.015, 1.9)
#: The series of the competitions have up to about so many values. A longer one is less like them,
#: so its priors are broader. It also has ripples, which last only a few steps.
_SHORT_SERIES, _WIDENING_POWER = 300, 0.25
#: The variance of the rough ripples and of the smooth ones, by their Matérn order. A search starts
#: at the medians, and would leave a smooth signal to the level if the smooth ones began small.
_RIPPLES = {0.5: _LogNormal(0.015, 2.0), 1.5: _LogNormal(0.3, 3.0)}
_RIPPLE_STEPS = _LogNormal(5.0, 1.0)
#: The mean of a log-normal forecast grows with its variance, and that of y ignores a growing
#: spread. The square root lies between them, and is tried first.
_LOG_PRIORS = {"sqrt": 0.0, "log": -2.0, None: -2.0}
#: The parameters come from at most so many rows, or from one row in so many if that is more.
_SEARCHED_ROWS, _ROWS_FOR_A_SEARCHED_ONE = 4000, 10
#: Fewer different dates than this have no trend to tell from their noise.
_FEWEST_DATES = 3


class _Term(NamedTuple):
    """A summand at its prior's medians, and that prior: see `NormalPrior`."""

    kernel: Kernel
    combinations: list[list[float]]
    deviations: list[float]


def is_series(data: Observations) -> bool:
    """Whether X is one column of dates, without gaps, of which enough differ."""
    if data.schema.kinds != ("date",) or (data.X == GAP).any():
        return False
    return len(np.unique(data.X)) >= _FEWEST_DATES


def first_candidate(
    data: Observations, transforms: tuple[str | None, ...]
) -> tuple[Candidate, NormalPrior]:
    """The first candidate, whose variants differ in their transform, and the prior of them all."""
    dates, places, counts = np.unique(data.X[:, 0], return_inverse=True, return_counts=True)
    values = np.transpose([np.bincount(places, y) / counts for y in (data.Y / data.exposure).T])
    seasons = find_seasons(dates, values, data.schema.zones[0] if data.schema.zones else None)
    span = float(dates[-1] - dates[0]) * len(dates) / (len(dates) - 1)
    terms = [*_trend(span, len(dates)), *(_seasonal(season, span) for season in seasons)]
    if len(dates) > _SHORT_SERIES:
        terms += [_ripples(typical_step(dates), nu, prior) for nu, prior in _RIPPLES.items()]
    kernel = Sum([term.kernel for term in terms])

    def remaining(untried: list[str | None]) -> Iterator[Candidate]:
        for position, transform in enumerate(untried):
            yield Candidate(
                _words(seasons),
                kernel,
                transform,
                log_prior=_LOG_PRIORS[transform],
                variants=partial(remaining, untried[position + 1 :]),
                # Small early values can win the evidence for growth that has since ended.
                is_bold=transform == "log" and len(transforms) > 1,
                exact_rows=max(_SEARCHED_ROWS, len(data.X) // _ROWS_FOR_A_SEARCHED_ONE),
            )

    first = next(remaining([transform for transform in _LOG_PRIORS if transform in transforms]))
    return first, _joint_prior(terms, max(len(dates) / _SHORT_SERIES, 1) ** _WIDENING_POWER)


def _trend(span: float, steps: int) -> list[_Term]:
    """A slope, a level, and swings about them.

    Over a time t well below its length l, a Matérn function of variance v changes with the variance
    2 v t / l if nu is 1/2, and 3 v (t / l)² if nu is 3/2.
    """
    length = max(_SLOPE_STEPS / steps, _LEAST_SPANS)
    slope = _SLOPE.median * length**2 / 3 * Matern(Fixed(length * span), 1.5)
    length = max(_LEVEL_STEPS / steps, _LEAST_SPANS)
    level = _LEVEL.median * length / 2 * Matern(Fixed(length * span), 0.5)
    length = _SWING_LENGTH.median
    swings = _SWINGS.median * length**2 / 3 * Matern(length * span, 1.5)
    return [
        _Term(slope, [[1]], [_SLOPE.deviation]),
        _Term(level, [[1]], [_LEVEL.deviation]),
        _Term(swings, [[1, -2], [0, 1]], [_SWINGS.deviation, _SWING_LENGTH.deviation]),
    ]


def _seasonal(season: Season, span: float) -> _Term:
    """A season whose shape drifts. A single harmonic has no decay to fit."""
    has_decay = len(season.harmonics) > 1
    decay = _DECAY.median if has_decay else Fixed(_DECAY.median)
    shape = Seasonal(Fixed(season.period), season.harmonics, decay, zone=season.zone)
    drift = Matern(2 * _SEASON.median / _SEASON_DRIFT.median * span, 0.5)
    size = 2 + has_decay
    return _Term(
        _SEASON.median * drift * shape,
        [row[:size] for row in ([1.0, 0, 0], [1.0, -1, 0], [0.0, 0, 1])][:size],
        [_SEASON.deviation, _SEASON_DRIFT.deviation, _DECAY.deviation][:size],
    )


def _ripples(step: float, nu: float, variance: _LogNormal) -> _Term:
    """What lasts only a few steps, such as the weather."""
    kernel = variance.median * Matern(_RIPPLE_STEPS.median * step, nu)
    return _Term(kernel, [[1, 0], [0, 1]], [variance.deviation, _RIPPLE_STEPS.deviation])


def _joint_prior(terms: list[_Term], widening: float) -> NormalPrior:
    deviations = [deviation for term in terms for deviation in term.deviations]
    combinations, start = np.eye(len(deviations) + 1), 0
    for term in terms:
        block = slice(start, start := start + len(term.deviations))
        combinations[block, block] = term.combinations
    return NormalPrior(
        combinations, widening * np.array([*deviations, _NOISE.deviation]), _NOISE.median
    )


def _words(seasons: list[Season]) -> str:
    trend, names = "a trend that can bend", [season.name for season in seasons]
    if len(names) > 1:
        return f"{trend}, with {', '.join(names[:-1])} and {names[-1]} seasons"
    return f"{trend}, with a {names[0]} season" if names else trend
