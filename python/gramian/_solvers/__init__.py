"""Solvers: the ways to work with K = k(X, X) + diag(noise)."""

from .automatic import Automatic
from .dense import Dense
from .inducing import Inducing
from .seam import Factor, Mix, Plan, Problem, Solver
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
