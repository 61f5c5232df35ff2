"""Finds the new point of a region at which an acquisition function is highest."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .acquisition import Acquisition
from .space import Space

#: Random candidates of each of three kinds, and how many of each kind are climbed from.
_CANDIDATES, _STARTS = 160, 3
#: A discrete space is listed in full if it has at most so many points, or is half used up.
_MOST_LISTED = 2048
_MOST_STEPS = 20
#: A climb ends when no start is expected to pass the best log acquisition by this much.
_TOLERANCE = 0.02
#: The shortest and the longest random step from a good point, as powers of ten of the region.
_STEP_EXPONENTS = -3.0, -0.3
#: A random step is at most this much longer along one of the kernel's axes than along another.
_MOST_ELONGATION = 10.0
_DESIGN_CANDIDATES = 32


class Region(NamedTuple):
    """A box within the unit cube."""

    low: Array
    high: Array

    def random(self, count: int, rng: np.random.Generator) -> Array:
        """Uniform points."""
        return self.low + (self.high - self.low) * rng.random((count, len(self.low)))

    def clipped(self, U: Array) -> Array:
        """The nearest points inside."""
        return np.minimum(np.maximum(U, self.low), self.high)


def _is_listed(space: Space, taken: Array) -> bool:
    return space.size <= max(_MOST_LISTED, 2 * len(taken))


def spread_point(space: Space, taken: Array, rng: np.random.Generator) -> Array | None:
    """The next point of a space-filling design, which begins at the centre. None if none is left.

    It is the best of some random points by the maximum projection criterion (Joseph, Gul and Ba,
    2015), which spreads every subset of the inputs. Distances wrap round, or the faces would win.
    """
    if not len(taken):
        return np.asarray(space.snapped(np.full((1, len(space)), 0.5), exactly=True)[0])
    candidates = space.snapped(rng.random((_DESIGN_CANDIDATES, len(space))))
    gaps = np.abs(candidates[:, None] - taken) % 1
    gaps = np.where(space.is_choice, (gaps > 0) / 2, np.minimum(gaps, 1 - gaps))
    softening = np.maximum(1 / space.sizes, 0.01)
    crowding = np.exp(-2 * min(len(space), 4) * np.log(gaps + softening).mean(axis=2)).sum(axis=1)
    point = space.first_new(candidates[np.argsort(crowding)], taken)
    if point is None and _is_listed(space, taken):
        return space.first_new(rng.permutation(space.all_points()), taken)
    return point


def best_point(
    acquisition: Acquisition,
    space: Space,
    region: Region,
    anchors: Array,
    taken: Array,
    rng: np.random.Generator,
    may_repeat: bool,
) -> Array | None:
    """The best point, if one is found. `anchors` are good points to look near.

    It is not among those `taken`, unless it `may_repeat` one.
    """
    refused = taken[:0] if may_repeat else taken
    if _is_listed(space, taken):
        points = space.all_points()
        points = points[(region.clipped(points) == points).all(axis=1)]
        return space.first_new(points[np.argsort(-acquisition(points)[0])], refused)

    steps = acquisition.surrogates[0].length_steps()
    points = space.snapped(_candidates(space, region, anchors, steps, rng))
    values = acquisition(points)[0]
    by_kind = np.argsort(-values.reshape(-1, _CANDIDATES), axis=1)[:, :_STARTS]
    starts = points[(by_kind + _CANDIDATES * np.arange(len(by_kind))[:, None]).ravel()]
    # Integers climb as real numbers. Once they are rounded, the other inputs climb again.
    ends, heights = _climb(
        acquisition, region, starts, space.exists(starts) & ~space.is_choice, steps, taken
    )
    if space.is_discrete.any():
        ends = space.snapped(ends)
        neighbours = _neighbours(space, region, ends, rng)
        scores = acquisition(neighbours.reshape(-1, len(space)))[0]
        points, values = np.concatenate([points, *neighbours]), np.concatenate([values, scores])
        starts = neighbours[np.arange(len(ends)), scores.reshape(len(ends), -1).argmax(axis=1)]
        is_free = space.exists(starts) & ~space.is_discrete
        ends, heights = _climb(acquisition, region, starts, is_free, steps, taken)
    points, values = np.concatenate([ends, points]), np.concatenate([heights, values])
    return space.first_new(points[np.argsort(-values, kind="stable")], refused)


def _candidates(
    space: Space, region: Region, anchors: Array, steps: Array, rng: np.random.Generator
) -> Array:
    """Uniform points; anchors with a few inputs drawn afresh; and anchors moved a random step."""
    uniform = region.random(_CANDIDATES, rng)
    near = anchors[rng.integers(len(anchors), size=_CANDIDATES)]
    draws = rng.random(near.shape)
    is_drawn = (draws < 1 / len(space)) | (draws == draws.min(axis=1, keepdims=True))
    kinds = [uniform, np.where(is_drawn, region.random(_CANDIDATES, rng), near)]
    if len(steps):
        lengths = np.linalg.norm(steps, axis=1)
        shortening = np.minimum(1, _MOST_ELONGATION * lengths.min() / lengths)
        moves = (rng.standard_normal((_CANDIDATES, len(steps))) * shortening) @ steps
        sizes = 10 ** rng.uniform(*_STEP_EXPONENTS, _CANDIDATES)
        sizes *= (region.high - region.low)[space.ordered].max() / np.linalg.norm(moves, axis=1)
        kinds.append(near + sizes[:, None] * moves)
    return region.clipped(np.concatenate(kinds))


def _neighbours(space: Space, region: Region, U: Array, rng: np.random.Generator) -> Array:
    """(points, neighbours, inputs): each point, and others that differ in one discrete input."""
    columns = np.repeat(np.flatnonzero(space.is_discrete), 4)
    shifts = np.tile([-1.0, 1.0, -2.0, 2.0], len(columns) // 4) / space.sizes[columns]
    moved = U[:, columns] + shifts
    drawn = np.where(space.sizes[columns] > 5, rng.random(moved.shape), moved % 1)
    neighbours = np.repeat(U[:, None], 1 + len(columns), axis=1)
    neighbours[:, 1 + np.arange(len(columns)), columns] = np.where(
        space.is_choice[columns], drawn, moved
    )
    allowed = space.snapped(region.clipped(neighbours.reshape(-1, len(space))))
    return allowed.reshape(neighbours.shape)


def _climb(
    acquisition: Acquisition, region: Region, U: Array, is_free: Any, steps: Array, taken: Array
) -> tuple[Array, Array]:
    """Projected BFGS from all starts at once, with one evaluation of the whole batch a step.

    A step that fails still teaches the curvature, so there is no line search. Returns where each
    start ended, and the value there.
    """
    values, gradients = acquisition(U, with_gradient=True)
    if not is_free.any():
        return U, values
    # The acquisition changes over the distance to the nearest run, which so sets the first step.
    scaled = acquisition.surrogates[0].scaled
    nearest = np.square(scaled(U)[:, None] - scaled(taken)).sum(axis=2).min(axis=1)
    slopes = np.square((gradients * is_free) @ steps.T).sum(axis=1)
    first = 0.3 * np.sqrt(nearest.clip(1e-18, 1) / np.maximum(slopes, 1e-30))
    inverses = first[:, None, None] * (steps.T @ steps)
    damping = np.ones((len(U), 1))
    for count in range(_MOST_STEPS):
        moves = is_free & np.where(gradients > 0, region.high > U, region.low < U)
        direction = (inverses @ (gradients * moves)[..., None])[..., 0] * moves * damping
        prospects = values + 10 * (direction * gradients).sum(axis=1)
        if count > 2 and prospects.max() < values.max() + _TOLERANCE:
            break
        trials = region.clipped(U + direction)
        trial_values, trial_gradients = acquisition(trials, with_gradient=True)
        step, change = trials - U, (gradients - trial_gradients) * moves
        curvature = (step * change).sum(axis=1, keepdims=True)
        rises = (trial_values > values)[:, None]
        # A step that fell off a cliff tells nothing of the curvature above it.
        teaches = (curvature > 1e-12) & (trial_values > values - 3)[:, None]
        inverses = _updated(inverses, step, change, step * (teaches / np.maximum(curvature, 1e-12)))
        damping = np.where(
            teaches, np.where(rises, 1, 0.6 * damping), np.where(rises, 3, 0.25) * damping
        )
        U, gradients = np.where(rises, trials, U), np.where(rises, trial_gradients, gradients)
        values = np.fmax(values, trial_values)
    return U, values


def _updated(inverses: Array, step: Array, change: Array, normalised: Array) -> Array:
    """The BFGS update of inverse Hessians. `normalised` is step / (step · change), or zero."""
    mapped = (inverses @ change[..., None])[..., 0]
    other = (step + normalised * (mapped * change).sum(axis=1, keepdims=True)) / 2 - mapped
    outer = normalised[:, :, None] * other[:, None, :]
    return np.asarray(inverses + outer + outer.transpose(0, 2, 1))
