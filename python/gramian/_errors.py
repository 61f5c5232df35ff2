"""The public exceptions and warnings."""

import os
import sys
import traceback
import warnings

from numpy.linalg import LinAlgError


class NotPositiveDefiniteError(LinAlgError):
    """A matrix is further from semidefinite than rounding can explain."""

    __module__ = "gramian"


class ConvergenceError(ArithmeticError):
    """The approximation to a likelihood did not reach its fixed point."""

    __module__ = "gramian"


class JitterWarning(RuntimeWarning):
    """A model has too little noise: for float64 to resolve, or for its data."""

    __module__ = "gramian"


class ModelWarning(UserWarning):
    """A model cannot hold its data as it stands, or is slow on them. The message has the remedy."""

    __module__ = "gramian"


def warn(text: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called into the package."""
    package = os.path.dirname(__file__) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, category, stacklevel=level)


def raised_by_user(error: BaseException) -> bool:
    """Whether an exception that the package has caught came out of a user's own function."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames}
    return not packages <= {__package__, "numpy", "scipy", *sys.stdlib_module_names} - {"__main__"}
