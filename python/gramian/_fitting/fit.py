"""A whole fit: from a model and its data to the fitted values, and a report."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import _inputs
from .._errors import ConvergenceError, JitterWarning, raised_by_user, warn
from .._inference.latent import Latent
from .._inference.means import is_trend
from .._inference.mixed import built
from .._inference.mixture import Mixture
from .._inference.model import Model
from .._inference.observations import Observations
from .._inference.planner import Planner
from .._inference.prepared import infer
from .._inference.site_iteration import require_support
from .._kernels.categorical import completed
from .._kernels.data_scales import DataScales
from .._parameters import LARGEST, SMALLEST
from .._solvers import Connection, Solver
from .._types import Array, Seed
from . import averaging, varying_noise
from .multistart import Multistart
from .optimizer import Optimum
from .outputs import searched
from .priors import NormalPrior
from .progress import Progress
from .report import FitReport
from .space import SearchSpace

#: Data whose noise is below this share of their variance count as exact.
_EXACT = 1e-6
#: On so few points, a model with new summands is also started afresh: with this share of noise,
#: and with its other variances this much smaller, in their logarithms.
_FEW_POINTS, _LITTLE_NOISE, _HANDICAP = 200, 1e-2, 2.0


class Settings(NamedTuple):
    """The arguments of `GP.fit`, and what the default model adds to them."""

    objective: str
    restarts: int
    rng: Seed
    progress: bool | None
    average: bool
    default_priors: bool | NormalPrior
    #: For the report: how many rows copied another, and whether they have been left out.
    copies: int = 0
    copies_count_once: bool = False
    data_scales: DataScales | None = None
    #: A gain in the objective that is not worth a further step. At zero, the search converges.
    tolerance: float = 0.0

    def checked(self, model: Model) -> Settings:
        """The settings for a model, with a generator for the seed."""
        is_restricted(self.objective)
        if self.average not in (True, False):
            raise TypeError(f"average must be True or False, not {self.average!r}")
        return self._replace(
            objective=self.objective if model.likelihood.is_gaussian else "reml",
            restarts=_inputs.integer(self.restarts, "restarts"),
            rng=np.random.default_rng(self.rng),
        )


def is_restricted(objective: str) -> bool:
    """Checks a user's ``objective=``."""
    if objective not in ("ml", "reml"):
        raise ValueError(f"objective must be 'ml' or 'reml', not {objective!r}")
    return objective == "reml"


def fit_model(
    model: Model, data: Observations, settings: Settings, client: Connection | None
) -> tuple[Latent, FitReport]:
    """The latent function under the best hyperparameters or their average, and a report."""
    settings = settings.checked(model)
    with closing(Progress(settings.progress)) as progress:
        if len(data.X) == 0:
            return infer(model, data), FitReport(True, settings.objective, 0, 0)
        fit = searched_fit(model, data, settings, client, progress)
        members = fit.members() if settings.average and fit.is_in_doubt() else []
    mode = fit.conditioned(fit.best())
    return averaged(mode, [(fit, member, 1.0) for member in members]), fit.report(mode)


def searched_fit(
    model: Model,
    data: Observations,
    settings: Settings,
    client: Connection | None,
    progress: Progress,
) -> Fit:
    """The fit at the best optimum, from all the searches that the model's likelihood calls for."""
    fit_of = partial(Fit, data=data, settings=settings, client=client, progress=progress)
    if model.likelihood.kernel is not None:
        fit: Fit = varying_noise.searched(model, fit_of)
        return fit
    weights = None if model.kernel.has_outputs else model.likelihood.robust_weights(data)
    fit = fit_of(model, weights=weights).search()
    if weights is None:
        return fit
    # Far values may be gross errors or a tall peak. A search finds each only in its own units.
    try:
        return max(fit, fit_of(model).search(), key=lambda each: each.value)
    except (ConvergenceError, ValueError) as error:
        if raised_by_user(error):
            raise
        return fit


def averaged(mode: Latent, members: Sequence[tuple[Fit, Model, float]]) -> Latent:
    """The mixture of some models, each with the fit that it is from and a weight; or else the mode.

    A member whose sites do not settle is left out.
    """
    kept: list[tuple[Latent, float]] = []

    def conditioned(k: int) -> Latent:
        fit, model, weight = members[k]
        with suppress(ConvergenceError):
            kept.append((mode if model is mode.model else fit.conditioned(model), weight))
        return mode  # which is as large as any member

    if members:
        built(conditioned, len(members), "members")
    if not kept:
        return mode
    latents, weights = zip(*kept, strict=True)
    return Mixture(mode, latents, np.array(weights) / sum(weights))


