"""The other calls of a dense model with an RBF kernel, against direct BLAS and LAPACK."""

from functools import cached_property, partial

import numpy as np

from harness import Job

from .recipes import NOISE, augmented, scipy_rbf
from .regression import Lapack, data


def gramian(call, X, y, Q, lengths):
    import gramian as gm

    mean = "constant" if "kriging" in call else None
    gp = gm.GP(1.0 * gm.RBF(lengths), NOISE, mean, gm.Dense())
    post, theta, rng = gp.condition(X, y), gp.theta, np.random.default_rng(0)

    function = post.sample_functions(1, rng) if "function" in call else None

    def parts(result, *names):
        return tuple([getattr(result, name) for name in names])

    return {
        "predict_mean": partial(post.predict_mean, Q),
        "predict_gradient": lambda: parts(post.predict_gradient(Q), "d_mean", "d_var"),
        "covariance": partial(post.covariance, Q),
        "ten draws": partial(post.sample, Q, 10, rng),
        "a sampled function": lambda: function(Q),
        "loo": lambda: parts(post.loo(), "mean", "var"),
        "explain": lambda: parts(post.explain(Q), "weights", "explained", "residual", "noise"),
        "likelihood at a new theta": lambda: gp.with_theta(theta).log_likelihood(X, y),
        "kriging": lambda: parts(gp.condition(X, y).predict(Q), "mean", "var"),
        "kriging prediction": lambda: parts(post.predict(Q), "mean", "var"),
    }[call]


class Direct(Lapack):
    """Matrices between queries and data are (m, n), in Fortran order."""

    def __init__(self, X, y, Q, lengths):
        super().__init__(lengths)
        self.X, self.y, self.Q, self.Z = X, y, Q, X / lengths
        self.right = augmented(self.Z)[1]
        self.half = self.right[:, -1].copy()
        self.theta, self.rng = np.log(np.r_[1, lengths, NOISE]), np.random.default_rng(0)
        self.L, self.alpha = self.factor(scipy_rbf(self.Z), y, overwrite=False)
        self.trend = self.estimate_trend(self.L)

    def cross(self):
        W = self.Q * self.inverse
        if len(W) == 1:
            return np.exp(self.Z.dot(W[0]) + (self.half - 0.5 * W[0].dot(W[0])))[None]
        K = self.blas.dgemm(1.0, augmented(W)[0].T, self.right.T, trans_a=True)
        return np.exp(K, out=K)

    def divided(self, K, transposed, L=None):
        """K L⁻ᵀ or K L⁻¹."""
        L = self.L if L is None else L
        if len(K) == 1:
            return self.blas.dtrsv(L, K[0], 1, 0, 1, not transposed)[None]
        return self.blas.dtrsm(1.0, L, K, side=1, lower=True, trans_a=transposed)

    def times(self, K, B):
        if len(K) == 1:
            return K.dot(B)
        return (self.blas.dgemv if B.ndim == 1 else self.blas.dgemm)(1.0, K, B)

    def predict_mean(self):
        return self.times(self.cross(), self.alpha)

    def predict_gradient(self):
        K, W = self.cross(), self.Q * self.inverse

        def slopes(weighted):
            sums = self.times(weighted, self.right)
            return (sums[:, :-2] - W * sums[:, -2:-1]) * self.inverse

        return slopes(K * self.alpha), -2 * slopes(K * self.divided(self.divided(K, True), False))

    def lower_covariance(self, K):
        V, prior = self.divided(K, True), scipy_rbf(self.Q * self.inverse)
        return self.blas.dsyrk(-1.0, V, 1.0, prior, lower=True, overwrite_c=True)

    def covariance(self):
        V, prior = self.divided(self.cross(), True), scipy_rbf(self.Q * self.inverse)
        return self.blas.dgemm(-1.0, V, V, 1.0, prior, trans_b=True, overwrite_c=True)

    def ten_draws(self):
        K = self.cross()
        C = self.lower_covariance(K)
        C.flat[:: len(C) + 1] += 1e-10
        root = self.lapack.dpotrf(C, lower=True, overwrite_a=True, clean=False)[0]
        z = self.rng.standard_normal((10, len(C)))
        return self.blas.dtrmm(1.0, root, z.T, lower=True).T + self.times(K, self.alpha)

    @cached_property
    def waves(self):
        """2048 random cosines, which is as many features as gramian's default has."""
        frequencies = self.rng.standard_normal((2048, self.Z.shape[1]))
        phases, weights = self.rng.uniform(0, 7, 2048), self.rng.standard_normal(2048) / 32
        seen = np.cos(self.Z @ frequencies.T + phases) @ weights
        seen += np.sqrt(NOISE) * self.rng.standard_normal(len(seen))
        beta = self.lapack.dpotrs(self.L, self.y - seen, lower=True)[0]
        return (frequencies * self.inverse).T.copy(), phases, weights, beta

    def a_sampled_function(self):
        frequencies, phases, weights, beta = self.waves
        angles = np.einsum("md,dw->mw", self.Q, frequencies) + phases
        return np.einsum("mw,w->m", np.cos(angles, out=angles), weights) + self.times(
            self.cross(), beta
        )

    def loo(self):
        inverse = self.lapack.dtrtri(self.L, lower=True)[0]
        var = 1 / np.einsum("ij,ij->j", inverse, inverse)
        return self.y - self.alpha * var, var

    def explain(self):
        V = self.divided(self.cross(), True)
        explained, weights = np.einsum("ij,ij->i", V, V), self.divided(V, False)
        noise = NOISE * np.einsum("ij,ij->i", weights, weights)
        return weights, explained, 1 - explained - noise, noise

    def likelihood_at_a_new_theta(self):
        values, y = np.exp(self.theta), self.y
        K = scipy_rbf(self.X / values[1:-1])
        K *= values[0]
        K.flat[:: len(K) + 1] += values[-1]
        L = self.lapack.dpotrf(K, lower=True, overwrite_a=True, clean=False)[0]
        white = self.blas.dtrsv(L, y, lower=True)
        return -0.5 * (white.dot(white) + len(y) * np.log(2 * np.pi)) - np.log(L.diagonal()).sum()

    def estimate_trend(self, L):
        ones, white = (self.blas.dtrsv(L, b, lower=True) for b in (np.ones(len(L)), self.y))
        precision = ones.dot(ones)
        level = ones.dot(white) / precision
        return L, ones, white - level * ones, level, precision

    def kriging_prediction(self):
        L, ones, white, level, precision = self.trend
        V = self.divided(self.cross(), True, L)
        explained = V[0].dot(V[0]) if len(V) == 1 else np.einsum("ij,ij->i", V, V)
        gap = 1 - self.times(V, ones)
        return level + self.times(V, white), gap * gap / precision + (1 - explained)

    def kriging(self):
        K = scipy_rbf(self.X * self.inverse)
        K.flat[:: len(K) + 1] += NOISE
        L = self.lapack.dpotrf(K, lower=True, overwrite_a=True, clean=False)[0]
        self.trend = self.estimate_trend(L)
        return self.kriging_prediction()


