"""A weighted average of models that differ only in their hyperparameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from .. import _memory
from .._errors import ModelWarning, warn
from .._isa import core
from .._solvers import Connection
from .._types import EPS, Array, Indices
from .group import Group
from .latent import Latent, Stage
from .observations import Observations

#: Kish's effective sample size, below which the weights have degenerated.
_FEWEST_EFFECTIVE = 2.0


class Mixture(Latent):
    """Bayesian model averaging: the function follows `members[k]` with probability `weights[k]`.

    Whatever has no average, such as the evidence or a factor, is that of the most probable model,
    the `mode`. All are given the same data.
    """

    def __init__(self, mode: Latent, members: Sequence[Latent], weights: Array) -> None:
        self.mode, self.members, self.weights = mode, tuple(members), weights
        self.model, self.groups = mode.model, mode.groups
        self.observed, self.pending = mode.observed, mode.pending

    def log_evidence(self, restricted: bool = False) -> float:
        return self.mode.log_evidence(restricted)

    def gradient(self, restricted: bool = False) -> Array:
        return self.mode.gradient(restricted)

    def alpha(self) -> Array:
        return self.mode.alpha()

    def trend(self) -> tuple[Array, Array] | None:
        return self.mode.trend()

    def stages(self) -> list[Stage]:
        """Those of the mode, and then of each member."""
        return list(chain.from_iterable(each.stages() for each in (self.mode, *self.members)))

    def updated(self, data: Observations, client: Connection | None) -> Mixture:
        """Each weight is multiplied by its member's predictive density of the new observations."""
        mode, *members = (each.updated(data, client) for each in (self.mode, *self.members))
        if data.Y.size == 0:
            return Mixture(mode, members, self.weights)
        logs = self._log_weights() + [
            after.log_evidence(restricted=True) - before.log_evidence(restricted=True)
            for before, after in zip(self.members, members, strict=True)
        ]
        if not np.isfinite(logs.max()):  # data that every member rules out tell none apart
            return Mixture(mode, members, self.weights)
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        if 1 / (weights @ weights) < _FEWEST_EFFECTIVE <= 1 / (self.weights @ self.weights):
            warn(
                "the new data leave nearly all the weight on one of this averaged model's members,"
                " whose hyperparameters were drawn before them. Fit again, on all the data",
                ModelWarning,
            )
        return Mixture(mode, members, weights)

    def log_density(self, data: Observations, client: Connection | None) -> float:
        logs = self._log_weights() + [each.log_density(data, client) for each in self.members]
        return float(np.logaddexp.reduce(logs))

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> tuple[Array, Array]:
        each = self.stacked(lambda member: member.predict(Q, component, include_noise, client))
        return self.moments(*each)

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self._average(each.mean(Q, component, client) for each in self.members)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        """The members' average, and the covariance of their means."""
        t = self.observed.Y.shape[1]
        _memory.require(4 * t * len(Q) * len(Q if Q2 is None else Q2), "this covariance")
        C = self._average(each.covariance(Q, Q2, include_noise) for each in self.members)
        roots = np.sqrt(self.weights)[:, None, None]
        left = roots * self._deviations(Q)
        right = left if Q2 is None else roots * self._deviations(Q2)
        for j in range(t):
            C[..., j] += _between(left[..., j], right[..., j], Q2 is None)
        return C

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        C = self._average(each.cross_covariance(Q, Q2, include_noise) for each in self.members)
        roots = np.sqrt(self.weights)[:, None]
        left = roots * self._deviations(Q).reshape(len(roots), -1)
        right = left if Q2 is None else roots * self._deviations(Q2).reshape(len(roots), -1)
        C += _between(left, right, Q2 is None).reshape(C.shape)
        return C

    def draw(
        self,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        y_var: Array | None,
    ) -> Array:
        draws = np.empty((count, len(Q), self.observed.Y.shape[1]))
        for member, own in self._assigned(count, rng):
            draws[own] = member.draw(Q, len(own), rng, method, include_noise, y_var)
        return draws

    def pathwise_groups(self, size: int, rng: np.random.Generator) -> list[tuple[Group, Indices]]:
        return [
            (group, own[which])
            for member, own in self._assigned(size, rng)
            for group, which in member.pathwise_groups(len(own), rng)
        ]

    def leave_one_out(self) -> tuple[Array, Array]:
        return self.moments(*self.stacked(lambda member: member.leave_one_out()))

    def explain(self, Q: Array) -> tuple[Array, ...]:
        """The members' average, with the variance of their means as the last part."""
        explained = (each.explain(Q) for each in self.members)
        totals = [self.weights[0] * part for part in next(explained)]
        for weight, parts in zip(self.weights[1:], explained, strict=True):
            for total, part in zip(totals, parts, strict=True):
                total += weight * part
        totals[-1] += self._average(iter(np.square(self._deviations(Q))))
        return tuple(totals)

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        d_means, d_variances = self.stacked(lambda member: member.input_gradients(Q))
        d_mean = self._average(iter(d_means))
        d_variances += 2 * self._deviations(Q)[:, :, None] * (d_means - d_mean)
        return d_mean, self._average(iter(d_variances))

    def stacked(self, call: Callable[[Latent], tuple[Array, Array]]) -> tuple[Array, Array]:
        """Two results of one shape from each member, along a new first axis."""
        first = call(self.members[0])
        shape = 2, len(self.members), *first[0].shape
        what = f"the results of {len(self.members)} averaged models"
        _memory.require(2 * len(self.members) * first[0].size, what, "Ask for fewer points at once")
        both = np.empty(shape)
        for k, pair in enumerate(chain([first], map(call, self.members[1:]))):
            both[0, k], both[1, k] = pair
        return both[0], both[1]

    def moments(self, means: Array, variances: Array) -> tuple[Array, Array]:
        """The mixture's mean and variance, from the `stacked` ones of its members."""
        mean = self._average(iter(means))
        about_mean = (v + np.square(m - mean) for m, v in zip(means, variances, strict=True))
        return mean, self._average(about_mean)

    def _average(self, results: Iterator[Array]) -> Array:
        """Holds one member's result at a time."""
        total: Array = self.weights[0] * next(results)
        for weight, result in zip(self.weights[1:].tolist(), results, strict=True):
            total += weight * result
        return total

    def _deviations(self, Q: Array) -> Array:
        """(members, m, t): each member's mean, less the mixture's."""
        means = np.array([each.mean(Q, None, None) for each in self.members])
        return means - self._average(iter(means))

    def _assigned(self, count: int, rng: np.random.Generator) -> list[tuple[Latent, Indices]]:
        """Each member that some of so many independent draws come from, and which ones."""
        chosen = rng.choice(len(self.members), count, p=self.weights)
        return [(self.members[k], np.flatnonzero(chosen == k)) for k in np.unique(chosen)]

    def _log_weights(self) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.weights)


def _between(left: Array, right: Array, is_square: bool) -> Array:
    """The covariance of the members' means, from their weighted deviations, a row for each."""
    C = core.product(left.T, right)
    if is_square:  # as each member's diagonal is raised by its rounding bound
        np.einsum("ii->i", C)[...] *= 1 + sum(left.shape) * EPS
    return C
