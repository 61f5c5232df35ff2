"""A series whose kernel has no state-space form. No solver is named."""

from functools import partial

from harness import Job

from .series import LENGTH, NOISE, series


def gramian(t, y, _):
    import gramian as gm

    return partial(gm.GP(gm.RationalQuadratic(LENGTH, 1.0), NOISE).log_likelihood, t, y)


def george(t, y, _):
    from george import GP, HODLRSolver, kernels

    kernel = kernels.RationalQuadraticKernel(log_alpha=0.0, metric=LENGTH**2)
    gp = GP(kernel, solver=HODLRSolver, tol=1e-10)

    def run():
        gp.compute(t, NOISE**0.5)
        return gp.log_likelihood(y)

    return run


JOBS = [
    Job(
        "Likelihood under `RationalQuadratic`, n = 15,000",
        partial(series, 15_000),
        {"gramian": gramian, "george": george},
    )
]
