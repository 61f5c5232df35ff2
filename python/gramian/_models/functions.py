"""Whole functions drawn from a model, by Matheron's rule.

If g is drawn from the prior and e from the noise, g - k*ᵀK⁻¹(g(X) + e) has the posterior's
covariance. Only g is approximated; the correction uses the kernel itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import _inputs, _memory
from .._inference.gaussian import Regression
from .._inference.input_gradients import mean_slopes
from .._inference.means import is_trend
from .._isa import core
from .._kernels.spectral import require_spectrum
from .._matrices import product
from .._solvers import Factor
from .._types import EPS, Array, ArrayLike, Seed
from .paths import Paths

if TYPE_CHECKING:
    from .process import Process, State

_AT_ONCE = 2**20  # numbers in the temporaries for a block of queries
_SHALLOWEST = 1e-5  # the share of the variance down to which any spectrum is covered
_PROBES = 32


class _Draws(NamedTuple):
    """The random part of the functions, with a row for each target and then each function."""

    paths: Paths
    weights: Array  # (rows, n), of k*
    trend: Array  # (rows, p), of the trend's basis
    columns: tuple[str, ...] | None


class SampledFunctions:
    """Functions drawn from a model, as `GP.sample_functions` returns them.

    Call it with any points, any number of times: the functions stay the same. It can be pickled,
    and shared between threads. Functions of a prior take as many columns as their first call has.

    Attributes
    ----------
    size : int
        The number of functions.
    """

    def __init__(self, process: Process, size: int, rng: Seed, waves: int) -> None:
        self.size = _inputs.integer(size, "size")
        self._waves = _inputs.integer(waves, "waves", 2)
        self._process = process
        require_spectrum(process._prior.kernel)
        self._seed = np.random.default_rng(rng).integers(2**63, size=2)
        self._drawn: dict[None, _Draws] = {}
        data = process._data
        if data is not None and len(data.X):
            self._drawn[None] = self._draw(process._state(data.X), data.X.shape[1], data.columns)
        elif is_trend(process._prior.mean):
            process._state(np.empty((0, 1)))  # refuses it

    def __call__(self, Q: ArrayLike) -> Array:
        """Return the value of each function at each query.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)

        Returns
        -------
        ndarray, shape (size, m), or (size, m, t) for t targets
        """
        return self._evaluate(Q, False)[:, :, 0]

    def gradient(self, Q: ArrayLike) -> Array:
        """Return the derivatives of each function by the query point.

        A mean function or a trend's basis needs a ``gradient`` attribute: see `Trend`.

        Parameters
        ----------
        Q : array_like, shape (m, d) or (m,)

        Returns
        -------
        ndarray, shape (size, m, d), or (size, m, d, t) for t targets
        """
        return self._evaluate(Q, True)

    def __repr__(self) -> str:
        kind = type(self._process).__name__
        return f"<{self.size} function(s) drawn from a {kind} of {self._process._prior.kernel!r}>"

    def _draw(self, state: State, d: int, columns: tuple[str, ...] | None) -> _Draws:
        spread, factor, rng = state.spread, state.spread.factor, np.random.default_rng(self._seed)
        X, t = factor.problem.X, spread.design.targets
        count = t * self.size
        _memory.require(4 * count * len(X), "this number of functions", "Draw fewer at a time")
        trend = core.product(rng.standard_normal((count, len(spread.root))), spread.root.T)
        if len(X) == 0:
            paths = Paths(factor.kernel, np.zeros(d), count, self._waves, _SHALLOWEST, rng)
            return _Draws(paths, np.empty((count, 0)), trend, columns)

        factor.solve(np.zeros((len(X), 1)))  # a solver that cannot, refuses before the long work
        seen = rng.standard_normal((count, len(X))) * np.sqrt(factor.total_noise())
        origin = X.min(axis=0) / 2 + X.max(axis=0) / 2
        paths = Paths(factor.kernel, origin, count, self._waves, _depth(factor), rng)
        for block in _blocks(len(X), paths.breadth):
            seen[:, block] += paths(X[block], False)[:, 0]
        # The trend's uncertainty is a draw of its coefficients that the data correct likewise.
        seen += core.product(trend, factor.problem.B[:, t:].T)
        return _Draws(paths, np.negative(factor.solve(seen.T).T, order="C"), trend, columns)

    def _evaluate(self, given: ArrayLike, slopes: bool) -> Array:
        """(size, m, 1 or d), and an axis for the targets if y had one."""
        process, draws = self._process, self._drawn.get(None)
        if draws is None:
            Q = process._queries(given)
            draws = self._draw(process._state(Q), Q.shape[1], _inputs.column_names(given, "Q"))
            # Of threads that race, all take the first one's. No points settle nothing.
            draws = self._drawn.setdefault(None, draws) if len(Q) else draws
        _inputs.column_names(given, "Q", draws.columns)
        other = "the model's data" if draws.weights.shape[1] else "their first call"
        Q = _inputs.points(given, "Q", len(draws.paths.origin), other)

        centre, spread = state = process._state(Q)
        t, width = spread.design.targets, Q.shape[1] if slopes else 1
        _memory.require(self.size * len(Q) * width * t, "these values", "Ask for fewer points")
        result = np.empty((self.size, len(Q), width, t))
        scales = np.sqrt(process._prior.scales or 1.0)
        for block in _blocks(len(Q), max(width * draws.paths.breadth, draws.weights.shape[1])):
            points = Q[block]
            rows = draws.paths(points, slopes)
            _add_corrections(rows, spread, draws, points, slopes)
            rows = rows.reshape(t, self.size, width, len(points)).transpose(1, 3, 2, 0)
            np.multiply(rows, scales, out=result[:, block])
        result += mean_slopes(centre, Q) if slopes else centre.expected(Q)[:, None]
        return process._shaped(state, result)


def _add_corrections(
    rows: Array, spread: Regression, draws: _Draws, Q: Array, slopes: bool
) -> None:
    """Add the weighted k* and basis to the values (rows, 1, m) or derivatives (rows, d, m)."""
    factor, basis = spread.factor, spread.design.basis
    X = factor.problem.X
    if len(X) and slopes:
        rows += factor.slopes(Q, draws.weights.T, None)[0].T
    elif len(X):
        rows[:, 0] += product(draws.weights, factor.gram(X, Q))
    if basis is not None:
        features = basis.slopes(Q).T if slopes else basis.rows(Q).T[:, None]
        flat = features.reshape(len(features), math.prod(features.shape[1:]))
        rows += product(draws.trend, flat).reshape(len(rows), *features.shape[1:])


def _blocks(m: int, breadth: int) -> Iterator[slice]:
    step = max(16, _AT_ONCE // breadth // 16 * 16)
    return (slice(first, first + step) for first in range(0, m, step))


def _depth(factor: Factor) -> float:
    """A tenth of the least share of the variance that is left midway between neighbouring data."""
    X = factor.problem.X
    spans = np.ptp(X, axis=0)
    spans[spans == 0] = 1
    probes = X[:: -(-len(X) // _PROBES)].copy()
    for probe in probes:
        distances = np.abs((X - probe) / spans).sum(axis=1)
        probe += (X[np.where(distances > 0, distances, np.inf).argmin()] - probe) / 2
    left, prior = factor.predict(probes, True, factor.kernel)[1], factor.prior_variance(probes)
    share = (left[prior > 0] / prior[prior > 0]).min(initial=1)
    # A power of two, or the rounding of one solver or machine would move every frequency.
    return min(float(2 ** np.floor(np.log2(max(share / 10, EPS)))), _SHALLOWEST)
