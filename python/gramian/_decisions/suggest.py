"""The next runs, for a user who keeps the runs so far in a table."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _inputs
from .._errors import ModelWarning, warn
from .._types import ArrayLike, Seed
from .planner import propose
from .tables import UserSpace


def suggest(
    X: ArrayLike | None,
    y: ArrayLike | None,
    space: Any,
    count: int = 1,
    *,
    pending: ArrayLike | None = None,
    constraints: ArrayLike | None = None,
    rng: Seed = 0,
) -> Any:
    """Return the next points at which to evaluate a costly function, to minimise it.

    It keeps no state: the same arguments give the same points. The first few fill the space, and
    the rest maximise the expected improvement. No point is suggested twice, unless the table shows
    different results at one point.

    Parameters
    ----------
    X : data frame, dict of columns, array or list of rows, or None
        The runs so far. Under a named space, other columns are ignored.
    y : array_like of shape (n,) or (n, aims), or None
        Their results. NaN or plus infinity is a failed run, and similar points are avoided.
        Several columns are several aims, whose Pareto front is sought.
    space : sequence, or mapping from names
        For each input: a tuple ``(low, high)``, a `range`, a list of choices, or a frozen
        `scipy.stats` distribution, which is searched by its quantiles.
    count : int
        How many points, to be evaluated side by side.
    pending : like X, optional
        Runs that have begun and have no result yet.
    constraints : array_like of shape (n,) or (n, k), optional
        Further results of each run, which must be at or below zero.
    rng : seed or numpy.random.Generator

    Returns
    -------
    table
        `count` rows in X's kind of holder. Without X, a dict of columns for a named space, or else
        an array. If a discrete space has too few points left, there are fewer, with a warning.
    """
    user_space, count = UserSpace(space), _inputs.integer(count, "count")
    runs = user_space.read_runs(X, y, constraints, pending)
    # A loop that passes one seed still needs fresh candidates in each call.
    entropy = int(np.random.default_rng(rng).integers(2**63)), len(runs.U) + len(runs.pending)
    U = propose(user_space.space, runs, count, np.random.default_rng(entropy), {})
    if len(U) < count:
        warn(
            f"the space has only {len(U)} untried point(s) left, so there are fewer than the"
            f" {count} asked for. If results are noisy, repeat a run: later suggestions may then"
            " repeat too",
            ModelWarning,
        )
    return user_space.holder(user_space.decode(U), pending if X is None else X)
