"""Input that could silently be taken for something else is refused, with its remedy."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gramian as gm

x = np.arange(30.0)
y = np.sin(x / 3)
DAYS = pd.date_range("2024-01-01", periods=10).repeat(3)
HAS_STRING_DTYPE = hasattr(np.dtypes, "StringDType")


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([str(20 + i % 9) for i in range(29)] + ["?"], r"numbers.*'\?' at index 29.*to_numeric"),
        ([str(i % 9) if i % 3 else "n/a" for i in range(30)], "numbers.*'n/a' at index 0"),
        (["0", "1"] * 14 + ["1", "-"], "numbers.*'-' at index 29"),
        ([f"{i % 5},25" for i in range(30)], "numbers.*decimal="),
        ([f"${i % 5 + 1},000.50" for i in range(30)], "numbers"),
        ([f" {i % 5}e-3" for i in range(30)], "numbers"),
        ([f"{i % 5}%" for i in range(30)], "numbers"),
        *(
            (DAYS.strftime(form), "dates.*to_datetime")
            for form in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y %H:%M", "%d %b %Y", "%B %d, %Y")
        ),
    ],
)
def test_numbers_and_dates_held_as_text_are_no_categories(texts, message):
    with pytest.raises(ValueError, match=f"column 'c' .*{message}.*category"):
        gm.fit(pd.DataFrame({"x": x, "c": texts}), y)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["4", "6", "8"] * 10),
        ["02134", "02139", "01002"] * 10,
        ["1-5", "6-10", "11-20"] * 10,
        ["1", "2", "3+"] * 10,
        ["0", "1"] * 15,
    ],
    ids=["declared", "postal codes", "ranges", "mixed", "two levels"],
)
def test_labels_that_have_digits_are_categories(column):
    table = pd.DataFrame({"c": column})
    effects = pd.factorize(table.c)[0] ** 2.0
    post = gm.fit(table, effects + 0.01 * y, average=False)
    np.testing.assert_allclose(post.predict_mean(table), effects, atol=0.02)


@pytest.mark.parametrize("has_levels", [False, True])
def test_dates_as_text_in_a_query_are_told_how_to_convert(has_levels):
    table = pd.DataFrame({"day": DAYS, "site": ["a", "b"] * 15 if has_levels else x})
    kernel = gm.RBF(dims="day") * (gm.Categorical("site") if has_levels else 1.0)
    with pytest.raises(TypeError, match=r"'day'.*to_datetime"):
        gm.GP(kernel, 0.1).condition(table, y).predict(table.assign(day="2024-02-01"))


def test_a_stored_model_remembers_its_time_zone(tmp_path):
    zoned = DAYS.tz_localize("America/Los_Angeles")
    post = gm.GP(gm.RBF(3), 0.1).condition(zoned, y)
    gm.save(post, tmp_path / "model.npz")
    for model in post, gm.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(post)):
        assert (model.predict_mean(zoned.tz_convert("UTC")) == post.predict_mean(zoned)).all()
        with pytest.raises(TypeError, match="Los_Angeles"):
            model.predict(DAYS)


def test_a_model_stored_without_its_time_zone_takes_any_dates():
    post = gm.GP(gm.RBF(3), 0.1).condition(DAYS.tz_localize("UTC"), y)
    restore, (description, version) = post.__reduce__()
    del description["zones"]
    old = restore(description, version)
    assert (old.predict_mean(DAYS) == old.predict_mean(DAYS.tz_localize("UTC"))).all()


def test_nan_in_y_is_told_of_outputs():
    with pytest.raises(ValueError, match=r"NaN at index \(1, 0\).*Outputs"):
        gm.GP(gm.RBF()).condition([0, 1], [[1, 2], [np.nan, 3]])


def label_holders():
    yield from (list, pd.Series, pd.Categorical, pl.Series, pa.array)
    yield lambda labels: pa.chunked_array([pa.array(labels).dictionary_encode()])
    yield lambda labels: [np.nan if label is None else label for label in labels]
    if HAS_STRING_DTYPE:
        yield lambda labels: np.array(labels, np.dtypes.StringDType(na_object=None))


@pytest.mark.parametrize("held", list(label_holders()))
def test_a_missing_label_is_no_class(held):
    gp = gm.GP(gm.RBF(), likelihood=gm.Multiclass())
    assert list(gp.condition(x[:3], held(["dog", "cat", "dog"])).classes) == ["cat", "dog"]
    with pytest.raises(ValueError, match="missing value at index 1"):
        gp.condition(x[:3], held(["dog", None, "cat"]))


def test_intervals_are_classes_in_the_order_of_their_ends():
    gp = gm.GP(gm.RBF(5), likelihood=gm.Multiclass())
    post = gp.condition(x, pd.cut(x, [-1, 5, 12, 100]))
    assert list(post.classes) == ["(-1, 5]", "(5, 12]", "(12, 100]"]
    assert post.predict_response([1, 9, 20]).mean.argmax(axis=1).tolist() == [0, 1, 2]
    assert len(gp.condition(x, pd.qcut(pd.Series(x), 4)).classes) == 4


def test_a_number_among_text_labels_is_refused():
    with pytest.raises(TypeError, match="1 among texts at index 1"):
        gm.GP(gm.RBF(), likelihood=gm.Multiclass()).condition(x[:2], ["1", 1])
