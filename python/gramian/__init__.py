"""Gaussian processes that expect singular Gram matrices, and are fast."""

import importlib
from typing import TYPE_CHECKING, Any

from . import _description
from ._errors import ConvergenceError, JitterWarning, ModelWarning, NotPositiveDefiniteError
from ._inference.likelihoods import (
    Bernoulli,
    Binomial,
    Heteroscedastic,
    Multiclass,
    Poisson,
    StudentT,
)
from ._inference.mean_function import Mean
from ._inference.means import Trend
from ._inference.polynomial import PolynomialTrend
from ._kernels import (
    RBF,
    SHO,
    Categorical,
    Constant,
    Cosine,
    Custom,
    Kernel,
    Linear,
    Matern,
    Outputs,
    Periodic,
    PerTarget,
    Power,
    Product,
    RationalQuadratic,
    Rotated,
    Seasonal,
    Sphere,
    Spherical,
    Sum,
    Warped,
)
from ._matrices import Cholesky, Selection, cholesky, gram, select_points, spectrum, sqrt_psd
from ._models.functions import SampledFunctions
from ._models.gp import GP
from ._models.posterior import Posterior
from ._models.results import Explanation, Prediction, PredictionGradient, TrendEstimate
from ._parameters import Fixed, Param
from ._runtime import get_num_threads, set_num_threads, show_config
from ._solvers import Dense, Grouped, Hierarchical, Inducing, LowRank, StateSpace
from ._spectrum import Spectrum
from ._version import __version__ as __version__

if TYPE_CHECKING:
    from ._decisions.minimize import minimize
    from ._decisions.suggest import suggest
    from ._default import fit
    from ._fitting.report import FitReport
    from ._solvers.vecchia import Vecchia
    from ._storage import load, save
    from ._variogram import Variogram, variogram

__all__ = [
    "GP",
    "RBF",
    "SHO",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Cholesky",
    "Constant",
    "ConvergenceError",
    "Cosine",
    "Custom",
    "Dense",
    "Explanation",
    "FitReport",
    "Fixed",
    "Grouped",
    "Heteroscedastic",
    "Hierarchical",
    "Inducing",
    "JitterWarning",
    "Kernel",
    "Linear",
    "LowRank",
    "Matern",
    "Mean",
    "ModelWarning",
    "Multiclass",
    "NotPositiveDefiniteError",
    "Outputs",
    "Param",
    "PerTarget",
    "Periodic",
    "Poisson",
    "PolynomialTrend",
    "Posterior",
    "Power",
    "Prediction",
    "PredictionGradient",
    "Product",
    "RationalQuadratic",
    "Rotated",
    "SampledFunctions",
    "Seasonal",
    "Selection",
    "Spectrum",
    "Sphere",
    "Spherical",
    "StateSpace",
    "StudentT",
    "Sum",
    "Trend",
    "TrendEstimate",
    "Variogram",
    "Vecchia",
    "Warped",
    "cholesky",
    "fit",
    "get_num_threads",
    "gram",
    "load",
    "minimize",
    "save",
    "select_points",
    "set_num_threads",
    "show_config",
    "spectrum",
    "sqrt_psd",
    "suggest",
    "variogram",
]

#: The modules of the names that conditioning and prediction can do without.
_IMPORTED_ON_USE = {
    "FitReport": "_fitting.report",
    "Variogram": "_variogram",
    "Vecchia": "_solvers.vecchia",
    "fit": "_default",
    "load": "_storage",
    "minimize": "_decisions.minimize",
    "save": "_storage",
    "suggest": "_decisions.suggest",
    "variogram": "_variogram",
}
_description.IMPORTED_ON_USE.update(
    _IMPORTED_ON_USE,
    ClockMap="_kernels.embedding",
    LevelMap="_kernels.embedding",
    Textbook="reference",
)


def __getattr__(name: str) -> Any:
    """Import those on first use, and the parts that bring in SciPy or an extra."""
    if name in ("jax", "optuna", "plot", "reference", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _IMPORTED_ON_USE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_IMPORTED_ON_USE[name]}")
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
