"""The default priors, for the parameters to which the user gave none.

Each is centred on what the data's scales suggest, so none depends on units. The densities are in
cpp/gramian/fitting/prior.hpp, and benchmarks/calibration.py measures what they give.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._isa import core
from .._kernels.ranges import Range
from .._parameters import ParameterVector
from .._types import Array

#: The centre of a length is √d deviations of its column, which is half the smoothest start.
_BELOW_SMOOTHEST = math.log(2)
#: The deviation of the log length that a leaf's columns share. It is greater if several leaves have
#: lengths, since those are meant to differ.
_LEVEL_DEVIATION, _LEVEL_DEVIATION_OF_SEVERAL = 1.2, 2.5
#: The spread of the log lengths about that level. Among many columns some would differ from the
#: rest by chance, so beyond a few columns it falls as 1/√d.
_SPREAD_SCALE, _LEAST_SPREAD_SCALE, _FEW_COLUMNS = 1.0, 0.5, 10
#: The median ratio of the noise's deviation to the kernel's, for data that are not exact.
_NOISE_SCALE = 0.3
#: The height of the flat part of that ratio's density. It gives exact data a quarter of the
#: weight, spread over ratios down to about 1e-6.
_EXACT_HEIGHT = 0.03
#: The Dirichlet concentration of the summands' shares. It is small, since a trend may dwarf the
#: detail upon it.
_CONCENTRATION = 0.1
#: The deviation of the logarithm of any other positive parameter, and that of a variance.
_DEVIATION, _VARIANCE_DEVIATION = 2.0, 4.0


class NormalPrior(NamedTuple):
    """An informative prior: independent normals on combinations of the parameters' logarithms.

    The parameters are the kernel's free ones, whose medians are their given values, and lastly the
    noise. The medians of the variances are shares of that of y, but only their ratios matter much.
    """

    #: A square matrix, with a combination in each row. Only the last row involves the noise.
    combinations: Array
    deviations: Array
    median_noise: float

    def in_search_space(
        self, vector: ParameterVector, powers: Array, is_scalable: bool
    ) -> PlacedPrior:
        """The prior for a search's arguments. A noise that the user specified is left out."""
        places = list(range(len(self.deviations) - 1))
        noises = [i for at, i in vector.links if at in range(len(powers))[vector.parts["noise"]]]
        if len(noises) == 1 and vector.free[noises[0]].param is None:
            places += noises
        size, scale = len(places), powers[vector.first_uses][places]
        medians = [*vector.parameters[: len(self.deviations) - 1], self.median_noise][:size]
        root = self.combinations[:size, :size] / self.deviations[:size, None]
        # The common scale of the variances is integrated out, under a flat or a broad prior.
        whitened = (root * scale).sum(axis=1)
        along, total = (root.T * whitened).sum(axis=1), np.square(whitened).sum()
        total += 0 if is_scalable else _VARIANCE_DEVIATION**-2
        precision = core.product(root.T, root) - np.outer(along, along) / total
        return PlacedPrior(places, np.log(medians), precision)


class PlacedPrior(NamedTuple):
    """A normal prior on the search's arguments at some places."""

    places: list[int]
    centre: Array
    precision: Array


def default_prior(
    owners: Sequence[int],
    vector: ParameterVector,
    ranges: Sequence[Range],
    centring: Array,
    powers: Array,
    is_scalable: bool,
    informative: PlacedPrior | None = None,
) -> core.Prior:
    """The prior for a search space with these attributes. The scale is flat if `is_scalable`.

    An `informative` prior replaces it for some of the parameters.
    """
    centre = np.array([limits.smooth for limits in ranges]) + centring
    precision = np.zeros(len(ranges))
    lengths_by_leaf: dict[int, list[int]] = {}
    amplitudes, noises, noise_positions = [], [], vector.parts["noise"]
    for i, (parameter, limits, position) in enumerate(
        zip(vector.free, ranges, vector.first_uses, strict=True)
    ):
        if informative and i in informative.places:
            continue
        if noise_positions.start <= position < noise_positions.stop:
            noises += [] if parameter.prior else [i]
        elif powers[position]:
            amplitudes.append((i, float(powers[position])))
        elif parameter.prior:
            continue
        elif parameter.is_real:
            precision[i] = limits.deviation**-2
        elif limits.is_length:
            centre[i] -= _BELOW_SMOOTHEST
            lengths_by_leaf.setdefault(owners[position], []).append(i)
        else:
            centre[i] += (limits.rough - limits.smooth) / 2
            deviation = _VARIANCE_DEVIATION if limits.is_variance else _DEVIATION
            precision[i] = (deviation + abs(limits.rough - limits.smooth) / 2) ** -2
    has_shares = not any(vector.free[i].prior for i, _ in amplitudes)
    if not has_shares:
        for i, _ in amplitudes:
            precision[i] = 0 if vector.free[i].prior else _VARIANCE_DEVIATION**-2
    groups = list(lengths_by_leaf.values())
    widest = max([_FEW_COLUMNS, *map(len, groups)])
    constants = (
        _LEVEL_DEVIATION_OF_SEVERAL if len(groups) > 1 else _LEVEL_DEVIATION,
        max(_SPREAD_SCALE * math.sqrt(_FEW_COLUMNS / widest), _LEAST_SPREAD_SCALE),
        _NOISE_SCALE,
        _EXACT_HEIGHT,
        _CONCENTRATION * has_shares,
        _VARIANCE_DEVIATION**-2 * (has_shares and not is_scalable),
    )
    joint = np.diag(precision)
    if informative:
        centre[informative.places] = informative.centre
        joint[np.ix_(informative.places, informative.places)] = informative.precision
    return core.Prior(centre, joint, groups, amplitudes, noises, constants)
