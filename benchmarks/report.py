"""Writes run.py's results into the manual: python benchmarks/report.py results.json [more.json ...]

A job in a later file replaces the same job in an earlier one. It writes the chart, the short tables
of the performance page and the README, and the page with every job.
"""

from __future__ import annotations

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import chart
from harness import BY_HAND, LIBRARIES, OURS
from run import COLUMNS, LEFT, RIGHT, cells, duration, table_head, table_row

ROOT = Path(__file__).parents[1]
LEVEL = 0.95  # a ratio below this is a loss, and not the noise of timing
MARKED = re.compile(
    r"(?<=<!-- written by benchmarks/report\.py -->\n).*?(?=<!-- end -->)", re.DOTALL
)

#: The short table: each job, and what to call it. The README has the first few.
HEADLINES = {
    "curve: whole fit, n = 1000": "A whole fit, 1,000 points",
    "curve: dense model, n = 3000": "Condition and predict, 3,000 points with no structure",
    "curve: smooth surface, n = 10000": "Condition and predict, a smooth surface of 10,000 points",
    "series likelihood, n = 1000000": "The likelihood of a series of a million points",
    "curve: whole fit, n = 100": "A whole fit, 100 points",
    "fit concrete": "A whole fit to the concrete data, in 8 dimensions",
    "fit CO2": "A whole fit of four summands to the CO2 record",
    "estimator fit, a length a column, n = 1000, d = 4": (
        "scikit-learn's regressor with the import changed, 1,000 points"
    ),
    "estimator fit and predict, Matérn on a line, n = 1203, m = 500": (
        "The same on a series of 1,203 points, with predictions"
    ),
    "classifier fit and predict_proba, one length, n = 700": (
        "scikit-learn's classifier with the import changed, 700 points"
    ),
    "fit, Poisson, n = 500": "A whole fit to 500 counts",
    "line likelihood, RationalQuadratic, n = 15000": (
        "The likelihood of 15,000 points on a line, under `RationalQuadratic`"
    ),
    "two Matérn fields, 1024 by 1024 cells, against SciPy": "Two Matérn fields on 1024² cells",
    "Vecchia fit and predict, n = 2000": "Fit and predict with Vecchia, 2,000 points",
    "fit three outputs with gaps, Jura": "Co-kriging of three metals in the Jura",
    "sqrt_psd, smooth, n = 2000, d = 2": "The root of a smooth kernel's matrix, n = 2,000",
}
IN_README = 4

#: The sections of the whole table, with the modules of their jobs. Any other gets one of its own.
SECTIONS = {
    "Time against n": ["curves"],
    "Dense models": ["regression", "posterior", "kernels"],
    "Fitting": ["fits", "outputs"],
    "Classes, counts and varying noise": ["likelihoods"],
    "The scikit-learn estimators": ["estimator"],
    "Series": ["series", "hierarchical"],
    "Surfaces and maps": ["low_rank", "grids", "geostatistics"],
    "Approximations": ["vecchia", "inducing"],
    "Matrices": ["matrices"],
}
ITSELF = "Against itself"
PREFACE = """\
# All benchmarks

`benchmarks/report.py` writes this page. [Performance](performance.md#method) has the machine and the
method.

| Column or word | Meaning |
|---|---|
| Against, ratio | The fastest other contender, and its time over ours |
| Difference | Between the two answers, relative to their largest entry. For a fit, how far our log likelihood falls short, or our error on held-out data, or by how much our held-out loss is the worse. |
| Peak | The resident memory that the first call adds. gramian [reuses blocks](install.md#memory), so a small job can add none. |
| n, d, m | Points, columns and queries |
| Kernel | Unless the job names one: RBF, Matérn 3/2 for a series, and Matérn 1/2 under Vecchia |
"""  # noqa: E501

Row = dict[str, Any]


def is_library(name: str) -> bool:
    return name.partition(",")[0] in LIBRARIES


def is_against_itself(row: Row) -> bool:
    return row["peer"] is not None and not (is_library(row["peer"]) or row["peer"] in BY_HAND)


def table(columns: dict[str, str], rows: list[dict[str, str]]) -> str:
    return "\n".join([table_head(columns), *(table_row(columns, row) for row in rows)]) + "\n"


def lead(row: Row, names: list[str]) -> str:
    """Over the fastest of these contenders."""
    if not names:
        return ""
    seconds = row["seconds"]
    best = min(names, key=seconds.get)
    return f"{float(f'{seconds[best] / seconds[OURS]:.2g}'):g}× ({best})"


def short_table(rows: dict[str, Row], jobs: list[str]) -> str:
    columns = {
        "Job": LEFT,
        OURS: RIGHT,
        "Lead over the fastest GP library": LEFT,
        "Over tuned code by hand": LEFT,
    }
    lines = []
    for row in (rows[job] for job in jobs if job in rows):
        seconds = row["seconds"]
        peers = [list(filter(is_library, seconds)), [name for name in seconds if name in BY_HAND]]
        texts = HEADLINES[row["job"]], duration(seconds[OURS]), *(lead(row, each) for each in peers)
        lines.append(dict(zip(columns, texts, strict=True)))
    return table(columns, lines)


def whole_page(rows: dict[str, Row]) -> str:
    titles = {topic: title for title, topics in SECTIONS.items() for topic in topics}
    sections: dict[str, list[Row]] = defaultdict(list, {title: [] for title in SECTIONS})
    for row in sorted(rows.values(), key=is_against_itself):
        title = titles.get(row["topic"], row["topic"].replace("_", " ").capitalize())
        sections[ITSELF if is_against_itself(row) else title].append(row)
    columns = {name: side for name, side in COLUMNS.items() if name != "Target"}
    return PREFACE + "".join(
        f"\n## {title}\n\n{table(columns, list(map(cells, own)))}"
        for title, own in sections.items()
        if own
    )


def fill(page: Path, text: str) -> None:
    filled, count = MARKED.subn(lambda _: f"\n{text}\n", page.read_text("utf-8"))
    if count != 1:
        raise ValueError(f"{page} must have one marked place for its table, not {count}")
    page.write_text(filled, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="what run.py --json wrote")
    files = parser.parse_args().files
    rows = {row["job"]: row for file in files for row in json.loads(file.read_text())}

    chart.draw(rows, ROOT / "docs/img/speed.png")
    fill(ROOT / "docs/performance.md", short_table(rows, list(HEADLINES)))
    fill(ROOT / "README.md", short_table(rows, list(HEADLINES)[:IN_README]))
    (ROOT / "docs/benchmarks.md").write_text(whole_page(rows), "utf-8")

    for job in HEADLINES.keys() - rows.keys():
        print(f"Not run, so not in the short table: {job}")
    for job, row in rows.items():
        if row["disagree"]:
            print(f"Disagrees with {', '.join(row['disagree'])}: {job}")
        if row["peer"] and not is_against_itself(row) and row["ratio"] < LEVEL:
            print(f"A loss for the performance page to explain, {row['ratio']:.2f}: {job}")


if __name__ == "__main__":
    main()
