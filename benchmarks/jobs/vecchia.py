"""Vecchia's approximation on maps: Matérn 1/2, 30 neighbours, and 60 for each prediction."""

from functools import partial

import numpy as np

from harness import Job, excess

VARIANCE, LENGTH, NOISE = 1.0, 3.0, 0.1


def synthetic(n):
    """A rough map with one point to the unit of area, and n / 4 more points to predict."""
    rng = np.random.default_rng(0)
    X = np.sqrt(n) * rng.random((n + n // 4, 2))
    y = np.sqrt(NOISE) * rng.standard_normal(len(X))
    for _ in range(100):  # random waves with the kernel's spectrum
        frequency = rng.standard_normal(2) / (LENGTH * rng.standard_normal())
        y += np.sqrt(VARIANCE / 50) * np.cos(X @ frequency + 2 * np.pi * rng.random())
    return X[:n], y[:n], X[n:], y[n:]


def scores(mean, var, truth):
    """MAE, RMSE, and the share of values within their 95% intervals."""
    error = np.abs(mean - truth)
    return error.mean(), np.sqrt(np.mean(error**2)), np.mean(error < 1.96 * np.sqrt(var))


def gramian_model():
    import gramian as gm

    return gm.GP(VARIANCE * gm.Matern(LENGTH, nu=0.5), NOISE, solver=gm.Vecchia(30))


def gpboost_model():
    import gpboost

    return partial(
        gpboost.GPModel,
        cov_function="exponential",
        gp_approx="vecchia",
        num_neighbors=30,
        num_parallel_threads=gpboost.get_default_num_threads(),
    )


def gramian_likelihood(X, y, Q, truth):
    gp = gramian_model()
    return lambda: gp.log_likelihood(X, y) / len(y)


def gpboost_likelihood(X, y, Q, truth):
    model, parameters = gpboost_model(), np.array([NOISE, VARIANCE, LENGTH])
    return lambda: -model(gp_coords=X).neg_log_likelihood(parameters, y) / len(y)


def gramian_fit(X, y, Q, truth):
    import gramian as gm

    def run():
        gp = gm.GP(gm.Matern(nu=0.5), mean="linear", solver=gm.Vecchia(30))
        p = gp.fit(X, y).predict(Q, include_noise=True)
        return scores(p.mean, p.var, truth)

    return run


def gpboost_fit(X, y, Q, truth):
    model = gpboost_model()

    def basis(points):
        return np.column_stack([np.ones(len(points)), points - X.mean(axis=0)])

    def run():
        fitted = model(gp_coords=X)
        fitted.fit(y - y.mean(), basis(X))  # its search goes astray on a large offset
        p = fitted.predict(gp_coords_pred=Q, X_pred=basis(Q), predict_var=True)
        return scores(p["mu"] + y.mean(), p["var"], truth)

    return run


# GPBoost puts the points in random order, so its approximation is not quite the same.
JOBS = [
    Job(
        "`Vecchia`: neighbours and likelihood, n = 20,000",
        partial(synthetic, 20_000),
        {"gramian": gramian_likelihood, "GPBoost": gpboost_likelihood},
        tolerance=1e-3,
    ),
    Job(
        "`Vecchia`: fit and predict, n = 5,000",
        partial(synthetic, 5000),
        {"gramian": gramian_fit, "GPBoost": gpboost_fit},
        tolerance=0.01,
        digest=lambda scored: scored[1],
        error=excess,
        score="RMSE",
        once=True,
    ),
]
