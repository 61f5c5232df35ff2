"""Chooses a kernel for the satellite temperatures, and scores it: satellite.py satellite.csv.gz

The data are those of Heaton et al. (2019): lon, lat, temperature and is_test on a 500 x 300 grid.
Each candidate is fitted to the training cells, and judged by how it fills gaps cut into them. Only
the winner sees the test cells. There are no inducing points, which would slow these many fits.
"""

import argparse
import time

import numpy as np

import gramian as gm
from jobs.vecchia import scores

GRID = np.array([500, 300])
MAP = [0, 1]  # the columns that hold longitude and latitude

FIT_NEIGHBORS, PREDICT_NEIGHBORS = 20, (30, 60)
SHARE = gm.Param(1.0, bounds=(0.3, 30))  # a variance that keeps its summand from vanishing


def plain(length, nu):
    """The same in every direction. The length is a starting value, in degrees."""
    return SHARE * gm.Matern(length, nu, dims=MAP)


def directed(length, nu):
    return SHARE * gm.Matern([length] * 4, nu)


CANDIDATES = {
    "one scale": plain(0.1, 0.5),
    "three scales, one directed": directed(0.04, 1.5) + plain(0.1, 1.5) + plain(1.0, 1.5),
    "three scales, two directed": directed(0.03, 2.5) + directed(0.1, 1.5) + plain(0.5, 0.5),
    "four scales, two directed": (
        directed(0.03, 2.5) + directed(0.1, 1.5) + plain(0.15, 1.5) + plain(1.5, 1.5)
    ),
}


def with_diagonals(X):
    """With a length scale along each axis and each diagonal, a kernel can stretch at any angle."""
    return np.column_stack([X, X @ np.array([[1, 1], [1, -1]]) / np.sqrt(2)])


def gaps(X):
    """Two masks of training cells: those under the real clouds, mirrored or turned about."""
    cells = tuple(np.round((X - X.min(axis=0)) / np.ptp(X, axis=0) * (GRID - 1)).astype(int).T)
    cloud = np.ones(GRID, bool)
    cloud[cells] = False
    return cloud[:, ::-1][cells], cloud[::-1, ::-1][cells]


def score(gp, X, y, Q, truth):
    p = gp.condition(X, y).predict(Q, include_noise=True)
    return np.array(scores(p.mean, p.var, truth))


def report(name, mae, rmse, coverage):
    print(f"{name:<28} MAE {mae:.3f}  RMSE {rmse:.3f}  coverage {coverage:.1%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="the data: numeric CSV with one header row")
    table = np.loadtxt(parser.parse_args().path, delimiter=",", skiprows=1)
    points, values, test = with_diagonals(table[:, MAP]), table[:, 2], table[:, 3] == 1
    X, y = points[~test], values[~test]
    masks, judged = gaps(X[:, MAP]), []
    trend = gm.Trend(lambda X: np.column_stack([np.ones(len(X)), X[:, MAP]]))
    for name, kernel in CANDIDATES.items():
        post = gm.GP(kernel, mean=trend, solver=gm.Vecchia(FIT_NEIGHBORS, 0)).fit(X, y)
        print(f"{name}: log evidence {post.log_evidence:.0f}\n  {post.prior.kernel}")
        for neighbors in PREDICT_NEIGHBORS:
            gp = gm.GP(post.prior.kernel, post.prior.noise, trend, gm.Vecchia(neighbors, 0))
            held_out = np.mean([score(gp, X[~m], y[~m], X[m], y[m]) for m in masks], axis=0)
            report(f"  held out, {neighbors} neighbours", *held_out)
            judged.append((held_out[1], f"{name}, {neighbors} neighbours", gp))
    _, name, best = min(judged)
    print(f"The least RMSE: {name}")
    report("  on the test cells", *score(best, X, y, points[test], values[test]))
    print(f"{time.process_time():.0f} s of processor time")


if __name__ == "__main__":
    main()
