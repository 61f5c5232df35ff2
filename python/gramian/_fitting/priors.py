"""The default priors, for the parameters to which the user gave none.

Each is centred on what the data's scales suggest, so none depends on units. The densities are in
cpp/gramian/fitting/prior.hpp, and benchmarks/calibration.py measures what they give.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._isa import core
from .._kernels.ranges import Range
from .._parameters import ParameterVector
from .._types import Array

#: The centre of a length is √d deviations of its column, which is half the smoothest start.
_BELOW_SMOOTHEST = math.log(2)
#: In a kernel with several lengths for a column, they are meant to differ.
_LEVEL_DEVIATION, _LEVEL_DEVIATION_OF_SEVERAL = 1.2, 2.5
#: Among more columns, more would part from the rest by chance, so the spread falls as 1/√d.
_SPREAD_SCALE, _LEAST_SPREAD_SCALE, _FEW_COLUMNS = 1.0, 0.5, 10
_NOISE_SCALE = 0.3
#: Gives exact data a quarter of the weight, spread over ratios down to about 1e-6.
_EXACT_HEIGHT = 0.03
#: Nearly flat in the logarithms of the shares, since a rise may dwarf the detail upon it.
_CONCENTRATION = 0.1
#: Of the logarithm of any other positive parameter, such as a shape; and of a variance.
_DEVIATION, _VARIANCE_DEVIATION = 2.0, 4.0


def default_prior(
    owners: Sequence[int],
    vector: ParameterVector,
    ranges: Sequence[Range],
    centring: Array,
    powers: Array,
    is_scalable: bool,
) -> core.Prior:
    """That of a search space with these attributes. The scale is flat if it can be profiled."""
    centre, precision = np.array([each.smooth for each in ranges]) + centring, np.zeros(len(ranges))
    groups: dict[int, list[int]] = {}
    amplitudes, noises, of_noise = [], [], vector.parts["noise"]
    for i, (each, own, position) in enumerate(
        zip(vector.free, ranges, vector.first_uses, strict=True)
    ):
        if of_noise.start <= position < of_noise.stop:
            noises += [] if each.prior else [i]
        elif powers[position]:
            amplitudes.append((i, float(powers[position])))
        elif each.prior:
            continue
        elif each.is_real:
            precision[i] = own.deviation**-2
        elif own.is_length:
            centre[i] -= _BELOW_SMOOTHEST
            groups.setdefault(owners[position], []).append(i)
        else:
            centre[i] += (own.rough - own.smooth) / 2
            deviation = _VARIANCE_DEVIATION if own.is_variance else _DEVIATION
            precision[i] = (deviation + abs(own.rough - own.smooth) / 2) ** -2
    weighs = not any(vector.free[i].prior for i, _ in amplitudes)
    if not weighs:
        for i, _ in amplitudes:
            precision[i] = 0 if vector.free[i].prior else _VARIANCE_DEVIATION**-2
    widest = max([_FEW_COLUMNS, *map(len, groups.values())])
    constants = (
        _LEVEL_DEVIATION_OF_SEVERAL if len(groups) > 1 else _LEVEL_DEVIATION,
        max(_SPREAD_SCALE * math.sqrt(_FEW_COLUMNS / widest), _LEAST_SPREAD_SCALE),
        _NOISE_SCALE,
        _EXACT_HEIGHT,
        _CONCENTRATION * weighs,
        _VARIANCE_DEVIATION**-2 * (weighs and not is_scalable),
    )
    return core.Prior(centre, precision, list(groups.values()), amplitudes, noises, constants)
