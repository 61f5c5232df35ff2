"""Fits Engel's household budgets with and without a transform, and draws transform.png."""

import sys

import matplotlib.pyplot as plt
from statsmodels.datasets import engel

import gramian as gm

budgets = engel.load_pandas().data
figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for ax, transform in zip(axes, (None, "log"), strict=True):
    post = gm.GP(gm.Matern(), transform=transform).fit(budgets[["income"]], budgets.foodexp)
    gm.plot.posterior(post, include_noise=True, ax=ax)
    ax.set(
        title=f"transform={transform!r}",
        ylabel="spending on food",
        xlim=(300, 3000),
        ylim=(0, 2400),
    )
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "transform.png", dpi=110)
