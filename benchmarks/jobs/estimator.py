"""The same scikit-learn code, with only the import changed."""

import importlib
from functools import partial

import numpy as np

from harness import OURS, Job

MODULES = {OURS: "gramian.sklearn", "scikit-learn": "sklearn.gaussian_process"}


def problem(n, d, m=0):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n, d))
    y = np.sin(X @ np.linspace(1.0, 0.3, d)) + 0.3 * X[:, 0] ** 2 + 0.1 * rng.standard_normal(n)
    return X, y, rng.uniform(-2, 2, (m, d))


def estimator(module, length_scale, **options):
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

    kernel = ConstantKernel() * RBF(length_scale) + WhiteKernel(0.1)
    return importlib.import_module(module).GaussianProcessRegressor(kernel, **options)


def fit(module, per_column, X, y, _):
    model = estimator(module, np.ones(X.shape[1]) if per_column else 1.0)
    return lambda: model.fit(X, y).log_marginal_likelihood_value_


def predict(module, X, y, Q):
    model = estimator(module, 1.0, optimizer=None).fit(X, y)
    return lambda: model.predict(Q, return_std=True)


JOBS = [
    Job(
        f"estimator fit, {'a length a column' if per_column else 'one length'}, n = {n}, d = 4",
        partial(problem, n, 4),
        {name: partial(fit, module, per_column) for name, module in MODULES.items()},
        target=5,
        tolerance=0.01,
        error=lambda ours, theirs: max(theirs - ours, 0.0),
        once=n > 200,
    )
    for n in (200, 1000, 2000)
    for per_column in (False, True)
] + [
    Job(
        f"estimator predict with std, n = {n}, m = {m}",
        partial(problem, n, 4, m),
        {name: partial(predict, module) for name, module in MODULES.items()},
        target=target,
    )
    for n, m, target in [(200, 1, 4), (2000, 10_000, 2)]
]
