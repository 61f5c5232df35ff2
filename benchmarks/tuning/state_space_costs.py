"""Fit the state-space solver's two cost models to timings, for `_solvers/state_space.py`.

Each coefficient is in nanoseconds, and is printed beside the one in use.
"""

import timeit
from itertools import product
from unittest.mock import patch

import numpy as np
from scipy.optimize import nnls

import gramian as gm
from gramian._solvers import state_form, state_space

KERNELS = [
    gm.Matern(),
    gm.Matern(nu=2.5) + gm.SHO() + 1,
    gm.Matern() * gm.Cosine() * gm.SHO(),
    sum((gm.SHO(period) for period in range(2, 11)), gm.SHO()),
]


def nanoseconds(call, *arguments):
    return 1e9 * min(timeit.repeat(lambda: call(*arguments), number=1, repeat=3))


def report(names, rows):
    """Minimise relative errors. A row holds a constant for the call, the terms and the time."""
    table = np.array(rows, float)
    found = nnls(table[:, :-1] / table[:, -1:], np.ones(len(table)))[0]
    for name, value in zip(names, found[1:], strict=True):
        print(f"{name:22} {value:10.3g} {(vars(state_form) | vars(state_space))[name]:10.3g}")


def sequential_against_scan():
    terms = {
        "Matern 1/2": lambda i: gm.Matern(i, nu=0.5),
        "SHO": lambda i: gm.SHO(1 + 2 * i, 1 + i),
        "Matern * Cosine": lambda i: gm.Matern(i) * gm.Cosine(i),
    }
    print("Terms, the state, its largest tile, n, and the scan's time over the sequential filter's")
    for (name, term), count, n in product(terms.items(), [1, 10, 20, 30], [300, 20_000]):
        gp = gm.GP(sum(map(term, range(1, count + 1))), 0.1, solver=gm.StateSpace())
        t, form, times = np.arange(n) / 10, state_form.state_form(gp.kernel, 1), []
        for least in 1000, 0:
            with patch.multiple(state_space, _LARGE_STATE=least, _LEAST_TILES=0):
                times.append(nanoseconds(gp.log_likelihood, t, np.sin(t)))
        print(f"{name:16} {form.size:4} {form.largest_tile} {n:6} {times[0] / times[1]:6.2f}")


def main():
    filters, simulations, dense = [], [], []
    for kernel, n, count in product(KERNELS, [64, 200, 600], [1, 16]):
        _, size, entries, *_ = state_form.state_form(kernel, 1)
        t = np.linspace(0, 30, n)
        gp = gm.GP(kernel, 0.1, solver=gm.StateSpace())
        time = nanoseconds(gp.log_likelihood, t, np.ones((n, count)))
        filters.append([1, size**2, n * size * entries, n * size * count, time])
        choose = state_form.simulation_is_cheaper
        state_form.simulation_is_cheaper = lambda *sizes: True
        time = nanoseconds(gp.sample, t, count)
        simulations.append([1, n * size * count, n * size**2, time])
        state_form.simulation_is_cheaper = lambda *sizes: False
        time = nanoseconds(gp.sample, t, count)
        dense.append([1, n**3, n**2 * count, n**2, n**2 * size, n * count, time])
        state_form.simulation_is_cheaper = choose
    report(["_SCAN_NS", "_FILTER_NS", "_COLUMN_NS"], filters)
    report(["_SIMULATION_STEP_NS", "_SIMULATION_ROOT_NS"], simulations)
    report(["_CHOLESKY_NS", "_PRODUCT_NS", "_ENTRY_NS", "_ENTRY_STATE_NS", "_NORMAL_NS"], dense)
    sequential_against_scan()


if __name__ == "__main__":
    main()
