"""Classes, counts and noise that varies. The answer of a fit is its loss on held-out data."""

from functools import partial

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr

from harness import Job, excess

from . import DATA, table

HELD_OUT, COLUMNS = 2000, 3


def latent(X):
    return np.sin(5 * X[:, 0]) * np.cos(3 * X[:, 1]) + X[:, 2]


def observations(kind, n, seed):
    rng = np.random.default_rng([n, seed])
    X = rng.random((n + HELD_OUT, COLUMNS))
    f = latent(X)
    y = rng.random(len(X)) < ndtr(2 * f - 1) if kind == "Bernoulli" else rng.poisson(np.exp(1 + f))
    return kind, X[:n], y[:n].astype(float), X[n:], y[n:].astype(float)


def log_loss(kind, y, mean, var):
    """Of a latent prediction, by Gauss-Hermite quadrature."""
    mean, var = np.ravel(mean), np.ravel(var)
    if kind == "Bernoulli":
        return -np.log(ndtr((2 * y - 1) * mean / np.sqrt(1 + var))).mean()
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    f = mean[:, None] + np.sqrt(var)[:, None] * nodes
    logs = logsumexp(y[:, None] * f - np.exp(f), axis=1, b=weights / weights.sum())
    return (gammaln(y + 1) - logs).mean()


# Each contender fits an amplitude and one RBF length scale, and returns a function for its loss.


def fit_gramian(kind, X, y, Q, truth):
    import gramian as gm

    gp = gm.GP(gm.RBF(), noise=0, likelihood=getattr(gm, kind)())

    def run():
        post = gp.fit(X, y)
        return lambda: log_loss(kind, truth, post.predict_mean(Q), post.predict(Q).var)

    return run


def fit_gpboost(kind, X, y, Q, truth):
    import gpboost

    name = {"Bernoulli": "bernoulli_probit", "Poisson": "poisson"}[kind]

    def run():
        model = gpboost.GPModel(gp_coords=X, cov_function="gaussian", likelihood=name)
        model.fit(y=y, X=np.ones(len(X)))

        def loss():
            p = model.predict(
                gp_coords_pred=Q, X_pred=np.ones(len(Q)), predict_var=True, predict_response=False
            )
            return log_loss(kind, truth, p["mu"], p["var"])

        return loss

    return run


def on_each(contender, *samples):
    """Fits each sample. The loss is their mean, since that of one small sample is mostly chance."""
    runs = [contender(*sample) for sample in samples]
    return lambda: [run() for run in runs]


def fit_job(name, kind, n, count=1):
    """Against GPBoost, which is quicker than scikit-learn and GPy at these sizes."""
    return Job(
        f"{name}, n = {n:,}",
        lambda: tuple(observations(kind, n, seed) for seed in range(count)),
        {"gramian": partial(on_each, fit_gramian), "GPBoost": partial(on_each, fit_gpboost)},
        tolerance=0.01,
        digest=lambda losses: np.mean([loss() for loss in losses]),
        error=excess,
        score="held-out loss",
    )


def motorcycle():
    from sklearn.model_selection import KFold

    x, y = table("mcycle.csv").T
    return x[:, None], y, list(KFold(10, shuffle=True, random_state=0).split(x))


def cross_validated(fit_and_predict, X, y, folds):
    """The mean negative log density, under normal predictions."""
    mean, var = np.zeros((2, len(y)))
    for train, test in folds:
        mean[test], var[test] = fit_and_predict(X[train], y[train], X[test])
    return np.mean((y - mean) ** 2 / var + np.log(2 * np.pi * var)) / 2


def varying_gramian(*data):
    import gramian as gm

    def fit_and_predict(X, y, Q):
        p = gm.fit(X, y, likelihood=gm.Heteroscedastic()).predict_response(Q)
        return p.mean, p.var

    return partial(cross_validated, fit_and_predict, *data)


def varying_gpboost(*data):
    import gpboost

    def fit_and_predict(X, y, Q):
        model = gpboost.GPModel(
            gp_coords=X,
            cov_function="matern",
            cov_fct_shape=2.5,
            likelihood="gaussian_heteroscedastic_fixed_and_random",
            gp_approx="vecchia",
        )
        model.fit(y=y, X=np.ones(len(X)))
        p = model.predict(gp_coords_pred=Q, X_pred=np.ones(len(Q)), predict_var=True)
        return p["mu"], p["var"]

    return partial(cross_validated, fit_and_predict, *data)


JOBS = [
    fit_job("Ten fits to two classes", "Bernoulli", 100, 10),
    fit_job("Fit two classes", "Bernoulli", 700),
    fit_job("Ten fits to counts", "Poisson", 100, 10),
    fit_job("Fit counts", "Poisson", 700),
]
if DATA:
    JOBS.append(
        Job(
            "Ten fits with varying noise to the motorcycle data",
            motorcycle,
            {"gramian": varying_gramian, "GPBoost": varying_gpboost},
            tolerance=0,
            error=excess,
            score="held-out loss",
            once=True,
        )
    )
