"""Descriptions: kernels, models and results as plain data, which is what they pickle and save as.

An object is a dict of its "type" and its arguments, and a sequence is a list. Numbers, text, None,
arrays and users' functions stand for themselves. Pickles name `restore`, so it keeps its name, its
place and its signature for good.

A description may come from a file that anyone wrote. It can name only gramian's own classes and
SciPy's distributions, and each model checks its arguments as it does a user's.
"""

import importlib
import sys
from typing import Any

import numpy as np

FORMAT_VERSION = 3

#: Room for the deepest kernel, at two levels a combination, inside a posterior.
MAX_NESTING = 100

_DISTRIBUTION = "scipy.stats"

#: The module of each class that the package does not import until it is asked for.
IMPORTED_ON_USE: dict[str, str] = {}

_CLASSES: dict[str, type["Described"]] = {}

# An array that NumPy 2 pickled names these modules, which NumPy 1 has only from 1.26.1 on.
if np.__version__ == "1.26.0":
    for _name in "multiarray", "numeric":
        sys.modules[f"numpy._core.{_name}"] = sys.modules[f"numpy.core.{_name}"]


class Described:
    """The base of everything that has a description. Gramian's subclasses are found by name.

    One that no description may name, such as a base, is declared with ``abstract=True``.
    """

    __slots__ = ()

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__()
        if not abstract and cls.__module__.startswith(f"{__package__}."):
            _CLASSES[cls.__name__] = cls

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (describe(self), FORMAT_VERSION)

    def _arguments(self) -> dict[str, Any]:
        """The keyword arguments from which `_from_arguments` builds this again."""
        raise NotImplementedError

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> Any:
        return cls(**arguments)


def class_named(name: str) -> Any:
    """Gramian's described class of this name, or None."""
    if name in IMPORTED_ON_USE:
        importlib.import_module(f"{__package__}.{IMPORTED_ON_USE[name]}")
    return _CLASSES.get(name)


def describe(value: Any) -> Any:
    """The plain form of a kernel, a model, or any of their arguments."""
    if isinstance(value, Described):
        name = type(value).__name__
        if class_named(name) is not type(value):
            raise TypeError(f"{name} is not one of gramian's own classes, so it cannot be stored")
        return {"type": name, **{key: describe(item) for key, item in value._arguments().items()}}
    if isinstance(value, tuple | list) and not callable(value):
        return [describe(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if _is_named_distribution(value):
        return {
            "type": _DISTRIBUTION,
            "name": value.dist.name,
            "args": [np.asarray(item).tolist() for item in value.args],
            "keywords": [[key, np.asarray(item).tolist()] for key, item in value.kwds.items()],
        }
    return value


def restore(description: Any, version: int) -> Any:
    """The object that a description of this format version stands for."""
    check_version(version, "this model")
    return _build(description, "model", 0)


def check_version(version: int, subject: str) -> None:
    """Refuse what a later release wrote."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{subject} is in format version {version}, which is newer than this release of gramian"
            f" reads (up to version {FORMAT_VERSION}). Upgrade gramian"
        )


def _build(value: Any, place: str, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise ValueError(f"the description nests more than {MAX_NESTING} deep")
    if type(value) is list:
        return tuple(_build(item, f"{place}[{i}]", depth + 1) for i, item in enumerate(value))
    if type(value) is not dict:
        return value
    name = value.get("type")
    kind = class_named(name) if isinstance(name, str) else None
    if kind is None and name != _DISTRIBUTION:
        raise ValueError(
            f"{place} has the type {name!r:.60}, which this release of gramian does not know"
        )
    arguments = {
        key: _build(item, f"{place}.{key:.40}", depth + 1)
        for key, item in value.items()
        if key != "type"
    }
    try:
        return _distribution(**arguments) if kind is None else kind._from_arguments(**arguments)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else f"{error!s:.300}"
        raise ValueError(f"{place} is not a valid {name}: {cause}") from error


def _distribution(name: str, args: tuple[Any, ...], keywords: tuple[tuple[str, Any], ...]) -> Any:
    import scipy.stats

    family = vars(scipy.stats).get(name)
    if not isinstance(family, scipy.stats.rv_continuous):
        raise ValueError(f"{name!r} is not a continuous distribution in scipy.stats")
    named = dict(keywords)
    if any(np.asarray(item).dtype.kind not in "fiu" for item in (*args, *named.values())):
        raise TypeError("the arguments of a distribution must be numbers")
    return family(*args, **named)


def _is_named_distribution(value: Any) -> bool:
    if not (hasattr(value, "dist") and hasattr(value, "logpdf")):
        return False
    import scipy.stats

    return type(vars(scipy.stats).get(value.dist.name)) is type(value.dist)
