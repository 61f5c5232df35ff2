"""Gram matrices, Cholesky factors, roots and prior draws."""

from functools import partial

import numpy as np

from harness import Job

from .recipes import augmented, points, scales, scipy_rbf


def corner(K):
    """Enough of a large matrix to compare."""
    return np.asarray(K)[..., -300:, :].copy()


def gram_gramian(X):
    import gramian as gm

    return partial(gm.gram, gm.RBF(scales(X.shape[1])), X)


def gram_numpy(X):
    lengths = scales(X.shape[1])

    def run():
        left, right = augmented(X / lengths)
        K = left @ right.T
        return np.exp(K, out=K)

    return run


def gram_torch(X):
    import torch

    lengths = scales(X.shape[1])

    def run():
        left, right = map(torch.from_numpy, augmented(X / lengths))
        return (left @ right.T).exp_()

    return run


def covariance(n, d, length=0.5, noise=0.0):
    from scipy.spatial.distance import cdist

    Z = points(n, d) / length
    return (np.exp(-0.5 * cdist(Z, Z, "sqeuclidean")) + noise * np.eye(n),)


def stack(count, n):
    F = np.random.default_rng(0).standard_normal((count, n, 2 * n))
    return (F @ F.swapaxes(1, 2),)


def cholesky_gramian(K):
    import gramian as gm

    return lambda: gm.cholesky(K).L


def cholesky_lapack(K):
    from scipy.linalg.lapack import dpotrf

    return lambda: dpotrf(K.T, lower=True)[0]


def cholesky_torch(K):
    import torch

    return partial(torch.linalg.cholesky, torch.from_numpy(K))


def root_gramian(K):
    import gramian as gm

    return lambda: gm.sqrt_psd(K)


def root_numpy(K):
    def run():
        values, vectors = np.linalg.eigh(K)
        vectors *= np.maximum(values, 0)[..., None, :] ** 0.25
        return vectors @ vectors.swapaxes(-1, -2)

    return run


def root_torch(K):
    import torch

    def run():
        values, vectors = torch.linalg.eigh(torch.from_numpy(K))
        vectors *= values.clamp(min=0)[..., None, :] ** 0.25
        return vectors @ vectors.mT

    return run


def squared(M):
    """Two right roots of low rank differ near the square root of rounding; their squares agree."""
    return corner(M) @ np.asarray(M)


def draws_gramian(x):
    import gramian as gm

    gp = gm.GP(gm.RBF(0.1))
    return lambda: gp.sample(x, 10, rng=0)


def draws_scipy(x):
    from scipy.linalg import blas, lapack

    def run():
        K = scipy_rbf(x / 0.1)
        K.flat[:: len(x) + 1] += 1e-10
        L = lapack.dpotrf(K, lower=True, overwrite_a=True, clean=False)[0]
        z = np.random.default_rng(0).standard_normal((10, len(x)))
        return blas.dtrmm(1.0, L, z.T, lower=True).T

    return run


GRAM = {"gramian": gram_gramian, "NumPy": gram_numpy, "PyTorch": gram_torch}
CHOLESKY = {"gramian": cholesky_gramian, "PyTorch": cholesky_torch}
ROOT = {"gramian": root_gramian, "NumPy": root_numpy, "PyTorch": root_torch}

JOBS = [
    Job("`gram` in 8 columns, n = 3,000", lambda: (points(3000, 8),), GRAM, 1e-12, corner),
    Job(
        "`cholesky`, n = 3,000",
        partial(covariance, 3000, 4, noise=0.1),
        CHOLESKY | {"SciPy": cholesky_lapack},
        1e-10,
        corner,
    ),
    Job("`cholesky` of 2,000 matrices, n = 32", partial(stack, 2000, 32), CHOLESKY, 1e-10, corner),
    Job(
        "`sqrt_psd` of a smooth kernel's matrix, n = 2,000",
        partial(covariance, 2000, 2, 0.35),
        ROOT,
        1e-11,
        squared,
    ),
    Job(
        "`sqrt_psd` at full rank, n = 500",
        partial(covariance, 500, 4, noise=0.1),
        ROOT,
        1e-11,
        squared,
    ),
    # Different draws can only agree in distribution, so their spread is what is compared.
    Job(
        "Ten prior draws on a line, n = 3,000",
        lambda: (points(3000, 1),),
        {"gramian": draws_gramian, "SciPy": draws_scipy},
        tolerance=0.4,
        digest=np.std,
        score="deviation",
    ),
]
