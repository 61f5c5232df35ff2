"""Random frequencies f with weights w, such that k(x, y) is the mean of Σ w cos(2π f·(x - y)).

Frequencies that are drawn from the spectrum itself never reach the far tail, yet among close data
the whole posterior variance lies there. So each is made from stratified tail probabilities, of
which about half are spread evenly over the decades, and weighted to undo that.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from .._types import Array
from .expression import Constant, Kernel, Leaf
from .leaves import RBF, SHO, Cosine, Linear, Matern, Periodic, RationalQuadratic, Spherical

_SERVED = RBF, SHO, Constant, Cosine, Linear, Matern, Periodic, RationalQuadratic, Spherical

# Radians in a length scale. Faster waves are slowed to this, or their phases would have no digits.
_FASTEST = 1e9
# Past this nu or alpha, or this squared inverse length of a periodic kernel, a spectrum is normal.
_NORMAL = 1e7


def require_spectrum(kernel: Kernel) -> None:
    """Refuse a kernel with a leaf whose spectrum is unknown."""
    for leaf in kernel._leaves():
        if not isinstance(leaf, _SERVED):
            raise NotImplementedError(
                f"sample_functions cannot serve a {type(leaf).__name__} kernel, whose spectrum is"
                " unknown. Use sample, at all the points that you need at once"
            )


def random_waves(
    leaves: Sequence[Leaf], d: int, shape: tuple[int, int], depth: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Frequencies (sets, waves, d) and weights (sets, waves) for a product of stationary leaves.

    The spectrum is covered evenly down to the tail probability `depth`.
    """
    variables = sum(_variables(leaf, d) for leaf in leaves)
    # With this share of each variable in its tail, no weight is more than twice the mean.
    deep = 1 - 0.5 ** (1 / max(variables, 1))
    weights, decades = np.ones(shape), 1 - math.log(depth)

    def tails() -> Iterator[Array]:
        for v in _spread_evenly(variables, shape, rng):
            height = decades * np.minimum(v / deep, 1)
            tail = depth * np.where(height < 1, height, np.exp(height - 1))
            u = np.clip(np.where(v < deep, tail, (v - deep) / (1 - deep)), 1e-30, 1 - 1e-16)
            weights[...] /= 1 - deep + deep / (decades * np.maximum(u, depth))
            yield u

    frequencies, source = np.zeros((*shape, d)), tails()
    for leaf in leaves:
        columns = list(leaf._columns(d))
        frequencies[..., columns] += _frequencies(leaf, (*shape, len(columns)), source, rng)
    return frequencies, weights / weights.sum(axis=1, keepdims=True)


def _spread_evenly(
    variables: int, shape: tuple[int, int], rng: np.random.Generator
) -> Iterator[Array]:
    """Each coordinate of uniform points that, within a set, leave no gaps in the unit cube.

    They lie on a randomly shifted lattice, whose steps are powers of a generalised golden ratio,
    and are jittered, since evenly spaced frequencies would make the functions repeat.
    """
    ratio, (sets, count) = 2.0, shape
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / max(variables, 2))
    for j in range(variables):
        lattice = np.arange(count) * (ratio**-j if j else 1 / count)
        yield (lattice + rng.random((sets, 1)) + rng.random(shape) / count) % 1


def _variables(leaf: Leaf, d: int) -> int:
    """How many tail probabilities make one of its frequencies."""
    if isinstance(leaf, Periodic):
        return len(leaf._columns(d))
    return 2 if isinstance(leaf, RationalQuadratic) else int(not isinstance(leaf, Cosine))


def _frequencies(
    leaf: Leaf, shape: tuple[int, int, int], tails: Iterator[Array], rng: np.random.Generator
) -> Array:
    if isinstance(leaf, Cosine | SHO | Periodic):
        cycles = rng.choice([-1.0, 1.0], shape)
        if isinstance(leaf, SHO):
            cycles[..., 0] *= _resonances(leaf.quality, next(tails))
        elif isinstance(leaf, Periodic):
            for j, length in enumerate(np.broadcast_to(leaf.length_scale, shape[2]).tolist()):
                cycles[..., j] *= _harmonics(length, next(tails))
        return np.asarray(cycles / leaf.period)
    # The spherical kernel is the overlap of two balls, on however few columns it acts.
    dimension = 3 if isinstance(leaf, Spherical) else shape[2]
    directions = rng.standard_normal((*shape[:2], dimension))
    radii = np.minimum(_radii(leaf, dimension, tails), _FASTEST * (1 + rng.random(shape[:2])))
    directions *= (radii / (2 * np.pi) / np.linalg.norm(directions, axis=-1))[..., None]
    return np.asarray(directions[..., : shape[2]] / leaf._value("length_scale"))


def _radii(leaf: Leaf, dimension: int, tails: Iterator[Array]) -> Array:
    """The lengths of angular frequencies, at a length scale of one."""
    from scipy import special

    u = next(tails)
    if isinstance(leaf, Spherical):
        return np.asarray(np.interp(u, *_ball_table()))
    if isinstance(leaf, Matern) and leaf.nu < _NORMAL:  # Student's t
        share = np.maximum(special.betaincinv(leaf.nu, dimension / 2, u), 1e-300)
        return np.asarray(np.sqrt(2 * leaf.nu * (1 / share - 1)))
    squares = special.chdtri(dimension, u)
    if isinstance(leaf, RationalQuadratic) and leaf.alpha < _NORMAL:  # a gamma mixture of normals
        squares *= special.gammainccinv(leaf.alpha, next(tails)) / leaf.alpha
    return np.asarray(np.sqrt(squares))


@functools.cache
def _ball_table() -> tuple[Array, Array]:
    """Rising tail probabilities of the radius 2z, where z has the density 6 j₁(z)² / π."""
    from scipy.special import sici, spherical_jn

    z = np.geomspace(_FASTEST, 1e-3, 8000)
    inside = sici(2 * z)[0] - z * (2 * spherical_jn(0, z) ** 2 + spherical_jn(1, z) ** 2)
    return np.maximum.accumulate(1 - 2 / np.pi * inside), 2 * z


def _harmonics(length: float, u: Array) -> Array:
    """Whole numbers n >= 0, where ±n each has the probability exp(-c) I_n(c), c = 1 / length²."""
    from scipy.special import ive, ndtri

    if length < _NORMAL**-0.5:
        return np.asarray(np.rint(-ndtri(u / 2) / max(length, 1 / _FASTEST)))
    orders = np.arange(int(20 + 10 / length), 0, -1)
    beyond = np.cumsum(2 * ive(orders, length**-2))
    return (len(orders) - np.searchsorted(beyond, u)).astype(float)


def _resonances(quality: float, u: Array) -> Array:
    """Frequencies f > 0 with a density in proportion to 1 / ((1 - f²)² + f² / quality²).

    In v = f - 1 / f that is a Cauchy density over 1 + f², and a grid in arsinh v resolves both the
    resonance of a high quality and the many decades of a low one.
    """
    quality = min(max(quality, 1e-130), 1e20)
    reach = abs(math.log(quality)) + 20
    grid, width = np.linspace(reach, -reach, int(400 * reach)), min(1 / quality, 1) / 2

    def frequency(position: Array) -> Array:
        return np.asarray(np.exp(np.arcsinh(width * np.sinh(position))))

    cauchy = np.cosh(grid) / (1 + (2 * width * quality * np.sinh(grid)) ** 2)
    density = cauchy / (1 + frequency(grid) ** 2)
    beyond = np.cumsum(density) - density / 2
    return frequency(np.interp(u, beyond / beyond[-1], grid))
