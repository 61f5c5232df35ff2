"""Several targets, or their components, each with a model of its own."""

from .latent import PerTargetLatent, PerTargetProblem, joined
from .model import PerTargetModel

__all__ = ["PerTargetLatent", "PerTargetModel", "PerTargetProblem", "joined"]
