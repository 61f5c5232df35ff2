"""The constants that set how large a kernel and its summands are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from .._kernels import Constant, Kernel, Power, Product, Sum
from .._kernels.expression import Combination
from .._parameters import is_free, value_of
from .._types import Array

#: The entry of an amplitude that the user did not give. It is known by its identity.
ADDED = float("1")


def with_amplitudes(kernel: Kernel) -> Kernel:
    """The kernel, with an amplitude for each summand that has none."""
    parts = [_scalable(_weighted(part)) for part in kernel.summands]
    return Sum(parts) if isinstance(kernel, Sum) else parts[0]


def _scalable(kernel: Kernel) -> Kernel:
    return kernel if gain(kernel) else Constant(ADDED) * kernel


def _weighted(kernel: Kernel) -> Kernel:
    """Gives inner summands amplitudes too, but for one in each sum, which the others match."""
    if not isinstance(kernel, Combination):
        return kernel
    if isinstance(kernel, Product) and any(_is_held(part) for part in kernel.parts):
        return kernel
    parts = [_weighted(part) for part in kernel.parts]
    if isinstance(kernel, Sum):
        for i in [i for i, part in enumerate(parts) if not gain(part)][1:]:
            parts[i] = _scalable(parts[i])
    return Power(parts[0], kernel.exponent) if isinstance(kernel, Power) else type(kernel)(parts)


def _is_held(kernel: Kernel) -> bool:
    return isinstance(kernel, Constant) and not is_free(kernel._entries()[0])


def _placed(kernel: Combination, first: int) -> Iterator[tuple[Kernel, int]]:
    """Each part, and the position of its first entry."""
    for part in kernel.parts:
        yield part, first
        first += len(part._entries())


def gain(kernel: Kernel, first: int = 0) -> dict[int, float]:
    """The positions of entries, and powers: multiplying each by c^power multiplies the kernel by c.

    It is empty if there are no such entries, and free ones are preferred to held ones.
    """
    if not isinstance(kernel, Combination):
        return {first: 1.0} if isinstance(kernel, Constant) else {}
    gains = [gain(*placed) for placed in _placed(kernel, first)]
    if isinstance(kernel, Power):
        return {position: power / kernel.exponent for position, power in gains[0].items()}
    if isinstance(kernel, Sum):
        return {k: v for each in gains for k, v in each.items()} if all(gains) else {}
    return gains[_carrier(kernel)]


def _carrier(kernel: Combination) -> int:
    """Which factor carries the amplitude of a product."""

    def rank(part: Kernel) -> int:
        entries, own = part._entries(), gain(part)
        return bool(own) * (1 + all(is_free(entries[position]) for position in own))

    ranks = [rank(part) for part in kernel.parts]
    return ranks.index(max(ranks))


def balanced(kernel: Kernel, variance: Callable[[Kernel], float], log_total: float) -> Array:
    """For each entry that is a constant, the logarithm at which all summands are equally large.

    `variance` gives the logarithm of a leaf's, and `log_total` is that of the whole kernel's.
    """
    logs = np.zeros(len(kernel._entries()))

    def settle(node: Kernel, first: int, wanted: float | None) -> float:
        if isinstance(node, Constant):
            entry = node._entries()[0]
            logs[first] = (wanted or 0.0) if is_free(entry) else math.log(value_of(entry) or 1.0)
            return float(logs[first])
        if not isinstance(node, Combination):
            return variance(node)
        parts = list(_placed(node, first))
        if isinstance(node, Power):
            return node.exponent * settle(*parts[0], wanted and wanted / node.exponent)
        if isinstance(node, Product):
            carrier = parts.pop(_carrier(node))
            rest = sum(settle(*part, None) for part in parts)
            return rest + settle(*carrier, None if wanted is None else wanted - rest)
        if wanted is None or not gain(node):
            share = max(settle(*part, -math.inf) for part in parts)
            share = share if math.isfinite(share) else 0.0
        else:
            share = wanted - math.log(len(parts))
        return float(np.logaddexp.reduce([settle(*part, share) for part in parts]))

    settle(kernel, 0, log_total)
    return logs
