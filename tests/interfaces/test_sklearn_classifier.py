"""The classifier against scikit-learn's own, and against mpmath where that one is inexact."""

import pickle
from unittest import mock

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessClassifier as Theirs
from sklearn.gaussian_process import kernels as k
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.gaussian_process.kernels import ConstantKernel as C
from test_sklearn import CALLED, TRANSLATED, Letters, Q, Warped, X, y

import gramian as gm
from gramian.sklearn import GaussianProcessClassifier as Ours

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TWO = np.where(y + np.cos(90 * X[:, 1]) > 0, "yes", "no")
FOUR = np.array([7, -1, 3, 0])[np.digitize(y, [-0.7, 0, 0.7])]


def both(X, y, *arguments, **options):
    return [kind(*arguments, **options).fit(X, y) for kind in (Ours, Theirs)]


def close(a, b):
    assert np.shape(a) == np.shape(b)
    np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-9)


def assert_agree(ours, theirs, Q, theta):
    for name in "pi_", "W_sr_", "L_", "f_cached", "y_train_", "log_marginal_likelihood_value_":
        close(getattr(ours.base_estimator_, name), getattr(theirs.base_estimator_, name))
    np.testing.assert_array_equal(ours.predict(Q), theirs.predict(Q))
    for call in (
        lambda model: [model.predict_proba(Q), model.predict_proba(Q[:1])],
        lambda model: model.base_estimator_.log_marginal_likelihood(theta, eval_gradient=True),
        lambda model: [model.log_marginal_likelihood(theta), model.log_marginal_likelihood()],
    ):
        for a, b in zip(call(ours), call(theirs), strict=True):
            close(a, b)
    if hasattr(theirs, "latent_mean_and_variance"):
        close(ours.latent_mean_and_variance(Q), theirs.latent_mean_and_variance(Q))


@pytest.mark.parametrize(("kernel", "d"), TRANSLATED + CALLED, ids=str)
def test_equal_hyperparameters_give_equal_results(kernel, d):
    ours, theirs = both(X[:, :d], TWO, kernel, optimizer=None)
    assert_agree(ours, theirs, np.vstack([Q, X[:2]])[:, :d], kernel.theta + 0.2)
    assert ours.kernel_ == kernel
    assert vars(theirs).keys() <= vars(ours).keys()
    assert vars(theirs.base_estimator_).keys() <= vars(ours.base_estimator_).keys()


def test_a_gradient_over_several_blocks_of_the_inverse():
    rng = np.random.default_rng(0)
    points, kernel = rng.standard_normal((331, 2)), 9.0 * k.Matern([1, 2]) + WhiteKernel(0.1)
    labels = points[:, 0] + rng.logistic(size=331) > 0
    assert_agree(*both(points, labels, kernel, optimizer=None), Q[:, :2], kernel.theta + 0.3)


def test_inputs_need_not_be_numbers():
    words = ["gram", "matrix", "eigenvalue", "root", "pivot", "queue", "banana"]
    ours, theirs = both(words, [len(w) > 5 for w in words], C() * Letters(), optimizer=None)
    assert_agree(ours, theirs, ["jitter", "gram"], np.array([0.3, 0.2]))


@pytest.mark.parametrize("kernel", [None, C() * RBF([1, 1, 1]), C() * Warped() + WhiteKernel()])
def test_fits_reach_their_likelihood(kernel):
    ours, theirs = both(X, TWO, kernel)
    reached = theirs.log_marginal_likelihood(ours.kernel_.theta)
    assert reached > theirs.log_marginal_likelihood_value_ - 1e-4
    close(ours.log_marginal_likelihood_value_, reached)
    close(ours.predict_proba(Q), Theirs(ours.kernel_, optimizer=None).fit(X, TWO).predict_proba(Q))


def test_restarts_leave_a_plateau():
    kernel = C(1.0, (0.1, 100)) * RBF(1e-3, (1e-3, 10))
    stuck, restarted = (Ours(kernel, n_restarts_optimizer=r, random_state=0) for r in (0, 4))
    gain = (
        restarted.fit(X, y > 0).log_marginal_likelihood()
        - stuck.fit(X, y > 0).log_marginal_likelihood()
    )
    assert gain > 5


