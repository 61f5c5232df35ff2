"""The bases of gramian's described objects: results, immutable models, and values."""

import re
from dataclasses import fields
from typing import Any, NoReturn

from ._description import Described

_LONGEST_LIST = 12  # entries that are printed
_LONGEST_LINE = 400  # characters that are printed

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_QUOTED_OR_DECIMAL = rf"{_QUOTED}|(?<![\w.])(\d+\.\d+(?:e[-+]\d+)?)"
_ENTRY = rf"(?:{_QUOTED}|[-+.e\d]+)"
_LONG_LIST = rf"\[((?:{_ENTRY}, ){{{_LONGEST_LIST - 1}}})(?:{_ENTRY}, )+({_ENTRY})\]"


class Record(Described, abstract=True):
    """A dataclass that is described by its fields."""

    __slots__ = ()

    def _arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


class Immutable(Described, abstract=True):
    """Refuses assignment; subclasses fill `__dict__` directly."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable: build a new one instead")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __deepcopy__(self, memo: dict[int, object]) -> Any:
        return self


class Value(Immutable, abstract=True):
    """Compares, hashes and prints by its arguments. Arguments that are None are not printed.

    Its `repr` is exact source code, and its `str` is that code abridged.
    """

    def _key(self) -> tuple[Any, ...]:
        return type(self), *self._arguments().values()

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Value) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def _shown(self) -> dict[str, Any]:
        """The arguments that a user would write."""
        return self._arguments()

    def __repr__(self) -> str:
        shown = (f"{k}={as_code(v)}" for k, v in self._shown().items() if v is not None)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __str__(self) -> str:
        return abridged(repr(self))


def abridged(text: str) -> str:
    """Text for people to read: six digits for a number, and no middle in a long list or line."""

    def rounded(match: re.Match[str]) -> str:
        return repr(float(f"{float(match[1]):.6g}")) if match[1] else match[0]

    text = re.sub(_QUOTED_OR_DECIMAL, rounded, re.sub(_LONG_LIST, r"[\1..., \2]", text))
    half = _LONGEST_LINE // 2
    return text if len(text) <= _LONGEST_LINE else f"{text[:half]} ... {text[-half:]}"


def as_code(value: object) -> str:
    """Python source for an argument."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(as_code, value))}]"
    if isinstance(value, float) and value == float("inf"):
        return "float('inf')"
    return str(getattr(value, "__name__", None) or repr(value))
