"""`suggest`: holders, spaces, and results that would stop a plainer optimiser."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gramian as gm

SQUARE = [(0, 1), (0, 1)]
MIXED = {
    "heat": (20, 90),
    "dose": stats.loguniform(1e-4, 1),
    "steps": range(50, 0, -7),
    "solvent": ["water", "oil", "ethanol"],
    "layers": stats.randint(1, 5),
    "size": [64, 16, 32],
}
X = np.random.default_rng(0).random((15, 2))
Y = np.square(X - 0.3).sum(axis=1)


def searched(function, space, rounds, count=1):
    X = gm.suggest(None, None, space, count)
    for _ in range(rounds - 1):
        X = np.r_[X, gm.suggest(X, function(X), space, count)]
    return X


def test_a_mixed_space_is_never_left_and_its_minimum_is_found():
    def loss(runs):
        penalty = (runs.solvent != "oil") + (runs["size"] != 32) / 2 + (runs.layers - 2) ** 2 / 9
        return (runs.heat / 70 - 1) ** 2 + (np.log10(runs.dose) + 3) ** 2 / 9 + penalty

    runs = pd.DataFrame(gm.suggest(None, None, MIXED, 10))
    for _ in range(10):
        runs = pd.concat([runs, gm.suggest(runs, loss(runs), MIXED, 3)], ignore_index=True)
    assert loss(runs).min() < 0.05
    assert not runs.duplicated().any()
    assert runs.heat.between(20, 90).all()
    assert runs.dose.between(1e-4, 1).all()
    for name, allowed in (MIXED | {"layers": range(1, 5)}).items():
        assert name in ("heat", "dose") or set(runs[name]) <= set(allowed)
    assert runs.steps.dtype.kind == runs.layers.dtype.kind == runs["size"].dtype.kind == "i"


@pytest.mark.parametrize(
    ("hold", "release"),
    [
        (pd.DataFrame, lambda table: table.to_dict("list")),
        (pl.DataFrame, lambda table: table.to_dict(as_series=False)),
        (pa.table, lambda table: table.to_pydict()),
        (
            lambda table: pd.DataFrame(table).to_dict("records"),
            lambda rows: pd.DataFrame(rows).to_dict("list"),
        ),
    ],
)
def test_the_result_is_the_same_in_every_holder_and_comes_in_it(hold, release):
    table = {name: column.tolist() for name, column in gm.suggest(None, None, MIXED, 9).items()}
    expected = gm.suggest(table, np.arange(9), MIXED, 2)
    held = hold({"note": list("abcdefghi")} | dict(reversed(table.items())))
    result = gm.suggest(held, list(range(9)), MIXED, 2)
    assert type(result) is type(held)
    assert release(result) == {name: column.tolist() for name, column in expected.items()}


def test_lists_and_flat_arrays_come_back_as_they_were_given():
    assert gm.suggest(X.tolist(), Y, SQUARE, 2) == gm.suggest(X, Y, SQUARE, 2).tolist()
    assert gm.suggest(X[:, 0], Y, SQUARE[:1], 2).shape == (2,)


def test_units_do_not_matter():
    moved = gm.suggest(1e9 + 1e3 * X, 1e200 * Y, [(1e9, 1e9 + 1e3)] * 2)
    assert np.abs((moved - 1e9) / 1e3 - gm.suggest(X, Y, SQUARE)).max() < 0.01


def test_pending_runs_are_avoided():
    wavy = np.sin(9 * X).sum(axis=1)
    pending = gm.suggest(X, wavy, SQUARE, 4)
    later = gm.suggest(X, wavy, SQUARE, pending=pending)
    assert np.abs(pending - later).max(axis=1).min() > 1e-3


RESULTS = st.sampled_from([0.0, 1.0, -1.0, 1e-300, 1e300, -1e300, np.nan, np.inf, -np.inf])


@given(st.data(), st.integers(1, 15), st.integers(1, 3), st.integers(0, 1))
def test_any_results_give_new_points_inside_the_space(data, n, aims, limits):
    values = data.draw(st.lists(RESULTS | st.floats(-2, 2), min_size=1, max_size=5))
    results = np.random.default_rng(n).choice(values, (n, aims + limits))
    constraints = results[:, aims:] if limits else None
    points = gm.suggest(X[:n], results[:, :aims], SQUARE, 2, constraints=constraints)
    assert ((points >= 0) & (points <= 1)).all()
    assert len(np.unique(np.r_[X[:n], points], axis=0)) == n + 2


def test_a_discrete_space_is_used_up_without_a_repeat():
    space = [range(4), [0.5, 2.0, 8.0]]
    runs = searched(lambda X: X.sum(axis=1), space, 5, 2)
    with pytest.warns(gm.ModelWarning, match="only 2 untried"):
        last = gm.suggest(runs, runs.sum(axis=1), space, 5)
    assert len(np.unique(np.r_[runs, last], axis=0)) == 12


def test_points_are_repeated_once_the_table_shows_noise():
    assert gm.suggest([0, 1, 2, 2], [5.0, 3.0, 1.0, 1.2], [range(3)], 2) in ([2, 2], [2, 1], [1, 2])


def test_runs_outside_the_space_inform_the_model():
    [point] = gm.suggest(X, Y, [(0.5, 1), (0, 1)])
    assert np.abs(point - [0.5, 0.3]).max() < 0.05


def test_a_least_value_that_runs_share_does_not_hide_lower_ones():
    space = [range(10), (0, 1)]
    runs = np.c_[np.tile([5, 7, 9], 4), np.linspace(0, 1, 12)]
    aims = np.c_[runs[:, 0], (runs[:, 1] - 0.5) ** 2 - runs[:, 0] / 10]
    assert gm.suggest(runs, aims, space, 6)[:, 0].min() < 5


@pytest.mark.parametrize(
    ("entry", "error", "message"),
    [
        ((1, 1), ValueError, "low must be below high"),
        ((0, np.inf), ValueError, "two finite numbers"),
        (("a", "b"), ValueError, "choices as a list"),
        ([], ValueError, "empty"),
        (range(0), ValueError, "empty"),
        (["a", "a"], ValueError, "twice"),
        (stats.uniform(0, -1), ValueError, "valid parameters"),
        (stats.loguniform, ValueError, "valid parameters"),
        (3, TypeError, "must be a tuple"),
    ],
)
def test_a_bad_space_is_refused_by_name(entry, error, message):
    with pytest.raises(error, match=rf"space\['speed'\].*{message}"):
        gm.suggest(None, None, {"heat": (0, 1), "speed": entry})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, None, SQUARE), "together"),
        ((X, Y[1:], SQUARE), "each of the 15 runs"),
        ((X, Y, SQUARE[:1]), "2 column"),
        ((X * np.nan, Y, SQUARE), "column 0 of X"),
        (({"a": [1]}, [1], {"b": (0, 1)}), "lacks the columns"),
        (({"a": ["z"]}, [1], {"a": ["x", "y"]}), "'z' is not among"),
        ((None, None, {}), "empty"),
    ],
)
def test_a_bad_table_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        gm.suggest(*arguments)
