"""Whole functions drawn from a model, by Matheron's rule.

If g is drawn from the prior and e from the noise, g - k*ᵀK⁻¹(g(X) + e) has the posterior's
covariance. Only g is approximated; the correction uses the kernel itself.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import _inputs, _memory
from .._description import Described
from .._inference.latent import Functions, Latent
from .._inference.means import is_trend
from .._inference.regression import Regression
from .._inputs import Schema
from .._isa import core
from .._kernels import Kernel
from .._kernels.embedding import gap_deviations
from .._kernels.spectral import require_spectrum
from .._matrices import product
from .._solvers import Factor
from .._types import EPS, Array, ArrayLike, Seed
from .paths import Paths
from .results import shaped

_AT_ONCE = 2**20  # numbers in the temporaries for a block of queries
_LEAST_TAIL = 1e-5  # the share of the variance down to which any spectrum is covered
_PROBES = 32


class _Draws(NamedTuple):
    """The random part of a regression's functions, with a row for each target and function."""

    paths: Paths
    weights: Array  # (rows, points), for `Factor.smooth`, which reads their transpose
    trend: Array  # (rows, p), of the trend's basis
    schema: Schema
    #: With a point that has gaps, it seeds the independent error of each function there.
    gap_seed: int = 0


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
            self._drawn[None] = self._functions(process._latent, None)[1]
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

        A user's own function gets central differences, unless it has a ``gradient`` attribute.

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

    def _functions(
        self, latent: Latent, stored: list[_Draws] | None
    ) -> tuple[Functions, list[_Draws]]:
        """The functions, and their random parts: the `stored` ones, or else new ones."""
        rng, drawn = np.random.default_rng(self._seed), list[_Draws]()
        schema = (latent.pending or latent.observed).schema

        def source(regression: Regression, scales: Array | None, size: int) -> Functions:
            if stored is None:
                drawn.append(_draws(regression, size, self._waves, schema, rng))
            else:
                drawn.append(stored[len(drawn)])
            return partial(_values, regression, scales, size, drawn[-1])

        # An average chooses its members before anything is drawn, so that choice can be repeated.
        return latent.functions(self.size, rng, source), drawn

    def _evaluate(self, given: ArrayLike, slopes: bool) -> Array:
        """(size, m, 1 or d), and an axis for the targets if y had one."""
        stored = self._drawn.get(None)
        Q, latent = self._process._at(given, stored[0].schema if stored else None)
        functions, drawn = self._functions(latent, stored)
        # No points settle nothing. Of threads that race, all take the first one's draws.
        if stored is None and len(Q) and self._drawn.setdefault(None, drawn) is not drawn:
            return self._evaluate(given, slopes)
        size = self.size * (Q.size if slopes else len(Q)) * latent.observed.Y.shape[1]
        _memory.require(size, "these values", "Ask for fewer points")
        return shaped(functions(Q, slopes), latent)

    def _arguments(self) -> dict[str, Any]:
        drawn: Any = self._drawn.get(None)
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
                _Draws(
                    Paths.restore(*paths), np.asfortranarray(weights), trend, Schema(*schema), *seed
                )
                for paths, weights, trend, schema, *seed in stored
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
    gap_seed = int(rng.integers(2**63)) if schema.gap_columns else 0
    if len(X) == 0:
        paths = Paths(factor.kernel, np.zeros(X.shape[1]), count, waves, _LEAST_TAIL, rng)
        return _Draws(paths, np.empty((count, 0)), trend, schema, gap_seed)

    points = factor.evaluator.points
    normals = rng.standard_normal((count, factor.errors_per_point * len(points)))
    origin = X.min(axis=0) / 2 + X.max(axis=0) / 2
    paths = Paths(
        factor.kernel, origin, count, waves, _least_tail(factor, regression.design.data.schema), rng
    )
    values = np.empty((len(points), count))
    for block in _blocks(len(points), paths.breadth):
        values[block] = paths(points[block], False)[:, 0].T
    _add_gap_errors(values, factor.kernel, points, gap_seed)
    # The trend's uncertainty is a draw of its coefficients that the data correct likewise.
    weights = factor.observe(values, normals.T) + product(factor.mean_weights()[:, t:], trend.T)
    return _Draws(paths, np.negative(weights, order="C").T, trend, schema, gap_seed)


def _values(
    regression: Regression, scales: Array | None, size: int, draws: _Draws, Q: Array, slopes: bool
) -> Array:
    """The `Functions` of one regression."""
    mean = regression.input_gradients(Q, False)[0] if slopes else regression.mean(Q)[:, None]
    width, t = mean.shape[1:]
    values = np.empty((size, *mean.shape))
    for block in _blocks(len(Q), width * draws.paths.breadth):
        points = Q[block]
        rows = draws.paths(points, slopes)
        if not slopes:
            _add_gap_errors(rows[:, 0].T, regression.factor.kernel, points, draws.gap_seed)
        _add_corrections(rows, regression, draws, points, slopes)
        rows = rows.reshape(t, size, width, len(points)).transpose(1, 3, 2, 0)
        if scales is not None:
            rows *= np.sqrt(scales)
        np.add(rows, mean[block], out=values[:, block])
    return values


def _add_gap_errors(values: Array, kernel: Kernel, Q: Array, seed: int) -> None:
    """Add to the values (m, rows) the errors at points with gaps, the same in every call."""
    for i, deviation in zip(*gap_deviations(kernel, Q), strict=True):
        rng = np.random.default_rng([seed, *(Q[i] + 0.0).view(np.uint64).tolist()])
        values[i] += deviation * rng.standard_normal(values.shape[1])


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
