"""The layer that all solvers share, against bordered systems, refits and closed forms."""

import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import gramian as gm
from gramian.reference import gram

KERNEL = 2 * gm.Matern([0.4, 0.7], nu=2.5) + 0.3 * gm.RBF(0.1)


def quadratic(X):
    return np.c_[np.ones(len(X)), X, X**2]


quadratic.gradient = lambda X: np.concatenate(
    [np.zeros((len(X), 2, 1)), np.tile(np.eye(2), (len(X), 1, 1)), 2 * X[:, None] * np.eye(2)], 2
)
BASES = {
    "constant": lambda X: np.ones((len(X), 1)),
    "linear": lambda X: np.c_[np.ones(len(X)), X],
    gm.Trend(quadratic): quadratic,
}
each_mean = pytest.mark.parametrize("mean", [None, 1.5, *BASES], ids=repr)


@pytest.fixture
def data(rng):
    X = rng.random((25, 2))
    return X, 3 + np.sin(5 * X).sum(axis=1), 0.05 * rng.random(25), rng.random((6, 2))


def test_against_scikit_learn(data):
    X, y, v, Q = data
    kernel = 2 * kernels.Matern([0.4, 0.7], nu=2.5) + 0.3 * kernels.RBF(0.1)
    theirs = GaussianProcessRegressor(kernel, alpha=0.1 + v, optimizer=None).fit(X, y)
    gp = gm.GP(KERNEL, noise=0.1)
    ours = gp.condition(X, y, y_var=v)
    mean, covariance = theirs.predict(Q, return_cov=True)
    assert_allclose(ours.predict_mean(Q), mean, rtol=1e-12)
    assert_allclose(ours.covariance(Q), covariance, atol=1e-13)
    assert_allclose(ours.alpha, theirs.alpha_, atol=1e-12)
    value, gradient = theirs.log_marginal_likelihood(kernel.theta, eval_gradient=True)
    assert_allclose(ours.log_evidence, value, rtol=1e-13)
    assert_allclose(gp.log_likelihood_and_gradient(X, y, y_var=v)[1][:-1], gradient, rtol=1e-10)


@pytest.mark.parametrize("mean", BASES, ids=repr)
def test_a_trend_solves_the_bordered_kriging_system(mean, data):
    X, y, v, Q = data
    H, K = BASES[mean](X), gram(KERNEL, X) + np.diag(0.1 + v)
    p = H.shape[1]
    inverse = np.linalg.inv(np.block([[K, H], [H.T, np.zeros((p, p))]]))
    border, solution = np.c_[gram(KERNEL, Q, X), BASES[mean](Q)], inverse[:, :25] @ y
    covariance = gram(KERNEL, Q) - border @ inverse @ border.T
    post = gm.GP(KERNEL, 0.1, mean).condition(X, y, y_var=v)
    assert_allclose(post.predict(Q).mean, border @ solution, rtol=1e-11)
    assert_allclose(post.predict(Q).var, covariance.diagonal(), rtol=1e-11)
    assert_allclose(post.covariance(Q), covariance, atol=1e-12)
    assert_allclose(post.covariance(Q[:2], Q), covariance[:2], atol=1e-12)
    assert_allclose(post.trend.coef, solution[25:], rtol=1e-10)
    assert_allclose(post.trend.cov, -inverse[25:, 25:], atol=1e-10)
    assert_allclose(post.alpha, solution[:25], atol=1e-11)
    assert_allclose(
        post.log_evidence, scipy.stats.multivariate_normal(H @ solution[25:], K).logpdf(y)
    )
    part = np.c_[gram(KERNEL.summands[1], Q, X), np.zeros((6, p))]
    assert_allclose(post.predict(Q, component=1).mean, part @ solution, atol=1e-11)
    assert_allclose(post.predict(Q, component=1).var, 0.3 - ((part @ inverse) * part).sum(axis=1))


