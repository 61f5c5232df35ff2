"""The tree of sums, products and powers, and what its leaves have in common."""

from __future__ import annotations

import numbers
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from .. import _inputs
from .._isa import core
from .._parameters import Entry, Param, scalar, value_of, with_value
from .._types import Array, Term
from .._value import Value

MAX_DEPTH = 32
MAX_LEAVES = 1024


class Kernel(Value):
    """The base of all kernels, which ``+``, ``*`` and ``**`` combine.

    A number stands for a `Constant`. An expression may nest 32 deep and hold 1024 kernels.
    """

    __array_ufunc__ = None  # so that a NumPy number on the left defers to __rmul__
    _depth = 1
    _size = 1
    #: How many of its leaves call a Python function.
    _calls = 0
    _cache: tuple[int, core.Kernel] | None = None
    #: A kernel of the same structure, whose compiled form serves with these values.
    _origin: tuple[Kernel, Array] | None = None

    def __add__(self, other: Kernel | Entry) -> Kernel:
        return _combine(Sum, self, other)

    def __radd__(self, other: Entry) -> Kernel:
        starts_a_sum = type(other) is int and other == 0
        return self if starts_a_sum else _combine(Sum, other, self)

    def __mul__(self, other: Kernel | Entry) -> Kernel:
        return _combine(Product, self, other)

    def __rmul__(self, other: Entry) -> Kernel:
        return _combine(Product, other, self)

    def __pow__(self, exponent: int) -> Kernel:
        return Power(self, exponent)

    @property
    def summands(self) -> tuple[Kernel, ...]:
        """The terms of a sum, or else this kernel alone."""
        return (self,)

    def _leaves(self) -> Iterator[Leaf]:
        raise NotImplementedError

    def _terms(self, d: int) -> Iterator[Term]:
        """The structure for points with d columns, in prefix order."""
        raise NotImplementedError

    def _renewed(self, values: Iterator[float]) -> Kernel:
        """The same tree, whose entries take the next values from left to right."""
        raise NotImplementedError

    def _entries(self) -> list[Entry]:
        """Every hyperparameter, held ones too, in the order of the core's vector."""
        return [entry for leaf in self._leaves() for entry in leaf._entries()]

    def _names(self) -> list[str]:
        """A readable name for each entry. Leaves of the same kind are numbered from one."""
        leaves = list(self._leaves())
        totals, seen = Counter(map(type, leaves)), Counter[type]()
        names = []
        for leaf in leaves:
            kind = type(leaf)
            seen[kind] += 1
            prefix = re.sub("(?<=[a-z])(?=[A-Z])", "_", kind.__name__).lower()
            prefix += f"_{seen[kind]}" if totals[kind] > 1 else ""
            for name, given in leaf._parameters.items():
                indices = (
                    [f"[{i}]" for i in range(len(given))] if isinstance(given, tuple) else [""]
                )
                names += [f"{prefix}.{name}{index}" for index in indices]
        return names

    def _fewest_columns(self) -> int:
        """The least number of columns that its points can have."""
        sizes = [1]
        for leaf in self._leaves():
            lengths = [len(v) for v in leaf._parameters.values() if isinstance(v, tuple)]
            sizes += [max(leaf.dims) + 1] if leaf.dims else lengths
        return max(sizes)

    def _with_values(self, values: Array) -> Kernel:
        """The same kernel with new, unchecked numbers for all its entries, which it may keep."""
        twin = self._renewed(iter(values.tolist()))
        vars(twin)["_origin"] = self._origin[0] if self._origin else self, values
        return twin

    def _remembering(self) -> Kernel:
        """A twin whose Python functions keep their last square matrix, for as long as it lives."""
        if not self._calls:
            return self
        twin = self._renewed(map(value_of, self._entries()))
        for leaf in twin._leaves():
            vars(leaf)["_remembers"] = True
        return twin

    def _changed(self, name: str, value: object) -> Kernel:
        twin = object.__new__(type(self))
        state = twin.__dict__
        state.update(self.__dict__)
        state[name], state["_cache"], state["_origin"] = value, None, None
        return twin

    def _compiled(self, d: int) -> core.Kernel:
        """The core's form, for points with d columns."""
        if (cache := self._cache) and cache[0] == d:
            return cache[1]
        if self._origin:
            compiled = self._origin[0]._compiled(d).with_parameters(self._origin[1])
        else:
            functions = [f for leaf in self._leaves() if (f := leaf._function(d)) is not None]
            values = [value_of(entry) for entry in self._entries()]
            compiled = core.Kernel(list(self._terms(d)), values, d, functions)
        vars(self)["_cache"] = d, compiled
        return compiled


