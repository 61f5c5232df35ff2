"""Inputs, and the same kernels as each library spells them."""

import numpy as np

NOISE = 0.05

KERNELS = {
    "RBF": lambda gm, d: gm.RBF(scales(d)),
    "Matérn 1/2": lambda gm, d: gm.Matern(scales(d), nu=0.5),
    "Matérn 3/2": lambda gm, d: gm.Matern(scales(d), nu=1.5),
    "Matérn 5/2": lambda gm, d: gm.Matern(scales(d), nu=2.5),
    "rational quadratic": lambda gm, d: gm.RationalQuadratic(0.7, alpha=1.3),
    "periodic": lambda gm, d: gm.Periodic(0.8, period=0.3),
    "spherical": lambda gm, d: gm.Spherical(0.8),
    "cosine": lambda gm, d: gm.Cosine(0.3),
    "oscillator": lambda gm, d: gm.SHO(0.3, quality=3),
    "linear": lambda gm, d: gm.Linear(),
    "composite": lambda gm, d: (
        2 * gm.RBF(0.9) * gm.Periodic(0.8, period=0.3) + 0.5 * gm.RationalQuadratic(0.7, 1.3)
    ),
    "Custom": lambda gm, d: 1.0 * gm.Custom(lambda X, Y: np.minimum(X, Y.T)),
}
ON_A_LINE = "periodic", "cosine", "oscillator", "composite", "Custom"
ONLY_IN_TINYGP = "spherical", "cosine", "oscillator", "Custom"


def points(n, d, seed=0):
    return np.random.default_rng(seed).random((n, d))


def scales(d):
    """A length scale for each column, which keeps typical distances near one."""
    return np.linspace(0.25, 0.4, d) * np.sqrt(d)


def sklearn_kernel(kind, d):
    from sklearn.gaussian_process import kernels as k

    periodic, mixture = k.ExpSineSquared(0.8, 0.3), k.RationalQuadratic(0.7, 1.3)
    return {
        "RBF": k.RBF(scales(d)),
        "Matérn 1/2": k.Matern(scales(d), nu=0.5),
        "Matérn 3/2": k.Matern(scales(d), nu=1.5),
        "Matérn 5/2": k.Matern(scales(d), nu=2.5),
        "rational quadratic": mixture,
        "periodic": periodic,
        "linear": k.DotProduct(0),
        "composite": 2 * k.RBF(0.9) * periodic + 0.5 * mixture,
    }[kind]


def jax64():
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def tinygp_kernel(kind, d):
    from tinygp import kernels as k
    from tinygp.transforms import Linear

    jnp = jax64().numpy

    class Spherical(k.stationary.Stationary):
        def evaluate(self, x, y):
            r = jnp.minimum(self.distance.distance(x, y) / self.scale, 1)
            return 1 - 1.5 * r + 0.5 * r**3

    class Oscillator(k.stationary.Stationary):
        quality: float = 1.0

        def evaluate(self, x, y):
            t, ratio = 2 * np.pi * self.distance.distance(x, y) / self.scale, 0.5 / self.quality
            rate = jnp.sqrt(1 - ratio**2)
            return jnp.exp(-ratio * t) * (jnp.cos(rate * t) + ratio / rate * jnp.sin(rate * t))

    class Brownian(k.Kernel):
        def evaluate(self, x, y):
            return jnp.minimum(x[0], y[0])

    euclid, inverse = k.L2Distance(), 1 / scales(d)
    periodic = k.ExpSineSquared(0.3, gamma=2 / 0.8**2)
    mixture = k.RationalQuadratic(0.7, distance=euclid, alpha=1.3)
    return {
        "RBF": Linear(inverse, k.ExpSquared()),
        "Matérn 1/2": Linear(inverse, k.Exp(distance=euclid)),
        "Matérn 3/2": Linear(inverse, k.Matern32(distance=euclid)),
        "Matérn 5/2": Linear(inverse, k.Matern52(distance=euclid)),
        "rational quadratic": mixture,
        "periodic": periodic,
        "spherical": Spherical(0.8, euclid),
        "cosine": k.Cosine(0.3),
        "oscillator": Oscillator(0.3, quality=3.0),
        "Custom": 1.0 * Brownian(),
        "linear": k.DotProduct(),
        "composite": 2 * k.ExpSquared(0.9) * periodic + 0.5 * mixture,
    }[kind]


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