@pytest.mark.parametrize(("origin", "unit"), [(5e6, 1024.0), (1.7e15, 2.0**20), (0, 2.0**-400)])
def test_a_linear_trend_on_map_coordinates_and_timestamps(origin, unit, data):
    X, y, _, Q = (np.round(a * 1024) / 1024 for a in data)
    plain = gm.GP(gm.RBF(0.3), 0.1, "linear").condition(X, y).predict(Q)
    moved = gm.GP(gm.RBF(0.3 * unit), 0.1, "linear").condition(origin + unit * X, y)
    assert_allclose(moved.predict(origin + unit * Q).mean, plain.mean, rtol=1e-12)
    assert_allclose(moved.predict(origin + unit * Q).var, plain.var, rtol=1e-11)


def test_dependent_columns_of_a_basis_are_dropped(data):
    X, y, _, Q = data
    redundant = gm.Trend(
        lambda X: np.c_[X[:, 0], 0 * X, np.ones(len(X)), 0.1 + X[:, 0] / 3, X[:, 1]]
    )
    ours, plain = (gm.GP(KERNEL, 0.1, mean).condition(X, y) for mean in (redundant, "linear"))
    assert_allclose(ours.predict(Q).var, plain.predict(Q).var)
    a, b, c = plain.trend.coef
    assert_allclose(ours.trend.coef, [b, 0, 0, a, 0, c])


@each_mean
def test_leave_one_out_is_a_refit_without_each_point(mean, data):
    X, y, v, _ = data
    gp = gm.GP(KERNEL, 0.1, mean)
    loo = gp.condition(X, y, y_var=v).loo()
    for i in range(0, 25, 6):
        rest = np.arange(25) != i
        post = gp.condition(X[rest], y[rest], y_var=v[rest])
        p = post.predict(X[[i]], include_noise=True, y_var=v[i])
        assert_allclose([loo.mean[i], loo.var[i]], [p.mean[0], p.var[0]], rtol=1e-10)


@each_mean
def test_the_likelihood_of_new_data_is_their_predictive_density(mean, data):
    X, y, v, Q = data
    post = gm.GP(KERNEL, 0.1, mean).condition(X, y)
    C = post.covariance(Q, include_noise=True, y_var=v[:6])
    expected = scipy.stats.multivariate_normal(post.predict_mean(Q), C).logpdf(y[:6])
    assert_allclose(post.log_likelihood(Q, y[:6], y_var=v[:6]), expected, rtol=1e-10)


@each_mean
def test_gradients_are_those_of_the_values(mean, data):
    X, y, _, Q = data
    Y = np.c_[y, y**2]
    gp = gm.GP(KERNEL, 0.1, mean, scales=[1, 30])

    def slopes(function, size):
        return [(function(h) - function(-h)) / 2e-6 for h in 1e-6 * np.eye(size)]

    expected = slopes(lambda h: gp.with_theta(gp.theta + h).log_likelihood(X, Y), 6)
    assert_allclose(gp.log_likelihood_and_gradient(X, Y)[1], expected, atol=1e-6)
    post = gp.condition(X, Y)
    found = post.predict_gradient(Q)
    assert_allclose(
        found.d_mean, np.stack(slopes(lambda h: post.predict(Q + h).mean, 2), 1), atol=1e-6
    )
    assert_allclose(
        found.d_var, np.stack(slopes(lambda h: post.predict(Q + h).var, 2), 1), atol=1e-6
    )


def test_a_function_mean_is_subtracted_and_added_back(data):
    X, y, _, Q = data
    f = lambda X: X[:, 0] ** 2  # noqa: E731
    post = gm.GP(KERNEL, 0.1, f).condition(X, y)
    assert_allclose(
        post.predict_mean(Q), gm.GP(KERNEL, 0.1).condition(X, y - f(X)).predict_mean(Q) + f(Q)
    )
    assert_array_equal(gm.GP(KERNEL, mean=f).predict(Q).mean, f(Q))
    expected = gm.GP(KERNEL, 0.1).condition(X, y - f(X)).predict_gradient(Q).d_mean
    expected[:, 0] += 2 * Q[:, 0]
    assert_allclose(post.predict_gradient(Q).d_mean, expected)