class Leaf(Kernel):
    """A kernel that is not built from others."""

    #: The name of its formula in the core.
    _kind: str
    #: The most columns on which it is positive semidefinite.
    _max_columns: ClassVar[int | None] = None
    #: Whether its Gram matrices can have a numerical rank far below their size.
    _smooth = True
    _remembers = False

    dims: tuple[int, ...] | None
    _parameters: dict[str, Entry | tuple[Entry, ...]]

    def __init__(self, dims: int | Sequence[int] | None, **parameters: Entry | tuple[Entry, ...]):
        vars(self).update(dims=_checked_dims(dims), _parameters=parameters)
        if self.dims is not None:
            self._columns(max(self.dims) + 1)

    @property
    def _never_zero(self) -> bool:
        """Whether every point has some variance."""
        return self._kind not in ("linear", "custom") and all(map(value_of, self._entries()))

    def _value(self, name: str) -> Any:
        given = self._parameters[name]
        if isinstance(given, tuple):
            return _inputs.frozen(np.array([value_of(entry) for entry in given]))
        return value_of(given)

    def _columns(self, d: int) -> Sequence[int]:
        """Those it acts on, out of d."""
        kind = type(self).__name__
        if self.dims is not None and max(self.dims) >= d:
            raise ValueError(
                f"{kind} has dims={list(self.dims)}, but the points have {d} column(s)"
            )
        columns = range(d) if self.dims is None else self.dims
        for name, given in self._parameters.items():
            if isinstance(given, tuple) and len(given) not in (1, len(columns)):
                flat = ". A flat array is n points on a line, not one point" if d == 1 else ""
                raise ValueError(
                    f"{kind} has {len(given)} values of {name} for {len(columns)} column(s){flat}"
                )
        if self._max_columns is not None and len(columns) > self._max_columns:
            raise ValueError(
                f"{kind} is a valid kernel on at most {self._max_columns} column(s), not"
                f" {len(columns)}. Choose columns with dims="
            )
        return columns

    def _constants(self) -> Sequence[float]:
        """Numbers that its formula needs, and that are never fitted."""
        return ()

    def _function(self, d: int) -> Callable[[Array, Array], Array] | None:
        """The Python function that computes it, if the core does not."""
        return None

    def _leaves(self) -> Iterator[Leaf]:
        yield self

    def _terms(self, d: int) -> Iterator[Term]:
        yield self._kind, 0, len(self._entries()), self._columns(d), self._constants()

    def _renewed(self, values: Iterator[float]) -> Kernel:
        renewed = self._parameters.copy()
        for name, given in renewed.items():
            if isinstance(given, tuple):
                renewed[name] = tuple(map(with_value, given, values))
            else:
                renewed[name] = with_value(given, next(values))
        return self._changed("_parameters", renewed)

    def _entries(self) -> list[Entry]:
        entries: list[Entry] = []
        for given in self._parameters.values():
            entries += given if isinstance(given, tuple) else (given,)
        return entries

    def _arguments(self) -> dict[str, Any]:
        return {**self._parameters, "dims": self.dims}


class Constant(Leaf):
    """k = value. As a factor it is an amplitude: the variance of the other factors.

    Parameters
    ----------
    value : float or Param
        Zero or more.
    dims : int or sequence of int, optional
        Accepted as by every kernel; the value does not depend on it.
    """

    _kind = "constant"

    def __init__(self, value: Entry = 1.0, *, dims: int | Sequence[int] | None = None) -> None:
        super().__init__(dims, value=scalar(value, "a kernel's constant value", zero_allowed=True))

    @property
    def value(self) -> float:
        """The constant."""
        return float(self._value("value"))


