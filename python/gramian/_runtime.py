"""The size of the thread pool, and a report of what is running."""

import math
import os

import numpy as np
import threadpoolctl

from . import _cgroups
from ._inputs.arrays import integer
from ._isa import AVAILABLE, ISA, core
from ._version import __version__

MAX_THREADS = 1024


def set_num_threads(n: int) -> None:
    """Set how many threads gramian's arithmetic may use. Results never depend on it.

    Parameters
    ----------
    n : int
        From 1 to 1024. The default is the number of CPUs that the process may run on, or its
        container's CPU quota or ``OMP_NUM_THREADS`` if one of those is less.
    """
    core.set_num_threads(integer(n, "n", least=1, most=MAX_THREADS))


def get_num_threads() -> int:
    """Return how many threads gramian's arithmetic may use."""
    return core.num_threads()


def show_config() -> None:
    """Print the versions, the instruction set and the number of threads in use."""
    print(f"gramian {__version__}")
    print(f"instruction set: {ISA} (available: {', '.join(AVAILABLE)})")
    print(f"threads: {get_num_threads()}")
    print(f"Eigen: {core.eigen_version}")
    print(f"NumPy: {np.__version__}")


def _default_threads() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    wanted = int(asked) if asked.isdecimal() and int(asked) > 0 else MAX_THREADS
    return math.ceil(min(cpus, _cgroups.cpu_quota(), wanted, MAX_THREADS))


class _Controller(threadpoolctl.LibController):  # type: ignore[misc]
    """Lets threadpoolctl see and limit the pool."""

    user_api = internal_api = "gramian"
    filename_prefixes = (f"_core_{ISA}.",)
    check_symbols = (f"PyInit__core_{ISA}",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        core.set_num_threads(min(max(num_threads, 1), MAX_THREADS))

    def get_version(self) -> str:
        return __version__


core.set_num_threads(_default_threads())
threadpoolctl.register(_Controller)
