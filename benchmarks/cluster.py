"""What a step of a fit costs on a local Dask cluster, and a projection to a large one.

python benchmarks/cluster.py

A step is the likelihood and its gradient, for neighbours or inducing points already chosen. Bytes
are those that cross the loopback interface, so run this on an otherwise idle machine.
"""

import pickle
import time
from functools import partial
from unittest import mock

import numpy as np
import psutil
from distributed import Client, LocalCluster

import gramian as gm
from gramian._solvers import Noise, ResidualMap
from gramian._solvers.distributed import MOST_BLOCKS, Blocks, Connection

WORKERS, ROWS, REPEATS, EMPTY_BLOCKS = 2, 131_072, 3, 512
LARGE_WORKERS, LARGE_ROWS = 100, 10**8
LINK = 1.25e9  # bytes a second, assumed for each machine of the large cluster

CASES = {
    "Inducing(512), 8 columns": (gm.Inducing(512), gm.RBF(np.full(8, 0.5)), 8),
    "Vecchia(30, inducing=0), 2 columns": (gm.Vecchia(30, inducing=0), gm.Matern(0.02, nu=0.5), 2),
}


def traffic():
    counters = psutil.net_io_counters(pernic=True)
    return sum(c.bytes_sent for name, c in counters.items() if name.lower().startswith("lo"))


def measure(work, repeats=1):
    """The least seconds and the median bytes of some calls."""
    seconds, moved = [], []
    for _ in range(repeats):
        before, start = traffic(), time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
        moved.append(traffic() - before)
    return min(seconds), float(np.median(moved))


def step(plan, kernel, noise, B):
    factor = plan.factor(kernel, noise, B)
    return np.hstack(
        [*factor.gradient(ResidualMap.identity(B.shape[1]), 1), factor.logdet, factor.quad_diag]
    )


def messages(work):
    """For each pass of the work over its blocks, the bytes of its arguments and of one sum."""
    sizes, real = [], Blocks.sum

    def recorded(blocks, function, *arguments, **options):
        total = real(blocks, function, *arguments, **options)
        sizes.append([len(pickle.dumps(message)) for message in (arguments, total)])
        return total

    with mock.patch.object(Blocks, "sum", recorded):
        return work(), np.array(sizes)


def seconds_for_each_task(client):
    with Connection(client) as lent:
        empty = Blocks([()] * EMPTY_BLOCKS, lent)
        return measure(partial(empty.sum, len), 2)[0] / EMPTY_BLOCKS


def report(client, solver, kernel, d, task_seconds):
    X = np.random.default_rng(0).random((ROWS, d))
    data = Noise(0.1, np.zeros(ROWS)), np.sin(9 * X[:, :1])
    start = time.perf_counter()
    local = partial(step, solver.plan(kernel, X), kernel, *data)
    choosing = time.perf_counter() - start
    answer, sizes = messages(local)
    here = measure(local, 2)[0]
    with Connection(client) as lent:
        before = traffic()
        remote = partial(step, solver.plan(kernel, X, lent), kernel, *data)
        equal = np.array_equal(remote(), answer)
        first = traffic() - before
        there, moved = measure(remote, REPEATS)

    arguments, sums = sizes.sum(axis=0)
    growth = LARGE_ROWS / ROWS
    arithmetic = here * WORKERS * growth / LARGE_WORKERS
    scheduling = len(sizes) * MOST_BLOCKS * task_seconds
    large_moved = LARGE_WORKERS * arguments + MOST_BLOCKS * sums
    # The arguments leave one machine for all the others; the sums are spread over all the links.
    network = (LARGE_WORKERS * arguments + MOST_BLOCKS * sums / LARGE_WORKERS) / LINK
    measured = {
        "Equal to the local answer": "yes" if equal else "NO",
        "Choosing points or neighbours, locally": f"{choosing:.2f} s",
        "Step, local": f"{here:.3f} s",
        "Step, Dask": f"{there:.3f} s",
        "Overhead of a step": f"{there - here:.3f} s",
        "Moved once, for the blocks": size(first - moved),
        "Moved in each step": size(moved),
        "Arguments of a step": size(arguments),
        "Sums of one block": size(sums),
    }
    projected = {
        "Arithmetic of a step": f"{arithmetic:.1f} s",
        "Scheduling of a step": f"{scheduling:.1f} s",
        "Network time of a step": f"{network:.2f} s",
        "Step, if none of these overlap": f"{arithmetic + scheduling + network:.0f} s",
        "Step, on one machine like this": f"{here * growth:.0f} s",
        "Moved in each step": size(large_moved),
        "Moved once, for the blocks": size((first - moved) * growth),
    }
    return measured, projected


def size(count):
    power = int(np.clip(np.log10(max(count, 1)) // 3, 0, 3))
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB')[power]}"


def main():
    gm.set_num_threads(WORKERS)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=WORKERS, **options) as cluster, Client(cluster) as client:
        client.run(gm.set_num_threads, 1)
        task_seconds = seconds_for_each_task(client)
        reports = [report(client, *case, task_seconds) for case in CASES.values()]
    titles = (
        f"Measured: {ROWS} points, {WORKERS} workers of one thread",
        f"PROJECTION, not measured: {LARGE_ROWS:.0e} points, {LARGE_WORKERS} such workers",
    )
    print(f"Dask spends {1e3 * task_seconds:.2f} ms on a block that holds nothing.")
    for title, columns in zip(titles, zip(*reports, strict=True), strict=True):
        print(f"\n| {title} | {' | '.join(CASES)} |\n|---|{'--:|' * len(CASES)}")
        for row in columns[0]:
            print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main()
