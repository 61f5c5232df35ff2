"""Draws the results of run.py --json: python benchmarks/chart.py results.json chart.png"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

source, target = sys.argv[1:]
# Jobs that race gramian against itself say nothing about peers.
rows = [
    row
    for row in json.loads(Path(source).read_text())
    if not row["peer"].startswith(("itself", "gramian"))
]
half = -(-len(rows) // 2)
figure, axes = plt.subplots(1, 2, figsize=(13, 1 + 0.15 * half), layout="constrained")
for ax, own in zip(axes, (rows[:half], rows[half:]), strict=True):
    ratios, targets = (np.array([row[key] for row in own]) for key in ("ratio", "target"))
    place, met = np.arange(len(own)), ratios >= targets
    for chosen, colour, label in (met, "C0", "target met"), (~met, "C1", "target missed"):
        ax.barh(place[chosen], ratios[chosen] - 1, 0.7, left=1, color=colour, label=label)
    ax.plot(targets, place, "k|", markersize=7, label="target")
    ax.axvline(1, color="0.3", linewidth=0.8)
    ax.set(xscale="log", xlim=(0.4, 300), ylim=(half, -1))
    ax.set_xlabel("times faster than the fastest peer")
    ticks = [0.5, 1, 2, 5, 10, 30, 100]
    ax.set_xticks(ticks, map(str, ticks))
    ax.set_yticks(place, [row["job"] for row in own], fontsize=7.5)
    ax.grid(axis="x", alpha=0.3)
figure.legend(
    *axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=3, frameon=False
)
figure.savefig(target, dpi=100)
