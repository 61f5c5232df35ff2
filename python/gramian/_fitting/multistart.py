"""Multi-start maximisation: many starts on a few points, then the best on more and more."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from .._inference.model import Model
from .._inference.observations import Observations
from .._isa import core
from .._kernels.data_scales import DataScales
from .._solvers import Connection, Dense, Solver
from .._types import EPS, Array
from . import subsets
from .likelihood import Likelihood
from .optimizer import Optimizer, Optimum, Start
from .progress import Progress
from .space import MIN_JITTERS, SearchSpace
from .starts import Starts
from .targets import Targets

_FEW_POINTS = 160  # on which many starts cost little
_DERIVED_SEARCHES = 3
_ROUGH_TOLERANCE = 0.02
_PROXIMAL_PRECISION = 1 / 2.0**2  # about its start, for a search on a subset
_PLANS = 3  # at most, for a solver whose choices depend on the kernel
_SAME_PLAN = 0.2  # the change in a logarithm that does not call for a new one
_WEAK_CURVATURE = 30.0
_CLOSE = 0.2  # in log likelihood a point: a start this far below an optimum may still pass it
_AFFORDABLE = 2500  # points on which to spend a second search on a mere suspicion
_UNSHRUNK = 2.0  # a variance that has not shrunk, in that of y
_TIE = 1e-4


class Multistart:
    """The state of one fit."""

    def __init__(
        self,
        model: Model,
        targets: Targets,
        space: SearchSpace,
        scales: DataScales,
        restricted: bool,
        progress: Progress,
        client: Connection | None,
    ) -> None:
        self.solver, self.restricted, self.progress = model.chosen_solver, restricted, progress
        self.targets, self.space, self.scales, self.client = targets, space, scales, client
        self.starts = Starts(space)
        self.n = len(targets.data.X)
        least = max(_FEW_POINTS, 4 * targets.coefficients, 6 * len(space.low))
        self.sizes = subsets.sizes(self.n, least)
        self._subsets = {self.n: targets.data}
        self._likelihoods: dict[tuple[type, int], Likelihood] = {}
        self._optimizers: dict[tuple[type, int, float], Optimizer] = {}
        if not self.solver.adapts:
            self.optimizer(self.n, space.given)  # refuses at once what is too large

    def run(self, restarts: int, rng: np.random.Generator) -> tuple[Optimum, float]:
        """The best optimum, and the least jitter under which it was found."""
        space, random = self.space, [self.starts.random(rng) for _ in range(restarts)]
        if not len(space.low) or (self.targets.flat and space.scalable):
            x = np.where(space.is_variance, self.starts.derived(0.0, 1e-6), space.given)
            x = np.clip(x, space.low, space.high)
            return Optimum(x, self.optimizer(self.n, x).value(x), True, np.eye(len(x))), space.floor
        # On the smallest subset the dense solver is as fast as any, and knows curvatures.
        search = self.optimizer(self.sizes[0], space.given, solver=Dense())
        users = search.best(self.starts.users()[None])[0][0]
        starts = [users, *self._promising(search, _DERIVED_SEARCHES)]
        own = len(starts)
        if random:
            starts.extend(search.best(np.array(random)[:, None])[0])
        first = search.maximize([Start(x[None]) for x in starts], _ROUGH_TOLERANCE)
        optima = [self._grow(first[:own], [users]), *(self._grow([s], []) for s in first[own:])]
        return self._lower_floor(_best(optima))

    def _lower_floor(self, optimum: Optimum) -> tuple[Optimum, float]:
        """Go on with less jitter, for as long as it matters. Also gives the last floor."""
        if self.space.floor < MIN_JITTERS[0] or not self._has_less_noise_than(
            optimum.x, 10 * MIN_JITTERS[0]
        ):
            return optimum, self.space.floor
        precise = self._maximize(
            self.n, [self.with_jitter_as_noise(optimum.x, MIN_JITTERS[0])], optimum, MIN_JITTERS[1]
        )
        # On exact data the likelihood rises as the jitter falls, and the jitter falls with the
        # amplitude. So an amplitude may have shrunk for no other reason, leaving narrow intervals.
        exact = precise.value > optimum.value + 1 and self._has_less_noise_than(
            precise.x, self.n * MIN_JITTERS[1]
        )
        if not exact or self._variance(precise.x) > _UNSHRUNK or self.solver.adapts:
            return precise, MIN_JITTERS[1]
        self.space = self.space.with_least_noise()
        return self._maximize(self.n, [precise.x], precise, MIN_JITTERS[2]), MIN_JITTERS[2]

    def _has_less_noise_than(self, x: Array, share: float) -> bool:
        """Whether some point's noise is less than this share of the kernel's variance, or y's."""
        noise = self.space.noise_at(x) + self.targets.data.y_var.min()
        return bool(noise < share * max(self._variance(x), 1))

    def _subset(self, size: int) -> Observations:
        if size not in self._subsets:
            self._subsets[size] = subsets.subset(self.targets.data, self.scales, size)
        return self._subsets[size]

    def optimizer(
        self, size: int, x: Array, floor: float | None = None, solver: Solver | None = None
    ) -> Optimizer:
        """The objective on a subset, by default with the model's own solver, for kernels near x."""
        space, floor, solver = self.space, floor or self.space.floor, solver or self.solver
        if (key := (type(solver), size, floor)) in self._optimizers:
            return self._optimizers[key]
        kernel = space.kernel_at(x) if solver.adapts else space.kernel
        if (likelihood := self._likelihoods.get(key[:2])) is None:
            data, client = (
                self._subset(size),
                self.client if size == self.n and solver.distributes else None,
            )
            plan = solver.plan(kernel, data.X, client)
            whole = self._likelihoods.get((type(solver), self.n))
            likelihood = Likelihood(space, self.targets.mean, data, plan, whole)
            self._likelihoods[key[:2]] = likelihood
        elif solver.adapts:
            likelihood.renew_plan(kernel)
        objective = core.Objective(
            space.compiled(),
            likelihood.function(floor, self.restricted),
            space.log_prior if space.has_priors else None,
            self.targets.profiles_scales,
            # A few points may see no use in a part of the model that all of them do.
            _PROXIMAL_PRECISION if size < self.n else 0.0,
            partial(self.progress.count, size),
        )
        found = Optimizer(objective, space.low, space.high)
        if not solver.adapts:
            self._optimizers[key] = found
        return found

    def _promising(self, search: Optimizer, count: int) -> Iterator[Array]:
        """The highest `count` of the starts from the data, in each of their families."""
        for family in self.starts.families():
            starts, values = search.best(family)
            yield from starts[(-values).argsort(kind="stable")[:count]]

    def _grow(self, optima: Sequence[Optimum], users: Sequence[Array]) -> Optimum:
        """Carry optima of the smallest subset to all the data, ending no lower than `users`."""
        optima = _distinct(optima)
        for before, size in zip(self.sizes, self.sizes[1:] or self.sizes, strict=False):
            if size > before:
                optima = [
                    each._replace(curvature=_extrapolated(each.curvature, size / before))
                    for each in optima
                ]
            if users and subsets.is_cheap(size, self.n):
                optima = self._restart(size, optima, users)
                continue
            optima = [self._maximize(size, [*(each.x for each in optima), *users], optima[0])]
            if users and size <= max(_AFFORDABLE, self.n // 10):
                optima = self._try_rough_start(size, optima[0])
        return optima[0]

    def _restart(
        self, size: int, optima: Sequence[Optimum], users: Sequence[Array]
    ) -> list[Optimum]:
        """Search from several starts once more, since more points may show what fewer did not."""
        search = self.optimizer(size, optima[0].x)
        found = [self._maximize(size, [each.x], each) for each in optima[: _DERIVED_SEARCHES - 1]]
        for starts in users, *([x] for x in self._promising(search, 1)):
            found.append(self._maximize(size, starts, None))
        return _ranked(search, found)

    def _try_rough_start(self, size: int, optimum: Optimum) -> list[Optimum]:
        """Search from a rough start too, if one is close: a few points take detail for noise."""
        search = self.optimizer(size, optimum.x)
        [x], [value] = search.best(self.starts.roughest()[None])
        if value < optimum.value - _CLOSE * size:
            return [optimum]
        found = [optimum, self._maximize(size, [x], None)]
        if size == self.n and not self.solver.adapts:  # so both maximised the same function
            return [_best(found)]
        return _ranked(search, found)

    def _maximize(
        self, size: int, starts: Sequence[Array], like: Optimum | None, floor: float | None = None
    ) -> Optimum:
        """Search from the best of the starts, planning again for as long as the kernel moves."""
        space, whole, floor = self.space, size == self.n, floor or self.space.floor
        tolerance = _tolerance(size, floor) if whole else _ROUGH_TOLERANCE
        start = Start(np.array(starts), like.curvature if like else None)
        replans = whole and self.solver.adapts
        for _ in range(_PLANS):
            planned = start.candidates[0]
            [optimum] = self.optimizer(size, planned, floor).maximize([start], tolerance, whole)
            if not replans or (np.abs(optimum.x - planned)[~space.is_variance] < _SAME_PLAN).all():
                break
            start = Start(optimum.x[None], optimum.curvature)
        return optimum

    def _variance(self, x: Array) -> float:
        """The kernel's, on average over some of the points."""
        X = self._subset(self.sizes[0]).X
        kernel = self.space.kernel_at(x).compiled(X.shape[1])
        return float(kernel.diagonal(X).sum()) / len(X)

    def with_jitter_as_noise(self, x: Array, floor: float) -> Array:
        """x with a free noise that includes what the jitter added to it."""
        x = x.copy()
        if (i := self.space.noise_index) is not None:
            x[i] = min(math.log(math.exp(x[i]) + floor * self._variance(x)), self.space.high[i])
        return x


def _tolerance(n: int, floor: float) -> float:
    """The gain that is not worth an evaluation on n points, or that rounding would hide."""
    rounding = math.sqrt(n) * EPS / MIN_JITTERS[1] if floor < MIN_JITTERS[0] else 1e-8 * n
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


def _ranked(search: Optimizer, optima: Sequence[Optimum]) -> list[Optimum]:
    return _distinct([each._replace(value=search.value(each.x)) for each in optima])


def _best(optima: Sequence[Optimum]) -> Optimum:
    """The highest, or the first that ties with it."""
    top = max(optimum.value for optimum in optima)
    return next(optimum for optimum in optima if optimum.value >= top - _TIE)


def _distinct(optima: Sequence[Optimum]) -> list[Optimum]:
    """One for each place, from the best down."""
    kept = [_best(optima)]
    for optimum in sorted(optima, key=lambda each: -each.value):
        if all(np.abs(optimum.x - other.x).max() > 0.5 for other in kept):
            kept.append(optimum)
    return kept
