"""Gram matrices, Cholesky factors, roots and prior draws."""

from functools import partial

import numpy as np

from harness import Job

from .recipes import (
    KERNELS,
    ON_A_LINE,
    ONLY_IN_TINYGP,
    augmented,
    points,
    scales,
    scipy_rbf,
    sklearn_kernel,
)


def corner(K):
    """Enough of a large matrix to compare."""
    return np.asarray(K)[..., -300:, :].copy()


def gram_gramian(X, kind):
    import gramian as gm

    kernel = KERNELS[kind](gm, X.shape[1])
    return lambda: gm.gram(kernel, X)


def gram_mirror(X, kind):
    import gramian as gm

    kernel = KERNELS[kind](gm, X.shape[1])
    return lambda: gm.reference.gram(kernel, X)


def gram_sklearn(X, kind):
    kernel = sklearn_kernel(kind, X.shape[1])
    return lambda: kernel(X)


def gram_numpy(X, kind):
    lengths = scales(X.shape[1])

    def run():
        left, right = augmented(X / lengths)
        K = left @ right.T
        return np.exp(K, out=K)

    return run


def gram_scipy(X, kind):
    """Evaluates one triangle."""
    from scipy.spatial.distance import pdist, squareform

    lengths = scales(X.shape[1])

    def run():
        K = squareform(np.exp(pdist(X / (lengths * 2**0.5), "sqeuclidean") * -1), checks=False)
        np.fill_diagonal(K, 1)
        return K

    return run


def gram_torch(X, kind):
    import torch

    lengths = scales(X.shape[1])

    def run():
        left, right = map(torch.from_numpy, augmented(X / lengths))
        return (left @ right.T).exp_()

    return run


def gram_tinygp(X, kind):
    from .recipes import jax64, tinygp_kernel

    jax = jax64()
    kernel, X = tinygp_kernel(kind, X.shape[1]), jax.numpy.asarray(X)
    gram = jax.jit(lambda X: kernel(X, X))
    gram(X)
    return lambda: gram(X).block_until_ready()


def gram_job(n, d, kind="RBF", target=0.95):
    contenders = {"gramian": gram_gramian}
    if kind not in ONLY_IN_TINYGP:
        contenders["scikit-learn"] = gram_sklearn
    if kind == "RBF":
        contenders |= {"NumPy": gram_numpy, "SciPy": gram_scipy, "PyTorch": gram_torch}
    if d <= 8:
        contenders["tinygp"] = gram_tinygp
    if n <= 500:
        contenders["mirror"] = gram_mirror
    name = f"gram, {kind}, n = {n}, d = {d}"
    return Job(name, lambda: (points(n, d), kind), contenders, target, 1e-12, corner)


def covariance(n, d, length=0.5, noise=0.0):
    from scipy.spatial.distance import cdist

    Z = points(n, d) / length
    return (np.exp(-0.5 * cdist(Z, Z, "sqeuclidean")) + noise * np.eye(n),)


def founding_example():
    x = np.linspace(-2, 2, 201)
    return (np.exp(-((x[:, None] - x) ** 2)),)


def stack(count, n):
    F = np.random.default_rng(0).standard_normal((count, n, 2 * n))
    return (F @ F.swapaxes(1, 2),)


def cholesky_gramian(K):
    import gramian as gm

    return lambda: gm.cholesky(K).L


def cholesky_mirror(K):
    from gramian import reference

    return lambda: reference.cholesky(K).L


def cholesky_lapack(K):
    from scipy.linalg.lapack import dpotrf

    return lambda: dpotrf(K.T, lower=True)[0]


def cholesky_torch(K):
    import torch

    return partial(torch.linalg.cholesky, torch.from_numpy(K))


def cholesky_job(label, inputs, target=0.95, one=True):
    contenders = {
        "gramian": cholesky_gramian,
        "NumPy": lambda K: partial(np.linalg.cholesky, K),
        "PyTorch": cholesky_torch,
    }
    if one:
        contenders |= {"SciPy": cholesky_lapack, "mirror": cholesky_mirror}
    return Job(f"cholesky, {label}", inputs, contenders, target, 1e-10, corner)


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


