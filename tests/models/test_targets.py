"""Several targets with known variances, and points that are measured after they were planned."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gramian as gm

rng = np.random.default_rng(0)
X, Q = rng.random((30, 2)), rng.random((6, 2))
SCALES = 0.5, 1e6
Y = (np.sin(4 * X) + 0.1 * rng.standard_normal((30, 2))) * np.sqrt(SCALES)
Y_VAR = 0.05 * rng.random((30, 2)) * SCALES
KERNEL = gm.RBF(0.4) + 0.1 * gm.Matern(0.2)


def ramp(X):
    return X * [1, 1e3]


ramp.gradient = lambda X: np.broadcast_to(np.diag([1, 1e3]), (len(X), 2, 2))

CALLS = {
    "predict": lambda p: np.array([p.predict(Q).mean, p.predict(Q, include_noise=True).var]),
    "component": lambda p: p.predict_mean(Q, component=1),
    "covariance": lambda p: p.covariance(Q),
    "cross covariance": lambda p: p.covariance(Q, X[:3]),
    "loo": lambda p: np.array([p.loo().mean, p.loo().var]),
    "alpha": lambda p: p.alpha,
    "weights": lambda p: p.explain(Q).weights,
    "explained": lambda p: p.explain(Q).explained,
    "gradients": lambda p: np.array([p.predict_gradient(Q).d_mean, p.predict_gradient(Q).d_var]),
    "planned": lambda p: p.condition(Q[:3]).predict(Q).var,
    "pickled": lambda p: pickle.loads(pickle.dumps(p.condition(Q[:3]))).predict(Q).var,
}


def alone(j, mean, y_var):
    if mean is ramp:
        mean = lambda X: ramp(X)[:, j]  # noqa: E731
        mean.gradient = lambda X: ramp.gradient(X)[..., j]
    gp = gm.GP(
        gm.Sum([SCALES[j] * k for k in KERNEL.summands]),
        0.01 * SCALES[j],
        mean[j] if isinstance(mean, tuple) else mean,
    )
    return gp.condition(X, Y[:, j], y_var=y_var[:, j] if y_var.ndim > 1 else y_var)


@pytest.mark.parametrize("mean", [(0.1, 300.0), "linear", ramp], ids=["known", "trend", "function"])
@pytest.mark.parametrize("y_var", [Y_VAR, Y_VAR[:, 0]], ids=["each", "common"])
def test_each_target_is_the_model_of_it_alone(mean, y_var):
    post = gm.GP(KERNEL, 0.01, mean, scales=SCALES).condition(X, Y, y_var=y_var)
    each = [alone(j, mean, y_var) for j in range(2)]
    assert_allclose(post.log_evidence, sum(p.log_evidence for p in each))
    for name, call in CALLS.items():
        if name != "pickled" or mean is not ramp:
            assert_allclose(
                call(post), np.stack(list(map(call, each)), -1), 1e-8, 1e-11, err_msg=name
            )


@pytest.mark.parametrize("first", [None, Y_VAR[:20]], ids=["without", "with"])
def test_known_variances_that_come_later(first, tmp_path):
    gp = gm.GP(KERNEL, 0.01, (0.1, 300.0), scales=SCALES)
    whole = gp.condition(
        X, Y, y_var=np.r_[np.zeros((20, 2)) if first is None else first, Y_VAR[20:]]
    )
    early = gp.condition(X[:20], Y[:20], y_var=first)
    gm.save(early.condition(X[20:], Y[20:], y_var=Y_VAR[20:]), tmp_path / "model.npz")
    assert_allclose(CALLS["predict"](gm.load(tmp_path / "model.npz")), CALLS["predict"](whole))
    density = early.log_likelihood(X[20:], Y[20:], y_var=Y_VAR[20:])
    assert_allclose(density, whole.log_evidence - early.log_evidence)


def test_draws_have_each_targets_variance():
    post = gm.GP(KERNEL, 0.01, "constant", scales=SCALES).condition(X, Y, y_var=Y_VAR)
    wanted = post.predict(Q, y_var=Y_VAR[:6]).std
    assert_allclose(post.sample(Q, 4000, rng=0, y_var=Y_VAR[:6]).std(0), wanted, rtol=0.06)
    assert_allclose(np.einsum("iit->it", post.covariance(Q, y_var=Y_VAR[:6])), wanted**2)
    assert_allclose(
        post.sample_functions(600, 0, waves=128)(Q).std(0), post.predict(Q).std, rtol=0.15
    )


@pytest.mark.parametrize("y_var", [Y_VAR / 10, 1e-4], ids=["each", "common"])
def test_a_fit_maximises_over_the_scales_too(y_var):
    post = gm.GP(gm.RBF()).fit(X, Y, y_var=y_var)
    gp = post.prior
    assert np.abs(gp.log_likelihood_and_gradient(X, Y, y_var=y_var)[1]).max() < 0.02
    for change in [1.05, 1], [1, 1.05], [0.95, 1], [1, 0.95]:
        other = gm.GP(gp.kernel, gp.noise, gp.mean, scales=np.multiply(gp.scales, change))
        assert other.log_likelihood(X, Y, y_var=y_var) < post.log_evidence
    assert_allclose(post.fit_report.value, post.log_evidence, atol=1e-4)


def test_the_units_of_one_target_do_not_move_another():
    one, other = (
        gm.GP(gm.RBF()).fit(X, Y * u, y_var=Y_VAR * np.square(u)) for u in ([1, 1], [1, 1e-9])
    )
    assert_allclose(one.predict(Q).std * [1, 1e-9], other.predict(Q).std, rtol=1e-3)


@given(
    st.lists(st.integers(0, 5), max_size=6),
    st.lists(st.integers(0, 5), min_size=1, max_size=4),
    st.booleans(),
)
def test_each_measurement_takes_the_place_of_one_planned_point(planned, measured, has_data):
    base = gm.GP(KERNEL, 0.1, 0.0)
    base = base.condition(X, Y[:, 0]) if has_data else base
    left = list(planned)
    for i in measured:
        if i in left:
            left.remove(i)
    y = np.arange(len(measured)) / 4
    before, wanted = base.condition(Q[planned]), base.condition(Q[measured], y).condition(Q[left])
    found = before.condition(Q[measured], y)
    assert_array_equal(found.X, wanted.X)
    assert_allclose(CALLS["predict"](found), CALLS["predict"](wanted), atol=1e-12)
    if not set(left) & set(measured):
        density = base.condition(Q[left]).log_likelihood(Q[measured], y)
        assert_allclose(before.log_likelihood(Q[measured], y), density)
