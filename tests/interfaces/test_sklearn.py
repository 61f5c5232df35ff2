"""The estimator against scikit-learn's own."""

import pickle
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor as Theirs
from sklearn.gaussian_process import kernels as k
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.gaussian_process.kernels import ConstantKernel as C

import gramian as gm
from gramian.sklearn import GaussianProcessRegressor as Ours

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(5)
X, Q = RNG.uniform(-1, 1, (37, 3)), RNG.uniform(-1, 1, (9, 3))
Y = np.sin(2 * X[:, :2]) * [1, 30] + X[:, 2:] + 0.1 * RNG.standard_normal((37, 2))
y = Y[:, 0]


class Warped(RBF):
    def __call__(self, X, Y=None, eval_gradient=False):
        return super().__call__(np.sinh(X), None if Y is None else np.sinh(Y), eval_gradient)


class Letters(k.GenericKernelMixin, RBF):
    """On words: an RBF kernel of how often each vowel occurs."""

    def __call__(self, X, Y=None, eval_gradient=False):
        def counts(words):
            return np.array([[word.count(vowel) for vowel in "aeiou"] for word in words])

        return super().__call__(counts(X), None if Y is None else counts(Y), eval_gradient)


# Each with the number of columns that it is tried on.
TRANSLATED = [
    (C(2.0) * RBF([0.5, 1, 2]) + WhiteKernel(0.1), 3),
    (WhiteKernel(0.2, "fixed") + RBF([0.7]) * C(3, "fixed") + WhiteKernel(0.1), 3),
    (k.Matern([1, 2, 3], "fixed", nu=0.5) + k.Matern(0.7, nu=2.5) * k.Matern(2, nu=np.inf), 3),
    (k.RationalQuadratic(0.7, 2.5) + k.RationalQuadratic(2, 0.3, alpha_bounds="fixed"), 3),
    (k.ExpSineSquared(0.8, 1.7) * RBF(2.0) + 0.3, 1),
    (0.5 * k.DotProduct(0.7) ** 3 + k.DotProduct(0, "fixed"), 3),
    (C(2.0) * (RBF(0.6) + C(0.5) * WhiteKernel(0.3)) * k.Matern(1.5), 3),
    (RBF(0.5) * WhiteKernel(0.4), 3),
    (C(2.0) * k.Matern(0.8, "fixed", nu=0.9), 3),  # their slope by this length is inexact
    (C(0.0, "fixed") * RBF() + RBF(2.0), 3),
]
CALLED = [
    (C(2.0) * Warped([0.5, 1, 2]) + WhiteKernel(0.1), 3),
    (k.ExpSineSquared(1.5, 30.0) + WhiteKernel(0.1), 3),
    (RBF(0.8) ** 0.5, 3),
    ((RBF(0.8) + WhiteKernel(0.2)) ** 2, 3),
    (k.DotProduct() * WhiteKernel(0.3) + RBF(), 3),
    (k.PairwiseKernel(0.5, "fixed", metric="laplacian") * C(2.0), 3),
    ((Warped(0.7, "fixed") + 0.5) * (k.Matern([1, 2, 3]) + WhiteKernel(0.1)) + Warped() ** 2, 3),
    (C(3.0) ** 0.5 + WhiteKernel(0.2) ** 2, 3),
    (C(3.0) ** 0.5 + WhiteKernel(0.2), 3),
]


def assert_agree(ours, theirs, Q, theta):
    def close(a, b):
        assert np.shape(a) == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-9 * np.abs(b).max(initial=1e-3))

    for name in "L_", "alpha_", "y_train_", "log_marginal_likelihood_value_":
        close(getattr(ours, name), getattr(theirs, name))
    for call in (
        lambda model: [model.predict(Q), model.predict(Q[:1])],
        lambda model: model.predict(Q, return_std=True) + model.predict(Q[:1], return_std=True),
        lambda model: model.predict(Q, return_cov=True),
        lambda model: model.log_marginal_likelihood(theta, eval_gradient=True),
    ):
        for a, b in zip(call(ours), call(theirs), strict=True):
            close(a, b)


