"""What a model remembers of the columns of its points."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from .levels import Levels, new_code


class Schema(NamedTuple):
    """The number of columns, and their names, kinds, levels and time zones."""

    width: int
    names: tuple[str, ...] | None
    kinds: tuple[str, ...] | None  # "number", "date", "duration" or "text"; None if all are numbers
    #: For each column, the levels that the data held, or none. Points hold a text's position.
    levels: tuple[Levels, ...] | None = None
    #: The name of each column's time zone, or "". None if there are no dates, and in a model that
    #: was stored by release 0.2 or earlier.
    zones: tuple[str, ...] | None = None
    #: The columns that may hold new levels, and those that may hold gaps. A kernel says which.
    open_columns: frozenset[int] = frozenset()
    gap_columns: frozenset[int] = frozenset()
    #: Pairs of a column and a value that the model's data hold, though it is not among the
    #: `levels`: a level that came later, or `GAP` among numbers.
    familiar: frozenset[tuple[int, Any]] = frozenset()
    #: The pairs of columns that a trend takes for longitude and latitude. A model that was stored
    #: by release 0.2 or earlier has none.
    globes: tuple[tuple[int, ...], ...] = ()
    #: The columns with levels that no part of the model reads. They may hold any level, or a gap.
    unread_columns: frozenset[int] = frozenset()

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
        if not self.is_text(j):
            return levels
        positions = {level: float(i) for i, level in enumerate(self.levels_of(j))}
        return tuple(positions[key] if key in positions else new_code(key) for key in levels)

    def refuse_text(self, columns: Iterable[int], user: str) -> None:
        """Refuse text in these columns, since `user` would take its positions for numbers."""
        for j in filter(self.is_text, columns):
            raise TypeError(
                f"{user} would act on {self.column(j)}, which holds text. Choose the other columns"
                " with dims=, and leave that one to Categorical"
            )
