"""Kriges a map from 200 samples of a simulated field, in metres of a national grid."""

import matplotlib.pyplot as plt
import numpy as np

import gramian as gm

rng = np.random.default_rng(1)
corner, extent = np.array([178_000.0, 330_000.0]), np.array([4000.0, 3000.0])
sites = corner + extent * rng.random((200, 2))
east, north = np.meshgrid(*np.linspace(corner, corner + extent, 50).T)
grid = np.column_stack([east.ravel(), north.ravel()])

# The truth is a rough field on a slope. It is measured with error at the sites.
everywhere = np.vstack([sites, grid])
field = gm.GP(0.5 * gm.Matern(500, nu=1.5)).sample(everywhere, rng=rng, method="cholesky")
field += 5 + 0.0005 * (everywhere[:, 0] - corner[0])
measured, truth = field[: len(sites)] + rng.normal(0, 0.15, len(sites)), field[len(sites) :]

post = gm.GP(gm.Matern(nu=1.5), mean="linear").fit(sites, measured, objective="reml")
print(post)

kriged, loo = post.predict(grid), post.loo()
print(f"RMSE over the map: {np.sqrt(np.mean((kriged.mean - truth) ** 2)):.2f}")
print(
    f"Spread of leave-one-out z-scores (1 is ideal): {np.std((measured - loo.mean) / loo.std):.2f}"
)

figure, axes = plt.subplots(1, 3, figsize=(10, 3.1), layout="constrained", sharey=True)
shared = {"vmin": truth.min(), "vmax": truth.max()}
panels = {"Truth": truth, "Kriged": kriged.mean, "Standard error": kriged.std}
for axis, (title, values), style in zip(
    axes, panels.items(), [shared, shared, {"cmap": "magma"}], strict=True
):
    mesh = axis.pcolormesh(east / 1000, north / 1000, values.reshape(east.shape), **style)
    figure.colorbar(mesh, shrink=0.7)
    axis.set(title=title, xlabel="east (km)", aspect="equal")
axes[0].set_ylabel("north (km)")
axes[2].plot(*sites.T / 1000, "w.", ms=2)
figure.savefig("kriging.png", dpi=90)
print("Saved kriging.png")
