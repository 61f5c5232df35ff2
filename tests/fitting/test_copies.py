"""`gm.fit` counts pasted rows once, and every real measurement that happens to equal another."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gramian as gm


def fit(x, y):
    return gm.fit(x, y, kernel=gm.Matern(), average=False)


@pytest.mark.parametrize("readings", [3, 6, 200])
@pytest.mark.parametrize("deviation", [0.03, 0.3])
def test_rounded_replicates_all_count(readings, deviation, rng):
    x = np.linspace(0, 10, 12)
    Y = (500 + 30 * np.sin(x / 2)[:, None] + rng.normal(0, deviation, (12, readings))).round(1)
    post = fit(x.repeat(readings), Y.ravel())
    assert not post.fit_report.copies_count_once
    assert np.sqrt(post.prior.noise) == pytest.approx(np.sqrt(Y.var(1, ddof=1).mean()), rel=0.2)


def test_skewed_counts_in_two_groups_keep_their_means(rng):
    plan = rng.integers(2, size=3000)
    visits = rng.negative_binomial(0.7, 0.2 + 0.1 * plan)
    means = np.bincount(plan, visits) / np.bincount(plan)
    assert_allclose(fit(plan, visits).predict_mean([0, 1]), means, rtol=0.02)


def test_rare_events_in_pairs_keep_their_rate(rng):
    x, events = np.arange(150.0).repeat(2), rng.random(300) < 0.08
    assert fit(x, events).predict_mean(x).mean() == pytest.approx(events.mean(), rel=0.05)


def test_a_steep_response_keeps_its_unanimous_doses():
    responders = np.array([0, 0, 0, 0, 7, 25, 30, 30, 30])
    post = fit(np.arange(9).repeat(30), (np.arange(30) < responders[:, None]).ravel())
    assert not post.fit_report.copies_count_once


@pytest.mark.parametrize("replicated", [0, 5])
@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize("pasting", ["twice", "half", "a third thrice", "bootstrap"])
def test_a_pasted_table_does_not_pass_for_exact_data(pasting, decimals, replicated, rng):
    x = rng.uniform(0, 10, 120)
    x[:replicated] = x[replicated : 2 * replicated]
    y = (3 * np.sin(x) + rng.standard_normal(120)).round(decimals)
    rows = {
        "twice": np.r_[:120, :120],
        "half": np.r_[:120, :60],
        "a third thrice": np.r_[:120, :40, :40],
        "bootstrap": rng.integers(120, size=120),
    }[pasting]
    post, once = fit(x[rows], y[rows]), np.unique(rows)
    assert post.fit_report.copies_count_once
    assert post.prior.noise == pytest.approx(fit(x[once], y[once]).prior.noise, rel=0.25)
