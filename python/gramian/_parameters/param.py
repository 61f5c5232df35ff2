"""The wrappers with which users hold, bound, tie or give a prior to a number."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

from .. import _inputs
from .._types import ArrayLike
from .._value import Value, as_code


class Param(Value):
    """A hyperparameter with bounds, a prior or a name, in place of a plain number.

    Parameters
    ----------
    value : float or sequence of float
        The value, which `fit` starts from. A sequence gives one for each column.
    bounds : (float or None, float or None), optional
        The least and greatest values that `fit` may choose.
    prior : frozen scipy.stats distribution, optional
        A prior on the value itself, such as ``scipy.stats.lognorm(1)``.
    name : str, optional
        All uses of a name in a model are one parameter. Its multiples, such as ``p / 2`` and
        ``3 * p``, follow it.
    """

    value: Any
    bounds: tuple[float | None, float | None] | None
    prior: Any
    name: str | None
    #: This use stands for `value` times it.
    factor = 1.0

    def __init__(
        self,
        value: ArrayLike,
        bounds: tuple[float | None, float | None] | None = None,
        prior: Any = None,
        *,
        name: str | None = None,
    ) -> None:
        array = _inputs.floats(value, "value")
        if array.ndim > 1 + isinstance(self, Fixed):
            raise ValueError(f"value must be a number or a flat sequence, not shape {array.shape}")
        if name is not None and not (isinstance(name, str) and name):
            raise TypeError(f"name must be some text, not {name!r}")
        plain: Any = array.tolist()
        if array.ndim:
            plain = tuple(map(tuple, plain) if array.ndim > 1 else plain)
        vars(self).update(
            value=plain, bounds=_checked_bounds(bounds), prior=_checked_prior(prior), name=name
        )
        low, high = self.bounds or (None, None)
        if (low is not None and (array < low).any()) or (high is not None and (array > high).any()):
            raise ValueError(f"value {plain} lies outside its bounds {self.bounds}")

    def __mul__(self, factor: float) -> Param:
        if not isinstance(factor, numbers.Real):
            return NotImplemented
        if self.name is None:
            raise TypeError(
                f"only a named parameter has multiples, which follow it. Give {self!r} a name="
            )
        if (product := _inputs.number(self.factor * float(factor), "a parameter's factor")) == 0:
            raise ValueError(f"a multiple of {self!r} must not be zero")
        return self.changed(factor=product)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> Param:
        if not isinstance(divisor, numbers.Real):
            return NotImplemented
        return self * (1 / float(divisor))

    def changed(self, **attributes: Any) -> Param:
        """An unchecked copy: a sampler may put the value outside the bounds."""
        param = object.__new__(type(self))
        vars(param).update(vars(self), **attributes)
        return param

    def _arguments(self) -> dict[str, Any]:
        named = {"name": self.name, "factor": self.factor} if self.name else {}
        return {"value": self.value, "bounds": self.bounds, "prior": self.prior, **named}

    @classmethod
    def _from_arguments(cls, factor: float = 1.0, **arguments: Any) -> Param:
        value = cls(arguments.pop("value")).value
        inside = next((end for end in arguments.get("bounds") or () if end is not None), 1.0)
        param = cls(inside, **arguments).changed(value=value)
        return param if factor == 1 else param * factor

    def _key(self) -> tuple[Any, ...]:
        return type(self), self.value, self.bounds, _prior_code(self.prior), self.name, self.factor

    def __repr__(self) -> str:
        bounds = f", bounds={self.bounds}" if self.bounds else ""
        prior = f", prior={_prior_code(self.prior)}" if self.prior else ""
        name = f", name={self.name!r}" if self.name else ""
        factor = "" if self.factor == 1 else f"{self.factor} * "
        return f"{factor}{type(self).__name__}({as_code(self.value)}{bounds}{prior}{name})"


class Fixed(Param):
    """A hyperparameter that `fit` leaves as it is.

    Parameters
    ----------
    value : float or sequence of float
        The value. A sequence gives one for each column, and a matrix is a ``covariance=``.
    """

    def __init__(self, value: ArrayLike) -> None:
        super().__init__(value)

    def _arguments(self) -> dict[str, Any]:
        return {"value": self.value}


def _checked_bounds(bounds: Any) -> tuple[float | None, float | None] | None:
    if bounds is None:
        return None
    if np.shape(np.array(bounds, object)) != (2,):
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}")
    low, high = (
        None if end is None or end in (math.inf, -math.inf) else _inputs.number(end, "bounds")
        for end in bounds
    )
    if low is not None and high is not None and high <= low:
        raise ValueError(f"bounds must have low < high, not {bounds!r}. Fixed(value) holds a value")
    return low, high


def _checked_prior(prior: Any) -> Any:
    if prior is None:
        return None
    if hasattr(prior, "icdf"):
        raise TypeError(
            f"prior is {prior!s:.60}, one of SciPy's newer distribution objects, which cannot be"
            " stored. Give the frozen form of the same distribution, such as"
            " scipy.stats.norm(mu, sigma) for Normal, or scipy.stats.uniform(a, b - a) for Uniform"
        )
    if not (hasattr(prior, "logpdf") and hasattr(prior, "dist")):
        raise TypeError(
            f"prior must be a frozen continuous scipy.stats distribution, not {prior!r}"
        )
    if any(np.ndim(item) for item in (*prior.args, *prior.kwds.values())):
        raise ValueError(
            f"prior must be of one number, not {_prior_code(prior)}. For a prior for each column,"
            " give a list with a Param for each"
        )
    with np.errstate(all="ignore"):
        if np.isnan(prior.support()).any():
            raise ValueError(f"prior has arguments that SciPy does not allow: {_prior_code(prior)}")
    return prior


def _prior_code(prior: Any) -> str | None:
    if prior is None:
        return None
    given = [f"{np.asarray(item, float).tolist()}" for item in prior.args]
    given += [f"{key}={np.asarray(v, float).tolist()}" for key, v in sorted(prior.kwds.items())]
    arguments = ", ".join(given).replace("inf", "float('inf')")
    return f"scipy.stats.{prior.dist.name}({arguments})"
