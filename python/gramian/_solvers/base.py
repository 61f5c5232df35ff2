"""What the layers above ask of a solver: a plan for some points, and then factors from it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from .._errors import NotPositiveDefiniteError
from .._kernels import Kernel
from .._types import Array, Indices
from .._value import Value
from .distributed import Connection
from .evaluator import Evaluator
from .factor import EmptyFactor, Factor, Noise, System

_LOCAL = nullcontext()


class NotApplicableError(ValueError):
    """An exact solver cannot serve this problem to rounding. The default then tries the next."""


class TooLittleNoiseError(NotApplicableError, NotPositiveDefiniteError):
    """The default turns to another solver, and a fit under this one turns back."""


class Solver(Value, ABC, abstract=True):
    """A way to factor Gram matrices. Its methods serve the models, not users."""

    #: Whether the choices in a plan depend on the kernel's values, so that a fit should renew it.
    adapts = False
    #: Whether its plans and predictions use a client.
    distributes = False
    #: Whether it may be given only the distinct points, with the means of their rows.
    merges_replicates = True
    #: Whether it conditions on a few near rows, which repeats would crowd out. Of a `head` it
    #: then keeps only the geometry, so the leading points' noise may change.
    is_local = False
    #: What evaluates kernels for its factors.
    evaluator: type[Evaluator] = Evaluator

    @abstractmethod
    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        """Make the choices that kernels near this one can share: an order, neighbours, points.

        A `head` is a factor of the leading points of X, under the same kernel and noise. The plan's
        first factor may start from its work.
        """

    def for_rows(self, rows: Indices) -> Solver:
        """The same solver for only these rising rows of the data, if its settings name rows."""
        return self

    def choices(self) -> dict[str, Any]:
        """What a model's print shows of a plan's solver, by name."""
        return {}

    def connect(self, client: Any) -> AbstractContextManager[Connection | None]:
        """Borrow the user's `client=`, if there is one, for the length of a ``with`` block."""
        if client is None:
            return _LOCAL
        if not self.distributes:
            raise NotImplementedError(
                "only an approximate solver can use a Dask client. Leave out client=. A model"
                " without random effects may take solver=gm.Vecchia()"
            )
        return Connection(client)

    def _arguments(self) -> dict[str, Any]:
        return {}


class ExactSolver(Solver, abstract=True):
    """One that gives the dense answer to rounding, so that the default may choose it."""

    #: Whether its `cost` is only the least, and the rest shows in `Plan.factor_within`.
    searches = False

    @abstractmethod
    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        """Rough nanoseconds for a factor with this many columns of B; infinite if it cannot serve.

        It depends on the points, the columns and the kernel alone, never on the machine. What only
        the attempt can show, `plan` or the plan's factor reports by `NotApplicableError`.
        """

    def least_cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        """A lower bound of the `cost` that is quick to find."""
        return self.cost(kernel, X, columns)

    def may_speed_up_a_fit(self, kernel: Kernel, n: int) -> bool:
        """Whether a lower cost may repay a fit for leaving the dense evidence in the core."""
        return True


class Plan(ABC):
    """A solver's geometry for some points. It serves any noise, any columns, and nearby kernels."""

    #: Whether its first factor does no work on the head's points, provided that B begins with the
    #: head's columns.
    continues = False
    #: The factor of no points.
    prior: type[Factor] = EmptyFactor
    _arranged: tuple[Array, Array, Any] | None = None

    def __init__(self, solver: Solver, X: Array) -> None:
        #: A solver that would make the same choices again, on any machine.
        self.solver = solver
        self.X = X

    def factor(
        self, kernel: Kernel, noise: Noise, B: Array, n_basis: int = 0, min_jitter: float = 0.0
    ) -> Factor:
        """Factor K on the lowest rung of the jitter ladder that holds, from `min_jitter`."""
        system = System(kernel, self.X, noise, B, n_basis, min_jitter)
        return self.factor_system(system) if len(B) else self.prior(self, system)

    @abstractmethod
    def factor_system(self, system: System) -> Factor:
        """`factor`, for one point or more."""

    def factor_within(self, system: System, budget: float) -> Factor | None:
        """For a solver that `searches`: the factor, if it takes at most so many nanoseconds."""
        return None

    def renewed(self, kernel: Kernel) -> Plan:
        """The plan for a kernel that has moved: this one, if its choices would be the same."""
        return self

    def is_dense(self, kernel: Kernel, columns: int) -> bool:
        """Whether all its factors are the dense one, which a fit then makes within the core."""
        return False

    def require_affordable(self, system: System) -> None:  # noqa: B027
        """Raise what `factor_system` would for a problem that is too large, if that is quick."""

    def arranged(self, system: System) -> Any:
        """`arrange` for a system, which is not repeated while its arrays are the same objects."""
        known, B, last = system.noise.known, system.B, self._arranged
        if last is None or last[0] is not known or last[1] is not B:
            last = self._arranged = known, B, self.arrange(known, B)
        return last[2]

    def arrange(self, known: Array, B: Array) -> Any:
        """The known noise and the columns as its factors read them: sorted, or in blocks."""
        return known, B