@pytest.mark.parametrize("mode", ["one_vs_rest", "one_vs_one"])
def test_several_classes(mode):
    ours, theirs = both(X, FOUR, 4.0 * RBF(), optimizer=None, multi_class=mode)
    assert type(ours.base_estimator_) is type(theirs.base_estimator_)
    assert ours.kernel_ == theirs.kernel_
    np.testing.assert_array_equal(ours.classes_, theirs.classes_)
    np.testing.assert_array_equal(ours.predict(Q), theirs.predict(Q))
    assert ours.score(X, FOUR, y**2) == theirs.score(X, FOUR, y**2)
    for theta in None, [0.1, 0.2]:
        close(ours.log_marginal_likelihood(theta), theirs.log_marginal_likelihood(theta))
    each = theirs.base_estimator_.estimators_
    thetas = np.linspace(-1, 1, 2 * len(each)).reshape(-1, 2)
    expected = np.mean([e.log_marginal_likelihood(t) for e, t in zip(each, thetas, strict=True)])
    close(ours.log_marginal_likelihood(thetas.ravel(), clone_kernel=False), expected)
    close(ours.kernel_.theta, thetas.ravel())
    with pytest.raises(ValueError, match="theta has 3 entries"):
        ours.log_marginal_likelihood([0, 0, 0])
    with pytest.raises(NotImplementedError, match="two classes"):
        ours.log_marginal_likelihood([0, 0], eval_gradient=True)


def test_probabilities_of_several_classes():
    ours, theirs = both(X, FOUR, C(4.0, "fixed") * RBF())
    np.testing.assert_allclose(ours.predict_proba(Q), theirs.predict_proba(Q), atol=1e-6)
    with pytest.raises(ValueError, match="one_vs_rest"):
        Ours(multi_class="one_vs_one").fit(X, FOUR).predict_proba(Q)


def test_gramian_kernels_are_fitted_and_given_back():
    frame, queries = (pd.DataFrame(each, columns=list("abc")) for each in (X, Q))
    own, twin = 2.0 * gm.Matern([1, 1], nu=2.5, dims=["c", "a"]), 2.0 * k.Matern([1, 1], nu=2.5)
    ours, theirs = Ours(own).fit(frame, TWO), Theirs(twin).fit(X[:, [2, 0]], TWO)
    np.testing.assert_allclose(gm.GP(ours.kernel_).theta, theirs.kernel_.theta, atol=1e-5)
    ours = pickle.loads(pickle.dumps(Ours(own, optimizer=None).fit(frame, FOUR)))
    theirs = Theirs(twin, optimizer=None).fit(X[:, [2, 0]], FOUR)
    close(ours.predict_proba(queries), theirs.predict_proba(Q[:, [2, 0]]))
    close(*(model.log_marginal_likelihood([0.1, 0.2, 0.3]) for model in (ours, theirs)))
    assert ours.kernel_ == [own] * 4
    assert ours.set_params(kernel__k2__nu=0.5).kernel.parts[1].nu == 0.5


def exact_evidence(K, labels, f):
    """Newton's method in 60 digits, from near the mode."""
    with mpmath.workdps(60):
        K, f, eye = mpmath.matrix(K), mpmath.matrix(f), mpmath.eye(len(f))
        for _ in range(4):
            p = f.apply(mpmath.sigmoid)
            W, score = mpmath.diag([v * (1 - v) for v in p]), mpmath.matrix(1.0 * labels) - p
            f += mpmath.lu_solve(eye + K * W, K * score - f)
        fit = sum(mpmath.log(v if label else 1 - v) for v, label in zip(p, labels, strict=True))
        return float(fit - (score.T * f)[0] / 2 - mpmath.log(mpmath.det(eye + K * W)) / 2)


@pytest.mark.parametrize("kernel", [1e5 * RBF(), 1e12 * RBF(0.3), 1e5 * k.DotProduct()], ids=str)
def test_separable_classes_under_a_large_amplitude(kernel):
    points, labels = X[:12], X[:12, 0] > 0
    model = Ours(kernel, optimizer=None).fit(points, labels)
    expected = exact_evidence(kernel(points), labels, model.base_estimator_.f_cached)
    close(model.log_marginal_likelihood_value_, expected)
    np.testing.assert_array_equal(model.predict(points), labels)


