"""Normal errors, which is what ``likelihood=None`` stands for."""

from __future__ import annotations

from typing import Any

from .base import Likelihood


class GaussianNoise(Likelihood, abstract=True):
    """y is the function plus a normal error, whose variance is the model's noise.

    Inference is exact, so this likelihood has no sites, and its response is normal. Users and
    files never name it.
    """

    is_gaussian = uses_noise = True

    def __reduce__(self) -> Any:
        return "GAUSSIAN"


GAUSSIAN = GaussianNoise()
