"""What a model remembers of the columns of its points."""

from collections.abc import Iterable
from typing import NamedTuple

from .levels import Levels, require_known


class Schema(NamedTuple):
    """The number of columns, and their names, kinds, levels and time zones."""

    width: int
    names: tuple[str, ...] | None
    kinds: tuple[str, ...] | None  # "number", "date", "duration" or "text"; None if all are numbers
    #: For each column, the only values that it may hold, or none. Points hold a text's position.
    levels: tuple[Levels, ...] | None = None
    #: The name of each column's time zone, or "". None if there are no dates, and in a model that
    #: was stored by release 0.2 or earlier.
    zones: tuple[str, ...] | None = None

    def column(self, j: int) -> str:
        """A column, for a message."""
        return f"column {self.names[j] if self.names else j!r}"

    def is_text(self, j: int) -> bool:
        """Whether a column held text."""
        return self.kinds is not None and self.kinds[j] == "text"

    def levels_of(self, j: int) -> Levels:
        """The levels of one column; empty if it is not categorical."""
        return self.levels[j] if self.levels else ()

    def with_levels(self, j: int, levels: Levels) -> "Schema":
        """A copy in which column j has these levels."""
        by_column = (levels if i == j else self.levels_of(i) for i in range(self.width))
        return self._replace(levels=tuple(by_column))

    def codes(self, j: int, levels: Levels) -> tuple[float, ...]:
        """The numbers that stand for some of a column's levels in the points."""
        require_known(levels, self.levels_of(j), "X", self.column(j))
        if not self.is_text(j):
            return levels
        positions = {level: float(i) for i, level in enumerate(self.levels_of(j))}
        return tuple(map(positions.__getitem__, levels))

    def refuse_text(self, columns: Iterable[int], user: str) -> None:
        """Refuse text in these columns, since `user` would take its positions for numbers."""
        for j in filter(self.is_text, columns):
            raise TypeError(
                f"{user} would act on {self.column(j)}, which holds text. Choose the other columns"
                " with dims=, and leave that one to Categorical"
            )
