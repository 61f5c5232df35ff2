"""The low-rank solver, and how far it searches: when named, and within the default's budget."""

from __future__ import annotations

import math

from ..._kernels import Kernel
from ..._types import Array
from ..base import ExactSolver, NotApplicableError, Plan
from ..distributed import Blocks, Connection
from ..factor import Factor, System
from ..inducing.passes import Rows, in_blocks
from ..pivots import is_rough, may_have_rank
from . import cost
from .certificate import compress, too_high
from .factor import LowRankFactor

#: A search for fewer pivots than this cannot be judged early, and would seldom succeed.
_LEAST_RANK = 24
#: A named solver takes any rank up to this, or up to half the points.
_ANY_RANK = 512
#: Forecasts tend to be about this share of the true rank.
_FORECAST_SHARE = 0.85
#: A search that was forecast to end within a rank may go on to this multiple of it.
_OVERRUN = 1.5
#: Rounding is divided by the noise. Below this share of a point's variance, the default prefers
#: another solver, whose errors far from the data are some tens of times smaller, but only on so few
#: points that even the dense solver takes under a second.
_LEAST_NOISE, _QUICK_DENSE_POINTS = 1e-7, 5000
#: A fit looks for a low rank from this many points and this smoothness on.
FEWEST_FITTED, LEAST_FITTED = 800, 5


class LowRank(ExactSolver):
    """The exact solver for smooth kernels: O(n r²) time and O(n + r²) memory at numerical rank r.

    It takes a pivoted Cholesky factor of k(X, X) until the residual is at rounding level at every
    point, and then applies Woodbury's identity. A model without a solver takes it by itself where
    it is the fastest, so name it only to insist on it. It raises a `ValueError` if some point has
    no noise, or if the rank is above 4096, or above both 512 and half the number of points.
    """

    searches = True

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        return LowRankPlan(self, X, head if isinstance(head, LowRankFactor) else None)

    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        """At the least rank worth a search. `LowRankPlan.factor_within` finds out the rest."""
        if is_rough(kernel):
            return math.inf
        return cost.of_factor(kernel, len(X), columns, _LEAST_RANK)

    def may_speed_up_a_fit(self, kernel: Kernel, n: int) -> bool:
        return n >= FEWEST_FITTED and kernel.smoothness >= LEAST_FITTED


class LowRankPlan(Plan):
    """Each factor chooses its own pivots, but the first keeps those of `head` if they serve."""

    def __init__(self, solver: LowRank, X: Array, head: LowRankFactor | None) -> None:
        super().__init__(solver, X)
        self._head = head

    def factor_system(self, system: System) -> Factor:
        return self._extension(system) or self._factor(system, self._checked_rank(system))

    def factor_within(self, system: System, budget: float) -> Factor | None:
        """For the default: None if it would take more nanoseconds, or the noise is too small."""
        kernel, X = system.kernel, self.X
        if budget < cost.LEAST_BUDGET:
            return None
        if self._head and _has_enough_noise(system) and (factor := self._extension(system)):
            return factor
        most = cost.rank_within(budget, kernel, *system.B.shape)
        is_promising = may_have_rank(kernel, X, int(_FORECAST_SHARE * most))
        if not (is_promising and _has_enough_noise(system)):
            return None
        try:
            return self._factor(system, most)
        except NotApplicableError:
            return None

    def require_affordable(self, system: System) -> None:
        self._checked_rank(system)

    def _checked_rank(self, system: System) -> int:
        """The most pivots for a named solver, once a quick trial has found no reason to refuse."""
        kernel, n = system.kernel, len(self.X)
        if not system.noise.is_positive():
            raise NotApplicableError(
                "the LowRank solver needs a positive noise at every point, since Woodbury's"
                " identity divides by it. Give the model a noise, or let fit estimate one. To"
                " interpolate, leave out solver=, or use gm.Dense()"
            )
        most = most_rank(n)
        if most > _ANY_RANK and not may_have_rank(kernel, self.X, most):
            raise too_high(kernel, most)
        return most

    def arrange(self, known: Array, B: Array) -> Blocks[Rows]:
        return in_blocks(Rows(self.X, known, B), None)

    def _factor(self, system: System, forecast: int) -> Factor:
        most = min(int(_OVERRUN * forecast), cost.MOST_RANK)
        return LowRankFactor(self, system, compress(system, self.arranged(system), most))

    def _extension(self, system: System) -> Factor | None:
        head, self._head = self._head, None
        if head is None or not system.noise.is_positive():
            return None
        compression = head.extended(system)
        return None if compression is None else LowRankFactor(self, system, compression)


def most_rank(n: int) -> int:
    """The most pivots that a named solver takes for n points."""
    return min(max(_ANY_RANK, n // 2), cost.MOST_RANK)


def _has_enough_noise(system: System) -> bool:
    kernel, X, (common, known) = system[:3]
    if len(X) > _QUICK_DENSE_POINTS:
        return system.noise.is_positive()
    return bool((known + common > _LEAST_NOISE * kernel.compiled(X.shape[1]).diagonal(X)).all())
