"""Data as users hold it: the same result as a clean array, or an error that names the cause."""

import decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gramian as gm

X = np.arange(24.0).reshape(8, 3) % 7
Y = np.arange(8.0)
GP = gm.GP(gm.RBF([2, 3, 4]), noise=0.1)


def read_only(a):
    return np.broadcast_to(a, a.shape)


def unaligned(a):
    return np.frombuffer(b"\0" + a.tobytes(), offset=1).reshape(a.shape)


def frame(a):
    return pd.DataFrame(a) if a.ndim == 2 else pd.Series(a, index=100 - np.arange(len(a)))


FORMS = {
    "list": lambda a: a.astype(int).tolist(),
    "tuple": lambda a: tuple(a),
    "uint8": lambda a: a.astype(np.uint8),
    "float32": lambda a: a.astype(np.float32),
    "long double": lambda a: a.astype(np.longdouble),
    "big-endian": lambda a: a.astype(">f8"),
    "objects": lambda a: np.vectorize(decimal.Decimal)(a),
    "fortran": np.asfortranarray,
    "reversed view": lambda a: np.repeat(a[::-1], 2, axis=0)[::-2],
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": lambda a: np.ma.masked_invalid(a),
    "pandas": frame,
    "nullable pandas": lambda a: frame(a).astype("Int64"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_result_of_its_float64_copy(form):
    expected = GP.condition(X, Y, y_var=Y).predict(X + 1)
    found = GP.condition(form(X), form(Y), y_var=form(Y)).predict(form(X + 1))
    assert_array_equal([found.mean, found.var], [expected.mean, expected.var])
    K = X.T @ X % 5 + 20 * np.eye(3)
    assert_array_equal(gm.cholesky(form(K)).solve(form(Y[:3])), gm.cholesky(K).solve(Y[:3]))


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[0, 1], [2, np.nan]], r"X holds NaN at index \(1, 1\)"),
        ([0] * 50 + [np.inf], "X holds infinity at index 50"),
        (np.ma.masked_equal([1, -99], -99), "X has a masked entry at index 1"),
        ([np.ma.masked_equal([1, -99], -99)], r"masked entry at index \(0, 1\)"),
        ([1, np.ma.masked], "masked entry at index 1"),
        ([1, 2j], "X holds complex numbers at index 1"),
        ([1, None], "X holds a missing value at index 1"),
        (pd.array([1, None], dtype="Int64"), "at index 1"),
        (["1.5", "2"], "holds text at index 0"),
        (pd.DataFrame({"a": [1], "b": ["x"]}), r"holds text at index \(0, 1\)"),
        ([[1, 2], [3]], "rows differ in length"),
        (np.zeros((2, 2, 2)), r"shape \(n, d\)"),
        ([10**400], "too large"),
        ({1, 2}, "holds a set"),
    ],
)
def test_bad_points_are_named(points, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gm.gram(gm.RBF(), points)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GP.condition(X, Y.astype("m8[s]")), "y holds dates or durations"),
        (lambda: GP.condition(X, Y[:5]), r"X has 8 points, so y must have shape \(8,\)"),
        (lambda: GP.condition(X, Y, y_var=-Y), "y_var holds a negative variance at index 1"),
        (lambda: GP.condition(X, Y, y_var=Y[:2]), "y_var must be one variance"),
        (lambda: GP.condition(X, Y).predict(X[0]), "Q is flat"),
        (lambda: GP.condition(X, Y).predict(X[:, :2]), "Q has 2 columns"),
        (lambda: GP.condition(X, Y).condition(X, X), r"y has 3 target\(s\)"),
        (lambda: GP.predict(X[0]), "A flat array is n points on a line"),
        (lambda: GP.predict(X, component=1), "component must be at most 0"),
        (lambda: GP.log_likelihood(X, None), "y must hold"),
        (lambda: GP.sample(X, size=2.5), "size must be an integer"),
        (lambda: GP.sample(X, method="svd"), "method must be"),
        (lambda: GP.covariance(X, X, include_noise=True), "leave out Q2"),
        (lambda: gm.GP(gm.RBF(), noise=-1), "noise must be zero or positive"),
        (lambda: gm.GP(gm.RBF(), noise=Y), "y_var="),
        (lambda: gm.GP(gm.RBF(), mean="cubic"), "'constant' or 'linear'"),
        (lambda: gm.GP(gm.RBF), "call it"),
        (lambda: gm.GP(gm.RBF(), mean=lambda X: [1, 2]).condition(X, Y), r"mean\(X\) must have"),
        (lambda: gm.cholesky(X), "K must be square"),
        (lambda: gm.set_num_threads(0), "n must be at least 1"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_a_data_frame_must_keep_its_columns():
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    post = GP.condition(table, Y).condition(X[:1], Y[:1])
    assert_array_equal(post.predict_mean(table), post.predict_mean(X))
    swapped = table[["a", "c", "b"]]
    for call in post.predict, post.condition, lambda Q: gm.gram(gm.RBF(), table, Q):
        with pytest.raises(ValueError, match="first differ at index 1"):
            call(swapped)


def test_a_model_shares_no_memory_with_its_user():
    given = [X.copy(), Y.copy(), Y.copy()]
    post = GP.condition(given[0], given[1], y_var=given[2])
    before = post.condition(X[:1], [1]).predict(X), post.predict(X)
    assert_array_equal(given[1], Y)
    for array in *given, post.alpha, post.X, post.y, post.loo().mean:
        array[...] = 99
    after = post.condition(X[:1], [1]).predict(X), post.predict(X)
    assert_array_equal([(p.mean, p.var) for p in after], [(p.mean, p.var) for p in before])
