"""Solvers: the ways to work with K = k(X, X) + diag(noise)."""

from .base import ExactSolver, NotApplicableError, Plan, Solver
from .dense import Dense
from .distributed import Connection
from .evaluator import Evaluator
from .factor import Factor, Noise, System
from .grouped import Grouped
from .hierarchical import Hierarchical
from .inducing import Inducing
from .low_rank import LowRank
from .replicates import Merging
from .residuals import ResidualMap
from .select import Automatic
from .state_space import StateSpace

__all__ = [
    "DEFAULT",
    "Connection",
    "Dense",
    "Evaluator",
    "ExactSolver",
    "Factor",
    "Grouped",
    "Hierarchical",
    "Inducing",
    "LowRank",
    "Merging",
    "Noise",
    "NotApplicableError",
    "Plan",
    "ResidualMap",
    "Solver",
    "StateSpace",
    "System",
    "default_for",
]


def default_for(factors: int) -> Solver:
    """The default solver of a task that takes so many factors. It warns if they will be slow."""
    return Merging(Automatic(factors))


#: What `solver=None` stands for.
DEFAULT = default_for(0)
