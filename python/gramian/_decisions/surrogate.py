"""The model of one output: the most probable kernel, warp and axes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from . import regression
from .regression import KERNELS, LENGTHS, Regression, family
from .space import Space
from .warps import Warp, Warped, unchanged

#: Hyperparameters are fitted to at most so many points.
_MOST_FITTED = 160
_ROTATIONS = 3
#: What the log posterior must gain for each angle of a rotation.
_ANGLE_COST = 0.7
#: The standard deviation of the unit interval, for which the priors are made.
_UNIT_SPREAD = math.sqrt(1 / 12)
#: No axis of a local model is stretched more than another by over this factor.
_MOST_STRETCH = 1e4
_NEGLIGIBLE_NOISE = 1e-8


class Form(NamedTuple):
    """A kernel, and the place of a warp in its family."""

    kernel: str
    warp: int


@dataclass
class WarmStart:
    """Where the last fit of an output ended. The next begins there, and overwrites it."""

    form: Form | None = None
    logs: dict[Form, Array] = field(default_factory=dict)


class Frame(NamedTuple):
    """A linear map of the ordered features. The indicators after them are left as they are."""

    origin: Array
    axes: Array

    def __call__(self, features: Array) -> Array:
        count = len(self.origin)
        mapped = (features[:, :count] - self.origin) @ self.axes
        return mapped if count == features.shape[1] else np.hstack([mapped, features[:, count:]])


@dataclass(frozen=True)
class Surrogate:
    """A regression of one warped output, which answers for points of the unit cube."""

    space: Space
    warped: Warped
    frame: Frame
    lengths: Array
    regression: Regression

    def _inputs(self, U: Array) -> Array:
        return self.frame(self.space.features(U))

    def mean(self, U: Array) -> Array:
        """The mean of z."""
        return self.regression.mean(self._inputs(U))

    def predict(self, U: Array, with_gradients: bool) -> tuple[Array, ...]:
        """The mean and the variance of z, and if asked their gradients by U."""
        if not with_gradients:
            return self.regression.predict(self._inputs(U))
        mean, variance, *by_inputs = self.regression.predict_with_gradients(self._inputs(U))
        ordered, gradients = self.space.ordered, np.zeros((2, *U.shape))
        gradients[..., ordered] = np.array(by_inputs)[..., : len(ordered)] @ self.frame.axes.T
        return mean, variance, gradients[0], gradients[1]

    def expecting(self, U: Array, noise_share: float = 1.0) -> Surrogate:
        """Given that the mean will be observed at these points too, with a share of the noise."""
        if not len(U):
            return self
        return replace(self, regression=self.regression.expecting(self._inputs(U), noise_share))

    def knowing(self, U: Array) -> Surrogate:
        """Given that the function equals the mean at these runs, as it does if they are exact."""
        return self.expecting(U, 1e-3) if self.regression.noise > _NEGLIGIBLE_NOISE else self

    def scaled(self, U: Array) -> Array:
        """Coordinates in which the kernel's length scales are all one."""
        return self._inputs(U) / np.repeat(self.lengths, self.space.groups)

    def length_steps(self) -> Array:
        """A row for each of the kernel's axes: the change in U that moves one length along it."""
        ordered = self.space.ordered
        steps = np.zeros((len(ordered), len(self.space)))
        steps[:, ordered] = np.linalg.inv(self.frame.axes / self.lengths[: len(ordered)])
        return steps


