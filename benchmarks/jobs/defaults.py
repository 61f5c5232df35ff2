"""`gm.fit` and `gm.suggest` with nothing chosen, against the usual tool with nothing chosen.

The models differ, so the answer is the error on held-out rows.
"""

from functools import partial

import numpy as np

from harness import OURS, Job

from . import DATA, table
from .outputs import borehole


def split(name):
    rows = table(name)
    X, y, test = rows[:, 1:-1], rows[:, -1], rows[:, 0] == 0
    return X[~test], y[~test], X[test], y[test]


def simulator(n):
    X = np.random.default_rng(0).random((n + 1000, 8))
    y = borehole(X, 2 * np.pi, 1)
    return X[:n], y[:n], X[n:], y[n:]


def tumours():
    from sklearn.datasets import load_breast_cancer

    X, benign = load_breast_cancer(return_X_y=True)
    test = np.arange(len(X)) % 4 == 0
    return X[~test], benign[~test], X[test], benign[test]


def months():
    """Turnover of electrical equipment in the euro area, with the last two years held out."""
    from statsmodels.datasets import elec_equip

    series = elec_equip.load_pandas().data.iloc[:, 0]
    dates, y = series.index, series.to_numpy()
    return dates[:-24], y[:-24], dates[-24:], y[-24:]


def rmse(mean, truth):
    return np.sqrt(np.mean(np.square(mean - truth)))


def gramian(X, y, Q, truth):
    import gramian as gm

    return lambda: rmse(gm.fit(X, y, progress=False).predict(Q).mean, truth)


def catboost(X, y, Q, truth):
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(**catboost_settings())
    return lambda: rmse(model.fit(X, y).predict(Q), truth)


def catboost_settings():
    import gramian as gm

    return {"verbose": 0, "allow_writing_files": False, "thread_count": gm.get_num_threads()}


def scikit_learn(X, y, Q, truth):
    """Its default kernel has fixed parameters, so it gets a length scale for each column."""
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = 1.0 * kernels.Matern(np.ones(X.shape[1]), nu=2.5) + kernels.WhiteKernel(0.01)
    model = GaussianProcessRegressor(kernel, normalize_y=True)
    return lambda: rmse(model.fit(X, y).predict(Q), truth)


def statsmodels(dates, y, future, truth):
    """Holt and Winters' method with a damped trend, told the length of the season."""
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    model = partial(ETSModel, trend="add", damped_trend=True, seasonal="add", seasonal_periods=12)
    return lambda: rmse(model(y).fit(disp=False).forecast(len(future)), truth)


def log_loss(probability, truth):
    return -np.log(np.where(truth, probability, 1 - probability)).mean()


def gramian_classes(X, y, Q, truth):
    import gramian as gm

    fit = partial(gm.fit, X, y, likelihood=gm.Bernoulli(), progress=False)
    return lambda: log_loss(fit().predict_response(Q).mean, truth)


def catboost_classes(X, y, Q, truth):
    from catboost import CatBoostClassifier

    model = CatBoostClassifier(**catboost_settings())
    return lambda: log_loss(model.fit(X, y).predict_proba(Q)[:, 1], truth)


def gramian_suggestion(X, y, *_):
    import gramian as gm

    return partial(gm.suggest, X, y, [(0.0, 1.0)] * X.shape[1])


def optuna_suggestion(X, y, *_):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {f"x{j}": optuna.distributions.FloatDistribution(0, 1) for j in range(X.shape[1])}
    trials = [
        optuna.create_trial(params=dict(zip(space, x, strict=True)), distributions=space, value=z)
        for x, z in zip(X.tolist(), y.tolist(), strict=True)
    ]

    def run():
        study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=0))
        study.add_trials(trials)
        return study.ask(space).params

    return run


def job(name, inputs, peer, contender, ours=gramian, score="RMSE", once=False):
    return Job(name, inputs, {OURS: ours, peer: contender}, error=None, score=score, once=once)


JOBS = [
    job("`gm.fit`: 40 runs of a simulator", partial(simulator, 40), "scikit-learn", scikit_learn),
    job("`gm.fit`: a dated series of 233 months", months, "statsmodels", statsmodels),
    job(
        "`gm.fit`: two classes, 426 rows of 30 columns",
        tumours,
        "CatBoost",
        catboost_classes,
        gramian_classes,
        "held-out loss",
        once=True,
    ),
]
if DATA:
    JOBS += [
        job(f"`gm.fit`: {label}", partial(split, file), "CatBoost", catboost, once=True)
        for label, file in [
            ("the concrete data, 927 rows of 8 columns", "concrete.csv"),
            ("the pol data, 13,500 rows of 26 columns", "pol.csv.gz"),
        ]
    ]
JOBS.append(
    job(
        "`gm.suggest`: the next run after 60, in 8 columns",
        partial(simulator, 60),
        "Optuna",
        optuna_suggestion,
        gramian_suggestion,
        score="",
    )
)
