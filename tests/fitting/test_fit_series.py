"""`gm.fit` on one column of dates, against series whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gramian as gm
from gramian._default import dates as series


def calendar(count, frequency, **options):
    return pd.date_range("2001", periods=count, freq=frequency, **options)


def wave(dates, days):
    return np.sin(2 * np.pi * ((dates - dates[0]) / pd.Timedelta(days=days)).to_numpy())


def forecast_error(dates, y, truth, horizon, **options):
    """The RMS error over the last values, of a fit to those before them."""
    post = gm.fit(dates[:-horizon], y[:-horizon], **options)
    mean = post.predict_response(dates[-horizon:]).mean
    return np.sqrt(np.mean((mean - truth[-horizon:]) ** 2))


def test_ten_yearly_values_keep_their_slope(rng):
    truth = 100.0 + 5 * np.arange(13)
    assert forecast_error(calendar(13, "YS"), truth + rng.standard_normal(13), truth, 3) < 3


@pytest.mark.parametrize(
    ("frequency", "count", "days", "name"),
    [
        ("QS", 48, 365.25, "yearly"),
        ("ME", 96, 365.25, "yearly"),
        ("B", 120, 7, "weekly"),
        ("h", 160, 1, "daily"),
    ],
)
def test_a_season_on_a_trend_is_forecast_and_named(frequency, count, days, name, rng):
    dates = calendar(count, frequency)
    truth = np.linspace(-3, 3, count) + 2 * wave(dates, days)
    y = truth + 0.2 * rng.standard_normal(count)
    assert forecast_error(dates, y, truth, count // 8) < 0.3
    assert f"a trend that can bend, with a {name} season" in str(gm.fit(dates, y))


def test_a_season_follows_the_local_clock(rng):
    hours = pd.date_range("2024-03-18", "2024-04-03", freq="3h", tz="Europe/Paris")
    truth = 3 * np.sin(2 * np.pi * hours.hour.to_numpy() / 24)  # the clock changes on 31 March
    assert forecast_error(hours, truth + 0.1 * rng.standard_normal(len(hours)), truth, 24) < 0.15


def test_a_season_is_found_across_a_long_gap(rng):
    days = np.sort(np.r_[rng.uniform(0, 60, 140), rng.uniform(900, 960, 140)])
    dates = pd.Timestamp("2001") + pd.to_timedelta(days, "D")
    truth = 3 * wave(dates, 7)
    assert forecast_error(dates, truth + rng.standard_normal(280), truth, 30) < 0.6


def test_a_gross_error_hides_no_season(rng):
    months = calendar(84, "MS")
    truth = 3 * wave(months, 365.25)
    y = truth + 0.3 * rng.standard_normal(84)
    y[30] = 300
    assert forecast_error(months, y, truth, 12, likelihood=gm.StudentT()) < 0.5


def test_a_smooth_signal_is_not_taken_for_a_random_walk():
    seconds, true_model = np.arange(1200), gm.GP(gm.Matern(20, nu=2.5), 0.01)
    y, dates = true_model.sample(seconds, rng=0, include_noise=True), calendar(1200, "s")
    best = true_model.condition(seconds[:1180], y[:1180]).predict_response(seconds[1180:])
    forecast = gm.fit(dates[:1180], y[:1180]).predict_response(dates[1180:])
    assert_allclose(forecast.std, best.std, rtol=0.25)
    assert (np.abs(forecast.mean - best.mean) < 0.6 * best.std).all()


def test_intervals_cover_random_walks_with_a_drift(rng):
    months, inside = calendar(60, "MS"), []
    for _ in range(30):
        y = np.cumsum(rng.normal(rng.normal(0, 0.3), 1, 60)) + 0.5 * rng.standard_normal(60)
        low, high = gm.fit(months[:48], y[:48]).predict_response(months[48:]).interval(0.95)
        inside.append((low < y[48:]) & (y[48:] < high))
    assert 0.88 < np.mean(inside) < 0.995


def test_rows_may_repeat_a_date_and_come_in_any_order(rng):
    months = calendar(48, "MS").repeat(3)
    truth = 3 * wave(months, 365.25)
    y, rows = truth + 0.5 * rng.standard_normal(144), np.r_[rng.permutation(108), 108:144]
    assert forecast_error(months[rows], y[rows], truth[rows], 36) < 0.4


def test_a_long_series_is_searched_in_part_and_predicted_from_all(monkeypatch, rng, tmp_path):
    monkeypatch.setattr(series, "_SEARCHED_ROWS", 300)
    days = calendar(714, "D")
    y = np.cumsum(rng.standard_normal(700)) + 3 * wave(days[:700], 7)
    post = gm.fit(days[:700], y, average=False)
    assert "from 300 rows" in str(post)
    gm.save(post, tmp_path / "series.npz")
    dense = gm.GP(post.prior.kernel, post.prior.noise, "constant", gm.Dense())
    expected = dense.condition(days[:700], y).predict(days[700:])
    for model in post, gm.load(tmp_path / "series.npz"):
        assert_allclose(model.predict(days[700:]).mean, expected.mean, atol=1e-5)
        assert_allclose(model.predict(days[700:]).var, expected.var, rtol=1e-5)
