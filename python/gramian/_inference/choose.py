"""The kind of inference that a model calls for."""

from __future__ import annotations

from collections.abc import Sequence

from .._solvers import Connection
from .gaussian import Gaussian
from .latent import Latent, Stage
from .model import Model
from .observations import Observations
from .outputs import correlated


def latent_of(
    model: Model,
    observed: Observations,
    pending: Observations | None = None,
    client: Connection | None = None,
    *,
    stages: Sequence[Stage] | None = None,
    warns: bool = True,
) -> Latent:
    """The latent function of a model that has come from `for_data`. See `Gaussian`."""
    kind = correlated if model.kernel.has_outputs else Gaussian
    return kind(model, observed, pending, client, stages=stages, warns=warns)
