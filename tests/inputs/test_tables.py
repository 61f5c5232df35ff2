"""Tables, labels and dates in every holder: the numbers of the float64 copy, or a clear error."""

import datetime as dt
import decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gramian as gm
from gramian._inputs import Schema, check_aligned, floats, read_points, read_targets, variances

X = np.arange(8.0).reshape(4, 2) % 5
DATES = [dt.datetime(1969, 12, 31), dt.datetime(2020, 3, 1, 6)]
DAYS = [-1.0, 18322.25]
EPOCH = dt.datetime(1970, 1, 1)
TOKYO = dt.timezone(dt.timedelta(hours=9))

TABLES = {
    "pandas": pd.DataFrame,
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars struct": lambda columns: pl.DataFrame(columns).to_struct(),
    "Arrow table": pa.table,
    "record batch": pa.record_batch,
    "Arrow dictionaries": lambda columns: pa.table(
        {name: pa.array(values).dictionary_encode() for name, values in columns.items()}
    ),
    "xarray": lambda columns: xr.DataArray(pd.DataFrame(columns)),
}
COLUMNS = {
    "list": list,
    "objects": lambda values: np.array(values, dtype=object),
    "NumPy": lambda values: pd.Series(values).to_numpy(),
    "pandas": lambda values: pd.Series(values, name="t"),
    "index": pd.Index,
    "pandas array": pd.array,
    "categorical": lambda values: pd.Series(values, dtype="category"),
    "polars": lambda values: pl.Series("t", values),
    "Arrow": pa.array,
    "chunks": lambda values: pa.chunked_array([values[:1], values[1:]], pa.array(values).type),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
    "chunked dictionary": lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
    "pandas on a dictionary": lambda values: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode())
    ),
    "xarray": lambda values: xr.DataArray(pd.Series(values).to_numpy()),
}
CONTENTS = {
    "floats": ([0.1, 2.5], [0.1, 2.5], "number"),
    "integers": ([3, -4], [3, -4], "number"),
    "booleans": ([True, False], [1, 0], "number"),
    "decimals": ([decimal.Decimal("0.1"), decimal.Decimal("2.5")], [0.1, 2.5], "number"),
    "dates": ([date.date() for date in DATES], [-1, 18322], "date"),
    "times": (DATES, DAYS, "date"),
    "zoned": ([d.replace(tzinfo=TOKYO) for d in DATES], [-1.375, 18321.875], "date"),
    "durations": ([date - EPOCH for date in DATES], DAYS, "duration"),
}
each_table = pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
each_column = pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)


@each_table
def test_a_table_gives_its_float64_copy(table):
    for values, expected, kind in CONTENTS.values():
        array, schema = read_points(table({"a": [7, 8], "t": values}), "X")
        assert_array_equal(array, np.c_[[7.0, 8.0], expected], strict=True)
        assert array.flags.c_contiguous
        assert schema[:4] == (2, ("a", "t"), None if kind == "number" else ("number", kind), None)


@each_column
def test_a_column_gives_its_float64_copy(column):
    for values, expected, kind in CONTENTS.values():
        array, schema = read_points(column(values), "X")
        assert_array_equal(array, np.array(expected, float)[:, None], strict=True)
        assert schema[:4] == (1, None, None if kind == "number" else (kind,), None)
        assert read_points(column(values), "Q", schema._replace(names=("s",)))[1].names == ("s",)


@each_table
def test_a_gap_in_a_table_is_refused_with_its_column_and_row(table):
    for values, _, _ in CONTENTS.values():
        with pytest.raises(ValueError, match=r"(NaN|missing value) at index \(2, 1\).*column 't'"):
            read_points(table({"a": [7, 8, 9], "t": [*values, None]}), "X")


@each_column
def test_a_gap_in_a_column_is_refused_with_its_row(column):
    for values, _, _ in CONTENTS.values():
        with pytest.raises(ValueError, match=r"(NaN|missing value) at index 2"):
            read_points(column([*values, None]), "X")


@each_table
def test_text_and_times_of_day_are_refused_by_column(table):
    for values, what in (["1", "2"], "text"), ([dt.time(1), dt.time(2)], "a time"):
        with pytest.raises(TypeError, match=rf"holds {what} at index \(0, 1\), in column 't'"):
            read_points(table({"a": [7, 8], "t": values}), "X")


@each_table
def test_only_points_may_be_dates(table):
    for values, _, kind in CONTENTS.values():
        if kind != "number":
            for read in read_targets, lambda y: floats(y, "y"):
                with pytest.raises(TypeError, match=r"y holds dates or durations.*column 't'"):
                    read(table({"a": [7, 8], "t": values}))


