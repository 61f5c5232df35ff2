"""Constants, and the sums, products and powers of kernels."""

from __future__ import annotations

import math
import numbers
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, ClassVar, cast

import numpy as np

from .. import _inputs
from .._parameters import Hyperparameter, Param, positive
from .._types import Array, Term
from . import ranges
from .base import ColumnFactors, Kernel, Polynomial
from .data_scales import DataScales
from .leaf import Dims, Leaf

MAX_DEPTH = 32
MAX_LEAVES = 1024
_MOST_TERMS = 2**18  # of an expansion
_TRAITS = attrgetter(
    *("depth", "leaf_count", "python_calls", "names_columns", "has_levels", "has_outputs"),
    *("smoothness", "is_smooth_off_zero", "is_stationary", "is_even"),
)

#: An amplitude that the user did not give. It is known by its identity.
ADDED_AMPLITUDE = Hyperparameter(1.0)


class Constant(Leaf):
    """k = value. As a factor it is an amplitude: the variance of the other factors.

    Parameters
    ----------
    value : float or Param
        Zero or more.
    dims : int, str or a sequence of them, optional
        Accepted as by every kernel; the value does not depend on it.
    """

    formula = "constant"
    smoothness = math.inf
    is_smooth_off_zero = is_stationary = is_even = has_spectrum = True

    def __init__(self, value: float | Param = 1.0, *, dims: Dims = None) -> None:
        super().__init__(dims, value=positive(value, "a kernel's constant value", True))

    @property
    def value(self) -> float:
        """The constant."""
        return self.hyperparameters()[0].value

    def can_vanish(self) -> bool:
        return self.value == 0

    def search_ranges(self, scales: DataScales, y: Array) -> list[ranges.Range]:
        return [ranges.VARIANCE]

    def amplitude_powers(self) -> dict[int, float]:
        return {0: 1.0}

    def balanced(
        self, scales: DataScales, centred: bool, wanted: float | None
    ) -> tuple[list[float], float]:
        log_value = (
            (wanted or 0.0) if self.hyperparameters()[0].is_free else math.log(self.value or 1.0)
        )
        return [log_value], log_value

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        return np.zeros(len(extents))

    def column_factors(self, d: int) -> ColumnFactors:
        return [(None, self)]

    def expansion(self, d: int, stationary: dict[Any, int]) -> Polynomial:
        return {(): self.value}


class Combination(Kernel, abstract=True):
    """A kernel that is built from others."""

    formula: ClassVar[str]

    def __init__(self, parts: Sequence[Kernel]) -> None:
        parts = tuple(map(checked_kernel, parts))
        if not parts:
            raise ValueError(f"a {type(self).__name__} needs at least one kernel")
        depth, count, calls, named, levels, outputs, smoothness, smooth, stationary, even = zip(
            *map(_TRAITS, parts), strict=True
        )
        require_within_limits(1 + max(depth), sum(count))
        vars(self).update(
            parts=parts,
            depth=1 + max(depth),
            leaf_count=sum(count),
            python_calls=sum(calls),
            names_columns=any(named),
            has_levels=any(levels),
            has_outputs=any(outputs),
            smoothness=min(smoothness),
            is_smooth_off_zero=all(smooth),
            is_stationary=all(stationary),
            is_even=all(even),
        )

    @classmethod
    def of(cls, left: object, right: Any) -> Kernel:
        """What the operator gives: operands of the same kind contribute their parts."""
        parts: list[Kernel] = []
        for kernel in checked_kernel(left), checked_kernel(right):
            parts += kernel.parts if isinstance(kernel, cls) else (kernel,)
        return cls(parts)

    def constants(self) -> Sequence[float]:
        """Numbers that its formula needs, and that are never fitted."""
        return ()

    def leaves(self) -> Iterator[Leaf]:
        for part in self.parts:
            yield from part.leaves()

    def map_leaves(self, function: Callable[[Any], Kernel]) -> Kernel:
        kernel: Kernel = self._changed("parts", tuple([p.map_leaves(function) for p in self.parts]))
        return kernel

    def with_next_values(self, values: Iterator[float]) -> Any:
        return self._changed("parts", tuple([part.with_next_values(values) for part in self.parts]))

    def with_values(self, values: Array) -> Kernel:
        """A search needs only the compiled form, so the parts get their values when first read."""
        kernel: Kernel = super()._changed("parts", None)
        del vars(kernel)["parts"]
        vars(kernel)["_origin"] = self._origin[0] if self._origin else self, values.copy()
        return kernel

    @cached_property
    def parts(self) -> tuple[Kernel, ...]:
        """The kernels that it combines. Only a result of `with_values` does not hold them yet."""
        origin, values = cast("tuple[Kernel, Array]", self._origin)
        parts: tuple[Kernel, ...] = origin.with_next_values(iter(values.tolist())).parts
        return parts

    def _changed(self, name: str, value: object) -> Any:
        vars(self)["parts"] = self.parts  # since the copy forgets its origin
        return super()._changed(name, value)

    def terms(self, d: int) -> Iterator[Term]:
        yield self.formula, len(self.parts), 0, (), self.constants()
        for part in self.parts:
            yield from part.terms(d)

    def _powers_of_parts(self) -> list[dict[int, float]]:
        """The `amplitude_powers` of each part, by positions within the whole."""
        by_part, first = [], 0
        for part in self.parts:
            by_part.append({first + i: power for i, power in part.amplitude_powers().items()})
            first += len(part.hyperparameters())
        return by_part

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
                texts[i] = texts[i] if part.hyperparameters()[0].param else repr(part.value)
        return operator.join(texts)


