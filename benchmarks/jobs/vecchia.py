"""Vecchia's approximation on maps: Matérn 1/2, 30 neighbours, and 60 for each prediction."""

from functools import partial

import numpy as np

import jobs
from harness import Job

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


def cube(n, d):
    """Points about a length scale apart in d dimensions, and no more to predict."""
    rng = np.random.default_rng(0)
    X = 2 * LENGTH * rng.random((n, d))
    return X, np.sin(X[:, 0] / LENGTH) + np.sqrt(NOISE) * rng.standard_normal(n), None, None


def satellite():
    table = jobs.table("satellite.csv.gz")
    train, test = table[table[:, 3] == 0], table[table[:, 3] == 1]
    return train[:, :2], train[:, 2], test[:, :2], test[:, 2]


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


def gramian_predict(X, y, Q, truth):
    gp = gramian_model()

    def run():
        p = gp.condition(X, y).predict(Q, include_noise=True)
        return p.mean, p.var

    return run


def gpboost_predict(X, y, Q, truth):
    model, parameters = gpboost_model(), np.array([NOISE, VARIANCE, LENGTH])

    def run():
        p = model(gp_coords=X).predict(y=y, cov_pars=parameters, gp_coords_pred=Q, predict_var=True)
        return p["mu"], p["var"]

    return run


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


def tenths(X, y, Q, truth):
    """The same work on a tenth of the area, ten times over."""
    inside = X[:, 0] < X[:, 0].max() / 10
    run = gramian_likelihood(X[inside], y[inside], Q, truth)
    return lambda: np.mean([run() for _ in range(10)])


def updated(X, y, Q, truth):
    """One more point, after a thousand others that came one by one."""
    post = gramian_model().condition(X[:-1001], y[:-1001])
    for i in range(-1001, -1):
        post = post.condition(X[[i]], y[[i]])
    return lambda: post.condition(X[-1:], y[-1:]).log_evidence


def afresh(X, y, Q, truth):
    gp = gramian_model()
    return lambda: gp.condition(X, y).log_evidence


def many_targets(groups, X, y, Q, truth):
    """The gradient for 4000 targets, in this many calls."""
    import gramian as gm

    gp = gm.GP(gramian_model().kernel, NOISE, "constant", gm.Vecchia(30))
    parts = [Y.copy() for Y in np.hsplit(np.outer(y, np.linspace(0.5, 2, 4000)), groups)]
    return lambda: sum(gp.log_likelihood_and_gradient(X, Y)[1] for Y in parts)


FITS = {"gramian": gramian_fit, "GPBoost": gpboost_fit}

# GPBoost puts the points in random order, so only its predictions are the same approximation.
JOBS = [
    Job(
        "Vecchia neighbours and likelihood, n = 20000",
        partial(synthetic, 20_000),
        {"gramian": gramian_likelihood, "GPBoost": gpboost_likelihood},
        tolerance=1e-3,
    ),
    Job(
        "Vecchia neighbours and likelihood, n = 7001, d = 8",
        partial(cube, 7001, 8),
        {"gramian": gramian_likelihood, "GPBoost": gpboost_likelihood},
        target=2,
        tolerance=1e-2,
    ),
    Job(
        "Vecchia condition and predict, n = 101, m = 25",
        partial(synthetic, 101),
        {"gramian": gramian_predict, "GPBoost": gpboost_predict},
        target=2,
    ),
    Job(
        "Vecchia condition and predict, n = 8000, m = 2000",
        partial(synthetic, 8000),
        {"gramian": gramian_predict, "GPBoost": gpboost_predict},
    ),
    Job(
        "Vecchia fit and predict, n = 2000",
        partial(synthetic, 2000),
        FITS,
        tolerance=1e-2,
        once=True,
    ),
    Job(
        "Vecchia likelihood, n = 1000000 against n = 100000",
        partial(synthetic, 1_000_000),
        {"gramian": gramian_likelihood, "itself on a tenth, ten times": tenths},
        target=0.77,  # 13 times the time
        tolerance=2e-2,
        once=True,
    ),
    Job(
        "Vecchia's thousandth one-point update, n = 2000",
        partial(synthetic, 2000),
        {"gramian": updated, "itself, afresh": afresh},
        target=1,
        tolerance=1e-3,
    ),
    Job(
        "Vecchia gradient, 4000 targets against 400, n = 300",
        partial(synthetic, 300),
        {
            "gramian": partial(many_targets, 1),
            "itself on a tenth, ten times": partial(many_targets, 10),
        },
        target=0.77,
    ),
]
if jobs.DATA:
    JOBS.append(
        Job("satellite: Vecchia fit and predict", satellite, FITS, 10, tolerance=2e-2, once=True)
    )
