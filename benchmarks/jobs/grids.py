"""Two Matérn fields on a grid. Draws cannot be compared, so their semivariograms are."""

from functools import partial

import numpy as np

from harness import OURS, Job

NU = 1.5


def ours(sides, length):
    import gramian as gm

    cells = np.indices(sides, float).reshape(len(sides), -1).T.copy()
    gp = gm.GP(gm.Matern(length, NU))
    return lambda: gp.sample(cells, 2, rng=0).reshape(2, *sides)


def scipy_embedding(sides, length):
    """At twice the side, with the eigenvalues from a cosine transform, and on all cores."""
    from scipy import fft

    def draw():
        lags = np.ix_(*(np.arange(side + 1) * (3**0.5 / length) for side in sides))
        s = np.sqrt(sum(lag**2 for lag in lags))
        eigenvalues = fft.dctn((1 + s) * np.exp(-s), 1, workers=-1)
        assert eigenvalues.min() > -1e-10 * eigenvalues.max()
        roots = np.sqrt(eigenvalues.clip(0) / np.prod(2 * np.array(sides)))
        roots = np.pad(roots, [(0, side - 1) for side in sides], "reflect")
        z = np.random.default_rng(0).standard_normal((*roots.shape, 2)).view(complex)[..., 0]
        z *= roots
        field = fft.fftn(z, overwrite_x=True, workers=-1)[tuple(map(slice, sides))]
        return np.stack([field.real, field.imag])

    return draw


def gstools(sides, length):
    """Its default, a sum of 1000 random waves. Its length scale lacks our factor of √2."""
    import gstools as gs

    field = gs.SRF(gs.Matern(len(sides), len_scale=length / 2**0.5, nu=NU))
    lines = [np.arange(side, dtype=float) for side in sides]
    return lambda: np.stack([field.structured(lines, seed=seed) for seed in range(2)])


def semivariance(fields):
    return np.mean(np.square(np.diff(fields, axis=1))) / 2


def job(side, peer, contender, tolerance):
    return Job(
        f"Two Matérn fields on {side:,}² cells",
        partial(tuple, ((side, side), side / 50)),
        {OURS: ours, peer: contender},
        tolerance,
        semivariance,
        score="semivariance",
        once=peer == "GSTools",
    )


JOBS = [job(256, "GSTools", gstools, 0.3), job(1024, "SciPy", scipy_embedding, 0.05)]
