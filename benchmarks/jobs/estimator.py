"""The same scikit-learn code, with only the import changed."""

import importlib
from functools import partial

import numpy as np

from harness import OURS, Job, shortfall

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


def fit(module, X, y, _):
    model = estimator(module, np.ones(X.shape[1]))
    return lambda: model.fit(X, y).log_marginal_likelihood_value_


def on_a_line(module, X, y, Q):
    from sklearn.gaussian_process.kernels import Matern

    model = estimator(module, 1.0).set_params(kernel__k1__k2=Matern())
    return lambda: model.fit(X, y).predict(Q, return_std=True)


def predict(module, X, y, Q):
    model = estimator(module, 1.0, optimizer=None).fit(X, y)
    return lambda: model.predict(Q, return_std=True)


def labelled(n, d, m):
    X, y, Q = problem(n, d, m)
    y += 0.25 * np.random.default_rng(1).logistic(size=n)
    return X, y > np.median(y), Q


def classify(module, X, y, Q, blas_threads=None):
    from sklearn.gaussian_process.kernels import RBF
    from threadpoolctl import ThreadpoolController

    model = importlib.import_module(module).GaussianProcessClassifier(1.0 * RBF())
    controller = ThreadpoolController()

    def run():
        with controller.limit(limits=blas_threads):
            return model.fit(X, y).predict_proba(Q)

    return run


def both(task):
    return {name: partial(task, module) for name, module in MODULES.items()}


JOBS = [
    *(
        Job(
            f"Regressor: fit in 4 columns, n = {n:,}",
            partial(problem, n, 4),
            both(fit),
            tolerance=0.01,
            error=shortfall,
            score="log likelihood",
            once=n > 200,
        )
        for n in (20, 200, 1000)
    ),
    Job(
        "Regressor: fit and predict a series, n = 1,200",
        partial(problem, 1200, 1, 500),
        both(on_a_line),
        tolerance=1e-4,
        once=True,
    ),
    Job(
        "Regressor: predict 10,000 points, n = 2,000",
        partial(problem, 2000, 4, 10_000),
        both(predict),
    ),
    # scikit-learn alternates between NumPy's BLAS and SciPy's, so one thread can be the faster.
    Job(
        "Classifier: fit and predict, n = 700",
        partial(labelled, 700, 4, 500),
        both(classify)
        | {
            "scikit-learn on one thread": partial(classify, MODULES["scikit-learn"], blas_threads=1)
        },
        tolerance=1e-5,
        once=True,
    ),
]
