"""Hyperparameters: positive numbers that may be held, bounded or given a prior."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np

from . import _inputs
from ._types import ArrayLike
from ._value import Value, as_code

SMALLEST, LARGEST = 1e-305, 1e305


class Param(Value):
    """A hyperparameter with bounds or a prior, in place of a plain number.

    Parameters
    ----------
    value : float or sequence of float
        The value, which `fit` starts from. A sequence gives one for each column.
    bounds : (float or None, float or None), optional
        The least and greatest values that `fit` may choose.
    prior : frozen scipy.stats distribution, optional
        A prior on the value itself, such as ``scipy.stats.lognorm(1)``.
    """

    value: Any
    bounds: tuple[float | None, float | None] | None
    prior: Any

    def __init__(
        self,
        value: ArrayLike,
        bounds: tuple[float | None, float | None] | None = None,
        prior: Any = None,
    ) -> None:
        array = _inputs.floats(value, "value")
        if array.ndim > 1:
            raise ValueError(f"value must be a number or a flat sequence, not shape {array.shape}")
        own = tuple(array.tolist()) if array.ndim else float(array)
        vars(self).update(value=own, bounds=_checked_bounds(bounds), prior=_checked_prior(prior))
        low, high = self.limits
        if ((array < low) | (array > high)).any():
            raise ValueError(f"value {own} lies outside its bounds {self.bounds}")

    @property
    def limits(self) -> tuple[float, float]:
        """The bounds, with zero and infinity for those not given."""
        low, high = self.bounds or (None, None)
        return low or 0.0, high or math.inf

    def _with_value(self, value: float) -> Param:
        """A copy with another value, which a sampler may put outside the bounds."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), value=value)
        return twin

    def _arguments(self) -> dict[str, Any]:
        return {"value": self.value, "bounds": self.bounds, "prior": self.prior}

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> Param:
        value = Param(arguments.pop("value")).value
        inside = next((end for end in arguments.get("bounds") or () if end), 1.0)
        return cls(inside, **arguments)._with_value(value)

    def _key(self) -> tuple[Any, ...]:
        return type(self), self.value, self.bounds, _prior_code(self.prior)

    def __repr__(self) -> str:
        bounds = f", bounds={self.bounds}" if self.bounds else ""
        prior = f", prior={_prior_code(self.prior)}" if self.prior else ""
        return f"{type(self).__name__}({as_code(self.value)}{bounds}{prior})"


class Fixed(Param):
    """A hyperparameter that `fit` leaves as it is.

    Parameters
    ----------
    value : float or sequence of float
        The value. A sequence gives one for each column.
    """

    def __init__(self, value: ArrayLike) -> None:
        super().__init__(value)

    def _arguments(self) -> dict[str, Any]:
        return {"value": self.value}


#: One hyperparameter.
Entry: TypeAlias = float | Param


def value_of(entry: Entry) -> float:
    """The number that an entry holds."""
    return float(entry.value) if isinstance(entry, Param) else entry


def with_value(entry: Entry, value: float) -> Entry:
    """An entry with the same bounds and prior, and another number."""
    return entry._with_value(value) if isinstance(entry, Param) else value


def is_free(entry: Entry) -> bool:
    """Whether `fit` may move it. Zero has no logarithm, so it is held."""
    return not isinstance(entry, Fixed) and value_of(entry) > 0


def log_density(entry: Entry) -> float:
    """The log prior density of the entry's logarithm, up to a constant."""
    if not isinstance(entry, Param):
        return 0.0
    low, high = entry.limits
    # A bound must survive the trip through its logarithm.
    if not low * (1 - 1e-12) <= entry.value <= high * (1 + 1e-12):
        return -math.inf
    return float(entry.prior.logpdf(entry.value)) + math.log(entry.value) if entry.prior else 0.0


def scalar(given: Any, name: str, zero_allowed: bool = False) -> Entry:
    """One checked hyperparameter."""
    value = _inputs.number(given.value if isinstance(given, Param) else given, name)
    if value < 0 or (value == 0 and not zero_allowed):
        raise ValueError(f"{name} must be {'zero or ' * zero_allowed}positive, not {value}")
    if value != 0 and not SMALLEST <= value <= LARGEST:
        raise ValueError(f"{name} must lie between {SMALLEST} and {LARGEST}, not {value}")
    return given if isinstance(given, Param) else value


def per_column(given: Any, name: str) -> Entry | tuple[Entry, ...]:
    """One checked hyperparameter, or one for each column."""
    if isinstance(given, Param) and isinstance(given.value, tuple):
        given = [given._with_value(value) for value in given.value]
    elif not isinstance(given, float | Param | list | tuple):
        given = _inputs.floats(given, name).tolist()
    if not isinstance(given, list | tuple):
        return scalar(given, name)
    if not given:
        raise ValueError(f"{name} is empty")
    return tuple(scalar(item, f"{name}[{i}]") for i, item in enumerate(given))


def _checked_bounds(bounds: Any) -> tuple[float | None, float | None] | None:
    if bounds is None:
        return None
    if np.shape(np.array(bounds, object)) != (2,):
        raise ValueError(f"bounds must be a pair (low, high), not {bounds!r}")
    low, high = (
        None if end is None or end == math.inf else _inputs.number(end, "bounds", least=0)
        for end in bounds
    )
    if high is not None and high <= (low or 0):
        raise ValueError(f"bounds must have low < high, not {bounds!r}. Fixed(value) holds a value")
    return low, high


def _checked_prior(prior: Any) -> Any:
    if prior is None:
        return None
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
