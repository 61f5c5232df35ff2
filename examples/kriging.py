"""Kriges the elevation around the Jacksboro fault from 400 cells of matplotlib's map of it."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib import cbook

import gramian as gm

elevation = cbook.get_sample_data("jacksboro_fault_dem.npz")["elevation"][::-1].astype(float)
north, east = np.indices(elevation.shape) * np.reshape([0.0927, 0.0744], (2, 1, 1))
cells = pd.DataFrame({"east (km)": east.ravel(), "north (km)": north.ravel()})
truth = pd.Series(elevation.ravel(), name="elevation (m)")
sites = cells.sample(400, random_state=0)


def every(step):
    return cells.iloc[np.arange(elevation.size).reshape(elevation.shape)[::step, ::step].ravel()]


grid = every(8)
gp = gm.GP(gm.Rotated(gm.Matern([1, 1], nu=0.5)), mean=gm.PolynomialTrend(2))
post = gp.fit(sites, truth[sites.index], objective="reml")
print(post)
error = post.predict_mean(grid) - truth[grid.index]
print(f"RMSE over the map: {np.sqrt(np.mean(error**2)):.0f} m, of {truth.std():.0f} m")

figure, (top, bottom) = plt.subplots(2, 3, figsize=(12, 7), layout="constrained")
gm.plot.variogram(post, ax=top[0])
gm.plot.posterior(post, every(3), ax=top[1:])
gm.plot.samples(post, grid, size=2, rng=0, ax=bottom[1:])
colours = bottom[1].collections[0].norm
bottom[0].pcolormesh(east, north, elevation, norm=colours)
bottom[0].set(title="truth", xlabel="east (km)", ylabel="north (km)", aspect="equal")
figure.savefig("kriging.png", dpi=80)
print("Saved kriging.png")
