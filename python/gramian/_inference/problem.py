"""Data that have been made ready for inference under any values of a model's hyperparameters."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from .._isa import core
from .latent import Latent
from .model import Model


class Effort(NamedTuple):
    """How one evaluation is to be made. By default it is as exact as float64 allows."""

    #: The least share of K's diagonal that is added to it.
    min_jitter: float = 0.0
    #: Whether it is one of a search's, which may start from the others and is not to predict.
    is_trial: bool = False
    #: Whether an iteration may stop once its evidence is as accurate as a search needs.
    is_rough: bool = False


EXACT = Effort()


class Problem(ABC):
    """Holds what the hyperparameters do not change: plans, designs and rearranged data."""

    #: The problems that this one wraps.
    parts: Sequence[Problem] = ()

    @abstractmethod
    def at(self, model: Model, effort: Effort = EXACT) -> Latent:
        """The latent function under the problem's model, with these hyperparameters."""

    def compiled(self, restricted: bool, min_jitter: float) -> core.LikelihoodFunction | None:
        """The same evidence as a function that the core evaluates alone, if it can."""
        return None

    def compiled_sites(
        self, is_rough: bool, others: Sequence[Problem] = ()
    ) -> core.LikelihoodFunction | None:
        """As `compiled`, under sites. It includes any `others`: further targets at these points."""
        return None

    def require_affordable(self, model: Model) -> None:  # noqa: B027
        """Raise what `at` would for a problem that is too large, if that is quick."""

    def mark_best(self) -> None:
        """Take the last evaluation as the best so far, by which rough ones judge their accuracy."""
        for part in self.parts:
            part.mark_best()
