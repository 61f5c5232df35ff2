"""Forecasts the Mauna Loa CO2 record ten years ahead, from its dates alone."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.dates import DateFormatter, YearLocator
from statsmodels.datasets import co2

import gramian as gm

ppm = co2.load_pandas().data["co2"].resample("MS").mean().dropna()
past, future = ppm[:"1991"], ppm["1992":]

post = gm.fit(past.index, past)
print(post)

forecast = post.predict_response(future.index)
print(f"Held-out RMSE, 1992 to 2001: {np.sqrt(np.mean((future - forecast.mean) ** 2)):.1f} ppm")
print(f"Months inside the 95% band: {future.between(*forecast.interval(0.95)).mean():.0%}")

figure, axes = plt.subplot_mosaic("AA;AA;BC", figsize=(8, 5.5), layout="constrained")
weeks = pd.date_range("1958-03", "2002", freq="W")
curve = post.predict_response(weeks)
axes["A"].fill_between(weeks, *curve.interval(0.95), alpha=0.25, lw=0, label="95% band")
axes["A"].plot(weeks, curve.mean, lw=0.8, label="mean")
axes["A"].plot(past, "k.", ms=2, label="fitted")
axes["A"].plot(future, ".", color="C3", ms=2.5, label="held out")
axes["A"].set(title="Carbon dioxide at Mauna Loa", ylabel="ppm")
axes["A"].legend(frameon=False, markerscale=3)

# The summands of a series' kernel begin with a slope, a level, swings and the seasons.
season = post.predict(weeks, component=3)
axes["B"].plot(weeks, curve.mean - season.mean, lw=1)
axes["B"].set(title="Without the season", ylabel="ppm")
axes["B"].xaxis.set_major_locator(YearLocator(10))
axes["C"].fill_between(weeks, *season.interval(0.95), alpha=0.25, lw=0)
axes["C"].plot(weeks, season.mean, lw=1)
axes["C"].set(title="The season", xlim=pd.to_datetime(["1990", "1994"]))
axes["C"].xaxis.set_major_locator(YearLocator())
axes["C"].xaxis.set_major_formatter(DateFormatter("%Y"))
figure.savefig("co2.png", dpi=100)
print("Saved co2.png")
