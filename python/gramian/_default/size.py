"""Which solver searches and which predicts, where the data are many.

A search takes many factors and tolerates a rough one; predictions take one, and gain from a close
one. Costs are the solvers' own estimates, in nanoseconds, so no choice depends on the machine.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from .._inference.model import Model
from .._inference.observations import Observations
from .._kernels.level_terms import has_random_effects
from .._solvers import Dense, ExactSolver, Noise, Solver
from .._solvers.select import exact_cost, has_structure
from .._solvers.vecchia import Vecchia, sharper
from .._solvers.vecchia.neighbors import require_lengths

#: Up to the first number, the candidates compete on all rows. Of more rows, on which an exact
#: search would not be quick, they take so many, or the second number under a likelihood.
_TRIAL_ROWS, _TRIAL_ROWS_WITH_SITES = 800, 300
#: The cost of a factor that is quick enough for each step of a search: in all, or for each row.
_QUICK_STEP, _QUICK_STEP_FOR_A_ROW = 2e7, 3e3
#: The same for the one factor that predicts.
_QUICK_FACTOR, _QUICK_FACTOR_FOR_A_ROW = 2e9, 5e4
_STEPS = 3  # what a search costs beside that factor, under a solver that finds a structure
#: What a likelihood's sites cost to settle, in factors: in a search, which starts from earlier
#: sites, and for predictions, which start afresh and go on to full precision.
_FACTORS_IN_A_SEARCH, _FACTORS_TO_PREDICT = 5, 25
#: An approximate search sees at most so many rows. In many columns, more rows hardly bring the
#: points nearer together, so it sees a tenth of them, but no fewer than the second number.
_MOST_SEARCHED, _SEARCHED_IN_MANY_COLUMNS = 100_000, 10_000
#: So many neighbours are enough for a search, and for predictions on a map.
_NEIGHBORS, _COLUMNS_OF_A_MAP = 30, 3
#: In more columns, predictions take the sharper of two solvers that cost about the same: one with
#: these neighbours alone, and one with half of them and inducing points.
_NEIGHBORS_IN_MANY_COLUMNS = 128
_MOST_NEIGHBORS = 50_000_000  # of all rows together
#: The rows of all averaged candidates, in multiples of the trial's; and the most candidates.
_AVERAGED_ROWS, _MOST_AVERAGED = 7, 4
#: On so many rows, an average over the candidates makes one over their parameters needless.
_AMPLE, _AMPLE_WITH_SITES = 300, 80


class Route(NamedTuple):
    """How a model is fitted to all the data. A solver of None is the default exact one."""

    searches: Solver | None
    #: The most that the search sees.
    rows: int
    predicts: Solver | None
    #: What is approximate, for the print.
    words: str = ""


def trial_rows(model: Model) -> int:
    """On how many rows the candidates compete, where an exact search of all would not be quick."""
    return _TRIAL_ROWS if model.likelihood.is_gaussian else _TRIAL_ROWS_WITH_SITES


def needs_a_trial(model: Model, data: Observations, is_alone: bool) -> bool:
    """Whether a fit should begin on a subset, to choose among candidates or among solvers."""
    n = len(data.X)
    if n <= _TRIAL_ROWS or model.kernel.has_outputs:
        return False
    if model.solver is not None:
        return not is_alone
    if is_alone and has_random_effects(model.kernel):  # a few neighbours would lose those effects
        return False
    cost = _factors(model, data, _FACTORS_IN_A_SEARCH) * exact_cost(model.kernel, data.X)
    return cost > _QUICK_STEP_FOR_A_ROW * n


def serves(model: Model, data: Observations) -> bool:
    """Whether a variant of the first candidate can be fitted to the same rows, and as quickly."""
    if isinstance(model.solver, ExactSolver):
        return model.solver.cost(model.kernel, data.X, 1) < math.inf
    return not needs_a_trial(model, data, False)


def contest_solver(given: Solver | None, data: Observations) -> Solver | None:
    """The solver of the candidates' searches. On a small table, no other is worth asking."""
    n, d = data.X.shape
    return Dense() if given is None and d > 1 and n <= _TRIAL_ROWS else given


