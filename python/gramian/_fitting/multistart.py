"""The global search: successive halving over growing subsets, with a neighbourhood search on each.

The first is Jamieson and Talwalkar's, and the second Mladenović and Hansen's.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from .._inference.observations import Observations
from .._inference.planner import Planner
from .._isa import core
from .._kernels.data_scales import DataScales
from .._solvers import Connection, Dense, Solver, default_for
from .._types import EPS, Array, Indices
from . import subsets
from .evidence import SearchedEvidence
from .moves import Moves
from .optimizer import Optimizer, Optimum, Start
from .progress import Progress
from .space import MIN_JITTERS, SearchSpace
from .starts import Starts
from .targets import Targets

# Found by benchmarks/tuning/search.py. Differences of the objective are in nats.
_FEW_POINTS = 160  # on which many starts cost little
_FIRST_SHARE = 0.5  # searches from the grid, for each that a round of moves can afford
_DRAWN = 4  # random starts for each search from one
_SURVIVORS = 3  # the optima that are scored again on the next subset
_SCREENED = 3  # moves for each search that can be afforded
_ROUNDS = 6  # of moves on one subset, at most
_RUNNERS_UP, _NEAR_TIE = 2, 4.0  # that are also moved from, where the data are few
_GAIN = 1.0  # on a subset, a smaller one says nothing
_TABU = -2.0, 0.1  # a move that changes the objective by so little gives the same model again
_CLOSE = 0.1  # for each point: a start further below the best is not worth a costly search
_SAME_BASIN = 2.0
_ROUGH_TOLERANCE = 0.02
_PROXIMAL_PRECISION = 1 / 2.0**2  # about its start, for a search on a subset
_WEAK_CURVATURE = 30.0
_SWEEPS = 4  # the factors that one evaluation takes, where it iterates sites
_FACTORS_IN_A_FIT = 50  # on all the data, roughly, with each gradient counted as two more

_PLANS = 3  # at most, for a solver whose choices depend on the kernel
_SAME_PLAN = 0.2  # the change in a logarithm that does not call for a new one
_UNSHRUNK = 2.0  # a variance that has not shrunk, in that of y
_TIE = 1e-4

# On the smallest subset the dense solver is as fast as any, and knows curvatures.
_FIRST_SOLVER = Dense()


class Multistart:
    """The state of one fit."""

    #: A gain on all the data that is not worth a further step.
    tolerance = 0.0

    def __init__(
        self,
        targets: Targets,
        space: SearchSpace,
        scales: DataScales,
        restricted: bool,
        progress: Progress,
        client: Connection | None,
        is_precise: bool = False,
    ) -> None:
        self._is_precise = is_precise
        self.solver, self.restricted, self.progress = (
            space.model.chosen_solver,
            restricted,
            progress,
        )
        if space.model.solver is None and not is_precise:
            sweeps = 1 if space.model.likelihood.is_gaussian else _SWEEPS
            self.solver = default_for(_FACTORS_IN_A_FIT * sweeps)
        self.targets, self.space, self.scales, self.client = targets, space, scales, client
        self.starts = Starts(space)
        #: The summands that could take each other's roles, as one with only an amplitude cannot.
        free = [sum(p.is_free for p in part.hyperparameters()) for part in space.kernel.summands]
        self._summands = max(sum(count > 1 for count in free), 1)
        self.moves = Moves(space, self.starts)
        self.n = len(targets.data.X)
        least = max(_FEW_POINTS, 4 * targets.coefficients, 6 * len(space.low))
        self.sizes = subsets.sizes(targets.data.X, least, bool(space.is_variance.all()))
        self._subsets = {self.n: targets.data}
        self._evidences: dict[tuple[type, int], SearchedEvidence] = {}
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
        if space.informative and not restarts:
            x = self.starts.derived(0.0)
            x[space.informative.places] = space.informative.centre
            return self.climb(x)
        first, *later = self.sizes
        search = self.optimizer(first, space.given, solver=_FIRST_SOLVER)
        users = search.best([self.starts.users()])[0]
        grid, values = search.best(self.starts.grid())
        count = math.ceil(_FIRST_SHARE * self._searches(first))
        starts = [*users, *grid[_highest(values, count)], *self._scattered(search), *random]
        found = search.maximize([Start(x[None]) for x in starts], self._rough_tolerance(first))
        own = len(starts) - restarts
        # Each restart goes on alone, so that it cannot displace an optimum that would have won.
        optima, others = self._explore(first, _distinct(found[:own])), found[own:]
        for size in later or self.sizes:
            optima = self._promote(size, optima, users)
            optima = self._explore(size, optima) if later else optima
            others = [self._promote(size, [each], users[:0])[0] for each in others]
        return self._lower_floor(_best([optima[0], *others]))

    def climb(self, start: Array | None, rival: float = -math.inf) -> tuple[Optimum, float]:
        """As `run`, by one local search on all the data, by default from the user's values.

        It ends early if it is unlikely to reach the `rival` value.
        """
        x = np.clip(self.space.given if start is None else start, self.space.low, self.space.high)
        if not len(x) or (self.targets.flat and self.space.scalable):
            return self.run(0, np.random.default_rng(0))
        floor = self._lower_floor_for(x)
        optimum = self._maximize(self.n, Start(x[None]), floor, rival)
        # No gradient leads a level with few points from one sign of its correlations to the other.
        for move in self.moves.reflections(optimum.x) if self._searches(self.n) >= 1 else ():
            reflected = self._maximize(self.n, Start(move), floor, max(rival, optimum.value))
            optimum = _best([optimum, reflected])
        return self._lowest_floor(optimum) if floor else self._lower_floor(optimum)

    def grow(self, start: Array, fewer: int) -> tuple[Optimum, float]:
        """The later stages of `run`, from an optimum on so many `fewer` points."""
        if not len(start) or self.targets.flat:
            return self.climb(start)
        optimum = Optimum(np.clip(start, self.space.low, self.space.high), 0, False, np.empty(0))
        sizes = [size for size in self.sizes[:-1] if size > 2 * fewer][-1:]
        floor = self._lower_floor_for(optimum.x)
        for size in (*sizes, self.n):
            optimum = self._maximize(size, Start(optimum.x[None]), floor)
            # Detail that fewer points could not show has passed for noise. It is sought once.
            if size == (sizes or [self.n])[0] and not floor:
                optimum = self._explore(size, [optimum])[0]
        return self._lowest_floor(optimum) if floor else self._lower_floor(optimum)

    def _rough_tolerance(self, size: int) -> float:
        """The gain that is not worth a step, in a search that only ranks optima."""
        return max(_ROUGH_TOLERANCE, self.tolerance * size / self.n)

    def _scattered(self, search: Optimizer) -> list[Array]:
        """The best of some pseudo-random starts, for a sum: no grid covers its parts' roles."""
        if self._summands == 1:
            return []
        rng, count = np.random.default_rng(0), int(self._searches(self.sizes[0]))
        groups = [np.array([self.starts.random(rng) for _ in range(_DRAWN)]) for _ in range(count)]
        return list(search.best(groups)[0]) if groups else []

    def _promote(self, size: int, optima: Sequence[Optimum], users: Array) -> list[Optimum]:
        """Search on more points from the leading optima, ending no lower than at `users`."""
        growth = size / self.sizes[max(self.sizes.index(size) - 1, 0)]
        count = math.ceil(self._searches(size) / 2) if growth > 1 else 1
        rivals = [*(each.x for each in optima[count:_SURVIVORS]), *users]
        starts = [
            Start(np.array([each.x, *([] if k else rivals)]), _extrapolated(each.curvature, growth))
            for k, each in enumerate(optima[: min(count, _SURVIVORS)])
        ]
        return _distinct([self._maximize(size, start) for start in starts])

    def _explore(self, size: int, optima: list[Optimum]) -> list[Optimum]:
        """Add the optima that are one move from the best, or from one that nearly ties with it."""
        is_whole, is_first = size == self.n, size == self.sizes[0]
        scales = self.scales if is_whole else DataScales(self._subset(size).X)
        least_gain = max(self._rough_tolerance(size), 0 if is_whole else _GAIN)
        explored: list[Optimum] = []
        for _ in range(_ROUNDS):
            best = optima[0]
            near = [
                each
                for each in optima[: _RUNNERS_UP + 1 if is_whole and is_first else 1]
                if each.value > best.value - _NEAR_TIE
                and all(abs(each.value - other.value) > least_gain for other in explored)
            ]
            if not near:
                break
            explored.append(near[0])
            found = self._neighbours(size, near[0], scales)
            found = [each for each in found if not 0 < each.value - best.value < least_gain]
            optima = _distinct([*optima, *found])
            if optima[0] is not best and is_whole and not is_first:
                optima[0] = self._maximize(size, Start(optima[0].x[None], optima[0].curvature))
        return optima

    def _neighbours(self, size: int, best: Optimum, scales: DataScales) -> list[Optimum]:
        """Screen the moves from an optimum, and search from the most promising."""
        space, is_first, searches = self.space, size == self.sizes[0], self._searches(size)
        solver = _FIRST_SOLVER if is_first else self.solver
        if (type(solver), size) not in self._evidences:  # `grow` has used only the model's solver
            self.optimizer(size, best.x, solver=solver)
        evidence = self._evidences[type(solver), size]
        values = space.values_at(best.x)
        residual = cache(lambda: self.targets.signal_of(evidence.residuals(values, space.floor)))
        count = max(int(_SCREENED * searches), 1)
        exhaustive = is_first and searches >= 1
        if not (moves := self.moves.around(best.x, scales, residual, count, exhaustive)):
            return []
        search = self.optimizer(size, best.x, solver=solver)
        starts, values = search.best(moves, (best.value + _TABU[0], best.value + _TABU[1]))
        least = best.value - _CLOSE * size if searches < 1 else -math.inf
        chosen = [starts[k] for k in _highest(values, math.ceil(searches)) if values[k] > least]
        tolerance = self._rough_tolerance(size)
        return search.maximize([Start(x[None]) for x in chosen], tolerance, rival=best.value)

    def _searches(self, size: int) -> float:
        count = subsets.searches(size, self.n, self._summands)
        return count / (1 if self.space.model.likelihood.is_gaussian else _SWEEPS)

    def _lower_floor_for(self, x: Array) -> float | None:
        """The second jitter, if x has so little noise that the search's first one matters."""
        floor = self.space.floor
        matters = floor >= MIN_JITTERS[0] and self._has_less_noise_than(x, 10 * floor)
        return MIN_JITTERS[1] if matters else None

    def _lower_floor(self, optimum: Optimum) -> tuple[Optimum, float]:
        """Go on with less jitter, for as long as it matters. Also gives the last floor."""
        if not (floor := self._lower_floor_for(optimum.x)):
            return optimum, self.space.floor
        x = self.with_jitter_as_noise(optimum.x, MIN_JITTERS[0])
        precise = self._maximize(self.n, Start(x[None], optimum.curvature), floor)
        return self._lowest_floor(precise, optimum.value)

    def _lowest_floor(self, precise: Optimum, before: float | None = None) -> tuple[Optimum, float]:
        """The same from an optimum under the second jitter, with any value under the first."""
        # On exact data the likelihood rises as the jitter falls, and the jitter falls with the
        # amplitude. So an amplitude may have shrunk for no other reason, leaving narrow intervals.
        x = precise.x
        is_exact = self._has_less_noise_than(x, self.n * MIN_JITTERS[1])
        if not is_exact or self._variance(x) > _UNSHRUNK or self.solver.adapts:
            return precise, MIN_JITTERS[1]
        if precise.value <= 1 + (self.optimizer(self.n, x).value(x) if before is None else before):
            return precise, MIN_JITTERS[1]
        self.space = self.space.with_least_noise()
        start = Start(x[None], precise.curvature)
        return self._maximize(self.n, start, MIN_JITTERS[2]), MIN_JITTERS[2]

    def _has_less_noise_than(self, x: Array, share: float) -> bool:
        """Whether some point's noise is less than this share of the kernel's variance, or y's."""
        noise = self.space.noise_at(x) + self.targets.data.y_var.min()
        return bool(noise < share * max(self._variance(x), 1))

    def _subset(self, size: int) -> Observations:
        if size not in self._subsets:
            self._subsets[size] = self.targets.subset(self.scales, size)
        return self._subsets[size]

    def optimizer(
        self, size: int, x: Array, floor: float | None = None, solver: Solver | None = None
    ) -> Optimizer:
        """The objective on a subset, by default with the model's own solver, for kernels near x."""
        space, floor, solver = self.space, floor or self.space.floor, solver or self.solver
        if (key := (type(solver), size, floor)) in self._optimizers:
            return self._optimizers[key]
        values = space.values_at(x) if solver.adapts else None
        if (evidence := self._evidences.get(key[:2])) is None:
            evidence = self._evidence(size, solver, values)
            self._evidences[key[:2]] = evidence
        elif values is not None:
            evidence.renew_plans(values)
        # A few points may see no use in a part of the model that all of them do.
        proximal_precision = _PROXIMAL_PRECISION if size < self.n else 0.0
        objective = core.Objective(
            space.compiled(),
            evidence.function(floor, self.restricted),
            space.log_prior if space.has_priors else None,
            self.targets.profiles_scales,
            proximal_precision,
            partial(self.progress.count, size),
        )
        found = Optimizer(objective, space.low, space.high, proximal_precision)
        if not solver.adapts:
            self._optimizers[key] = found
        return found

    def _evidence(self, size: int, solver: Solver, values: Array | None) -> SearchedEvidence:
        data = self.targets.for_inference(self._subset(size))
        planner = Planner(
            self.client if size == self.n and solver.distributes else None, None, solver
        )
        whole = self._evidences.get((type(solver), self.n))
        return SearchedEvidence(self.space, data, planner, values, whole, self._is_precise)

    def _maximize(
        self, size: int, start: Start, floor: float | None = None, rival: float = -math.inf
    ) -> Optimum:
        """One search, planning again for as long as the kernel moves."""
        space, whole, floor = self.space, size == self.n, floor or self.space.floor
        converges = whole and not self.tolerance
        tolerance = _tolerance(size, floor) if converges else self._rough_tolerance(size)
        replans = converges and self.solver.adapts
        for _ in range(_PLANS):
            planned = start.candidates[0]
            search = self.optimizer(size, planned, floor)
            [optimum] = search.maximize([start], tolerance, converges, rival)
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
        for i in self.space.noise_indices:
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
    if growth == 1:
        return curvature
    values, vectors = np.linalg.eigh(curvature)
    values = np.maximum(values, 0)
    values *= growth ** (values / (values + _WEAK_CURVATURE))
    return np.asarray((vectors * values) @ vectors.T)


def _highest(values: Array, count: int) -> Indices:
    return (-values).argsort(kind="stable")[:count]


def _best(optima: Sequence[Optimum]) -> Optimum:
    """The highest, or the first that ties with it."""
    top = max(optimum.value for optimum in optima)
    return next(optimum for optimum in optima if optimum.value >= top - _TIE)


def _separation(a: Optimum, b: Optimum) -> float:
    """The fall from one to the other, by the mean of their quadratic models."""
    step = a.x - b.x
    return float((step[:, None] * (a.curvature + b.curvature) * step).sum()) / 4


def _distinct(optima: Sequence[Optimum]) -> list[Optimum]:
    """One for each basin, from the best down."""
    kept = [_best(optima)]
    for optimum in sorted(optima, key=lambda each: -each.value):
        if all(_separation(optimum, other) > _SAME_BASIN for other in kept):
            kept.append(optimum)
    return kept
