"""Hyperparameters: what users give, how each is transformed, and a model's vector of them."""

from .hyperparameter import LARGEST, SMALLEST, Hyperparameter, per_column, positive, real
from .param import Fixed, Param
from .vector import ParameterVector

__all__ = [
    "LARGEST",
    "SMALLEST",
    "Fixed",
    "Hyperparameter",
    "Param",
    "ParameterVector",
    "per_column",
    "positive",
    "real",
]
