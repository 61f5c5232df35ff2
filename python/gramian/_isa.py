"""Loads the compiled core for the best instruction set that this machine runs."""

import importlib
import importlib.util
import os
from typing import TYPE_CHECKING

from . import _probe

__all__ = ["AVAILABLE", "ISA", "core"]

AVAILABLE = [
    name
    for name in ("baseline", "avx2", "avx512")[: _probe.level + 1]
    if importlib.util.find_spec(f"gramian._core_{name}") is not None
]
if not AVAILABLE:
    raise ImportError(
        "gramian was compiled for a newer processor than this one. Install it again on this"
        " machine, or build it for every processor with pip's -Ccmake.define.GRAMIAN_ISAS=all"
    )

ISA = os.environ.get("GRAMIAN_ISA") or AVAILABLE[-1]
if ISA not in AVAILABLE:
    raise ImportError(f"GRAMIAN_ISA is {ISA!r}, but this build and processor offer {AVAILABLE}")

if TYPE_CHECKING:
    from . import _core as core
else:
    core = importlib.import_module(f"gramian._core_{ISA}")
