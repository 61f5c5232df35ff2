"""What tests of the solvers need from below the public calls."""

from gramian._inference.observations import observe
from gramian._inference.planned import given_data
from gramian._inference.regression import Design
from gramian._solvers import DEFAULT, Noise


def regression_of(post):
    """That of a posterior's observed points."""
    return given_data(post._latent).regressions()[0][0]


def chosen_solver(post):
    return regression_of(post).factor.plan.solver


def regress(gp, X, y, min_jitter=0.0, y_var=None):
    """The regression of a prior on data, from this rung of the jitter ladder."""
    data = observe(X, y, y_var)
    plan = (gp.solver or DEFAULT).plan(gp.kernel, data.X)
    noise = Noise(gp.noise or 0.0, data.y_var)
    return Design(gp.mean, data).regress(plan, gp.kernel, noise, min_jitter)
