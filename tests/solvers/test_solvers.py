"""Every solver against the dense answer, the approximate ones in their exact limits."""

import functools
import pickle
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian._solvers import Noise
from gramian._solvers.replicates import Merged
from internals import regression_of

pytestmark = pytest.mark.usefixtures("small_leaves")

N, M = 60, 7  # points and queries


class Case(NamedTuple):
    solver: object
    columns: int  # of the points
    tolerance: float = 1e-9
    #: Whether it simulates the data of sampled functions as the dense solver does.
    simulates_data: bool = True


#: A new solver adds a line, with settings under which it is exact for 2 N points.
SOLVERS = {
    "mirror": Case(gm.reference.Textbook(), 2),
    "merged": Case(Merged(gm.Dense()), 2),
    "vecchia": Case(gm.Vecchia(2 * N), 2),
    "vecchia with inducing points": Case(gm.Vecchia(2 * N, 11), 2, simulates_data=False),
    "inducing": Case(gm.Inducing(2 * N), 2, simulates_data=False),
    "state space": Case(gm.StateSpace(), 1),
    "hierarchical": Case(gm.Hierarchical(), 1),
    "low rank": Case(gm.LowRank(), 2),
}

KERNEL = 1.3 * gm.Matern(0.6, nu=2.5) + 0.4 * gm.Matern(0.3, nu=0.5)

MODELS = {
    "plain": {},
    "known mean": {"mean": 0.7},
    "trend": {"mean": "linear"},
    "y_var": {"y_var": True},
    "targets": {"mean": "constant", "targets": 2},
    "replicates": {"mean": "linear", "targets": 2, "y_var": True, "sites": 25},
    "scales": {"targets": 2, "scales": (0.5, 3.0)},
    "scales and y_var": {"mean": "constant", "targets": 2, "scales": (0.5, 3.0), "y_var": True},
}


class Setting:
    """A model and its data, which are the same for every solver."""

    def __init__(self, solver, columns, mean=None, y_var=False, targets=0, scales=None, sites=0):
        rng = np.random.default_rng(columns)
        self.X, self.Q = 3 * rng.random((N, columns)), 4 * rng.random((M, columns)) - 0.5
        if sites:
            self.X = self.X[rng.integers(sites, size=N)]
        shape = (N, targets) if targets else (N,)
        self.y = (np.sin(2 * self.X.sum(axis=1)) + 0.3 * rng.standard_normal(shape).T).T
        self.y_var = 0.2 * rng.random(N) if y_var else None
        self.gp = gm.GP(KERNEL, 0.1, mean, solver, scales=scales)

    def call(self, method, rows=slice(None), **options):
        y_var = None if self.y_var is None else self.y_var[rows]
        return method(self.X[rows], self.y[rows], y_var=y_var, **options)

    @functools.cached_property
    def post(self):
        return self.call(self.gp.condition)

    @functools.cached_property
    def early(self):
        return self.call(self.gp.condition, slice(N - 10))


def fields(result, names):
    return tuple(getattr(result, name) for name in names.split())


def moments(prediction):
    return fields(prediction, "mean var")


def density_of_the_rest(s):
    return s.call(s.early.log_likelihood, slice(N - 10, N))


