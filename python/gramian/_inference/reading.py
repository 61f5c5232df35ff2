"""From a model and what users give to checked data."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .. import _inputs
from .._kernels.maps import globes_of
from .._types import Array, ArrayLike
from .means import is_trend
from .model import Model
from .observations import Observations, observe


def observe_for(
    model: Model,
    X: ArrayLike,
    y: ArrayLike | None,
    y_var: ArrayLike | None,
    exposure: ArrayLike | None,
    earlier: Observations | None = None,
    kept: bool = True,
    texts: bool = False,
) -> tuple[Model, Observations]:
    """As `observe`, with the model whose likelihood has learnt what it needs of these data."""
    likelihood, gaps = model.likelihood, model.kernel.has_outputs
    texts = texts or model.has_levels
    if likelihood.is_gaussian and exposure is None:
        return model, _with_globes(model, observe(X, y, y_var, earlier, kept, texts, gaps), earlier)
    _inputs.check_aligned(X=X, y=y, exposure=exposure)
    if y is not None:
        likelihood, y = likelihood.read(y)
    data = observe(X, y, y_var, earlier, kept, texts, gaps)
    data = data._replace(exposure=checked_exposure(model, exposure, len(data.X)))
    likelihood.check(data)
    return replace(model, likelihood=likelihood), _with_globes(model, data, earlier)


def _with_globes(model: Model, data: Observations, earlier: Observations | None) -> Observations:
    """A model's first data, marked with the longitudes that its trend must count without a seam."""
    is_first = len(data.X) > 0 and (earlier is None or len(earlier.X) == 0)
    if not (is_first and is_trend(model.mean) and model.mean != "constant"):
        return data
    globes = globes_of(model.kernel.for_columns(data.schema.names), data.schema.width)
    return data._replace(schema=data.schema._replace(globes=globes)) if globes else data


def checked_exposure(model: Model, exposure: ArrayLike | None, n: int) -> Array | float:
    """The exposure of each of n points, or one if the user gave none."""
    if exposure is None:
        return 1.0
    if not model.likelihood.takes_exposure:
        raise ValueError("exposure belongs to counts: give the model likelihood=gm.Poisson()")
    array = _inputs.floats(exposure, "exposure")
    if array.shape not in ((), (n,), (n, 1)):
        raise ValueError(
            f"exposure must be one number, or one for each of {n} points, not shape {array.shape}"
        )
    if (wrong := array < 0).any():
        raise ValueError(
            f"exposure must be zero or positive, but is not{_inputs.at(_inputs.first(wrong))}"
        )
    return np.full(n, array.ravel())
