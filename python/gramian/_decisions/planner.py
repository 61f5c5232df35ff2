"""Chooses the next points from the runs so far.

Turns alternate between a model of all the runs and a model of those nearest to the best run. The
first finds basins. The second has its own scales, so it can follow one down through detail that a
stationary model of the whole space takes for noise.

A turn explores instead, with wider variances, where staying near the best run would teach little:
after a failed run, where the local model sees noise, or when the step would be tiny. Where the
space has choices, a turn with a small step first follows a rival choice down to its own minimum.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._blas_threads import one_blas_thread
from .._types import Array
from . import pareto, warps
from .acquisition import Acquisition
from .search import Region, best_point, spread_point
from .space import Space
from .surrogate import Surrogate, WarmStart, fit_surrogate, representative

#: The warm start of each model, by whether it is local, its kind of output, and its column.
Memory: TypeAlias = dict[tuple[bool, str, int], WarmStart]

_WARPS = {"aim": warps.FOR_AIMS, "constraint": warps.FOR_CONSTRAINTS, "failure": warps.NONE}
#: A model is conditioned on at most so many runs.
_MOST_RUNS = 1500
#: A local model has so many runs for each input, and searches this share of their extent.
_LOCAL_RUNS, _LOCAL_REACH = 6, 0.5
#: A turn's boldness multiplies the aims' variances.
_GREEDY, _EXPLORING = 0.3, 3.0
#: Whether each turn of a cycle is local, and its boldness.
_CYCLE = ((False, _GREEDY), (True, 1.0), (False, _GREEDY), (True, 1.0))
#: After a step under the first, a minimum is known well enough for other choices to be tried.
#: A step under the second only polishes digits, which one turn of a cycle may still do.
_SETTLED_STEP, _SHORT_STEP, _POLISHING_TURN = 1e-2, 1e-4, 1
_MOST_RIVALS = 6
#: A local model whose noise is this share of its variance has no finer detail to follow.
_NOISY_SHARE = 0.03
#: A repeated worst value is a code for failure, if it is this many ranges above all the others.
_PENALTY_GAP = 100.0
#: The ranks of the runs that are searched near, as often as they are listed.
_FAVOURED_RANKS = np.array([0, 0, 0, 0, 1, 2, 3])
#: Results of unit size that differ by no more than this are equal.
_ROUNDING = 1e-12


class Runs(NamedTuple):
    """What is known. A run has failed if an aim is NaN, or any result is plus infinity."""

    U: Array
    aims: Array
    constraints: Array
    #: Points whose results are still to come.
    pending: Array


class Output(NamedTuple):
    """One column of results, which is NaN where a run gave none."""

    kind: str
    column: int
    y: Array


def propose(
    space: Space,
    runs: Runs,
    count: int,
    rng: np.random.Generator,
    memory: Memory,
    startup: int | None = None,
    may_repeat: bool = False,
) -> Array:
    """The next `count` points, or fewer if the space has no more.

    Until `startup` runs have ended, they come from a space-filling design. The `memory` belongs to
    one space. It is updated, and makes the next call quicker.
    """
    if startup is None:
        startup = min(len(space) + 2, 10)
    may_repeat = may_repeat or _shows_noise(runs)
    planner = _Planner(space, runs, memory, may_repeat) if len(runs.U) >= max(startup, 2) else None
    pending = runs.pending
    with one_blas_thread(), np.errstate(under="ignore"):
        for _ in range(count):
            point = planner.next_point(pending, rng) if planner else None
            if point is None:
                point = spread_point(space, np.concatenate([runs.U, pending]), rng)
            if point is None and may_repeat:
                point = space.snapped(rng.random((1, len(space))), exactly=True)[0]
            if point is None:
                break
            pending = np.vstack([pending, point])
    return pending[len(runs.pending) :]


def _shows_noise(runs: Runs) -> bool:
    """Whether the function has given two different results at one point."""
    results = np.hstack([runs.U, runs.aims])[np.isfinite(runs.aims).all(axis=1)]
    points = {row.tobytes() for row in results[:, : runs.U.shape[1]]}
    return len(points) < len(results) and len(points) < len({row.tobytes() for row in results})


class _Models(NamedTuple):
    """The surrogates of the outputs that vary among some rows, and where they are searched."""

    aims: list[Surrogate]
    limits: list[Surrogate]
    region: Region
    #: The feasible runs among the rows, and their aims on the scales of z, without noise.
    feasible: Array
    outcomes: Array


class _Planner:
    """The models of some runs, which are fitted when a turn first needs them."""

    def __init__(self, space: Space, runs: Runs, memory: Memory, may_repeat: bool) -> None:
        self._space, self._U, self._memory, self._may_repeat = space, runs.U, memory, may_repeat
        self._choice_columns = sorted(set(range(len(space))) - set(space.ordered.tolist()))
        self._outputs = [
            Output(kind, column, _cleaned(y, kind == "aim"))
            for kind, table in (("aim", runs.aims), ("constraint", runs.constraints))
            for column, y in enumerate(table.T)
        ]
        has_failed = np.isnan([out.y for out in self._outputs if out.kind == "aim"]).any(axis=0)
        has_failed |= (runs.constraints == np.inf).any(axis=1)
        self._failed_lately = bool(has_failed[-2:].any())
        self._outputs.append(Output("failure", 0, np.where(has_failed, 1.0, -1.0)))
        is_inside = ((runs.U >= -1e-9) & (runs.U <= 1 + 1e-9)).all(axis=1)
        self._is_feasible = ~has_failed & is_inside & (runs.constraints <= 0).all(axis=1)

    def next_point(self, pending: Array, rng: np.random.Generator) -> Array | None:
        """The point for the next turn, or None if the models have nothing to go by."""
        turn = (len(self._U) + len(pending)) % len(_CYCLE)
        is_local, boldness = _CYCLE[turn]
        local = self._local if is_local else None
        if local.aims[0].regression.noise > _NOISY_SHARE if local else self._failed_lately:
            return self._best(self._global, pending, _EXPLORING, rng)
        point = self._best(local, pending, boldness, rng)
        if point is None:
            point = self._best(self._global, pending, boldness, rng)
        if point is None or turn == _POLISHING_TURN:
            return point
        taken = np.concatenate([self._U, pending])
        if self._choice_columns and not self._descends(self._global, point, taken, boldness):
            for models in islice(self._rival_choices(), _MOST_RIVALS):
                rival = self._best(models, pending, _GREEDY, rng)
                if rival is not None and self._descends(models, rival, taken, _GREEDY):
                    return rival
        if _step(point, taken) < _SHORT_STEP and not self._may_repeat:
            return self._best(self._global, pending, _EXPLORING, rng)
        return point

    @staticmethod
    def _descends(models: _Models, point: Array, taken: Array, boldness: float) -> bool:
        """Whether a point is a real step, and if it is a greedy one is expected to be the best."""
        is_best = (_outcomes(models.aims, point[None]) < models.outcomes).all()
        return _step(point, taken) >= _SETTLED_STEP and bool(is_best or boldness > _GREEDY)

    def _rival_choices(self) -> Iterator[_Models]:
        """The global models, confined to one choice that the best run did not make, best first.

        A choice may suit other values of the other inputs. Measured against its own best run, it is
        followed down to its minimum, where against the best of all it would promise nothing.
        """
        models, columns = self._global, self._choice_columns
        if len(models.aims) != 1:
            return
        ranked = models.feasible[np.argsort(models.outcomes[:, 0])]
        choices = dict.fromkeys((j, run[j]) for run in ranked for j in columns)
        for j, position in list(choices)[len(columns) :]:
            low, high = models.region.low.copy(), models.region.high.copy()
            low[j] = high[j] = position
            rows = models.feasible[:, j] == position
            feasible, outcomes = models.feasible[rows], models.outcomes[rows]
            yield models._replace(region=Region(low, high), feasible=feasible, outcomes=outcomes)

    @cached_property
    def _global(self) -> _Models:
        whole = Region(np.zeros(len(self._space)), np.ones(len(self._space)))
        rows = np.arange(len(self._U))[representative(self._outputs[0].y, _MOST_RUNS)]
        return self._fit(rows, whole, None)

    @cached_property
    def _local(self) -> _Models | None:
        """The models about the best run, if there is one and some runs lie further off."""
        space, models = self._space, self._global
        count = min(_LOCAL_RUNS * len(space), _MOST_RUNS)
        if len(models.aims) != 1 or not len(models.feasible) or len(self._U) <= count:
            return None
        centre, scaled = models.feasible[models.outcomes.argmin()], models.aims[0].scaled
        distances = np.square(scaled(self._U) - scaled(centre[None])).sum(axis=1)
        rows = np.argsort(distances, kind="stable")[:count]
        reach = _LOCAL_REACH * np.abs(self._U[rows] - centre).max(axis=0) + 1.5 / space.sizes
        reach[space.is_choice] = 1
        local = self._fit(
            rows, Region((centre - reach).clip(0), (centre + reach).clip(0, 1)), centre
        )
        return local if local.aims and len(local.feasible) else None

    def _fit(self, rows: Any, region: Region, centre: Array | None) -> _Models:
        U, is_feasible = self._U[rows], self._is_feasible[rows]
        aims: list[Surrogate] = []
        limits: list[Surrogate] = []
        for kind, column, results in self._outputs:
            y = results[rows]
            known = ~np.isnan(y)
            if not known.any() or y[known].min() == y[known].max():
                continue
            warm = self._memory.setdefault((centre is not None, kind, column), WarmStart())
            surrogate = fit_surrogate(self._space, U[known], y[known], _WARPS[kind], warm, centre)
            (aims if kind == "aim" else limits).append(surrogate.expecting(U[~known]))
        return _Models(aims, limits, region, U[is_feasible], _outcomes(aims, U[is_feasible]))

    def _best(
        self, models: _Models | None, pending: Array, boldness: float, rng: np.random.Generator
    ) -> Array | None:
        """Maximise the acquisition, as if each pending point had given its expected result."""
        if models is None:
            return None
        aims, limits, region, feasible, outcomes = models
        if len(pending) and aims:
            promising = pending[(region.clipped(pending) == pending).all(axis=1)]
            for limit in limits:
                promising = promising[limit.mean(promising) <= limit.warped(np.zeros(1))]
            feasible = np.concatenate([feasible, promising])
            outcomes = np.concatenate([outcomes, _outcomes(aims, promising)])
        if len(feasible) and len(aims) == 1:
            boxes = np.full((1, 1), -np.inf), outcomes.min(keepdims=True)
            anchors = feasible[np.argsort(outcomes[:, 0])[_FAVOURED_RANKS % len(feasible)]]
            # An improvement is relative to the best run, so a repeat of that run promises none.
            aims = [aims[0].knowing(anchors[:1])]
        elif len(feasible) and aims:
            floors = np.array([_floor(aim, rng) for aim in aims])
            outcomes = pareto.snapped_to_floors(outcomes, floors)
            boxes = pareto.undominated_boxes(outcomes, floors)
            anchors = feasible[pareto.front(outcomes)]
        elif limits and not len(feasible):
            aims, boxes, anchors = [], (np.empty((0, 0)), np.empty((0, 0))), self._U
        else:
            return None
        if aims and not len(boxes[0]):  # one run is on every floor
            return None
        aims, limits = ([model.expecting(pending) for model in kind] for kind in (aims, limits))
        taken = np.concatenate([self._U, pending])
        acquisition = Acquisition(aims, boxes, limits, boldness)
        return best_point(acquisition, self._space, region, anchors, taken, rng, self._may_repeat)


def _step(point: Array, taken: Array) -> float:
    """The distance to the nearest run, along the input in which they differ most."""
    return float(np.abs(taken - point).max(axis=1).min())


def _outcomes(aims: Sequence[Surrogate], U: Array) -> Array:
    """(points, aims): the expected z."""
    return np.reshape([aim.mean(U) for aim in aims], (len(aims), len(U))).T


def _floor(aim: Surrogate, rng: np.random.Generator) -> float:
    """The z below which an aim is taken not to fall, or minus infinity.

    A least value that several runs share, such as a cost of zero, is probably a floor, and a smooth
    model would spend runs on trying to pass it. The more runs share it, the less it is doubted.
    """
    y = aim.warped.y
    ties = np.count_nonzero(y <= y.min() + _ROUNDING)
    return float(aim.warped.z.min()) if rng.random() > 1 / ties else -np.inf


def _cleaned(y: Array, is_aim: bool) -> Array:
    """Results of at most unit size, with NaN for failures and a finite value for minus infinity."""
    is_finite = np.isfinite(y)
    y = y / (np.abs(y[is_finite]).max(initial=0) or 1.0)
    values = np.sort(y[is_finite])
    if is_aim and len(values) > 3 and values[-1] == values[-2]:
        others = values[values < values[-1]]
        if len(others) and 0 < _PENALTY_GAP * np.ptp(others) < values[-1] - others[-1]:
            is_finite &= y < values[-1]
    lowest = (
        min(values[0] - (np.ptp(values) or 1.0), 0.0 if not is_aim else np.inf)
        if len(values)
        else -1.0
    )
    return np.where(is_finite, y, np.where(y == -np.inf, lowest, np.nan))
