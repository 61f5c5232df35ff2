"""Files of format version 1, which every later release must read. Never write them again.

The pickle holds each model beside what it predicted when it was written.
"""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import gramian as gm

FOLDER = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def records():
    return pickle.loads((FOLDER / "models.pickle").read_bytes())


@pytest.mark.parametrize("form", ["npz", "pickle"])
@pytest.mark.parametrize("solver", ["dense", "state_space", "vecchia", "inducing"])
def test_old_files_predict_what_they_did(records, solver, form):
    record = records[solver]
    post = gm.load(FOLDER / f"{solver}.npz") if form == "npz" else record["model"]
    queries = pd.DataFrame(record["queries"], columns=["time", "depth"])
    found = post.predict(queries)
    np.testing.assert_allclose([found.mean, found.var], [record["mean"], record["var"]], rtol=1e-9)
    _, length, *_ = values = list(post.prior.parameters.values())
    assert values == list(record["parameters"].values())
    assert post.prior.log_prior() == pytest.approx(scipy.stats.norm.logpdf(np.log(length / 2)))
    assert post.prior.with_theta(post.prior.theta + 10).log_prior() == -np.inf
    with pytest.raises(ValueError, match="columns"):
        post.predict(queries[["depth", "time"]])


def test_an_old_fit_keeps_its_report():
    report = gm.load(FOLDER / "dense.npz").fit_report
    assert (report.converged, report.objective) == (True, "ml")


def stored(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


EXPECTED = stored("expected")


def as_stored_and_again(group, name):
    """The old pickle's object, and that object after a trip through today's pickle."""
    again = pickle.dumps(stored(group)[name], protocol=3)
    named = {name for code, name, _ in pickletools.genops(again) if code.name == "GLOBAL"}
    private = {name for name in named if name.startswith("gramian._")}
    assert private <= {"gramian._description restore"}
    return stored(group)[name], pickle.loads(again)


@pytest.mark.parametrize("name", EXPECTED["functions"])
def test_old_sampled_functions_are_the_same_functions(name):
    values, gradients = EXPECTED["functions"][name]
    for functions in as_stored_and_again("functions", name):
        np.testing.assert_allclose(functions(EXPECTED["queries"]), values, rtol=1e-9)
        np.testing.assert_allclose(functions.gradient(EXPECTED["queries"]), gradients, rtol=1e-9)


@pytest.mark.parametrize("name", EXPECTED["results"])
def test_old_results_keep_every_attribute(name):
    attributes = dict(EXPECTED["results"][name])
    kind = getattr(gm, attributes.pop("type"))
    for result in as_stored_and_again("results", name):
        assert type(result) is kind
        assert {key: np.asarray(getattr(result, key)).tolist() for key in attributes} == {
            key: pytest.approx(value, rel=1e-14) if key == "logdet" else value
            for key, value in attributes.items()
        }


def test_an_old_prediction_gives_its_interval():
    found = stored("results")["prediction"]
    np.testing.assert_allclose(
        found.interval(0.9), scipy.stats.norm.interval(0.9, found.mean, found.std)
    )


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 cannot read NumPy 2's RandomState")
@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("name", EXPECTED["estimators"])
def test_old_estimators_predict_what_they_did(name):
    for estimator in as_stored_and_again("estimators", name):
        queries = pd.DataFrame(
            EXPECTED["queries"], columns=getattr(estimator, "feature_names_in_", None)
        )
        found = estimator.predict(queries, return_std=True)
        np.testing.assert_allclose(found, EXPECTED["estimators"][name], rtol=1e-7)