def test_each_target_is_a_model_of_its_own(data):
    X, y, _, Q = data
    Y, scales = np.c_[y, 10 * y[::-1]], [1, 100]
    post = gm.GP(KERNEL, 0.1, [1, 2], scales=scales).condition(X, Y)
    alone = [gm.GP(s * KERNEL, 0.1 * s, j + 1).condition(X, Y[:, j]) for j, s in enumerate(scales)]
    assert_allclose(post.log_evidence, sum(one.log_evidence for one in alone))
    for call in (
        lambda model: model.predict(Q).mean,
        lambda model: model.predict(Q, include_noise=True, y_var=np.arange(6)).var,
        lambda model: model.covariance(Q, y_var=np.arange(6)),
        lambda model: model.loo().var,
        lambda model: model.alpha,
    ):
        assert_allclose(call(post), np.stack([call(one) for one in alone], axis=-1), atol=1e-11)
    assert post.sample(Q, 5).shape == (5, 6, 2)
    assert post.sample(Q).shape == (6, 2)


@each_mean
def test_points_without_y_shrink_the_variance_and_leave_the_mean(mean, data):
    X, y, _, Q = data
    gp = gm.GP(KERNEL, 0.1, mean)
    known = gp.condition(X[:15], y[:15])
    waiting = known.condition(X[15:18]).condition(X[18:20])
    assert_array_equal(waiting.predict(Q).mean, known.predict(Q).mean)
    assert_allclose(waiting.predict(Q).var, gp.condition(X[:20], y[:20]).predict(Q).var)
    assert waiting.log_evidence == known.log_evidence
    later = pickle.loads(pickle.dumps(waiting)).condition(X[20:], y[20:])
    seen = np.r_[:15, 20:25]
    assert_allclose(later.predict(Q).mean, gp.condition(X[seen], y[seen]).predict_mean(Q))
    assert_allclose(later.predict(Q).var, gp.condition(X).predict(Q).var)


def test_planned_points_survive_the_first_observations(data):
    X, y, _, Q = data
    gp = gm.GP(KERNEL, 0.1)
    post = gp.condition(X[:10]).condition(X[10:], np.c_[y, y][10:])
    assert_allclose(post.predict(Q).mean[:, 1], gp.condition(X[10:], y[10:]).predict_mean(Q))
    assert_allclose(post.predict(Q).var[:, 1], gp.condition(X).predict(Q).var)


def test_growing_raises_the_jitter_only_when_it_must():
    x = np.linspace(0, 1, 5)
    post = gm.GP(gm.RBF(0.2)).condition(x, x)
    assert post.condition([0.1], [0.1]).jitter == 0
    assert post.condition([0.5], [0.5]).jitter == 1e-12
    assert post.jitter == 0


def test_jitter_that_swamps_the_noise_is_reported_at_the_callers_line():
    x = np.linspace(0, 1, 60)
    with pytest.warns(gm.JitterWarning, match="cannot resolve a noise variance of 1e-16") as caught:
        gm.GP(gm.RBF(), noise=1e-16).condition(x, x)
    assert caught[0].filename == __file__


def test_no_data_gives_the_prior_and_no_queries_give_nothing(data):
    X, y, _, Q = data
    gp = gm.GP(KERNEL, 0.1, 2.0)
    empty = gp.condition([], [])
    assert empty.log_evidence == 0
    assert_allclose([empty.predict(Q).mean, empty.predict(Q).var], [[2] * 6, [2.3] * 6])
    assert empty.condition(X, y).log_evidence == gp.log_likelihood(X, y)
    for model in gp, gm.GP(KERNEL, 0.1, "linear").condition(X, y):
        assert model.predict([]).var.shape == model.predict_mean([]).shape == (0,)
        assert model.covariance([]).shape == (0, 0)
        assert model.covariance([], Q).shape == (0, 6)
        assert model.sample([], 3).shape == (3, 0)


