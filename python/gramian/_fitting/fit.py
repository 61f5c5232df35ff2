"""A whole fit: many starts on a few points, and then the best of them on more and more."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _inputs
from .._inference.gaussian import Design, Regression
from .._inference.observations import Observations
from .._isa import core
from .._models.posterior import Posterior
from .._parameters import LARGEST, SMALLEST, Param, is_free, value_of
from .._solvers import Dense, Solver
from .._solvers.distributed import Connection
from .._types import EPS, Array, Seed
from . import subsets
from .columns import Columns
from .likelihood import source
from .penalties import users_priors
from .progress import Progress
from .report import FitReport
from .search import Route, Search, Summit
from .space import FLOORS, Space
from .targets import Targets

if TYPE_CHECKING:
    from .._models.gp import GP

_FEW_POINTS = 160  # on which many starts cost little
_NOISES = np.array([0.2, 1e-3])
_ROUGHNESS = np.outer([0.0, 0.25, 0.5, 0.75, 1.0], [1, 1])  # with a column for each noise
_CLIMBS = 3  # from derived starts
_ROUGH_TOLERANCE = 0.02
_TETHER = 1 / 2.0**2  # the precision of the pull towards its start, on a subset
_PLANS = 3  # at most, for a solver whose choices depend on the kernel
_SAME_PLAN = 0.2  # the change in a logarithm that does not call for a new one
_WEAK_CURVATURE = 30.0
_CLOSE = 0.2  # in log likelihood a point: a start this far below a summit may still pass it
_AFFORDABLE = 2500  # points on which to spend a second climb on a mere suspicion
_AMPLE = 2.0  # a variance that has not shrunk, in that of y
_TIE = 1e-4


def fit_model(
    model: GP,
    data: Observations,
    objective: str,
    restarts: int,
    rng: Seed,
    progress: bool | None,
    client: Any,
    columns: Columns | None = None,
    length_deviation: float = math.inf,
) -> Posterior:
    """`GP.fit`. The log of each length has a normal prior of this deviation about its value."""
    if objective not in ("ml", "reml"):
        raise ValueError(f"objective must be 'ml' or 'reml', not {objective!r}")
    restarts = _inputs.integer(restarts, "restarts")
    rng = np.random.default_rng(rng)
    with closing(Progress(progress)) as counter, model._solver._connect(client) as lent:
        if len(data.X) == 0:
            return Posterior(model, model._regress(data), None, FitReport(True, objective, 0, 0))
        with np.errstate(all="ignore"):
            columns = columns or Columns(data.X)
            fit = _Fit(model, data, columns, objective, counter, lent, length_deviation)
            best, report = fit.run([fit.space.random(rng) for _ in range(restarts)])
        return Posterior(*_resolved(best, data, lent), None, report)


def _resolved(model: GP, data: Observations, client: Connection | None) -> tuple[GP, Regression]:
    """Conditions the fitted model. A free noise that float64 cannot resolve is raised first."""
    design = model._design(data, client)
    plan = model._solver._plan(model.kernel, design.problem)
    factor, entry = plan(model.kernel, model.noise or 0.0, 0.0), model._entries()[-1]
    if factor.jitter > 0 and is_free(entry):
        noise = float((factor.total_noise() - data.y_var).max())
        noise = min(noise, entry.limits[1]) if isinstance(entry, Param) else noise
        model = model.with_parameters({"noise": noise})
        factor = plan(model.kernel, noise, 0.0)
    return model, model._accept(design, factor)


class _Fit:
    """The state of one fit."""

    def __init__(
        self,
        model: GP,
        data: Observations,
        columns: Columns,
        objective: str,
        progress: Progress,
        client: Connection | None,
        length_deviation: float,
    ) -> None:
        self.model, self.objective, self.progress = model, objective, progress
        self.mean = "constant" if model.mean is None else model.mean
        self.targets = Targets(self.mean, data)
        self.columns = columns
        self.space = space = Space(model, self.targets, self.columns)
        self.priors, self.length_deviation = users_priors(space), length_deviation
        self.n = len(data.X)
        least = max(_FEW_POINTS, 4 * self.targets.coefficients, 6 * len(space.free))
        self.sizes = subsets.sizes(self.n, least)
        self._designs = {self.n: Design(self.targets.mean, self.targets.data, None, client)}
        self._searches: dict[tuple[type, int, float], Search] = {}
        if not model._solver._adapts:
            self._search(self.n, space.given)  # refuses at once what is too large

    def run(self, restarts: Sequence[Array]) -> tuple[GP, FitReport]:
        """The best prior, and how it was found."""
        space = self.space
        if not len(space.free) or (self.targets.flat and space.scalable):
            x = np.where(space.is_variance, space.derived(0.0, 1e-6), space.given)
            x = np.clip(x, space.low, space.high)
            value = self._search(self.n, x).value(x)
            return self._result(Summit(x, value, True, np.eye(len(x))), space.floor)
        # On the smallest subset the dense solver is as fast as any, and knows curvatures.
        search = self._search(self.sizes[0], space.given, solver=Dense())
        users = search.best(space.users_starts()[None])[0][0]
        starts = [users, *self._promising(search, _CLIMBS)]
        own = len(starts)
        if restarts:
            starts.extend(search.best(np.array(restarts)[:, None])[0])
        first = search.climb([Route(x[None]) for x in starts], _ROUGH_TOLERANCE)
        summits = [self._grow(first[:own], [users]), *(self._grow([s], []) for s in first[own:])]
        return self._result(*self._lower_floor(_best(summits)))

    def _lower_floor(self, summit: Summit) -> tuple[Summit, float]:
        """Climb on with less jitter, for as long as it matters. Also gives the last floor."""
        if self.space.floor < FLOORS[0] or not self._is_swamped(summit.x, 10 * FLOORS[0]):
            return summit, self.space.floor
        precise = self._climb(self.n, [self._absorbed(summit.x, FLOORS[0])], summit, FLOORS[1])
        # On exact data the likelihood rises as the jitter falls, and the jitter falls with the
        # amplitude. So an amplitude may have shrunk for no other reason, leaving narrow intervals.
        exact = precise.value > summit.value + 1 and self._is_swamped(precise.x, self.n * FLOORS[1])
        if not exact or self._variance(precise.x) > _AMPLE or self.model._solver._adapts:
            return precise, FLOORS[1]
        self.space = self.space.with_least_noise()
        return self._climb(self.n, [precise.x], precise, FLOORS[2]), FLOORS[2]

    def _is_swamped(self, x: Array, share: float) -> bool:
        """Whether some point's noise is less than this share of the kernel's variance, or y's."""
        noise = self.space.at(x)[-1] + self.targets.data.y_var.min()
        return bool(noise < share * max(self._variance(x), 1))

    def _design(self, size: int) -> Design:
        if size not in self._designs:
            data = subsets.subset(self.targets.data, self.columns, size)
            self._designs[size] = Design(self.targets.mean, data)
        return self._designs[size]

    def _search(
        self, size: int, x: Array, floor: float | None = None, solver: Solver | None = None
    ) -> Search:
        """The objective on a subset, by default with the model's own solver, for kernels near x."""
        space, floor, solver = self.space, floor or self.space.floor, solver or self.model._solver
        key = type(solver), size, floor
        if key in self._searches:
            return self._searches[key]
        kernel = space.kernel._with_values(space.at(x)[:-1]) if solver._adapts else space.kernel
        noise, restricted = value_of(space.noise), self.objective == "reml"
        objective = core.Objective(
            space.compiled(self.length_deviation),
            source(solver, kernel, noise, self._design(size), floor, restricted),
            self.priors,
            self.targets.separate,
            # A few points may see no use in a part of the model that all of them do.
            _TETHER if size < self.n else 0.0,
            partial(self.progress.count, size),
        )
        search = Search(objective, space.low, space.high)
        if not solver._adapts:
            self._searches[key] = search
        return search

    def _promising(self, search: Search, count: int) -> Iterator[Array]:
        """The highest `count` of the starts from the data, for each way to share out roles."""
        space, noises = self.space, 1 + self.space.noise_is_free
        peaks = None, *range(max(len(each.peaks) for each in space.ranges))
        ways = (False, True)[: 1 + space.has_roles], (False, True)[: 1 + space.is_off_centre]
        for way in product(*ways):
            grid = [space.derived(_ROUGHNESS, _NOISES, peak, *way)[:, :noises] for peak in peaks]
            starts, values = search.best(np.concatenate(grid))
            yield from starts[(-values).argsort(kind="stable")[:count]]

    def _grow(self, summits: Sequence[Summit], rivals: Sequence[Array]) -> Summit:
        """Carry summits of the smallest subset to all the data, ending no lower than `rivals`."""
        summits = _distinct(summits)
        for before, size in zip(self.sizes, self.sizes[1:] or self.sizes, strict=False):
            if size > before:
                summits = [
                    each._replace(curvature=_extrapolated(each.curvature, size / before))
                    for each in summits
                ]
            if rivals and subsets.is_cheap(size, self.n):
                summits = self._explore_again(size, summits, rivals)
                continue
            summits = [self._climb(size, [*(each.x for each in summits), *rivals], summits[0])]
            if rivals and size <= max(_AFFORDABLE, self.n // 10):
                summits = self._seek_detail(size, summits[0])
        return summits[0]

    def _explore_again(
        self, size: int, summits: Sequence[Summit], rivals: Sequence[Array]
    ) -> list[Summit]:
        """Climb from several starts once more, since more points may show what fewer did not."""
        search = self._search(size, summits[0].x)
        found = [self._climb(size, [each.x], each) for each in summits[: _CLIMBS - 1]]
        for starts in rivals, *([x] for x in self._promising(search, 1)):
            found.append(self._climb(size, starts, None))
        return _ranked(search, found)

    def _seek_detail(self, size: int, summit: Summit) -> list[Summit]:
        """Climb from a rough start too, if one is close: a few points take detail for noise."""
        search = self._search(size, summit.x)
        [x], [value] = search.best(self.space.derived(_ROUGHNESS[None, -2:, 0]))
        if value < summit.value - _CLOSE * size:
            return [summit]
        found = [summit, self._climb(size, [x], None)]
        if size == self.n and not self.model._solver._adapts:  # so both climbed the same function
            return [_best(found)]
        return _ranked(search, found)

    def _climb(
        self, size: int, starts: Sequence[Array], like: Summit | None, floor: float | None = None
    ) -> Summit:
        """Climb from the best of the starts, planning again for as long as the kernel moves."""
        space, whole, floor = self.space, size == self.n, floor or self.space.floor
        tolerance = _tolerance(size, floor) if whole else _ROUGH_TOLERANCE
        route = Route(np.array(starts), like.curvature if like else None)
        replans = whole and self.model._solver._adapts
        for _ in range(_PLANS):
            planned = route.starts[0]
            [summit] = self._search(size, planned, floor).climb([route], tolerance, whole)
            if not replans or (np.abs(summit.x - planned)[~space.is_variance] < _SAME_PLAN).all():
                break
            route = Route(summit.x[None], summit.curvature)
        return summit

    def _variance(self, x: Array) -> float:
        """The kernel's, on average over some of the points."""
        X = self._design(self.sizes[0]).problem.X
        kernel = self.space.kernel._compiled(X.shape[1]).with_parameters(self.space.at(x)[:-1])
        return float(kernel.diagonal(X).sum()) / len(X)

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
            logs[targets.searched] += np.log(self._search(self.n, x, floor).objective.scales(x))
            scales = np.clip(np.exp(logs), SMALLEST, LARGEST).tolist()
        model = type(self.model)(
            space.kernel, space.noise, self.mean, self.model.solver, scales=scales
        )
        model = model._with_free(space.values(self._absorbed(x, floor)))
        names = np.array(list(model.parameters), object)
        degrees = self.n - (self.objective == "reml") * targets.coefficients
        lower, upper = space.on_bounds(x)
        return model, FitReport(
            summit.converged,
            self.objective,
            summit.value - degrees * targets.searched.sum() * targets.unit / 2,
            self.progress.evaluations,
            tuple(names[lower]),
            tuple(names[upper]),
            tuple(name for name, each in zip(names, space.ranges, strict=True) if each.mixed),
        )


def _tolerance(n: int, floor: float) -> float:
    """The gain that is not worth an evaluation on n points, or that rounding would hide."""
    rounding = math.sqrt(n) * EPS / FLOORS[1] if floor < FLOORS[0] else 1e-8 * n
    return max(min(1e-4, 1e-13 * n**3), 1e-7, rounding)


def _extrapolated(curvature: Array, growth: float) -> Array:
    """The curvature for `growth` times as many points.

    Weak directions stay weak, such as the ridge between an amplitude and a length. To take them for
    stronger than they are would end a search too soon.
    """
    values, vectors = np.linalg.eigh(curvature)
    values = np.maximum(values, 0)
    values *= growth ** (values / (values + _WEAK_CURVATURE))
    return np.asarray((vectors * values) @ vectors.T)


def _ranked(search: Search, summits: Sequence[Summit]) -> list[Summit]:
    return _distinct([each._replace(value=search.value(each.x)) for each in summits])


def _best(summits: Sequence[Summit]) -> Summit:
    """The highest, or the first that ties with it."""
    top = max(summit.value for summit in summits)
    return next(summit for summit in summits if summit.value >= top - _TIE)


def _distinct(summits: Sequence[Summit]) -> list[Summit]:
    """One for each place, from the best down."""
    kept = [_best(summits)]
    for summit in sorted(summits, key=lambda each: -each.value):
        if all(np.abs(summit.x - other.x).max() > 0.5 for other in kept):
            kept.append(summit)
    return kept
