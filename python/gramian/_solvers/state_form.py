"""A kernel's state-space form, and prior draws that simulate its state along the line."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .. import _memory
from .._isa import core
from .._kernels import Kernel
from .._types import Array
from .draws import PriorSampler
from .line import Line

_NUMBERS_AT_ONCE = 2**24  # in the tables of one batch of draws

# Rough nanoseconds for each unit of work; benchmarks/tuning/state_space_costs.py measures them.
_SIMULATION_STEP_NS, _SIMULATION_ROOT_NS = 20, 2
_CHOLESKY_NS, _PRODUCT_NS, _ENTRY_NS, _ENTRY_STATE_NS, _NORMAL_NS = 0.01, 0.05, 3, 0.5, 10
_SIMULATION_CALL_NS = 2e4  # an allowance for its further Python calls


class StateForm(NamedTuple):
    """The sizes of a kernel's state-space form."""

    column: int  # of the points
    size: int  # of the state
    entries: int  # that need not be zero, in the transition matrix
    largest_tile: int  # on its diagonal
    variance: float


def state_form(kernel: Kernel, d: int) -> StateForm | None:
    """For points with d columns; None if the kernel has no state-space form."""
    return _form_of(kernel.compiled(d))


@lru_cache(maxsize=1)  # since a cost and then a plan ask for it
def _form_of(compiled: core.Kernel) -> StateForm | None:
    sizes = core.state_space_form(compiled)
    return None if sizes is None else StateForm(*sizes)


def sequential_sampler(
    kernel: Kernel, X: Array, Q: Array, count: int, rng: np.random.Generator
) -> PriorSampler | None:
    """Simulates the state from each point to the next, if there is one and that is the cheaper."""
    form, n, m = state_form(kernel, Q.shape[1]), len(X), len(Q)
    if form is None or not simulation_is_cheaper(form.size, n, m, count):
        return None
    column, size = form[:2]
    line = Line(np.concatenate([X[:, column], Q[:, column]]))

    def draw(batch: int) -> Array:
        _memory.require(size * batch * (n + m), f"a draw at {n + m} points")
        normals = rng.standard_normal(((n + m) * size, batch))
        prior = core.state_space_draw(kernel.compiled(Q.shape[1]), line.times, normals)
        return line.unsorted(prior)

    return PriorSampler(draw, rng, 1 + _NUMBERS_AT_ONCE // (3 * size * (n + m)))


def simulation_is_cheaper(size: int, n: int, m: int, count: int) -> bool:
    """Whether draws at m queries are quicker along the line than from their covariance.

    Both sides are rough nanoseconds. `size` is that of the state, and n counts the data.
    """
    step = size * (_SIMULATION_STEP_NS * count + _SIMULATION_ROOT_NS * size)
    entry = _CHOLESKY_NS * m + _PRODUCT_NS * count + _ENTRY_NS + _ENTRY_STATE_NS * size
    return _SIMULATION_CALL_NS + (n + m) * step < m * (m * entry + _NORMAL_NS * count)
