"""Measures the constants of draws on grids: the unit costs, and the order of the cut-off."""

import math
import timeit
from unittest import mock

import numpy as np

import gramian as gm
from gramian._isa import core
from gramian._solvers.grids import circulant, sampler, torus
from gramian._solvers.grids.axes import grid_axes
from gramian._solvers.grids.request import Request


def report(name, function, units):
    print(f"{name:20}{1e9 * min(timeit.repeat(function, number=1, repeat=3)) / units:.3g} ns")


def request(side, n=0):
    Q = np.indices((side, side), float).reshape(2, -1).T.copy()
    return Request(np.random.default_rng(0).uniform(0, side - 1, (n, 2)), Q, grid_axes(Q), 2)


def unit_costs():
    rng, kernel = np.random.default_rng(0), gm.Matern(30, 0.5)
    A, points = rng.random((500, 500)), rng.random((2000, 2))
    report("PER_FLOP", lambda: core.product(A, A), 2 * 500**3)
    report("PER_PIVOTING_FLOP", lambda: gm.select_points(kernel, points, 200), 2000 * 200**2)
    report("PER_NORMAL", lambda: rng.standard_normal(10**5), 10**5)
    report("_PER_ENTRY", lambda: gm.GP(kernel).covariance(points), 2000**2)
    report("_PER_CUBE", lambda: gm.sqrt_psd(gm.gram(kernel, points[:500])), 500**3)

    nodes = 512**2
    attempt = next(circulant.embeddings(kernel, request(256)))[1]
    first = attempt.args[0]
    report("_PER_EIGENVALUE", lambda: torus.TorusSpectrum.of(first, first.first_row()), nodes)
    field = attempt()
    report("_PER_PAIR", lambda: field.draw(rng, 2), nodes)
    report(
        "_PER_WEIGHT", lambda: next(circulant.embeddings(kernel, request(256, 10)))[1](), 10 * nodes
    )
    for name, side, units in ("_SETUP", 24, 1), ("_PER_CELL", 512, 2 * nodes):
        X, Q, *_ = request(side)
        report(
            name, lambda X=X, Q=Q: sampler.grid_sampler(gm.Matern(1), X, Q, 2, rng).draw(2), units
        )
    scattered, vecchia = rng.random((5000, 2)), gm.GP(gm.Matern(0.1), solver=gm.Vecchia(30))
    report("_DRAW_PER_NEIGHBOR", lambda: vecchia.sample(scattered), 5000 * 30)


def cutoff_orders():
    print("The side of the first semidefinite torus for 32 by 32 cells, at orders 3, 5 and 8")
    for kernel in *(gm.Matern(32, nu) for nu in (0.5, 1.5, 2.5)), gm.RationalQuadratic(6):
        sides = []
        for order in 3, 5, 8:
            with mock.patch.object(torus, "_CUTOFF_ORDER", order):
                attempts = (each for _, each in circulant.embeddings(kernel, request(32)))
                sides.append(next((each.args[0].shape[0] for each in attempts if each()), math.inf))
        print(kernel, sides)


if __name__ == "__main__":
    unit_costs()
    cutoff_orders()
