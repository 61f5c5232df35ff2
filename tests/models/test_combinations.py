"""Every call under every kernel, likelihood and solver, against the NumPy mirror.

The approximate solvers are given enough neighbours or points to be exact.
"""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramian as gm

RNG = np.random.default_rng(0)
X, Q = RNG.random((12, 2)), RNG.random((3, 2))
X[:, 1], Q[:, 1] = RNG.permutation(12) % 3, [0, 1, 2]
F = np.c_[np.sin(4 * X).sum(1), np.cos(3 * X).sum(1)]
NOISY = F + 0.2 * RNG.standard_normal(F.shape)


def exponential(A, B, length):
    return np.exp(-np.sqrt(np.square(A[:, None] - B).sum(-1)) / length)


def line(X, slope):
    return slope * X[:, 0]


ROUGH = gm.Matern(0.7, nu=1.5)
# The kernel, and how many columns y has.
KERNELS = {
    "Matern": (ROUGH, 1),
    "two targets": (ROUGH, 2),
    "Categorical": (gm.Matern(0.5, dims=0) * gm.Categorical(1, 0.4), 1),
    "Custom": (gm.Custom(exponential, length=gm.Param(0.8, bounds=(0, None))), 1),
    "Outputs": (gm.Outputs([[1, 0.5], [0.5, 2]]) * ROUGH, 2),
}
# The arguments of the model, y, and any exposure.
ERRORS = {
    "Gaussian": ({"noise": 0.05, "mean": "constant"}, NOISY, None),
    "Mean": ({"noise": 0.05, "mean": gm.Mean(line, slope=0.5)}, NOISY, None),
    "log": ({"noise": 0.05, "mean": "constant", "transform": "log"}, np.exp(NOISY / 2), None),
    "Bernoulli": ({"likelihood": gm.Bernoulli(), "mean": "constant"}, NOISY > 0.3, None),
    "Binomial": ({"likelihood": gm.Binomial()}, RNG.binomial(5, 1 / (1 + np.exp(-F))), 5),
    "Poisson": ({"likelihood": gm.Poisson(0.2), "mean": 0.5}, RNG.poisson(np.exp(F)), 1 + X[:, 0]),
    "StudentT": ({"likelihood": gm.StudentT(4, sandwich=True), "noise": 0.05}, NOISY, None),
    "Heteroscedastic": ({"likelihood": gm.Heteroscedastic(0.3 * ROUGH), "noise": 0.1}, NOISY, None),
}
SOLVERS = {"default": None, "Inducing": gm.Inducing(40), "Vecchia": gm.Vecchia(40)}


def problem(kernel, errors):
    (kernel, t), (arguments, y, exposure) = KERNELS[kernel], ERRORS[errors]
    return kernel, arguments, y[:, 0] if t == 1 else y, exposure


def results(gp, y, exposure):
    post = gp.condition(X, y, exposure=exposure)
    early_exposure, late_exposure = np.split(exposure, [9]) if np.ndim(exposure) else [exposure] * 2
    early = gp.condition(X[:9], y[:9], exposure=early_exposure)
    p, response, left_out = post.predict(Q), post.predict_response(Q), post.loo()
    slopes, parts = post.predict_gradient(Q), post.explain(Q)
    return {
        "predict": [p.mean, p.var, post.predict_mean(Q)],
        "response": [response.mean, response.var, *response.interval(0.8)],
        "covariance": post.covariance(Q, cross=True),
        "loo": [left_out.mean, left_out.var],
        "alpha": post.alpha,
        "explain": [parts.residual, parts.noise],
        "weights": parts.weights,
        "gradient": [slopes.d_mean[:, 0], slopes.d_var[:, 0]],
        "evidence": np.hstack(gp.log_likelihood_and_gradient(X, y, exposure=exposure)),
        "update": early.condition(X[9:], y[9:], exposure=late_exposure).predict(Q).var,
        "density": early.log_likelihood(X[9:], y[9:], exposure=late_exposure),
        "planned": post.condition(Q).predict(Q).var,
        "stored": pickle.loads(pickle.dumps(post.condition(Q))).predict(Q).var,
    }


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("errors", ERRORS)
def test_every_solver_agrees_with_the_mirror(kernel, errors):
    kernel, arguments, y, exposure = problem(kernel, errors)
    wanted = results(gm.reference.GP(kernel, **arguments), y, exposure)
    for name, solver in SOLVERS.items():
        for call, ours in results(gm.GP(kernel, solver=solver, **arguments), y, exposure).items():
            assert_allclose(ours, wanted[call], rtol=1e-4, atol=1e-5, err_msg=f"{name}: {call}")


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("errors", ERRORS)
def test_the_gradient_is_that_of_the_evidence(kernel, errors):
    kernel, arguments, y, exposure = problem(kernel, errors)
    gp = gm.GP(kernel, **arguments)
    density = gp.log_posterior(X, y, exposure=exposure, objective="reml")
    direction = np.random.default_rng(1).standard_normal(len(gp.theta))
    change = (density(gp.theta + 1e-4 * direction) - density(gp.theta - 1e-4 * direction)) / 2e-4
    assert_allclose(density.value_and_gradient(gp.theta)[1] @ direction, change, 1e-4, 1e-5)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("errors", ERRORS)
def test_an_averaged_fit_draws_what_it_predicts(kernel, errors):
    name, (kernel, arguments, y, exposure) = kernel, problem(kernel, errors)
    post = gm.GP(kernel, **arguments).fit(X, y, exposure=exposure, average=True)
    assert len(post.members) > 1
    assert post.loo().mean.shape == y.shape
    assert_allclose(pickle.loads(pickle.dumps(post)).predict(Q).var, post.predict(Q).var, rtol=1e-3)
    (low, high), draws = post.predict(Q).interval(0.6), [post.sample(Q, 1500, rng=0)]
    if name != "Custom":  # which has no spectrum
        draws.append(post.sample_functions(1500, rng=0, waves=64)(Q))
    for each in draws:
        assert_allclose([(each < low).mean(0), (each > high).mean(0)], 0.2, atol=0.06)


@pytest.mark.parametrize("gaps", [False, True])
def test_the_weights_of_outputs_give_the_mean(gaps):
    Y = np.where(gaps & (X[:, :1] > 0.7) & [False, True], np.nan, NOISY)
    post = gm.GP(KERNELS["Outputs"][0], [0.05, 0.2]).condition(X, Y)
    weighted = np.einsum("mnst,ns->mt", post.explain(Q).weights, np.nan_to_num(Y))
    assert_allclose(weighted, post.predict_mean(Q))
