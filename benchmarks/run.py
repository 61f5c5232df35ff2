"""Races gramian against its peers and prints a table: python benchmarks/run.py [pattern ...]"""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import Any

from harness import OURS, Job, Lap, Track, all_jobs

LEFT, RIGHT, PEAK = "---", "--:", "Peak MB, ours / theirs"
COLUMNS = {
    "Job": LEFT,
    OURS: RIGHT,
    "Against": LEFT,
    "Ratio": RIGHT,
    "Target": RIGHT,
    "Difference": RIGHT,
    PEAK: RIGHT,
}


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def summary(job: Job, laps: dict[str, Lap]) -> dict[str, Any]:
    ours, peers = laps[OURS], {name: lap for name, lap in laps.items() if name != OURS}
    best = min(peers, key=lambda name: peers[name].seconds, default=None)
    errors = {name: job.error(ours.answer, lap.answer) for name, lap in peers.items() if job.error}
    return {
        "job": job.name,
        "topic": job.topic,
        "peer": best,
        "ratio": best and peers[best].seconds / ours.seconds,
        "target": job.target,
        "difference": errors.get(best),
        "disagree": [name for name, error in errors.items() if not error <= job.tolerance],
        "seconds": {name: lap.seconds for name, lap in laps.items()},
        "peak_mb": {name: lap.peak_bytes / 1e6 for name, lap in laps.items()},
    }


def cells(row: dict[str, Any]) -> dict[str, str]:
    """A row of `summary` as text, by column. The largest jobs of a curve have no peer."""
    peer, seconds, peak = row["peer"], row["seconds"], row["peak_mb"]
    own = {"Job": row["job"], OURS: duration(seconds[OURS]), PEAK: f"{peak[OURS]:.0f}"}
    if peer is None:
        return own
    disagree = f" (disagrees with {', '.join(row['disagree'])})" if row["disagree"] else ""
    gap = "" if row["difference"] is None else f"{row['difference']:.0e}".replace("0e+00", "0")
    return own | {
        "Against": f"{peer}, {duration(seconds[peer])}",
        "Ratio": f"{row['ratio']:.2f}",
        "Target": f"{row['target']:.3g}" + " missed" * (row["ratio"] < row["target"]),
        "Difference": gap + disagree,
        PEAK: f"{peak[OURS]:.0f} / {peak[peer]:.0f}",
    }


def table_head(columns: dict[str, str]) -> str:
    return f"{table_row(columns, {name: name for name in columns})}\n|{'|'.join(columns.values())}|"


def table_row(columns: dict[str, str], texts: dict[str, str]) -> str:
    return f"| {' | '.join(texts.get(name, '') for name in columns)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions for the jobs to run")
    parser.add_argument("--skip", help="a regular expression for jobs to leave out")
    parser.add_argument("--list", action="store_true", help="name the jobs and stop")
    parser.add_argument("--peers", default="", help="a regular expression for the peers to race")
    parser.add_argument("--each", action="store_true", help="also print every contender's time")
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a turn")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender")
    parser.add_argument("--data", help="the folder of real data sets; without it they are left out")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    options = parser.parse_args()
    if options.data:
        os.environ["GRAMIAN_DATA"] = options.data
    patterns = options.patterns or [""]
    jobs = [job for job in all_jobs().values() if any(re.search(p, job.name) for p in patterns)]
    jobs = [job for job in jobs if not (options.skip and re.search(options.skip, job.name))]
    if options.list:
        print("\n".join(job.name for job in jobs))
        return 0

    track, rows = Track(options.seconds, options.rounds), []
    print(table_head(COLUMNS))
    for job in jobs:
        peers = [name for name in job.contenders if name != OURS and re.search(options.peers, name)]
        laps = track.race(job, [OURS, *peers]) if peers or len(job.contenders) == 1 else {}
        if OURS not in laps:
            continue
        rows.append(summary(job, laps))
        each = "".join(f" {name} {duration(lap.seconds)};" for name, lap in laps.items())
        print(table_row(COLUMNS, cells(rows[-1])) + (each if options.each else ""), flush=True)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    track.close()
    if track.missing:
        print(f"\nNot installed, so not raced: {', '.join(sorted(track.missing))}")
    for failure in track.failures:
        print(failure, file=sys.stderr)
    return int(bool(track.failures) or any(row["disagree"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
