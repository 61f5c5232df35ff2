"""Whole fits of the same model from the same start. The answer is the likelihood reached."""

import numpy as np

from harness import Job

from . import DATA, table


def standardised(name):
    rows = table(f"{name}.csv")
    train = rows[rows[:, 0] != 0, 1:]
    train = (train - train.mean(axis=0)) / train.std(axis=0)
    return np.ascontiguousarray(train[:, :-1]), train[:, -1].copy()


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


def shortfall(ours, theirs):
    return max(theirs - ours, 0.0)


def job(name, inputs, ours, sklearn, gpy):
    contenders = {"gramian": ours, "scikit-learn": sklearn, "GPy": gpy}
    return Job(f"fit {name}", inputs, contenders, 5, tolerance=0.01, error=shortfall, once=True)


JOBS = []
if DATA:
    JOBS += [
        job(name, lambda name=name: standardised(name), rbf_gramian, rbf_sklearn, rbf_gpy)
        for name in ("concrete", "energy", "airfoil")
    ]
    JOBS.append(job("CO2", mauna_loa, co2_gramian, co2_sklearn, co2_gpy))
