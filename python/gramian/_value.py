"""The bases of gramian's described objects: results, immutable models, and values."""

from dataclasses import fields
from typing import Any, NoReturn

from ._description import Described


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
    """Compares, hashes and prints by its arguments. Those that are None are not printed."""

    def _key(self) -> tuple[Any, ...]:
        return type(self), *self._arguments().values()

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Value) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        shown = (f"{k}={as_code(v)}" for k, v in self._arguments().items() if v is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


def as_code(value: object) -> str:
    """Python source for an argument."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(as_code, value))}]"
    if isinstance(value, float) and value == float("inf"):
        return "float('inf')"
    return str(getattr(value, "__name__", None) or repr(value))
