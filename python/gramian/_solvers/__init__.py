"""Solvers: the ways to work with K = k(X, X) + diag(noise)."""

from .dense import Dense
from .inducing import Inducing
from .seam import Factor, Mix, Plan, Problem, Solver
from .vecchia import Vecchia

__all__ = ["DEFAULT", "Dense", "Factor", "Inducing", "Mix", "Plan", "Problem", "Solver", "Vecchia"]

#: What `solver=None` stands for.
DEFAULT: Solver = Dense()
