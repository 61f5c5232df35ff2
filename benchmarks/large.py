"""Large public data, beside CatBoost and GPBoost: python benchmarks/large.py FOLDER [name ...]

The table of docs/large-data.md. Each fit and its predictions run in a new process, and give the
processor time and the peak memory. Set OMP_NUM_THREADS=1 to compare one thread with one thread.

FOLDER holds numeric NAME.csv.gz files with a header. The UCI tables kin40k, pol and protein have
the columns fold, x..., y, and fold 0 is held out. The maps have x, y, the value and is_test:
hemlock is spNNGP's MI_TSCA, and bei counts the trees of spatstat's bei in cells of 5 m.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from scipy import special


def split(path):
    """X and y to fit, and those that are held out."""
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    if table.shape[1] == 4:
        X, y, test = table[:, :2], table[:, 2], table[:, 3] == 1
    else:
        X, y, test = table[:, 1:-1], table[:, -1], table[:, 0] == 0
    return X[~test], y[~test], X[test], y[test]


def error(mean, y, truth):
    return f"error {np.sqrt(np.mean((mean - truth) ** 2)) / y.std():.4f}"


def log_loss(probability, truth):
    return f"loss {-np.log(np.where(truth, probability, 1 - probability)).mean():.4f}"


def poisson_loss(mean, truth):
    return f"loss {np.mean(mean - truth * np.log(mean) + special.gammaln(truth + 1)):.4f}"


def gramian_table(gm, X, y, Q, truth):
    p = gm.fit(X, y).predict_response(Q)
    low, high = p.interval(0.95)
    return f"{error(p.mean, y, truth)}, cover {np.mean((low < truth) & (truth < high)):.1%}"


def catboost_table(catboost, X, y, Q, truth):
    model = catboost.CatBoostRegressor(verbose=0, allow_writing_files=False, thread_count=1)
    return error(model.fit(X, y).predict(Q), y, truth)


def gramian_presences(gm, X, y, Q, truth):
    return log_loss(gm.fit(X, y, likelihood=gm.Bernoulli()).predict_response(Q).mean, truth)


def gramian_counts(gm, X, y, Q, truth):
    gp = gm.GP(gm.Matern(nu=0.5), 0, likelihood=gm.Poisson(), solver=gm.Vecchia())
    return poisson_loss(gp.fit(X, y).predict_response(Q).mean, truth)


def gpboost_map(likelihood, loss, gpboost, X, y, Q, truth):
    """An exponential kernel, a constant, and otherwise its defaults for Vecchia's approximation."""
    model = gpboost.GPModel(
        gp_coords=X, cov_function="exponential", gp_approx="vecchia", likelihood=likelihood
    )
    model.fit(y, np.ones((len(X), 1)))
    return loss(model.predict(gp_coords_pred=Q, X_pred=np.ones((len(Q), 1)))["mu"], truth)


TABLE = {"gramian": gramian_table, "catboost": catboost_table}
CONTENDERS = {
    "kin40k": TABLE,
    "pol": TABLE,
    "protein": TABLE,
    "hemlock": {
        "gramian": gramian_presences,
        "gpboost": partial(gpboost_map, "bernoulli_probit", log_loss),
    },
    "bei": {"gramian": gramian_counts, "gpboost": partial(gpboost_map, "poisson", poisson_loss)},
}


def measured(path, name, library):
    module, data = __import__(library), split(path)
    start = time.process_time()
    scores = CONTENDERS[name][library](module, *data)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"{name}, {library}: {scores}, {seconds:.1f} s, {peak * 1024 / 1e9:.2f} GB"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(CONTENDERS))
    parser.add_argument("--only", help="the name of one library, in lower case")
    options = parser.parse_args()
    for name in options.names:
        for library in CONTENDERS[name]:
            if options.only in (None, library):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    job = pool.submit(measured, options.folder / f"{name}.csv.gz", name, library)
                    print(job.result(), flush=True)


if __name__ == "__main__":
    main()
