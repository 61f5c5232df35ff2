"""Forecasts the Mauna Loa CO2 record ten years ahead, and splits it into its components."""

import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import co2

import gramian as gm

monthly = co2.load_pandas().data["co2"].resample("MS").mean().dropna()
year = (monthly.index.year + (monthly.index.month - 0.5) / 12).to_numpy()
ppm = monthly.to_numpy()
past = year < 1992

kernel = (
    50**2 * gm.RBF(50)  # the long rise
    + 2**2 * gm.RBF(100) * gm.Periodic(1, period=gm.Fixed(1))  # seasons, which slowly change
    + 0.5**2 * gm.RationalQuadratic(1)  # swings over a few years
    + 0.1**2 * gm.RBF(0.1)  # weather
)
post = gm.GP(kernel).fit(year[past], ppm[past], average=True)
print(post)

held_out = post.predict(year[~past], include_noise=True)
errors = ppm[~past] - held_out.mean
print(f"Held-out RMSE, 1992 to 2001: {np.sqrt(np.mean(errors**2)):.2f} ppm")
low, high = held_out.interval(0.95)
print(f"Months inside the 95% band: {np.mean((low < ppm[~past]) & (ppm[~past] < high)):.0%}")

figure, axes = plt.subplot_mosaic("AA;AA;BC", figsize=(8, 5.5), layout="constrained")
grid = np.linspace(1958, 2002, 1500)
forecast = post.predict(grid, include_noise=True)
axes["A"].fill_between(grid, *forecast.interval(0.95), alpha=0.25, lw=0, label="95% band")
axes["A"].plot(grid, forecast.mean, lw=0.8, label="mean")
axes["A"].plot(year[past], ppm[past], "k.", ms=2, label="fitted")
axes["A"].plot(year[~past], ppm[~past], ".", color="C3", ms=2.5, label="held out")
axes["A"].set(title="Carbon dioxide at Mauna Loa", ylabel="ppm")
axes["A"].legend(frameon=False, markerscale=3)

for name, title, component, span in [
    ("B", "Seasons", 1, np.linspace(1990, 1994, 300)),
    ("C", "Swings over a few years", 2, grid),
]:
    part = post.predict(span, component=component)
    axes[name].fill_between(span, *part.interval(0.95), alpha=0.25, lw=0)
    axes[name].plot(span, part.mean, lw=1)
    axes[name].set(title=title, xlabel="year", ylabel="ppm")
figure.savefig("co2.png", dpi=100)
print("Saved co2.png")
