"""The grouped solver, and how far it goes: when named, and within the default's budget."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._kernels.level_terms import LevelTerm, level_terms
from ..._matrices import affordable_rank
from ..._types import Array
from ..base import ExactSolver, NotApplicableError, Plan
from ..dense import GROUPS_ADVICE
from ..distributed import Connection
from ..factor import Factor, System
from ..groupings import Grouping
from ..low_rank import FEWEST_FITTED, LEAST_FITTED, cost, most_rank
from ..pivots import RESIDUAL_TOLERANCE, may_have_rank, subsample
from .factor import GroupedFactor
from .layout import Layout, cheapest_layout
from .matrix import COMMON_ARRAYS, GroupedMatrix, Term

# The least nanoseconds: for each factor, for each term, and for each term and row.
_PER_FACTOR, _PER_TERM, _PER_TERM_AND_ROW = 150_000.0, 50_000.0, 60.0
#: A term's rank is sought among so many rows of its largest level. Past this share of them it is
#: taken to be full.
_PROBE_ROWS, _PROBE_SHARE = 512, 1 / 4


class Grouped(ExactSolver):
    """The exact solver for random effects, in time and memory linear in the number of rows.

    It serves sums of terms with a factor such as ``Categorical("subject", 0)``: random intercepts
    and slopes, nested or crossed, and a curve for each subject. Any terms that all rows share must
    have a low rank. A model without a solver takes it by itself where it is the fastest, so name it
    only to insist on it.
    """

    searches = True

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        if kernel.python_calls or (len(X) and not level_terms(kernel, X.shape[1])):
            raise NotApplicableError(
                f"gm.Grouped() cannot serve {kernel!r:.200}. It needs a term that is zero between"
                ' the levels of a column, as one with the factor Categorical("subject", 0) is, and'
                " no Custom kernel. Leave out solver="
            )
        return GroupedPlan(self, X)

    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        """At the least. `GroupedPlan.factor_within` finds out the rest."""
        if kernel.python_calls or not (terms := level_terms(kernel, X.shape[1])):
            return math.inf
        if not all(term.columns or _may_compress(term.kernel, X) for term in terms):
            return math.inf
        return _PER_FACTOR + len(terms) * (_PER_TERM + _PER_TERM_AND_ROW * len(X))

    def may_speed_up_a_fit(self, kernel: Kernel, n: int) -> bool:
        d = kernel.fewest_columns()
        common = (term.kernel for term in level_terms(kernel, d) if not term.columns)
        return n >= FEWEST_FITTED or all(part.smoothness == math.inf for part in common)


def _may_compress(kernel: Kernel, X: Array) -> bool:
    """Whether a common term is smooth, or else sees the same few points again and again."""
    if kernel.smoothness >= LEAST_FITTED:
        return True
    sample = subsample(X, cost.MOST_RANK).take(kernel.used_columns(X.shape[1]), axis=1)
    return len(core.number_sites(sample)[1]) <= _PROBE_SHARE * len(sample)


class GroupedPlan(Plan):
    """The groupings of the rows, and a layout for each set of ranks that the kernels have had."""

    def __init__(self, solver: Grouped, X: Array) -> None:
        super().__init__(solver, X)
        self._groupings: dict[tuple[int, ...], Grouping] = {}
        self._probes: dict[tuple[int, ...], Array] = {}
        self._layouts: dict[tuple[tuple[tuple[int, ...], int], ...], Layout] = {}

    def factor_system(self, system: System) -> Factor:
        return self._factor(system, math.inf)

    def factor_within(self, system: System, budget: float) -> Factor | None:
        with suppress(NotApplicableError):
            return self._factor(system, budget)
        return None

    def require_affordable(self, system: System) -> None:
        self._checked(system, math.inf)

    def _factor(self, system: System, budget: float) -> Factor:
        layout, most = self._checked(system, budget)
        terms = []
        for i, term in enumerate(level_terms(system.kernel, self.X.shape[1])):
            grouping = self._grouping(term.columns)
            is_whole = layout.is_whole and i in layout.local
            max_rank = 0 if is_whole else len(self.X) if term.columns else most
            terms.append(Term(term, grouping, grouping.gram(term.kernel, max_rank)))
            if not terms[-1].gram.finished:
                raise _too_high(term.kernel, most)
        return GroupedFactor(self, system, GroupedMatrix(system, layout, terms))

    def _checked(self, system: System, budget: float) -> tuple[Layout, int]:
        """The layout and the most rank of a common term, unless a quick trial refuses them."""
        kernel, (n, d) = system.kernel, self.X.shape
        terms = level_terms(kernel, d)
        key = tuple((term.columns, self._rank_in_a_level(term)) for term in terms)
        if (layout := self._layouts.get(key)) is None:
            groupings = [self._grouping(columns) for columns, _ in key]
            layout = cheapest_layout(groupings, [rank for _, rank in key])
            if layout.nanoseconds <= budget:
                _memory.require(layout.numbers, f"a grouped model of {n} points", GROUPS_ADVICE)
                self._layouts[key] = layout
        if layout.nanoseconds > budget:
            raise NotApplicableError("the groups are too few, or too many of them are crossed")
        common = [term.kernel for term in terms if not term.columns]
        most = most_rank(n)
        if common and budget < math.inf:  # of which the solves with the blocks take half
            most = cost.rank_within((budget - layout.nanoseconds) / 2, kernel, *system.B.shape)
        for part in common:
            most = max(affordable_rank(COMMON_ARRAYS * n, most), 1)
            if most < n and not may_have_rank(part, self.X, most):
                raise _too_high(part, most)
        return layout, most

    def _grouping(self, columns: tuple[int, ...]) -> Grouping:
        if columns not in self._groupings:
            self._groupings[columns] = Grouping(self.X, columns)
        return self._groupings[columns]

    def _rank_in_a_level(self, term: LevelTerm) -> int:
        """An estimate, on which only the time depends. It is n if the rank seems to be full."""
        if not term.columns:
            return 0
        if (probe := self._probes.get(term.columns)) is None:
            grouping = self._grouping(term.columns)
            largest = np.flatnonzero(grouping.of_row == grouping.sizes.argmax())
            probe = self._probes[term.columns] = self.X[subsample(largest, _PROBE_ROWS)]
        select = term.kernel.compiled(probe.shape[1]).select
        most = math.ceil(_PROBE_SHARE * len(probe))
        pivots, _, _, finished = select(probe, most, RESIDUAL_TOLERANCE, True)
        return len(pivots) if finished else len(self.X)


def _too_high(kernel: Kernel, most: int) -> NotApplicableError:
    return NotApplicableError(
        f"gm.Grouped() cannot serve the term {kernel!r:.200}, which all groups share: its numerical"
        f" rank on these points is above {most}. Give it a smooth kernel, such as RBF, or use"
        " solver=gm.Dense()"
    )