class Sum(Combination):
    """What ``+`` gives. Its `parts` are the terms."""

    formula = "sum"

    @property
    def summands(self) -> tuple[Kernel, ...]:
        """The terms."""
        return self.parts

    def peak_sharpness(self) -> float:
        return max(part.peak_sharpness() for part in self.parts)

    def amplitude_powers(self) -> dict[int, float]:
        by_part = self._powers_of_parts()
        return (
            {i: power for powers in by_part for i, power in powers.items()} if all(by_part) else {}
        )

    def with_inner_amplitudes(self) -> Kernel:
        parts = [part.with_inner_amplitudes() for part in self.parts]
        for i in [i for i, part in enumerate(parts) if not part.amplitude_powers()][1:]:
            parts[i] = _with_amplitude(parts[i])
        return Sum(parts)

    def balanced(
        self, scales: DataScales, centred: bool, wanted: float | None
    ) -> tuple[list[float], float]:
        if wanted is None or not self.amplitude_powers():
            share = max(part.balanced(scales, centred, -math.inf)[1] for part in self.parts)
            share = share if math.isfinite(share) else 0.0
        else:
            share = wanted - math.log(len(self.parts))
        by_part = [part.balanced(scales, centred, share) for part in self.parts]
        total = float(np.logaddexp.reduce([variance for _, variance in by_part]))
        return [x for logs, _ in by_part for x in logs], total

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        """The root mean square of the terms' rates, weighted by the terms' variances."""
        by_part = np.array([part.inverse_lengths(sample, extents) for part in self.parts])
        variances = [part.compiled(len(extents)).diagonal(sample).max() for part in self.parts]
        finite = np.nan_to_num(variances)  # an overflow is reported by the factorisation
        shares = finite / finite.max() if finite.any() else np.ones(len(by_part))
        return np.asarray(
            np.hypot.reduce(by_part * np.sqrt(shares / shares.sum())[:, None], axis=0)
        )

    def column_factors(self, d: int) -> ColumnFactors | None:
        columns = self.used_columns(d)
        return None if len(columns) > 1 else [(columns[0] if columns else None, self)]

    def expansion(self, d: int, stationary: dict[Any, int]) -> Polynomial:
        total: Polynomial = defaultdict(float)
        for part in self.parts:
            for factors, coefficient in part.expansion(d, stationary).items():
                total[factors] += coefficient
        return total

    def __repr__(self) -> str:
        return self._joined(" + ", ())


class Product(Combination):
    """What ``*`` gives. Its `parts` are the factors."""

    formula = "product"

    def peak_sharpness(self) -> float:
        """Other factors only sharpen the peaks, since those of unrelated periods seldom meet."""
        *others, sharpest = sorted(part.peak_sharpness() for part in self.parts)
        return sharpest * math.prod(max(other, 1.0) for other in others)

    def _amplitude_factor(self) -> int:
        """Which factor sets the amplitude: the first with a free one, or else with any."""

        def rank(part: Kernel) -> int:
            parameters, powers = part.hyperparameters(), part.amplitude_powers()
            return bool(powers) * (1 + all(parameters[position].is_free for position in powers))

        ranks = list(map(rank, self.parts))
        return ranks.index(max(ranks))

    def amplitude_powers(self) -> dict[int, float]:
        return self._powers_of_parts()[self._amplitude_factor()]

    def with_inner_amplitudes(self) -> Kernel:
        if any(isinstance(p, Constant) and not p.hyperparameters()[0].is_free for p in self.parts):
            return self
        return Product([part.with_inner_amplitudes() for part in self.parts])

    def balanced(
        self, scales: DataScales, centred: bool, wanted: float | None
    ) -> tuple[list[float], float]:
        i = self._amplitude_factor()
        by_part = [
            p.balanced(scales, centred, None) for p in (*self.parts[:i], *self.parts[i + 1 :])
        ]
        rest = sum(variance for _, variance in by_part)
        left = None if wanted is None else wanted - rest
        by_part.insert(i, self.parts[i].balanced(scales, centred, left))
        return [x for logs, _ in by_part for x in logs], rest + by_part[i][1]

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        """The root of the sum of the squares of the factors' rates."""
        by_part = [part.inverse_lengths(sample, extents) for part in self.parts]
        return np.asarray(np.hypot.reduce(by_part, axis=0))

    def column_factors(self, d: int) -> ColumnFactors | None:
        by_part = [part.column_factors(d) for part in self.parts]
        return (
            None if None in by_part else [factor for factors in by_part for factor in factors or ()]
        )

    def expansion(self, d: int, stationary: dict[Any, int]) -> Polynomial:
        result, *others = (part.expansion(d, stationary) for part in self.parts)
        for other in others:
            result = _times(result, other, self)
        return result

    def __repr__(self) -> str:
        return self._joined(" * ", (Sum,))