@pytest.mark.parametrize("held", [*TABLES.values(), *COLUMNS.values()], ids=[*TABLES, *COLUMNS])
def test_data_and_queries_both_have_a_time_zone_or_neither_has(held):
    def points(values):
        return held({"t": values} if held in TABLES.values() else values)

    zoned = CONTENTS["zoned"][0]
    with_zone, without = (read_points(points(values), "X")[1] for values in (zoned, DATES))
    read_points(points([date.astimezone(dt.timezone.utc) for date in zoned]), "Q", with_zone)
    with pytest.raises(TypeError, match=r"without a time zone.*has the zone.*tz_localize"):
        read_points(points(DATES), "Q", with_zone)
    with pytest.raises(TypeError, match=r"with the time zone.*has none"):
        read_points(points(zoned), "Q", without)


def test_pandas_own_types():
    table = pd.DataFrame(X).astype({0: "Int64", 1: "category"}).set_axis(["a", "a"], axis=1)
    array, schema = read_points(table, "X")
    assert_array_equal(array, X)
    assert schema == Schema(2, ("a", "a"), None)
    months = pd.period_range("1970-01", periods=3, freq="M")
    for held in months, pd.Series(months), list(months), np.arange(3).astype("M8[M]"):
        assert_array_equal(read_points(held, "X")[0], [[0], [31], [59]])


@given(st.datetimes(), st.sampled_from(["D", "h", "m", "s", "ms", "us"]))
@example(dt.datetime.max, "us")
@example(dt.datetime(1969, 12, 31, 23, 59, 59, 999_999), "us")
@example(dt.datetime(2200, 5, 6, 7, 8, 9, 123_457), "us")
def test_an_instant_has_the_same_bits_in_every_holder_and_resolution(moment, unit):
    coarse = np.array([moment], f"M8[{unit}]")
    fine = coarse.astype("M8[us]")
    moment = fine.item()
    zoned = pd.DatetimeIndex(fine, tz="UTC").tz_convert(TOKYO)
    holders = [coarse, list(coarse), fine.astype(">M8[us]"), fine.astype("M8[250ns]")]
    holders += [moment, [moment], [moment.replace(tzinfo=dt.timezone.utc)], [pd.Timestamp(moment)]]
    holders += [zoned, pl.Series(fine), pa.array(fine, pa.timestamp("us", "Asia/Tokyo"))]
    holders += [moment - EPOCH, coarse - np.datetime64(0, "D")]
    if 1680 < moment.year < 2260:
        nanoseconds = fine.astype("M8[ns]")
        holders += [nanoseconds, pl.DataFrame({"t": nanoseconds}), xr.DataArray(nanoseconds)]
    (days,) = {read_points(held, "X")[0].item() for held in holders}
    exact = Fraction(fine.astype(np.int64).item(), 86_400 * 10**6)
    assert abs(Fraction(days) - exact) <= np.spacing(abs(days))


@pytest.mark.parametrize(
    ("held", "days"),
    [
        (np.array([10**15], "M8[D]"), [[1e15]]),
        (np.array([2**62], "M8[W]"), [[7.0 * 2**62]]),
        (np.array([400], "M8[Y]"), [[146_097]]),
        (np.array([[6 * 3600 * 10**12, 0]], "m8[ps]"), [[0.25, 0]]),
        (np.array([-1], "m8[ns]"), [[-1 / 86_400e9]]),
        ([dt.timedelta.min], [[-999_999_999]]),
        ([np.datetime64(10**6, "D"), np.datetime64(0, "ns")], [[1e6], [0]]),
        ([[np.timedelta64(6, "h"), 2]], [[0.25, 2]]),
        ([pd.Series([DATES[1], 2.0])], [[DAYS[1], 2]]),
        (pl.Series([[dt.date(1970, 1, 3)] * 2], dtype=pl.Array(pl.Date, 2)), [[2, 2]]),
    ],
)
def test_distant_dates_and_mixed_units(held, days):
    assert_array_equal(read_points(held, "X")[0], days)


