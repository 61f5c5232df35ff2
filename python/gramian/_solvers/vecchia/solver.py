"""Vecchia's (1988) approximation: each point depends on its nearest earlier neighbours alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import _inputs
from ..._isa import core
from ..._kernels import Kernel, Map
from ..._types import Array, ArrayLike, Indices
from ..base import Plan, Solver
from ..distributed import Connection
from ..factor import Factor, Noise, System
from .conditioning import NEIGHBORS_OF_A_QUERY, Conditioning
from .factor import VecchiaFactor
from .neighbors import SearchCoordinates, metric, require_lengths
from .plan import VecchiaPlan
from .probes import Probes, excess, most_inducing


class Vecchia(Solver):
    """An approximate solver for large data, in O(n log n) time and O(n) memory.

    The points are put in max-min order, from coarse to fine, and each is conditioned on its nearest
    earlier ones. Distance is measured in the kernel's length scales. A prediction is made only
    once, so it is given twice as many neighbours. With n neighbours this is the dense model.

    Under much noise, long ranges or a sum of kernels, distant data still matter. Inducing points
    then carry the long range, and the neighbours only what is left.

    Parameters
    ----------
    neighbors : int
        How many each point is conditioned on. The time grows as the square, and later the cube.
    inducing : int, optional
        The number of inducing points, which are the first in the order. By default as many as
        sharpen the predictions, from none to 256, or none if `weights` are given.
    weights : sequence of float, optional
        What to multiply each column by when seeking neighbours. By default one over its length
        scale, which a fit keeps up to date.
    breaks : sequence of int, optional
        Rows at which a later batch of data begins. Each batch is ordered after the earlier ones,
        as it is when a posterior is conditioned on it.
    maps : sequence of Sphere or Rotated, optional
        Their coordinates follow the columns of X, and have `weights` too. Without weights, the
        kernel's own maps are taken.
    """

    distributes = is_local = True

    neighbors: int
    inducing: int | None
    weights: tuple[float, ...] | None
    breaks: tuple[int, ...] | None
    maps: tuple[Map, ...] | None

    def __init__(
        self,
        neighbors: int = 30,
        inducing: int | None = None,
        *,
        weights: ArrayLike | None = None,
        breaks: Sequence[int] | None = None,
        maps: Sequence[Map] | None = None,
    ) -> None:
        if maps and (weights is None or not all(isinstance(each, Map) for each in maps)):
            raise TypeError("maps must hold Sphere or Rotated kernels, and needs weights= too")
        given = [] if breaks is None else np.ravel(breaks).tolist()
        rows = sorted({_inputs.integer(row, "breaks", 1) for row in given})
        if inducing is not None or weights is not None:
            inducing = 0 if inducing is None else _inputs.integer(inducing, "inducing")
        vars(self).update(
            inducing=inducing,
            neighbors=_inputs.integer(neighbors, "neighbors", 1),
            weights=None if weights is None else _checked_weights(weights),
            breaks=tuple(rows) or None,
            maps=tuple(maps) if maps else None,
            adapts=weights is None,
        )

    def _arguments(self) -> dict[str, Any]:
        names = "neighbors", "inducing", "weights", "breaks", "maps"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> Vecchia:
        """Releases before 0.3 had no inducing points."""
        return cls(**{"inducing": 0, **arguments})

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        """Points after a head's are ordered last, so the likelihoods differ by their density."""
        if isinstance(head, VecchiaFactor):
            conditioning = head.conditioning
            if len(X) > len(head.X):
                conditioning = conditioning.extended(X, [len(X)])
            solver = _stored_solver(conditioning, head.plan.solver.inducing)
            return VecchiaPlan(solver, X, conditioning, client, None)
        require_lengths(kernel, X.shape[1])
        if len(X) == 0:
            return VecchiaPlan(self, X, None, None, None)
        ends = [*(row for row in self.breaks or () if row < len(X)), len(X)]
        first = X[: ends[0]]
        weights, maps = (self.weights, self.maps or ()) if self.weights else metric(kernel, first)
        coordinates = SearchCoordinates(weights, first, maps)
        conditioning = Conditioning(self.neighbors, weights, coordinates).extended(X, ends)
        chooser = self if self.adapts else None
        solver = _stored_solver(conditioning, self.inducing)
        return VecchiaPlan(solver, X, conditioning, client, chooser)

    def choices(self) -> dict[str, Any]:
        return {"inducing": f"{self.inducing} points"} if self.inducing else {}

    def for_rows(self, rows: Indices) -> Solver:
        breaks = np.searchsorted(rows, self.breaks or ()).tolist()
        return Vecchia(**{**self._arguments(), "breaks": breaks})


def sharper(kernel: Kernel, X: Array, noise: Noise, first: Vecchia, second: Vecchia) -> Vecchia:
    """Of two solvers, the one whose predictions are forecast to have the less variance.

    One that leaves its number of inducing points open is judged with the most that it may take.
    """
    distinct = core.number_sites(X)[1]
    X, noise = X[distinct], noise._replace(known=noise.known[distinct])
    weights, maps = metric(kernel, X)
    coordinates = SearchCoordinates(weights, X, maps)
    conditioning = Conditioning(1, weights, coordinates).extended(X, [len(X)])
    most_neighbors = NEIGHBORS_OF_A_QUERY * max(first.neighbors, second.neighbors)
    probes = Probes(System(kernel, X, noise, X[:, :0], 0, 0.0), conditioning, most_neighbors)

    def variances(solver: Vecchia) -> Array:
        inducing = most_inducing(len(X)) if solver.inducing is None else solver.inducing
        return probes.variances(NEIGHBORS_OF_A_QUERY * solver.neighbors, inducing)

    return second if excess(variances(first), variances(second)) > 0 else first


def _stored_solver(conditioning: Conditioning, inducing: int | None) -> Vecchia:
    """The solver that makes these choices for any kernel. Its many breaks need no checking."""
    solver = Vecchia(
        conditioning.neighbors, weights=conditioning.weights, maps=conditioning.coordinates.maps
    )
    vars(solver).update(inducing=inducing, breaks=conditioning.ends[1:-1] or None)
    return solver


def _checked_weights(weights: ArrayLike) -> tuple[float, ...]:
    array = _inputs.floats(weights, "weights")
    if array.ndim != 1 or not len(array) or (array < 0).any():
        raise ValueError(f"weights must hold a number from zero for each column, not {weights!r}")
    return tuple(array.tolist())
