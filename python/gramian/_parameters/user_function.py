"""A user's function with named parameters, which is what `Custom` and `Mean` both hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .. import _inputs
from .._types import Array, ArrayLike
from .differences import central_difference
from .hyperparameter import Hyperparameter, per_column, positive, real
from .named import NamedParameters
from .param import Param


class UserFunction(NamedTuple):
    """Calls ``function(*points, **values)``, and differentiates it by its parameters."""

    function: Callable[..., ArrayLike]
    parameters: NamedParameters

    @classmethod
    def checked(cls, function: Any, points: str, given: Mapping[str, Any]) -> UserFunction:
        """Check a user's function and parameters. `points` names its first arguments in errors."""
        if not callable(function):
            raise TypeError(
                f"function must be callable as function({points}), not {function!r:.60}"
            )
        entries = {
            name: per_column(value, name, checked=_parameter) for name, value in given.items()
        }
        return cls(function, NamedParameters(entries))

    def with_values(self, values: Array) -> UserFunction:
        """The same function, with unchecked values for all its hyperparameters."""
        return UserFunction(self.function, self.parameters.with_next_values(iter(values.tolist())))

    def __call__(self, *points: Array) -> ArrayLike:
        """The unchecked result. The function gets copies, which it may overwrite."""
        return self.function(*map(np.copy, points), **self.parameters.numbers())

    def supplied(self, derivative: str, *points: Array) -> Any:
        """The result of the function's attribute of this name, or None if it has none."""
        attribute = getattr(self.function, derivative, None)
        return None if attribute is None else self._replace(function=attribute)(*points)

    def derivatives(self, result: ArrayLike, *points: Array) -> Iterator[Array]:
        """The derivative by each transformed hyperparameter, in the shape of the `result`.

        The derivative by a held one is given as zero.
        """
        value = np.asarray(result)
        supplied = self._supplied_jacobian(value.shape, *points)
        for i, (hyperparameter, given) in enumerate(
            zip(self.parameters.flat(), supplied, strict=True)
        ):
            if not hyperparameter.is_free:
                yield np.zeros(value.shape)
            elif given is None:
                yield self._difference(i, value, points)
            else:
                yield given if hyperparameter.is_real else hyperparameter.value * given

    def _difference(self, i: int, value: Array, points: tuple[Array, ...]) -> Array:
        """The derivative by hyperparameter i, or by its logarithm if it is positive."""
        hyperparameters = self.parameters.flat()
        values, moving = np.array([item.value for item in hyperparameters]), hyperparameters[i]
        unit = 1.0 if moving.is_real else moving.value

        def moved(scaled: Array) -> Array:
            values[i] = scaled * unit
            return np.asarray(self.with_values(values)(*points)).reshape(value.shape)

        at = np.array(moving.value / unit)
        ends = [float(at), *(end * moving.factor / unit for end in moving.limits)]
        derivative = central_difference(moved, at, value, (min(ends), max(ends)))
        name = f"the function's derivative by {self.parameters.labels()[i]}"
        return _inputs.floats(derivative, name)

    def _supplied_jacobian(self, shape: tuple[int, ...], *points: Array) -> list[Array | None]:
        """For each hyperparameter, the derivative that the function's `jacobian` gives, or None."""
        by_name = self.supplied("jacobian", *points)
        by_name = {} if by_name is None else by_name
        if not isinstance(by_name, Mapping) or not by_name.keys() <= self.parameters.keys():
            raise TypeError(
                f"function.jacobian must return a dict with keys among {list(self.parameters)},"
                f" not {list(by_name) if isinstance(by_name, Mapping) else type(by_name).__name__}"
            )
        derivatives: list[Array | None] = []
        for name, entry in self.parameters.items():
            count = len(entry) if isinstance(entry, list) else 1
            if name not in by_name:
                derivatives += [None] * count
                continue
            source = f"function.jacobian(...)[{name!r}]"
            given = _inputs.floats(by_name[name], source)
            expected = (*shape, count) if isinstance(entry, list) else shape
            if given.shape != expected:
                if given.ndim:
                    raise ValueError(f"{source} has shape {given.shape}, not {expected}")
                given = np.full(expected, given)
            derivatives += (
                [given[..., k] for k in range(count)] if isinstance(entry, list) else [given]
            )
        return derivatives

    def arguments(self, **others: Any) -> dict[str, Any]:
        """The arguments of a `Custom` or a `Mean`. As pairs, users' names can clash with none."""
        pairs = tuple(self.parameters.given().items())
        return {"function": self.function, **others, **({"parameters": pairs} if pairs else {})}


def _parameter(given: Any, name: str) -> Hyperparameter:
    """Positive if its lower bound is zero or more, and otherwise real."""
    low = given.bounds[0] if isinstance(given, Param) and given.bounds else None
    if low is None or low < 0:
        return real(given, name)
    if given.value == 0:
        raise ValueError(
            f"{name} has a lower bound of zero, so it is searched as a logarithm and must start"
            " above zero. Fixed(0) holds it there"
        )
    return positive(given, name)