def is_small(model: Model, data: Observations) -> bool:
    """Whether an average over candidates leaves much for one over their parameters to add."""
    return len(data.X) < (_AMPLE if model.likelihood.is_gaussian else _AMPLE_WITH_SITES)


def most_averaged(model: Model, data: Observations) -> int:
    """How many candidates an average of these data may hold."""
    if len(data.X) <= _TRIAL_ROWS:
        return _MOST_AVERAGED
    return min(max(_AVERAGED_ROWS * trial_rows(model) // len(data.X), 1), _MOST_AVERAGED)


def route(model: Model, fitted: Model, data: Observations) -> Route:
    """The route for a model, which has been `fitted` to a subset."""
    n, d = data.X.shape
    exact = Route(model.solver, n, model.solver)
    if model.solver is not None:
        return exact
    try:
        require_lengths(model.kernel, d)
    except NotImplementedError:
        return exact
    factors, cost = _factors(model, data, _FACTORS_TO_PREDICT), exact_cost(fitted.kernel, data.X)
    if cost <= _budget(data, _QUICK_STEP, _QUICK_STEP_FOR_A_ROW):
        return exact
    quick = _budget(data, _QUICK_FACTOR, _QUICK_FACTOR_FOR_A_ROW)
    # The sites of a likelihood have variances of about one.
    noise = Noise(fitted.noise.value if factors == 1 else 1.0, data.target(0).y_var)
    if has_structure(fitted.kernel, data.X, noise, min(quick, cost) / _STEPS):
        return exact
    # In many columns, inducing points slow the search of a single term more than they change its
    # result. A sum needs them, since the neighbours suit only one of its terms.
    is_plain = _is_wide(model, data) and len(fitted.kernel.summands) == 1
    cheap, rows = Vecchia(_NEIGHBORS, 0 if is_plain else None), min(n, _MOST_SEARCHED)
    if _is_wide(model, data):
        rows = min(rows, max(_SEARCHED_IN_MANY_COLUMNS, n // 10))
    if factors * cost <= quick:
        words = f"the parameters are from Vecchia's approximation, with {_NEIGHBORS} neighbours"
        return Route(cheap, rows, None, f"{words}; the predictions are exact")
    words = "Vecchia's, since no exact solver is quick"
    words += f"; the parameters are from {rows} rows" * (rows < n)
    words += ". solver=gm.Dense() insists on an exact fit"
    return Route(cheap, rows, Vecchia(_NEIGHBORS), words)


def sharpened(route: Route, fitted: Model, data: Observations) -> Route:
    """The route with the approximation that best predicts under the model that its search found."""
    many = min(_NEIGHBORS_IN_MANY_COLUMNS, _MOST_NEIGHBORS // len(data.X))
    if not (route.words and route.predicts and _is_wide(fitted, data)) or many <= _NEIGHBORS:
        return route
    noise = Noise(fitted.noise.value, data.target(0).y_var)
    solvers = Vecchia(max(many // 2, _NEIGHBORS)), Vecchia(many, 0)
    return route._replace(predicts=sharper(fitted.kernel, data.X, noise, *solvers))


def _is_wide(model: Model, data: Observations) -> bool:
    """Whether these are measurements in more columns than a map has."""
    return data.X.shape[1] > _COLUMNS_OF_A_MAP and model.likelihood.is_gaussian


def _factors(model: Model, data: Observations, with_sites: int) -> int:
    """How many factors an evaluation takes, if one target's sites take so many."""
    return 1 if model.likelihood.is_gaussian else with_sites * data.Y.shape[1]


def _budget(data: Observations, in_all: float, for_a_row: float) -> float:
    return max(in_all, for_a_row * len(data.X))
