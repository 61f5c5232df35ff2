"""Input maps: a kernel on other coordinates of some columns."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from .. import _inputs
from .._isa import core
from .._parameters import LARGEST, SMALLEST, Hyperparameter, Param, real
from .._types import Array, Term
from .algebra import Constant, checked_kernel, require_within_limits
from .base import Kernel
from .data_scales import DataScales
from .leaf import Dims, Leaf
from .periodic import Cyclic
from .ranges import Range

# A search for an angle starts from ellipses at so many angles, with axes in this ratio.
# benchmarks/tuning/angle_starts.py counts the optima that other choices miss.
_START_ANGLES = 6
_START_RATIO = 4.0
# An angle that is rounded to these steps shifts the tip of a 100:1 ellipse by under half its width.
_STEPS_A_DEGREE = 2


class Map(Leaf, abstract=True):
    """k(φ(x), φ(y)), where φ takes some columns, by default two, to `width` coordinates.

    To the kernels around it a map is one leaf, whose hyperparameters are its own and then those
    of its `kernel`. The ``dims=`` within count among the new coordinates.
    """

    min_columns = 2
    width: ClassVar[int]
    kernel: Kernel

    def __init__(self, kernel: Kernel, dims: Dims, **parameters: Hyperparameter) -> None:
        kind, kernel = type(self).__name__, checked_kernel(kernel)
        super().__init__(dims, **parameters)
        for leaf in kernel.leaves():
            if not leaf.takes_coordinates:
                raise ValueError(
                    f"{type(leaf).__name__} cannot act on the coordinates that {kind} makes."
                    f" Put it outside, as in {kind}(...) * {type(leaf).__name__}(...)"
                )
            try:
                leaf.columns(self.width)
            except ValueError as error:
                raise ValueError(
                    f"the kernel within {kind} sees only its {self.width} unnamed coordinates:"
                    f" {error}. The dims= of {kind} itself chooses the columns of X"
                ) from None
        self._wrap(kernel)

    def _wrap(self, kernel: Kernel) -> None:
        require_within_limits(1 + kernel.depth, kernel.leaf_count)
        vars(self).update(
            kernel=kernel,
            depth=1 + kernel.depth,
            leaf_count=kernel.leaf_count,
            python_calls=kernel.python_calls,
            smoothness=kernel.smoothness,
            has_spectrum=all(leaf.has_spectrum for leaf in kernel.leaves()),
        )

    def _check_width(self, width: int, hint: str = "") -> None:
        if width != 2:
            raise ValueError(
                f"{type(self).__name__} acts on two columns, not {width}"
                + (hint or ". Choose them with dims=")
            )

    # What a subclass supplies

    def coordinates(self, X: Array) -> Array:
        """(n, width): φ of points X, which have all their columns."""
        raise NotImplementedError

    def jacobians(self, X: Array) -> Array:
        """(n or 1, width, columns): the derivatives of φ by its columns."""
        raise NotImplementedError

    def bare(self, columns: Sequence[int]) -> Map:
        """The map with the same φ on these columns, and a constant kernel within."""
        raise NotImplementedError

    def rounded(self) -> Map:
        """Nearly the same φ, which a small change in a hyperparameter seldom changes."""
        return self

    def scales_of(self, scales: DataScales) -> DataScales:
        """The scales of the coordinates, from those of the raw points."""
        return DataScales(self.coordinates(scales.X))

    def sources_of(self, coordinates: Sequence[int], d: int) -> Sequence[int]:
        """The columns, out of d, on which these coordinates depend."""
        return self.columns(d)

    # The interface of every kernel: the inner kernel's answers at the mapped points

    def hyperparameters(self) -> list[Hyperparameter]:
        return super().hyperparameters() + self.kernel.hyperparameters()

    def nested_leaves(self) -> Iterator[Any]:
        yield self
        yield from self.kernel.nested_leaves()

    def with_next_values(self, values: Iterator[float]) -> Any:
        mapped = super().with_next_values(values)
        vars(mapped)["kernel"] = self.kernel.with_next_values(values)
        return mapped

    def terms(self, d: int) -> Iterator[Term]:
        yield self.formula, 1, len(self._parameters), self.columns(d), self.constants()
        yield from self.kernel.terms(self.width)

    def can_vanish(self) -> bool:
        return self.kernel.can_vanish()

    def search_ranges(self, scales: DataScales, y: Array) -> list[Range]:
        d = len(scales.vary)
        return [
            inner._replace(columns=self.sources_of(inner.columns, d)) if inner.columns else inner
            for inner in self.kernel.search_ranges(self.scales_of(scales), y)
        ]

    def amplitude_powers(self) -> dict[int, float]:
        first = len(self._parameters)
        return {first + i: power for i, power in self.kernel.amplitude_powers().items()}

    def with_inner_amplitudes(self) -> Kernel:
        mapped: Map = self._changed("kernel", self.kernel)
        mapped._wrap(self.kernel.with_inner_amplitudes())
        return mapped

    def balanced(
        self, scales: DataScales, centred: bool, wanted: float | None
    ) -> tuple[list[float], float]:
        logs, variance = self.kernel.balanced(self.scales_of(scales), centred, wanted)
        return [0.0] * len(self._parameters) + logs, variance

    def is_isotropic(self) -> bool:
        return False


class Sphere(Map):
    """A kernel on the globe, with no edge at the date line and none at the poles.

    Distance is the chord, the straight line through the sphere, which keeps every kernel valid. Up
    to 3,000 km on the Earth it is within 1% of the great circle.

    Parameters
    ----------
    kernel : Kernel
        It acts on three Cartesian coordinates, in the unit of the radius. The third points to the
        north pole, and the first to longitude zero on the equator.
    dims : pair of int or str, optional
        The columns of longitude and latitude, in that order and in degrees. By default the only
        two.
    radius : float
        By default the Earth's, in kilometres. It is never fitted.
    """

    formula = "sphere"
    width = 3
    takes_coordinates = False
    radius: float

    def __init__(self, kernel: Kernel, dims: Dims = None, radius: float = 6371.0) -> None:
        if isinstance(radius, Param):
            raise TypeError(f"radius is never fitted, so it must be a plain number, not {radius!r}")
        super().__init__(kernel, dims)
        vars(self).update(
            radius=_inputs.number(radius, "radius", SMALLEST, LARGEST),
            # Longitudes a turn apart differ, yet are at no distance.
            is_smooth_off_zero=self.kernel.is_smooth_off_zero and self.smoothness == math.inf,
        )

    def constants(self) -> Sequence[float]:
        return (self.radius,)

    def coordinates(self, X: Array) -> Array:
        return core.embed_on_sphere(X.take(self.columns(X.shape[1]), axis=1), self.radius)

    def jacobians(self, X: Array) -> Array:
        longitude = np.radians(X[:, self.columns(X.shape[1])[0]] % 360)
        x, y, z = self.coordinates(X).T
        east = -y, x, np.zeros(len(X))
        north = -z * np.cos(longitude), -z * np.sin(longitude), np.hypot(x, y)
        return np.asarray(np.radians([east, north]).T)

    def bare(self, columns: Sequence[int]) -> Map:
        return Sphere(checked_kernel(1.0), columns, self.radius)

    def _arguments(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "dims": self.dims, "radius": self.radius}


class Rotated(Map):
    """A kernel along turned axes: geometric anisotropy.

    Parameters
    ----------
    kernel : Kernel
        It acts on two coordinates, usually with a length scale for each.
    angle : float or Param
        The degrees from the first column's axis to the first coordinate's, anticlockwise: towards
        the second column's. A fit needs no hint of it.
    dims : pair of int or str, optional
        The columns to turn; by default the only two.
    """

    formula = "rotated"
    width = 2

    def __init__(self, kernel: Kernel, angle: float | Param = 0.0, dims: Dims = None) -> None:
        super().__init__(kernel, dims, angle=real(angle, "angle"))
        # A rough kernel of one coordinate has a kink all along the other.
        has_ridge = any(
            leaf.smoothness < math.inf and len(leaf.columns(2)) < 2 for leaf in self.kernel.leaves()
        )
        vars(self).update(
            is_stationary=self.kernel.is_stationary,
            is_smooth_off_zero=self.kernel.is_smooth_off_zero and not has_ridge,
        )

    @property
    def angle(self) -> float:
        """The angle, in degrees."""
        return float(self.values()["angle"])

    def coordinates(self, X: Array) -> Array:
        first, second = self.columns(X.shape[1])
        by_first, by_second = self.jacobians(X)[0].T
        return np.asarray(X[:, first, None] * by_first + X[:, second, None] * by_second)

    def jacobians(self, X: Array) -> Array:
        radians = math.radians(math.fmod(self.angle, 360))
        cosine, sine = math.cos(radians), math.sin(radians)
        return np.array([[[cosine, sine], [-sine, cosine]]])

    def bare(self, columns: Sequence[int]) -> Map:
        return Rotated(checked_kernel(1.0), self.angle, columns)

    def rounded(self) -> Map:
        steps = round(math.fmod(self.angle, 360) * _STEPS_A_DEGREE)
        return Rotated(self.kernel, steps / _STEPS_A_DEGREE, self.dims)

    def search_ranges(self, scales: DataScales, y: Array) -> list[Range]:
        inner, given = super().search_ranges(scales, y), self.angle
        # Half a turn changes nothing, so no optimum is held back by these bounds.
        angle = Range(given - 360, given + 360, given, given, unit=math.degrees(1))
        if not self.hyperparameters()[0].is_free or self.kernel.is_isotropic():
            return [angle, *inner]
        turns = (np.arange(_START_ANGLES) * 180 / _START_ANGLES).tolist()
        columns = list(self.columns(len(scales.vary)))
        # A period shows only from very near the right angle, so that must come from the data.
        cyclic = [leaf for leaf in self.kernel.leaves() if isinstance(leaf, Cyclic)]
        if cyclic and scales.vary[columns].all():
            wave = scales.wave_angle(columns, y) - 90 * cyclic[0].columns(2)[0]
            inner = Map.search_ranges(Rotated(self.kernel, wave, columns), scales, y)
            turns.insert(0, wave - given)
        lengths: dict[int, list[int]] = defaultdict(list)
        for i, owner in enumerate(self.kernel.owners()):
            lengths[owner] += [i] * inner[i].is_length
        for i, j in (pair for pair in lengths.values() if len(pair) == 2):
            inner[i], inner[j] = _elongated(inner[i], inner[j])
        peaks = [given + (turn + 90) % 180 - 90 for turn in turns]
        return [angle._replace(smooth=peaks[0], rough=peaks[0], peaks=peaks), *inner]

    def _arguments(self) -> dict[str, Any]:
        return {"kernel": self.kernel, **super()._arguments()}


def sphere_of(kernel: Kernel) -> Sphere | None:
    """Its first leaf that takes two columns for longitude and latitude, if there is one."""
    return next((leaf for leaf in kernel.leaves() if isinstance(leaf, Sphere)), None)


def globes_of(kernel: Kernel, d: int) -> tuple[tuple[int, ...], ...]:
    """The pairs of columns, out of d, that some `Sphere` takes for longitude and latitude."""
    spheres = (leaf for leaf in kernel.leaves() if isinstance(leaf, Sphere))
    return tuple({sphere.columns(d)[0]: tuple(sphere.columns(d)) for sphere in spheres}.values())


def wraps_around(kernel: Kernel) -> bool:
    """Whether it reads points only through a `Sphere`, so that longitudes repeat after 360."""
    return all(isinstance(leaf, Sphere | Constant) or leaf.has_outputs for leaf in kernel.leaves())


def _elongated(first: Range, second: Range) -> list[Range]:
    """The ranges of two lengths whose axes may turn. A circle has no slope by its angle."""
    low, high = min(first.low, second.low), max(first.high, second.high)
    smooth, rough = (first.smooth + second.smooth) / 2, (first.rough + second.rough) / 2
    half = math.log(_START_RATIO) / 2
    return [
        length._replace(low=low, high=high, smooth=smooth + shift, rough=rough + shift)
        for length, shift in ((first, half), (second, -half))
    ]