@pytest.mark.parametrize(
    ("held", "message"),
    [
        (np.array([1], "m8[M]"), "no fixed length"),
        ([DATES[0], 1.0], "a number among dates at index 1"),
        ([np.array([0], "M8[ns]"), np.ones(1)], r"a number among dates at index \(1, 0\)"),
        ([DATES[0], "2020-01-01"], "must hold dates, but holds text at index 1"),
        ([DATES[0].replace(tzinfo=TOKYO), DATES[1]], "without a time zone at index 1"),
        (["2020-01-01"], "to_datetime"),
        (pl.LazyFrame({"a": [1]}), r"lazy frame.*collect\(\)"),
        ({"a": [1]}, r"a dict\..*DataFrame\(X\)"),
        ([{"a": 1}], r"a list of dicts.*DataFrame\(X\)"),
        (np.zeros(2, [("a", float)]), r"structured array.*DataFrame\(X\)"),
        ([DATES[0], pd.NaT], "missing value at index 1"),
        ([DATES[0], np.datetime64("NaT", "s")], "missing value at index 1"),
        (np.ma.array(np.arange(2).astype("M8[D]"), mask=[0, 1]), "masked entry at index 1"),
        (pl.DataFrame({"a": X}), "several values in each row of column 'a'"),
        (pl.DataFrame(), "d > 0"),
        (np.zeros((1, 1, 1), "M8[D]"), r"shape \(n, d\)"),
    ],
)
def test_bad_points_are_named(held, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_points(held, "X")


@each_table
def test_columns_must_agree_with_the_schema(table):
    dated, plain = table({"t": DATES, "a": [1, 2]}), table({"t": DAYS, "a": [1, 2]})
    schema = read_points(dated, "X")[1]
    assert read_points(dated, "Q", schema)[1] is schema
    assert read_points(dated, "Q", schema._replace(names=None))[1] == schema
    for held, like, message in [
        (plain, schema, "Q holds numbers in column 't', where the model's data has dates"),
        (X, schema, "numbers in column 't'"),
        (X, schema._replace(names=None), "numbers in column 0"),
        (dated, Schema(2, None, None), "dates in column 't', where the model's data has numbers"),
        (dated, Schema(2, None, ("duration", "number")), "dates in column 't'.*has durations"),
        (table({"a": [1, 2], "t": DATES}), schema, "first differ at index 0"),
        (dated, Schema(3, None, None), "Q has 2 columns, but the model's data has 3"),
        (DATES, schema, "Q is flat"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            read_points(held, "Q", like)


def test_no_points_agree_with_any_kinds():
    like = Schema(2, ("t", "a"), ("date", "number"))
    for held in [], X[:0], np.empty((0, 2), "m8"), pd.DataFrame(columns=["t", "a"]):
        array, schema = read_points(held, "Q", like)
        assert (array.shape, schema) == ((0, 2), like)


def test_a_clean_array_is_not_copied():
    array, schema = read_points(X, "X")
    assert schema == Schema(2, None, None)
    assert array is read_points(X, "Q", schema)[0] is read_targets(X)[0] is X


@each_table
def test_targets_must_keep_their_columns(table):
    array, names = read_targets(table({"u": X[:, 0], "v": X[:, 1]}))
    assert_array_equal(array, X)
    assert names == read_targets(X, names)[1] == ("u", "v")
    for moved in "vu", "uw", "u":
        with pytest.raises(ValueError, match="column"):
            read_targets(table({label: [1.0] for label in moved}), names)


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(4),
        pd.Index(["a", 1, None, 2.5]),
        pd.Index([1, 1, 2, 3]),
        pd.date_range("2020", periods=4, tz="UTC"),
        pd.CategoricalIndex(list("abcd")),
        pd.MultiIndex.from_product([[1, 2], ["a", "b"]]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_rows_with_the_same_labels_must_be_in_one_order(index):
    table, y = pd.DataFrame(X, index), pd.Series(X[:, 0], index)
    check_aligned(X=table, y=y, y_var=None)
    check_aligned(X=X, y=y[::-1], y_var=0.1)
    check_aligned(X=table.iloc[:3], y=y.iloc[:0:-1])
    with pytest.raises(ValueError, match=r"index of y holds.*y\.loc\[X\.index\]"):
        check_aligned(X=table, y=y[::-1])
    with pytest.raises(ValueError, match="index of y_var"):
        check_aligned(X=X, y=y, y_var=y[::-1])


def test_labels_are_compared_across_holders_and_time_zones():
    y = pd.Series(X[:, 0], pd.date_range("2020", periods=4, tz="UTC"))
    labelled = xr.DataArray(X, {"row": y.index}, ["row", "column"])
    for points in labelled, y.index, y.tz_convert(TOKYO):
        check_aligned(X=points, y=y)
        with pytest.raises(ValueError, match="index"):
            check_aligned(X=points, y=y[::-1])
    for points in xr.DataArray(X), pl.DataFrame(X), pd.Index([3, 2, 1, 0]):
        check_aligned(X=points, y=pd.Series(X[:, 0]), y_var=xr.DataArray(0.1))


def test_variances_by_point_or_by_point_and_target():
    for held, expected in (2, [2] * 4), (X[:, 0], X[:, 0]), (X[:, :1], X[:, 0]):
        assert_array_equal(variances(held, "y_var", 4, 2), np.array(expected, float), strict=True)
    assert_array_equal(variances(X[:1], "y_var", 4, 2), X[[0] * 4], strict=True)
    assert_array_equal(own := variances(X, "y_var", 4, 2), X, strict=True)
    assert not np.shares_memory(own, X)
    for held, t in (X, 1), (X, 3), (X[0], 2), (X[:2], 2):
        with pytest.raises(ValueError, match="y_var must be one variance"):
            variances(held, "y_var", 4, t)
    with pytest.raises(ValueError, match=r"negative variance at index \(0, 1\)"):
        variances(-X, "y_var", 4, 2)


def test_one_row_of_a_mixed_table_is_refused_as_flat():
    table = pd.DataFrame({"x": [0.0, 1.0], "site": ["a", "b"]})
    post = gm.GP(gm.RBF(dims="x") * gm.Categorical("site"), 0.1).condition(table, [1, 2])
    with pytest.raises(ValueError, match="Q is flat"):
        post.predict(table.iloc[0])
    assert post.predict_mean([table.iloc[0]]) == post.predict_mean(table.iloc[[0]])