def root_job(label, inputs, target=0.95):
    contenders = {"gramian": root_gramian, "NumPy": root_numpy, "PyTorch": root_torch}
    return Job(f"sqrt_psd, {label}", inputs, contenders, target, 1e-11, squared)


def solve_gramian(K, b):
    import gramian as gm

    return partial(gm.cholesky(K).solve, b)


def solve_lapack(K, b):
    from scipy.linalg.lapack import dpotrf, dpotrs

    L = dpotrf(K, lower=True)[0]
    return lambda: dpotrs(L, b, 1)[0]


def solve_job(n, *columns):
    return Job(
        f"Cholesky.solve, n = {n}" + "".join(f", {count} columns" for count in columns),
        lambda: (*covariance(n, 4, noise=0.1), np.random.default_rng(0).random((n, *columns))),
        {"gramian": solve_gramian, "SciPy": solve_lapack},
    )


def select_gramian(X, count):
    import gramian as gm

    kernel = gm.RBF(scales(X.shape[1]))
    return lambda: gm.select_points(kernel, X, count).residual


def select_numpy(X, count):
    def run():
        left, right = augmented(X / scales(X.shape[1]))
        rows, residual = np.empty((count, len(X))), np.ones(len(X))
        for r, row in enumerate(rows):
            pivot = residual.argmax()
            np.exp(left.dot(right[pivot]), out=row)
            row -= rows[:r, pivot].dot(rows[:r])
            row *= residual[pivot] ** -0.5
            residual -= row * row
        return residual

    return run


def select_job(n, d, count):
    contenders = {"gramian": select_gramian, "NumPy": select_numpy}
    return Job(f"select_points, {count} of {n}, d = {d}", lambda: (points(n, d), count), contenders)


def spectrum_gramian(K):
    import gramian as gm

    return lambda: gm.spectrum(K).eigenvalues[::-1]


def spectrum_job(n):
    contenders = {"gramian": spectrum_gramian, "NumPy": lambda K: partial(np.linalg.eigvalsh, K)}
    return Job(f"spectrum, n = {n}", partial(covariance, n, 2), contenders)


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


JOBS = [
    gram_job(10, 1),
    gram_job(200, 4, target=3),
    gram_job(3000, 8, target=2.5),
    gram_job(2003, 200, target=1.2),
    gram_job(8000, 1),
    gram_job(1501, 200, "linear"),
    *(
        gram_job(1201, 1 if kind in ON_A_LINE else 3 if kind == "spherical" else 5, kind)
        for kind in list(KERNELS)[1:]
    ),
    *(
        cholesky_job(f"n = {n}", partial(covariance, n, 4, noise=0.1), target)
        for n, target in [
            (10, 0.95),
            (50, 1.5),
            (200, 1.5),
            (517, 0.95),
            (1000, 1.2),
            (2048, 0.95),
            (3000, 1.2),
        ]
    ),
    cholesky_job("short length scale, n = 1500", partial(covariance, 1500, 2, 0.01, 0.1)),
    cholesky_job("50,000 of 4 × 4", partial(stack, 50_000, 4), 2, one=False),
    cholesky_job("2000 of 32 × 32", partial(stack, 2000, 32), 2, one=False),
    root_job("the founding example", founding_example, 8),
    root_job("smooth, n = 2000, d = 1", partial(covariance, 2000, 1, 0.15), 20),
    root_job("smooth, n = 2000, d = 2", partial(covariance, 2000, 2, 0.35), 8),
    *(
        root_job(f"full rank, n = {n}", partial(covariance, n, 4, noise=0.1))
        for n in (50, 90, 130, 500, 3000)
    ),
    root_job("50,000 of 4 × 4", partial(stack, 50_000, 4), 2),
    root_job("2000 of 32 × 32", partial(stack, 2000, 32), 2),
    solve_job(13),
    solve_job(1003),
    solve_job(1003, 997),
    select_job(101, 4, 30),
    select_job(1003, 6, 333),
    select_job(50_021, 6, 301),
    spectrum_job(53),
    spectrum_job(1003),
    # Different draws can only agree in distribution, so their spread is what is compared.
    Job(
        "10 prior draws, RBF, n = 3000, d = 1",
        lambda: (points(3000, 1),),
        {"gramian": draws_gramian, "SciPy": draws_scipy},
        target=50,
        tolerance=0.4,
        digest=np.std,
    ),
]
