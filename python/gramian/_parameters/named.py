"""The hyperparameters of one kernel or function, by name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _inputs
from .hyperparameter import Hyperparameter


class NamedParameters(dict[str, Hyperparameter | list[Hyperparameter]]):
    """Each name stands for one hyperparameter, or for a list of them. It is never changed."""

    __slots__ = ()

    def flat(self) -> list[Hyperparameter]:
        """Every hyperparameter, in the order of gradients."""
        hyperparameters: list[Hyperparameter] = []
        for entry in self.values():
            hyperparameters += entry if isinstance(entry, list) else (entry,)
        return hyperparameters

    def labels(self) -> list[str]:
        """The name of each hyperparameter in `flat`, with its index if it is one of a list."""
        labels = []
        for name, entry in self.items():
            is_list = isinstance(entry, list)
            labels += [f"{name}[{i}]" for i in range(len(entry))] if is_list else [name]
        return labels

    def numbers(self) -> dict[str, Any]:
        """The value of each name: a float, or a read-only array for a list."""
        return {
            name: _inputs.frozen(np.array([item.value for item in entry]))
            if isinstance(entry, list)
            else entry.value
            for name, entry in self.items()
        }

    def given(self) -> dict[str, Any]:
        """The arguments that a user would write for these hyperparameters."""
        return {
            name: tuple([item.given for item in entry]) if isinstance(entry, list) else entry.given
            for name, entry in self.items()
        }

    def with_next_values(self, values: Iterator[float]) -> NamedParameters:
        """The same hyperparameters, with unchecked values that are taken in the order of `flat`."""
        renewed = NamedParameters()
        for name, entry in self.items():
            if isinstance(entry, list):
                renewed[name] = [item.with_value(next(values)) for item in entry]
            else:
                renewed[name] = entry.with_value(next(values))
        return renewed