def both(X, y, *arguments, **options):
    return [kind(*arguments, **options).fit(X, y) for kind in (Ours, Theirs)]


@pytest.mark.parametrize(("kernel", "d"), TRANSLATED + CALLED, ids=str)
@pytest.mark.parametrize("targets", [y, Y, Y[:, :1]], ids=["flat", "two", "one"])
def test_equal_hyperparameters_give_equal_results(kernel, d, targets):
    options = {"alpha": 0.01 + y**2 / 50, "normalize_y": targets.ndim > 1, "optimizer": None}
    ours, theirs = both(X[:, :d], targets, kernel, **options)
    queries = np.vstack([Q, X[:2]])[:, :d]  # white noise is not shared even at a training point
    assert_agree(ours, theirs, queries, kernel.theta + 0.2)
    assert ours.kernel_ == kernel
    assert ours.jitter_ == 0


@pytest.mark.parametrize(("kernel", "d"), TRANSLATED, ids=str)
def test_known_kernels_are_never_called(kernel, d):
    with mock.patch.object(type(kernel), "__call__", side_effect=AssertionError):
        model = Ours(kernel, alpha=0.01).fit(X[:, :d], y)
        assert model.sample_y(Q[:, :d], 2).shape == (9, 2)


SIZES = st.floats(0.3, 2.0)
BOUNDS = st.sampled_from(["fixed", (1e-3, 1e3)])
LEAVES = st.sampled_from([C, WhiteKernel, RBF, k.Matern, k.DotProduct, Warped])
TREES = st.recursive(
    st.builds(lambda kind, *given: kind(*given), LEAVES, SIZES, BOUNDS)
    | st.builds(k.RationalQuadratic, SIZES, SIZES, BOUNDS, BOUNDS)
    | st.builds(k.ExpSineSquared, SIZES, SIZES, BOUNDS, BOUNDS),
    lambda inner: (
        st.builds(k.Sum, inner, inner)
        | st.builds(k.Product, inner, inner)
        | st.builds(k.Exponentiation, inner, st.sampled_from([1, 2.0]))
    ),
    max_leaves=5,
)


@given(TREES)
def test_any_tree_of_kernels_agrees(kernel):
    alpha = 0.01 * kernel.diag(X[:, :1]).max()
    ours, theirs = both(X[:12, :1], y[:12], kernel, alpha=alpha, optimizer=None)
    assert_agree(ours, theirs, Q[:, :1], kernel.theta - 0.1)


def test_inputs_need_not_be_numbers():
    words = ["gram", "matrix", "eigenvalue", "root", "pivot", "queue", "banana"]
    values = [len(word) for word in words]
    ours, theirs = both(words, values, C() * Letters() + WhiteKernel(), optimizer=None)
    assert_agree(ours, theirs, ["jitter", "gram"], np.array([0.3, 0.2, -1.0]))


@pytest.mark.parametrize(("kernel", "d"), [TRANSLATED[0], TRANSLATED[6], CALLED[0], (None, 3)])
@pytest.mark.parametrize(("restarts", "targets"), [(0, y), (2, Y)])
def test_fits_reach_their_likelihood(kernel, d, restarts, targets):
    options = {"n_restarts_optimizer": restarts, "random_state": 0, "normalize_y": True}
    ours, theirs = both(X[:, :d], targets, kernel, **options)
    reached = theirs.log_marginal_likelihood(ours.kernel_.theta)
    assert reached > theirs.log_marginal_likelihood_value_ - 0.01
    assert ours.log_marginal_likelihood_value_ == pytest.approx(reached, rel=1e-8)
    np.testing.assert_array_equal(ours.kernel_.bounds, theirs.kernel_.bounds)