class Power(Combination):
    """What ``**`` gives: `base` to a positive whole `exponent`."""

    formula = "power"
    exponent: int

    def __init__(self, base: Kernel, exponent: int) -> None:
        super().__init__([base])
        vars(self)["exponent"] = _inputs.integer(exponent, "a kernel's exponent", 1, 2**30)

    @classmethod
    def of(cls, left: object, right: Any) -> Kernel:
        return cls(checked_kernel(left), right)

    @property
    def base(self) -> Kernel:
        """The kernel that is raised."""
        return self.parts[0]

    def constants(self) -> Sequence[float]:
        return (self.exponent,)

    def peak_sharpness(self) -> float:
        """A cosine's powers narrow as those of a `Periodic` kernel of length scale 1 do."""
        sharpness = self.base.peak_sharpness()
        return max(sharpness, 1.0) * math.sqrt(self.exponent) if sharpness else 0.0

    def amplitude_powers(self) -> dict[int, float]:
        return {i: power / self.exponent for i, power in self.base.amplitude_powers().items()}

    def with_inner_amplitudes(self) -> Kernel:
        return Power(self.base.with_inner_amplitudes(), self.exponent)

    def balanced(
        self, scales: DataScales, centred: bool, wanted: float | None
    ) -> tuple[list[float], float]:
        logs, variance = self.base.balanced(scales, centred, wanted and wanted / self.exponent)
        return logs, self.exponent * variance

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        return math.sqrt(self.exponent) * self.base.inverse_lengths(sample, extents)

    def column_factors(self, d: int) -> ColumnFactors | None:
        factors = self.base.column_factors(d)
        return factors and [(column, factor**self.exponent) for column, factor in factors]

    def expansion(self, d: int, stationary: dict[Any, int]) -> Polynomial:
        """The base's expansion, raised by repeated squaring."""
        result = base = self.base.expansion(d, stationary)
        for bit in f"{self.exponent:b}"[1:]:
            result = _times(result, result, self)
            result = _times(result, base, self) if bit == "1" else result
        return result

    def _arguments(self) -> dict[str, Any]:
        return {"base": self.base, "exponent": self.exponent}

    def __repr__(self) -> str:
        base = repr(self.base) if isinstance(self.base, Leaf) else f"({self.base!r})"
        return f"{base} ** {self.exponent}"


def checked_kernel(kernel: object) -> Kernel:
    """The argument as a kernel. A number stands for a `Constant`."""
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, (float, Param, numbers.Real)) or getattr(kernel, "shape", None) == ():
        return Constant(kernel)  # type: ignore[arg-type]
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        raise TypeError(f"kernel is the class {kernel.__name__}; call it: {kernel.__name__}()")
    kind = f"{type(kernel).__module__}.{type(kernel).__name__}".removeprefix("builtins.")
    raise TypeError(
        f"kernel must be a gramian kernel such as RBF(), not a {kind}."
        " Custom(function) makes one from a function"
    )


def require_within_limits(depth: int, count: int) -> None:
    """Refuse an expression that is too deep, or has too many leaves."""
    if depth > MAX_DEPTH or count > MAX_LEAVES:
        raise ValueError(
            f"a kernel expression may nest {MAX_DEPTH} deep and hold {MAX_LEAVES} kernels;"
            f" this one would nest {depth} deep and hold {count}"
        )


def with_amplitudes(kernel: Kernel) -> Kernel:
    """The kernel, with an `ADDED_AMPLITUDE` for each summand that has none."""
    parts = [_with_amplitude(part.with_inner_amplitudes()) for part in kernel.summands]
    return Sum(parts) if isinstance(kernel, Sum) else parts[0]


def _with_amplitude(kernel: Kernel) -> Kernel:
    if kernel.amplitude_powers():
        return kernel
    amplitude = object.__new__(Constant)
    Leaf.__init__(amplitude, None, value=ADDED_AMPLITUDE)
    return amplitude * kernel


def _times(left: Polynomial, right: Polynomial, kernel: Kernel) -> Polynomial:
    degree = max(map(len, left)) + max(map(len, right))
    if len(left) * len(right) > _MOST_TERMS or degree > MAX_LEAVES:
        raise NotImplementedError(
            f"sample_functions cannot serve the {type(kernel).__name__} {kernel!r:.200}: multiplied"
            f" out, it passes {_MOST_TERMS} terms or {MAX_LEAVES} factors in a term. Use sample"
        )
    result: Polynomial = defaultdict(float)
    for first, a in left.items():
        for second, b in right.items():
            result[tuple(sorted(first + second))] += a * b
    return result
