"""Exact inference under Gaussian noise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TypeVar, cast

import numpy as np

from .. import _inputs
from .._solvers import Connection, Noise
from .._types import Array, Indices
from .diagnostics import warn_if_jitter_exceeds_noise
from .group import Group
from .latent import Latent, Stage
from .means import mean_of_target
from .model import Model
from .observations import Observations
from .regression import Design, Regression

_Results = TypeVar("_Results", bound=tuple[Array, ...])
_TOGETHER = [slice(None)]


class Gaussian(Latent):
    """Target j has the covariance scales[j] (k + noise) + y_var.

    All targets share one factor, unless their known variances differ in the units of their scales.
    Each then has its own.

    Factors extend those of an `earlier` distribution, whose observations these begin with. Or they
    are made from `stages` that were stored. A jitter beyond the noise is reported if it `warns`.
    """

    def __init__(
        self,
        model: Model,
        observed: Observations,
        pending: Observations | None = None,
        client: Connection | None = None,
        *,
        earlier: Gaussian | None = None,
        stages: Sequence[Stage] | None = None,
        separate: bool = False,
        warns: bool = True,
    ) -> None:
        t = observed.Y.shape[1]
        if model.scales is not None and len(model.scales) != t:
            raise ValueError(f"there are {len(model.scales)} scales, but y has {t} target(s)")
        self.model, self.observed, self.pending = model, observed, pending
        self._separate = t > 1 and (separate or _differ(model, observed) or _differ(model, pending))
        self._warns = warns
        self._stored = None if stages is None else iter(stages)
        targets = [slice(j, j + 1) for j in range(t)] if self._separate else _TOGETHER
        if stages is not None and len(stages) != len(targets) * (1 + (pending is not None)):
            raise ValueError("there must be one jitter and one solver for each factor")
        self.groups = []
        for own in targets:
            self.groups.append(self._group(own, earlier, client))

    def _group(self, targets: slice, earlier: Gaussian | None, client: Connection | None) -> Group:
        model, data = self.model, self._own(self.observed, targets)
        scales = None if model.scales is None else np.array(model.scales[targets])
        before = earlier.groups[targets.start if earlier._separate else 0] if earlier else None
        unchanged = earlier is not None and earlier.observed is self.observed
        if before is not None and unchanged and before.targets == targets:
            observed = before.observed
        else:
            observed = self._regress(data, targets, before.observed if before else None, client)
        whole = observed
        if self.pending is not None:
            head, planned = observed, self._own(self.pending, targets)
            if before is not None and unchanged and _begins_with(earlier, self.pending):
                head = before.with_pending
            imputed = planned._replace(Y=observed.mean(planned.X), flat=data.flat)
            whole = self._regress(data.joined(imputed), targets, head, client)
        return Group(targets, scales, observed, whole)

    def _own(self, data: Observations, targets: slice) -> Observations:
        return data.target(targets.start) if self._separate else data

    def _known(self, data: Observations, targets: slice) -> Array:
        """The known variances, in the units of the factor."""
        scales = self.model.scales
        return data.y_var if scales is None else data.y_var / scales[targets][0]

    def _regress(
        self,
        data: Observations,
        targets: slice,
        head: Regression | None,
        client: Connection | None,
        same_basis: bool = False,
    ) -> Regression:
        """Of data that begin with those of any `head`, whose trend's basis it may have to keep."""
        model, mean, min_jitter, design = self.model, self.model.mean, 0.0, None
        if self._stored is not None and (stage := next(self._stored, None)):
            plan, min_jitter = stage.solver.plan(model.kernel, data.X), stage.jitter
        else:
            plan = model.chosen_solver.plan(
                model.kernel, data.X, client, head.factor if head else None
            )
            if head and plan.continues:
                design = head.design.extended(data)
        if design is None:
            if self._separate:
                mean = mean_of_target(mean, targets.start, self.observed.Y.shape[1])
            design = Design(mean, data, head.design.basis if head and same_basis else None)
        noise = Noise(model.noise_variance, self._known(data, targets))
        factor = plan.factor(model.kernel, noise, design.B, design.n_basis, min_jitter)
        _inputs.representable(factor.quad_diag)
        if factor.jitter > 0 and self._warns:
            warn_if_jitter_exceeds_noise(factor)
        regression = Regression(design, factor)
        return regression.refined() if design.n_basis else regression

    def log_evidence(self, restricted: bool = False) -> float:
        total = 0.0
        for group in self.groups:
            total += group.observed.log_likelihood(group.scales, restricted)
            if restricted:  # under a basis that is orthonormal over all the points (Harville, 1974)
                design = group.observed.design
                total += design.targets * design.basis_logdet() / 2
        return total

    def gradient(self, restricted: bool = False) -> Array:
        return reduce(np.add, [g.observed.gradient(g.scales, restricted) for g in self.groups])

    def updated(self, data: Observations, client: Connection | None) -> Gaussian:
        observed, pending = self.joined(data)
        return Gaussian(
            self.model, observed, pending, client, earlier=self if len(self.observed.X) else None
        )

    def log_density(self, data: Observations, client: Connection | None) -> float:
        self.observed.joined(data.rows(slice(0)))  # refuses other targets
        pending, separate, given = self._still_pending(data), _differ(self.model, data), self
        if pending is not self.pending or (separate and not self._separate):
            given = Gaussian(
                self.model,
                self.observed,
                pending,
                client,
                earlier=self,
                separate=separate or self._separate,
            )
        return sum(given._log_densities(data, client))

    def _log_densities(self, data: Observations, client: Connection | None) -> Iterator[float]:
        for group in self.groups:
            own, before, factor = (
                self._own(data, group.targets),
                group.with_pending,
                group.with_pending.factor,
            )
            joined = before.design.data.joined(own)
            if factor.is_bound:
                yield group.predictive_density(own.X, own.Y, self._known(own, group.targets))
                continue
            after = self._regress(joined, group.targets, before, client, same_basis=True)
            if after.factor.jitter != factor.jitter:
                plan = after.factor.plan.solver.plan(factor.kernel, factor.X)
                before = before.design.regress(
                    plan, factor.kernel, factor.noise, after.factor.jitter
                )
            # The restricted likelihood integrates the trend out, as the predictive density does.
            earlier = before.log_likelihood(group.scales, True)
            if earlier == -np.inf:
                raise ValueError(
                    "the model's own data differ from its mean at a point of no variance, so it"
                    " gives no density to further data. Give it some noise"
                )
            yield after.log_likelihood(group.scales, True) - earlier

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> tuple[Array, Array]:
        return _side_by_side([g.predict(Q, component, include_noise, client) for g in self.groups])

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return _joined([group.mean(Q, component, client) for group in self.groups])

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        return _joined([group.covariance(Q, Q2, include_noise) for group in self.groups])

    def draw(
        self,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        y_var: Array | None,
    ) -> Array:
        return _joined([g.draw(Q, count, rng, method, include_noise, y_var) for g in self.groups])

    def pathwise_groups(self, size: int, rng: np.random.Generator) -> list[tuple[Group, Indices]]:
        return [(group, np.arange(size)) for group in self.groups]

    def leave_one_out(self) -> tuple[Array, Array]:
        return _side_by_side([group.leave_one_out() for group in self.groups])

    def explain(self, Q: Array) -> tuple[Array, ...]:
        each = [group.explain(Q) for group in self.groups]
        return _side_by_side(
            [(w[..., None], *rest) for w, *rest in each] if self._separate else each
        )

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        return _side_by_side([group.input_gradients(Q) for group in self.groups])

    def alpha(self) -> Array:
        return _joined([group.alpha() for group in self.groups])

    def trend(self) -> tuple[Array, Array] | None:
        if self.groups[0].observed.design.basis is None:
            return None
        return _side_by_side([group.trend() for group in self.groups])


def _differ(model: Model, data: Observations | None) -> bool:
    """Whether the targets' known variances may differ, in the units of their scales."""
    return data is not None and (data.y_var.ndim > 1 or bool(model.scales and data.y_var.any()))


def _begins_with(earlier: Latent | None, pending: Observations) -> bool:
    """Whether the points that were pending still are, and come first."""
    before = earlier and earlier.pending
    return not before or (
        np.array_equal(before.X, pending.X[: len(before.X)])
        and np.array_equal(before.y_var, pending.y_var[: len(before.X)])
    )


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)


def _side_by_side(results: Sequence[_Results]) -> _Results:
    if len(results) == 1:
        return results[0]
    return cast(_Results, tuple(map(_joined, zip(*results, strict=True))))