def test_a_search_that_stalls_on_a_slope_goes_on():
    def cliff(theta):
        return ((theta[0] - 3) ** 2, 2 * (theta - 3)) if theta[0] < 5 else (np.inf, np.zeros(1))

    start, bounds = np.zeros(1), np.array([[-10.0, 10.0]])
    assert Theirs()._constrained_optimization(cliff, start, bounds)[0] < 1
    found, _ = Ours().fit(X, y)._constrained_optimization(cliff, start, bounds)
    assert found == pytest.approx([3])


def test_the_default_alpha_is_kept_while_float64_resolves_it():
    x = np.linspace(0, 1, 30)[:, None]
    ours, theirs = both(x, x[:, 0] ** 2, C(3e3) * RBF(3.0), optimizer=None)
    assert ours.jitter_ == 0
    expected = theirs.log_marginal_likelihood_value_
    assert ours.log_marginal_likelihood_value_ == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("kind", [RBF, Warped])
@pytest.mark.parametrize(("amplitude", "alpha"), [(1.0, 0.0), (1e8, 1e-10)])
def test_the_founding_example_is_solved_where_they_refuse(kind, amplitude, alpha):
    x = np.linspace(-2, 2, 201)[:, None]
    between, options = x[1:] - 0.01, {"alpha": alpha, "optimizer": None}
    kernel = amplitude * kind(0.5**0.5)
    with pytest.raises(np.linalg.LinAlgError):
        Theirs(kernel, **options).fit(x, np.cos(x))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = Ours(kernel, **options).fit(x, np.cos(x))
        mean, std = model.predict(between, return_std=True)
        draws = model.sample_y(between, 3)
    assert model.jitter_ == 1e-12
    np.testing.assert_allclose(mean, np.cos(between[:, 0]), atol=1e-5)
    assert max(std.max(), np.abs(draws.T - mean).max()) < 2e-5 * amplitude**0.5
    np.testing.assert_allclose(model.L_ @ model.L_.T, kernel(x), atol=2e-12 * amplitude)


def test_what_jitter_cannot_mend_is_reported():
    with pytest.warns(gm.JitterWarning, match="cannot resolve alpha=1e-06"):
        Ours(1e12 * RBF(100.0), alpha=1e-6, optimizer=None).fit(X, y)
    model = Ours(k.ExpSineSquared(), optimizer=None)
    with pytest.raises(gm.NotPositiveDefiniteError, match="is not returning a positive definite"):
        model.fit(X, y)
    model = Ours(k.ExpSineSquared(1.0, 1e3), alpha=0.01, optimizer=None).fit(X, y)
    value, gradient = model.log_marginal_likelihood([0, 0], eval_gradient=True)
    assert (value, gradient.tolist()) == (-np.inf, [0, 0])
    x = np.linspace(0, 1, 37)[:, None]
    with pytest.warns(gm.JitterWarning, match="far too rough"):
        Ours(RBF(0.3), alpha=0, optimizer=None).fit(x, y)


@pytest.mark.parametrize("kernel", [k.ExpSineSquared(), gm.Custom(k.ExpSineSquared())])
def test_an_indefinite_kernel_gives_no_variance(kernel):
    # The origin is a whole period from both points, which are not so from each other.
    model, origin = Ours(kernel, optimizer=None).fit(np.eye(2), [0, 1]), [[0.0, 0.0]]
    for options in {"return_std": True}, {"return_cov": True}:
        with pytest.raises(gm.NotPositiveDefiniteError, match=r"query 1 is -0\.73"):
            model.predict([[1.0, 0.0], *origin], **options)
    with pytest.raises(gm.NotPositiveDefiniteError):
        model.sample_y(origin)


