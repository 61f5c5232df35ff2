"""Titsias' bound, its gradient and its predictions, with an RBF kernel in 8 dimensions."""

from functools import partial

import numpy as np

import jobs
from harness import Job

POINTS, VARIANCE, NOISE = 512, 1.5, 0.1
LENGTHS = np.array([3.0, 3.0, 1.5, 1.7, 1.6, 1.3, 1.3, 2.0])


def synthetic(n):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, (n, len(LENGTHS)))
    return X, np.sin(X @ (0.5 / LENGTHS)) + np.sqrt(NOISE) * rng.standard_normal(n)


def kin40k():
    """The training rows of the first split."""
    table = jobs.table("kin40k.csv.gz")
    train = table[table[:, 0] != 0]
    return np.ascontiguousarray(train[:, 1:-1]), train[:, -1].copy()


def greedy_points(X):
    import gramian as gm

    return X[gm.select_points(gm.RBF(LENGTHS), X, POINTS).indices]


def gramian_step(X, y, choose=False):
    import gramian as gm

    solver = gm.Inducing(POINTS if choose else greedy_points(X))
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


def in_parts(X, y, parts):
    """The error at every hundredth row, with the rows cut into separate problems."""
    import gramian as gm

    gp = gm.GP(VARIANCE * gm.RBF(LENGTHS), NOISE, solver=gm.Inducing(POINTS))
    problems = list(zip(np.split(X, parts), np.split(y, parts), strict=True))
    return lambda: np.std(
        [gp.condition(A, b).predict_mean(A[::100]) - b[::100] for A, b in problems]
    )


def given(n, m, queries):
    """Data, m inducing points and some queries."""
    X, y = synthetic(n + m + queries)
    return X[:n], y[:n], X[n : n + m], X[n + m :]


def gramian_given(X, y, Z, Q):
    """The bound, or if there are queries their predictions by a model that is ready."""
    import gramian as gm

    gp = gm.GP(VARIANCE * gm.RBF(LENGTHS), NOISE, solver=gm.Inducing(Z))
    if not len(Q):
        return partial(gp.log_likelihood, X, y)
    post = gp.condition(X, y)

    def run():
        p = post.predict(Q)
        return p.mean, p.var

    return run


def scipy_given(X, y, Z, Q):
    from scipy.linalg import blas, lapack

    Z = Z / LENGTHS
    halves = np.log(VARIANCE) - np.square(Z).sum(axis=1) / 2

    def cross(points):
        """k(Z, points), in Fortran order."""
        K = blas.dgemm(1.0, Z.T, points.T, trans_a=True)
        K += halves[:, None]
        K -= np.einsum("ij,ij->i", points, points) / 2
        return np.exp(K, out=K)

    def solve(L, B):
        return lapack.dtrtrs(L, B, lower=True, overwrite_b=True)[0]

    def factor():
        L = lapack.dpotrf(cross(Z), lower=True, overwrite_a=True)[0]
        V = solve(L, cross(X / LENGTHS))
        A = blas.dsyrk(1 / NOISE, V, lower=True)
        trace = len(y) * VARIANCE / NOISE - A.trace()
        A.flat[:: len(A) + 1] += 1
        inner = lapack.dpotrf(A, lower=True, overwrite_a=True)[0]
        white = solve(inner, blas.dgemv(1 / NOISE, V, y))
        logdet = len(y) * np.log(2 * np.pi * NOISE) + 2 * np.log(inner.diagonal()).sum()
        return (
            L,
            inner,
            white,
            (blas.ddot(white, white) - blas.ddot(y, y) / NOISE - logdet - trace) / 2,
        )

    if not len(Q):
        return lambda: factor()[-1]
    L, inner, white, _ = factor()

    def run():
        V = solve(L, cross(Q / LENGTHS))
        var = VARIANCE - np.einsum("ij,ij->j", V, V)
        W = solve(inner, V)
        return blas.dgemv(1.0, W, white, trans=True), var + np.einsum("ij,ij->j", W, W)

    return run


NAME, DATA = ("kin40k", kin40k) if jobs.DATA else ("n = 36000", partial(synthetic, 36_000))

JOBS = [
    Job(
        f"{NAME}: Inducing bound and gradient",
        DATA,
        {"gramian": gramian_step, "GPyTorch": gpytorch_step},
        target=2,
    ),
    Job(
        f"{NAME}: Inducing bound and gradient, and choosing the points",
        DATA,
        {"gramian": partial(gramian_step, choose=True), "GPyTorch, given them": gpytorch_step},
        target=2,
    ),
    Job(
        "Inducing choice and bound, n = 200000 against n = 20000",
        partial(synthetic, 200_000),
        {
            "gramian": partial(in_parts, parts=1),
            "itself on a tenth, ten times": partial(in_parts, parts=10),
        },
        target=0.77,  # 13 times the time
        tolerance=0.05,  # both are near the deviation of the noise
        once=True,
    ),
]
JOBS += [
    Job(
        f"Inducing {f'predict at {queries}' if queries else 'bound'}, n = {n}, {m} given points",
        partial(given, n, m, queries),
        {"gramian": gramian_given, "SciPy": scipy_given},
        target=2,
    )
    for n, m, queries in [
        (101, 20, 0),
        (1013, 512, 0),
        (100_003, 32, 0),
        (1013, 512, 1),
        (1013, 100, 100_003),
    ]
]
