"""Kernels other than RBF: Matérn with no closed form, and each in the likelihood's gradient."""

from functools import partial

import numpy as np

from harness import Job

from .recipes import KERNELS, NOISE, ON_A_LINE, ONLY_IN_TINYGP, jax64, sklearn_kernel, tinygp_kernel
from .regression import data


def inputs(n, nu):
    return np.random.default_rng(0).random((n, 3)), nu


def gramian(X, nu):
    import gramian as gm

    return lambda: gm.gram(gm.Matern(0.5, nu), X)


def scikit_learn(X, nu):
    from sklearn.gaussian_process.kernels import Matern

    return lambda: Matern(0.5, nu=nu)(X)


def gradient_gramian(kind, X, y):
    import gramian as gm

    gp = gm.GP(KERNELS[kind](gm, X.shape[1]), NOISE, solver=gm.Dense())
    return partial(gp.log_likelihood_and_gradient, X, y)


def gradient_sklearn(kind, X, y):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = sklearn_kernel(kind, X.shape[1]) + kernels.WhiteKernel(NOISE)
    model = GaussianProcessRegressor(kernel, alpha=0, optimizer=None).fit(X, y)
    return partial(model.log_marginal_likelihood, model.kernel_.theta, True, clone_kernel=False)


def gradient_tinygp(kind, X, y):
    jax = jax64()
    from tinygp import GaussianProcess

    def value(kernel, log_noise, X, y):
        return GaussianProcess(kernel, X, diag=jax.numpy.exp(log_noise)).log_probability(y)

    both = jax.jit(jax.value_and_grad(value, (0, 1)))
    kernel = jax.tree.map(
        lambda leaf: 1.0 * jax.numpy.asarray(leaf), tinygp_kernel(kind, X.shape[1])
    )
    arguments = jax.device_put((kernel, np.log(NOISE), X, y))
    both(*arguments)
    return lambda: jax.block_until_ready(both(*arguments))


def gradient_job(kind, n, d):
    """Libraries differ in their parameters, so only the derivative by the noise is compared."""
    contenders = {"gramian": gradient_gramian, "tinygp": gradient_tinygp}
    if kind not in ONLY_IN_TINYGP:
        contenders["scikit-learn"] = gradient_sklearn
    return Job(
        f"likelihood and gradient, {kind}, n = {n}, d = {d}",
        lambda: (kind, *data(n, d)[:2]),
        contenders,
        digest=lambda result: (float(result[0]), float(result[1][-1])),
    )


JOBS = [
    Job(
        f"gram, Matérn ν = {nu}, n = {n}",
        partial(inputs, n, nu),
        {"gramian": gramian, "scikit-learn": scikit_learn},
        target=10,
        tolerance=1e-11,
    )
    for n, nu in [(100, 1.0), (1000, 0.8), (1000, 3.5)]
]
JOBS += [gradient_job(kind, 409, 1 if kind in ON_A_LINE else 3) for kind in list(KERNELS)[1:]]
