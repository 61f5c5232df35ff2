"""`minimize` finds known minima, keeps its evaluations whatever happens, and can be plotted."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import Bounds, OptimizeResult

import gramian as gm

SQUARE = [(-1, 1), (-1, 1)]


def bowl(x, centre=0.3):
    return np.square(x - centre).sum()


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def test_a_narrow_valley_across_the_axes_is_followed():
    result = gm.minimize(lambda x: 1e3 * (x[0] - x[1]) ** 2 + (x.sum() - 1) ** 2, SQUARE, 35)
    assert isinstance(result, OptimizeResult)
    assert result.success
    assert result.nfev == len(result.X) == len(result.y) == 35
    assert result.fun == result.y.min() < 1e-3
    assert_allclose(result.x, 0.5, atol=0.02)


def test_scipys_bounds_and_arguments_are_taken_and_the_model_fits_the_runs():
    result = gm.minimize(bowl, Bounds([-1, -1], [1, 1]), 14, args=(-0.5,))
    assert_allclose(result.x, -0.5, atol=0.05)
    copy = pickle.loads(pickle.dumps(result))
    assert_allclose(copy.model.predict_mean(result.X), result.y, atol=0.02)


def test_a_named_space_gives_dicts():
    space = {"x": (0, 1), "n": range(5), "kind": [None, "b"]}
    result = gm.minimize(lambda p: p["x"] + abs(p["n"] - 2) + bool(p["kind"]), space, 20)
    assert result.x == {"x": 0.0, "n": 2, "kind": None}
    assert result.model.X.shape == (20, 3)


def test_noise_is_averaged_out():
    rng = np.random.default_rng(0)
    result = gm.minimize(lambda x: bowl(x) + 0.05 * rng.standard_normal(), SQUARE, 40)
    assert np.median([bowl(x) for x in result.X[-10:]]) < 0.05


def test_a_minimum_on_a_constraint_is_found():
    result = gm.minimize(np.sum, SQUARE, 25, constraints=lambda x: x @ x - 0.5)
    assert -1 <= result.fun < -0.995
    assert len(gm.plot.progress(result).get_legend().get_texts()) == 3


def test_nothing_feasible_is_no_success():
    result = gm.minimize(bowl, SQUARE, 6, constraints=lambda x: 1 + x @ x)
    assert not result.success
    assert result.x is None


def test_failures_are_avoided():
    result = gm.minimize(lambda x: bowl(x) if x.sum() > 0 else np.nan, SQUARE, 25)
    assert result.fun < 1e-3
    assert np.isnan(result.y[-10:]).sum() <= 3


def test_two_aims_give_a_spread_front():
    result = gm.minimize(lambda x: (bowl(x, -0.5), bowl(x, 0.5)), SQUARE, 25)
    assert len(result.x) >= 10
    assert np.median(np.abs(result.x[:, 0] - result.x[:, 1])) < 0.05
    assert np.diff(np.sort(np.r_[-0.5, result.x[:, 0], 0.5])).max() < 0.25
    assert_array_equal(gm.plot.progress(result).lines[-1].get_xydata(), result.fun)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError("disk full")])
def test_an_exception_loses_no_evaluation_and_the_search_can_resume(error):
    calls = []

    def fragile(x):
        if len(calls) == 7:
            raise error
        calls.append(x)
        return bowl(x)

    with pytest.warns(RuntimeWarning, match="after 7 evaluations"):
        stopped = gm.minimize(fragile, SQUARE, 20)
    assert stopped.error is error
    assert not stopped.success
    resumed = gm.minimize(bowl, SQUARE, 8, resume=stopped)
    assert resumed.nfev == 15
    assert_array_equal(resumed.X[:7], calls)


def test_an_exception_in_the_first_evaluation_is_raised():
    with pytest.raises(ZeroDivisionError):
        gm.minimize(lambda x: 1 / 0, SQUARE, 5)


def test_a_small_space_ends_the_search():
    assert gm.minimize(np.sum, [range(2), range(3)], 50).nfev == 6


def test_the_bar_counts_evaluations(capsys):
    gm.minimize(bowl, SQUARE, 3, progress=True)
    assert "/3" in capsys.readouterr().err


def test_the_plot_shows_the_best_so_far_and_the_failures():
    ax = gm.plot.progress([5, np.nan, 3, 4, 1, 0, 2], constraints=[0, 0, 0, 0, 0, 1, 0])
    lines = {line.get_label(): line.get_xydata().tolist() for line in ax.lines}
    assert lines["best so far"] == [[1, 5], [3, 3], [5, 1], [7, 1]]
    assert lines["infeasible"] == [[6, 0]]
    assert [x for x, _ in lines["failed"]] == [2]
    with pytest.raises(ValueError, match="one or two aims"):
        gm.plot.progress(np.ones((4, 3)))
