"""Runs the jobs as run.py does, and writes the results into the manual.

    python benchmarks/report.py --data FOLDER

It draws the chart, and fills the marked places of the README, docs/performance.md and
docs/benchmarks.md.
"""

from __future__ import annotations

import platform
import re
import sys
from importlib import metadata
from pathlib import Path

from harness import BY_HAND, OURS
from run import COLUMNS, LEFT, RIGHT, Row, argument_parser, cells, duration, factor, measure, table

ROOT = Path(__file__).parents[1]
LEVEL = 0.9  # a ratio below this is a loss, and not the noise of timing

#: The jobs of the short table, which the README has too.
HEADLINES = [
    "Fit in 4 columns, n = 1,000",
    "Condition and predict in 8 columns, n = 3,000",
    "Condition and predict a smooth surface, n = 10,000",
    "Likelihood of a series, n = 1,000,000",
    "Fit students crossed with lecturers, n = 73,421",
    "`Vecchia`: fit and predict, n = 5,000",
]

#: The sections of the whole table, with the modules of their jobs.
SECTIONS = {
    "With nothing chosen": ["defaults"],
    "Time against n": ["curves"],
    "Dense models": ["fits", "regression", "outputs"],
    "Classes, counts and varying noise": ["likelihoods"],
    "Groups": ["groups"],
    "Series": ["series", "hierarchical"],
    "Maps and approximations": ["vecchia", "inducing", "grids", "geostatistics"],
    "The scikit-learn estimators": ["estimator"],
    "Matrices": ["matrices"],
}
PACKAGES = [
    *("NumPy", "SciPy", "torch", "scikit-learn", "CatBoost", "celerite2", "george", "GPBoost"),
    *("GPy", "GPyTorch", "GSTools", "Optuna", "SMT", "statsmodels", "tinygp"),
]


def lead(row: Row, peers: list[str]) -> str:
    """The lead over the fastest of these peers."""
    seconds = row["seconds"]
    best = min(peers, key=seconds.get, default=None)
    return f"{factor(seconds[best] / seconds[OURS])} ({best})" if best else ""


def headlines(rows: list[Row]) -> str:
    columns = {
        "Job": LEFT,
        OURS: RIGHT,
        "Lead over the fastest library": LEFT,
        "Over direct calls to LAPACK": LEFT,
    }
    lines = []
    for row in (row for name in HEADLINES for row in rows if row["job"] == name):
        libraries = [name for name in row["seconds"] if name not in {OURS, *BY_HAND}]
        by_hand = [name for name in row["seconds"] if name in BY_HAND]
        time = duration(row["seconds"][OURS])
        lines.append([row["job"], time, lead(row, libraries), lead(row, by_hand)])
    return table(columns, lines)


def without_memory(rows: list[Row]) -> str:
    return table(dict(list(COLUMNS.items())[:-1]), (cells(row)[:-1] for row in rows))


def sections(rows: list[Row]) -> str:
    tables = {
        title: [cells(row) for topic in topics for row in rows if row["topic"] == topic]
        for title, topics in SECTIONS.items()
    }
    return "\n\n".join(f"## {title}\n\n{table(COLUMNS, lines)}" for title, lines in tables.items())


def machine() -> str:
    from gramian import get_num_threads
    from gramian._isa import ISA

    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor, threads = named[1] if named else platform.processor(), get_num_threads()
    count = "one core" if threads == 1 else f"{threads} cores"
    return f"Measured on {count} of an {processor} processor, with {ISA.upper()}."


def versions() -> str:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    names = [name for name in PACKAGES if name.lower() in installed]
    return f"The peers were {', '.join(f'{name} {installed[name.lower()]}' for name in names)}."


def fill(page: Path, texts: dict[str, str]) -> None:
    """Replace what stands between each ``<!-- benchmarks: NAME -->`` and ``<!-- end -->``."""
    place = re.compile(r"(<!-- benchmarks: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    filled = place.sub(lambda m: f"{m[1]}\n{texts[m[2]]}\n\n{m[3]}", page.read_text("utf-8"))
    page.write_text(filled, "utf-8")


def main() -> bool:
    import chart  # here, since each contender's process imports this module

    rows, succeeded = measure(argument_parser(__doc__).parse_args())
    losses = [row for row in rows if row["peer"] and row["ratio"] < LEVEL]
    texts = {
        "headlines": f"{headlines(rows)}\n\n{machine()}",
        "defaults": without_memory([row for row in rows if row["topic"] == "defaults"]),
        "losses": without_memory([row for row in losses if row["topic"] != "defaults"]),
        "all": f"{machine()} {versions()}\n\n{sections(rows)}",
    }
    for page in "README.md", "docs/performance.md", "docs/benchmarks.md":
        fill(ROOT / page, texts)
    chart.draw(rows, ROOT / "docs/img/speed.png")
    return succeeded


if __name__ == "__main__":
    sys.exit(not main())
