"""`gm.Mean`: its parameters, and its derivatives against closed forms."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gramian as gm

T = np.linspace(-1, 1, 41)[:, None]


def dip(T, centre, depth, width):
    return 1 - depth * np.exp(-0.5 * ((T[:, 0] - centre) / width) ** 2)


def line(X, type):
    return X @ type


def positive(value):
    return gm.Param(value, bounds=(0, None))


@given(st.sampled_from([0, 3, -2459000.3]), st.integers(-4, 6))
def test_derivatives_hold_at_any_offset_and_scale(centre, exponent):
    width, depth = 0.3 * 10.0**exponent, 0.01
    times = centre + 10.0**exponent * T
    mean = gm.Mean(dip, centre=centre, depth=depth, width=positive(width))
    u = (times[:, 0] - centre) / width
    bell = np.exp(-0.5 * u**2)
    by_centre = -depth * bell * u / width
    expected = np.c_[by_centre, -bell, -depth * bell * u**2]
    size = np.abs(expected).max(axis=0)
    assert_allclose(mean.jacobian(times)[:, 0] / size, expected / size, atol=1e-6)
    assert_allclose(mean.gradient(times)[:, 0, 0], -by_centre, atol=1e-6 * size[0])


def test_differences_stay_within_the_bounds():
    def root(X, share):
        assert -1 <= share <= 1
        return X[:, 0] * share**2

    jacobian = gm.Mean(root, share=gm.Param(1, bounds=(-1, 1))).jacobian(T)
    assert_allclose(jacobian[:, 0], 2 * T, atol=1e-4)


def test_a_function_in_single_precision_takes_longer_steps():
    mean = gm.Mean(lambda X, rate: np.exp(np.float32(rate) * X[:, 0].astype(np.float32)), rate=0.7)
    assert_allclose(mean.jacobian(T)[:, 0], T * np.exp(0.7 * T), atol=2e-4)


def test_supplied_derivatives_are_used_and_the_others_are_differences():
    def growth(X, size, rate, held):
        return size * np.exp(rate * X[:, 0]) + held

    growth.jacobian = lambda X, size, rate, held: {"size": np.full(len(X), 7.0)}
    growth.gradient = lambda X, size, rate, held: np.full(X.shape, size)
    mean = gm.Mean(growth, size=positive(2), rate=0.5, held=gm.Fixed(1))
    assert_allclose(mean.jacobian(T)[:, 0], np.c_[14 + 0 * T, 2 * T * np.exp(T / 2), 0 * T])
    assert_allclose(mean.gradient(T), 2)
    growth.jacobian = lambda X, **values: {"size": np.ones(3)}
    with pytest.raises(ValueError, match=r"'size'\] has shape \(3,\), not \(41,\)"):
        mean.jacobian(T)
    growth.jacobian = lambda X, **values: {"other": 1}
    with pytest.raises(TypeError, match="keys among"):
        mean.jacobian(T)


def test_a_sequence_is_an_array_and_any_name_survives_pickling(rng):
    X, mean = rng.random((5, 2)), gm.Mean(line, type=[1, gm.Param(-2, bounds=(-3, 0))])
    assert_allclose(mean(X.tolist()), X @ [1, -2])
    assert_allclose(mean.jacobian(X)[:, 0], X)
    assert pickle.loads(pickle.dumps(mean)) == mean != gm.Mean(line, type=[1, -2])
    assert repr(mean) == "Mean(function=line, type=[1.0, Param(-2.0, bounds=(-3.0, 0.0))])"


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match=r"callable as function\(X\)"):
        gm.Mean(3)
    with pytest.raises(ValueError, match="width has a lower bound of zero"):
        gm.Mean(dip, width=positive(0))
    with pytest.raises(ValueError, match="depth"):
        gm.Mean(dip, depth=np.nan)
