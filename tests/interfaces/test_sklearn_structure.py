"""The regressor on the solvers that need no dense factor, against scikit-learn's own."""

import copy
import inspect
import io
import pickle
from unittest import mock

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels as k
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from test_sklearn import Ours, Theirs, assert_agree, both
from test_sklearn_clients import through_pickle

import gramian as gm

RNG = np.random.default_rng(2)
LINE, PLANE = RNG.uniform(0, 30, (810, 1)), RNG.uniform(0, 1, (810, 2))
CASES = {
    "StateSpace": (2.0 * k.Matern(2.0, nu=1.5) + WhiteKernel(0.1), LINE[:300]),
    "Hierarchical": (2.0 * k.RationalQuadratic(0.1) + WhiteKernel(0.1), LINE),
    "LowRank": (2.0 * RBF([1.0, 2.0]) + WhiteKernel(0.1), PLANE),
    "Merged": (2.0 * k.Matern([0.3, 1]) + WhiteKernel(0.1), np.tile(PLANE[:30], (10, 1))),
}


def values_at(X):
    return np.sin(X.sum(axis=1)) + 0.3 * np.random.default_rng(0).standard_normal(len(X))


def assert_predicts_alike(ours, theirs, Q):
    for options in {"return_std": True}, {"return_cov": True}:
        for a, b in zip(ours.predict(Q, **options), theirs.predict(Q, **options), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("solver", CASES)
def test_each_solver_gives_their_results(solver):
    kernel, X = CASES[solver]
    y, Q = values_at(X), np.vstack([X[:3], 1.2 * X[3:20]])
    options = {"alpha": y**2 / 50, "normalize_y": True, "optimizer": None}
    ours, theirs = both(X, np.c_[y, 5 * y**2], kernel, **options)
    assert type(ours._factor.plan.solver).__name__ == solver
    assert_predicts_alike(ours, theirs, Q)
    assert_predicts_alike(through_pickle(ours), theirs, Q)
    draws = ours.sample_y(Q, 2)
    assert "L_" not in vars(ours)
    assert_agree(ours, theirs, Q, kernel.theta + 0.2)
    np.testing.assert_allclose(ours.sample_y(Q, 2), draws, atol=1e-8)


@pytest.mark.parametrize("solver", ["StateSpace", "Merged"])
def test_a_search_takes_the_steps_of_a_dense_one(solver):
    kernel, X = CASES[solver]
    ours = Ours(kernel).fit(X, values_at(X))
    with mock.patch("gramian.sklearn._structure.FEWEST_POINTS", len(X) + 1):
        dense = Ours(kernel).fit(X, values_at(X))
    assert ("L_" in vars(ours), "L_" in vars(dense)) == (False, True)
    np.testing.assert_allclose(ours.kernel_.theta, dense.kernel_.theta, atol=1e-6)
    assert_predicts_alike(ours, Theirs(ours.kernel_, optimizer=None).fit(X, values_at(X)), X[:5])
    assert "L_" not in vars(ours)


def test_edits_to_fitted_attributes_act_as_they_do_there():
    X, kernel = LINE[:300], k.Matern(3.0) + k.Matern(0.5, nu=0.5) + WhiteKernel(0.1)
    fitted = both(X, values_at(X), kernel, optimizer=None)
    for edit in (
        lambda model: setattr(model, "kernel_", model.kernel_.k1.k1),
        lambda model: setattr(model.kernel_.k2, "noise_level", 0.5),
        lambda model: setattr(model, "alpha_", 2 * model.alpha_),
        lambda model: setattr(model, "L_", 2 * model.L_),
        lambda model: model.set_params(alpha=3.0),
        lambda model: model.fit(X[:20], values_at(X[:20])),
        lambda model: (model.L_, model.fit(X[5:], values_at(X[5:]))),
    ):
        ours, theirs = map(copy.deepcopy, fitted)
        edit(ours), edit(theirs)
        assert_predicts_alike(ours, theirs, X[:5] + 0.1)
        np.testing.assert_allclose(ours.L_, theirs.L_, atol=1e-10)
    assert not hasattr(Ours(), "L_")


def test_a_long_series_never_needs_a_dense_factor():
    frame = pd.DataFrame({"other": 0.0, "t": np.random.default_rng(0).uniform(0, 500, 30_000)})
    y, kernel = values_at(frame.values), 1.0 * gm.Matern(dims="t")
    with mock.patch("gramian._memory.available", return_value=1e9):
        joblib.dump(Ours(kernel, alpha=0.09).fit(frame, y), file := io.BytesIO())
        file.seek(0)
        model = joblib.load(file)
        mean, std = model.predict(frame[:50], return_std=True)
        with pytest.raises(MemoryError, match="dense"):
            _ = model.L_
    assert (np.abs(mean - np.sin(frame.t[:50])) < 4 * std).all()
    assert std.max() < 0.1


def test_looking_at_a_fitted_regressor_builds_no_dense_factor():
    kernel, X = CASES["StateSpace"]
    model = Ours(kernel, optimizer=None).fit(X, values_at(X))
    assert "alpha_" in dir(model)
    assert "Matern" in model._repr_mimebundle_()["text/html"]
    assert len(inspect.getmembers(model)) > 10
    assert len(pickle.dumps(model)) < len(X) ** 2
    assert model.L_.shape == (300, 300)


def test_a_search_turns_back_from_where_only_a_dense_factor_would_serve():
    def probe(objective, theta, bounds):
        value = objective(theta)[0]
        assert objective(np.log([1e-3]))[0] == np.inf
        return theta, value

    X = np.random.default_rng(0).random((20_000, 2))
    with mock.patch("gramian._memory.available", return_value=1e9):
        model = Ours(RBF(), alpha=0.09, optimizer=probe).fit(X, values_at(X))
        with pytest.raises(MemoryError, match="Vecchia"):
            model.log_marginal_likelihood(np.log([1e-3]))
    with (
        mock.patch("gramian._memory.available", return_value=1e9),
        mock.patch("gramian.sklearn._evidence._NEAR", 7.0),
        pytest.warns(ConvergenceWarning, match="does not fit in memory"),
    ):
        model.fit(X, values_at(X))


@pytest.mark.parametrize("repeats", [10, 34])
def test_jitter_is_left_to_the_dense_factor(repeats):
    X = np.tile(PLANE[:30], (repeats, 1))
    model = Ours(k.Matern(), alpha=0, optimizer=None).fit(X, X[:, 0])
    assert model.jitter_ == 1e-12
    np.testing.assert_allclose(model.L_ @ model.L_.T, k.Matern()(X), atol=2e-12)
    assert Ours(1e3 * k.Matern(), optimizer=None).fit(X, X[:, 0]).jitter_ == 0
