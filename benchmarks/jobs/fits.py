"""Whole fits of the same model from the same start. The answer is the likelihood reached."""

from functools import partial

import numpy as np

from harness import Job, shortfall

from . import DATA, table
from .recipes import jax64


def standardised(name):
    rows = table(f"{name}.csv")
    train = rows[rows[:, 0] != 0, 1:]
    train = (train - train.mean(axis=0)) / train.std(axis=0)
    return np.ascontiguousarray(train[:, :-1]), train[:, -1].copy()


def synthetic(n, d):
    """At most five columns matter. Unit length scales and a unit amplitude suit it."""
    rng = np.random.default_rng(n)
    X, used = rng.standard_normal((n, d)), min(d, 5)
    y = np.sin(X[:, :used] @ rng.normal(0, 1.2 / used**0.5, used)) + 0.2 * X[:, 0] ** 2
    y += 0.1 * rng.standard_normal(n)
    return X / d**0.5, (y - y.mean()) / y.std()


def rbf_gramian(X, y):
    import gramian as gm

    gp = gm.GP(1.0 * gm.RBF(np.ones(X.shape[1])), noise=0.1, mean=0.0)
    return lambda: gp.fit(X, y).log_evidence


def fit_sklearn(kernel, X, y):
    from sklearn.gaussian_process import GaussianProcessRegressor

    return lambda: GaussianProcessRegressor(kernel).fit(X, y).log_marginal_likelihood_value_


def rbf_sklearn(X, y):
    from sklearn.gaussian_process.kernels import RBF, WhiteKernel

    return fit_sklearn(1.0 * RBF(np.ones(X.shape[1])) + WhiteKernel(0.1), X, y)


def fit_gpy(kernel, noise, X, y):
    import GPy

    def run():
        model = GPy.models.GPRegression(X, y[:, None], kernel.copy(), noise_var=noise)
        model.optimize()
        return float(model.log_likelihood())

    return run


def rbf_gpy(X, y):
    import GPy

    return fit_gpy(GPy.kern.RBF(X.shape[1], ARD=True), 0.1, X, y)


def fit_scipy(loss_and_gradient, d):
    """L-BFGS-B on the logarithms, within scikit-learn's bounds, with no BLAS threads to spin."""
    from scipy.optimize import minimize
    from threadpoolctl import ThreadpoolController

    start, bounds = np.log([1, *np.ones(d), 0.1]), [np.log([1e-5, 1e5])] * (d + 2)
    loss_and_gradient(start)
    blas = ThreadpoolController().select(user_api="blas")

    def run():
        with blas.limit(limits=1):
            return -minimize(loss_and_gradient, start, (), "L-BFGS-B", True, bounds=bounds).fun

    return run


def rbf_tinygp(X, y):
    """Compiling is not timed, although it is needed again for each new n."""
    jax = jax64()
    import tinygp

    def loss(theta, X, y):
        p = jax.numpy.exp(theta)
        gp = tinygp.GaussianProcess(p[0] * tinygp.kernels.ExpSquared(), X / p[1:-1], diag=p[-1])
        return -gp.log_probability(y)

    both, data = jax.jit(jax.value_and_grad(loss)), jax.device_put((X, y))
    return fit_scipy(lambda theta: tuple(map(np.asarray, both(theta, *data))), X.shape[1])


def rbf_gpytorch(X, y):
    import gpytorch
    import torch
    from gpytorch.kernels import RBFKernel, ScaleKernel

    logs = partial(gpytorch.constraints.Positive, torch.exp, torch.log)
    radial = RBFKernel(X.shape[1], lengthscale_constraint=logs())
    kernel = ScaleKernel(radial, outputscale_constraint=logs()).double()
    likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=logs()).double()
    raw = [kernel.raw_outputscale, radial.raw_lengthscale, likelihood.raw_noise]
    X, y = torch.from_numpy(X), torch.from_numpy(y)

    def loss_and_gradient(theta):
        torch.nn.utils.vector_to_parameters(torch.tensor(theta), raw)
        with gpytorch.settings.fast_computations(False, False, False):
            prior = gpytorch.distributions.MultivariateNormal(torch.zeros_like(y), kernel(X))
            loss = -likelihood(prior).log_prob(y)
        return loss.item(), torch.cat([g.ravel() for g in torch.autograd.grad(loss, raw)]).numpy()

    return fit_scipy(loss_and_gradient, X.shape[1])


def mauna_loa():
    year, co2 = table("co2_monthly.csv").T
    return year[:, None].copy(), co2 - co2.mean()


def co2_gramian(X, y):
    import gramian as gm

    kernel = (
        50**2 * gm.RBF(50)
        + 2**2 * gm.RBF(100) * gm.Periodic(1, period=gm.Fixed(1))
        + 0.5**2 * gm.RationalQuadratic(1, alpha=1)
        + 0.1**2 * gm.RBF(0.1)
    )
    gp = gm.GP(kernel, noise=0.01, mean=0.0)
    return lambda: gp.fit(X, y).log_evidence


def co2_sklearn(X, y):
    from sklearn.gaussian_process.kernels import RBF, ExpSineSquared, RationalQuadratic, WhiteKernel

    kernel = (
        50**2 * RBF(50)
        + 2**2 * RBF(100) * ExpSineSquared(1, 1, periodicity_bounds="fixed")
        + 0.5**2 * RationalQuadratic(1, alpha=1)
        + 0.1**2 * RBF(0.1)
        + WhiteKernel(0.01)
    )
    return fit_sklearn(kernel, X, y)


def co2_gpy(X, y):
    from GPy.kern import RBF, RatQuad, StdPeriodic

    seasons = StdPeriodic(1, 1.0, period=1.0, lengthscale=0.5)  # its length scale is half of ours
    seasons.period.fix()
    seasons.variance.fix()
    kernel = (
        RBF(1, 50**2, 50)
        + RBF(1, 2**2, 100) * seasons
        + RatQuad(1, 0.5**2, 1, power=1)
        + RBF(1, 0.1**2, 0.1)
    )
    return fit_gpy(kernel, 0.01, X, y)


RBF = {
    "gramian": rbf_gramian,
    "scikit-learn": rbf_sklearn,
    "GPy": rbf_gpy,
    "GPyTorch": rbf_gpytorch,
    "tinygp": rbf_tinygp,
}
CO2 = {"gramian": co2_gramian, "scikit-learn": co2_sklearn, "GPy": co2_gpy}


def job(name, inputs, contenders, once=True):
    return Job(
        name, inputs, contenders, tolerance=0.01, error=shortfall, score="log likelihood", once=once
    )


def among(*peers):
    return {name: RBF[name] for name in ("gramian", *peers)}


# In many columns the other peers hold n × n × d arrays, and take many times as long.
JOBS = [job("Fit in 50 columns, n = 293", partial(synthetic, 293, 50), among("GPyTorch"))]
if DATA:
    JOBS += [
        job(
            "Fit the concrete data in 8 columns, n = 927",
            partial(standardised, "concrete"),
            among("scikit-learn", "GPy"),
        ),
        job("Fit four summands to the CO2 record", mauna_loa, CO2),
    ]
