"""Classes, counts and noise that varies. The answer of a fit is its loss on held-out data."""

from functools import partial

import numpy as np
from scipy.special import gammaln, logsumexp, ndtr

from harness import Job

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


def fit_gpy(kind, X, y, Q, truth):
    """By Laplace's approximation, which is GPy's faster one."""
    import GPy

    def run():
        model = GPy.core.GP(
            X,
            y[:, None],
            GPy.kern.RBF(COLUMNS),
            getattr(GPy.likelihoods, kind)(),
            inference_method=GPy.inference.latent_function_inference.Laplace(),
        )
        model.optimize()
        return lambda: log_loss(kind, truth, *model.predict_noiseless(Q))

    return run


def fit_sklearn(kind, X, y, Q, truth):
    from sklearn import gaussian_process, metrics

    def run():
        model = gaussian_process.GaussianProcessClassifier(1.0 * gaussian_process.kernels.RBF())
        model.fit(X, y)
        return lambda: metrics.log_loss(truth, model.predict_proba(Q))

    return run


def on_each(contender, *samples):
    """Fits each sample. The loss is their mean, since that of one small sample is mostly chance."""
    runs = [contender(*sample) for sample in samples]
    return lambda: [run() for run in runs]


def excess(ours, theirs):
    """By how much our held-out loss is the worse."""
    return max(ours - theirs, 0.0)


def fit_job(kind, n):
    peers = {"GPBoost": fit_gpboost, "GPy": fit_gpy, "scikit-learn": fit_sklearn}
    if kind == "Poisson":
        del peers["scikit-learn"]
    if n > 1000:  # the others are the slower at every smaller size
        del peers["GPy"]
    count = 10 if n < 500 else 1
    return Job(
        f"fit, {kind}, n = {n}" + f", {count} samples" * (count > 1),
        lambda: tuple(observations(kind, n, seed) for seed in range(count)),
        {name: partial(on_each, fit) for name, fit in {"gramian": fit_gramian, **peers}.items()},
        5,
        tolerance=0.01,
        digest=lambda losses: np.mean([loss() for loss in losses]),
        error=excess,
        once=n > 1000,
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


JOBS = [fit_job(kind, n) for kind in ("Bernoulli", "Poisson") for n in (100, 500, 2000)]
if DATA:
    JOBS.append(
        Job(
            "ten fits with varying noise, motorcycle",
            motorcycle,
            {"gramian": varying_gramian, "GPBoost": varying_gpboost},
            5,
            tolerance=0,
            error=excess,
        )
    )
