"""Emulates a simulator whose output is a curve, from 30 runs, and draws it into curves.png."""

import sys

import matplotlib.pyplot as plt
import numpy as np

import gramian as gm

times = np.linspace(0, 6, 300)


def simulate(settings):
    """The displacement of a damped spring, for each row of damping and frequency."""
    return np.exp(-settings[:, :1] * times) * np.cos(settings[:, 1:] * times)


runs = np.random.default_rng(0).uniform([0.1, 1], [0.6, 3], (30, 2))
post = gm.fit(runs, simulate(runs))

figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
for ax, setting, place in zip(axes, ([0.3, 2], [0.3, 3.4]), ("among", "beyond"), strict=True):
    draws = ax.plot(times, post.sample([setting], 12, rng=0)[:, 0].T, color="C0", linewidth=0.6)
    truth = ax.plot(times, simulate(np.array([setting]))[0], "--", color="black")
    ax.set(title=f"A frequency of {setting[1]}, {place} the runs", xlabel="time")
axes[0].set_ylabel("displacement")
axes[0].legend([draws[0], *truth], ["12 draws", "the simulator"])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "curves.png", dpi=110)
