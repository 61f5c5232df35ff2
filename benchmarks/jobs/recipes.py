"""Inputs, and the parts that several peers' code shares."""

import numpy as np

NOISE = 0.05


def points(n, d, seed=0):
    return np.random.default_rng(seed).random((n, d))


def scales(d):
    """A length scale for each column, which keeps typical distances near one."""
    return np.linspace(0.25, 0.4, d) * np.sqrt(d)


def jax64():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def augmented(Z):
    """A and B with A Bᵀ = -r²/2: the quickest way in NumPy, though it loses distant points."""
    n, d = Z.shape
    left, right = np.ones((2, n, d + 2))
    left[:, :d] = right[:, :d] = Z
    left[:, d] = right[:, d + 1] = -0.5 * np.einsum("ij,ij->i", Z, Z)
    return left, right


def scipy_rbf(Z, W=None):
    """In Fortran order, and by SciPy's BLAS alone, whose threads NumPy's would spin against."""
    from scipy.linalg.blas import dgemm

    left, right = augmented(Z)
    K = dgemm(1.0, left.T, (right if W is None else augmented(W)[1]).T, trans_a=True)
    return np.exp(K, out=K)
