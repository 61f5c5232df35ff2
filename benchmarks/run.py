"""Races gramian against its peers and prints a table: python benchmarks/run.py [pattern ...]"""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from harness import OURS, Job, Lap, Track, all_jobs

LEFT, RIGHT = "---", "--:"
COLUMNS = {
    "Job": LEFT,
    OURS: RIGHT,
    "Fastest peer": LEFT,
    "Lead": RIGHT,
    "Answers, ours / theirs": LEFT,
    "Peak MB, ours / theirs": RIGHT,
}

Row = dict[str, Any]


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.2g}'):g} {unit}"


def factor(ratio: float) -> str:
    return f"{float(f'{ratio:.2g}'):,g}×"


def summary(job: Job, laps: dict[str, Lap]) -> Row:
    """The result of one job, in a form that JSON can hold."""
    ours, peers = laps[OURS], {name: lap for name, lap in laps.items() if name != OURS}
    best = min(peers, key=lambda name: peers[name].seconds, default=None)
    errors = {name: job.error(ours.answer, lap.answer) for name, lap in peers.items() if job.error}
    return {
        "job": job.name,
        "topic": job.topic,
        "peer": best,
        "ratio": best and peers[best].seconds / ours.seconds,
        "difference": errors.get(best),
        "score": job.score,
        "scores": {name: float(lap.answer) for name, lap in laps.items() if job.score},
        "disagree": [name for name, error in errors.items() if not error <= job.tolerance],
        "seconds": {name: lap.seconds for name, lap in laps.items()},
        "peak_mb": {name: lap.peak_bytes / 1e6 for name, lap in laps.items()},
    }


def answers(row: Row) -> str:
    """How the answers of gramian and of the fastest peer compare."""
    text = ""
    if row["score"]:
        form = ".1f" if row["score"] == "log likelihood" else ".3g"
        text = f"{row['score']} {row['scores'][OURS]:{form}} / {row['scores'][row['peer']]:{form}}"
    elif row["difference"] is not None:
        text = f"differ by {row['difference']:.0e}" if row["difference"] else "equal"
    return text + (f" (disagrees with {', '.join(row['disagree'])})" if row["disagree"] else "")


def cells(row: Row) -> list[str]:
    """A `summary` as text, in the order of the `COLUMNS`. The largest jobs have no peer."""
    peer, seconds, peak = row["peer"], row["seconds"], row["peak_mb"]
    if peer is None:
        return [row["job"], duration(seconds[OURS]), "", "", "", f"{peak[OURS]:.0f}"]
    return [
        row["job"],
        duration(seconds[OURS]),
        f"{peer}, {duration(seconds[peer])}",
        factor(row["ratio"]),
        answers(row),
        f"{peak[OURS]:.0f} / {peak[peer]:.0f}",
    ]


def table_row(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def table(columns: dict[str, str], rows: Iterable[Sequence[str]] = ()) -> str:
    return "\n".join([table_row(columns), f"|{'|'.join(columns.values())}|", *map(table_row, rows)])


def argument_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("patterns", nargs="*", help="regular expressions for the jobs to run")
    parser.add_argument("--peers", default="", help="a regular expression for the peers to race")
    parser.add_argument("--seconds", type=float, default=0.15, help="the length of a turn")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender")
    parser.add_argument(
        "--processor-time",
        action="store_true",
        help="count processor time, which with one thread is fair on a busy machine too",
    )
    parser.add_argument("--data", help="the folder of real data sets; without it they are left out")
    parser.add_argument(
        "--json", type=Path, help="keep the results in this file, beside those of jobs not run now"
    )
    return parser


def measure(options: argparse.Namespace) -> tuple[list[Row], bool]:
    """Race the chosen jobs. Gives all known results in the jobs' order, and whether none failed."""
    if options.data:
        os.environ["GRAMIAN_DATA"] = options.data
    clock = time.process_time if options.processor_time else time.perf_counter
    jobs, track, rows = all_jobs(), Track(options.seconds, options.rounds, clock), {}
    if options.json and options.json.exists():
        rows = {row["job"]: row for row in json.loads(options.json.read_text())}
    print(table(COLUMNS))
    for job in jobs.values():
        if not re.search("|".join(options.patterns), f"{job.topic}: {job.name}"):
            continue
        peers = [name for name in job.contenders if name != OURS and re.search(options.peers, name)]
        if OURS not in (laps := track.race(job, [OURS, *peers])):
            continue
        rows[job.name] = summary(job, laps)
        print(table_row(cells(rows[job.name])), flush=True)
        if options.json:
            options.json.write_text(json.dumps(list(rows.values()), indent=1))
    track.close()
    if track.missing:
        print(f"\nNot installed, so not raced: {', '.join(sorted(track.missing))}")
    for failure in track.failures:
        print(failure, file=sys.stderr)
    succeeded = not track.failures and not any(row["disagree"] for row in rows.values())
    return [rows[name] for name in jobs if name in rows], succeeded


if __name__ == "__main__":
    sys.exit(not measure(argument_parser(__doc__).parse_args())[1])
