"""The errors behind the constants of gramian/_solvers/vecchia/draws.py.

Sequential simulation is applied to the identity, which gives its covariance without sampling error.
"""

import numpy as np

import gramian as gm
from gramian._solvers.vecchia import draws

KERNELS = [
    gm.Matern(0.3, nu=0.5),
    gm.Matern(0.3, nu=1.5),
    gm.Matern(0.3, nu=2.5),
    gm.RBF(0.15),
    gm.Periodic(1, 0.23) * gm.RBF(1),
]


def grid(side, d):
    return np.indices((side,) * d).reshape(d, -1).T / (side - 1)


def root(kernel, X, neighbors):
    return draws.SequentialRoot.of(kernel, X, neighbors).correlate(np.eye(len(X)))


def prior_error(kernel, Q, neighbors):
    L = root(kernel, Q, neighbors)
    return np.abs(L @ L.T - gm.gram(kernel, Q)).max()


def posterior_ratio(kernel, X, Q, L, noise):
    """The largest ratio of a draw's deviation to the predicted one."""
    post = gm.GP(kernel, noise, solver=gm.Vecchia()).condition(X, np.zeros(len(X)))
    W = post.explain(Q).weights
    var = np.square(L[len(X) :] - W @ L[: len(X)]).sum(axis=1) + noise * np.square(W).sum(axis=1)
    return np.sqrt(var / post.predict(Q).var).max()


def main():
    grids = grid(32, 2), grid(10, 3), grid(4, 5)
    print("Largest error in a covariance with 30 and 60 neighbours; largest ratio of deviations")
    print("in a posterior with noise 1e-6, 0.01 and 0.05")
    for Q in grids:
        X = np.random.default_rng(0).random((700, Q.shape[1]))
        for kernel in KERNELS:
            errors = [prior_error(kernel, Q, m) for m in (30, 60)]
            is_weak = kernel.smoothness >= draws._SMOOTH or Q.shape[1] >= draws._MOST_COLUMNS
            L = root(kernel, np.vstack([X, Q]), 60 if is_weak else 30)
            ratios = [posterior_ratio(kernel, X, Q, L, noise) for noise in (1e-6, 0.01, 0.05)]
            print(f"d = {Q.shape[1]}", *(f"{x:7.3f}" for x in errors + ratios), kernel)
    print("Largest error for RBF(6) on a grid of whole numbers, by the spread of the order")
    for draws._ORDER_SPREAD in 1.0, 1.1, 2.0, 4.0, 100.0:
        print(f"{draws._ORDER_SPREAD:6} {prior_error(gm.RBF(6), grid(33, 2) * 32, 30):.3g}")


if __name__ == "__main__":
    main()
