"""A model for each target or component, against the same models alone and dense arithmetic."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import gramian as gm

RNG = np.random.default_rng(0)
X, Q = RNG.random((24, 2)), RNG.random((4, 2))
Y = np.c_[np.sin(5 * X[:, 0]), np.exp(3 * X[:, 1])] + 0.05 * RNG.standard_normal((24, 2))
KERNELS = [gm.RBF(0.3), 2 * gm.Matern([1.0, 0.5])]
ALONE = [gm.GP(KERNELS[0], 0.01, "constant"), gm.GP(KERNELS[1], 0.02, "constant", transform="log")]
TOGETHER = gm.GP(gm.PerTarget(KERNELS), [0.01, 0.02], "constant", transform=[None, "log"])

CALLS = {
    "predict": lambda post: post.predict(Q).var,
    "interval": lambda post: post.predict(Q, y_var=0.1).interval()[1],
    "response": lambda post: post.predict_response(Q).interval()[0],
    "mean": lambda post: post.predict_mean(Q),
    "component": lambda post: post.predict(Q, component=0).mean,
    "covariance": lambda post: post.covariance(Q, include_noise=True),
    "loo": lambda post: post.loo().interval()[1],
    "alpha": lambda post: post.alpha,
    "trend": lambda post: post.trend.coef,
    "explain": lambda post: post.explain(Q).weights,
    "gradient": lambda post: post.predict_gradient(Q).d_var,
    "planned": lambda post: post.condition(Q[:2]).predict(Q).var,
    "stored": lambda post: pickle.loads(pickle.dumps(post.condition(Q[:2]))).predict(Q).var,
}


@pytest.fixture(scope="module")
def fitted():
    return gm.fit(X, pd.DataFrame(Y, columns=["wave", "growth"])), [gm.fit(X, y) for y in Y.T]


@pytest.mark.parametrize("call", CALLS)
def test_each_target_is_as_it_is_alone(call, fitted):
    given = TOGETHER.condition(X, Y), [gp.condition(X, y) for gp, y in zip(ALONE, Y.T, strict=True)]
    for together, alone in given, fitted:
        wanted = np.stack([CALLS[call](post) for post in alone], axis=-1)
        assert_allclose(CALLS[call](together), wanted, rtol=1e-6, atol=1e-10)


def test_new_data_reweigh_each_targets_members_apart(fitted):
    together, alone = fitted
    new = together.predict_mean(Q[:1]) + 0.05
    wanted = [post.condition(Q[:1], y).predict(Q).var for post, y in zip(alone, new.T, strict=True)]
    assert_allclose(together.condition(Q[:1], new).predict(Q).var.T, wanted, rtol=1e-6)


def test_a_fit_describes_each_part(fitted, tmp_path):
    together, alone = fitted
    assert together.prior.parts == tuple(post.prior for post in alone)
    assert "wave: " in str(together)
    errors = together.fit_report.stderr
    assert list(errors) == list(together.prior.parameters)
    assert_allclose(list(errors.values()), [e for p in alone for e in p.fit_report.stderr.values()])
    means = [member.predict_mean(Q) for member in together.members]
    assert len(means) == 32
    assert_allclose(np.tensordot(together.weights, means, 1), together.predict_mean(Q), atol=0.02)
    gm.save(together, tmp_path / "model.npz")
    opened = gm.load(tmp_path / "model.npz")
    assert opened.prior == together.prior
    assert_allclose(opened.predict(Q).var, together.predict(Q).var)


def test_sampled_functions_stay_the_same_in_a_pickle(fitted):
    functions = fitted[0].sample_functions(5, rng=0, waves=16)
    assert_allclose(pickle.loads(pickle.dumps(functions))(Q), functions(Q), rtol=1e-6)


def test_the_parameters_are_those_of_the_parts():
    value, gradient = TOGETHER.log_likelihood_and_gradient(X, Y)
    pairs = [gp.log_likelihood_and_gradient(X, y) for gp, y in zip(ALONE, Y.T, strict=True)]
    assert_allclose(value, sum(part for part, _ in pairs))
    assert_allclose(gradient, np.concatenate([part for _, part in pairs]))
    assert_allclose(TOGETHER.log_posterior(X, Y).value_and_gradient(TOGETHER.theta)[1], gradient)
    assert TOGETHER.with_parameters({"target[1].noise": 0.5}).noise == (0.01, 0.5)
    refitted = TOGETHER.fit(X, Y).prior
    assert refitted.parts == tuple(gp.fit(X, y).prior for gp, y in zip(ALONE, Y.T, strict=True))


def test_each_count_has_its_own_likelihood():
    counts = np.c_[RNG.poisson(np.exp(2 * X[:, 0])), RNG.negative_binomial(1, 0.1, len(X))]
    together = gm.fit(X, counts, likelihood=gm.Poisson(), average=False)
    alone = [gm.fit(X, y, likelihood=gm.Poisson(), average=False) for y in counts.T]
    opened = pickle.loads(pickle.dumps(together))
    wanted = np.transpose([post.predict_response(Q).interval()[1] for post in alone])
    assert_array_equal(opened.predict_response(Q).interval()[1], wanted)


def test_components_are_a_linear_model_of_coregionalisation():
    loadings, centre = np.array([[1.0, 2.0], [-1.0, 0.5]]), np.array([3.0, -1.0])
    gp = gm.GP(gm.PerTarget(KERNELS, loadings, centre), [0.01, 0.02])

    def joint(A, B, noises=(0, 0)):
        blocks = (
            gm.gram(k, A, B) + s * np.eye(len(A), len(B))
            for k, s in zip(KERNELS, noises, strict=True)
        )
        return sum(np.kron(K, np.outer(row, row)) for K, row in zip(blocks, loadings, strict=True))

    K, cross, y = joint(X, X, (0.01, 0.02)), joint(Q, X), (Y - centre).ravel()
    post = gp.condition(X[:20], Y[:20]).condition(X[20:], Y[20:])
    assert_allclose(post.log_evidence, multivariate_normal(cov=K).logpdf(y))
    assert_allclose(post.alpha.ravel(), np.linalg.solve(K, y))
    assert_allclose((post.predict(Q).mean - centre).ravel(), cross @ np.linalg.solve(K, y))
    wanted = joint(Q, Q) - cross @ np.linalg.solve(K, cross.T)
    assert_allclose(post.covariance(Q, cross=True).reshape(wanted.shape), wanted, atol=1e-10)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_the_draws_of_a_curve_are_curves(noise):
    rng = np.random.default_rng(1)
    points, times = rng.random((230, 2)), np.linspace(0, 2, 200)
    curves = np.sin(times * (1 + 2 * points[:, :1])) + points[:, 1:] * times
    observed = curves + noise * rng.standard_normal(curves.shape)
    post = gm.fit(points[:30], observed[:30])
    post = pickle.loads(pickle.dumps(post))
    assert len(post.prior.parts) < 30
    low, high = np.quantile(post.sample(points[30:], 200, rng=0).mean(axis=2), [0.025, 0.975], 0)
    assert np.mean((low < curves[30:].mean(axis=1)) & (curves[30:].mean(axis=1) < high)) > 0.85
    low, high = post.predict_response(points[30:]).interval()
    assert np.mean((low < observed[30:]) & (observed[30:] < high)) > 0.9
    assert max(map(len, str(post).splitlines())) < 200


def test_a_target_that_moves_with_no_other_is_fitted_alone():
    together = np.outer(Y[:, 0], np.arange(1, 13))
    post = gm.fit(X, np.c_[together, Y[:, 1], np.full(len(X), 7.0)], average=False)
    alone = gm.fit(X, Y[:, 1], average=False).predict(Q)
    assert len(post.prior.parts) == 2
    assert_allclose(post.predict(Q).var[:, 12], alone.var)
    assert_allclose(post.predict_mean(Q)[:, 13], 7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TOGETHER.condition(X, Y[:, 0]), "y has 1 target.*PerTarget has 2"),
        (lambda: gm.GP(gm.PerTarget(KERNELS), [1, 2, 3]), "noise has 3 values"),
        (lambda: gm.GP(gm.PerTarget(KERNELS), gm.Param(1, name="s")), "share no named parameter"),
        (lambda: gm.PerTarget(KERNELS, np.ones((3, 2))), "a row for each of 2 parts"),
        (lambda: gm.GP(gm.PerTarget(KERNELS, np.ones((2, 2)))).condition(X, Y), "independent"),
        (lambda: gm.GP(gm.PerTarget(KERNELS, np.eye(2))).condition(X, Y, y_var=1), "no y_var"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
