"""Counts the fits that end more than one nat below the best optimum known.

    python search.py CACHE.json FIRST_SEED LAST_SEED [module.CONSTANT=value ...]

The best known is the highest of: a search from the truth, many searches on all the data from random
starts, and every fit that has been scored with this cache. A setting such as
`_fitting.subsets._SEARCHES=3` shows what a constant is worth. They were chosen on seeds 0 to 239.
"""

import ast
import json
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
from search_problems import FAMILIES, problem

import gramian as gm
from gramian._fitting.multistart import Multistart
from gramian._fitting.optimizer import Start

SEARCHES, DRAWS_FOR_EACH = 40, 4


def brute_force(search, restarts, rng):
    """Stands in for `Multistart.run`. Half of its starts owe nothing to the library's."""
    space = search.space
    ends = np.array([[each.smooth, each.rough] for each in space.ranges])
    low, high = ends.min(axis=1) - 1 - 4 * space.is_variance, ends.max(axis=1) + 1
    draws = [
        rng.uniform(low, high, (DRAWS_FOR_EACH, len(low)))
        if i % 2
        else np.array([search.starts.random(rng) for _ in range(DRAWS_FOR_EACH)])
        for i in range(restarts)
    ]
    optimizer = search.optimizer(search.n, space.given)
    optima = optimizer.maximize([Start(x) for x in [space.given[None], *draws]], 0.01)
    best = max(optima, key=lambda optimum: optimum.value)
    return optimizer.maximize([Start(best.x[None])], 1e-5)[0], space.floor


def fit(case, kernel, noise=None, restarts=0):
    if kernel is None:
        return gm.fit(case.X, case.y, restarts=restarts, average=False)
    return gm.GP(kernel, noise).fit(case.X, case.y, restarts=restarts)


def reference(case):
    with mock.patch.object(Multistart, "run", brute_force):
        restarts = SEARCHES // (1 if len(case.X) <= 200 else 3 if len(case.X) <= 300 else 8)
        return fit(case, case.truth, case.noise, restarts).fit_report.value


def score(family, seeds, best):
    """The shortfall of each problem, and the processor time of the fits."""
    shortfalls, seconds = {}, 0.0
    for seed in seeds:
        case, key = problem(family, seed), f"{family.__name__} {seed}"
        start = time.process_time()
        value = fit(case, case.kernel).fit_report.value
        seconds += time.process_time() - start
        best[key] = max(value, best[key] if key in best else reference(case))
        shortfalls[seed] = best[key] - value
    return shortfalls, seconds


if __name__ == "__main__":
    cache, seeds = Path(sys.argv[1]), range(int(sys.argv[2]), int(sys.argv[3]) + 1)
    for setting in sys.argv[4:]:
        name, value = setting.split("=")
        module, constant = name.rsplit(".", 1)
        owner = import_module(f"gramian.{module}")
        mock.patch.object(owner, constant, ast.literal_eval(value)).start()
    warnings.simplefilter("ignore")
    gm.set_num_threads(1)
    best, total = json.loads(cache.read_text()) if cache.exists() else {}, 0
    for family in FAMILIES:
        shortfalls, seconds = score(family, seeds, best)
        cache.write_text(json.dumps(best))
        misses = [f"{seed} ({nats:.1f})" for seed, nats in shortfalls.items() if nats > 1]
        total += len(misses)
        each = 1000 * seconds / len(seeds)
        print(
            f"{family.__name__:28}{each:6.1f} ms {len(misses):3}  {', '.join(misses)}", flush=True
        )
    count = len(FAMILIES) * len(seeds)
    print(f"{total} of {count} fall short by more than one nat: {total / count:.1%}")