def test_a_point_of_no_variance():
    gp = gm.GP(gm.Linear())
    assert_allclose(gp.condition([0, 2], [0, 6]).predict([1]).mean, 3)
    assert gp.log_likelihood([0, 2], [0, 6]) == gp.log_likelihood([2], [6])
    assert gp.log_likelihood([0, 2], [1, 6]) == -np.inf
    with pytest.raises(ValueError, match="no density to further data"):
        gp.condition([0, 2], [1, 6]).log_likelihood([1], [3])


@pytest.mark.parametrize("call", ["predict", "predict_mean", "covariance", "sample"])
def test_a_prior_with_an_unknown_trend_refuses(call):
    with pytest.raises(ValueError, match="trend is unknown"):
        getattr(gm.GP(gm.RBF(), mean="constant"), call)([0.0])


def test_parameters_theta_and_priors():
    prior = scipy.stats.lognorm(0.5)
    kernel = 2 * gm.RBF([gm.Param(0.5, prior=prior), gm.Fixed(3)]) + gm.RBF(gm.Param(1, (0.1, 10)))
    gp = gm.GP(kernel, noise=0.1)
    assert gp.parameters == {
        "constant.value": 2,
        "rbf_1.length_scale[0]": 0.5,
        "rbf_2.length_scale": 1,
        "noise": 0.1,
    }
    assert_allclose(gp.theta, np.log([2, 0.5, 1, 0.1]))
    assert_allclose(gp.log_prior(), scipy.stats.norm(0, 0.5).logpdf(np.log(0.5)))
    outside = gp.with_parameters({"rbf_2.length_scale": 11, "noise": 0.2})
    assert (outside.log_prior(), outside.noise, gp.noise) == (-np.inf, 0.2, 0.1)
    assert pickle.loads(pickle.dumps(outside)) == outside != gp
    with pytest.raises(ValueError, match="'sigma' is not one of"):
        gp.with_parameters({"sigma": 1})
    with pytest.raises(AttributeError, match="immutable"):
        gp.kernel = gm.RBF()


def test_an_interval_holds_its_probability():
    p = gm.GP(4 * gm.RBF(), mean=1).predict([0])
    assert_allclose(np.ravel(p.interval(0.9)), scipy.stats.norm(1, 2).interval(0.9))
    with pytest.raises(ValueError, match="level"):
        p.interval(95)


@pytest.mark.parametrize("kernel", [1e-6 * gm.RBF(5), gm.RBF(500)], ids=repr)
def test_a_covariance_that_is_mostly_the_trends_can_be_factored(kernel):
    x = np.linspace(0, 10, 25)
    C = gm.GP(kernel, 1.0, "linear").condition(x, np.sin(x)).covariance(np.linspace(0, 1e4, 200))
    L = np.linalg.cholesky(C)
    assert_allclose(L @ L.T, C, atol=1e-12 * C.max())


@pytest.mark.parametrize("mean", ["constant", "linear"])
def test_a_trend_passes_through_a_point_of_no_variance(mean):
    brownian = gm.Custom(lambda X, Y: np.minimum(X, Y.T))
    x, y, q = [0, 1, 2.5, 3], [[1, 0], [2, 5], [1.3, 2], [4, 1]], [0, 0.4, 6]
    post, limit = (gm.GP(brownian, noise, mean).condition(x, y) for noise in (0, 1e-8))
    assert_allclose(post.predict(q).mean, limit.predict(q).mean, atol=1e-6)
    assert_allclose(post.covariance(q), limit.covariance(q), atol=1e-6)
    assert_allclose(post.log_evidence, limit.log_evidence + np.log(2 * np.pi * 1e-8), atol=1e-5)
    new = [4, 5], [[3, 1], [2, 2]]
    assert_allclose(post.log_likelihood(*new), limit.log_likelihood(*new), atol=1e-5)
    with pytest.raises(ValueError, match="point 0 has no variance"):
        post.loo()


def test_with_parameters_does_not_drop_a_wrapper():
    with pytest.raises(TypeError, match="plain number"):
        gm.GP(gm.RBF(), 0.1).with_parameters({"noise": gm.Fixed(2)})