class Fit:
    """The fit of one model to one or more observations, in stages.

    The search sees y in the units that the `weights` give it: see `Targets`. If `held` is
    given, the kernel is that of another fit, and the likelihood's kernel has a bounded variance.
    """

    #: Where the search ended, and the least jitter under which it did.
    optimum: Optimum
    floor: float

    def __init__(
        self,
        model: Model,
        data: Observations,
        settings: Settings,
        client: Connection | None,
        progress: Progress,
        weights: Array | None = None,
        held: varying_noise.Held | None = None,
    ) -> None:
        if not model.likelihood.is_gaussian:
            require_support(model, fits=True)
        self.data, self.settings, self._client = data, settings.checked(model), client
        #: Whether the search's units leave out far values, and the solver of the fitted models.
        self.is_robust, self._solver = weights is not None, model.solver
        self._restricted = is_restricted(self.settings.objective)
        self._rng = np.random.default_rng(self.settings.rng)
        model = replace(model, mean="constant") if model.mean is None else model
        self._held = held
        with np.errstate(all="ignore"):
            model, self.targets, scales = searched(model, data, settings.data_scales, weights)
            self.space = SearchSpace(model, self.targets, scales, settings.default_priors)
            if held is not None:
                held.bound(self.space)
            self.multistart = Multistart(
                self.targets, self.space, scales, self._restricted, progress, client
            )
        self.multistart.tolerance = settings.tolerance
        self._degrees = self.multistart.n - self._restricted * self.targets.coefficients

    def search(self) -> Fit:
        """Find the best optimum, from many starts."""
        with np.errstate(all="ignore"):
            self.optimum, self.floor = self.multistart.run(self.settings.restarts, self._rng)
        return self

    def climb(self, start: Array | None = None) -> Fit:
        """Find the optimum above one start in the search space; by default the model's values."""
        with np.errstate(all="ignore"):
            self.optimum, self.floor = self.multistart.climb(start)
        return self

    def climb_from(self, other: Fit, hopeless: float = -math.inf) -> Fit:
        """Find the optimum above that of a similar model, on the same data or on fewer.

        The search is abandoned once it is unlikely to reach the `hopeless` value.
        """
        search, fewer, roles = self.multistart, other.multistart.n, self._roles()
        with np.errstate(all="ignore"):
            fresh = search.starts.derived(0.0)
            # Each parameter keeps its distance from the start that the data suggest, which is
            # free of the units of y and of the columns.
            moved = other.optimum.x - other.multistart.starts.derived(0.0)
            distances = dict(zip(other._roles(), moved.tolist(), strict=True))
            x = fresh + [distances.get(role, 0.0) for role in roles]
            if fewer < search.n:
                self.optimum, self.floor = search.grow(x, fewer)
                return self
            starts, is_new = [x], np.array([role not in distances for role in roles], bool)
            if search.n <= _FEW_POINTS and (is_new & self.space.is_variance).any():
                # New summands may do better what the old ones have learnt to do.
                quiet = search.starts.derived(0.0, _LITTLE_NOISE)
                starts.append(quiet - _HANDICAP * (self.space.is_variance & ~is_new))
            rival = hopeless - self.targets.log_jacobian(self._restricted)
            ends = [search.climb(start, rival) for start in starts]
        self.optimum, self.floor = max(ends, key=lambda end: end[0].value)
        return self

    def _roles(self) -> list[tuple[str, int]]:
        """For each argument of the search, its name without its kernel's, and a serial number."""
        names = [name.rpartition(".")[2] for name in self.space.model.names()]
        names += ["scale"] * (len(self.space.low) - len(names))
        counters: dict[str, Iterator[int]] = defaultdict(itertools.count)
        return [(name, next(counters[name])) for name in names]

    def converge(self) -> Fit:
        """Go on from the optimum, without the settings' tolerance."""
        self.multistart.tolerance = 0.0
        return self.climb(self.optimum.x)

    def serving(self, data: Observations, solver: Solver | None) -> Fit:
        """From now on, give models for these data and this solver, in place of the search's."""
        self.data, self._solver = data, solver
        return self

    @property
    def value(self) -> float:
        """The objective at the optimum, for y in the user's units."""
        return self.optimum.value + self.targets.log_jacobian(self._restricted)

    def best(self) -> Model:
        """The model at the optimum."""
        return self._model_at(self.optimum.x)

    def is_in_doubt(self) -> bool:
        """Whether the data are few enough for an average over the hyperparameters to matter."""
        return averaging.is_worthwhile(self.multistart, self._degrees)

    def members(self, share: float = 1.0) -> list[Model]:
        """Draws from the hyperparameters' posterior, from this `share` of the usual chains."""
        if self._held is not None:
            best = self.best()
            return [replace(best, kernel=member.kernel) for member in self._held.fit.members(share)]
        with np.errstate(all="ignore"):
            draws = averaging.draw(
                self.multistart, self.optimum, self.floor, self._degrees, self._rng, share
            )
        return list(map(self._model_at, *draws))

    def _model_at(self, x: Array, log_scales: Array | float = 0.0) -> Model:
        """The user's model at a point of the search, with these factors on the targets' scales."""
        search, targets, model = self.multistart, self.targets, self.space.model
        logs = targets.relative.copy()
        with np.errstate(all="ignore"):
            if targets.profiles_scales:
                best = search.optimizer(search.n, x, self.floor).objective.scales(x)
                logs[targets.searched] += np.log(best) + log_scales
            elif targets.searches_scales:
                logs += search.space.log_scales(search.space.values_at(x))
            if targets.profiles_scales or targets.searches_scales:
                scales = np.clip(np.exp(logs), SMALLEST, LARGEST)
                model = replace(model, scales=tuple(scales.tolist()))
            if model.likelihood.is_gaussian:  # sites have variances in place of a least jitter
                x = search.with_jitter_as_noise(x, self.floor)
            parameters = self.space.parameters(x)
        model = targets.restored(model, parameters[: len(model.vector)])
        model = model if model.solver is self._solver else replace(model, solver=self._solver)
        return model.map_kernels(partial(completed, X=self.data.X)) if model.has_levels else model

    def conditioned(self, model: Model) -> Latent:
        """A fitted model given the data. A free noise is raised to what float64 resolves."""
        latent, noises = infer(model, self.data, Planner(self._client)), model.noise
        factors = [regression.factor for regression, _ in latent.regressions()]
        if (
            likelihood := model.likelihood.calibrated(self.data, latent.cavities)
        ) is not model.likelihood:
            latent.model = replace(latent.model, likelihood=likelihood)
        if noises.by_output or not likelihood.is_gaussian:
            return latent
        if not ((noise := noises.hyperparameters()[0]).is_free and any(f.jitter for f in factors)):
            return latent
        resolved = max(float((each.total_noise() - each.noise.known).max()) for each in factors)
        raised = noises.with_values(np.array([min(resolved, noise.limits[1] * noise.factor)]))
        return infer(replace(model, noise=raised), self.data, Planner(self._client))

    def report(self, mode: Latent) -> FitReport:
        """How the fit ended, where `mode` is the `best` model `conditioned`. It may warn."""
        space, x, settings = self.space, self.optimum.x, self.settings
        names = np.array(mode.model.names(), object)
        lower, upper = (
            (mask & (space.low < space.high))[: len(names)] for mask in space.on_bounds(x)
        )
        is_jitter = False
        if mode.model.likelihood.is_gaussian:
            # The jitter, of the search or of the model, is then at least half of the noise.
            units = np.broadcast_to(self.targets.parameter_units(space.model), len(names))
            growth = mode.model.vector.parameters / units, space.parameters(x)
            jitters = [
                i
                for i in space.noise_indices
                if growth[0][i] > 2 * growth[1][i] or (lower[i] and not space.vector.free[i].param)
            ]
            if is_jitter := _warn_if_unresolved(mode, self.targets.flat, bool(jitters)):
                lower[jitters] = False
        return FitReport(
            self.optimum.converged,
            settings.objective,
            self.value,
            self.multistart.progress.evaluations,
            tuple(names[lower]),
            tuple(names[upper]),
            tuple(name for name, each in zip(names, space.ranges, strict=False) if each.mixed),
            is_jitter,
            settings.default_priors,
            settings.copies,
            settings.copies_count_once,
        )


def _warn_if_unresolved(latent: Latent, is_flat: bool, noise_is_jitter: bool) -> bool:
    """Whether jitter stands in for a noise, beside which the data's detail is not negligible."""
    regression, scales = latent.regressions()[0]
    factor, design = regression.factor, regression.design
    if is_flat or not (noise_is_jitter or factor.jitter):
        return False
    noise = float(factor.total_noise().min()) * (1.0 if scales is None else scales[0])
    y = design.B[:, 0]
    size = float(np.abs(y).max())
    if not size or math.sqrt(noise / _EXACT) <= size * float(np.std(y / size)):
        return False
    if not noise_is_jitter and factor.noise.common + factor.noise.known.min() > 0:
        return False
    remedy = (
        "Give the model a noise, a rougher kernel, or a trend that takes up the smooth part"
        if is_trend(design.mean)
        else 'Leave the offset of y to a trend, with mean="constant"'
    )
    warn(
        f"float64 resolves no variance below {noise:.3g} beside the fitted kernel, so that jitter"
        f" acts as the noise, and finer detail in y is lost. {remedy}",
        JitterWarning,
    )
    return noise_is_jitter
