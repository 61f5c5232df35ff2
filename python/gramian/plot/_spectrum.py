"""The eigenvalues of a matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _matrices
from .._kernels import Kernel
from .._spectrum import Spectrum
from .._types import ArrayLike
from ._canvas import DASHED, RED, axes


def spectrum(
    K: ArrayLike | Kernel | Spectrum, X: ArrayLike | None = None, *, ax: Any = None, **style: Any
) -> Any:
    """Plot the magnitudes of the eigenvalues on a log axis, with the clipping threshold.

    Negative eigenvalues are crosses. Any that are exactly zero have no place on the axis.

    Parameters
    ----------
    K : array_like of shape (n, n), Kernel or Spectrum
    X : array_like, shape (n, d) or (n,), optional
        The points, if K is a kernel.
    ax : matplotlib.axes.Axes, optional
    **style
        For the markers of the positive eigenvalues, as `matplotlib.axes.Axes.plot` takes them.

    Returns
    -------
    matplotlib.axes.Axes
    """
    diagnosis = K if isinstance(K, Spectrum) else _matrices.spectrum(K, X)
    values, ax = diagnosis.eigenvalues, axes(ax)
    index, positive, negative = np.arange(1, len(values) + 1), values > 0, values < 0
    ax.plot(index[positive], values[positive], ".", **{"label": "positive", **style})
    if negative.any():
        label = f"negative ({diagnosis.n_negative})"
        ax.plot(index[negative], -values[negative], "x", color=RED, ms=4, mew=0.8, label=label)
    if diagnosis.threshold > 0:
        ax.axhline(diagnosis.threshold, label="clipping threshold", **DASHED)
        ax.set_yscale("log")
    ax.set(xlabel="index", ylabel="|eigenvalue|")
    ax.legend(loc="upper right", fontsize="small")
    return ax