def test_a_slightly_indefinite_kernel_gives_no_draws():
    kernel = RBF(3.0) + 1e-4 * k.ExpSineSquared()
    with pytest.raises(gm.NotPositiveDefiniteError):
        Ours(kernel).sample_y(np.random.default_rng(0).random((200, 2)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rounding_in_a_called_kernel_is_no_error(dtype):
    points = X.astype(dtype)
    model = Ours(k.PairwiseKernel(3.0, metric="rbf"), alpha=0, optimizer=None).fit(points, y)
    assert model.predict(points, return_std=True)[1].max() < 10 * np.finfo(dtype).eps ** 0.5
    np.testing.assert_allclose(model.sample_y(points)[:, 0], y, atol=0.01)


def test_a_wrong_diag_gives_way_to_the_kernel():
    class Halved(RBF):
        def diag(self, X):
            return np.full(len(X), 0.5)

    with pytest.warns(UserWarning, match="not the diagonal"):
        found = Ours(Halved(), optimizer=None).fit(X, y).predict(Q, return_std=True)
    np.testing.assert_allclose(
        found, Theirs(RBF(), optimizer=None).fit(X, y).predict(Q, True), 1e-6
    )


@pytest.mark.parametrize("kernel", [None, TRANSLATED[0][0], CALLED[0][0]])
@pytest.mark.parametrize("n_targets", [None, 2])
@pytest.mark.parametrize("m", [1, 4])
def test_before_a_fit_it_predicts_the_prior(kernel, n_targets, m):
    for options in {"return_std": True}, {"return_cov": True}:
        results = [
            kind(kernel, n_targets=n_targets).predict(Q[:m], **options) for kind in (Ours, Theirs)
        ]
        for ours, theirs in zip(*results, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-12)
            assert ours.shape == theirs.shape


@pytest.mark.parametrize("kernel", [TRANSLATED[0][0], CALLED[0][0]])
def test_draws_have_their_distribution(kernel):
    ours, theirs = both(X, Y, kernel, normalize_y=True, optimizer=None)
    draws = ours.sample_y(Q, 20_000, random_state=1)
    mean, cov = theirs.predict(Q, return_cov=True)
    for target in range(2):
        root = np.linalg.cholesky(cov[..., target])
        white = np.linalg.solve(root, draws[:, target] - mean[:, [target]])
        np.testing.assert_allclose(white @ white.T / 20_000, np.eye(9), atol=0.04)
    np.testing.assert_array_equal(ours.sample_y(Q), ours.sample_y(Q))


def test_edits_to_fitted_attributes_act_as_they_do_there():
    ours, theirs = both(X, y, C() * RBF() + RBF(3.0) + WhiteKernel(0.1), optimizer=None)
    for model in ours, theirs:
        model.predict(Q)
        model.kernel_.k2.noise_level = 0.5
        model.kernel_.k1 = model.kernel_.k1.k1
    ours.L_ = theirs.L_
    assert_agree(ours, theirs, Q, ours.kernel_.theta)


def test_optimisers_and_subclasses_have_their_hooks():
    def stay(objective, theta, bounds):
        assert objective(theta, eval_gradient=False) == objective(theta)[0]
        objective(theta + 1)
        return theta, objective(theta - 1)[0]

    class Pulled(Ours):
        def log_marginal_likelihood(self, theta, eval_gradient, clone_kernel):
            value, gradient = super().log_marginal_likelihood(theta, True, clone_kernel)
            return value - 1e6 * (theta - 1) @ (theta - 1), gradient - 2e6 * (theta - 1)

    kernel = RBF() + WhiteKernel()
    ours, theirs = Ours(kernel, optimizer=stay).fit(X, y), Theirs(kernel, optimizer=None).fit(X, y)
    assert_agree(ours, theirs, Q, kernel.theta)
    np.testing.assert_allclose(Pulled(kernel).fit(X, y).kernel_.theta, 1, atol=1e-3)
    with pytest.warns(ConvergenceWarning, match="upper bound"):
        Ours(RBF(0.1, (0.01, 0.2)), alpha=0.1).fit(X, y)


def test_gramian_kernels_are_fitted_and_given_back():
    own = gm.Fixed(2.0) * gm.Matern([1.0, 1.0, gm.Param(1.0, (0.5, 1.5))], nu=2.5)
    twin = C(2.0, "fixed") * k.Matern([1, 1, 1], [(1e-5, 1e5), (1e-5, 1e5), (0.5, 1.5)], nu=2.5)
    ours, theirs = Ours(own, alpha=0.01).fit(X, y), Theirs(twin, alpha=0.01).fit(X, y)
    np.testing.assert_allclose(gm.GP(ours.kernel_).theta, theirs.kernel_.theta, atol=1e-6)
    assert_agree(pickle.loads(pickle.dumps(ours)), theirs, Q, twin.theta)
    np.testing.assert_allclose(Ours(own).predict(Q, return_cov=True)[1], twin(Q))

    prior = scipy.stats.lognorm(0.001, scale=0.3)
    pulled = Ours(gm.RBF(gm.Param(1.0, prior=prior)), alpha=0.01).fit(X, y)
    assert pulled.kernel_.length_scale == pytest.approx(0.3, rel=1e-3)


@pytest.mark.parametrize("own", [gm.Linear(), gm.Custom(lambda A, B: A @ B.T)])
def test_a_gramian_kernel_may_have_no_parameters(own):
    ours = Ours(own, alpha=0.01).fit(X, y)
    theirs = Theirs(k.DotProduct(0.0, "fixed"), alpha=0.01).fit(X, y)
    np.testing.assert_allclose(ours.predict(Q, True), theirs.predict(Q, True), atol=1e-9)
    value, gradient = ours.log_marginal_likelihood([], True)
    assert value == pytest.approx(theirs.log_marginal_likelihood_value_)
    assert gradient.shape == (0,)


def test_every_form_of_input_gives_the_same_result():
    whole, values = np.rint(5 * X), np.rint(5 * y)
    model = Ours(RBF(3.0) + WhiteKernel(), normalize_y=True)
    expected = model.fit(whole, values).predict(whole, return_std=True)
    for form in np.int32, np.float32, np.asfortranarray, np.ndarray.tolist, pd.DataFrame:
        found = model.fit(form(whole), form(values)).predict(form(whole), return_std=True)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("targets", [y, Y, np.c_[y, 0 * y]], ids=["flat", "two", "constant"])
@pytest.mark.parametrize("weights", [None, y**2])
def test_the_score_is_theirs(targets, weights):
    ours, theirs = both(X, targets, RBF() + WhiteKernel(), optimizer=None)
    assert ours.score(X, targets, weights) == pytest.approx(theirs.score(X, targets, weights))


def test_column_names_are_kept_and_checked_as_they_are_there():
    frame = pd.DataFrame(X, columns=list("abc"))
    ours, theirs = both(frame, pd.Series(y), RBF() + WhiteKernel(), optimizer=None)
    np.testing.assert_array_equal(ours.feature_names_in_, theirs.feature_names_in_, strict=True)
    assert_agree(ours, theirs, frame[:4], np.zeros(2))
    with pytest.raises(ValueError, match="same order"):
        ours.predict(frame[list("bac")])
    assert not hasattr(ours.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        ours.predict(frame)


def test_a_called_kernel_on_many_queries():
    ours, theirs = both(X, Y, CALLED[0][0], optimizer=None)
    many = np.tile(Q, (900, 1))
    np.testing.assert_allclose(*(model.predict(many, return_std=True) for model in (ours, theirs)))


def test_white_noise_within_a_called_kernel_on_many_points():
    points = np.random.default_rng(0).random((1100, 3))
    kernel = (RBF(0.8) + WhiteKernel(0.2)) ** 2
    ours, theirs = both(points, points[:, 0], kernel, optimizer=None)
    np.testing.assert_allclose(*(model.predict(points[:9], True) for model in (ours, theirs)))


def test_a_called_kernel_may_take_any_objects_and_raise_its_own_errors():
    class OfRecords(k.GenericKernelMixin, RBF):
        def __call__(self, X, Y=None, eval_gradient=False):
            if self.length_scale > 50:
                raise ValueError("mine")
            X, Y = (None if rows is None else [[row["x"]] for row in rows] for rows in (X, Y))
            return super().__call__(np.array(X), Y and np.array(Y), eval_gradient)

    records = [{"x": x} for x in X[:, 0]]
    ours, theirs = both(records, y, 2 * OfRecords() + WhiteKernel(), optimizer=None)
    assert_agree(ours, theirs, records[:3], np.zeros(3))
    with pytest.raises(ValueError, match=r"^mine$"):
        ours.log_marginal_likelihood([0, 5, 0])


def test_a_custom_kernel_is_fitted_and_its_parameters_are_set():
    def bell(A, B, length):
        return RBF(length)(A, B)

    model = Ours(1.0 * gm.Custom(bell, length=gm.Param(9.0, bounds=(0, None))), alpha=0.01)
    model.set_params(kernel__k2__length=1.0)
    assert model.get_params()["kernel__k2__length"] == gm.Param(1.0, bounds=(0, None))
    theirs = Theirs(1.0 * RBF(), alpha=0.01).fit(X, y)
    np.testing.assert_allclose(
        gm.GP(model.fit(X, y).kernel_).theta, theirs.kernel_.theta, atol=1e-4
    )


def test_normalising_keeps_constants_and_ignores_units():
    kernel, targets = RBF() + WhiteKernel(0.1), np.c_[y, np.full(37, 0.1)]
    ours, theirs = both(X, targets, kernel, normalize_y=True, optimizer=None)
    assert_agree(ours, theirs, Q, kernel.theta)
    expected = ours.fit(X, Y).predict(Q, return_std=True)
    found = ours.fit(X, 1e-100 * Y).predict(Q, return_std=True)
    np.testing.assert_allclose(found, 1e-100 * np.array(expected), rtol=1e-9)
    with pytest.raises(ValueError, match="overflows"):
        ours.fit(X, 1e200 * y)


def test_a_bound_is_reported_in_their_words():
    kernel, texts = (
        C(1.0, "fixed") * RBF([0.1] * 3, (0.01, 0.2)) ** 2 + Warped(0.1, (0.1, 0.11)),
        [],
    )
    for kind in Ours, Theirs:
        with pytest.warns(ConvergenceWarning) as caught:
            kind(kernel, alpha=0.1).fit(X, y)
        texts.append([str(each.message) for each in caught])
    assert texts[0] == texts[1]


def test_bounds_may_leave_no_room():
    with pytest.warns(ConvergenceWarning, match="length_scale is close to the specified lower"):
        model = Ours(RBF(1.0, (2.0, 2.0)), alpha=0.1).fit(X, y)
    assert model.kernel_.length_scale == pytest.approx(2)


def test_bad_input_is_refused():
    model = Ours(optimizer=None).fit(X, y)
    masked = np.ma.masked_greater(Q, 0.5)
    for bad, message in (Q * np.nan, "NaN"), (Q[:, :2], "2 features"), (masked, "masked"):
        with pytest.raises(ValueError, match=message):
            model.predict(bad)
    for form in np.asarray, pd.DataFrame:
        with pytest.raises(TypeError, match="dates"):
            Ours().fit(form(np.arange(37).astype("M8[D]")[:, None]), y)
    with pytest.raises(ValueError, match="negative variance at index 1"):
        Ours(alpha=np.r_[1, -np.ones(36)]).fit(X, y)
    within = type("OwnSum", (k.Sum,), {})(RBF() * gm.RBF(), RBF())
    for mixed in WhiteKernel() + gm.RBF(), k.Sum(RBF(), gm.RBF()), within:
        with pytest.raises(TypeError, match="mixes"):
            Ours(mixed).fit(X, y)
    with pytest.raises(ValueError, match="theta has"):
        model.log_marginal_likelihood([0.0])
    with pytest.raises(ValueError, match="Anisotropic kernel"):
        Ours(RBF([1, 2])).fit(X, y)
    with pytest.raises(MemoryError, match="Vecchia"), mock.patch("gramian._memory.available", int):
        Ours(k.Matern()).fit(np.random.default_rng(0).random((10**5, 2)), np.zeros(10**5))
    model.fit(pd.DataFrame(X, columns=list("abc")), y)
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(Q)
