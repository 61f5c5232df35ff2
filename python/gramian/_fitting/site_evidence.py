"""The approximate evidence under a likelihood that is not Gaussian, as a search asks for it."""

from __future__ import annotations

from collections import deque
from itertools import repeat

import numpy as np

from .._errors import ConvergenceError
from .._inference.approximate import SiteProblem, gradient_at, information_at
from .._inference.means import Mean, mean_of_target
from .._inference.observations import Observations
from .._inference.sites import FixedPoint, Sites
from .._isa import core
from .._kernels import Kernel
from .._solvers import Plan
from .._types import Array
from .evidence import Evaluation, Trials
from .space import SearchSpace

#: The evidence is stationary in the sites, so its error is about the square of this.
_TOLERANCE = 0.01
#: Hyperparameters that need more are far from the optimum, or from where the sites started.
_MOST_SWEEPS = 100
#: How many sites of earlier evaluations are kept.
_KEPT = 100_000


class SiteEvidence:
    """As `GaussianEvidence`. Each evaluation starts from the sites of the nearest earlier one.

    Unless it `is_precise`, as differences of gradients need, they settle only as far as a search
    needs.
    """

    def __init__(
        self,
        space: SearchSpace,
        mean: Mean,
        data: Observations,
        plans: list[Plan],
        is_precise: bool,
    ) -> None:
        self._model, self._plans = space.model.caching(), plans
        likelihood, t = self._model.likelihood, data.Y.shape[1]
        assert likelihood is not None
        each = ((mean_of_target(mean, j, t), data.target(j)) for j in range(t))
        self._problems = [SiteProblem(likelihood, *own) for own in each]
        #: The latest transformed values that were solved for, and each target's sites there.
        self._solved: deque[tuple[Array, list[Sites]]] = deque(maxlen=max(_KEPT // data.Y.size, 2))
        #: Each target's share of the highest evidence so far.
        self._best: list[float] | None = None
        self._is_precise = is_precise

    def renew_plan(self, kernel: Kernel) -> None:
        self._plans = [self._plans[0].renewed(kernel), *self._plans[1:]]

    def residual(self, values: Array, min_jitter: float) -> Array:
        """(n,): the score of each of the first target's observations."""
        try:
            marginals = self._solve(values, self._plans)[0].marginals[0]
        except ConvergenceError:
            return np.zeros(len(self._plans[0].X))
        return marginals.errors / marginals.error_variances

    def function(self, min_jitter: float, restricted: bool) -> core.LikelihoodFunction:
        """Sites have variances, so need no least jitter; and a trend is always integrated out."""
        plans = self._plans

        def evaluate(values: Array) -> Evaluation:
            points = self._solve(values, plans)

            def derivatives(_: Array) -> tuple[Array, Array | None]:
                known = [own for point in points if (own := information_at(point)) is not None]
                gradient = np.sum(list(map(gradient_at, points)), axis=0)
                return gradient, np.sum(known, axis=0) if known else None

            each = [point.log_evidence() for point in points]
            self._best = max(self._best or each, each, key=sum)
            return Evaluation(sum(each), derivatives)

        return core.LikelihoodFunction(Trials(evaluate))

    def _solve(self, values: Array, plans: list[Plan]) -> list[FixedPoint]:
        model = self._model.with_values(values.copy())
        x, starts = np.log(values, out=values.copy(), where=values > 0), None
        if self._solved:
            distances = np.square([known for known, _ in self._solved] - x).sum(axis=1)
            starts = self._solved[int(distances.argmin())][1]
        each = zip(self._problems, starts or repeat(None), self._best or repeat(None), strict=False)
        points = [
            problem.solve(model, plans, start)
            if self._is_precise
            else problem.solve(model, plans, start, _TOLERANCE, _MOST_SWEEPS, rival)
            for problem, start, rival in each
        ]
        self._solved.append((x, [point.update.sites for point in points]))
        return points
