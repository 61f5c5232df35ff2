"""Holds a core to the mirror, in so little arithmetic that an emulated processor can do it.

check_core.py record FILE     writes the mirror's answers, on any machine
check_core.py compare FILE    checks the core that is imported against them
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np

import gramian as gm
from catalogue import KERNELS
from gramian._isa import ISA
from gramian._solvers import Solver, hierarchical

TOLERANCE, SITE_TOLERANCE = 1e-9, 1e-4
SERIES = 1.3 * gm.Matern(0.6, nu=2.5) + 0.4 * gm.SHO(0.9, quality=3)
LARGE_STATE = sum((gm.SHO(0.2 * k, quality=k) for k in range(2, 24)), gm.Matern())
FIELD = 1.3 * gm.Matern([0.6, 0.9], nu=2.5) + 0.4 * gm.RBF(0.3)
GROUPS = 0.8 * gm.Categorical(0, 0) + gm.Categorical(1, 0) * (0.5 + gm.Linear(dims=2))
WARPED = gm.Warped(FIELD, fills=[1, 1], spreads=[1, 1], widths=[0.5, np.inf])

#: Each solver, where it is exact: with its kernel, and the shape of its points.
MODELS = [
    *((gm.Dense(), FIELD, (n, 2)) for n in (1, 7, 8, 9, 15, 16, 17, 33, 97, 161, 257)),
    *((gm.Dense(), kernel, (21, 3)) for kernel in KERNELS.values()),
    (gm.Dense(), gm.Matern(9.0), (40, 50)),
    *((gm.StateSpace(), SERIES, (n, 1)) for n in (5, 100, 1100)),
    (gm.StateSpace(), gm.Matern(2.0, nu=1.5) * gm.Cosine(0.9), (300, 1)),
    (gm.StateSpace(), LARGE_STATE, (40, 1)),
    (gm.Hierarchical(), gm.RationalQuadratic(0.5), (300, 1)),
    (gm.LowRank(), gm.RBF(2.0), (300, 2)),
    *((gm.Vecchia(n), FIELD, (n, 2)) for n in (9, 37)),
    (gm.Vecchia(37, inducing=8), FIELD, (37, 2)),
    *((gm.Inducing(n), FIELD, (n, 2)) for n in (9, 50)),
    (gm.Grouped(), GROUPS, (90, 3)),
    (gm.Dense(), WARPED, (21, 2)),
]
#: Each likelihood, with what it makes of a real y. Its sites settle only to `SITE_TOLERANCE`.
LIKELIHOODS = [
    (gm.Bernoulli(), lambda y: y > 0),
    (gm.Poisson(0.2), lambda y: np.round(np.exp(y))),
    (gm.StudentT(4), lambda y: y),
]


def data(shape):
    rng = np.random.default_rng(shape)
    X, Q = 3 * rng.random(shape), 4 * rng.random((19, shape[1])) - 0.5
    return X, np.sin(2 * X.sum(axis=1)) + 0.3 * rng.standard_normal(len(X)), Q


def answers(mirror):
    """Pairs of a name and a result."""

    def model(solver, kernel):
        return (
            gm.reference.GP(kernel, 0.1, "constant")
            if mirror
            else gm.GP(kernel, 0.1, "constant", solver)
        )

    for number, (solver, kernel, shape) in enumerate(MODELS):
        X, y, Q = data(shape)
        if kernel is GROUPS:
            X[:, :2], Q[:, :2] = np.floor(3 * X[:, :2]), np.floor(3 * X[: len(Q), :2])
        if kernel is WARPED:
            X[::4, 0] = Q[::5, 0] = np.nan
        gp, name = model(solver, kernel), f"model {number} under {solver}"
        post = gp.condition(X, y)
        p = post.predict(Q)
        yield f"{name}, likelihood", post.log_evidence
        yield f"{name}, gradient", gp.log_likelihood_and_gradient(X, y)[1]
        yield f"{name}, mean", p.mean
        yield f"{name}, variance", p.var
    X, y, Q = data((30, 1))
    yield "a fit", model(gm.Dense(), 1.0 * gm.Matern()).fit(X, y).log_evidence
    for likelihood, response in LIKELIHOODS:
        gp = (gm.reference if mirror else gm).GP(SERIES, 0.1, likelihood=likelihood)
        yield f"sites of {likelihood}", gp.condition(X, response(y)).predict(Q).var
    for n in 5, 17, 40:
        K = gm.gram(FIELD, data((n, 2))[0]) + 0.1 * np.eye(n)
        yield f"a root of order {n}", (gm.reference if mirror else gm).sqrt_psd(K)


def errors(expected):
    """Triples of a name, an error and its limit."""
    for name, found in answers(mirror=False):
        wanted = expected[name]
        limit = SITE_TOLERANCE if name.startswith("sites") else TOLERANCE
        yield name, np.abs(found - wanted).max() / np.abs(wanted).max(initial=1), limit
    X, y, Q = data((12, 2))
    post = gm.GP(FIELD).fit(X, y, average=True)
    by_member = post.weights @ [member.predict(Q).mean for member in post.members]
    yield "an average", np.abs(post.predict(Q).mean - by_member).max(), TOLERANCE
    for n, length in product(range(9, 161, 14), (0.1, 0.3, 1.0, 3.0)):
        K = gm.gram(gm.RBF(length), np.linspace(0, 3, n))
        factor = gm.cholesky(K)
        L = factor.L.astype(np.longdouble)
        name = f"Cholesky of {n} close points at length {length}"
        yield f"{name}, jitter", factor.jitter, 1e-12
        yield f"{name}, residual", np.abs(L @ L.T - K - factor.jitter * np.eye(n)).max(), 2e-15


def main(action, file):
    exported = {kind for kind in vars(gm).values() if isinstance(kind, type)}
    missed = {k for k in exported if issubclass(k, Solver)} - {type(s) for s, *_ in MODELS}
    assert not missed, f"MODELS needs a line for {missed}"
    hierarchical.COMPRESSION_COST = 0.0  # or it would factor so few points as a whole
    if action == "record":
        np.savez(file, **dict(answers(mirror=True)))
        return
    with ThreadPoolExecutor() as thread:  # whose end releases what the core keeps for each thread
        results = thread.submit(list, errors(np.load(file))).result()
    failures = [result for result in results if not result[1] <= result[2]]
    for name, error, limit in failures:
        print(f"{name}: {error:.1e} is above {limit:.0e}")
    print(f"{ISA}: {len(results) - len(failures)} passed, {len(failures)} failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main(*sys.argv[1:])