CALLS = {
    "log_likelihood": lambda s: (s.call(s.gp.log_likelihood), s.post.log_evidence, s.post.jitter),
    "gradient": lambda s: s.call(s.gp.log_likelihood_and_gradient),
    "predict": lambda s: moments(s.post.predict(s.Q)),
    "predict one": lambda s: moments(s.post.predict(s.Q[:1], include_noise=True)),
    "predict none": lambda s: moments(s.post.predict(s.Q[:0])),
    "predict at the data": lambda s: moments(s.post.predict(s.X)),
    "predict_mean": lambda s: (s.post.predict_mean(s.Q),),
    "component": lambda s: tuple(moments(s.post.predict(s.Q, component=i)) for i in (0, 1)),
    "prior": lambda s: moments(gm.GP(KERNEL, solver=s.gp.solver).predict(s.Q)),
    "covariance": lambda s: (s.post.covariance(s.Q),),
    "cross covariance": lambda s: (s.post.covariance(s.Q[:5], s.Q[4:]),),
    "sample": lambda s: (s.post.sample(s.Q, 3, rng=0, method="cholesky"),),
    "sample_functions": lambda s: (s.post.sample_functions(2, rng=0)(s.Q),),
    "trend": lambda s: fields(s.post.trend, "coef cov") if s.post.trend else (),
    "alpha": lambda s: (s.post.alpha,),
    "loo": lambda s: moments(s.post.loo()),
    "explain": lambda s: fields(s.post.explain(s.Q), "weights explained residual noise trend"),
    "predict_gradient": lambda s: fields(s.post.predict_gradient(s.Q), "d_mean d_var"),
    "more data": lambda s: moments(s.call(s.early.condition, slice(N - 10, N)).predict(s.Q)),
    "points without y": lambda s: moments(s.early.condition(s.X[-10:]).predict(s.Q)),
    "density of new data": lambda s: (density_of_the_rest(s),),
    "pickle": lambda s: moments(pickle.loads(pickle.dumps(s.post)).predict(s.Q)),
}

each_solver = pytest.mark.parametrize("case", SOLVERS.values(), ids=SOLVERS)


@pytest.fixture(scope="module", params=[(s, m) for s in SOLVERS for m in MODELS], ids=", ".join)
def pair(request):
    case, model = SOLVERS[request.param[0]], MODELS[request.param[1]]
    return case, *(Setting(solver, case.columns, **model) for solver in (case.solver, gm.Dense()))


@pytest.mark.parametrize("name", CALLS)
def test_call_agrees_with_dense(pair, name):
    case, ours, dense = pair
    expected = CALLS[name](dense)
    if name == "sample_functions" and not case.simulates_data:
        pytest.skip("the same seed gives other functions")
    for found, wanted in zip(CALLS[name](ours), expected, strict=True):
        assert np.shape(found) == np.shape(wanted)
        assert_allclose(found, wanted, rtol=case.tolerance, atol=case.tolerance)


@each_solver
@pytest.mark.parametrize("mean", [None, "linear"])
def test_draws_have_the_dense_mean_and_covariance(case, mean):
    ours, dense = (Setting(s, case.columns, mean) for s in (case.solver, gm.Dense()))
    count = 4000
    draws = ours.post.sample(ours.Q, count, rng=0) - dense.post.predict_mean(ours.Q)
    white = gm.cholesky(dense.post.covariance(ours.Q)).solve_lower(draws.T)
    assert np.abs(white.mean(axis=1)).max() < 4 / np.sqrt(count)
    assert np.abs(np.cov(white) - np.eye(M)).max() < 5 / np.sqrt(count)


@pytest.mark.parametrize("solver", [gm.Inducing(8), gm.Vecchia(3, 0), gm.Vecchia(6, 8)], ids=repr)
@pytest.mark.parametrize("sites", [0, 25])
def test_sampled_functions_have_an_approximate_models_own_moments(solver, sites):
    s, count = Setting(solver, 2, "linear", sites=sites), 2000
    functions, predicted = s.post.sample_functions(count, rng=0, waves=64), s.post.predict(s.Q)
    z = (functions(s.Q) - predicted.mean) / predicted.std
    assert np.abs(z.mean(axis=0)).max() < 4 / np.sqrt(count)
    assert np.abs(z.var(axis=0) - 1).max() < 0.2
    functions = s.call(gm.GP(gm.RBF(), 0.1, "linear", solver).condition).sample_functions(2, rng=0)
    step = np.array([1e-6, 0])
    slopes = (functions(s.Q + step) - functions(s.Q - step)) / 2e-6
    assert_allclose(functions.gradient(s.Q)[..., 0], slopes, atol=1e-6)


