"""Conditioning, prediction and the likelihood's gradient, with an RBF kernel."""

from functools import partial

import numpy as np

from harness import Job

from .recipes import NOISE, augmented, jax64, points, scales, scipy_rbf


def data(n, d, m=0):
    """X, y, Q and the length scales."""
    X = points(n, d)
    return X, np.sin(3 * X.sum(axis=1)), points(m, d, seed=1), scales(d)


# Each library gives `condition(X, y)`, which returns `predict(Q)`, and `gradient(X, y)`.


class Gramian:
    def __init__(self, lengths):
        import gramian as gm

        self.gp = gm.GP(1.0 * gm.RBF(lengths), noise=NOISE)

    def condition(self, X, y):
        post = self.gp.condition(X, y)

        def predict(Q):
            p = post.predict(Q)
            return p.mean, p.var

        return predict

    def gradient(self, X, y):
        return partial(self.gp.log_likelihood_and_gradient, X, y)


class Lapack:
    def __init__(self, lengths, noise=NOISE):
        from scipy.linalg import blas, lapack

        self.inverse, self.noise, self.blas, self.lapack = 1 / lengths, noise, blas, lapack

    def factor(self, K, y, overwrite):
        K.flat[:: len(K) + 1] += self.noise
        L = self.lapack.dpotrf(K, lower=True, overwrite_a=overwrite, clean=not overwrite)[0]
        return L, self.lapack.dpotrs(L, y, lower=True)[0]

    def condition(self, X, y):
        Z, inverse, blas = X * self.inverse, self.inverse, self.blas
        L, alpha = self.factor(scipy_rbf(Z), y, overwrite=True)

        def predict(Q):
            means, variances = [], []
            for i in range(0, len(Q), 8192):
                cross = scipy_rbf(Q[i : i + 8192] * inverse, Z)
                means.append(blas.dgemv(1.0, cross, alpha))
                V = blas.dtrsm(1.0, L, cross, side=1, lower=True, trans_a=1, overwrite_b=True)
                variances.append(1 - np.einsum("ij,ij->i", V, V))
            return np.concatenate(means), np.concatenate(variances)

        return predict

    def gradient(self, X, y):
        def run():
            Z, n = X * self.inverse, len(X)
            K = scipy_rbf(Z)
            L, alpha = self.factor(K, y, overwrite=False)
            value = -0.5 * (y.dot(alpha) + n * np.log(2 * np.pi)) - np.log(L.diagonal()).sum()
            W = self.lapack.dpotri(L, lower=True, overwrite_c=True)[0]
            W = self.blas.dsyr(-1.0, alpha, a=W, lower=True, overwrite_a=True)
            by_noise = -0.5 * self.noise * W.trace()
            W *= K
            product = self.blas.dsymm(1.0, W, np.c_[Z, np.ones(n)], lower=True)
            by_length = (Z * (product[:, :-1] - Z * product[:, -1:])).sum(axis=0)
            return value, np.r_[-0.5 * product[:, -1].sum() - by_noise, by_length, by_noise]

        return run


class Torch:
    def __init__(self, lengths):
        import torch

        self.lengths, self.torch = lengths, torch

    def rbf(self, X, Y):
        left, right = augmented(X / self.lengths)[0], augmented(Y / self.lengths)[1]
        return (self.torch.from_numpy(left) @ self.torch.from_numpy(right).T).exp_()

    def condition(self, X, y):
        torch, K = self.torch, self.rbf(X, X)
        K.diagonal().add_(NOISE)
        L = torch.linalg.cholesky(K)
        white = torch.linalg.solve_triangular(
            L, torch.from_numpy(y).reshape(len(X), -1), upper=False
        )

        def predict(Q):
            means, variances = [], []
            for i in range(0, len(Q), 8192):
                V = torch.linalg.solve_triangular(L, self.rbf(Q[i : i + 8192], X).T, upper=False)
                means.append(V.T @ white)
                variances.append(1 - V.square_().sum(0))
            return torch.cat(means).numpy(), torch.cat(variances).numpy()

        return predict


class Sklearn:
    def __init__(self, lengths):
        from sklearn.gaussian_process import GaussianProcessRegressor, kernels

        self.kernel, self.white = 1.0 * kernels.RBF(lengths), kernels.WhiteKernel(NOISE)
        self.regressor = partial(GaussianProcessRegressor, optimizer=None)

    def condition(self, X, y):
        model = self.regressor(self.kernel, alpha=NOISE).fit(X, y)

        def predict(Q):
            mean, std = model.predict(Q, return_std=True)
            return mean, std**2

        return predict

    def gradient(self, X, y):
        model = self.regressor(self.kernel + self.white, alpha=0).fit(X, y)
        return partial(model.log_marginal_likelihood, model.kernel_.theta, True, clone_kernel=False)


class GPy:
    def __init__(self, lengths):
        import GPy

        kernel = GPy.kern.RBF(len(lengths), 1.0, lengths, ARD=True)
        self.model = lambda X, y: GPy.models.GPRegression(X, y[:, None], kernel, noise_var=NOISE)

    def condition(self, X, y):
        return self.model(X, y).predict_noiseless

    def gradient(self, X, y):
        model = self.model(X, y)
        start = model.param_array.copy()

        def run():
            model[:] = start
            return model.log_likelihood(), model.gradient * start

        return run


