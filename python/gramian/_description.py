"""Descriptions: kernels and models as plain data, which is what they pickle as.

An object is a dict of its "type" and its arguments, and a sequence is a list. Numbers, text, None,
arrays and users' functions stand for themselves. Pickles name `restore`, so it keeps its name, its
place and its signature for good.
"""

from typing import Any

from ._value import Immutable

FORMAT_VERSION = 1


def describe(value: Any) -> Any:
    """The plain form of a kernel, a model, or any of their arguments."""
    if isinstance(value, Immutable):
        arguments = value._arguments().items()
        return {"type": _name(type(value)), **{key: describe(item) for key, item in arguments}}
    if isinstance(value, tuple):
        return [describe(item) for item in value]
    if _is_named_distribution(value):
        keywords = [[key, float(item)] for key, item in value.kwds.items()]
        numbers = [float(item) for item in value.args]
        return {
            "type": "scipy.stats",
            "name": value.dist.name,
            "args": numbers,
            "keywords": keywords,
        }
    return value


def restore(description: Any, version: int) -> Any:
    """The object that a description of this format version stands for."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this model is in format version {version}, and this release of gramian reads up to"
            f" version {FORMAT_VERSION}. Upgrade gramian"
        )
    return _build(description)


def _build(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_build(item) for item in value)
    if not isinstance(value, dict):
        return value
    arguments = {key: _build(item) for key, item in value.items() if key != "type"}
    if value["type"] == "scipy.stats":
        return _distribution(arguments["name"])(*arguments["args"], **dict(arguments["keywords"]))
    return _types()[value["type"]]._from_arguments(**arguments)


def _types() -> dict[str, type[Immutable]]:
    """Everything that a description may name: the public immutable classes."""
    import gramian
    import gramian.reference

    found = {name: getattr(gramian, name) for name in gramian.__all__}
    found["Textbook"] = gramian.reference.Textbook
    return {k: v for k, v in found.items() if isinstance(v, type) and issubclass(v, Immutable)}


def _name(kind: type) -> str:
    if _types().get(kind.__name__) is not kind:
        raise TypeError(
            f"{kind.__name__} is not one of gramian's own classes, so it cannot be stored"
        )
    return kind.__name__


def _distribution(name: str) -> Any:
    import scipy.stats

    family = vars(scipy.stats).get(name)
    if not isinstance(family, scipy.stats.rv_continuous):
        raise ValueError(f"{name!r} is not a continuous distribution in scipy.stats")
    return family


def _is_named_distribution(value: Any) -> bool:
    if not (hasattr(value, "dist") and hasattr(value, "logpdf")):
        return False
    import scipy.stats

    return type(vars(scipy.stats).get(value.dist.name)) is type(value.dist)
