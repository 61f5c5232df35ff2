"""A gramian kernel's arguments under scikit-learn's nested names, such as ``k1__length_scale``.

Kernels are immutable, so setting an argument builds a new kernel.
"""

from __future__ import annotations

from typing import Any, cast

import numpy as np

from .. import _inputs
from .._kernels import Kernel
from .._parameters import Param


def get_kernel_params(kernel: Kernel) -> dict[str, Any]:
    """Every argument at any depth, and the value of each named parameter."""
    named = {item.name: item.parameter for item in kernel.hyperparameters() if item.name}
    return named | _nested_arguments(kernel)


def with_kernel_params(kernel: Kernel, params: dict[str, Any]) -> Kernel:
    """The kernel with some arguments changed. All uses of a named parameter change together."""
    names = {item.name for item in kernel.hyperparameters()} - _arguments(kernel).keys()
    tied = {key: _inputs.number(value, key) for key, value in params.items() if key in names}
    kernel = _assigned(kernel, {k: v for k, v in params.items() if k not in tied}, tied)
    return cast(Kernel, _with_tied(kernel, tied)) if tied else kernel


def _arguments(kernel: Kernel) -> dict[str, Any]:
    """The arguments of its constructor, with the parts of a sum or a product as k1, k2, k3..."""
    arguments = dict(kernel._arguments())
    parts = arguments.pop("parts", ())
    arguments |= dict(arguments.pop("parameters", ()))  # those of a user's function
    return arguments | {f"k{i}": part for i, part in enumerate(parts, 1)}


def _rebuilt(kernel: Kernel, arguments: dict[str, Any]) -> Kernel:
    if parts := kernel._arguments().get("parts"):
        arguments = {"parts": [arguments[f"k{i + 1}"] for i in range(len(parts))]}
    return cast(Kernel, kernel._from_arguments(**arguments))


def _nested_arguments(kernel: Kernel) -> dict[str, Any]:
    arguments = _arguments(kernel)
    for key, value in list(arguments.items()):
        if isinstance(value, Kernel):
            arguments |= {f"{key}__{inner}": v for inner, v in _nested_arguments(value).items()}
    return arguments


def _assigned(kernel: Kernel, params: dict[str, Any], tied: dict[str, float]) -> Kernel:
    """As in scikit-learn, a part is replaced before its own arguments are set."""
    arguments, nested = _arguments(kernel), dict[str, dict[str, Any]]()
    for name, value in sorted(params.items(), key=lambda item: "__" in item[0]):
        key, _, inner = name.partition("__")
        if key not in arguments or (inner and not isinstance(arguments[key], Kernel)):
            raise ValueError(
                f"Invalid parameter {name!r} for kernel {kernel!r}. Valid parameters are:"
                f" {sorted(get_kernel_params(kernel))}"
            )
        if inner:
            nested.setdefault(key, {})[inner] = value
        else:
            arguments[key] = _in_place_of(arguments[key], value, key, tied)
    for key, inner_params in nested.items():
        arguments[key] = _assigned(arguments[key], inner_params, tied)
    return _rebuilt(kernel, arguments)


def _in_place_of(old: Any, new: Any, key: str, tied: dict[str, float]) -> Any:
    """A plain number keeps the old value's `Param`. The new value of a named one goes to `tied`."""
    if isinstance(new, Param):
        return new
    if isinstance(old, tuple) and any(isinstance(item, Param) for item in old):
        values = np.array(new, object)
        if values.shape not in ((), (len(old),)):
            raise ValueError(f"{key} has a Param for each of {len(old)} columns, so not {new!r}")
        pairs = zip(old, np.broadcast_to(values, len(old)), strict=True)
        return [_in_place_of(before, after, key, tied) for before, after in pairs]
    if not isinstance(old, Param):
        return new
    if old.name is None and np.ndim(new):
        return [_in_place_of(old, item, key, tied) for item in new]
    value = _inputs.number(new, key) / old.factor
    if old.name is not None:
        tied[old.name] = value
    return old.changed(value=value)


def _with_tied(argument: Any, tied: dict[str, float]) -> Any:
    if isinstance(argument, Kernel):
        arguments = {key: _with_tied(value, tied) for key, value in _arguments(argument).items()}
        return _rebuilt(argument, arguments)
    if isinstance(argument, tuple):
        return tuple(_with_tied(item, tied) for item in argument)
    if isinstance(argument, Param) and argument.name in tied:
        return argument.changed(value=tied[argument.name])
    return argument
