"""A kernel for each of several targets, or for each of their components."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _inputs
from .._types import Array, ArrayLike, Term
from .algebra import checked_kernel
from .base import Kernel


class PerTarget(Kernel):
    """Independent functions, each with its own kernel, as `gramian.fit` gives for several targets.

    A `GP` with it takes one noise, transform and likelihood, or a list with one for each
    part. It cannot be added to or multiplied by another kernel.

    Parameters
    ----------
    parts : sequence of Kernel
        One for each column of y; or with `loadings`, for each component.
    loadings : array_like, shape (parts, t), optional
        The targets are `centre` plus the components times these, plus independent errors of the
        `leftover` variances. The components' values are found from y by least squares.
    centre, leftover : array_like, shape (t,), optional
        Zero by default.
    """

    parts: tuple[Kernel, ...]
    #: The loadings, with the centre and then the leftover variances as two more rows.
    _mixing: Array | None

    def __init__(
        self,
        parts: Sequence[Kernel],
        loadings: ArrayLike | None = None,
        centre: ArrayLike | None = None,
        leftover: ArrayLike | None = None,
    ) -> None:
        parts = tuple(map(checked_kernel, parts))
        if not parts or any(part.has_outputs or isinstance(part, PerTarget) for part in parts):
            raise ValueError("PerTarget needs one or more kernels, each for a single target")
        if loadings is None and not (centre is None and leftover is None):
            raise ValueError("centre and leftover belong to components: give their loadings too")
        vars(self).update(
            parts=parts,
            _mixing=None if loadings is None else _mixing(len(parts), loadings, centre, leftover),
            python_calls=sum(part.python_calls for part in parts),
            names_columns=any(part.names_columns for part in parts),
            has_levels=any(part.has_levels for part in parts),
        )

    @property
    def loadings(self) -> Array | None:
        """What each component adds to each target, or None if the parts are the targets."""
        return None if self._mixing is None else self._mixing[:-2]

    @property
    def centre(self) -> Array | None:
        """The targets' values where every component is zero."""
        return None if self._mixing is None else self._mixing[-2]

    @property
    def leftover(self) -> Array | None:
        """The variance that the components leave in each target."""
        return None if self._mixing is None else self._mixing[-1]

    def with_parts(self, parts: Sequence[Kernel]) -> PerTarget:
        """The same, with other kernels of the same kinds."""
        kernel: PerTarget = self._changed("parts", tuple(parts))
        return kernel

    def leaves(self) -> Iterator[Any]:
        for part in self.parts:
            yield from part.leaves()

    def map_leaves(self, function: Callable[[Any], Kernel]) -> Kernel:
        return self.with_parts([part.map_leaves(function) for part in self.parts])

    def with_next_values(self, values: Iterator[float]) -> Any:
        return self.with_parts([part.with_next_values(values) for part in self.parts])

    def terms(self, d: int) -> Iterator[Term]:
        raise NotImplementedError(
            "PerTarget is no single kernel, so it can only be the whole kernel of a GP. Take one of"
            " its .parts"
        )

    def _arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("parts", "loadings", "centre", "leftover")}

    def _key(self) -> tuple[Any, ...]:
        return type(self), self.parts, None if self._mixing is None else self._mixing.tobytes()

    def __repr__(self) -> str:
        names = ("loadings", "centre", "leftover") if self._mixing is not None else ()
        arrays = "".join(f", {name}={getattr(self, name).tolist()}" for name in names)
        return f"PerTarget({list(self.parts)}{arrays})"


def _mixing(
    parts: int, loadings: ArrayLike, centre: ArrayLike | None, leftover: ArrayLike | None
) -> Array:
    matrix = _inputs.floats(loadings, "loadings")
    if matrix.ndim != 2 or len(matrix) != parts:
        raise ValueError(f"loadings must have a row for each of {parts} parts, not {matrix.shape}")
    rows = np.zeros((parts + 2, matrix.shape[1]))
    rows[:parts] = matrix
    for row, (name, given) in zip(
        rows[parts:], {"centre": centre, "leftover": leftover}.items(), strict=True
    ):
        values = _inputs.floats(0.0 if given is None else given, name)
        if values.shape not in ((), row.shape):
            raise ValueError(f"{name} must have a number for each of {len(row)} targets")
        row[:] = values
    if (rows[-1] < 0).any():
        raise ValueError("leftover must hold variances, which are zero or positive")
    rows.flags.writeable = False
    return rows
