"""The same scikit-learn code, with only the import changed."""

import importlib
from functools import partial

import numpy as np

from harness import OURS, Job

from .fits import shortfall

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


def fit(module, X, y, _, per_column):
    model = estimator(module, np.ones(X.shape[1]) if per_column else 1.0)
    return lambda: model.fit(X, y).log_marginal_likelihood_value_


def predict(module, X, y, Q):
    model = estimator(module, 1.0, optimizer=None).fit(X, y)
    return lambda: model.predict(Q, return_std=True)


def bayesian_refit(module, X, y, _):
    """As the bayesian-optimization package fits after each new point."""
    from sklearn.gaussian_process.kernels import Matern

    model = importlib.import_module(module).GaussianProcessRegressor(
        Matern(nu=2.5), alpha=1e-6, normalize_y=True, n_restarts_optimizer=5, random_state=0
    )
    return lambda: model.fit(X, y).log_marginal_likelihood_value_


def with_called_kernel(model):
    from sklearn.gaussian_process.kernels import RBF

    class Own(RBF):
        pass

    return model.set_params(kernel__k1__k2=Own(model.kernel.k1.k2.length_scale))


def fit_called(module, X, y, _):
    model = with_called_kernel(estimator(module, np.ones(X.shape[1])))
    return lambda: model.fit(X, y).log_marginal_likelihood_value_


def predict_called(module, X, y, Q):
    model = with_called_kernel(estimator(module, 1.0, optimizer=None)).fit(X, y)
    return lambda: model.predict(Q, return_std=True)


def cross_validate(module, X, y, _):
    import pandas as pd
    from sklearn.model_selection import cross_val_score

    frame = pd.DataFrame(X).add_prefix("x")
    return partial(cross_val_score, estimator(module, 1.0), frame, y)


def condition(module, X, y, _):
    model = estimator(module, 1.0, optimizer=None)
    return lambda: model.fit(X, y).alpha_


def covariance(module, X, y, Q):
    return partial(estimator(module, 1.0, optimizer=None).fit(X, y).predict, Q, return_cov=True)


def gradient(module, X, y, _):
    model = estimator(module, np.ones(X.shape[1]), optimizer=None).fit(X, y)
    return partial(model.log_marginal_likelihood, model.kernel_.theta, eval_gradient=True)


def structured(module, X, y, Q, kind, distinct=None):
    from sklearn.gaussian_process import kernels

    if distinct:
        rows = np.arange(len(X)) % distinct
        X, y = X[rows], y[rows] + 0.1 * np.random.default_rng(1).standard_normal(len(X))
    model = estimator(module, 1.0).set_params(kernel__k1__k2=getattr(kernels, kind)())
    return lambda: model.fit(X, y).predict(Q, return_std=True)


def structured_job(label, n, d, **options):
    task = partial(structured, **options)
    return job(f"fit and predict, {label}", task, n, d, 500, target=30, tolerance=1e-4, once=True)


def labelled(n, d, m, classes=2):
    X, y, Q = problem(n, d, m)
    y += 0.25 * np.random.default_rng(1).logistic(size=n)
    return X, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)), Q


def classify(module, X, y, Q, per_column=False, blas_threads=None):
    from sklearn.gaussian_process.kernels import RBF
    from threadpoolctl import ThreadpoolController

    kernel = 1.0 * RBF(np.ones(X.shape[1]) if per_column else 1.0)
    model = importlib.import_module(module).GaussianProcessClassifier(kernel)
    controller = ThreadpoolController()

    def run():
        with controller.limit(limits=blas_threads):
            return model.fit(X, y).predict_proba(Q)

    return run


def classifier_job(label, n, classes=2, target=10, **options):
    """scikit-learn alternates between NumPy's BLAS and SciPy's, so one thread can be the faster."""
    contenders = {name: partial(classify, module, **options) for name, module in MODULES.items()}
    contenders["scikit-learn, one thread"] = partial(contenders["scikit-learn"], blas_threads=1)
    name = f"classifier fit and predict_proba, {label}, n = {n}"
    inputs = partial(labelled, n, 4, 500, classes)
    return Job(name, inputs, contenders, target, tolerance=1e-5, once=n > 200)


def job(label, task, n, d, m=0, target=2, **options):
    contenders = {name: partial(task, module) for name, module in MODULES.items()}
    sizes = f"n = {n}, m = {m}" if m else f"n = {n}, d = {d}"
    return Job(
        f"estimator {label}, {sizes}", partial(problem, n, d, m), contenders, target, **options
    )


def fit_job(label, task, n, d):
    return job(label, task, n, d, target=5, tolerance=0.01, error=shortfall, once=n > 200)


JOBS = [
    *(
        fit_job(f"fit, {label}", partial(fit, per_column=per_column), n, 4)
        for n in (19, 200, 1000, 2000)
        for label, per_column in [("one length", False), ("a length a column", True)]
    ),
    fit_job("fit, five restarts", bayesian_refit, 31, 2),
    fit_job("fit, a kernel that is called", fit_called, 157, 4),
    job("cross_val_score, data frame", cross_validate, 83, 3, target=5, tolerance=1e-5),
    job("fit without optimizer", condition, 57, 4),
    job("likelihood and gradient", gradient, 311, 50),
    job("predict with std", predict, 200, 4, 1, target=4),
    job("predict with std", predict, 2000, 4, 10_000),
    job("predict with std, a kernel that is called", predict_called, 711, 4, 3001),
    job("predict with cov", covariance, 211, 4, 503),
    structured_job("Matérn on a line", 1203, 1, kind="Matern"),
    structured_job("RationalQuadratic on a line", 1203, 1, kind="RationalQuadratic"),
    structured_job("RBF in a plane", 1709, 2, kind="RBF"),
    structured_job("97 distinct points", 1203, 4, kind="Matern", distinct=97),
    *(classifier_job("one length", n) for n in (200, 700, 2000)),
    classifier_job("a length a column", 433, per_column=True),
    classifier_job("three classes", 150, classes=3, target=2),
]