def fit_surrogate(
    space: Space,
    U: Array,
    y: Array,
    warps: tuple[Warp, ...],
    warm: WarmStart,
    centre: Array | None = None,
) -> Surrogate:
    """The model of an output that varies. Given a `centre`, it is scaled to the points about it."""
    features, count = space.features(U), len(space.ordered)
    rows = representative(y, _MOST_FITTED)
    fitted = features[rows]

    def frame_along(axes: Array) -> Frame:
        if centre is None:
            return Frame(np.full(count, 0.5), axes)
        origin = centre[space.ordered]
        spread = np.square((features[:, :count] - origin) @ axes).mean(axis=0)
        spread = np.sqrt(spread + space.sizes[space.ordered] ** -2 @ axes**2)
        least = spread.max(initial=0) / _MOST_STRETCH or 1.0
        return Frame(origin, axes * _UNIT_SPREAD / np.maximum(spread, least))

    def surrogate(kernel: str, frame: Frame, logs: Array) -> Surrogate:
        posterior = Regression.given(family(kernel, space.groups), logs, frame(features), warped.z)
        return Surrogate(space, warped, frame, np.exp(logs[LENGTHS]), posterior)

    frame = frame_along(np.eye(count))
    kernel, warped, logs, value = _best_form(space, frame(fitted), y, rows, warps, warm)
    best = latest = surrogate(kernel, frame, logs)

    # A valley that runs across the axes needs axes of its own, which the mean's slopes reveal.
    angles = count * (count - 1) // 2
    kernel = "matern" if kernel == "additive" else kernel
    needed = value + _ANGLE_COST * angles
    for _ in range(_ROTATIONS if 0 < angles < len(fitted) - count else 0):
        slopes = (
            latest.regression.predict_with_gradients(latest.frame(fitted))[2][:, :count]
            @ latest.frame.axes.T
        )
        slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + np.finfo(float).tiny
        frame = frame_along(np.linalg.eigh(slopes.T @ slopes)[1])
        rates = np.linalg.solve(frame.axes, latest.frame.axes / latest.lengths[:count])
        start = logs.copy()
        start[LENGTHS][:count] = -np.log(np.linalg.norm(rates, axis=1))
        logs, rotated_value = regression.fit(
            family(kernel, space.groups), frame(fitted), warped.z[rows], start
        )
        if rotated_value <= value:
            break
        latest, value = surrogate(kernel, frame, logs), rotated_value
        if value > needed:
            best = latest
    return best


def _best_form(
    space: Space, X: Array, y: Array, rows: Any, warps: tuple[Warp, ...], warm: WarmStart
) -> tuple[str, Warped, Array, float]:
    """Step from the last form to a more probable neighbour, until there is none.

    Returns its kernel, its warped output, its log hyperparameters, and the log posterior of z.
    """
    outputs: dict[int, tuple[Warped, float]] = {}
    scores: dict[Form, float] = {}
    starts = dict(warm.logs)
    kernels = KERNELS if len(space.groups) > 1 else KERNELS[:2]

    def score(form: Form, start: Array | None) -> None:
        if form in scores or not 0 <= form.warp < len(warps):
            return
        if form.warp not in outputs:
            warped = Warped.of(warps[form.warp], y)
            outputs[form.warp] = warped, warped.log_jacobian(rows)
        warped, jacobian = outputs[form.warp]
        rival = max(scores.values(), default=-math.inf) - jacobian
        starts[form], value = regression.fit(
            family(form.kernel, space.groups), X, warped.z[rows], starts.get(form, start), rival
        )
        scores[form] = value + jacobian

    form, best = None, warm.form or Form(KERNELS[0], warps.index(unchanged))
    score(best, None)
    while form != best:
        form = best
        for step in 1, -1:
            score(Form(form.kernel, form.warp + step), starts[form])
        for kernel in kernels:
            score(Form(kernel, form.warp), starts[form])
        best = max(scores, key=scores.__getitem__)
    warm.form, warm.logs = best, starts
    warped, jacobian = outputs[best.warp]
    return best.kernel, warped, starts[best], scores[best] - jacobian


def representative(y: Array, most: int) -> Any:
    """At most so many rows: a third have the least values, and the rest span all the others."""
    if len(y) <= most:
        return slice(None)
    lowest = most // 3
    ranks = np.r_[:lowest, np.linspace(lowest, len(y) - 1, most - lowest).astype(int)]
    return np.sort(np.argsort(y, kind="stable")[ranks])
