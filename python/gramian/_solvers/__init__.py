"""Solvers: the ways to work with K = k(X, X) + diag(noise)."""

from .base import Factor, Mix, Plan, Problem, Solver
from .dense import Dense
from .inducing import Inducing
from .select import Automatic
from .state_space import StateSpace
from .vecchia import Vecchia

__all__ = [
    "DEFAULT",
    "Dense",
    "Factor",
    "Inducing",
    "Mix",
    "Plan",
    "Problem",
    "Solver",
    "StateSpace",
    "Vecchia",
]

#: What `solver=None` stands for.
DEFAULT: Solver = Automatic()