class GPyTorch:
    def __init__(self, lengths):
        import gpytorch
        import torch

        self.torch, self.gpytorch = torch, gpytorch
        self.kernel = gpytorch.kernels.ScaleKernel(
            gpytorch.kernels.RBFKernel(len(lengths))
        ).double()
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood().double()
        self.kernel.outputscale, self.likelihood.noise = map(torch.tensor, np.array([1, NOISE]))
        self.kernel.base_kernel.lengthscale = torch.tensor(lengths)

    def condition(self, X, y):
        torch, gpytorch = self.torch, self.gpytorch

        class Model(gpytorch.models.ExactGP):
            def forward(self, X):
                return gpytorch.distributions.MultivariateNormal(
                    X.new_zeros(len(X)), self.kernel(X)
                )

        model = Model(torch.from_numpy(X), torch.from_numpy(y), self.likelihood)
        model.kernel = self.kernel
        model.eval()

        def predict(Q):
            with torch.no_grad(), gpytorch.settings.fast_computations(False, False, False):
                p = model(torch.from_numpy(Q))
                return p.mean.numpy(), p.variance.numpy()

        return predict

    def gradient(self, X, y):
        torch, gpytorch, kernel = self.torch, self.gpytorch, self.kernel
        X, y = torch.from_numpy(X), torch.from_numpy(y)
        raw = [
            kernel.raw_outputscale,
            kernel.base_kernel.raw_lengthscale,
            self.likelihood.raw_noise,
        ]
        values = [kernel.outputscale, kernel.base_kernel.lengthscale, self.likelihood.noise]
        to_logs = torch.cat(
            [(v / r.sigmoid()).ravel() for v, r in zip(values, raw, strict=True)]
        ).detach()

        def run():
            with gpytorch.settings.fast_computations(False, False, False):
                prior = gpytorch.distributions.MultivariateNormal(torch.zeros_like(y), kernel(X))
                value = self.likelihood(prior).log_prob(y)
            slopes = torch.cat([g.ravel() for g in torch.autograd.grad(value, raw)])
            return value.item(), (slopes * to_logs).numpy()

        return run


class Tinygp:
    def __init__(self, lengths):
        self.jax = jax64()
        import tinygp

        self.tinygp, self.theta = tinygp, self.jax.numpy.log(np.r_[1, lengths, NOISE])
        self.factor, self.solve = self.jax.jit(self._factor), self.jax.jit(self._solve)

    def _factor(self, X, y):
        Z = X * self.jax.numpy.exp(-self.theta[1:-1])
        gp = self.tinygp.GaussianProcess(self.tinygp.kernels.ExpSquared(), Z, diag=NOISE)
        return gp, gp.solver.solve_triangular(y)

    def _solve(self, gp, white, Q):
        """Its own `predict` would solve for y again in every call."""
        W = Q * self.jax.numpy.exp(-self.theta[1:-1])
        V = gp.solver.solve_triangular(gp.kernel(gp.X, W))
        return white @ V, 1 - (V * V).sum(axis=0)

    def condition(self, X, y):
        factored = self.factor(X, y)
        return lambda Q: self.jax.device_get(self.solve(*factored, Q))

    def gradient(self, X, y):
        jax, tinygp = self.jax, self.tinygp

        def value(theta, X, y):
            p = jax.numpy.exp(theta)
            gp = tinygp.GaussianProcess(p[0] * tinygp.kernels.ExpSquared(), X / p[1:-1], diag=p[-1])
            return gp.log_probability(y)

        both = partial(
            jax.jit(jax.value_and_grad(value)), self.theta, *map(jax.numpy.asarray, (X, y))
        )
        both()
        return lambda: jax.device_get(both())


LIBRARIES = {
    "gramian": Gramian,
    "SciPy": Lapack,
    "PyTorch": Torch,
    "scikit-learn": Sklearn,
    "GPy": GPy,
    "GPyTorch": GPyTorch,
    "tinygp": Tinygp,
}


def condition_and_predict(library, X, y, Q, lengths):
    model = library(lengths)
    return lambda: model.condition(X, y)(Q)


def predict(library, X, y, Q, lengths):
    return partial(library(lengths).condition(X, y), Q)


def gradient(library, X, y, Q, lengths):
    return library(lengths).gradient(X, y)


def job(name, task, inputs, *peers):
    contenders = {library: partial(task, LIBRARIES[library]) for library in ("gramian", *peers)}
    return Job(name, inputs, contenders, tolerance=1e-6)  # GPy adds 1e-8 to the noise


JOBS = [
    job(
        "Likelihood and gradient in 8 columns, n = 2,000",
        gradient,
        partial(data, 2000, 8),
        *("SciPy", "scikit-learn", "GPy", "GPyTorch", "tinygp"),
    ),
    job(
        "Predict a million points, n = 100",
        predict,
        partial(data, 100, 3, 10**6),
        "SciPy",
        "PyTorch",
    ),
]