def test_a_label_far_on_the_wrong_side():
    x = np.r_[np.linspace(-1, 1, 400), 12.0][:, None]
    labels, kernel = (x[:, 0] > 0) & (x[:, 0] < 2), 100.0 * k.DotProduct()
    ours, theirs = both(x, labels, kernel, optimizer=None)
    assert ours.base_estimator_.f_cached[-1] > 30
    np.testing.assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-7)
    found, expected = (m.log_marginal_likelihood(kernel.theta, True) for m in (ours, theirs))
    np.testing.assert_allclose(np.hstack(found), np.hstack(expected), atol=1e-6)


def assert_is_the_mode(model, X, labels):
    f, K = model.base_estimator_.f_cached, model.kernel_(X)
    np.testing.assert_allclose(K @ (labels - expit(f)), f, atol=1e-9 * max(1, K.max()))


@pytest.mark.parametrize("seed", range(8))
def test_a_kernel_of_low_rank_on_separable_classes(seed):
    points = np.random.default_rng(seed).standard_normal((60, 1)) * 10 ** (seed % 3)
    labels = points[:, 0] > 0.1
    model = Ours(C() * k.DotProduct() ** (1 + seed % 2)).fit(points, labels)
    assert_is_the_mode(model, points, labels)


CORNERS = st.lists(st.sampled_from([-11.5, -2.0, 0.0, 3.0, 11.5]), min_size=2, max_size=2)


@given(st.lists(CORNERS, min_size=2, max_size=3), st.booleans())
def test_the_mode_does_not_depend_on_the_path_of_the_search(path, separable):
    def walk(objective, _, bounds):
        return path[-1], [objective(theta)[0] for theta in path][-1]

    labels = X[:, 0] > 0 if separable else TWO == "yes"
    model = Ours(C() * RBF(), optimizer=walk).fit(X, labels)
    assert_is_the_mode(model, X, labels)
    close(model.log_marginal_likelihood(path[-1]), model.log_marginal_likelihood_value_)


def test_the_mode_is_reached_or_that_is_reported():
    ours, theirs = (
        Ours(9.0 * RBF(), optimizer=None, max_iter_predict=1),
        Theirs(9.0 * RBF(), optimizer=None),
    )
    close(ours.fit(X, TWO).predict_proba(Q), theirs.fit(X, TWO).predict_proba(Q))
    with (
        mock.patch("gramian.sklearn._binary._FEWEST_STEPS", 1),
        pytest.raises(gm.ConvergenceError, match="max_iter_predict"),
    ):
        ours.fit(X, TWO)
    for scale in 1e8, 1e15:
        with pytest.raises(gm.ConvergenceError, match="Scale X"):
            Ours(k.DotProduct(), optimizer=None).fit(scale * X, TWO)


def test_bad_input_is_refused():
    for name in "predict", "predict_proba", "latent_mean_and_variance":
        with pytest.raises(NotFittedError):
            getattr(Ours(), name)(Q)
    with pytest.raises(ValueError, match="one class, yes"):
        Ours().fit(X, ["yes"] * len(X))
    with pytest.raises(ValueError, match="continuous"):
        Ours().fit(X, y)
    with pytest.raises(TypeError, match="dates"):
        Ours().fit(np.arange(37).astype("M8[D]")[:, None], TWO)
    with pytest.raises(ValueError, match="order"):
        Ours().fit(pd.DataFrame(X), pd.Series(TWO)[::-1])
    with pytest.raises(TypeError, match="mixes"):
        Ours(k.Sum(RBF(), gm.RBF())).fit(X, TWO)
    with pytest.raises(gm.NotPositiveDefiniteError, match="is not returning a positive definite"):
        Ours(100.0 * k.ExpSineSquared(), optimizer=None).fit(X, TWO)
    model = Ours(C() * k.ExpSineSquared(1.0, 1e3), optimizer=None).fit(X, TWO)
    assert model.log_marginal_likelihood([5, 0, 0]) == -np.inf
    with pytest.raises(ValueError, match="NaN"):
        model.predict_proba(Q * np.nan)
    with pytest.raises(ValueError, match="only be evaluated for theta"):
        model.log_marginal_likelihood(eval_gradient=True)
