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
ratios, targets = (np.array([row[key] for row in rows]) for key in ("ratio", "target"))
place = np.arange(len(rows))

figure, ax = plt.subplots(figsize=(9, 1 + 0.16 * len(rows)), layout="constrained")
for chosen, colour, label in (ratios >= targets, "C0", "met"), (ratios < targets, "C1", "missed"):
    ax.barh(place[chosen], ratios[chosen] - 1, 0.7, left=1, color=colour, label=f"target {label}")
ax.plot(targets, place, "k|", markersize=7, label="target")
ax.axvline(1, color="0.3", linewidth=0.8)
ax.set(xscale="log", xlim=(0.4, None), ylim=(len(rows), -1))
ax.set_xlabel("times faster than the fastest peer")
ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
ax.set_xticks(ticks, map(str, ticks))
ax.set_yticks(place, [row["job"] for row in rows], fontsize=7.5)
ax.grid(axis="x", alpha=0.3)
figure.legend(loc="outside upper right", ncols=3, frameon=False)
figure.savefig(target, dpi=100)
