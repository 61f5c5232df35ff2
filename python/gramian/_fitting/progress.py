"""Counts a fit's evaluations, and shows them to a user who is waiting."""

from __future__ import annotations

import math
import sys
import time
from typing import Any

PATIENCE = 2.0  # seconds before a bar appears unasked


class Progress:
    """If `shown` is None, a bar appears once the fit runs long in a terminal or a notebook."""

    def __init__(self, shown: bool | None) -> None:
        delay = bar_delay(shown)
        self.evaluations = 0
        self._bar: Any = None
        self._due = math.inf if delay is None else time.monotonic() + delay

    def count(self, points: int, evaluations: int) -> None:
        """Record some evaluations of the likelihood, on this many points."""
        self.evaluations += evaluations
        if self._bar is None:
            if time.monotonic() < self._due:
                return
            from tqdm import tqdm

            self._bar = tqdm(desc="fitting", unit=" evaluations", leave=False)
        self._bar.set_postfix(points=points, refresh=False)
        self._bar.update(self.evaluations - self._bar.n)

    def close(self) -> None:
        """Take the bar away."""
        if self._bar is not None:
            self._bar.close()


def bar_delay(shown: bool | None) -> float | None:
    """Check a user's ``progress=``. Returns the seconds before a bar appears, if one does."""
    if shown not in (None, True, False):
        raise TypeError(f"progress must be True, False or None, not {shown!r}")
    if shown is None:
        return PATIENCE if _is_watched() else None
    return 0.0 if shown else None


def _is_watched() -> bool:
    try:
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    except (AttributeError, ValueError):  # there is no stderr, or it is closed
        return False
