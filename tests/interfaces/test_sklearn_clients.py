"""The estimators in scikit-learn's own tests and tools, and in a package that is built on them."""

import inspect
import pickle
import pickletools
import subprocess
import sys

import numpy as np
import pytest
from sklearn import gaussian_process
from sklearn.base import clone
from sklearn.gaussian_process import GaussianProcessRegressor as Theirs
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import gramian as gm
from gramian.sklearn import GaussianProcessClassifier
from gramian.sklearn import GaussianProcessRegressor as Ours

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).uniform(0, 5, (40, 2))
y = np.sin(X[:, 0]) + 0.1 * np.cos(40 * X[:, 1])

# scikit-learn's conftest is left out, since it imports most of the library to no purpose here.
THEIR_TESTS = """
import sys, pytest, sklearn.gaussian_process, gramian.sklearn
for name in gramian.sklearn.__all__:
    setattr(sklearn.gaussian_process, name, getattr(gramian.sklearn, name))

class Seeds:
    @pytest.fixture
    def global_random_seed(self):
        return 42

sys.exit(pytest.main([
    "--pyargs", *(f"sklearn.gaussian_process.tests.test_{each}" for each in ("gpr", "gpc")),
    "-q", "--noconftest", "-p", "no:cacheprovider", "--disable-plugin-autoload", "--assert=plain",
    "--tb=line",
], plugins=[Seeds()]))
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
@pytest.mark.parametrize("kind", [Ours, GaussianProcessClassifier])
def test_check_estimator(kind, kernel):
    results = check_estimator(kind(kernel), on_fail=None)
    assert len(results) > 40
    assert [r["exception"] for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("kind", [Ours, GaussianProcessClassifier])
def test_the_signatures_are_theirs(kind):
    original = getattr(gaussian_process, kind.__name__)
    assert issubclass(kind, original)
    for name, method in inspect.getmembers(original, inspect.isfunction):
        if name.startswith("_") and name != "__init__":
            continue
        ours, theirs = (inspect.signature(m).parameters for m in (getattr(kind, name), method))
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
    np.testing.assert_array_equal(through_pickle(model).predict(X, return_std=True), expected)
    for labels in y > 0, np.digitize(y, [-0.3, 0.5]):
        model = GaussianProcessClassifier(kernel).fit(X, labels)
        expected = model.predict_proba(X)
        np.testing.assert_array_equal(through_pickle(model).predict_proba(X), expected)


def through_pickle(model):
    pickled = pickle.dumps(model, protocol=3)
    named = {name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert {name for name in named if name.startswith("gramian")} <= {
        f"gramian.sklearn {type(model).__name__}",
        "gramian.sklearn BinaryLaplaceClassifier",
        "gramian._description restore",
    }
    return pickle.loads(pickled)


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
