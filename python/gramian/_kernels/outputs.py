"""The kernel between outputs, and the forms in which solvers are given an expression with it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._parameters import Fixed
from .._types import Array, ArrayLike, Indices, Term
from .algebra import Constant, Power, Product, Sum
from .base import Kernel
from .indexed import Table
from .leaf import Leaf


class Outputs(Table):
    """A covariance between the columns of y, for co-kriging and models of several fidelities.

    Times a kernel of the points it is the intrinsic coregionalisation model, and a sum of such
    products is the linear one. With it NaN in y is a gap, and each output has its own noise and
    trend. A summand without it is one function that all the outputs share.

    Parameters
    ----------
    covariance : array_like, shape (t, t), optional
        The matrix, from which a fit starts unless it is `Fixed`.
    rank : int, optional
        The matrix is W Wᵀ, where W has so many columns. By default it is full.
    """

    has_outputs = True

    def __init__(
        self, covariance: ArrayLike | Fixed | None = None, rank: int | None = None
    ) -> None:
        super().__init__(None, covariance, rank)

    def terms(self, d: int) -> Iterator[Term]:
        if self.dims is None:
            raise NotImplementedError(
                "Outputs acts between the columns of y, so only a GP's own methods can use it."
                " GP(kernel).covariance(X, cross=True) is its Gram matrix"
            )
        return super().terms(d)

    def features(self) -> tuple[Array, Array]:
        """The number of each output, and rows whose products are the kernel."""
        return np.arange(self.size, dtype=float), self.root()


def output_count(kernel: Kernel) -> int:
    """How many outputs its covariances are for; zero if none was given."""
    return max(leaf.size for leaf in kernel.leaves() if leaf.has_outputs)  # type: ignore[no-any-return]


def for_outputs(kernel: Kernel, t: int) -> Kernel:
    """The kernel in which each `Outputs` has t rows."""
    sizes = {leaf.size for leaf in kernel.leaves() if leaf.has_outputs}
    if wrong := sizes - {0, t}:
        raise ValueError(f"Outputs has a covariance of {max(wrong)} rows, but y has {t} output(s)")
    if sizes == {t}:
        return kernel
    return kernel.map_leaves(lambda leaf: leaf.sized(t) if leaf.has_outputs else leaf)


def on_stacked_points(kernel: Kernel, d: int) -> Kernel:
    """The kernel of points whose d columns are followed by the number of an output."""

    def placed(leaf: Leaf) -> Kernel:
        if isinstance(leaf, Constant):
            return leaf
        return leaf.on_columns([d] if leaf.has_outputs else leaf.columns(d))

    return kernel.map_leaves(placed)


def follows_units(kernel: Kernel) -> bool:
    """Whether each term has one `Outputs`, so that the rows of each W are in the outputs' units."""
    return _degrees(kernel) == {1}


def _degrees(kernel: Kernel) -> set[int]:
    """How many `Outputs` the terms have, once it is multiplied out; two stands for more too."""
    if isinstance(kernel, Sum):
        return set().union(*map(_degrees, kernel.parts))
    if isinstance(kernel, Power):
        of_base = _degrees(kernel.base)
        return of_base if kernel.exponent == 1 else {2 * bool(degree) for degree in of_base}
    degrees = {int(isinstance(kernel, Outputs))}
    for part in kernel.parts if isinstance(kernel, Product) else ():
        degrees = {min(a + b, 2) for b in _degrees(part) for a in degrees}
    return degrees


def hyperparameter_units(kernel: Kernel, units: Array) -> Array:
    """The unit of each hyperparameter, given those of the outputs of a kernel that follows them."""
    by_leaf = [
        units[leaf.entries()[0]] if leaf.has_outputs else np.ones(len(leaf.hyperparameters()))
        for leaf in kernel.leaves()
    ]
    return np.concatenate(by_leaf)


def in_units(kernel: Kernel, units: Array, keeps_defaults: bool = False) -> Kernel:
    """The kernel of the outputs, once each is divided by its unit.

    A covariance that nobody gave has no units, and stays as it is if it `keeps_defaults`.
    """

    def divided(leaf: Any) -> Any:
        if not leaf.has_outputs or (keeps_defaults and leaf.is_default):
            return leaf
        return leaf.with_next_values(iter((leaf.root() / units[:, None])[leaf.entries()].tolist()))

    return kernel.map_leaves(divided)


class Separated(NamedTuple):
    """A kernel as one `Outputs` times a kernel of the points alone."""

    table: Outputs
    #: The other factors, after an amplitude of one.
    rest: Kernel
    #: The positions, among the whole kernel's hyperparameters, of the table's and of the others.
    entries: Indices
    others: Indices


def separated(kernel: Kernel) -> Separated | None:
    """The kernel as a `Separated` product, or None if it is not one."""
    parts: Any = kernel.parts if isinstance(kernel, Product) else (kernel,)
    table, *more = (part for part in parts if part.has_outputs)
    if more or not isinstance(table, Outputs):
        return None
    is_entry = np.array([part is table for part in parts for _ in part.hyperparameters()])
    rest = Product([Constant(), *(part for part in parts if part is not table)])
    return Separated(table, rest, np.flatnonzero(is_entry), np.flatnonzero(~is_entry))
