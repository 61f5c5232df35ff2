"""Files of format version 1, which every later release must read. Never write them again.

The pickle holds each model beside what it predicted when it was written.
"""

import pickle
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
