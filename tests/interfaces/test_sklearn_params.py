"""The estimator with gramian's kernels by name, and with data that carry labels."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gramian as gm
from gramian.sklearn import GaussianProcessRegressor as Ours

X = np.random.default_rng(0).uniform(0, 5, (40, 2))
y = np.sin(X[:, 0]) + 0.1 * np.cos(40 * X[:, 1])
FRAME = pd.DataFrame(X, columns=["a", "b"])


def tied(value):
    p = gm.Param(value, (0.1, 9), name="p")
    return gm.RBF([p, 2 * p]) + 0.5 * gm.Matern(p / 2)


@pytest.mark.parametrize(
    ("before", "params", "after"),
    [
        (gm.RBF(dims=1), {"length_scale": 2}, gm.RBF(2, dims=1)),
        (gm.Matern(), {"nu": 2.5, "length_scale": np.array([1, 2])}, gm.Matern([1, 2], 2.5)),
        (2 * gm.RBF() + gm.Linear(), {"k1__k1__value": 3}, 3 * gm.RBF() + gm.Linear()),
        (gm.RBF() + 1 + 2, {"k3": gm.SHO(), "k3__period": 4}, gm.RBF() + 1 + gm.SHO(4)),
        (gm.RBF() ** 2, {"exponent": 3, "base__length_scale": 5}, gm.RBF(5) ** 3),
        (gm.RBF(gm.Fixed(1)), {"length_scale": 2}, gm.RBF(gm.Fixed(2))),
        (gm.RBF(gm.Fixed(1)), {"length_scale": [2, 3]}, gm.RBF(gm.Fixed([2, 3]))),
        (gm.RBF([gm.Fixed(1), 1]), {"length_scale": 2}, gm.RBF([gm.Fixed(2), 2])),
        (gm.RBF(gm.Fixed(1)), {"length_scale": gm.Param(2)}, gm.RBF(gm.Param(2))),
        (tied(1), {"p": 3}, tied(3)),
        (tied(1), {"k2__k2__length_scale": 2}, tied(4)),
    ],
)
def test_setting_parameters_builds_the_kernel(before, params, after):
    model = Ours(before)
    params = {f"kernel__{key}": value for key, value in params.items()}
    assert clone(model).set_params(**params).kernel == after
    assert Ours().set_params(kernel=before, **params).kernel == after
    assert params.keys() <= Ours(after).get_params().keys()
    assert Ours().set_params(**model.get_params()).kernel == model.kernel == before


def test_bad_parameters_are_refused():
    model = Ours(2 * gm.RBF([gm.Fixed(1), 2]))
    for params, message in [
        ({"kernel__length_scale": 1}, "Valid parameters are.*k2__length_scale"),
        ({"kernel__k1__value__k1": 1}, "Invalid parameter"),
        ({"kernel__k2__length_scale": -1}, "positive"),
        ({"kernel__k2__length_scale": [1, 2, 3]}, "each of 2 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.set_params(**params)
    clash = gm.RBF(gm.Param(1, name="p")) + gm.RBF(gm.Param(2, name="p"))
    with pytest.raises(ValueError, match="one parameter"):
        Ours(clash, optimizer=None).fit(X, y)


def test_a_grid_search_through_a_pipeline_keeps_a_length_fixed():
    pipeline = make_pipeline(StandardScaler(), Ours(1.0 * gm.RBF(gm.Fixed(1), dims=0), alpha=0.01))
    grid = {"gaussianprocessregressor__kernel__k2__length_scale": [1e-3, 1.5, 1e3]}
    best = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y).best_estimator_
    assert best[-1].kernel_.parts[1].length_scale == 1.5


def test_tied_parameters_are_one_entry_of_theta():
    model = Ours(tied(1), alpha=0.01).fit(X, y)
    gp = gm.GP(model.kernel_, gm.Fixed(0.01), 0.0)
    assert (
        model.kernel_.parts[0].length_scale[1] == 4 * model.kernel_.parts[1].parts[1].length_scale
    )
    theta = gp.theta + 0.3
    value, gradient = model.log_marginal_likelihood(theta, True)
    assert_allclose(value, gp.with_theta(theta).log_likelihood(X, y))
    at = model.log_marginal_likelihood
    steps = [at(theta + 1e-4 * e) - at(theta - 1e-4 * e) for e in np.eye(2)]
    assert_allclose(gradient, np.array(steps) / 2e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:X has feature names")  # as they warn before a fit
@pytest.mark.parametrize("holder", [pd.DataFrame, pl.DataFrame])
def test_columns_are_chosen_by_name(holder):
    frame = holder({"b": X[:, 1], "a": X[:, 0]})
    named, plain = Ours(gm.RBF(dims="a"), alpha=0.01), Ours(gm.RBF(), alpha=0.01)
    for _ in "before a fit", "after":
        assert_allclose(
            named.predict(frame, False, True)[1], plain.predict(X[:, :1], False, True)[1]
        )
        named = pickle.loads(pickle.dumps(named.fit(frame, y)))
        plain.fit(X[:, :1], y)
    assert named.log_marginal_likelihood([0.1]) == plain.log_marginal_likelihood([0.1])
    with pytest.raises(ValueError, match="no column names"):
        named.fit(X, y)


DAYS = [datetime.datetime(2024, 1, 1) + datetime.timedelta(i) for i in range(40)]


@pytest.mark.parametrize("holder", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "column", [DAYS, [day.date() for day in DAYS], [day - DAYS[0] for day in DAYS]]
)
def test_dates_are_refused_in_any_table(holder, column):
    dated, model = holder({"a": X[:, 0], "b": column}), Ours(optimizer=None)
    for call in lambda: model.fit(dated, y), lambda: model.fit(FRAME, y).predict(dated):
        with pytest.raises(TypeError, match=r"dates or durations.*column 'b'"):
            call()
    with pytest.raises(TypeError, match="y holds dates"):
        model.fit(X, dated)


def test_labels_in_another_order_are_refused():
    model, shuffled = Ours(optimizer=None), pd.Series(y)[::-1]
    targets = pd.DataFrame({"u": y, "v": -y})
    for call, message in [
        (lambda: model.fit(FRAME, shuffled), "index of y"),
        (lambda: model.fit(FRAME, y).score(FRAME, shuffled), "index of y"),
        (lambda: model.fit(FRAME, y).score(FRAME, y, shuffled**2), "index of sample_weight"),
        (lambda: model.fit(X, targets).score(X, targets[["v", "u"]]), "first differ"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert model.fit(FRAME[::-1], shuffled).score(FRAME, y) > 0.9
