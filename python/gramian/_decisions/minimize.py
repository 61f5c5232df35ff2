"""The loop of suggesting and evaluating, for a function that Python can call."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult
from tqdm import tqdm

from .. import _inputs
from .._default import fit
from .._errors import warn
from .._fitting.progress import bar_delay
from .._inputs.conversion import convert
from .._inputs.holders import Values
from .._models.posterior import Posterior
from .._types import Array, ArrayLike, Seed
from . import pareto
from .dimensions import is_number
from .planner import Memory, Runs, propose
from .tables import UserSpace, as_rows


def minimize(
    function: Callable[..., Any],
    space: Any,
    budget: int,
    *,
    args: tuple[Any, ...] = (),
    constraints: Callable[..., Any] | None = None,
    resume: OptimizeResult | None = None,
    rng: Seed = 0,
    progress: bool | None = None,
) -> OptimizeResult:
    """Minimise a costly function over a space, in so many evaluations.

    If the function raises an exception, or on Ctrl-C, the search ends with a warning, and returns
    the evaluations so far. An exception in the very first evaluation is raised as usual.

    Parameters
    ----------
    function : callable
        ``function(x, *args)``, where x is an array, or a dict under a named space. It returns a
        number, or one for each of several aims. NaN is a failed run, and the search goes on.
    space : sequence, or mapping from names
        As for `suggest`; or a `scipy.optimize.Bounds`, or an array of shape (d, 2).
    budget : int
        The number of evaluations, without those of `resume`.
    args : tuple
    constraints : callable, optional
        ``constraints(x, *args)``, called after `function`. It returns one number or several, which
        must be at or below zero.
    resume : OptimizeResult, optional
        An earlier result of this function, whose evaluations the search starts from.
    rng : seed or numpy.random.Generator
    progress : bool, optional
        Whether to show a bar. By default one appears in a terminal or a notebook, after a while.

    Returns
    -------
    scipy.optimize.OptimizeResult
        ``x`` and ``fun`` are the best feasible run, or for several aims the Pareto front, a row
        each. ``X``, ``y`` and ``constraints`` are all ``nfev`` runs in order, as `suggest` takes
        them. ``model`` is what `fit` makes of the runs that succeeded, with the inputs in the
        space's order; it is fitted when it is first read. ``success`` is False if no run is
        feasible or the search was cut short, ``message`` says why it ended, and ``error`` is the
        exception that ended it, if any.
    """
    for name, given in ("function", function), ("constraints", constraints or function):
        if not callable(given):
            raise TypeError(f"{name} must be a function of one point, not {given!r:.80}")
    user_space, budget = UserSpace(space), _inputs.integer(budget, "budget", 1)
    history, rng = _History(user_space, resume), np.random.default_rng(rng)
    if history.U and any(map(len, history.constraints)) != (constraints is not None):
        raise ValueError("constraints must be given in both searches or in neither, to resume one")
    args = args if isinstance(args, tuple) else (args,)
    memory: Memory = {}
    message, error, delay = "The budget is spent.", None, bar_delay(progress)
    options: dict[str, Any] = {"disable": delay is None, "delay": delay or 0, "leave": False}
    try:
        with tqdm(desc="minimising", total=budget, unit=" evaluations", **options) as bar:
            for _ in range(budget):
                U = propose(user_space.space, history.runs(), 1, rng, memory)
                if not len(U):
                    message = "Every point of the space has been tried. A list in it is of choices."
                    break
                columns = user_space.decode(U)
                aims = function(_point(user_space, columns), *args)
                limits = constraints(_point(user_space, columns), *args) if constraints else ()
                history.add(U[0], columns, aims, limits)
                if delay is not None and len(best := history.best()) == len(history.aims[-1]) == 1:
                    bar.set_postfix(best=history.aims[best[0]][0], refresh=False)
                bar.update()
    except (Exception, KeyboardInterrupt) as raised:
        if not history.U:
            raise
        message, error = f"Stopped after {len(history.U)} evaluations by {raised!r}.", raised
    result = history.result(message, error)
    if error is not None:
        # Where warnings are errors, raising this one would lose the result.
        with contextlib.suppress(RuntimeWarning):
            warn(f"{message} The result holds them, and the exception as `error`", RuntimeWarning)
    return result


class Result(OptimizeResult):
    """A result whose ``model`` is fitted on first use, since it may cost more than the search."""

    def __missing__(self, key: str) -> Posterior[Any]:
        if key != "model":
            raise KeyError(key)
        X, y = self["X"], self["y"]
        has_value = np.isfinite(y).reshape(len(y), -1).all(axis=1)
        columns = [_for_model(column) for column in (X.values() if isinstance(X, Mapping) else X.T)]
        self[key] = model = fit(as_rows(columns)[has_value], y[has_value])
        return model


def _for_model(column: Values) -> Values:
    """The column itself if it holds numbers, or else each choice as text."""
    if column.dtype.kind != "O" or all(map(is_number, column)):
        return column
    return np.array(list(map(str, column)), object)


def _point(user_space: UserSpace, columns: list[Values]) -> Any:
    """The first row, as the function takes it."""
    if user_space.is_named:
        return dict(zip(user_space.keys, as_rows(columns, object)[0], strict=True))
    return as_rows(columns)[0]


class _History:
    """The evaluations so far, a list entry each."""

    def __init__(self, user_space: UserSpace, earlier: OptimizeResult | None) -> None:
        self._user_space = user_space
        if earlier is not None and not (isinstance(earlier, dict) and {"X", "y"} <= set(earlier)):
            raise TypeError(f"resume must be a result of minimize, not {earlier!r:.80}")
        tables: dict[str, Any] = earlier or {}
        runs = user_space.read_runs(
            tables.get("X"), tables.get("y"), tables.get("constraints"), None
        )
        self.U, self.aims, self.constraints = map(list, runs[:3])
        self._columns = user_space.decode(np.empty((0, len(user_space.keys))))
        if earlier is not None:
            given = user_space.columns(earlier["X"], "X")
            if len(given[0]) != len(self.U):
                raise ValueError("resume has runs outside the support of the space's distributions")
            self._columns = list(map(np.asarray, given))

    def add(
        self, position: Array, columns: list[Values], aims: ArrayLike, limits: ArrayLike
    ) -> None:
        """Record one evaluation."""
        if aims is None or limits is None:
            raise TypeError("the function or its constraints returned None, instead of numbers")
        aims = _checked_row(aims, "the function's result", self.aims)
        limits = _checked_row(limits, "the constraints' result", self.constraints)
        if not len(aims):
            raise ValueError("the function returned no numbers")
        joined = [np.concatenate(pair) for pair in zip(self._columns, columns, strict=True)]
        # One statement, so that Ctrl-C is unlikely to leave the lists at different lengths.
        self._columns, self.U, self.aims, self.constraints = (
            joined,
            [*self.U, position],
            [*self.aims, aims],
            [*self.constraints, limits],
        )

    def runs(self) -> Runs:
        """As the planner takes them."""
        U = np.reshape(self.U, (-1, len(self._user_space.keys)))
        return Runs(U, _stacked(self.aims), _stacked(self.constraints), U[:0])

    def best(self) -> Any:
        """The rows of the best feasible run, or of the Pareto front."""
        _, aims, constraints, _ = self.runs()
        rows = np.flatnonzero((aims < np.inf).all(axis=1) & (constraints <= 0).all(axis=1))
        return rows[pareto.front(aims[rows])]

    def result(self, message: str, error: BaseException | None) -> OptimizeResult:
        """What `minimize` returns."""
        _, aims, constraints, _ = self.runs()
        best, holder = self.best(), self._user_space.holder
        columns = [column[best] for column in self._columns]
        y = aims[:, 0] if aims.shape[1] == 1 else aims
        if y.ndim > 1:
            x, fun = holder(columns), y[best]
        elif len(best):
            x, fun = _point(self._user_space, columns), y[best].item()
        else:
            x, fun = None, np.nan
        result = Result()
        result.update(
            x=x,
            fun=fun,
            success=error is None and len(best) > 0,
            message=message if len(best) else f"{message} No run was feasible.",
            nfev=len(y),
            nit=len(y),
            X=holder(self._columns),
            y=y,
            constraints=constraints if constraints.size else None,
            error=error,
        )
        return result


def _checked_row(given: ArrayLike, name: str, earlier: list[Array]) -> Array:
    """As many numbers as earlier runs gave. One NaN, for a failed run, stands for any number."""
    row = convert(given, name)[0].ravel().copy()
    widths = {len(other) for other in [row, *earlier] if not _is_bare_failure(other)}
    if len(widths) > 1:
        raise ValueError(f"{name} has {len(row)} number(s), but earlier ones had another count")
    return row


def _is_bare_failure(row: Array) -> bool:
    return len(row) == 1 and not row[0] < np.inf


def _stacked(rows: list[Array]) -> Array:
    table = np.empty((len(rows), max(map(len, rows), default=0)))
    for index, row in enumerate(rows):
        table[index] = row
    return table
