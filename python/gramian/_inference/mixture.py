"""A weighted average of models, which may differ in their hyperparameters, kernel and transform."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from .. import _memory
from .._errors import ModelWarning, warn
from .._isa import core
from .._solvers import Connection
from .._types import EPS, Array, Indices
from .ensemble import Ensemble, Single, in_ensembles
from .latent import DrawRequest, Functions, FunctionSource, Latent, Wrapper
from .likelihoods.base import Moments
from .mixed import built
from .model import Model
from .observations import Observations
from .planner import Planner
from .predictions import Prediction, averaged, stacked

#: Kish's effective sample size, below which the weights have degenerated.
_FEWEST_EFFECTIVE = 2.0
#: A member is dropped once its weight falls below this share of the greatest.
_LOG_LEAST_WEIGHT = math.log(1e-9)


class Mixture(Wrapper):
    """Bayesian model averaging: the function follows each member with the probability `weights`.

    Whatever has no average, such as the evidence or the trend, is that of the most probable model,
    `inner`. All the models are given the same data.
    """

    def __init__(self, mode: Latent, members: Sequence[Latent], weights: Array) -> None:
        self.inner, self._members, self.weights = mode, tuple(members), weights
        self.model, self.observed = mode.model, mode.observed

    def members(self) -> tuple[Sequence[Latent], Array]:
        return self._members, self.weights

    def untransformed(self, keeps_kernel: bool) -> Latent:
        form = _form(self.model, keeps_kernel)
        kept = [
            k for k, each in enumerate(self._members) if _form(each.model, keeps_kernel) == form
        ]
        mode, weights = self.inner.untransformed(keeps_kernel), self.weights[kept]
        members = [self._members[k].untransformed(keeps_kernel) for k in kept]
        return Mixture(mode, members, weights / weights.sum()) if weights.any() else mode

    # More data

    def updated(self, data: Observations, planner: Planner) -> Latent:
        """Each weight is multiplied by its member's predictive density of the new observations.

        A member that loses its weight is dropped at once, so that its factor is not kept.
        """
        kept: dict[int, tuple[float, Latent]] = {}
        for k in np.flatnonzero(self.weights).tolist():
            before, after = self._members[k], self._members[k].updated(data, planner)
            gain = after.log_evidence(restricted=True) - before.log_evidence(restricted=True)
            kept[k] = math.log(self.weights[k]) + (gain if gain > -math.inf else -math.inf), after
            least = max(log_weight for log_weight, _ in kept.values()) + _LOG_LEAST_WEIGHT
            kept = {key: pair for key, pair in kept.items() if pair[0] >= least}
            del after
        logs, members = zip(*kept.values(), strict=True)
        # Data that every member rules out tell none apart.
        is_possible = math.isfinite(max(logs))
        weights = np.exp(np.array(logs) - max(logs)) if is_possible else self.weights[list(kept)]
        weights /= weights.sum()
        if 1 / (weights @ weights) < _FEWEST_EFFECTIVE <= 1 / (self.weights @ self.weights):
            warn(
                "the new data leave nearly all the weight on one of this averaged model's members,"
                " whose hyperparameters were drawn before them. Fit again, on all the data",
                ModelWarning,
            )
        mode: Latent = members[int(weights.argmax())]
        if not any(member is self.inner for member in self._members):
            mode = max(self.inner.updated(data, planner), mode, key=Latent.log_evidence)
        return mode if members == (mode,) else Mixture(mode, members, weights)

    def supposing(self, data: Observations, planner: Planner) -> Latent:
        """Supposed values are no evidence, so the weights stay."""
        models = self.inner, *self._members
        mode, *members = built(lambda k: models[k].supposing(data, planner), len(models), "members")
        return Mixture(mode, members, self.weights)

    def log_density(self, data: Observations, planner: Planner) -> float:
        densities = [member.log_density(data, planner) for member in self._members]
        with np.errstate(divide="ignore"):
            return float(np.logaddexp.reduce(np.log(self.weights) + densities))

    # The function at queries

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        self._require_room(Q.shape[0])
        if component is not None or client is not None:
            return self._averaged(
                lambda member: member.predict(Q, component, include_noise, client)
            )
        weights, parts = self._parts
        return averaged(weights, [part.predict(Q, include_noise) for part in parts])

    @cached_property
    def _parts(self) -> tuple[Sequence[Array], Sequence[Ensemble | Single]]:
        weights, parts = zip(*in_ensembles(self._members, self.weights), strict=True)
        return weights, parts

    def _require_room(self, rows: int) -> None:
        numbers = 6 * len(self.weights) * rows * self.observed.Y.shape[1]
        _memory.require(
            numbers, "the results of these averaged models", "Ask for fewer points at once"
        )

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self._average(member.mean(Q, component, client) for member in self._members)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        """The members' average covariance, plus the covariance of their means."""
        t = self.observed.Y.shape[1]
        _memory.require(4 * t * len(Q) * len(Q if Q2 is None else Q2), "this covariance")
        C = self._average(member.covariance(Q, Q2, include_noise) for member in self._members)
        left, right = self._weighted_deviations(Q, Q2)
        for j in range(t):
            C[..., j] += _between(left[..., j], right[..., j], Q2 is None)
        return C

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        C = self._average(member.cross_covariance(Q, Q2, include_noise) for member in self._members)
        left, right = (each.reshape(len(each), -1) for each in self._weighted_deviations(Q, Q2))
        C += _between(left, right, Q2 is None).reshape(C.shape)
        return C

    def draw(self, Q: Array, request: DrawRequest) -> Array:
        draws = np.empty((request.size, len(Q), self.observed.Y.shape[1]))
        for member, rows in self._assigned(request.size, request.rng):
            draws[rows] = member.draw(Q, request._replace(size=len(rows)))
        return draws

    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        assigned = self._assigned(size, rng)
        drawn = [(member.functions(len(rows), rng, source), rows) for member, rows in assigned]

        def evaluate(Q: Array, slopes: bool) -> Array:
            values = np.empty((size, len(Q), Q.shape[1] if slopes else 1, self.observed.Y.shape[1]))
            for functions, rows in drawn:
                values[rows] = functions(Q, slopes)
            return values

        return evaluate

    def explain(self, Q: Array) -> tuple[Array, ...]:
        """The members' average, with the variance of their means as the last part."""
        explained = (member.explain(Q) for member in self._members)
        totals = [self.weights[0] * part for part in next(explained)]
        for weight, parts in zip(self.weights[1:], explained, strict=True):
            for total, part in zip(totals, parts, strict=True):
                total += weight * part
        totals[-1] += self._average(np.square(self._deviations(Q)))
        return tuple(totals)

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        self._require_room(Q.size)
        weights, parts = self._parts
        arrays = zip(*[part.slopes(Q) for part in parts], strict=True)
        _, _, d_mean, d_var = core.mix_moments(
            stacked(weights, 0), *map(stacked, arrays, (2, 2, 3, 3))
        )
        return d_mean, d_var

    # Observations

    def moments(self, Q: Array) -> Moments:
        """The moments of the mixture. They serve pictures, since `response` asks each member."""
        means, variances = np.array([member.moments(Q)[:2] for member in self._members]).transpose(
            1, 2, 0, 3, 4
        )
        mixed = [
            core.mix_moments(self.weights, *pair, None, None)
            for pair in zip(means, variances, strict=True)
        ]
        return Moments(*np.array(mixed).swapaxes(0, 1))

    def response(self, Q: Array, exposure: Array | float) -> Prediction:
        if self.model.likelihood.is_gaussian:
            return self.predict(Q, None, True, None)
        self._require_room(len(Q))
        return self._averaged(lambda member: member.response(Q, exposure))

    def leave_one_out(self, rows: Indices | slice) -> Prediction:
        return self._averaged(lambda member: member.leave_one_out(rows))

    def _averaged(self, predict: Callable[[Latent], Prediction]) -> Prediction:
        return averaged(list(map(np.asarray, self.weights)), list(map(predict, self._members)))

    def _average(self, results: Iterable[Array]) -> Array:
        """The weighted mean of a result of each member, of which it holds one at a time."""
        weighted = (w * result for w, result in zip(self.weights.tolist(), results, strict=True))
        total: Array = next(weighted)
        for result in weighted:
            total += result
        return total

    def _deviations(self, Q: Array) -> Array:
        """(members, m, t): each member's mean, less the mixture's."""
        means = np.array([member.mean(Q, None, None) for member in self._members])
        return means - self._average(means)

    def _weighted_deviations(self, Q: Array, Q2: Array | None) -> tuple[Array, Array]:
        """The `_deviations` at both sets of queries, times the roots of the weights."""
        roots = np.sqrt(self.weights)[:, None, None]
        left = roots * self._deviations(Q)
        return left, left if Q2 is None else roots * self._deviations(Q2)

    def _assigned(self, count: int, rng: np.random.Generator) -> list[tuple[Latent, Indices]]:
        """Each member that some of so many independent draws come from, and which draws."""
        chosen = rng.choice(len(self._members), count, p=self.weights)
        return [(self._members[k], np.flatnonzero(chosen == k)) for k in np.unique(chosen)]


def _form(model: Model, with_kernel: bool) -> tuple[object, ...]:
    """What two members must share for their results on the transformed scale to be averaged."""
    summands = [part.labels() for part in model.kernel.summands] if with_kernel else []
    return model.transform and model.transform.name, summands


def _between(left: Array, right: Array, is_square: bool) -> Array:
    """The covariance of the members' means, from their weighted deviations, a row for each."""
    C = core.product(left.T, right)
    if is_square:  # as each member's diagonal is raised by its rounding bound
        np.einsum("ii->i", C)[...] *= 1 + sum(left.shape) * EPS
    return C