def scipy(call, *inputs):
    return getattr(Direct(*inputs), call.replace(" ", "_"))


def job(call, n, d, m=None, target=0.95):
    # Different draws can only agree in distribution, so their spread is what is compared.
    compared = {
        "ten draws": {"digest": np.std, "tolerance": 0.1},
        "a sampled function": {"error": None},
    }
    return Job(
        f"{call}, n = {n}, d = {d}" + (f", m = {m}" if m else ""),
        partial(data, n, d, m or 0),
        {"gramian": partial(gramian, call), "SciPy": partial(scipy, call)},
        target,
        **compared.get(call, {}),
    )


JOBS = [
    job("predict_mean", 101, 4, 1),
    job("predict_mean", 1003, 6, 20011),
    job("predict_mean", 777, 200, 1009),
    job("predict_gradient", 101, 4, 1),
    job("predict_gradient", 1003, 6, 997, target=2),
    job("predict_gradient", 301, 150, 303),
    job("covariance", 13, 2, 7),
    job("covariance", 1003, 6, 997),
    job("ten draws", 13, 2, 17),
    job("ten draws", 101, 4, 97),
    job("ten draws", 1003, 6, 997, target=2),
    job("a sampled function", 101, 4, 1),
    job("a sampled function", 401, 4, 3001),
    job("loo", 13, 2),
    job("loo", 101, 4),
    job("loo", 2003, 6),
    job("explain", 101, 4, 1),
    job("explain", 1003, 6, 997),
    job("likelihood at a new theta", 13, 2),
    job("likelihood at a new theta", 211, 4),
    job("kriging", 13, 2, 11),
    job("kriging", 401, 2, 10007),
    job("kriging prediction", 101, 4, 1),
]