class Combination(Kernel):
    """A kernel that is built from others."""

    _kind: ClassVar[str]
    parts: tuple[Kernel, ...]

    def __init__(self, parts: Sequence[Kernel]) -> None:
        parts = tuple(checked_kernel(part) for part in parts)
        if not parts:
            raise ValueError(f"a {type(self).__name__} needs at least one kernel")
        depth, size = 1 + max(part._depth for part in parts), sum(part._size for part in parts)
        if depth > MAX_DEPTH or size > MAX_LEAVES:
            raise ValueError(
                f"a kernel expression may nest {MAX_DEPTH} deep and hold {MAX_LEAVES} kernels;"
                f" this one would nest {depth} deep and hold {size}"
            )
        calls = sum(part._calls for part in parts)
        vars(self).update(parts=parts, _depth=depth, _size=size, _calls=calls)

    def _constants(self) -> Sequence[float]:
        return ()

    def _leaves(self) -> Iterator[Leaf]:
        for part in self.parts:
            yield from part._leaves()

    def _terms(self, d: int) -> Iterator[Term]:
        yield self._kind, len(self.parts), 0, (), self._constants()
        for part in self.parts:
            yield from part._terms(d)

    def _renewed(self, values: Iterator[float]) -> Kernel:
        return self._changed("parts", tuple([part._renewed(values) for part in self.parts]))

    def _arguments(self) -> dict[str, Any]:
        return {"parts": self.parts}

    def _joined(self, operator: str, bracketed: tuple[type, ...]) -> str:
        if len(self.parts) == 1 or any(type(part) is type(self) for part in self.parts):
            return f"{type(self).__name__}({list(self.parts)})"  # which no operator builds
        texts = [
            f"({part!r})" if isinstance(part, bracketed) else repr(part) for part in self.parts
        ]
        for i, part in enumerate(self.parts):
            # Two bare numbers at the start would be combined by Python instead.
            follows_number = i == 1 and texts[0][0].isdigit()
            if isinstance(part, Constant) and part.dims is None and not follows_number:
                entry = part._parameters["value"]
                texts[i] = repr(entry) if isinstance(entry, float) else texts[i]
        return operator.join(texts)


class Sum(Combination):
    """What ``+`` gives. Its `parts` are the terms."""

    _kind = "sum"

    @property
    def summands(self) -> tuple[Kernel, ...]:
        """The terms."""
        return self.parts

    def __repr__(self) -> str:
        return self._joined(" + ", ())


class Product(Combination):
    """What ``*`` gives. Its `parts` are the factors."""

    _kind = "product"

    def __repr__(self) -> str:
        return self._joined(" * ", (Sum,))


class Power(Combination):
    """What ``**`` gives: `base` to a positive whole `exponent`."""

    _kind = "power"
    exponent: int

    def __init__(self, base: Kernel, exponent: int) -> None:
        super().__init__([base])
        vars(self)["exponent"] = _inputs.integer(exponent, "a kernel's exponent", 1, 2**30)

    @property
    def base(self) -> Kernel:
        """The kernel that is raised."""
        return self.parts[0]

    def _constants(self) -> Sequence[float]:
        return (self.exponent,)

    def _arguments(self) -> dict[str, Any]:
        return {"base": self.base, "exponent": self.exponent}

    def __repr__(self) -> str:
        base = repr(self.base) if isinstance(self.base, Leaf) else f"({self.base!r})"
        return f"{base} ** {self.exponent}"


def checked_kernel(kernel: object) -> Kernel:
    """The argument as a kernel. A number stands for a `Constant`."""
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, numbers.Real | Param) or getattr(kernel, "shape", None) == ():
        return Constant(kernel)  # type: ignore[arg-type]
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise TypeError(f"kernel is the class {kernel.__name__}; call it: {kernel.__name__}()")
    kind = f"{type(kernel).__module__}.{type(kernel).__name__}".removeprefix("builtins.")
    raise TypeError(
        f"kernel must be a gramian kernel such as RBF(), not a {kind}."
        " Custom(function) makes one from a function"
    )


def _combine(kind: type[Sum | Product], *operands: object) -> Kernel:
    parts: list[Kernel] = []
    for kernel in map(checked_kernel, operands):
        parts += kernel.parts if isinstance(kernel, kind) else (kernel,)
    return kind(parts)


def _checked_dims(dims: Any) -> tuple[int, ...] | None:
    if dims is None:
        return None
    given = dims if isinstance(dims, list | tuple) else np.atleast_1d(dims).tolist()
    chosen = tuple(_inputs.integer(item, "dims") for item in given)
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"dims must name at least one column, and each only once, not {dims!r}")
    return chosen
