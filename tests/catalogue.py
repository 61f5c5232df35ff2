"""The kernels that conformance tests run over. A new kernel adds a line here."""

import numpy as np
import pytest

import gramian as gm


def squared_exponential(X, Y):
    return np.exp(-((X[:, None] - Y) ** 2).sum(axis=-1))


#: All of these act on points with three columns.
KERNELS = {
    "rbf": gm.RBF(0.7),
    "rbf per column": 2.5 * gm.RBF([0.5, 1.0, 2.0]),
    "matern 1/2": gm.Matern(0.8, nu=0.5),
    "matern 3/2": gm.Matern([0.5, 1.0, 2.0], nu=1.5),
    "matern 5/2": gm.Matern(1.1, nu=2.5, dims=[2, 0]),
    "matern infinity": gm.Matern(0.9, nu=np.inf),
    "matern 0.3": gm.Matern(0.8, nu=0.3),
    "matern 3.2": gm.Matern([0.5, 1.0, 2.0], nu=3.2),
    "periodic": gm.Periodic(0.9, period=0.7),
    "periodic per column": gm.Periodic([0.8, 1.3], period=[0.6, 1.7], dims=[0, 2]),
    "rational quadratic": gm.RationalQuadratic([0.5, 1.0, 2.0], alpha=0.6),
    "spherical": gm.Spherical(1.3),
    "cosine": gm.Cosine(0.8, dims=1),
    "seasonal": 1.2 * gm.Seasonal(1.7, [1, 2, 5], decay=1.5, dims=1),
    "sho ringing": 1.5 * gm.SHO(0.7, quality=3.0, dims=0),
    "sho critical": gm.SHO(1.2, quality=0.5, dims=1),
    "sho overdamped": gm.SHO(0.9, quality=0.2, dims=2),
    "linear": gm.Linear(dims=[0, 1]),
    "constant": gm.Constant(1.7),
    "custom": 2 * gm.Custom(squared_exponential, dims=[0, 2]) + gm.RBF(),
    "sphere": 1.3 * gm.Sphere(gm.Matern([0.5, 1.0, 0.4], nu=2.5), dims=[2, 0], radius=30),
    "rotated": gm.Rotated(2 * gm.Matern([1.5, 0.4]), angle=-35, dims=[2, 1]),
    "composite": 0.5 * (gm.RBF(2.0) * gm.Periodic(1.2, 0.9, dims=0) + 0.3 * gm.Matern(0.4))
    + 0.1 * (1.5 + gm.Linear()) ** 3,
}

each_kernel = pytest.mark.parametrize("kernel", KERNELS.values(), ids=KERNELS)


def has_custom(kernel):
    return "Custom" in repr(kernel)
