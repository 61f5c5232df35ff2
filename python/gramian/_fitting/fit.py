"""A whole fit: many starts on a few points, and then the best of them on more and more."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _checks
from .._models.observations import Observations
from .._models.posterior import Posterior
from .._models.regression import Design, Regression
from .._parameters import LARGEST, SMALLEST
from .._solvers import Dense, Solver
from .._solvers.blocks import Connection
from .._types import EPS, Array, Seed
from . import penalties, subsets
from .columns import Columns
from .likelihood import Likelihood, own_scales
from .progress import Progress
from .report import FitReport
from .search import Point, Search, Summit
from .space import FLOORS, Space
from .targets import Targets

if TYPE_CHECKING:
    from .._models.prior import GP

_FEW_POINTS = 160  # on which many starts cost little
_ROUGHNESS = 0.0, 0.25, 0.5, 0.75, 1.0
_NOISES = 0.2, 1e-3
_CLIMBS = 3  # from derived starts
_ROUGH_TOLERANCE = 0.02
_TETHER = 1 / 2.0**2  # the precision of the pull towards its start, on a subset
_PLANS = 3
_TIE = 1e-4


def fit_model(
    model: GP,
    data: Observations,
    objective: str,
    restarts: int,
    rng: Seed,
    progress: bool | None,
    client: Any,
    length_deviation: float = math.inf,
) -> Posterior:
    """`GP.fit`. The log of each length has a normal prior of this deviation about its value."""
    if objective not in ("ml", "reml"):
        raise ValueError(f"objective must be 'ml' or 'reml', not {objective!r}")
    restarts = _checks.integer(restarts, "restarts")
    rng = np.random.default_rng(rng)
    with closing(Progress(progress)) as counter, model._solver._connect(client) as lent:
        if len(data.X) == 0:
            return Posterior(model, model._regress(data), None, FitReport(True, objective, 0, 0))
        with np.errstate(all="ignore"):
            fit = _Fit(model, data, objective, counter, lent, length_deviation)
            best, report = fit.run([fit.space.random(rng) for _ in range(restarts)])
        return Posterior(best, best._regress(data, client=lent), None, report)


class _Fit:
    """The state of one fit."""

    def __init__(
        self,
        model: GP,
        data: Observations,
        objective: str,
        progress: Progress,
        client: Connection | None,
        length_deviation: float,
    ) -> None:
        self.model, self.objective, self.progress, self.client = model, objective, progress, client
        self.mean = "constant" if model.mean is None else model.mean
        self.targets = Targets(self.mean, data)
        self.columns = Columns(data.X)
        self.space = space = Space(model, self.targets, self.columns)
        self.priors = penalties.users_priors(space)
        if math.isfinite(length_deviation):
            self.priors.append(
                penalties.normal(space.given, ~space.is_variance / length_deviation**2)
            )
        self.n = len(data.X)
        least = max(_FEW_POINTS, 4 * self.targets.coefficients, 6 * len(space.free))
        self.sizes = subsets.sizes(self.n, least)
        self._designs = {self.n: Design(self.targets.mean, self.targets.data, None, client)}
        self._fixed: dict[tuple[int, Solver], Any] = {}
        if not model._solver._adapts:
            self._likelihood(self.n, space.given)  # refuses at once what is too large

    def run(self, restarts: Sequence[Array]) -> tuple[GP, FitReport]:
        """The best prior, and how it was found."""
        space = self.space
        if not len(space.free) or (self.targets.flat and space.scalable):
            x = np.where(space.is_variance, space.derived(0.0, 1e-6), space.given)
            x = np.clip(x, space.low, space.high)
            return self._result(Summit(x, 0.0, True, np.eye(len(x))), FLOORS[0])
        summits = [self._grow(self._explore())]
        summits += [self._grow([self._first_climb(x)]) for x in restarts]
        summit, floor = _best(summits), FLOORS[0]
        if self._known_noise(summit.x) < 10 * floor * self._variance(summit.x):
            summit = self._climb(self.n, [self._absorbed(summit.x, floor)], summit, FLOORS[1])
            floor = FLOORS[1]
        return self._result(summit, floor)

    def _likelihood(
        self,
        size: int,
        x: Array,
        floor: float = FLOORS[0],
        solver: Solver | None = None,
        tether: Array | None = None,
    ) -> Likelihood:
        """The objective on a subset, planned for kernels near the one at x."""
        space, solver = self.space, solver or self.model._solver
        if size not in self._designs:
            data = subsets.subset(self.targets.data, self.columns, size)
            self._designs[size] = Design(self.targets.mean, data)
        design = self._designs[size]
        if solver._adapts or (size, solver) not in self._fixed:
            self._fixed[size, solver] = solver._plan(space.at(x)[0], design.problem)
        priors = [*self.priors]
        if tether is not None and size < self.n:
            # A few points may see no use in a part of the model that all of them do.
            priors.append(penalties.normal(tether, np.full(len(x), _TETHER)))
        return Likelihood(
            space,
            design,
            self._fixed[size, solver],
            floor,
            self.objective == "reml",
            self.targets.separate,
            priors,
            self.progress.count,
        )

    def _search(self, likelihood: Likelihood, rough: bool) -> Search:
        n = len(likelihood.design.problem.X)
        fine = max(min(1e-4, 1e-13 * n**3), 1e-7, 1e-8 * n)
        if likelihood.floor < FLOORS[0]:
            fine = max(fine, math.sqrt(n) * EPS / likelihood.floor)
        tolerance = max(fine, _ROUGH_TOLERANCE) if rough else fine
        return Search(likelihood, self.space.low, self.space.high, tolerance)

    def _first_search(self, tether: Array | None = None) -> Search:
        likelihood = self._likelihood(
            self.sizes[0], self.space.given, solver=Dense(), tether=tether
        )
        return self._search(likelihood, True)

    def _first_climb(self, x: Array) -> Summit:
        x = self._first_search().at(x).x
        search = self._first_search(x)
        return search.climb(search.at(x))

    def _explore(self) -> list[Summit]:
        """Climb from the user's values, and from the most promising of the derived starts."""
        space, search = self.space, self._first_search()

        def best(starts: Iterable[Array]) -> tuple[float, Array]:
            return max(((p.value, p.x) for p in map(search.at, starts)), key=lambda pair: pair[0])

        peaks = max(len(each.peaks) for each in space.ranges)
        noises = _NOISES[: 1 + space.noise_is_free]
        derived = [
            best(space.derived(roughness, noise, peak) for noise in noises)
            for roughness in _ROUGHNESS
            for peak in (None, *range(peaks))
        ]
        derived.sort(key=lambda pair: -pair[0])
        starts = [x for _, x in derived[:_CLIMBS]]
        users = best(space.users_starts())[1]
        return [self._first_climb(x) for x in (users, *starts)]

    def _grow(self, summits: Sequence[Summit]) -> Summit:
        """Carry summits of the smallest subset to the whole of the data."""
        summit = _best(summits)
        starts = [summit.x, *(each.x for each in _distinct(summits) if each is not summit)]
        if len(self.sizes) == 1:
            return self._climb(self.n, [summit.x], summit)
        for before, size in zip(self.sizes, self.sizes[1:], strict=False):
            summit = summit._replace(curvature=summit.curvature * (size / before))
            summit = self._climb(size, starts, summit)
            starts = [summit.x]
        return summit

    def _climb(
        self, size: int, starts: Sequence[Array], summit: Summit, floor: float = FLOORS[0]
    ) -> Summit:
        """Climb from the best of the starts, planning again for as long as the kernel moves."""
        for _ in range(_PLANS if self.model._solver._adapts and size == self.n else 1):
            planned = starts[0]
            search = self._search(
                self._likelihood(size, planned, floor, tether=planned), size < self.n
            )
            summit = search.climb(_highest(search, starts), summit.curvature)
            starts = [summit.x]
            if np.abs(summit.x - planned)[~self.space.is_variance].max(initial=0) < 0.2:
                break
        return summit

    def _variance(self, x: Array) -> float:
        """The kernel's, on average over some of the points."""
        X = (
            self._designs[self.sizes[0]].problem.X
            if self.sizes[0] in self._designs
            else self.columns.X
        )
        return float(self.space.at(x)[0]._compiled(X.shape[1]).diagonal(X).mean())

    def _known_noise(self, x: Array) -> float:
        return self.space.at(x)[1] + float(self.targets.data.y_var.min())

    def _absorbed(self, x: Array, floor: float) -> Array:
        """x with a free noise that includes what the jitter added to it."""
        x = x.copy()
        if self.space.noise_is_free:
            noise = math.exp(x[-1]) + floor * self._variance(x)
            x[-1] = min(math.log(noise), self.space.high[-1])
        return x

    def _result(self, summit: Summit, floor: float) -> tuple[GP, FitReport]:
        space, targets, x = self.space, self.targets, summit.x
        scales = None
        if targets.separate:
            logs = targets.relative.copy()
            regression: Regression = self._likelihood(self.n, x, floor).regress(x)
            logs[targets.searched] += np.log(own_scales(regression, True))
            scales = np.clip(np.exp(logs), SMALLEST, LARGEST)
        model = type(self.model)(
            space.kernel, space.noise, self.mean, self.model.solver, scales=scales
        )
        model = model._with_free(space.values(self._absorbed(x, floor)))
        names = np.array(list(model.parameters), object)
        degrees = self.n - (self.objective == "reml") * targets.coefficients
        return model, FitReport(
            summit.converged,
            self.objective,
            summit.value - degrees * targets.searched.sum() * targets.unit / 2,
            self.progress.evaluations,
            tuple(names[x < space.low + 1e-6]),
            tuple(names[x > space.high - 1e-6]),
            tuple(name for name, each in zip(names, space.ranges, strict=True) if each.mixed),
        )


def _highest(search: Search, starts: Sequence[Array]) -> Point:
    return max(map(search.at, starts), key=lambda point: point.value)


def _best(summits: Sequence[Summit]) -> Summit:
    """The highest, or the first that ties with it."""
    top = max(summit.value for summit in summits)
    return next(summit for summit in summits if summit.value >= top - _TIE)


def _distinct(summits: Sequence[Summit]) -> list[Summit]:
    kept: list[Summit] = []
    for summit in sorted(summits, key=lambda each: -each.value):
        if all(np.abs(summit.x - other.x).max() > 0.5 for other in kept):
            kept.append(summit)
    return kept
