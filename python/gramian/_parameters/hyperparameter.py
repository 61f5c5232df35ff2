"""One number of a model, with its transform."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from .. import _inputs
from .param import Fixed, Param

SMALLEST, LARGEST = 1e-305, 1e305


class Hyperparameter(NamedTuple):
    """One positive or real number of a model.

    `theta`, gradients and searches are in terms of transformed numbers: the logarithm of a positive
    hyperparameter, and a real one as it is.
    """

    value: float
    #: The user's wrapper, if there was one. Its own value is `value` over its factor.
    param: Param | None = None
    is_real: bool = False

    @property
    def given(self) -> float | Param:
        """What a user would write for it."""
        return self.value if self.param is None else self.param

    @property
    def is_free(self) -> bool:
        """Whether `fit` may move it. Zero has no logarithm, so a positive one is held there."""
        return (self.value > 0 or self.is_real) and not isinstance(self.param, Fixed)

    @property
    def name(self) -> str | None:
        """The name that ties it to others."""
        return None if self.param is None else self.param.name

    @property
    def factor(self) -> float:
        """Its ratio to the named parameter that it follows."""
        return 1.0 if self.param is None else self.param.factor

    @property
    def parameter(self) -> float:
        """The value of the parameter that it follows, to which `limits` and `prior` apply."""
        return self.value if self.param is None else float(self.param.value)

    @property
    def prior(self) -> Any:
        """A frozen SciPy distribution, or None."""
        return None if self.param is None else self.param.prior

    @property
    def limits(self) -> tuple[float, float]:
        """The user's bounds, and otherwise the ends of the domain."""
        low, high = (self.param and self.param.bounds) or (None, None)
        least = -math.inf if self.is_real else 0.0
        return least if low is None else low, math.inf if high is None else high

    def support(self) -> tuple[float, float]:
        """The `limits`, just within those of any prior."""
        low, high = self.limits
        if self.prior:
            first, last = map(float, self.prior.support())
            low = max(low, first * (1 + math.copysign(1e-9, first)))
            high = min(high, last * (1 - math.copysign(1e-9, last)))
            if not low < high:
                raise ValueError(f"the prior of {self.param!r} gives no weight to allowed values")
        return low, high

    def with_value(self, value: float) -> Hyperparameter:
        """The hyperparameter with another value, which moves the parameter that it follows."""
        if (param := self.param) is None:
            return Hyperparameter(value, None, self.is_real)
        if value == self.value:
            return self
        parameter = value / param.factor
        return Hyperparameter(
            parameter * param.factor, param.changed(value=parameter), self.is_real
        )


def real(given: Any, name: str) -> Hyperparameter:
    """A checked hyperparameter of either sign."""
    if isinstance(given, Param):
        return Hyperparameter(_inputs.number(given.value, name) * given.factor, given, True)
    return Hyperparameter(_inputs.number(given, name), None, True)


def positive(given: Any, name: str, zero_allowed: bool = False) -> Hyperparameter:
    """A checked positive hyperparameter."""
    param = given if isinstance(given, Param) else None
    value = _inputs.number(given, name) if param is None else real(param, name).value
    if value < 0 or (value == 0 and not zero_allowed):
        raise ValueError(f"{name} must be {'zero or ' * zero_allowed}positive, not {value}")
    if value != 0 and not SMALLEST <= value <= LARGEST:
        raise ValueError(f"{name} must lie between {SMALLEST} and {LARGEST}, not {value}")
    checked = Hyperparameter(value, param)
    if param is not None and (param.factor < 0 or not 0 <= checked.limits[0] < checked.limits[1]):
        raise ValueError(f"{name} is positive, and so must its bounds and factor be: {param!r}")
    return checked


def per_column(
    given: Any,
    name: str,
    zero_allowed: bool = False,
    checked: Callable[[Any, str], Hyperparameter] | None = None,
) -> Hyperparameter | list[Hyperparameter]:
    """One hyperparameter, or one for each column. Unless `checked` makes them, each is positive."""
    checked = checked or partial(positive, zero_allowed=zero_allowed)
    if isinstance(given, Param) and isinstance(given.value, tuple):
        given = [
            given.changed(value=value, name=given.name and f"{given.name}[{i}]")
            for i, value in enumerate(given.value)
        ]
    elif not isinstance(given, (float, Param, list, tuple)):
        given = _inputs.floats(given, name).tolist()
    if not isinstance(given, (list, tuple)):
        return checked(given, name)
    if not given:
        raise ValueError(f"{name} is empty")
    return [checked(item, f"{name}[{i}]") for i, item in enumerate(given)]
