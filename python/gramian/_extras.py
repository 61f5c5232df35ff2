"""Imports an optional dependency, or says how to install it."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, which comes with the named extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this part of gramian needs {error.name}. In a checkout of gramian, run:"
            f' pip install ".[{extra}]"',
            name=error.name,
        ) from error
