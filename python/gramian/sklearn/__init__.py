"""scikit-learn estimators: change the import, and keep the rest of the code."""

from .._extras import require

require("sklearn", "sklearn")

from ._binary import BinaryLaplaceClassifier  # noqa: E402
from ._classifier import GaussianProcessClassifier  # noqa: E402
from ._regressor import GaussianProcessRegressor  # noqa: E402

__all__ = ["GaussianProcessClassifier", "GaussianProcessRegressor"]

# Pickles then name the public place, which lasts.
GaussianProcessRegressor.__module__ = GaussianProcessClassifier.__module__ = __name__
BinaryLaplaceClassifier.__module__ = __name__
