"""Correlated outputs: co-kriging with gaps, many complete outputs, and two fidelities."""

import numpy as np

from harness import Job

from . import DATA, table


def jura():
    """Cadmium, nickel and zinc, in logarithms. Cadmium is held back at the test sites."""
    rows = table("jura.csv")
    X, Y, test = rows[:, :2].copy(), np.log(rows[:, [4, 8, 10]]), rows[:, -1] == 1
    Y[test, 0] = np.nan
    return X, Y, X[test], rows[test, 4]


def jura_gramian(X, Y, Q, cadmium):
    import gramian as gm

    gp = gm.GP(gm.Outputs() * gm.Matern(nu=0.5))
    return lambda: np.abs(np.exp(gp.fit(X, Y).predict(Q).mean[:, 0]) - cadmium).mean()


def jura_gpy(X, Y, Q, cadmium):
    import GPy

    means, seen = np.nanmean(Y, axis=0), np.isfinite(Y).T
    points = [X[rows] for rows in seen]
    values = [y[rows, None] for y, rows in zip((Y - means).T, seen, strict=True)]

    def run():
        np.random.seed(0)  # noqa: NPY002, since GPy starts W from NumPy's global generator
        kernel = GPy.util.multioutput.ICM(2, 3, GPy.kern.Exponential(2), W_rank=2)
        model = GPy.models.GPCoregionalizedRegression(points, values, kernel=kernel)
        model.optimize()
        mean = model.predict_noiseless(np.c_[Q, np.zeros(len(Q))])[0][:, 0]
        return np.abs(np.exp(mean + means[0]) - cadmium).mean()

    return run


def ten_outputs():
    rng = np.random.default_rng(0)
    X, W = rng.random((1000, 3)), np.tril(rng.normal(0, 0.3, (10, 10)), -1) + 0.5 * np.eye(10)
    Y = np.sin(X @ rng.normal(0, 3, (3, 10))) @ W.T + 0.2 * rng.standard_normal((1000, 10))
    return X, Y, W, np.linspace(0.02, 0.1, 10)


def ten_gramian(X, Y, W, noise):
    import gramian as gm

    gp = gm.GP(gm.Outputs(W @ W.T) * gm.Matern(0.5, nu=2.5), noise)

    def run():
        value, gradient = gp.log_likelihood_and_gradient(X, Y)
        return value, gradient[-11:]  # by the logarithms of the length scale and the noises

    return run


def ten_gpytorch(X, Y, W, noise):
    import gpytorch
    import torch

    X, Y, W, noise = map(torch.tensor, (X, Y, W, noise))
    kernel = gpytorch.kernels.MultitaskKernel(gpytorch.kernels.MaternKernel(2.5), 10, 10).double()
    likelihood = gpytorch.likelihoods.MultitaskGaussianLikelihood(10, has_global_noise=False)
    likelihood = likelihood.double()
    matern, tasks = kernel.data_covar_module, kernel.task_covar_module
    matern.lengthscale, likelihood.task_noises = 0.5, noise
    tasks.covar_factor.data[:], tasks.raw_var.data[:] = W, -40
    raw = [matern.raw_lengthscale, likelihood.raw_task_noises, tasks.covar_factor]

    def run():
        prior = gpytorch.distributions.MultitaskMultivariateNormal(torch.zeros_like(Y), kernel(X))
        value = likelihood(prior).log_prob(Y)
        slopes = torch.autograd.grad(value, raw)
        by_logs = [
            (slope * natural / torch.sigmoid(unbounded)).detach().ravel()
            for slope, natural, unbounded in zip(slopes, (0.5, noise), raw, strict=False)
        ]
        return value.item(), torch.cat(by_logs).numpy()

    return run


def borehole(U, factor, offset):
    """The flow of water, for points in the unit cube; 5 and 1.5 give the usual cheap version."""
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, Tu, Hu, Tl, Hl, L, Kw = (low + U * (high - low)).T
    log = np.log(r / rw)
    return factor * Tu * (Hu - Hl) / (log * (offset + 2 * L * Tu / (log * rw**2 * Kw) + Tu / Tl))


def two_fidelities():
    """64 cheap runs, of which 10 are repeated at full fidelity."""
    from scipy.stats import qmc

    X, Q = qmc.Sobol(8, seed=0).random(64), np.random.default_rng(1).random((1000, 8))
    return X, borehole(X, 5, 1.5), borehole(X[:10], 2 * np.pi, 1), Q, borehole(Q, 2 * np.pi, 1)


def error_in_deviations(mean, truth):
    return np.sqrt(np.mean(np.square(mean - truth))) / truth.std()


def fidelities_gramian(X, cheap, costly, Q, truth):
    import gramian as gm

    Y = np.c_[cheap, np.r_[costly, np.full(len(cheap) - len(costly), np.nan)]]
    gp = gm.GP(gm.Outputs() * gm.RBF(np.ones(8)))
    return lambda: error_in_deviations(gp.fit(X, Y).predict_mean(Q)[:, 1], truth)


def fidelities_smt(X, cheap, costly, Q, truth):
    from smt.applications.mfk import MFK

    def run():
        model = MFK(theta0=np.ones(8), print_global=False)
        model.set_training_values(X, cheap, name=0)
        model.set_training_values(X[: len(costly)], costly)
        model.train()
        return error_in_deviations(model.predict_values(Q)[:, 0], truth)

    return run


def our_error(ours, theirs):
    """The answers are errors of prediction, and ours is held to a limit of its own."""
    return ours


JOBS = [
    Job(
        "Likelihood and gradient of ten outputs, n = 1,000",
        ten_outputs,
        {"gramian": ten_gramian, "GPyTorch": ten_gpytorch},
        tolerance=1e-6,
    ),
    Job(
        "Fit two fidelities of the borehole function",
        two_fidelities,
        {"gramian": fidelities_gramian, "SMT": fidelities_smt},
        tolerance=0.012,
        error=our_error,
        score="RMSE",
        once=True,
    ),
]
if DATA:
    JOBS.append(
        Job(
            "Co-kriging of three metals in the Jura",
            jura,
            {"gramian": jura_gramian, "GPy": jura_gpy},
            tolerance=0.425,
            error=our_error,
            score="mean error",
            once=True,
        )
    )
