"""Titsias' bound and its gradient, with an RBF kernel in 8 dimensions."""

from functools import partial

import numpy as np

from harness import Job

POINTS, VARIANCE, NOISE = 512, 1.5, 0.1
LENGTHS = np.array([3.0, 3.0, 1.5, 1.7, 1.6, 1.3, 1.3, 2.0])


def synthetic(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, (n, len(LENGTHS)))
    return X, np.sin(X @ (0.5 / LENGTHS)) + np.sqrt(NOISE) * rng.standard_normal(n)


def greedy_points(X):
    import gramian as gm

    return X[gm.select_points(gm.RBF(LENGTHS), X, POINTS).indices]


def gramian_step(X, y):
    import gramian as gm

    solver = gm.Inducing(greedy_points(X))
    gp = gm.GP(VARIANCE * gm.RBF(LENGTHS), NOISE, solver=solver)
    return partial(gp.log_likelihood_and_gradient, X, y)


def gpytorch_step(X, y):
    """SGPR with the same points, held fixed, so that it needs no gradient by them."""
    import gpytorch
    import torch

    torch.set_default_dtype(torch.float64)
    inputs, targets, Z = map(torch.from_numpy, (X, y, greedy_points(X)))
    by_log = partial(gpytorch.constraints.Positive, torch.exp, torch.log)
    likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=by_log())
    rbf = gpytorch.kernels.RBFKernel(ard_num_dims=len(LENGTHS), lengthscale_constraint=by_log())
    scaled = gpytorch.kernels.ScaleKernel(rbf, outputscale_constraint=by_log())
    rbf.lengthscale, scaled.outputscale = torch.from_numpy(LENGTHS), VARIANCE
    likelihood.noise = NOISE

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(inputs, targets, likelihood)
            self.kernel = gpytorch.kernels.InducingPointKernel(scaled, Z, likelihood)
            self.kernel.inducing_points.requires_grad_(False)

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)), self.kernel(x))

    model = Model().train()
    mean_bound = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    logs = scaled.raw_outputscale, rbf.raw_lengthscale, likelihood.raw_noise

    def run():
        bound = len(y) * mean_bound(model(inputs), targets)
        return bound.item(), np.hstack(
            [g.numpy().ravel() for g in torch.autograd.grad(bound, logs)]
        )

    return run


JOBS = [
    Job(
        f"`Inducing({POINTS})`: bound and gradient, n = 20,000",
        partial(synthetic, 20_000),
        {"gramian": gramian_step, "GPyTorch": gpytorch_step},
    )
]
