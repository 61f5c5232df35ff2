"""Arbitrary arrays into every public call: a finite answer or a clear error, and nothing else."""

import dataclasses
import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import gramian as gm
from catalogue import KERNELS

REFUSALS = (ValueError, TypeError, NotImplementedError)
# In a statement that raises, or that calls the core or one of its objects.
OUR_OWN = "raise", "core.", "compiled", "self.objective.", "self._points."
EXTREMES = [0.0, 1.0, -1.0, 5e-324, 1e-300, 1e-150, 1e150, -1e160, 1e300, 1.7e308, -1.7e308]
SOLVERS = [None, gm.Dense(), gm.Vecchia(4), gm.Inducing(4)]
LINE_KERNELS = [gm.Matern(nu=1.5), 2 * gm.SHO() + gm.Matern(nu=0.5), gm.RBF(), gm.Linear() ** 2]


@st.composite
def arrays(draw, shape):
    """Mostly of the right shape and a numeric type, and with any strides."""
    if draw(st.integers(0, 11)) == 0:
        shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    kind = draw(st.integers(0, 11))
    if kind == 0:
        array = draw(hnp.arrays(hnp.scalar_dtypes() | hnp.unicode_string_dtypes(max_len=2), shape))
    elif kind == 1:
        array = draw(hnp.arrays(float, shape))
    elif kind < 5:
        array = draw(
            hnp.arrays(float, shape, elements=st.sampled_from(EXTREMES) | st.floats(-9, 9))
        )
    else:
        array = np.random.default_rng(draw(st.integers(0, 99))).uniform(0, 9, shape)
        array = np.asarray(array, draw(st.sampled_from(["f8", ">f8", "f4", "f2", "i8", "u1"])))
    layouts = [np.asarray, np.asfortranarray, lambda a: np.flip(np.flip(a).copy())]
    return np.asarray(draw(st.sampled_from(layouts if array.ndim else layouts[:1]))(array))


def numbers(result):
    if dataclasses.is_dataclass(result):
        result = [getattr(result, field.name) for field in dataclasses.fields(result)]
    if isinstance(result, list | tuple):
        return np.concatenate([numbers(item) for item in result])
    return np.ravel(result).astype(float)


def attempt(call, *arguments):
    """The numbers in the result, or None after a refusal that gramian itself worded."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return numbers(call(*arguments))
    except REFUSALS as error:
        refusal = pytest.ExceptionInfo.from_exception(error)
    last = refusal.traceback[-1]
    assert "gramian" in last.path.parts, refusal.getrepr()
    assert any(word in str(last.statement) for word in OUR_OWN), refusal.getrepr()
    assert "incompatible function arguments" not in str(refusal.value)
    return None


def cleaned(array):
    return np.array(array, float if array.dtype.kind in "fiub" else None, order="C")


def check(call, *arguments, exact=True):
    originals = [argument.tobytes() for argument in arguments]
    found = attempt(call, *arguments)
    assert [argument.tobytes() for argument in arguments] == originals
    if found is not None:
        assert not np.isnan(found).any()
        if exact:
            assert_array_equal(found, attempt(call, *map(cleaned, arguments)))


MATRIX_CALLS = {
    "cholesky": lambda K: (f := gm.cholesky(K), f.logdet, f.solve(K), f.solve_lower(K)),
    "sqrt_psd": gm.sqrt_psd,
    "spectrum": lambda K: ((s := gm.spectrum(K)).eigenvalues, s.rank, s.condition, len(str(s))),
}


@pytest.mark.parametrize("call", MATRIX_CALLS.values(), ids=MATRIX_CALLS)
@settings(max_examples=150, phases=[Phase.generate])
@given(st.data())
def test_matrix_calls(call, data):
    n = data.draw(st.sampled_from([0, 1, 2, 5, 9, 26]))
    K = data.draw(arrays((n, n)))
    if K.shape == (n, n) and K.dtype.kind == "f" and data.draw(st.integers(0, 5)):
        with np.errstate(all="ignore"):
            K = data.draw(
                st.sampled_from([np.maximum(K, K.T), K @ K.T, np.diag(np.abs(K.diagonal()))])
            )
    check(call, K, exact=K.dtype.itemsize == 8)


def posterior(method):
    return lambda gp, X, y, v, Q: method(gp.condition(X, y, y_var=v), Q)


MODEL_CALLS = {
    "gram": lambda gp, X, y, v, Q: (gm.gram(gp.kernel, X), gm.gram(gp.kernel, X, Q)),
    "select_points": lambda gp, X, y, v, Q: gm.select_points(gp.kernel, X),
    "prior": lambda gp, X, y, v, Q: (
        gp.predict(X, y_var=v),
        gp.covariance(X, Q),
        gp.sample(X, 2, 0),
    ),
    "likelihood": lambda gp, X, y, v, Q: gp.log_likelihood(X, y, y_var=v),
    "gradient": lambda gp, X, y, v, Q: gp.log_likelihood_and_gradient(X, y),
    "theta": lambda gp, X, y, v, Q: gp.with_theta(y).predict(Q),
    "fit": lambda gp, X, y, v, Q: gp.fit(X, y).predict(Q),
    "default fit": lambda gp, X, y, v, Q: gm.fit(X, y, y_var=v).predict(Q),
    "update": lambda gp, X, y, v, Q: gp.condition(X, y).condition(Q).condition(X, y).predict(Q),
    "new likelihood": lambda gp, X, y, v, Q: gp.condition(X, y).log_likelihood(X, y),
    "attributes": posterior(lambda post, Q: (post.alpha, post.log_evidence, post.trend or 0)),
    "predict": posterior(lambda post, Q: (post.predict(Q), post.predict_mean(Q, component=0))),
    "covariance": posterior(lambda post, Q: post.covariance(Q, include_noise=True)),
    "sample": posterior(lambda post, Q: [post.sample(Q, 2, 0, m) for m in ("auto", "sqrt")]),
    "sample_functions": posterior(
        lambda post, Q: ((f := post.sample_functions(2, 0))(Q), f.gradient(Q))
    ),
    "explain": posterior(gm.Posterior.explain),
    "loo": posterior(lambda post, Q: post.loo()),
    "predict_gradient": posterior(gm.Posterior.predict_gradient),
}


@pytest.mark.parametrize("call", MODEL_CALLS.values(), ids=MODEL_CALLS)
@settings(max_examples=60, phases=[Phase.generate])
@given(st.data())
def test_model_calls(call, data):
    draw = data.draw
    n, m, d = draw(st.integers(0, 10)), draw(st.integers(0, 5)), draw(st.sampled_from([1, 3]))
    gp = gm.GP(
        draw(st.sampled_from(LINE_KERNELS if d == 1 else list(KERNELS.values()))),
        draw(st.sampled_from([None, 0.1, 1e-300])),
        draw(st.sampled_from([None, 2.0, "constant", "linear"])),
        draw(st.sampled_from(SOLVERS)),
    )
    X, Q = draw(arrays((n, d))), draw(arrays((m, d)))
    y, v = (
        draw(arrays(draw(st.sampled_from([(n,), (n, 2)])))),
        draw(st.just(np.zeros(())) | arrays((n,))),
    )
    check(lambda *given: call(gp, *given), X, y, v, Q)
