"""gramian's Bayesian optimiser as a sampler for Optuna, which needs the ``optuna`` extra."""

from __future__ import annotations

import copy
import math
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _inputs
from ._decisions.dimensions import Choices, Dimension, Grid, Interval
from ._decisions.planner import Memory, Runs, propose
from ._decisions.space import Space, find_conditions
from ._extras import require
from ._types import Array

require("optuna", "optuna")

from optuna.distributions import (  # noqa: E402
    BaseDistribution,
    CategoricalDistribution,
)
from optuna.samplers import BaseSampler  # noqa: E402
from optuna.study import Study, StudyDirection  # noqa: E402
from optuna.trial import FrozenTrial, TrialState  # noqa: E402

__all__ = ["Sampler"]

#: At most so many trials that have yet to show their parameters are allowed for.
_MOST_UNSEEN = 8


class Sampler(BaseSampler):
    """Samples where `gramian.suggest` would, for ``optuna.create_study(sampler=...)``.

    It handles several directions, constraints from ``trial.set_constraint``, and conditional
    parameters. Running trials are allowed for, in any process, and failed ones are avoided. A
    pruned trial counts as its likely final value, and as no better than the median trial.

    Parameters
    ----------
    seed : int, optional
        Workers may share one: each trial's random numbers also depend on its number.
    n_startup_trials : int, optional
        How many trials fill the space before a model is used. By default two more than the number
        of parameters, and at most 10.
    """

    def __init__(self, seed: int | None = None, n_startup_trials: int | None = None) -> None:
        if n_startup_trials is not None:
            n_startup_trials = _inputs.integer(n_startup_trials, "n_startup_trials")
        self._startup = n_startup_trials
        self._seed = _fresh_seed() if seed is None else _inputs.integer(seed, "seed")
        #: The last search space, and the warm starts of its models.
        self._warm: tuple[list[tuple[str, BaseDistribution]], Memory] = [], {}

    def reseed_rng(self) -> None:
        """Take a new seed from the operating system, as Optuna asks of each thread."""
        self._seed = _fresh_seed()

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Return every parameter that any trial has had, with its latest range."""
        seen: dict[str, list[BaseDistribution]] = {}
        for other in study.get_trials(deepcopy=False):
            for name, distribution in other.distributions.items():
                seen.setdefault(name, []).append(distribution)
        current = {name: _current(seen[name]) for name in sorted(seen)}
        return {name: kind for name, kind in current.items() if not kind.single()}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Return values for the parameters that the trial is expected to ask for."""
        if not search_space:
            return {}
        others = [
            other for other in study.get_trials(deepcopy=False) if other.number != trial.number
        ]
        space, runs = _read(others, search_space, study.directions)
        # Trials that began just before this one are choosing the first points of the same batch.
        unseen = sum(
            other.state == TrialState.RUNNING and not other.params
            for other in others
            if 0 < trial.number - other.number <= _MOST_UNSEEN
        )
        known_space, memory = self._warm
        if known_space != list(search_space.items()):
            self._warm = known_space, memory = list(search_space.items()), {}
        rng = np.random.default_rng([self._seed, trial.number])
        U = propose(space, runs, 1 + unseen, rng, memory, self._startup)
        if not len(U):  # a trial needs a point even if all have been tried
            U = propose(space, runs, 1, rng, memory, self._startup, may_repeat=True)
        return {
            name: _value(search_space[name], dimension, position)
            for name, dimension, position, exists in zip(
                search_space, space.dimensions, U[-1], space.exists(U)[-1], strict=True
            )
            if exists
        }

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """Return a value for an unforeseen parameter: central in the first trial, else random."""
        entropy = self._seed, trial.number, zlib.crc32(param_name.encode(errors="replace"))
        position = np.random.default_rng(entropy).random() if trial.number else 0.5
        return _value(param_distribution, _dimension(param_distribution), position)


def _fresh_seed() -> int:
    return int(np.random.default_rng().integers(2**63))


