"""The estimator in scikit-learn's own tests and tools, and in a package that is built on them."""

import inspect
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor as Theirs
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gramian as gm
from gramian.sklearn import GaussianProcessRegressor as Ours

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).uniform(0, 5, (40, 2))
y = np.sin(X[:, 0]) + 0.1 * np.cos(40 * X[:, 1])

# scikit-learn's conftest is left out, since it imports most of the library to no purpose here.
THEIR_TESTS = """
import sys, pytest, sklearn.gaussian_process, gramian.sklearn
sklearn.gaussian_process.GaussianProcessRegressor = gramian.sklearn.GaussianProcessRegressor
sys.exit(pytest.main([
    "--pyargs", "sklearn.gaussian_process.tests.test_gpr", "-q", "--noconftest",
    "-p", "no:cacheprovider", "--disable-plugin-autoload", "--assert=plain", "--tb=line",
]))
"""


@pytest.mark.process
def test_scikit_learns_tests_pass_but_for_the_error_that_jitter_prevents(tmp_path):
    command = [sys.executable, "-B", "-c", THEIR_TESTS]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    failed = [line for line in run.stdout.splitlines() if line.startswith(("FAILED", "ERROR"))]
    assert len(failed) == 1, run.stdout + run.stderr
    assert "test_gpr_correct_error_message" in failed[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("kernel", [None, 2.0 * gm.Matern()])
def test_check_estimator(kernel):
    results = check_estimator(Ours(kernel), on_fail=None)
    assert len(results) > 40
    assert [r["exception"] for r in results if r["status"] == "failed"] == []


def test_the_signatures_are_theirs():
    for name in "__init__", "fit", "predict", "sample_y", "log_marginal_likelihood":
        ours, theirs = (inspect.signature(getattr(c, name)).parameters for c in (Ours, Theirs))
        assert [(p.name, p.default) for p in ours.values()] == [
            (p.name, p.default) for p in theirs.values()
        ]


@pytest.mark.process
def test_a_grid_search_over_a_pipeline_on_two_processes():
    def scores(kind, n_jobs):
        pipeline = make_pipeline(StandardScaler(), kind(RBF() + WhiteKernel(), optimizer=None))
        grid = {"gaussianprocessregressor__kernel__k1__length_scale": [0.3, 1.0, 3.0]}
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs).fit(X, y)
        return search.cv_results_["mean_test_score"]

    np.testing.assert_allclose(scores(Ours, 2), scores(Theirs, 1), rtol=1e-9)


@pytest.mark.parametrize("kernel", [RBF() + WhiteKernel(), gm.RBF()])
def test_pickles_hold_no_compiled_type(kernel):
    model = clone(Ours(kernel, alpha=0.01)).fit(X, y)
    expected = model.predict(X, return_std=True)
    pickled = pickle.dumps(model, protocol=3)
    named = {name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert {name for name in named if name.startswith("gramian")} <= {
        "gramian.sklearn GaussianProcessRegressor",
        "gramian._description restore",
    }
    np.testing.assert_array_equal(pickle.loads(pickled).predict(X, return_std=True), expected)


def test_as_the_surrogate_of_bayesian_optimization(monkeypatch):
    client = pytest.importorskip("bayes_opt.bayesian_optimization")

    def probes(kind):
        monkeypatch.setattr(client, "GaussianProcessRegressor", kind)
        search = client.BayesianOptimization(
            lambda x: np.sin(3 * x) - x**2, {"x": (-2, 2)}, random_state=0, verbose=0
        )
        search.maximize(init_points=4, n_iter=2)
        assert type(search._gp) is kind
        return search.space.params

    np.testing.assert_allclose(probes(Ours), probes(Theirs), atol=1e-3)
