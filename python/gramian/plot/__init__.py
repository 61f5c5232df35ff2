"""Pictures of spectra, samples and posteriors, which need the ``plot`` extra.

Each function draws on ``ax``, or on a new figure without it, and returns it. A picture of several
panels divides the space of ``ax``, which keeps the first; a sequence of axes takes one panel each.
"""

from ._checks import check
from ._explain import explain
from ._functions import posterior, samples
from ._progress import progress
from ._spectrum import spectrum
from ._variogram import variogram

__all__ = ["check", "explain", "posterior", "progress", "samples", "spectrum", "variogram"]
