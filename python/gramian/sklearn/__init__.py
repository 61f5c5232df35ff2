"""A scikit-learn estimator: change the import, and keep the rest of the code."""

from .._extras import require

require("sklearn", "sklearn")

from ._regressor import GaussianProcessRegressor  # noqa: E402

__all__ = ["GaussianProcessRegressor"]

# Pickles then name the public place, which lasts.
GaussianProcessRegressor.__module__ = __name__