@pytest.mark.parametrize("sites", [0, 25])
def test_loo_and_explain_answer_for_the_inducing_points_model(sites):
    s = Setting(gm.Inducing(3 * np.random.default_rng(0).random((8, 2))), 2, sites=sites)
    assert_allclose(s.post.explain(s.Q).weights @ s.y, s.post.predict_mean(s.Q), atol=1e-10)
    for i in 0, 17:
        left_out = s.call(s.gp.condition, np.arange(N) != i).predict(s.X[[i]], include_noise=True)
        assert_allclose(np.array(moments(s.post.loo()))[:, i], np.ravel(moments(left_out)))


@each_solver
def test_restricted_gradient_agrees_with_dense(case):
    settings = (Setting(s, case.columns, "linear") for s in (case.solver, gm.Dense()))
    found, wanted = (regression_of(s.post).gradient(restricted=True) for s in settings)
    assert_allclose(found, wanted, rtol=case.tolerance, atol=case.tolerance)


@each_solver
def test_the_gradient_by_each_points_noise(case):
    s = Setting(case.solver, case.columns, y_var=True)
    found = regression_of(s.post).factor.gradient(regression_of(s.post).residual, 1, True)[1]
    for i, step in zip([0, 17, N - 1], 1e-6 * np.eye(N)[[0, 17, -1]], strict=True):
        up, down = (s.gp.log_likelihood(s.X, s.y, y_var=s.y_var + h) for h in (step, -step))
        assert_allclose(found[i], (up - down) / 2e-6, rtol=1e-5)


@each_solver
def test_one_plan_serves_other_noises_and_columns(case):
    s = Setting(case.solver, case.columns, y_var=True)
    plan = case.solver.plan(KERNEL, s.X)
    for noise, y in (Noise(0.1, s.y_var), s.y), (Noise(0.0, s.y_var[::-1] + 0.1), s.y**2):
        factor = plan.factor(KERNEL, noise, y[:, None])
        K = gm.gram(KERNEL, s.X) + np.diag(noise.common + noise.known)
        assert_allclose(factor.logdet, np.linalg.slogdet(K)[1], rtol=case.tolerance)
        assert_allclose(factor.quad_diag, y @ np.linalg.solve(K, y), rtol=case.tolerance)


@each_solver
def test_solver_is_a_value(case):
    assert pickle.loads(pickle.dumps(case.solver)) == case.solver != gm.Dense()


@each_solver
def test_fit_reaches_the_dense_optimum(case):
    ours, dense = (Setting(s, case.columns, "constant") for s in (case.solver, gm.Dense()))
    found, wanted = (s.call(s.gp.fit, objective="reml") for s in (ours, dense))
    assert_allclose(found.log_evidence, wanted.log_evidence, rtol=0, atol=1e-3)
    assert_allclose(found.predict_mean(ours.Q), wanted.predict_mean(ours.Q), rtol=0, atol=1e-3)


@pytest.mark.parametrize("solver", [None, gm.Dense(), gm.Vecchia(100), gm.Inducing(100)], ids=repr)
@pytest.mark.parametrize("sentinel", [1e6, 1e20])
def test_values_with_huge_known_errors_count_for_nothing(rng, solver, sentinel):
    t = 10 * rng.random(80)
    y, y_var = 50 + np.sin(t) + 0.1 * rng.standard_normal(80), np.full(80, 0.002)
    y[:5], y_var[:5] = sentinel, (1e5 * sentinel) ** 2
    gp = gm.GP(gm.Matern(2.0), 0.01, "linear", solver)
    for call, tolerance in (gp.condition, 1e-7), (gp.fit, 1e-3):
        whole, good = call(t, y, y_var=y_var), call(t[5:], y[5:], y_var=y_var[5:])
        bad = -2.5 * np.log(2 * np.pi * y_var[0])
        assert_allclose(whole.log_evidence, good.log_evidence + bad, rtol=0, atol=tolerance)
        assert_allclose(whole.predict_mean(t), good.predict_mean(t), rtol=0, atol=tolerance)
