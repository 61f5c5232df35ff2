"""Solvers: the ways to work with K = k(X, X) + diag(noise)."""

from .dense import Dense
from .seam import Factor, Mix, Plan, Problem, Solver

__all__ = ["DEFAULT", "Dense", "Factor", "Mix", "Plan", "Problem", "Solver"]

#: What `solver=None` stands for.
DEFAULT: Solver = Dense()
