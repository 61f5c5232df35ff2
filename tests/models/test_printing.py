"""A printed model is for people to read, whatever its size; its `repr` is exact."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import gramian as gm

rng = np.random.default_rng(0)
WIDE, y = rng.random((40, 2000)), rng.standard_normal(40)
SITES = pd.DataFrame({"site": [f"site {i}" for i in range(40)]})
LENGTHS = (10 + rng.random(2000)).tolist()

MODELS = {
    "many lengths": lambda: gm.GP(gm.RBF(LENGTHS), 1 / 3, 2 / 7).condition(WIDE, y),
    "weights": lambda: gm.GP(gm.RBF(LENGTHS), 0.1, solver=gm.Vecchia(5, weights=LENGTHS)).condition(
        WIDE, y
    ),
    "many levels": lambda: gm.GP(gm.Categorical("site", np.eye(40) / 3), 0.1).condition(SITES, y),
    "jitter": lambda: gm.GP(gm.RBF(1 / 3) * (1 / 7), 0).condition([0, 0, 1], [1, 1, 2]),
    "many targets": lambda: gm.fit(WIDE[:, 0], WIDE[:, 1:200], average=False),
    "fitted": lambda: gm.GP(gm.RBF(), mean=1 / 3).fit(WIDE[:, 0], y),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_lines_and_numbers_are_short(model):
    post = model()
    for printed in map(str, (post, post.prior, post.prior.kernel)):
        assert max(map(len, printed.splitlines())) < 450
        assert not re.search(r"[1-9]\d{8}", printed)


def test_repr_stays_exact_and_names_stay_as_they_are():
    kernel = (gm.RBF(gm.Param(1 / 3, name="depth 0.123456789")) + gm.Matern(LENGTHS) * (1 / 7)) ** 2
    prior = gm.GP(kernel, 1 / 3)
    assert eval(repr(prior), vars(gm)) == prior
    assert "0.333333, name='depth 0.123456789'" in str(prior)


@pytest.mark.skipif(not hasattr(scipy.stats, "Normal"), reason="needs SciPy 1.15")
def test_a_newer_distribution_is_told_its_frozen_form():
    with pytest.raises(TypeError, match=r"scipy\.stats\.norm\(mu, sigma\)"):
        gm.Param(1.0, prior=scipy.stats.Normal(mu=1, sigma=2))


def test_slow_standard_errors_are_printed_only_once_they_are_read():
    x = np.linspace(0, 10, 3000)
    z = np.sin(x) + 0.1 * np.random.default_rng(0).standard_normal(len(x))
    post = gm.GP(gm.RBF(), solver=gm.Inducing(20)).fit(np.c_[x, np.cos(7 * x)], z)
    assert "see fit_report.stderr" in str(post)
    error = post.fit_report.stderr["noise"]
    assert f"{error:.4g}" in str(post)
    assert "see fit_report.stderr" not in str(post)
