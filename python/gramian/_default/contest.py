"""Fits the candidates, weighs them, and averages those that earn a weight."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from .._errors import ConvergenceError
from .._fitting import subsets
from .._fitting.fit import Fit, Settings, averaged, searched_fit
from .._fitting.progress import Progress
from .._fitting.report import FitReport
from .._fitting.varying_noise import with_constant_noise
from .._inference.latent import Latent
from .._inference.likelihoods import Multiclass
from .._inference.model import Model
from .._inference.observations import Observations
from .._kernels.data_scales import DataScales
from .._solvers import Connection, Solver
from . import overshoot, size
from .candidate import Candidate

# A weight is the evidence to the power 1 / temperature. No candidate is the true model, so plain
# evidence is too sure of the best. The temperature grows with the data, so that the weights come
# to depend only on the gain for each point.
_LEAST_TEMPERATURE, _POINTS_FOR_A_DEGREE = 2.0, 15
#: A candidate with less than this share of the leader's weight is dropped.
_LEAST_SHARE = 0.1
#: With many data, a simpler kernel with this share of the leader's weight takes its place.
_RIVAL_SHARE = 0.5
#: With few data, the best candidate that is not bold has at least these odds against the bold.
_CAUTIOUS_ODDS = 0.25
#: A search ends when a step would change the logarithm of its weight by less than this.
_TOLERANCE = 0.02
#: The candidates' chains take this share of one model's in all, since their kinds differ already.
_CHAIN_EFFORT = 0.4


class _Trial(NamedTuple):
    """A candidate that has been fitted."""

    candidate: Candidate
    fit: Fit
    log_weight: float


def _by_weight(trial: _Trial) -> float:
    """The key that sorts trials from the best down."""
    return -trial.log_weight


def _affordable(trials: list[_Trial], first: Model, data: Observations) -> list[_Trial]:
    """The trials that may serve so many data.

    If only one can, a kernel with more terms than a rival's must clearly outweigh it: it slows
    every step, and what it gains on a subset is often chance.
    """
    if size.most_averaged(first, data) > 1:
        return trials
    least = max(trial.log_weight for trial in trials) + math.log(_RIVAL_SHARE)
    fewest = min(trial.candidate.kernel.leaf_count for trial in trials if trial.log_weight > least)
    return [trial for trial in trials if trial.candidate.kernel.leaf_count <= fewest]


class Contest(NamedTuple):
    """The choice among the candidates for some data."""

    #: Gives a candidate's model, with whatever the user specified.
    model_of: Callable[[Candidate], Model]
    data: Observations
    settings: Settings
    client: Connection | None
    progress: Progress

    def run(self, first: Candidate) -> tuple[Latent, FitReport]:
        """The average of the best of a candidate and its variants, and a report on the leader."""
        model, is_alone = self.model_of(first), first.variants is None
        if model.likelihood.kernel is not None and not is_alone:
            return self.run(self._for_a_varying_noise(first))
        trials, route = self._on_distinct_targets(model)._chosen(first, model)
        for trial in trials:
            trial.fit.serving(self.data, route.predicts)
        shares = [math.exp(trial.log_weight - trials[0].log_weight) for trial in trials]
        weights = [share / sum(shares) for share in shares]
        leader = trials[0].fit
        mode, members = leader.conditioned(leader.best()), []
        has_chains = self.settings.average and (len(trials) == 1 or size.is_small(model, self.data))
        for (_, fit, _), weight in zip(trials, weights, strict=True):
            if has_chains and fit.is_in_doubt():
                models = fit.members(weight * (1.0 if is_alone else _CHAIN_EFFORT))
            else:
                models = [mode.model if fit is leader else fit.best()]
            members += [(fit, member, weight / len(models)) for member in models]
        words = [str(trial.candidate) for trial in trials if trial.candidate.words]
        report = leader.report(mode)._replace(
            candidates=tuple(zip(words, weights, strict=False)), approximation=route.words
        )
        return averaged(mode, members) if len(members) > 1 else mode, report

    def _for_a_varying_noise(self, first: Candidate) -> Candidate:
        """The first candidate if it earns a weight under a constant noise, or else the best there.

        Under a noise that varies, the evidence may prefer a kernel that takes the signal for noise.
        """
        constant = self._replace(
            model_of=lambda candidate: with_constant_noise(self.model_of(candidate)),
            settings=self.settings._replace(average=True),
        )
        trials, _ = constant._chosen(first, constant.model_of(first))
        is_kept = any(trial.candidate is first for trial in trials)
        return replace(first if is_kept else trials[0].candidate, variants=None)

    def _on_distinct_targets(self, model: Model) -> Contest:
        """Of two classes, each is the other's opposite, so a search of both would count y twice."""
        if isinstance(model.likelihood, Multiclass) and model.likelihood.targets == 2:
            return self._replace(data=self.data.target(1))
        return self

    def _chosen(self, first: Candidate, model: Model) -> tuple[list[_Trial], size.Route]:
        """The trials that earn a weight, from the best down, and how they are to serve the data.

        The `model` is that of the `first` candidate.
        """
        n, is_alone = len(self.data.X), first.variants is None
        if not first.exact_rows and size.needs_a_trial(model, self.data, is_alone):
            on_subset = self._on_rows(size.trial_rows(model))._replace(client=None)
            trials = _affordable(on_subset._sound_trials(first, None, False), model, self.data)
            return self._promoted(self._kept(trials), is_alone)
        rows = min(first.exact_rows or n, n)
        trials = self._kept(self._on_rows(rows)._sound_trials(first, model.solver, is_alone))
        if not (is_alone or self.settings.average):
            trials[0].fit.converge()
        words = f"the parameters are from {rows} rows; the predictions are exact" * (rows < n)
        return trials, size.Route(model.solver, rows, model.solver, words)

    def _on_rows(self, count: int) -> Contest:
        """The same contest on a subset of about so many rows."""
        assert self.settings.data_scales is not None
        data = subsets.subset(self.data, self.settings.data_scales, count)
        if data is self.data:
            return self
        settings = self.settings._replace(data_scales=DataScales(data.X))
        return self._replace(data=data, settings=settings)

    def _temperature(self) -> float:
        return max(_LEAST_TEMPERATURE, self.data.Y.size / _POINTS_FOR_A_DEGREE)

    def _fit(
        self,
        model: Model,
        earlier: Fit | None = None,
        hopeless: float = -math.inf,
        converges: bool = False,
    ) -> Fit:
        """A global search, or a local one from an `earlier` fit: see `Fit.climb_from`."""
        tolerance = 0.0 if converges else _TOLERANCE * self._temperature()
        settings = self.settings._replace(tolerance=tolerance)
        arguments = model, self.data, settings, self.client, self.progress
        if earlier is None:
            return searched_fit(*arguments)
        weights = model.likelihood.robust_weights(self.data) if earlier.is_robust else None
        return Fit(*arguments, weights).climb_from(earlier, hopeless)

    def _sound_trials(
        self, first: Candidate, solver: Solver | None, converges: bool
    ) -> list[_Trial]:
        """The `_trials`, or those with a least noise if the leader overshoots without one."""
        trials = self._trials(first, solver, converges)
        leader, model = min(trials, key=_by_weight).fit, self.model_of(first)
        may_bound = first.variants and model.likelihood.is_gaussian and not model.noise.given
        if not may_bound or (error := overshoot.error_if_overshooting(leader)) is None:
            return trials
        bounded = overshoot.with_least_noise(
            [trial.candidate for trial in trials], self.data, error
        )
        others = self._trials(bounded, solver, converges)
        is_better = overshoot.predicts_better(min(others, key=_by_weight).fit, error)
        return others if is_better else trials

    def _trials(self, first: Candidate, solver: Solver | None, converges: bool) -> list[_Trial]:
        """A candidate by a global search, and then the leader's variants by a local one each."""
        temperature = self._temperature()
        searches = solver if converges else size.contest_solver(solver, self.data)

        def tried(candidate: Candidate, model: Model, leader: _Trial | None) -> _Trial:
            model = replace(model, solver=searches)
            if leader is None:
                fit = self._fit(model, converges=converges)
            else:
                hopeless = leader.fit.value + temperature * math.log(_LEAST_SHARE)
                fit = self._fit(model, leader.fit, hopeless)
            return _Trial(candidate, fit, fit.value / temperature + candidate.log_prior)

        leader = tried(first, self.model_of(first), None)
        trials, untried = [leader], first.next_to_try()
        while not leader.fit.targets.flat and (candidate := next(untried, None)):
            model = self.model_of(candidate)
            if not (candidate.exact_rows or size.serves(model, self.data)):
                continue
            with suppress(ConvergenceError):
                trial = tried(candidate, model, leader)
                if trial.log_weight > leader.log_weight:
                    leader, untried = trial, candidate.next_to_try()
                if trial is leader or not candidate.must_lead:
                    trials.append(trial)
        return trials

    def _kept(self, trials: list[_Trial]) -> list[_Trial]:
        """The trials that earn a weight, from the best down."""
        best, *others = sorted(trials, key=_by_weight)
        least = best.log_weight + math.log(_LEAST_SHARE)
        model = best.fit.space.model
        most = size.most_averaged(model, self.data) if self.settings.average else 1
        kept = [best, *(trial for trial in others if trial.log_weight > least)][:most]
        cautious = next((trial for trial in others if not trial.candidate.is_bold), None)
        if best.candidate.is_bold and cautious and most > 1 and size.is_small(model, self.data):
            bold = [trial for trial in kept if trial.candidate.is_bold][: most - 1]
            total = sum(math.exp(trial.log_weight - best.log_weight) for trial in bold)
            if cautious.log_weight < (floor := best.log_weight + math.log(_CAUTIOUS_ODDS * total)):
                return sorted([*bold, cautious._replace(log_weight=floor)], key=_by_weight)
        return kept

    def _promoted(self, trials: list[_Trial], is_alone: bool) -> tuple[list[_Trial], size.Route]:
        """Trials on a subset as models of all the data, and the route that they take.

        Only the leader is searched again. The others are averaged only where the subset is a good
        part of the data, and then keep its parameters.
        """
        leader, *others = trials
        model = self.model_of(leader.candidate)
        route = size.route(model, leader.fit.best(), self.data)
        # A user's kernel may have optima that the subset cannot show.
        earlier = None if is_alone else leader.fit
        searched = replace(model, solver=route.searches)
        fit = self._on_rows(route.rows)._fit(
            searched, earlier, converges=is_alone and not route.words
        )
        return [leader._replace(fit=fit), *others], size.sharpened(route, fit.best(), self.data)
