"""Files of format version 2, which every later release must read. Never write them again.

The pickle holds each model beside what it predicted when it was written.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramian as gm

FOLDER = Path(__file__).parent / "format_2"
STORED = pickle.loads((FOLDER / "models.pickle").read_bytes())
Q, RECORDS = STORED["queries"], STORED["records"]


def assert_answers_as_it_did(post, expected):
    prediction, response = post.predict(Q), post.predict_response(Q)
    assert_allclose([prediction.mean, prediction.var], [expected["mean"], expected["var"]], 2e-5)
    assert_allclose(response.mean, expected["response"], 2e-5)
    assert_allclose(response.interval(0.9), expected["interval"], 2e-5)
    assert_allclose(post.log_evidence, expected["log_evidence"], 1e-7)
    assert post.prior.parameters == expected["parameters"]


@pytest.mark.parametrize("name", RECORDS)
def test_old_pickles_answer_as_they_did(name):
    record = RECORDS[name]
    for each in record, pickle.loads(pickle.dumps(record)):
        assert_answers_as_it_did(each["model"], record["expected"])
        assert each["prediction"].mean.tolist() == record["expected"]["mean"]
        assert_allclose(each["response"].interval(0.9), record["expected"]["interval"], 1e-7)
        if "functions" in each:
            assert_allclose(each["functions"](Q), record["expected"]["functions"], 2e-5)


@pytest.mark.parametrize("name", ["averaged", "outputs", "poisson"])
def test_old_files_answer_as_they_did(name):
    assert_answers_as_it_did(gm.load(FOLDER / f"{name}.npz"), RECORDS[name]["expected"])


def test_old_log_posteriors_are_the_same_functions():
    for density, theta, value in pickle.loads((FOLDER / "log_posteriors.pickle").read_bytes()):
        assert_allclose([density(theta), pickle.loads(pickle.dumps(density))(theta)], value, 1e-7)


@pytest.mark.parametrize(
    ("change", "text"), [(np.negative, "be positive"), (lambda p: p[:, 1:], "each free parameter")]
)
def test_damaged_members_are_refused(change, text, tmp_path):
    with np.load(FOLDER / "averaged.npz") as file:
        entries = dict(file)
    entries["member_parameters"] = change(entries["member_parameters"])
    np.savez(tmp_path / "model.npz", **entries)
    with pytest.raises(ValueError, match=f"damaged.*{text}"):
        gm.load(tmp_path / "model.npz")
