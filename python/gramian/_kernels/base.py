"""What every kernel offers to the layers above it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from .._description import class_named
from .._isa import core
from .._parameters import Hyperparameter, Param
from .._types import Array, Term
from .._value import Value

if TYPE_CHECKING:
    from .data_scales import DataScales
    from .ranges import Range

#: Coefficients by sorted factors. Factor j >= 0 is x[j] y[j], and ~i is the i-th stationary leaf.
Polynomial: TypeAlias = dict[tuple[int, ...], float]
#: Kernels for points with all their columns, each with the one that it reads: None for a constant.
ColumnFactors: TypeAlias = "list[tuple[int | None, Kernel]]"


class Kernel(Value, abstract=True):
    """The base of all kernels, which ``+``, ``*`` and ``**`` combine.

    A number stands for a `Constant`. An expression may nest 32 deep and hold 1024 kernels.
    """

    # Users call the operators and `summands`. The rest is the interface for solvers and fitting:
    # a kernel describes itself, so no layer above asks for its class. What a kernel does not say
    # is unknown, and whatever depends on it is refused or not attempted.

    __array_ufunc__ = None  # so that a NumPy number on the left defers to __rmul__
    depth = 1
    leaf_count = 1
    #: How many of its leaves call a Python function.
    python_calls = 0
    #: Whether some leaf chooses its columns by name.
    names_columns = False
    #: Whether some leaf is a `Categorical`, and whether some is an `Outputs`.
    has_levels = has_outputs = False
    #: The order nu of its roughest part, as for a Matérn kernel: infinite if it is analytic.
    smoothness = 0.0
    #: Whether it is analytic wherever its two points differ.
    is_smooth_off_zero = False
    #: Whether it depends only on the difference of its points.
    is_stationary = False
    #: Whether it is stationary, and also unchanged by the sign of each column's difference.
    is_even = False

    _caches = False
    _cache: tuple[int, core.Kernel] | None = None
    #: A kernel of the same structure, whose compiled form serves with these values.
    _origin: tuple[Kernel, Array] | None = None

    # The combinations are subclasses, so they are looked up as a description would name them.

    def __add__(self, other: Kernel | Param | float) -> Kernel:
        return _combined("Sum", self, other)

    def __radd__(self, other: Param | float) -> Kernel:
        starts_a_sum = type(other) is int and other == 0
        return self if starts_a_sum else _combined("Sum", other, self)

    def __mul__(self, other: Kernel | Param | float) -> Kernel:
        return _combined("Product", self, other)

    def __rmul__(self, other: Param | float) -> Kernel:
        return _combined("Product", other, self)

    def __pow__(self, exponent: int) -> Kernel:
        return _combined("Power", self, exponent)

    @property
    def summands(self) -> tuple[Kernel, ...]:
        """The terms of a sum, or else this kernel alone."""
        return (self,)

    # Structure

    def leaves(self) -> Iterator[Any]:
        """Each `Leaf`, from left to right. An input map counts as one."""
        raise NotImplementedError

    def nested_leaves(self) -> Iterator[Any]:
        """The leaves, with each input map followed by the leaves within it."""
        for leaf in self.leaves():
            yield from leaf.nested_leaves()

    def owners(self) -> list[int]:
        """For each hyperparameter, the position among `nested_leaves` of the one that has it."""
        return [i for i, leaf in enumerate(self.nested_leaves()) for _ in leaf.own_labels("")]

    def map_leaves(self, function: Callable[[Any], Kernel]) -> Kernel:
        """The same expression with each leaf replaced, from left to right, by one of its kind."""
        raise NotImplementedError

    def hyperparameters(self) -> list[Hyperparameter]:
        """Every hyperparameter, held ones too, in the order of the core's vector and gradients."""
        return [parameter for leaf in self.leaves() for parameter in leaf.hyperparameters()]

    def labels(self) -> list[str]:
        """A readable name for each hyperparameter. Leaves of one kind are numbered from one."""
        leaves = list(self.nested_leaves())
        kinds, labels = list(map(type, leaves)), []
        for i, (leaf, kind) in enumerate(zip(leaves, kinds, strict=True)):
            number = f"_{kinds[: i + 1].count(kind)}" if kinds.count(kind) > 1 else ""
            labels += leaf.own_labels(number)
        return labels

    def fewest_columns(self) -> int:
        """The least number of columns that its points can have."""
        return int(max(leaf.fewest_columns() for leaf in self.leaves()))

    def with_values(self, values: Array) -> Kernel:
        """The same kernel with new, unchecked numbers for all its hyperparameters."""
        kernel: Kernel = self.with_next_values(iter(values.tolist()))
        vars(kernel)["_origin"] = self._origin[0] if self._origin else self, values
        return kernel

    def with_next_values(self, values: Iterator[float]) -> Any:
        """The kernel, with as many values as it has hyperparameters taken from the iterator."""
        raise NotImplementedError

    def for_columns(self, names: Sequence[str] | None) -> Kernel:
        """An equal kernel, in which the names in ``dims=`` stand for positions among these."""
        if not self.names_columns:
            return self
        return self.map_leaves(lambda leaf: leaf.for_columns(names))

    def caching(self) -> Kernel:
        """An equal kernel, whose Python functions keep their answers for the last square."""
        kernel: Kernel = self._changed("_caches", True) if self.python_calls else self
        return kernel

    # Evaluation

    def compiled(self, d: int) -> core.Kernel:
        """The core's form, for points with d columns."""
        if (cache := self._cache) and cache[0] == d:
            return cache[1]
        if self._origin:
            compiled = self._origin[0].compiled(d).with_parameters(self._origin[1])
        else:
            functions = [leaf.tables for leaf in self._python_leaves()]
            functions = list(map(_CachedTables, functions)) if self._caches else functions
            values = [parameter.value for parameter in self.hyperparameters()]
            compiled = core.Kernel(list(self.terms(d)), values, d, functions)
        vars(self)["_cache"] = d, compiled
        return compiled

    def _python_leaves(self) -> list[Any]:
        leaves = self.nested_leaves() if self.python_calls else ()
        return [leaf for leaf in leaves if hasattr(leaf, "tables")]

    def python_tables(self) -> int:
        """How many matrices its Python functions give for a likelihood's gradient."""
        return sum(1 + len(leaf.hyperparameters()) for leaf in self._python_leaves())

    def prepared(self, X: Array) -> core.Points:
        """Points with the features that the core derives for this kernel."""
        return core.Points(self.compiled(X.shape[1]), X)

    def terms(self, d: int) -> Iterator[Term]:
        """The structure for points with d columns, in prefix order."""
        raise NotImplementedError

    def can_vanish(self) -> bool:
        """Whether some point might have no variance."""
        return any(leaf.can_vanish() for leaf in self.leaves())

    # For fitting

    def search_ranges(self, scales: DataScales, y: Array) -> list[Range]:
        """The bounds and starts of each hyperparameter, for these data."""
        return [bounds for leaf in self.leaves() for bounds in leaf.search_ranges(scales, y)]

    def amplitude_powers(self) -> dict[int, float]:
        """Positions and powers: multiplying each by c^power multiplies the kernel by c.

        It is empty if there are no such hyperparameters. Free ones are preferred to held ones.
        """
        return {}

    def with_inner_amplitudes(self) -> Kernel:
        """The kernel with an amplitude for every term of an inner sum, except one in each sum."""
        return self

    def balanced(
        self, scales: DataScales, centred: bool, wanted: float | None
    ) -> tuple[list[float], float]:
        """Logarithms of the amplitudes at which summands are equally large, and of the variance.

        The list has a zero for each other hyperparameter. The log variance is the `wanted` one if
        the amplitudes allow it. If `centred`, the points' mean counts as their origin.
        """
        raise NotImplementedError

    # For neighbour searches

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        """(d,): how fast the correlation falls along each column, of range `extents`."""
        self.refuse("the Vecchia solver", "has no length scales", "Use solver=gm.Dense()")

    def is_isotropic(self) -> bool:
        """Whether `inverse_lengths` are all equal, whatever the values of the hyperparameters."""
        return all(leaf.is_isotropic() for leaf in self.leaves())

    # For draws on grids

    def column_factors(self, d: int) -> ColumnFactors | None:
        """Kernels whose product it is, each on one column; None if it does not separate so."""
        return None

    def used_columns(self, d: int) -> list[int]:
        """The columns on which it depends, in order."""
        varying = (leaf for leaf in self.leaves() if leaf.column_factors(d) != [(None, leaf)])
        return sorted({column for leaf in varying for column in leaf.columns(d)})

    # For sampling along a line

    def peak_sharpness(self) -> float:
        """How narrow its periodic peaks are, as one over a `Periodic` length scale; 0 for none."""
        return 0.0

    # For random features

    def expansion(self, d: int, stationary: dict[Any, int]) -> Polynomial:
        """The kernel multiplied out. Each new leaf with a spectrum is numbered in `stationary`."""
        raise NotImplementedError

    def refuse(self, user: str, reason: str, remedy: str) -> NoReturn:
        """Say that this kernel lacks what something needs."""
        raise NotImplementedError(
            f"{user} cannot serve the {type(self).__name__} kernel, which {reason}. {remedy}"
        )

    def _changed(self, name: str, value: object) -> Any:
        """An unchecked copy with one other attribute, which is compiled afresh."""
        kernel = object.__new__(type(self))
        state = self.__dict__.copy()
        state[name], state["_cache"], state["_origin"] = value, None, None
        object.__setattr__(kernel, "__dict__", state)
        return kernel


class _CachedTables:
    """`Custom.tables`, remembered: a likelihood and its gradient ask for the same square."""

    def __init__(self, tables: Callable[..., Iterable[Array]]) -> None:
        self._tables = tables
        self._last: tuple[Array, Array, tuple[bool, ...], list[Array]] | None = None

    def __call__(self, X: Array, Y: Array | None, values: Array, *wanted: bool) -> Iterable[Array]:
        points, last_values, last_wanted, answer = self._last or (X[:0], values[:0], (), [])
        if X is not Y or len(X) < len(points):
            return self._tables(X, Y, values, *wanted)
        is_same = answer and np.array_equal(X, points) and np.array_equal(values, last_values)
        if is_same and (wanted == last_wanted or not any(wanted)):
            return answer if any(wanted) else answer[:1]
        known = answer[0] if is_same else None
        self._last, answer = None, []  # frees the old tables first
        answer += self._tables(X, X, values, *wanted, known)
        self._last = X, values, wanted, answer
        return answer


def _combined(kind: str, left: object, right: object) -> Kernel:
    kernel: Kernel = class_named(kind).of(left, right)
    return kernel
