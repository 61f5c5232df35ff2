"""Time against n for the main jobs, from the results of run.py. report.py calls it."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

from harness import BY_HAND, OURS
from run import Row, duration

LAPACK = "direct LAPACK"
#: The name of each panel's jobs, without their size.
PANELS = [
    "Condition and predict in 8 columns",
    "Fit in 4 columns",
    "Condition and predict a smooth surface",
    "Likelihood of a series",
]
STYLES: dict[str, dict[str, Any]] = {
    OURS: {"color": "#0072b2", "marker": "o", "linewidth": 2.8, "zorder": 3},
    LAPACK: {"color": "black", "marker": "x", "linestyle": "--"},
    "scikit-learn": {"color": "#e69f00", "marker": "s"},
    "GPy": {"color": "#009e73", "marker": "^"},
    "GPyTorch": {"color": "#d55e00", "marker": "v"},
    "tinygp": {"color": "#cc79a7", "marker": "D"},
    "celerite2": {"color": "#777777", "marker": "P"},
}


def curves(rows: list[Row], stem: str) -> dict[str, dict[int, float]]:
    """Seconds by contender and n. Direct LAPACK is the fastest of those written by hand."""
    times: dict[str, dict[int, float]] = defaultdict(dict)
    for row in rows:
        if match := re.fullmatch(rf"{stem}, n = ([\d,]+)", row["job"]):
            n = int(match[1].replace(",", ""))
            for name, seconds in row["seconds"].items():
                curve = times[LAPACK if name in BY_HAND else name]
                curve[n] = min(seconds, curve.get(n, seconds))
    return times


def draw(rows: list[Row], path: Path) -> None:
    figure, axes = plt.subplots(2, 2, figsize=(9, 7.2), layout="constrained")
    lines = {}
    for ax, stem in zip(axes.flat, PANELS, strict=True):
        for name, curve in curves(rows, stem).items():
            style = {"linewidth": 1.2, "markersize": 4} | STYLES[name]
            (lines[name],) = ax.loglog(*zip(*sorted(curve.items()), strict=True), **style)
        ax.set_title(stem, fontsize=11)
        ax.set_xlabel("points, n")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.yaxis.set_major_formatter(lambda seconds, _: duration(seconds))
        ax.tick_params(which="minor", labelbottom=False, labelleft=False)
        ax.grid(alpha=0.3)
    names = [name for name in STYLES if name in lines]
    handles = [lines[name] for name in names]
    figure.legend(handles, names, loc="outside upper center", ncols=len(names), frameon=False)
    figure.savefig(path, dpi=95)
