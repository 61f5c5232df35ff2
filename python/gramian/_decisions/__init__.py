"""Bayesian optimisation: where to evaluate a costly function next.

`planner.propose` is the one implementation, and works on the unit cube. `suggest`, `minimize` and
`gramian.optuna.Sampler` translate users' values to and from it.

=========  ================================================================================
U          points of the unit cube, a row each, with a column for each input of the space
features   the columns that a kernel sees: the ordered inputs, then indicators of choices
aim        an output to minimise
limit      an output that must be at or below zero: a constraint, or a run's failure
z          an output after its warp, with mean zero and variance one
=========  ================================================================================
"""
