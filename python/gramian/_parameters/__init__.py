"""Hyperparameters: what users give, how each is transformed, and a model's vector of them."""

from .differences import by_columns, central_difference
from .hyperparameter import LARGEST, SMALLEST, Hyperparameter, per_column, positive, real
from .named import NamedParameters
from .param import Fixed, Param
from .user_function import UserFunction
from .vector import LARGEST_LOGARITHM, ParameterVector

__all__ = [
    "LARGEST",
    "LARGEST_LOGARITHM",
    "SMALLEST",
    "Fixed",
    "Hyperparameter",
    "NamedParameters",
    "Param",
    "ParameterVector",
    "UserFunction",
    "by_columns",
    "central_difference",
    "per_column",
    "positive",
    "real",
]
