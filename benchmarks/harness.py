"""Races contenders on a job, each in a process of its own, and compares their answers."""

from __future__ import annotations

import ctypes
import gc
import importlib
import multiprocessing
import pkgutil
import statistics
import sys
import time
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

OURS = "gramian"
#: The peers that are code written for the one job, on BLAS, LAPACK or an FFT.
BY_HAND = {"NumPy", "SciPy", "PyTorch"}
SETTLE = 0.12  # seconds for the last contender's BLAS threads to stop spinning
LONG = 1.0  # seconds: a call that takes longer is run twice, and no more

Clock = Callable[[], float]


def difference(ours: Any, theirs: Any) -> float:
    """The largest difference between two answers, relative to the largest entry."""
    if isinstance(ours, tuple):
        return max(difference(a, b) for a, b in zip(ours, theirs, strict=True))
    ours, theirs = np.ravel(ours), np.ravel(theirs)
    return float(np.abs(ours - theirs).max() / (np.abs(theirs).max() or 1))


def shortfall(ours: float, theirs: float) -> float:
    """By how much our answer is the lower, as of a log likelihood."""
    return max(theirs - ours, 0.0)


def excess(ours: float, theirs: float) -> float:
    """By how much our answer is the higher, as of a loss."""
    return max(ours - theirs, 0.0)


@dataclass(frozen=True)
class Job:
    """One row of the table.

    Each contender is called with `*inputs()`. It imports its library, does whatever a user would do
    only once, and returns the function to time. `digest` reduces that function's result to the
    answer: a number, an array, or a tuple of them. `error(ours, theirs)` is held to `tolerance`.
    """

    name: str
    inputs: Callable[[], tuple[Any, ...]]
    contenders: Mapping[str, Callable[..., Callable[[], Any]]]
    tolerance: float = 1e-8
    digest: Callable[[Any], Any] = lambda result: result
    #: None if the contenders answer different questions.
    error: Callable[[Any, Any], float] | None = difference
    #: What the answer is, if it is a number to show beside the peer's, such as "RMSE".
    score: str = ""
    #: A job of many seconds is run once, and its first run is the one that is timed.
    once: bool = False
    #: The module that lists it, which `all_jobs` fills in.
    topic: str = ""


@dataclass
class Lap:
    """What one contender did."""

    times: list[float] = field(default_factory=list)
    peak_bytes: float = float("nan")
    answer: Any = None

    @property
    def seconds(self) -> float:
        return min(self.times)


def all_jobs() -> dict[str, Job]:
    """The JOBS of every module in the jobs folder, by name."""
    names = [info.name for info in pkgutil.iter_modules([str(Path(__file__).parent / "jobs")])]
    return {
        job.name: replace(job, topic=name)
        for name in names
        for job in getattr(importlib.import_module(f"jobs.{name}"), "JOBS", ())
    }


class Track:
    """The contenders' processes, which last from job to job."""

    def __init__(self, seconds: float, rounds: int, clock: Clock) -> None:
        self.seconds, self.rounds, self.clock = seconds, rounds, clock
        self.missing: set[str] = set()
        self.failures: list[str] = []
        self._processes: dict[str, ProcessPoolExecutor] = {}

    def race(self, job: Job, contenders: list[str]) -> dict[str, Lap]:
        """Contenders take turns, and each is given the median time of its best turn."""
        laps = {}
        for name in contenders:
            try:
                laps[name] = self._call(name, _start, job.name, name, self.clock)
            except ModuleNotFoundError:
                self.missing.add(name)
            except Exception as error:  # the other jobs of a long run are still wanted
                self.failures.append(f"{job.name}: {name} raised {error!r}")
                self._processes.pop(name).shutdown()
        for turn in range(0 if job.once else self.rounds):
            peers = [lap.seconds for name, lap in laps.items() if name != OURS]
            for name, lap in laps.items():
                is_close = name == OURS or lap.seconds < 1.5 * min(peers)
                if turn == 0 or (is_close and lap.seconds < LONG):
                    lap.times.append(self._call(name, _time, self.seconds, self.clock))
        for name in laps:
            self._processes[name].submit(_finish).result()
        return laps

    def close(self) -> None:
        for process in self._processes.values():
            process.shutdown()

    def _call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self._processes:
            self._processes[name] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        time.sleep(SETTLE)
        return self._processes[name].submit(function, *arguments).result()


# What follows runs in a contender's process.

_RUNNING: list[Callable[[], Any]] = []


def _start(job_name: str, contender: str, clock: Clock) -> Lap:
    warnings.simplefilter("ignore")
    job = all_jobs()[job_name]
    _RUNNING[:] = [job.contenders[contender](*job.inputs())]
    before = _reset_peak()
    start = clock()
    result = _RUNNING[0]()
    seconds = clock() - start
    return Lap([seconds], _resident("VmHWM") - before, job.digest(result))


def _time(seconds: float, clock: Clock) -> float:
    times: list[float] = []
    end = clock() + seconds
    while not times or clock() < end:
        start = clock()
        _RUNNING[0]()
        times.append(clock() - start)
    return statistics.median(times)


def _finish() -> None:
    _RUNNING.clear()


def _reset_peak() -> float:
    if sys.platform == "linux":
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    return _resident("VmRSS")


def _resident(key: str) -> float:
    if sys.platform != "linux":
        return float("nan")
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024.0 * next(int(line.split()[1]) for line in lines if line.startswith(key))