def _current(distributions: list[Any]) -> BaseDistribution:
    """The latest; or one that spans them all, if the range changes from trial to trial."""
    latest = distributions[-1]
    if not isinstance(latest, CategoricalDistribution) and latest not in distributions[-2:-1]:
        alike = [other for other in distributions if type(other) is type(latest)]
        latest = copy.copy(latest)
        latest.low, latest.high = min(d.low for d in alike), max(d.high for d in alike)
    return latest  # type: ignore[no-any-return]


def _dimension(distribution: Any) -> Dimension:
    if isinstance(distribution, CategoricalDistribution):
        return Choices(distribution.choices)
    low, high, step = distribution.low, distribution.high, distribution.step
    if step is None:
        return Interval(low, high, distribution.log)
    return Grid(low, step, round((high - low) / step) + 1, distribution.log)


def _value(distribution: Any, dimension: Dimension, position: float) -> Any:
    [value] = dimension.decode(np.array([position])).tolist()
    return value if isinstance(dimension, Choices) else min(value, distribution.high)


def _read(
    trials: list[FrozenTrial],
    search_space: dict[str, BaseDistribution],
    directions: Sequence[StudyDirection],
) -> tuple[Space, Runs]:
    """The trials as points of the unit cube, with aims to minimise."""
    trials = [trial for trial in trials if not search_space.keys().isdisjoint(trial.params)]
    dimensions = list(map(_dimension, search_space.values()))
    U = np.full((len(trials), len(dimensions)), np.nan)
    for j, (name, dimension) in enumerate(zip(search_space, dimensions, strict=True)):
        rows = [i for i, trial in enumerate(trials) if name in trial.params]
        values = [trials[i].params[name] for i in rows]
        is_choice = isinstance(dimension, Choices)
        U[rows, j] = dimension.encode(values if is_choice else np.array(values, float))
    is_complete = np.array([trial.state == TrialState.COMPLETE for trial in trials], bool)
    has_ended = np.array([trial.state.is_finished() for trial in trials], bool)
    space = Space(dimensions, find_conditions(U[is_complete]))
    U[~np.isfinite(U)] = 0.5

    ended = [trial for trial in trials if trial.state.is_finished()]
    signs = [-1 if direction == StudyDirection.MAXIMIZE else 1 for direction in directions]
    aims = np.full((len(ended), len(signs)), np.nan)
    complete = [trial.values for trial in ended if trial.state == TrialState.COMPLETE]
    aims[is_complete[has_ended]] = np.reshape(complete, (-1, len(signs))) * signs
    if len(signs) == 1:
        _estimate_pruned(ended, aims[:, 0], signs[0])
    given = [trial.constraints for trial in ended]
    names = sorted({name for constraints in given for name in constraints})
    constraints = np.array([[row.get(name, np.nan) for name in names] for row in given])
    constraints = constraints.reshape(len(ended), len(names))
    return space, Runs(U[has_ended], aims, constraints, U[~has_ended])


def _estimate_pruned(trials: list[FrozenTrial], y: Array, sign: int) -> None:
    """Fill in y for each pruned trial that reported a value. The others count as failures.

    The estimate is its last value, plus what complete trials typically gained after that step.
    """
    complete = [
        (trial.intermediate_values, value)
        for trial, value in zip(trials, y.tolist(), strict=True)
        if math.isfinite(value)
    ]
    pruned = [
        (row, trial.last_step)
        for row, trial in enumerate(trials)
        if trial.state == TrialState.PRUNED and trial.last_step is not None
    ]
    if not pruned:
        return
    median = np.median([final for _, final in complete] or [-math.inf])
    changes = {}
    for step in {step for _, step in pruned}:
        later = [final - sign * curve.get(step, math.nan) for curve, final in complete]
        changes[step] = np.median(list(filter(math.isfinite, later)) or [0.0])
    for row, step in pruned:
        y[row] = np.maximum(sign * trials[row].intermediate_values[step] + changes[step], median)
