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

HEADER = (
    "| Job | gramian | Fastest peer | Ratio | Target | Difference | Peak MB, ours / peer |\n"
    "|---|--:|---|--:|--:|--:|--:|"
)


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def summary(job: Job, laps: dict[str, Lap]) -> dict[str, Any]:
    ours, peers = laps[OURS], {name: lap for name, lap in laps.items() if name != OURS}
    best = min(peers, key=lambda name: peers[name].seconds)
    errors = {name: job.error(ours.answer, lap.answer) for name, lap in peers.items() if job.error}
    return {
        "job": job.name,
        "peer": best,
        "ratio": peers[best].seconds / ours.seconds,
        "target": job.target,
        "difference": errors.get(best),
        "disagree": [name for name, error in errors.items() if not error <= job.tolerance],
        "seconds": {name: lap.seconds for name, lap in laps.items()},
        "peak_mb": {name: lap.peak_bytes / 1e6 for name, lap in laps.items()},
    }


def table_row(row: dict[str, Any]) -> str:
    peer, seconds, peak = row["peer"], row["seconds"], row["peak_mb"]
    missed = " missed" if row["ratio"] < row["target"] else ""
    disagree = f" (disagrees with {', '.join(row['disagree'])})" if row["disagree"] else ""
    gap = "" if row["difference"] is None else f"{row['difference']:.0e}".replace("0e+00", "0")
    return (
        f"| {row['job']} | {duration(seconds[OURS])} | {peer}, {duration(seconds[peer])}"
        f" | {row['ratio']:.2f} | {row['target']:g}{missed} | {gap}{disagree}"
        f" | {peak[OURS]:.0f} / {peak[peer]:.0f} |"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions for the jobs to run")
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
    if options.list:
        print("\n".join(job.name for job in jobs))
        return 0

    track, rows = Track(options.seconds, options.rounds), []
    print(HEADER)
    for job in jobs:
        peers = [name for name in job.contenders if name != OURS and re.search(options.peers, name)]
        laps = track.race(job, [OURS, *peers]) if peers else {}
        if len(laps) < 2:
            continue
        rows.append(summary(job, laps))
        each = "".join(f" {name} {duration(lap.seconds)};" for name, lap in laps.items())
        print(table_row(rows[-1]) + (each if options.each else ""), flush=True)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1))
    track.close()
    if track.missing:
        print(f"\nNot installed, so not raced: {', '.join(sorted(track.missing))}")
    return int(any(row["disagree"] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
