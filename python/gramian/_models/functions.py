"""Whole functions drawn from a model, by Matheron's rule.

If g is drawn from the prior and e from the noise, g - k*ᵀK⁻¹(g(X) + e) has the posterior's
covariance. Only g is approximated; the correction uses the kernel itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .. import _inputs, _memory
from .._description import Described
from .._inference.group import Group
from .._inference.latent import Latent
from .._inference.means import is_trend
from .._inference.regression import Regression
from .._inputs import Schema
from .._isa import core
from .._kernels.spectral import require_spectrum
from .._matrices import product
from .._solvers import Factor
from .._types import EPS, Array, ArrayLike, Indices, Seed
from .paths import Paths
from .results import shaped

_AT_ONCE = 2**20  # numbers in the temporaries for a block of queries
_LEAST_TAIL = 1e-5  # the share of the variance down to which any spectrum is covered
_PROBES = 32


class _Draws(NamedTuple):
    """The random part of a group's functions, with a row for each target and then each function."""

    paths: Paths
    weights: Array  # (rows, points), for `Factor.smooth`, which reads their transpose
    trend: Array  # (rows, p), of the trend's basis
    schema: Schema


class SampledFunctions(Described):
    """Functions drawn from a model, as `GP.sample_functions` returns them.

    Call it with any points, any number of times: the functions stay the same. It can be pickled,
    and shared between threads. Functions of a prior take as many columns as their first call has.

    Attributes
    ----------
    size : int
        The number of functions.
    """

    def __init__(self, process: Any, size: int, rng: Seed, waves: int) -> None:
        self.size = _inputs.integer(size, "size")
        self._waves = _inputs.integer(waves, "waves", 2)
        self._process = process
        require_spectrum(process._model.kernel)
        self._seed = np.random.default_rng(rng).integers(2**63, size=2)
        self._drawn: dict[None, list[_Draws]] = {}
        if process._schema is not None:
            self._drawn[None] = self._draw(process._latent, process._schema)
        elif is_trend(process._model.mean):
            process._at([])  # refuses it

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
        return f"<{self.size} function(s) drawn from a {kind} of {self._process._model.kernel!r}>"

    def _groups(self, latent: Latent) -> tuple[list[tuple[Group, Indices]], np.random.Generator]:
        rng = np.random.default_rng(self._seed)
        return latent.pathwise_groups(self.size, rng), rng

    def _draw(self, latent: Latent, schema: Schema) -> list[_Draws]:
        groups, rng = self._groups(latent)
        return [_draws(g.with_pending, len(own), self._waves, schema, rng) for g, own in groups]

    def _evaluate(self, given: ArrayLike, slopes: bool) -> Array:
        """(size, m, 1 or d), and an axis for the targets if y had one."""
        drawn = self._drawn.get(None)
        Q, latent = self._process._at(given, drawn[0].schema if drawn else None)
        if drawn is None:
            drawn = self._draw(latent, latent.observed.schema)
            if len(Q):  # No points settle nothing. Of threads that race, all take the first one's.
                self._drawn.setdefault(None, drawn)
                return self._evaluate(given, slopes)
        shape = self.size, len(Q), Q.shape[1] if slopes else 1, latent.observed.Y.shape[1]
        _memory.require(math.prod(shape), "these values", "Ask for fewer points")
        result = np.empty(shape)
        for (group, own), draws in zip(self._groups(latent)[0], drawn, strict=True):
            mean = (
                group.observed.input_gradients(Q, False)[0]
                if slopes
                else group.observed.mean(Q)[:, None]
            )
            width, t = mean.shape[1:]
            scales = 1.0 if group.scales is None else np.sqrt(group.scales)
            for block in _blocks(len(Q), width * draws.paths.breadth):
                points = Q[block]
                rows = draws.paths(points, slopes)
                _add_corrections(rows, group.with_pending, draws, points, slopes)
                rows = rows.reshape(t, len(own), width, len(points)).transpose(1, 3, 2, 0)
                rows *= scales
                rows += mean[block]
                result[own, block, :, group.targets] = rows
        return shaped(result, latent)

    def _arguments(self) -> dict[str, Any]:
        drawn = self._drawn.get(None)
        return {
            "process": self._process,
            "size": self.size,
            "waves": self._waves,
            "seed": self._seed,
            "draws": drawn and [(each.paths.describe(), *each[1:]) for each in drawn],
        }

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> SampledFunctions:
        functions, stored = object.__new__(cls), arguments["draws"]
        functions._process, functions.size = arguments["process"], arguments["size"]
        functions._waves, functions._seed = arguments["waves"], arguments["seed"]
        functions._drawn = {}
        if stored is not None:
            functions._drawn[None] = [
                _Draws(Paths.restore(*paths), np.asfortranarray(weights), trend, Schema(*schema))
                for paths, weights, trend, schema in stored
            ]
        return functions

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of format version 1 holds one `_Draws`, with names in place of a schema."""
        drawn = {
            key: [old._replace(schema=Schema(len(old.paths.origin), old.schema, None))]
            for key, old in state["_drawn"].items()
        }
        vars(self).update(state, _drawn=drawn)


def _draws(
    regression: Regression, size: int, waves: int, schema: Schema, rng: np.random.Generator
) -> _Draws:
    factor, X, t = regression.factor, regression.factor.X, regression.design.targets
    count = t * size
    _memory.require(4 * count * len(X), "this number of functions", "Draw fewer at a time")
    trend = core.product(rng.standard_normal((count, len(regression.root))), regression.root.T)
    if len(X) == 0:
        paths = Paths(factor.kernel, np.zeros(schema.width), count, waves, _LEAST_TAIL, rng)
        return _Draws(paths, np.empty((count, 0)), trend, schema)

    points = factor.evaluator.points
    normals = rng.standard_normal((count, factor.errors_per_point * len(points)))
    origin = X.min(axis=0) / 2 + X.max(axis=0) / 2
    paths = Paths(factor.kernel, origin, count, waves, _least_tail(factor, schema), rng)
    values = np.empty((len(points), count))
    for block in _blocks(len(points), paths.breadth):
        values[block] = paths(points[block], False)[:, 0].T
    # The trend's uncertainty is a draw of its coefficients that the data correct likewise.
    weights = factor.observe(values, normals.T) + product(factor.mean_weights()[:, t:], trend.T)
    return _Draws(paths, np.negative(weights, order="C").T, trend, schema)


def _add_corrections(
    rows: Array, regression: Regression, draws: _Draws, Q: Array, slopes: bool
) -> None:
    """Add the weighted k* and basis to the values (rows, 1, m) or derivatives (rows, d, m)."""
    factor, basis = regression.factor, regression.design.basis
    if len(factor.X):
        rows += factor.smooth(Q, draws.weights.T, slopes).T.reshape(rows.shape)
    if basis is not None:
        features = basis.input_gradients(Q).T if slopes else basis.rows(Q).T[:, None]
        flat = features.reshape(len(features), math.prod(features.shape[1:]))
        rows += product(draws.trend, flat).reshape(len(rows), *features.shape[1:])


def _blocks(m: int, breadth: int) -> Iterator[slice]:
    step = max(16, _AT_ONCE // breadth // 16 * 16)
    return (slice(first, first + step) for first in range(0, m, step))


def _least_tail(factor: Factor, schema: Schema) -> float:
    """A tenth of the least share of the variance that is left midway between neighbouring data."""
    X = factor.X
    spans = np.ptp(X, axis=0)
    spans[spans == 0] = 1
    probes = X[:: -(-len(X) // _PROBES)].copy()
    steps = np.array([0 if schema.levels_of(j) else 0.5 for j in range(schema.width)])
    for probe in probes:
        distances = np.abs((X - probe) / spans).sum(axis=1)
        probe += (X[np.where(distances > 0, distances, np.inf).argmin()] - probe) * steps
    left, prior = factor.predict(probes, True, factor.kernel)[1], factor.evaluator.variance(probes)
    share = (left[prior > 0] / prior[prior > 0]).min(initial=1)
    # A power of two, or the rounding of one solver or machine would move every frequency.
    return min(float(2 ** np.floor(np.log2(max(share / 10, EPS)))), _LEAST_TAIL)
