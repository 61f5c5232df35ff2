"""Models of data frames: names, dates and labels, through every call."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm

DAYS = 19000.0 + np.arange(20)
DEPTH = np.random.default_rng(0).random(20)
PLAIN, y = np.c_[DAYS, DEPTH], np.sin(DAYS / 3) + DEPTH
FRAME = pd.DataFrame({"day": pd.to_datetime(DAYS, unit="D"), "depth": DEPTH})
GP = gm.GP(gm.RBF([4, 1]), 0.01, "linear")

HOLDERS = {
    "pandas": FRAME,
    "polars dates": pl.from_pandas(FRAME).with_columns(pl.col("day").cast(pl.Date)),
    "arrow": pa.table(FRAME),
}


def answers(post, Q):
    return np.concatenate(
        [
            post.predict(Q).var,
            post.predict_mean(Q),
            post.covariance(Q, Q).ravel(),
            post.sample(Q, rng=0),
            post.sample_functions(1, 0, waves=16)(Q)[0],
            post.predict_gradient(Q).d_mean.ravel(),
            post.condition(Q).predict(Q).var,
            [post.log_likelihood(Q, y), post.prior.log_likelihood(Q, y)],
            gm.gram(GP.kernel, Q, Q).ravel(),
        ]
    )


@pytest.mark.parametrize("queries", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("data", HOLDERS.values(), ids=HOLDERS)
def test_dates_count_in_days(data, queries):
    assert_array_equal(
        answers(GP.condition(data, y), queries), answers(GP.condition(PLAIN, y), PLAIN)
    )


def test_the_same_instants_in_another_time_zone_give_the_same_answers():
    in_utc = FRAME.assign(day=FRAME.day.dt.tz_localize("UTC"))
    in_tokyo = FRAME.assign(day=in_utc.day.dt.tz_convert("Asia/Tokyo"))
    assert_array_equal(
        answers(GP.condition(in_utc, y), in_tokyo), answers(GP.condition(PLAIN, y), PLAIN)
    )


def test_a_stored_model_remembers_its_dates_and_targets(tmp_path):
    Y = pd.DataFrame({"u": y, "v": 100 + y})
    gm.save(GP.condition(FRAME, Y), tmp_path / "model.npz")
    post = gm.load(tmp_path / "model.npz")
    with pytest.raises(TypeError, match="'day'"):
        post.predict(FRAME.assign(day=DAYS))
    with pytest.raises(ValueError, match="columns"):
        post.condition(FRAME, Y[["v", "u"]])
    with pytest.raises(ValueError, match="columns"):
        post.condition(FRAME, Y, y_var=Y[["v", "u"]].abs())
    with pytest.raises(TypeError, match="dates"):
        GP.condition(PLAIN, y).predict(FRAME)


def test_rows_in_another_order_are_refused():
    shuffled = pd.Series(y).sample(frac=1, random_state=0)
    for call in GP.condition, GP.fit, GP.log_likelihood, gm.fit, GP.condition(FRAME, y).condition:
        with pytest.raises(ValueError, match="index"):
            call(FRAME, shuffled)
    with pytest.raises(ValueError, match="index"):
        GP.condition(FRAME, y).predict(FRAME, y_var=shuffled.abs())


def test_dims_by_name():
    named = gm.RBF(4, dims="day") * gm.Matern(dims=["depth"]) + gm.Linear(dims=1)
    placed = gm.RBF(4, dims=0) * gm.Matern(dims=1) + gm.Linear(dims=1)
    assert_array_equal(gm.gram(named, FRAME), gm.gram(placed, PLAIN))
    assert_array_equal(gm.GP(named).predict(FRAME).var, gm.GP(placed).predict(PLAIN).var)
    post = pickle.loads(pickle.dumps(gm.GP(named).fit(FRAME, y)))
    assert "dims=['day']" in repr(post.prior.kernel)
    assert_allclose(post.predict_mean(FRAME), gm.GP(placed).fit(PLAIN, y).predict_mean(PLAIN))


def test_a_name_is_looked_up_in_each_new_table():
    prior = gm.GP(gm.RBF(dims="depth")).fit(FRAME, y).prior
    assert prior.log_likelihood(FRAME[["depth", "day"]], y) == prior.log_likelihood(FRAME, y)
    with pytest.raises(ValueError, match="no column names"):
        prior.condition(PLAIN, y)
    with pytest.raises(ValueError, match=r"\['day', 'deep'\]"):
        prior.condition(FRAME.rename(columns={"depth": "deep"}), y)
